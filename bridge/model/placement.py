"""Which member goes to which of the nodes that Slurm picked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from bridge.model.job import Job
from bridge.model.room import Room, bars, fits, needs
from bridge.model.seats import Seat, alike, repel
from bridge.model.size import Size

Placement = list[tuple[Seat, str]]  # with Slurm's name for the node

_ANY_MEMORY = 2**60


def spare(job: Job, taken: Iterable[tuple[str, Size]] = ()) -> dict[str, Size]:
    """What an allocation has left on each node, in Slurm's order."""
    left: dict[str, Size] = {}
    for allotment in job.allocation:
        # Where Slurm does not hand out memory, it reports none.
        size = allotment.size if allotment.size.memory else replace(allotment.size, memory=_ANY_MEMORY)
        left[allotment.node] = left.get(allotment.node, Size()) + size
    for node, size in taken:
        if node in left:
            left[node] -= size
    return left


@dataclass(slots=True)
class _Host:
    name: str
    allotted: Size
    free: Counter[str]
    guests: list[list[Seat]] = field(default_factory=list)

    def room_for(self, kind: list[Seat], room: Room) -> int:
        seat = kind[0]
        count = min(self.allotted.holds(seat.size), len(kind))
        if not count or bars(room.nodes[self.name], seat.demand) or any(repel(kind, g) for g in self.guests):
            return 0
        count = min(count, fits(self.free, needs(seat.demand.requests))[0])
        return 1 if count > 1 and repel(kind, kind) else count

    def take(self, seats: list[Seat]) -> None:
        self.allotted -= seats[0].size * len(seats)
        self.free.subtract({name: amount * len(seats) for name, amount in needs(seats[0].demand.requests)})
        self.guests.append(seats)


def place(seats: Sequence[Seat], left: dict[str, Size], room: Room, *, with_dying: bool) -> Placement | None:
    """All of the seats or none. Without `with_dying`, as if the pods that are stopping had stopped."""
    names = [name for name in left if name in room.nodes and name in room.slurm_nodes]

    def attempt(kinds: list[list[Seat]], *, spread: bool) -> Placement | None:
        hosts = []
        for name in names:
            dying = () if with_dying else (pod for pod in room.pods_on(name) if not pod.live)
            hosts.append(_Host(name, left[name], Counter(room.free(name, ignoring=dying))))
        placement: Placement = []
        for kind in kinds:
            hostile = room.hostile(kind, with_dying=with_dying)
            placed = _fill(kind, [host for host in hosts if host.name not in hostile], room, spread)
            if len(placed) < len(kind):
                return None
            placement += placed
        return placement

    # Ranks follow Slurm's node order wherever that packs.
    in_rank_order = [list(run) for _, run in groupby(seats, key=lambda seat: seat.demand)]
    if (placement := attempt(in_rank_order, spread=False)) or len(in_rank_order) == 1:
        return placement
    hardest_first = sorted(
        alike(seats), key=lambda kind: sum(not bars(room.nodes[name], kind[0].demand) for name in names)
    )
    return attempt(hardest_first, spread=False) or attempt(hardest_first, spread=True)


def _fill(kind: list[Seat], hosts: list[_Host], room: Room, spread: bool) -> Placement:
    """Fill each node in turn; or, to leave room on every node for smaller seats, the roomiest each time."""
    placed: Placement = []
    while hosts and (rest := kind[len(placed) :]):
        host = max(hosts, key=lambda host: host.allotted.cpus) if spread else hosts[0]
        count = min(host.room_for(rest, room), 1 if spread else len(rest))
        if count:
            host.take(rest[:count])
            placed += ((seat, host.name) for seat in rest[:count])
        if not (spread and count):
            hosts.remove(host)
    return placed
