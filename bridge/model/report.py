"""Where a gang stands: what statuses, metrics and commands show."""

from dataclasses import dataclass
from enum import StrEnum

from bridge.model.job import Job
from bridge.model.marks import GangKey
from bridge.model.pod import Pod


class Cause(StrEnum):
    """Who holds a gang that waits."""

    MEMBERS = "MembersMissing"
    GATED = "Gated"
    HELD = "Held"
    REFUSED = "Refused"  # by the bridge's own rules
    SLURM_REFUSED = "SlurmRefused"
    SLURM_UNAVAILABLE = "SlurmUnavailable"
    QUEUED = "Queued"  # the job's own reason says more
    PLACEMENT = "NoNodeFits"
    VOLUME = "WaitingForVolume"  # or for a resource claim
    OCCUPIED = "NodesStillInUse"
    BINDING = "BindingFailed"
    PREVIOUS = "PreviousAttempt"


@dataclass(frozen=True, slots=True)
class Wait:
    cause: Cause
    message: str
    missing: int = 0  # members that must yet be created


class Phase(StrEnum):
    WAITING = "Waiting"  # it has no job yet
    QUEUED = "Queued"
    STARTING = "Starting"  # it has its allocation, and is not bound yet
    RUNNING = "Running"
    STOPPING = "Stopping"
    ENDED = "Ended"


@dataclass(frozen=True, slots=True)
class Report:
    gang: GangKey
    phase: Phase
    pods: tuple[Pod, ...]  # with those that have ended but still exist
    wanted: int
    queue: str | None = None
    job: Job | None = None
    wait: Wait | None = None

    @property
    def reason(self) -> str | None:
        """Why it waits, in one word, which is Slurm's where Slurm holds it."""
        if self.wait and self.wait.cause is Cause.QUEUED and self.job and self.job.reason:
            return self.job.reason
        return self.wait.cause.value if self.wait else None

    def waited(self, now: float) -> float:
        """Seconds since its last pod was created."""
        return max(now - max((pod.created for pod in self.pods), default=now), 0)
