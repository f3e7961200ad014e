"""What every dialect says about a gang, in one form."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bridge.model.demand import Demand
from bridge.model.pod import Ref

MAX_GANG = 8192


@dataclass(frozen=True, slots=True)
class Membership:
    """A pod's place in a gang."""

    gang: str  # unique in the namespace, and readable: `podgroup/train`, `job/sweep`, `pod/shell`
    role: str = ""
    rank: int | None = None  # across the whole gang where the dialect knows it, else within the role


@dataclass(frozen=True, slots=True)
class Stage:
    """Members that their operator creates only after the others are bound or ready."""

    role: str
    count: int
    demand: Demand | None = None  # from their template; None if they are like the first member


@dataclass(frozen=True, slots=True)
class Workload:
    """The topmost owner that the bridge can see: what a user would call "my job"."""

    ref: Ref
    whole: bool = False  # the gang is all of its work, so that ending the gang should not bring new pods
    suspendable: bool = False
    suspended: bool = False


@dataclass(frozen=True, slots=True)
class Group:
    minimum: int = 1  # with the members of later stages and those that are done
    role_minimums: Mapping[str, int] = field(default_factory=dict)
    stages: tuple[Stage, ...] = ()
    done: int = 0  # members that the owner knows to have succeeded, and will not create again
    succeeded: bool = False  # the owner says that the work is done, though it may delete pods that still run
    deciding: Mapping[str, int] = field(default_factory=dict)  # so it is once this many of a role succeed
    annotations: Mapping[str, str] = field(default_factory=dict)  # options that its pods inherit
    workload: Workload | None = None
    missing: str | None = None  # why it cannot be described yet, such as "PodGroup train does not exist"
