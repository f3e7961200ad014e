"""One look at both systems, with the service's own decision on each gang."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from bridge.admin.scope import Scope
from bridge.model import actions
from bridge.model.actions import Decision
from bridge.model.decide import report_on
from bridge.model.gang import Gang
from bridge.model.marks import GangKey
from bridge.model.report import Report, Wait
from bridge.scheduler.rotation import Rotation
from bridge.scheduler.setbacks import setback_in
from bridge.scheduler.view import View

T = TypeVar("T")

_AT_ONCE = 8
_POLL_INTERVAL = 1


@dataclass(frozen=True, slots=True)
class Standing:
    gang: Gang
    decision: Decision
    report: Report

    @property
    def awaits_service(self) -> bool:
        """Nothing holds it but that the service has yet to take the next step."""
        starts = (isinstance(action, actions.Submit | actions.Bind) for action in self.decision.actions)
        return not self.report.wait and any(starts)


async def standings(view: View, scope: Scope) -> list[Standing]:
    """In the order of the gangs' creation."""
    families = [key for key in view.families if scope.covers(key.namespace, view.roster.pods(key))]
    await for_each(families, view.refresh)
    return [standing for family in families for standing in standings_of(view, family)]


def standings_of(view: View, family: GangKey) -> list[Standing]:
    found = []
    for gang, decision in view.decisions(family):
        report = report_on(gang, decision)
        if not report and decision.actions:
            report = Report(gang.key, decision.phase, (), 0, job=decision.job)
        if report:
            standing = Standing(gang, decision, report)
            if standing.awaits_service:
                standing = replace(standing, report=replace(report, wait=_setback(gang)))
            found.append(standing)
    return found


def _setback(gang: Gang) -> Wait | None:
    """A setback lives in the service's memory, and shows only in a waiting pod's message."""
    return next(filter(None, (setback_in(m.pod.unscheduled_message or "") for m in gang.waiting)), None)


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
    """A few at a time."""
    waiting = iter(items)

    async def worker() -> None:
        for item in waiting:
            await work(item)

    await asyncio.gather(*(worker() for _ in range(_AT_ONCE)))


@asynccontextmanager
async def following(view: View) -> AsyncIterator[None]:
    """Keep a view current, and write to neither system."""
    loops = (
        view.cache.follow(),
        view.tracker.follow(_POLL_INTERVAL),
        view.inventory.follow(),
        Rotation(view.slurm, view.tracker, view.inventory).run(),
    )
    tasks = [asyncio.create_task(loop) for loop in loops]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
