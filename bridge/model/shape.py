"""From a gang's seats to the tasks that Slurm is asked for.

Slurm knows tasks of one size. Unlike members are therefore folded into one lot of equal tasks
where that wastes little, and never a GPU. What cannot be folded becomes a component of a
heterogeneous job, which Slurm starts only in a backfill cycle.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bridge.model.demand import Demand, Requests
from bridge.model.job import Part
from bridge.model.prospects import prospects
from bridge.model.report import Cause, Wait
from bridge.model.resources import charge
from bridge.model.room import Room, fits, needs
from bridge.model.seats import Seat, alike, repel
from bridge.model.size import Size

MAX_KINDS = 128
_HOSTILE = "has a pod with the same host port or an anti-affinity"
_TOLERABLE_WASTE = Size(cpus=32, memory=128 * 1024)  # or as much again as the members ask, if that is more


@dataclass(frozen=True, slots=True)
class Lot:
    """Equal tasks, each large enough for any of the members that it stands for."""

    tasks: int
    size: Size
    needs: Requests
    asked: Size  # by all its members together
    demands: frozenset[Demand]
    hostile: frozenset[str]
    one_per_node: bool


@dataclass(frozen=True, slots=True)
class Offer:
    part: Part
    nodes: tuple[str, ...]  # those that Slurm may choose from
    meets_batch_jobs: bool  # some of them run slurmd


def offers(seats: Sequence[Seat], partition: str, room: Room) -> list[Offer] | Wait:
    kinds = alike(seats)
    if len(kinds) > MAX_KINDS:
        return Wait(Cause.REFUSED, f"a gang may have {MAX_KINDS} kinds of member, and this has {len(kinds)}")
    lots: list[tuple[Lot, list[list[Seat]]]] = []
    for kind in kinds:
        lot = _lot(kind, room)
        for index, (host, hosted) in enumerate(lots):
            apart = any(repel(kind, other) for other in hosted)
            folds = (fold for fold in _folds(host, lot, apart) if _is_thrifty(fold))
            if fold := next((f for f in folds if isinstance(_offer(f, partition, room), Offer)), None):
                lots[index] = fold, [*hosted, kind]
                break
        else:
            if isinstance(problem := _offer(lot, partition, room), Wait):
                return problem
            lots.append((lot, [kind]))
    return [offer for lot, _ in lots if isinstance(offer := _offer(lot, partition, room), Offer)]


def _lot(kind: list[Seat], room: Room) -> Lot:
    seat = kind[0]
    return Lot(
        tasks=len(kind),
        size=seat.size,
        needs=needs(seat.demand.requests),
        asked=seat.size * len(kind),
        demands=frozenset([seat.demand]),
        hostile=room.hostile(kind, with_dying=False),
        one_per_node=len(kind) > 1 and repel(kind, kind),
    )


def _folds(host: Lot, guest: Lot, apart: bool) -> Iterator[Lot]:
    """Ways to make one lot of two, the best first."""
    both = replace(
        host,
        asked=host.asked + guest.asked,
        demands=host.demands | guest.demands,
        hostile=host.hostile | guest.hostile,
        one_per_node=host.one_per_node or guest.one_per_node or apart,
    )

    def riding(fused: int) -> Lot:
        """Each task is `fused` of the host's, with room on top for its share of the guests."""
        tasks = host.tasks // fused
        riders = -(-guest.tasks // tasks)
        wanted = _times(host.needs, fused) + _times(guest.needs, riders)
        return replace(both, tasks=tasks, size=host.size * fused + guest.size * riders, needs=_frozen(wanted))

    may_ride = not guest.size.gres and not apart and not (guest.one_per_node and guest.tasks > host.tasks)
    plain = [riding(1)] if may_ride else []
    if guest.size.gres == host.size.gres:
        wanted = _times(host.needs, 1) | _times(guest.needs, 1)
        tasks = host.tasks + guest.tasks
        plain.append(replace(both, tasks=tasks, size=host.size | guest.size, needs=_frozen(wanted)))
    yield from sorted(plain, key=lambda lot: (lot.size.cpus * lot.tasks, lot.size.memory * lot.tasks))
    if may_ride and not both.one_per_node:
        yield from (riding(fused) for fused in range(2, 17) if host.tasks % fused == 0)


def _times(requests: Requests, count: int) -> Counter[str]:
    return Counter({resource: amount * count for resource, amount in requests})


def _frozen(amounts: Counter[str]) -> Requests:
    return tuple(sorted(amounts.items()))


def _is_thrifty(lot: Lot) -> bool:
    waste, allowed = lot.size * lot.tasks - lot.asked, lot.asked | _TOLERABLE_WASTE
    return waste.cpus <= allowed.cpus and waste.memory <= allowed.memory


def _offer(lot: Lot, partition: str, room: Room) -> Offer | Wait:
    crowded = tuple(
        (name, count) for name in sorted(room.crowded) if (count := _room_now(lot, name, room)) is not None
    )
    return room.remembered((lot, partition, crowded), lambda: _survey(lot, partition, dict(crowded), room))


def _room_now(lot: Lot, name: str, room: Room) -> int | None:
    """How many tasks a crowded node takes at present, if that is fewer than Slurm would put there."""
    if name not in room.nodes or name not in room.slurm_nodes:
        return None
    pods = room.pods_on(name)
    count, _ = fits(room.free(name, ignoring=(pod for pod in pods if not pod.live)), lot.needs)
    charged = sum((charge(pod.demand.requests) for pod in pods if pod.live and pod.allocated), Size())
    return count if count < (room.slurm_nodes[name].size - charged).holds(lot.size) else None


def _survey(lot: Lot, partition: str, crowded: dict[str, int], room: Room) -> Offer | Wait:
    nodes = room.partitions.get(partition)
    if not nodes:
        return Wait(Cause.PLACEMENT, f"Slurm has no nodes in partition {partition}")
    limit = 1 if lot.one_per_node else lot.tasks
    capacity: dict[str, int] = {}
    short: dict[str, int] = {}  # nodes that Slurm would overfill
    reasons: Counter[str] = Counter()
    for prospect, names in prospects(lot.demands, partition, room).items():
        in_slurm = min(prospect.size.holds(lot.size), limit)
        most, scarcest = fits(dict(prospect.free), lot.needs)
        bar = prospect.bar if in_slurm else "is too small in Slurm"
        for name in names:
            reason = bar or (_HOSTILE if name in lot.hostile else None)
            if reason or not (count := min(most, in_slurm, crowded.get(name, limit))):
                reasons[reason or f"has too little {scarcest}"] += 1
                continue
            capacity[name] = count
            if count < in_slurm:
                short[name] = count

    # Slurm takes one limit for all nodes, so a short node either sets it or is left out.
    def usable(cap: int) -> dict[str, int]:
        return {name: min(count, cap) for name, count in capacity.items() if short.get(name, cap) >= cap}

    cap = max(sorted({limit, *short.values()}, reverse=True), key=lambda cap: sum(usable(cap).values()))
    chosen = usable(cap)
    if (total := sum(chosen.values())) < lot.tasks:
        causes = "".join(f"; {count} of {len(nodes)} nodes: {reason}" for reason, count in reasons.items())
        wanted = f"{lot.tasks} x ({lot.size})" + (", one to a node" if lot.one_per_node else "")
        return Wait(Cause.PLACEMENT, f"partition {partition} can take {total} of {wanted}{causes}")
    excluded = frozenset(node.name for node in nodes if node.name not in chosen)
    part = Part(lot.tasks, lot.size, cap if cap < lot.tasks else None, excluded)
    offered = [node for node in nodes if node.name in chosen]
    return Offer(part, tuple(node.name for node in offered), not all(node.external for node in offered))
