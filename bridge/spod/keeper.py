"""The loop that stops spod's pods once their job, or their spod, has gone."""

import asyncio
import time
from collections.abc import Awaitable

import structlog

from bridge.model.errors import BridgeError
from bridge.model.job import Job, JobState
from bridge.model.marks import StepMark
from bridge.scheduler.view import View
from bridge.spod import cleanup
from bridge.spod.cleanup import Run
from bridge.spod.steps import Steps
from bridge.waiting import all_of

log = structlog.get_logger()

_TICK = 0.1
_LONGEST_TICK = 1  # a longer one means that the bridge stood still, which is not spod's silence
_REREAD_AFTER = 10  # seconds; the poll does not show a job that has shrunk, or was requeued and restarted
_REREADS_PER_TICK = 1
_RECHECK_MISSING = 5
_REMEMBER_ENDED = 60


class Keeper:
    def __init__(self, view: View, steps: Steps) -> None:
        self._view, self._steps = view, steps
        self._parents: dict[Run, Job] = {}
        self._seen: dict[Run, tuple[str | None, float]] = {}  # the polled state when it was read, and when
        self._vanished_at: dict[Run, float] = {}
        self._changed: set[int] = set()
        self._braked = False
        view.tracker.listeners.append(self._on_job)

    async def run(self) -> None:
        last = time.monotonic()
        while True:
            await asyncio.sleep(_TICK)
            elapsed, last = min(time.monotonic() - last, _LONGEST_TICK), time.monotonic()
            if not self._view.tracker.error and not self._steps.store.error:
                await self._try(self._end_leases(elapsed))
                await self._try(self._follow_parents())

    async def _try(self, work: Awaitable[None]) -> None:
        try:
            await work
        except BridgeError as error:
            log.warning("cannot clean up after spod yet", error=str(error))
            await asyncio.sleep(1)

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        if (job := new or old) and self._steps.of_job(job.id):
            self._changed.add(job.id)

    async def _end_leases(self, elapsed: float) -> None:
        abandoned = []
        for step in self._steps:
            step.silence += elapsed
            if not step.existing and step.silence > _REMEMBER_ENDED:
                self._steps.forget(step.key)
            elif step.silence > self._view.settings.spod_lease and any(
                task.pod.deadline is None for task in step.existing
            ):
                log.warning("stopping a step whose spod is silent", job=step.key.job_id, step=step.key.step)
                abandoned.append(step)
        await all_of(cleanup.stop_step(self._view.kube, step) for step in abandoned)

    async def _follow_parents(self) -> None:
        view = self._view
        tasks = [task for step in self._steps for task in step.existing if task.pod.deadline is None]
        marks = {cleanup.run_of(task.mark): task.mark for task in tasks}
        for run in self._parents.keys() - marks.keys():
            del self._parents[run], self._seen[run]
            self._vanished_at.pop(run, None)
        if not (due := self._due(marks)):
            return
        try:
            await all_of(self._read(run, marks[run]) for run in due)
            strays = cleanup.strays_among(((t.pod, t.mark) for t in tasks), self._believed(), view.room)
            for why in {stray.why for stray in strays}:
                log.info("stopping spod's pods", why=why)
            await all_of(cleanup.stop_stray(view.kube, stray) for stray in strays)
        except BridgeError:
            self._changed.update(job_id for job_id, _ in due)
            raise

    def _due(self, marks: dict[Run, StepMark]) -> list[Run]:
        states, now = self._view.tracker.states, time.monotonic()
        changed, self._changed = self._changed, set()
        due, old = [], []
        for run in marks:
            state, read_at = self._seen.get(run, ("", 0))
            running = run in self._parents and self._parents[run].state is JobState.RUNNING
            if run[0] in changed or state != states.get(run[0]):
                due.append(run)
            elif now - read_at > (_REREAD_AFTER if running else _RECHECK_MISSING):
                old.append((read_at, run))
        return due + [run for _, run in sorted(old)[:_REREADS_PER_TICK]]

    async def _read(self, run: Run, mark: StepMark) -> None:
        state = self._view.tracker.states.get(mark.job)
        job = self._parents[run] = await cleanup.find_parent(self._view, mark)
        self._seen[run] = state, time.monotonic()
        if job.state is JobState.VANISHED:
            self._vanished_at.setdefault(run, time.monotonic())
        else:
            self._vanished_at.pop(run, None)

    def _believed(self) -> dict[Run, Job]:
        parents = cleanup.believed(self._parents, self._view.settings.vanish_limit)
        braked = len(parents) < len(self._parents)
        if braked and not self._braked:
            log.critical("many jobs with spod's pods have vanished from Slurm; see `sbridge reconcile`")
        self._braked = braked
        # A vanished job is believed only at a second look, when accounting has had time to hear of it.
        early = {run for run, at in self._vanished_at.items() if self._seen[run][1] - at < _RECHECK_MISSING}
        return {run: job for run, job in parents.items() if run not in early}
