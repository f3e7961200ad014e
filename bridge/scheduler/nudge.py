"""Getting Slurm to schedule after an external job has ended.

A batch job's epilog sets off a scheduling pass. An external job has none, so its nodes would
stand idle until the next periodic pass, up to a minute later.
"""

import asyncio
from contextlib import suppress

from bridge.model.errors import BridgeError
from bridge.model.job import Job, JobState
from bridge.scheduler.tracker import Tracker
from bridge.slurm.api import Slurm

_SHORTEST_INTERVAL = 0.5  # Slurm looks for such requests once a second


async def nudge_after_external_jobs(slurm: Slurm, tracker: Tracker) -> None:
    freed: asyncio.Queue[str] = asyncio.Queue(maxsize=1)

    def on_job(old: Job | None, new: Job | None) -> None:
        if old and old.external and old.allocation and not (new and new.state.alive) and freed.empty():
            freed.put_nowait(old.allocation[0].node)

    tracker.listeners.append(on_job)
    while node := await freed.get():
        if any(state.startswith(JobState.PENDING) for state in tracker.states.values()):
            with suppress(BridgeError):  # the periodic pass still comes
                await slurm.wake_scheduler(node)
        await asyncio.sleep(_SHORTEST_INTERVAL)
