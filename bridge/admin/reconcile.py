"""Finding drift and mending it, whether or not the service runs.

The service may be between two steps at any moment, and the two systems are not read at the same
instant. So drift is only what two looks, some time apart, both show.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial

from bridge.admin import nodes
from bridge.admin.drift import Drift, Kind, drift_of, mending
from bridge.admin.leader import leader
from bridge.admin.scope import EVERYTHING, Scope
from bridge.admin.snapshot import Standing, for_each, standings, standings_of
from bridge.kube.events import Events
from bridge.model.elastic import family_of
from bridge.model.errors import BridgeError
from bridge.model.marks import GangKey
from bridge.scheduler.executor import Executor, Failure
from bridge.scheduler.view import View
from bridge.spod.cleanup import Stray, find_strays, stop_stray

_PAUSE = 1.0  # seconds between the end of one look and the start of the next
_LONGEST_PAUSE = 5.0


class Status(StrEnum):
    PLANNED = "Planned"
    MANUAL = "Manual"  # the bridge cannot mend it
    MENDED = "Mended"
    STOPPING = "Stopping"  # its pods were told to stop, and have not yet
    FAILED = "Failed"


@dataclass(slots=True)
class Finding:
    drift: Drift
    status: Status
    error: str | None = None


@dataclass(slots=True)
class Outcome:
    findings: list[Finding]
    unsubmitted: int  # gangs that only the service can move on


@dataclass(slots=True)
class _Look:
    view: View
    drift: dict[object, Drift] = field(default_factory=dict)  # by identity
    fixes: dict[object, Callable[[], Awaitable[None]]] = field(default_factory=dict)  # of what is not a gang
    unsubmitted: set[GangKey] = field(default_factory=set)

    def add(self, drift: Drift, fix: Callable[[], Awaitable[None]] | None) -> None:
        self.drift[drift.identity] = drift
        if fix:
            self.fixes[drift.identity] = fix


class Reconciler:
    def __init__(self, load: Callable[[], Awaitable[View]], scope: Scope) -> None:
        self._load, self._scope = load, scope
        self._findings: dict[object, Finding] = {}

    async def run(self, *, apply: bool, timeout: float = 0) -> Outcome:
        """Mending goes on for up to `timeout`, since a job can end only after its pods have stopped."""
        before = now = await self._look()
        if now.drift:
            now = await self._look(after=_PAUSE)
        moved = {_subject(drift) for identity, drift in now.drift.items() if identity not in before.drift}
        if not moved.isdisjoint(map(_subject, before.drift.values())):  # wrong twice, in different ways
            before, now = now, await self._look(after=_PAUSE)
        deadline = time.monotonic() + timeout
        self._note(before, now)
        # One that appears later is followed only if it is the next step for the same gang or node.
        subjects = {_subject(finding.drift) for finding in self._findings.values()}
        pause = _PAUSE
        while apply and self._has(Status.PLANNED, Status.STOPPING):
            pause = _PAUSE if self._has(Status.PLANNED) else min(pause * 1.5, _LONGEST_PAUSE)
            await self._mend(now)
            before, now = now, await self._look(after=pause)
            self._note(before, now, subjects)
            if time.monotonic() >= deadline:
                break
        return Outcome(list(self._findings.values()), len(before.unsubmitted & now.unsubmitted))

    async def _look(self, after: float = 0) -> _Look:
        await asyncio.sleep(after)
        look = _Look(await self._load())
        for standing in await standings(look.view, self._scope):
            look.drift |= {drift.identity: drift for drift in _drift(look.view, standing)}
            if standing.awaits_service and not mending(standing):
                look.unsubmitted.add(standing.gang.key)
        view = look.view
        for stray in await find_strays(view, brake=False):
            if self._scope.covers(stray.pod.namespace, [stray.pod]):
                look.add(_of_stray(stray), partial(stop_stray, view.kube, stray))
        if self._scope == EVERYTHING:
            for drift, fix in nodes.mismatches(view).items():
                look.add(drift, partial(fix.apply, view.kube, view.slurm) if fix else None)
        return look

    def _note(self, before: _Look, now: _Look, subjects: Collection[object] | None = None) -> None:
        for identity, drift in now.drift.items():
            if identity in before.drift and (subjects is None or _subject(drift) in subjects):
                status = Status.PLANNED if drift.mendable else Status.MANUAL
                known = self._findings.get(identity)
                if not known or known.status is not Status.FAILED:
                    self._findings[identity] = Finding(drift, status)
        for identity, finding in self._findings.items():
            if identity not in now.drift:
                finding.status = Status.STOPPING if _is_stopping(now.view, finding.drift) else Status.MENDED
                finding.error = None
        # Pods that have stopped leave a job to end, which the next look has to confirm.
        unsettled = {_subject(d) for i, d in now.drift.items() if i not in before.drift}
        for finding in self._findings.values():
            if finding.status is Status.MENDED and _subject(finding.drift) in unsettled:
                finding.status = Status.STOPPING

    def _has(self, *statuses: Status) -> bool:
        return any(finding.status in statuses for finding in self._findings.values())

    async def _mend(self, look: _Look) -> None:
        view = look.view
        due = {identity: f for identity, f in self._findings.items() if f.status is Status.PLANNED}
        if due and await leader(view.kube, view.settings):
            left = {_subject(f.drift) for f in due.values() if f.drift.needs_one_writer}
            due = {identity: f for identity, f in due.items() if _subject(f.drift) not in left}
        gangs = [f.drift for identity, f in due.items() if identity not in look.fixes]
        events = Events(view.kube)
        executor = Executor(view, events)
        keys = {GangKey(drift.namespace or "", drift.name) for drift in gangs}
        await for_each(
            {*map(family_of, keys)}, lambda family: self._mend_family(view, executor, family, keys)
        )
        await events.flush()
        for identity, fix in look.fixes.items():
            if finding := due.get(identity):
                try:
                    await fix()
                except BridgeError as error:
                    finding.status, finding.error = Status.FAILED, str(error)

    async def _mend_family(
        self, view: View, executor: Executor, family: GangKey, gangs: Collection[GangKey]
    ) -> None:
        """Its jobs are read once more, and a gang that now shows anything new is left for the next look."""
        for job in view.tracker.jobs_of(family):
            view.tracker.doubt(job.id)
        await view.refresh(family)
        for standing in standings_of(view, family):
            drift = _drift(view, standing)
            findings = [finding for one in drift if (finding := self._findings.get(one.identity))]
            if standing.gang.key in gangs and findings and len(findings) == len(drift):
                try:
                    await executor.start(family, mending(standing))
                except Failure as failure:
                    for finding in findings:
                        finding.status, finding.error = Status.FAILED, str(failure)


def _drift(view: View, standing: Standing) -> list[Drift]:
    return drift_of(standing, view.world())


def _of_stray(stray: Stray) -> Drift:
    pod = stray.pod
    fix = f"stop pod {pod.name}, which spod made"
    return Drift(Kind.NO_JOB, pod.namespace, f"pod/{pod.name}", stray.job_id, stray.why, fix, pods=(pod,))


def _subject(drift: Drift) -> object:
    return drift.namespace, drift.name


def _is_stopping(view: View, drift: Drift) -> bool:
    if drift.kind is Kind.STUCK:
        return False
    now = ((pod, view.cache.pods.get(pod.namespace, pod.name)) for pod in drift.pods)
    return any(new and new.uid == old.uid and new.deadline and not new.stopped for old, new in now)
