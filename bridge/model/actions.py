"""What the decision can ask for. Each action is safe to repeat, and prints as a planned fix."""

from dataclasses import dataclass, field

from bridge.model.devices import DeviceId
from bridge.model.group import Workload
from bridge.model.job import Job, JobRequest
from bridge.model.marks import Record, Stamp
from bridge.model.pod import Pod
from bridge.model.report import Phase, Wait


def _named(pods: tuple[Pod, ...]) -> str:
    shown = ", ".join(pod.name for pod in pods[:3])
    return (
        f"pod {shown}"
        if len(pods) == 1
        else f"pods {shown}" + (f" and {len(pods) - 3} more" * (len(pods) > 3))
    )


@dataclass(frozen=True, slots=True)
class Submit:
    request: JobRequest
    nodes: tuple[str, ...]  # where its first part may run

    def __str__(self) -> str:
        return f"submit a job to partition {self.request.partition} as {self.request.user}"


@dataclass(frozen=True, slots=True)
class Exclude:
    job: Job
    nodes: tuple[frozenset[str], ...]

    def __str__(self) -> str:
        return f"update the nodes that job {self.job.id} must avoid"


@dataclass(frozen=True, slots=True)
class Crowded:
    """Remember that Slurm hands out more on these nodes than the kubelet has."""

    nodes: tuple[str, ...]

    def __str__(self) -> str:
        return f"check the room on {', '.join(self.nodes)} before the next job"


@dataclass(frozen=True, slots=True)
class Provision:
    pod: Pod
    claim: str
    node: str

    def __str__(self) -> str:
        return f"provision volume claim {self.claim} on {self.node}"


@dataclass(frozen=True, slots=True)
class Reserve:
    pod: Pod
    claim: str
    node: str
    devices: tuple[tuple[str, DeviceId], ...]  # each with the name of the request that it meets

    def __str__(self) -> str:
        return f"give resource claim {self.claim} {', '.join(d.name for _, d in self.devices)} on {self.node}"


@dataclass(frozen=True, slots=True)
class Unreserve:
    pod: Pod
    claim: str

    def __str__(self) -> str:
        return f"free the devices of resource claim {self.claim}"


@dataclass(frozen=True, slots=True)
class Binding:
    pod: Pod
    node: str
    stamp: Stamp


@dataclass(frozen=True, slots=True)
class Bind:
    job: Job
    bindings: tuple[Binding, ...]

    def __str__(self) -> str:
        return f"bind {_named(tuple(binding.pod for binding in self.bindings))} to job {self.job.id}"


@dataclass(frozen=True, slots=True)
class WriteRecord:
    job: Job
    record: Record

    def __str__(self) -> str:
        return f"update the record on job {self.job.id}"


@dataclass(frozen=True, slots=True)
class Hold:
    """Keep a workload from starting new pods."""

    namespace: str
    workload: Workload
    job: Job
    why: str

    def __str__(self) -> str:
        verb = "suspend" if self.workload.suspendable else "hold"
        return f"{verb} {self.workload.ref.kind} {self.workload.ref.name}: {self.why}"


@dataclass(frozen=True, slots=True)
class Recount:
    """Ask the API server itself, and go no further if the watch has missed one of the gang's pods."""

    namespace: str

    def __str__(self) -> str:
        return "make sure that no replacement has come"


@dataclass(frozen=True, slots=True)
class Stop:
    pods: tuple[Pod, ...]
    reason: str  # one word, for the event and the condition
    why: str
    grace: int | None = None  # None for each pod's own
    disruption: bool = False

    def __str__(self) -> str:
        return f"stop {_named(self.pods)}: {self.why}"


@dataclass(frozen=True, slots=True)
class Drain:
    node: str
    why: str

    def __str__(self) -> str:
        return f"drain {self.node}: {self.why}"


@dataclass(frozen=True, slots=True)
class Release:
    job: Job
    record: Record  # written first; it says how the job ends
    why: str

    def __str__(self) -> str:
        return f"end job {self.job.id}: {self.why}"


Action = (
    Submit
    | Exclude
    | Crowded
    | Provision
    | Reserve
    | Unreserve
    | Bind
    | WriteRecord
    | Hold
    | Recount
    | Stop
    | Drain
    | Release
)


@dataclass(slots=True)
class Decision:
    """Actions to take in order, stopping at the first that fails."""

    actions: list[Action] = field(default_factory=list)
    phase: Phase = Phase.ENDED
    job: Job | None = None
    wait: Wait | None = None
    wake: float | None = None  # when to decide again though nothing has changed

    def wake_at(self, moment: float) -> None:
        self.wake = moment if self.wake is None else min(self.wake, moment)
