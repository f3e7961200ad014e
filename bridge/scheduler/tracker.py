"""Slurm's jobs as last seen: one cheap poll for states, and details only where they may have changed."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

import structlog

from bridge.model.access import Queues, is_ours
from bridge.model.elastic import family_of
from bridge.model.errors import BridgeError
from bridge.model.job import Job
from bridge.model.marks import GangKey, Record, Tag
from bridge.slurm.api import Slurm
from bridge.waiting import wait_at_most

log = structlog.get_logger()

_STALE_AFTER = 5  # seconds that a poll may hang before Slurm counts as away
_POLL_SHARE = 0.25  # the most of its time that Slurm should spend answering polls


class Tracker:
    """Listeners get the old job and the new one, ours or not, with None for one that is new or gone."""

    def __init__(self, slurm: Slurm, cluster: str, queues: Queues, schedulers: Collection[str]) -> None:
        self.own: dict[int, Job] = {}
        self.others: dict[int, Job] = {}
        self.unread: dict[int, None] = {}  # others' jobs that are new or have changed, in that order
        self.error: str | None = None
        self.polled_at = 0.0
        self.listeners: list[Callable[[Job | None, Job | None], None]] = []
        self.on_change: Callable[[GangKey], None] = lambda _: None
        self.on_error_change: Callable[[], None] = lambda: None
        self._slurm, self._cluster, self._queues = slurm, cluster, queues
        self._schedulers = schedulers
        self._by_family: dict[GangKey, set[int]] = {}
        self._states: Mapping[int, str] = {}
        self._unpolled: set[int] = set()  # read, but not yet seen in a poll
        self._stale: set[int] = set()
        self._read_at: dict[int, float] = {}
        self._poll_now = asyncio.Event()
        self._catching_up = asyncio.Lock()

    def adopt(self, jobs: Iterable[Job], read_at: float) -> None:
        """Take a listing of all jobs, once the queues are known."""
        self.polled_at = time.time()
        for job in jobs:
            self._store(job.id, job, read_at)

    @property
    def families(self) -> Collection[GangKey]:
        return self._by_family.keys()

    @property
    def states(self) -> Mapping[int, str]:
        """Every job's state and flags, as of the last poll."""
        return self._states

    def jobs_of(self, family: GangKey) -> list[Job]:
        return [self.own[job_id] for job_id in sorted(self._by_family.get(family, ())) if job_id in self.own]

    def age(self, job_id: int) -> float:
        return time.monotonic() - self._read_at.get(job_id, 0)

    def hint(self, job_id: int) -> None:
        """Someone says that this job has changed. Slurm is asked before anything is done."""
        if (job := self.own.get(job_id)) and job.mark:
            self._stale.add(job_id)
            self.on_change(family_of(job.mark.gang))

    def doubt(self, job_id: int) -> None:
        """Read this job again before the next decision on it."""
        if job_id in self.own:
            self._stale.add(job_id)

    def poll_soon(self) -> None:
        self._poll_now.set()

    def stale(self, family: GangKey) -> set[int]:
        return self._by_family.get(family, set()) & self._stale

    async def read(self, job_id: int, *, tag: Tag | None = None) -> Job | None:
        """`tag` is for a job that the bridge has just made, which is ours whatever Slurm did to it."""
        started, was_stale = time.monotonic(), job_id in self._stale
        self._stale.discard(job_id)
        try:
            job = await self._slurm.job(job_id)
        except BaseException:
            if was_stale:
                self._stale.add(job_id)
            raise
        self._store(job_id, job, started, tag)
        return self.own.get(job_id) or self.others.get(job_id)

    async def confirm(self, job: Job) -> Job | None:
        """The job as it is now, unless its id has passed to someone else's."""
        await self.read(job.id)
        now = self.own.get(job.id)
        return now if now and now.submitted == job.submitted else None

    def recorded(self, job: Job, record: Record) -> None:
        if now := self.own.get(job.id):
            self._store(job.id, replace(now, record=record), time.monotonic())

    async def catch_up(self) -> None:
        """Find any job whose submission went through though its reply was lost."""
        async with self._catching_up:
            await self._poll()
            for job_id in list(self.unread):
                if job_id not in self.others:
                    await self.read(job_id)

    async def follow(self, interval: float) -> None:
        loop = asyncio.get_running_loop()
        while True:
            started = time.monotonic()
            self._poll_now.clear()
            alarm = loop.call_later(_STALE_AFTER, self._set_error, "it does not answer")
            try:
                await self._poll()
                self._set_error(None)
            except BridgeError as error:
                self._set_error(str(error))
            finally:
                alarm.cancel()
            rest = min((time.monotonic() - started) * (1 / _POLL_SHARE - 1), 1)
            await asyncio.sleep(max(rest, 0.5 if self.error else 0))
            await wait_at_most(self._poll_now, max(interval - rest, 0))

    async def _poll(self) -> None:
        unpolled = set(self._unpolled)  # one that is read during the call may be newer than the answer
        states = await self._slurm.states()
        before, self._states, self.polled_at = self._states, states, time.time()
        self._unpolled -= unpolled
        changed = set() if states is before else {job_id for job_id, _ in states.items() ^ before.items()}
        for job_id in sorted(changed | unpolled):
            self._notice(job_id, states.get(job_id), is_new=job_id not in before)

    def _notice(self, job_id: int, state: str | None, *, is_new: bool) -> None:
        job = self.own.get(job_id) or self.others.get(job_id)
        if job and is_new and state == job.state and not (job.configuring or job.completing):
            return
        if job_id in self.own and job and (state or not job.state.ended):
            self.hint(job_id)
        elif state is None:
            self._store(job_id, None, time.monotonic())
        else:
            self.unread[job_id] = None

    def _set_error(self, error: str | None) -> None:
        changed = (error is None) != (self.error is None)
        self.error = error
        if changed:
            if error:
                log.error("Slurm is unavailable; nothing will be started or stopped", error=error)
            else:
                log.info("Slurm is back")
            self.on_error_change()

    def _store(self, job_id: int, job: Job | None, read_at: float, tag: Tag | None = None) -> None:
        if read_at < self._read_at.get(job_id, 0) and (job_id in self.own or not tag):
            return  # a later answer has overtaken this one
        self.unread.pop(job_id, None)
        known = self.own.pop(job_id, None)
        old = known or self.others.pop(job_id, None)
        if known and known.mark:
            family = family_of(known.mark.gang)
            self._by_family[family].discard(job_id)
            if not self._by_family[family]:
                del self._by_family[family]
        if job is None:
            self._read_at.pop(job_id, None)
            self._stale.discard(job_id)
        else:
            self._read_at[job_id] = read_at
            if job_id not in self._states:
                self._unpolled.add(job_id)
            if known and _is_same(known, job):
                tag = known.mark
            if tag and tag != job.tag:
                job = replace(job, tag=tag)  # its user, or a site's plugin, has edited the comment
            # Under another scheduler name its pods are out of sight, and it would pass for an orphan.
            in_sight = job.mark and job.mark.scheduler in self._schedulers
            if job.mark and in_sight and (tag or is_ours(job, self._cluster, self._queues)):
                self.own[job_id] = job
                self._by_family.setdefault(family_of(job.mark.gang), set()).add(job_id)
            else:
                self.others[job_id] = job
        if job != old:
            for listener in self.listeners:
                listener(old, job)
            for changed in (known, self.own.get(job_id)):
                if changed and changed.mark:
                    self.on_change(family_of(changed.mark.gang))


def _is_same(known: Job, job: Job) -> bool:
    """A requeue gives a job a new submit time; a reset of Slurm gives its id to a stranger."""
    requeued = job.restarts > known.restarts and (job.user, job.name) == (known.user, known.name)
    return job.submitted == known.submitted or requeued
