"""The two sorts of dialect: a group that pods name, and an owner that implies a gang."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from bridge.kube.dialects.lineage import Lineage, Owner, at
from bridge.kube.dialects.progress import Progress
from bridge.kube.kinds import Json, Kind
from bridge.model.errors import Refusal

Stated = Mapping[str, str | None]  # options by name; None is not stated


_SUCCESS = ("Complete", "Completed", "Succeeded", "SuccessCriteriaMet")


class Claim(NamedTuple):
    """The group that a pod names."""

    name: str
    subgroup: str = ""  # where one object declares several gangs
    role: str = ""
    rank: int | None = None
    gang: bool = True  # False if the group asks for its pods to be scheduled one by one


@dataclass(frozen=True, slots=True)
class Declared:
    minimum: int
    role_minimums: Mapping[str, int] = field(default_factory=dict)
    options: Stated = field(default_factory=dict)


class GroupDialect:
    prefix: str  # of its gangs' names
    kind: Kind | None = None  # None if the pods themselves declare the group
    status_subresource = True

    def claim(self, lineage: Lineage) -> Claim | None:
        raise NotImplementedError

    def declared(self, lineage: Lineage, claim: Claim, group: Json) -> Declared:
        """`group` is the object that the claim names, or empty if the dialect has none."""
        raise NotImplementedError

    def status(self, group: Json, progress: Progress) -> Json:
        """The status fields that a scheduler should set on the group now."""
        return {}

    def is_ours(self, group: Json, queues: Container[str], has_our_pods: bool) -> bool:
        """Whether to write its status. `queues` are the SlurmQueues that its namespace may use."""
        return has_our_pods

    def holds_pods_back(self, group: Json) -> bool:
        """Whether its owner creates no pods until the status changes."""
        return False


class Role(NamedTuple):
    """Pods made from one template."""

    name: str
    size: int
    template: Json | None = None
    later: bool = False  # created only once other members are ready
    least: int | None = None  # where fewer than `size` will do
    deciding: bool = False  # once they succeed, the operator deletes the others before it says why

    @property
    def minimum(self) -> int:
        return self.size if self.least is None else min(self.least, self.size)


@dataclass(frozen=True, slots=True)
class Shape:
    """The pods that an owner runs at the same time as a given pod, and that pod's place among them."""

    roles: tuple[Role, ...]  # in order of rank
    role: str = ""
    index: int | None = None  # within the role
    gang: bool = True  # False if only an explicit group makes them one
    least: int | None = None  # the owner's own minimum over all roles
    elastic: bool = False  # more pods may come than the roles say
    waves: bool = False  # more pods follow as these succeed
    replica: str = ""  # tells apart the gangs of one owner
    part: str = ""  # likewise, but it splits an explicit group too, which could never be whole
    attempt: str = ""

    @property
    def rank(self) -> int | None:
        offset = 0
        for role in self.roles:
            if role.name == self.role:
                return None if self.index is None else offset + self.index
            offset += role.size
        return None


@dataclass(frozen=True, slots=True)
class OwnerDialect:
    """As it is, an owner that only passes its annotations on."""

    kind: Kind
    finite: bool = False  # a piece of work, not a service
    suspend: tuple[str, ...] = ()  # the path of the field that suspends it
    recurring: bool = False  # each thing that it owns is a workload of its own

    def shape(self, lineage: Lineage, owner: Owner) -> Shape | None:
        return None

    def done(self, lineage: Lineage, owner: Owner) -> Mapping[str, int]:
        """By role, the members that have ended and will not be created again."""
        return {}

    def succeeded(self, owner: Owner) -> bool:
        conditions = at(owner.body, "status", "conditions") or ()
        return any(c.get("type") in _SUCCESS and c.get("status") == "True" for c in conditions)

    def options(self, owner: Owner) -> Stated:
        return {}

    def suspendable(self, owner: Owner) -> bool:
        return bool(self.suspend)


def time_limit(seconds: object) -> Stated:
    return {"time-limit": f"{seconds}s" if seconds else None}


def topology_refusal(setting: str) -> Refusal:
    return Refusal(f"{setting} is not supported; ask Slurm with sbridge.dev/switches or sbridge.dev/segment")
