"""What a Slurm cluster is made of."""

from dataclasses import dataclass

from bridge.model.size import Size


@dataclass(frozen=True, slots=True)
class Site:
    release: str  # such as 26.05.5
    cluster: str
    external_jobs: bool
    kill_wait: int  # seconds between SIGTERM and SIGKILL


@dataclass(frozen=True, slots=True)
class SlurmNode:
    name: str
    size: Size  # what jobs can have: less specialised cores and memory
    used: Size
    partitions: frozenset[str]
    states: frozenset[str]  # Slurm's base state and flags, such as IDLE, DRAIN, EXTERNAL, DYNAMIC_NORM
    features: frozenset[str] = frozenset()
    reason: str = ""
    comment: str = ""
    address: str = ""
    threads_per_core: int = 1

    @property
    def external(self) -> bool:
        return "EXTERNAL" in self.states

    @property
    def takes_jobs(self) -> bool:
        barred = {
            "DOWN",
            "DRAIN",
            "FAIL",
            "FUTURE",
            "NOT_RESPONDING",
            "COMPLETING",
            "RESERVED",
            "MAINTENANCE",
        }
        return self.states.isdisjoint(barred | {"POWERED_DOWN", "POWERING_DOWN", "INVALID_REG"})


@dataclass(frozen=True, slots=True)
class Partition:
    name: str
    up: bool
    default: bool = False  # only Slurm 26.05 and later say which is
    graceful: bool = False  # it has a GraceTime


@dataclass(frozen=True, slots=True)
class Association:
    user: str
    account: str
    partition: str | None
    qos: frozenset[str]
