"""Slurm jobs: what the bridge asks for, and what Slurm reports."""

from dataclasses import dataclass
from enum import StrEnum

from bridge.model.marks import Record, Tag
from bridge.model.size import Size


class JobState(StrEnum):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    SUSPENDED = "SUSPENDED"
    COMPLETED = "COMPLETED"
    CANCELLED = "CANCELLED"
    FAILED = "FAILED"
    TIMEOUT = "TIMEOUT"
    NODE_FAIL = "NODE_FAIL"
    PREEMPTED = "PREEMPTED"
    BOOT_FAIL = "BOOT_FAIL"
    DEADLINE = "DEADLINE"
    OUT_OF_MEMORY = "OUT_OF_MEMORY"
    # Not Slurm's: the controller denies the job, and accounting has no end for it.
    VANISHED = "VANISHED"
    # Not Slurm's: nobody could say. It never stops a pod.
    UNKNOWN = "UNKNOWN"

    @property
    def alive(self) -> bool:
        return self in (JobState.PENDING, JobState.RUNNING, JobState.SUSPENDED)

    @property
    def ended(self) -> bool:
        return not self.alive and self is not JobState.UNKNOWN


@dataclass(frozen=True, slots=True)
class Allotment:
    """What a job holds on one node."""

    node: str
    size: Size
    devices: tuple[tuple[str, tuple[int, ...]], ...] = ()  # GRES name and indexes, where Slurm gives them


@dataclass(frozen=True, slots=True)
class Job:
    """One Slurm job. The components of a heterogeneous job are merged under the leader's id."""

    id: int
    state: JobState
    submitted: int  # with the id, this names a job even after ids are reused
    name: str = ""
    user: str = ""
    account: str = ""
    partition: str = ""
    qos: str = ""
    priority: int = 0
    tag: Tag | None = None
    record: Record | None = None
    external: bool = False
    configuring: bool = False  # running, but its prologs have not finished
    completing: bool = False  # ended, but still on its nodes
    preempted: bool = False  # also while it runs on in its grace time
    restarts: int = 0
    reason: str = ""  # Slurm's word for why it waits, such as Priority
    detail: str = ""  # Slurm's longer explanation, if any
    start: int | None = None  # expected, while pending
    end: int | None = None  # expected, while running
    allocation: tuple[Allotment, ...] = ()  # in Slurm's node order; empty unless it runs
    excluded: tuple[frozenset[str], ...] = ()  # nodes, for each component
    uid: int | None = None  # accounting gives neither
    gid: int | None = None

    @property
    def mark(self) -> Tag | None:
        """The record's copy of the tag where there is one, since users cannot edit that."""
        return self.record.tag if self.record else self.tag


class Sharing(StrEnum):
    SHARED = "shared"
    PODS_ONLY = "pods-only"  # no batch job on its nodes: by MCS label if there is one, else whole nodes
    EXCLUSIVE = "exclusive"


@dataclass(frozen=True, slots=True)
class Part:
    """Tasks of one size."""

    tasks: int
    size: Size
    max_per_node: int | None = None
    excluded: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class JobRequest:
    tag: Tag
    name: str
    user: str
    account: str
    partition: str
    parts: tuple[Part, ...]  # more than one makes a heterogeneous job
    external: bool  # an external job; otherwise a placeholder batch job
    sharing: Sharing = Sharing.SHARED
    qos: str | None = None
    time_limit: int | None = None  # minutes
    reservation: str | None = None
    constraint: str | None = None
    licenses: str | None = None
    nice: int | None = None
    wckey: str | None = None
    switches: int | None = None
    switch_wait: int | None = None  # seconds
    segment: int | None = None
