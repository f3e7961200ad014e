"""What Slurm's hooks may ask. Anyone may ask, so a flood of questions costs Slurm no more than a few."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from itertools import islice

from bridge.model.errors import Unavailable
from bridge.model.job import Job, JobState
from bridge.model.marks import StepMark
from bridge.model.pod import Pod
from bridge.scheduler.view import View

_TICK = 0.05
_HINTS_PER_TICK = 2
_LOOKS_AT_PROLOG = 4
_POLL_PATIENCE = 2  # seconds


def _holder(pod: Pod) -> tuple[int, int] | None:
    """The id and the restart count of the job in whose allocation a pod was started."""
    if pod.stamp:
        return pod.stamp.job_id, pod.stamp.restarts
    mark = StepMark.among(pod.annotations)
    return (mark.job, mark.restarts) if mark and mark.nodes else None


def lingering(pods: Iterable[Pod], states: Mapping[int, str], jobs: Mapping[int, Job]) -> set[int]:
    """The jobs that Slurm counts as gone from a node, though these pods of theirs have not stopped."""
    return {
        job_id
        for job_id, restarts in filter(None, map(_holder, pods))
        if not states.get(job_id, "").startswith(JobState.RUNNING)
        or (job_id in jobs and jobs[job_id].restarts > restarts)
    }


class Hooks:
    def __init__(self, view: View) -> None:
        self._view, self._tracker = view, view.tracker
        self._hinted: dict[int, int] = {}  # how many more looks each job gets
        self._wants_poll = False
        self._wake = asyncio.Event()

    def notify(self, job_id: int) -> None:
        if job_id in self._tracker.own:
            self._hinted.setdefault(job_id, _LOOKS_AT_PROLOG)
        else:
            self._wants_poll = True  # it may be a job with spod's pods
        self._wake.set()

    async def holding_after(self, node: str, job_id: int) -> set[int]:
        """For an epilog: the job itself, while it has a pod there."""
        self.notify(job_id)
        return {job_id} & {job for job, _ in filter(None, map(_holder, self._view.room.pods_on(node)))}

    async def holding_before(self, node: str, job_id: int) -> set[int]:
        """For a prolog: the jobs whose pods may be on what this job was given."""
        tracker, room = self._tracker, self._view.room
        # A placeholder runs nothing, and the scheduler itself waits before it binds.
        if job_id in tracker.own or not any(map(_holder, room.pods_on(node))):
            return set()
        # Slurm may have ended their job a moment ago, for this one. The first poll may have begun earlier.
        for _ in range(2):
            await self._next_poll()
        pods = list(room.pods_on(node))
        ids = [job for job, _ in filter(None, map(_holder, pods))]
        jobs = {id_: job for id_ in ids if (job := tracker.own.get(id_) or tracker.others.get(id_))}
        return lingering(pods, tracker.states, jobs)

    async def run(self) -> None:
        tracker = self._tracker
        while await self._wake.wait():
            self._wake.clear()
            for job_id in list(islice(self._hinted, _HINTS_PER_TICK)):
                looks, job = self._hinted.pop(job_id), tracker.own.get(job_id)
                # The notifier is itself the prolog for which a new job waits, so look again after it.
                unstarted = job and (job.configuring or job.state is JobState.PENDING)
                if unstarted or looks == _LOOKS_AT_PROLOG:
                    tracker.hint(job_id)
                if unstarted and looks > 1:
                    self._hinted[job_id] = looks - 1
            if len(self._hinted) > _HINTS_PER_TICK * _LOOKS_AT_PROLOG:  # one poll covers them all
                self._hinted.clear()
                self._wants_poll = True
            if self._wants_poll:
                self._wants_poll = False
                tracker.poll_soon()
            if self._hinted:
                self._wake.set()
            await asyncio.sleep(_TICK)

    async def _next_poll(self) -> None:
        before, deadline = self._tracker.polled_at, time.monotonic() + _POLL_PATIENCE
        while self._tracker.polled_at == before:
            if self._tracker.error or time.monotonic() > deadline:
                raise Unavailable("Slurm does not answer")
            self._wants_poll = True
            self._wake.set()
            await asyncio.sleep(_TICK / 5)
