"""How far a group has come, summed over its gangs, for the dialects to write as its status."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from bridge.kube.kinds import Json
from bridge.model.report import Phase, Report, Wait


@dataclass(frozen=True, slots=True)
class Progress:
    phases: Counter[str]  # its pods by phase, less those that are being deleted
    placed: int  # pods that are bound and have not stopped
    waiting: int
    wait: Wait | None
    started: bool  # a gang of it runs
    disrupted: bool
    now: str = field(compare=False)

    @classmethod
    def of(cls, reports: Iterable[Report], now: float) -> "Progress":
        ordered = sorted(reports, key=lambda report: report.gang)
        pods = {pod.uid: pod for report in ordered for pod in report.pods if not pod.gone}.values()
        return cls(
            phases=Counter(pod.phase for pod in pods if not pod.interrupted),
            placed=sum(bool(pod.node) and not pod.stopped for pod in pods),
            waiting=sum(not pod.node and pod.live for pod in pods),
            wait=next((report.wait for report in ordered if report.wait), None),
            started=any(report.phase is Phase.RUNNING for report in ordered),
            disrupted=any(pod.disrupted and not pod.stopped for pod in pods),
            now=datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        )

    @property
    def counts(self) -> Json:
        return {phase.lower(): self.phases[phase] for phase in ("Running", "Succeeded", "Failed")}

    def with_condition(self, conditions: list[Json] | None, new: Json) -> list[Json]:
        """`new` in the place of the condition of its type. The time moves only when the status does."""
        conditions = conditions or []
        old = next((c for c in conditions if c.get("type") == new["type"]), None)
        since = old.get("lastTransitionTime") if old and old.get("status") == new["status"] else None
        new = new | {"lastTransitionTime": since or self.now}
        return [new if c is old else c for c in conditions] if old else [*conditions, new]
