"""A gang as the decision sees it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bridge.model import names, units
from bridge.model.access import Grant, Queues, grant
from bridge.model.demand import Terms
from bridge.model.devices import Claim
from bridge.model.errors import InvalidQueue, Refusal
from bridge.model.group import Group
from bridge.model.marks import GangKey, StepMark
from bridge.model.options import Options, minutes, parse_options, stated
from bridge.model.pod import Pod
from bridge.model.queue import QueueSpec
from bridge.model.report import Wait


@dataclass(frozen=True, slots=True)
class Claims:
    """What a waiting pod's claims on volumes and devices ask of its node."""

    node_terms: tuple[Terms, ...] = ()
    unready: tuple[str, ...] = ()  # volume claims that have no volume yet
    unprovisioned: tuple[str, ...] = ()  # those of them that wait for a node to be chosen
    obstacle: str | None = None  # why the pod could not start on any node
    devices: tuple[Claim, ...] = ()

    def __add__(self, other: Claims) -> Claims:
        return Claims(
            self.node_terms + other.node_terms,
            self.unready + other.unready,
            self.unprovisioned + other.unprovisioned,
            self.obstacle or other.obstacle,
            self.devices + other.devices,
        )


NO_CLAIMS = Claims()


@dataclass(frozen=True, slots=True)
class Member:
    pod: Pod
    role: str = ""
    rank: int | None = None
    claims: Claims = NO_CLAIMS

    @property
    def order(self) -> tuple[float, str, int, str]:
        # The length puts worker-2 before worker-10.
        return math.inf if self.rank is None else self.rank, self.role, len(self.pod.name), self.pod.name


@dataclass(frozen=True, slots=True)
class Contract:
    """What a gang asks for, and under whose name."""

    grant: Grant
    options: Options
    time_limit: int | None


@dataclass(frozen=True, slots=True)
class Setback:
    """A failure that is not worth another try yet."""

    wait: Wait
    until: float
    doomed_job: int | None = None  # a member can never be bound to this job


@dataclass(frozen=True, slots=True)
class Gang:
    key: GangKey
    members: tuple[Member, ...]  # in rank order
    group: Group = field(default_factory=Group)
    contract: Contract | Refusal = field(default_factory=lambda: Refusal("it has no pods"))
    held: str | None = None
    setback: Setback | None = None
    elastic: tuple[Member, ...] = ()  # members beyond the minimum that have allocations of their own

    @property
    def queue(self) -> str | None:
        return self.contract.grant.queue if isinstance(self.contract, Contract) else None

    @property
    def waiting(self) -> list[Member]:
        return [m for m in self.members if not m.pod.node and m.pod.live and not m.pod.gates]


def anchor_of(pod: Pod) -> str:
    return pod.uid[:8]


def contract_for(
    pods: Sequence[Pod], inherited: Mapping[str, str], queues: Queues, slurm_user: str
) -> Contract:
    """One member may state an option for all, but no two may disagree."""
    options = parse_options(stated(inherited) | _agreed(stated(pod.annotations) for pod in pods))
    steps = ((pod.service_account, StepMark.among(pod.annotations)) for pod in pods)
    askers = {(name, step.user if step else ""): step for name, step in steps}
    granted, *others = (
        grant(options, pods[0].namespace, who[0], queues, slurm_user, askers[who]) for who in sorted(askers)
    )
    for other in others:
        if other != granted:
            raise Refusal(f"its members would be charged to different users: {granted.user} and {other.user}")
    limit = options.time_limit
    if limit is None and all(pod.active_deadline for pod in pods):
        limit = math.ceil(max(pod.active_deadline or 0 for pod in pods) / 60)
    if limit is None and granted.spec.time_limit:
        limit = minutes(granted.spec.time_limit)
    return Contract(granted, options, limit)


def patience(gang: Gang, *, staged: bool) -> int:
    """Seconds that an allocation waits for a pod."""
    name = "stage_wait" if staged else "replacement_wait"
    if isinstance(gang.contract, Contract):
        return units.seconds(getattr(gang.contract.grant.spec, name))
    if isinstance(gang.contract, InvalidQueue):  # its real setting may be far above the default
        return units.seconds("1d")
    return units.seconds(QueueSpec.model_fields[name].default)


def _agreed(statements: Iterable[Mapping[str, str]]) -> dict[str, str]:
    agreed: dict[str, str] = {}
    for statement in statements:
        for name, value in statement.items():
            if agreed.setdefault(name, value) != value and not _same(name, agreed[name], value):
                raise Refusal(f"its members disagree on {names.PREFIX}{name}: {agreed[name]!r} and {value!r}")
    return agreed


def _same(name: str, one: str, other: str) -> bool:
    """Whether two spellings, such as 90m and 1:30:00, mean the same."""
    if names.PREFIX + name in (names.GANG, names.GANG_SIZE):
        return one.strip() == other.strip()
    return parse_options({name: one}) == parse_options({name: other})
