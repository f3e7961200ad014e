"""The two kinds of job that hold an allocation for pods, and how each is ended."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Protocol

import structlog

from bridge.model.errors import BridgeError
from bridge.model.job import Job, JobState
from bridge.model.marks import Ending, Outcome, Record
from bridge.slurm import replies, transport
from bridge.slurm.controller import Controller, tolerating
from bridge.slurm.failures import JOB_OVER
from bridge.slurm.libslurm import CANCELLED, Libslurm

log = structlog.get_logger()
RELEASED = "sbridge-released="


class Holder(Protocol):
    async def release(self, job: Job, ending: Ending) -> None: ...


class Chores:
    """Tidying up that has to wait for Slurm, and that no caller should wait for."""

    def __init__(self) -> None:
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def start(self, job_id: int, attempt: Callable[[], Awaitable[bool]]) -> None:
        """Repeat `attempt` until it returns True, for about five minutes."""
        if job_id not in self._tasks:
            self._tasks[job_id] = asyncio.create_task(self._repeat(job_id, attempt))

    async def _repeat(self, job_id: int, attempt: Callable[[], Awaitable[bool]]) -> None:
        try:
            cause = None
            for turn in range(1, 50):
                await asyncio.sleep(turn / 4)
                try:
                    if await attempt():
                        return
                except BridgeError as error:
                    cause = str(error)
            log.warning("gave up tidying after a job", job=job_id, cause=cause)
        finally:
            del self._tasks[job_id]

    async def close(self) -> None:
        if self._tasks:
            _, late = await asyncio.wait(self._tasks.values(), timeout=5)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)


def exit_code(ending: Ending) -> int:
    """Slurm keeps eight bits, and reads zero as success."""
    if ending.outcome is not Outcome.FAILED:
        return 0
    return ending.exit_code if 0 < ending.exit_code < 256 else 1


def _ends_by_itself(job: Job, ending: Ending) -> bool:
    """A job that ends in its grace time shows as PREEMPTED, unless it is cancelled."""
    return job.state is JobState.RUNNING and (job.preempted or ending.outcome is not Outcome.CANCELLED)


class ExternalJobs:
    """Nothing runs for these, so the bridge itself reports their end, which REST cannot do."""

    def __init__(self, controller: Controller, libslurm: Libslurm, chores: Chores) -> None:
        self._controller, self._libslurm, self._chores = controller, libslurm, chores

    async def release(self, job: Job, ending: Ending) -> None:
        if job.state.ended and len(job.excluded) <= 1:  # other components could still be running
            return
        code = exit_code(ending)
        if _ends_by_itself(job, ending):
            status = CANCELLED if ending.outcome is Outcome.CANCELLED else code << 8
            if await self._libslurm.complete(job.id, status):
                return
        await self._controller.cancel(job.id)
        if code and await self._controller.calls.has(transport.AMEND_ACCOUNTED):
            self._chores.start(job.id, lambda: self._account_for(job, code))

    async def _account_for(self, job: Job, code: int) -> bool:
        # The record of the job's end would overwrite the code, so wait for it.
        rows = await self._controller.accounted(job.id)
        if not any(row.submitted == job.submitted and row.state.ended for row in rows):
            return False
        await self._controller.calls.send(transport.AMEND_ACCOUNTED, job.id, {"derived_exit_code": code << 8})
        return True


class Placeholders:
    """The other half of `placeholder.sh`."""

    def __init__(self, controller: Controller, chores: Chores) -> None:
        self._controller, self._chores = controller, chores
        self._leaving: defaultdict[str, set[int]] = defaultdict(set)  # by batch host
        self._editing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def release(self, job: Job, ending: Ending) -> None:
        # What to do depends on whether Slurm has ended the job, so look again.
        components = await self._controller.components(job.id)
        if not components or components[0].submit_time.value != job.submitted:
            return
        job, leader = replies.job_of(components), replies.job_of(components[:1])
        told = leader.state.alive and await self._tell_by_record(job, ending)
        if told and _ends_by_itself(job, ending):
            with tolerating(*JOB_OVER):
                await self._controller.calls.send(transport.WAKE, job.id)
        elif any(replies.job_of([component]).state.alive for component in components):
            await self._controller.cancel(job.id)
        # One that was requeued is alive, but its last run reads no more records.
        if (host := components[0].batch_host) and (job.completing or (leader.state.alive and not told)):
            self._leaving[host].add(job.id)
            self._chores.start(job.id, lambda: self._withdraw(host, job.id))
            await self._publish(host)

    async def _tell_by_record(self, job: Job, ending: Ending) -> bool:
        record = job.record or (job.tag and Record(job.tag))
        if not record:
            return False
        record = replace(record, ending=Ending(ending.outcome, exit_code(ending)), released=True)
        return record == job.record or await self._controller.write_record(job.id, record)

    async def _publish(self, host: str) -> None:
        """Make the node's comment name the jobs that may leave it, after whatever the admin wrote."""
        async with self._editing[host]:
            old = (await self._controller.node(host)).comment
            words = [word for word in old.split(" ") if not word.startswith(RELEASED)] if old else []
            new = " ".join([*words, *(f"{RELEASED}{job_id}" for job_id in sorted(self._leaving[host]))])
            if new != old:
                await self._controller.update_node(host, comment=new)

    async def _withdraw(self, host: str, job_id: int) -> bool:
        components = await self._controller.components(job_id)
        if components and "COMPLETING" in components[0].job_state:
            return False
        self._leaving[host].discard(job_id)
        await self._publish(host)
        return True
