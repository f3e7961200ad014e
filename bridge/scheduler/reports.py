"""The latest report on each gang, for everything that shows or mirrors it."""

from collections.abc import Callable

from bridge.model.marks import GangKey
from bridge.model.report import Report


class Reports:
    """Listeners get the old report and the new one, with None for a gang that is new or gone."""

    def __init__(self) -> None:
        self.items: dict[GangKey, Report] = {}
        self.listeners: list[Callable[[Report | None, Report | None], None]] = []

    def publish(self, gang: GangKey, report: Report | None) -> None:
        old = self.items.pop(gang, None)
        if report:
            self.items[gang] = report
        if old or report:
            for listener in self.listeners:
                listener(old, report)
