"""Which pods an allocation is for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from bridge.model.demand import Demand
from bridge.model.gang import Contract, Gang, Member
from bridge.model.report import Cause, Wait
from bridge.model.resources import charge
from bridge.model.size import Size
from bridge.model.units import quantity


@dataclass(frozen=True, slots=True)
class Seat:
    role: str
    demand: Demand
    size: Size
    namespace: str
    labels: Mapping[str, str]
    member: Member | None  # None for a pod that its operator has yet to create


def seat_for(member: Member, contract: Contract) -> Seat:
    pod, demand = member.pod, member.pod.demand
    if member.claims.node_terms:
        demand = replace(demand, node_terms=demand.node_terms + member.claims.node_terms)
    return Seat(member.role, demand, _size(demand, contract), pod.namespace, pod.labels, member)


def alike(seats: Iterable[Seat]) -> list[list[Seat]]:
    """Seats with equal demands together, the largest first."""
    kinds: dict[Demand, list[Seat]] = {}
    for seat in seats:
        kinds.setdefault(seat.demand, []).append(seat)
    return sorted(kinds.values(), key=lambda kind: _weight(kind[0].size), reverse=True)


def repel(some: list[Seat], others: list[Seat]) -> bool:
    """Whether one of `some` and one of `others` may be unable to share a node."""
    return any(
        any(port.clashes(other) for port in a[0].demand.host_ports for other in b[0].demand.host_ports)
        or any(aversion.repels(s.namespace, s.labels) for aversion in a[0].demand.aversions for s in b)
        for a, b in ((some, others), (others, some))
    )


def awaited(gang: Gang) -> Counter[str]:
    """How many pods of each later stage do not exist yet."""
    if not gang.group.stages:
        return Counter()
    present = Counter(m.role for m in (*gang.members, *gang.elastic) if m.pod.live or m.pod.succeeded)
    return Counter({stage.role: stage.count for stage in gang.group.stages}) - present


def whole_gang(gang: Gang, contract: Contract) -> list[Seat] | Wait:
    """The seats of a new allocation in rank order, once enough members exist."""
    waiting = gang.waiting
    owners = {member.pod.owner for member in waiting} - {None}
    # A namesake's finished pods must not make a new gang look whole, so only its own owner's count.
    finished = [m for m in gang.members if m.pod.succeeded and not m.pod.gone and m.pod.owner in owners]
    elsewhere = [member for member in gang.elastic if member.pod.live]
    counted = max(gang.group.done, len(finished)) + len(elsewhere)
    needed = max(gang.group.minimum - counted, 1)
    later = awaited(gang)
    if (missing := needed - len(waiting) - later.total()) > 0:
        return _incomplete(gang, f"{len(waiting) + counted} of {gang.group.minimum} members exist", missing)

    seats = [seat_for(member, contract) for member in waiting]
    for stage in gang.group.stages:
        demand = stage.demand or seats[0].demand
        seat = replace(seats[0], role=stage.role, demand=demand, size=_size(demand, contract), member=None)
        seats += [seat] * later[stage.role]
    owed = Counter(gang.group.role_minimums) - Counter(member.role for member in finished + elsewhere)
    chosen = set()
    for index, seat in enumerate(seats):
        if owed[seat.role] > 0:
            owed[seat.role] -= 1
            chosen.add(index)
    if short := +owed:
        return _incomplete(gang, ", ".join(f"role {role} lacks {count}" for role, count in short.items()))
    chosen.update(
        [index for index in range(len(seats)) if index not in chosen][: max(needed - len(chosen), 0)]
    )
    if min(chosen) >= len(waiting):  # an allocation is made for a pod that exists
        chosen.add(0)
    return [seats[index] for index in sorted(chosen)]


def _incomplete(gang: Gang, count: str, missing: int = 0) -> Wait:
    gated = sum(1 for member in gang.members if member.pod.gates and member.pod.live)
    return Wait(
        Cause.MEMBERS,
        f"waiting for members of {gang.key.name}: {count}"
        + (f", not counting {gated} gated" if gated else ""),
        missing,
    )


def _size(demand: Demand, contract: Contract) -> Size:
    return charge(demand.requests, quantity(contract.grant.spec.default_memory))


def _weight(size: Size) -> tuple[int, int, int]:
    return sum(count for _, count in size.gres), size.cpus, size.memory
