"""Deciding once for a run of changes to a gang, rather than once for each of its pods."""

import asyncio
from collections.abc import Callable

from bridge.model.actions import Decision
from bridge.model.gang import Gang
from bridge.model.marks import GangKey
from bridge.model.seats import awaited

_LONGEST_WAIT = 0.1


def changes_due(gang: Gang, decision: Decision) -> int:
    """A gang's pods are created, told why they wait, bound, started and stopped together."""
    missing = decision.wait.missing if decision.wait else 0
    running = sum(1 for member in gang.members if member.pod.node and not member.pod.stopped)
    return missing or awaited(gang).total() or running or len(gang.waiting)


class Arrivals:
    """Passes a family's changes on at once, unless more are expected: then with the last, or soon anyway."""

    def __init__(self, tell: Callable[[GangKey], None]) -> None:
        self._tell = tell
        self._expected: dict[GangKey, int] = {}
        self._timers: dict[GangKey, asyncio.TimerHandle] = {}

    def expect(self, family: GangKey, changes: int) -> None:
        if changes > 1:
            self._expected[family] = changes
        else:
            self._expected.pop(family, None)

    def note(self, family: GangKey) -> None:
        if family not in self._expected:
            return self._pass_on(family)
        self.expect(family, self._expected[family] - 1)
        if family not in self._timers:
            self._timers[family] = asyncio.get_running_loop().call_later(_LONGEST_WAIT, self._pass_on, family)
        return None

    def _pass_on(self, family: GangKey) -> None:
        if timer := self._timers.pop(family, None):
            timer.cancel()
        self._tell(family)
