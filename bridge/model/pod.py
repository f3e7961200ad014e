"""The little that the bridge keeps of a pod."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from bridge.model import names
from bridge.model.demand import Demand
from bridge.model.marks import Stamp


class Ref(NamedTuple):
    """An object in the same namespace."""

    api_version: str
    kind: str
    name: str
    uid: str


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str
    version: str = ""
    created: float = 0
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    owner: Ref | None = None  # its controller
    scheduler: str = names.SCHEDULER
    service_account: str = "default"
    group_ref: Mapping[str, str] | None = None  # spec.schedulingGroup or spec.workloadRef
    demand: Demand = field(default_factory=Demand)
    volume_claims: tuple[str, ...] = ()
    resource_claims: tuple[str, ...] = ()  # an empty name for one that its template has yet to make
    gates: tuple[str, ...] = ()
    grace: int = 30
    active_deadline: int | None = None

    node: str | None = None
    stamp: Stamp | None = None
    phase: str = "Pending"
    exit_code: int = 0
    finished: float = 0  # when it failed
    deadline: float | None = None  # once deleted: when its grace period ends
    interrupted: bool = False  # deleted before it ended by itself
    gone: bool = False  # the object no longer exists
    disrupted: bool = False  # it has the DisruptionTarget condition
    idle_warning: tuple[str, float] | None = None  # the reason and time of its Idle condition
    unscheduled_message: str | None = None

    @property
    def allocated(self) -> bool:
        """It runs inside a Slurm job, so Slurm already counts what it takes."""
        return self.stamp is not None or names.JOB_ID in self.annotations

    @property
    def stopped(self) -> bool:
        """No container of it runs, or ever will."""
        return self.gone or self.phase in ("Succeeded", "Failed")

    @property
    def live(self) -> bool:
        return not self.stopped and self.deadline is None

    @property
    def succeeded(self) -> bool:
        return self.phase == "Succeeded" and not self.interrupted

    @property
    def failed(self) -> bool:
        return self.phase == "Failed" and not self.interrupted
