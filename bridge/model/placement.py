"""Which member goes to which of the nodes that Slurm picked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby

from bridge.model.demand import Demand
from bridge.model.job import Job
from bridge.model.node import Node
from bridge.model.room import Room, Usage, bars, fits, needs
from bridge.model.seats import Seat, alike, repel
from bridge.model.size import Size

Placement = list[tuple[Seat, str]]  # with Slurm's name for the node
Hostile = Mapping[Demand, frozenset[str]]

_ANY_MEMORY = 2**60
_SEARCH_STEPS = 20_000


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


@dataclass(frozen=True, slots=True)
class _Host:
    name: str
    node: Node
    allotted: Size
    free: Usage
    guests: tuple[list[Seat], ...] = ()

    def room_for(self, kind: list[Seat]) -> int:
        count = min(self.allotted.holds(kind[0].size), len(kind)) if kind else 0
        if not count or bars(self.node, kind[0].demand) or any(repel(kind, guest) for guest in self.guests):
            return 0
        count = min(count, fits(self.free, needs(kind[0].demand.requests))[0])
        return 1 if count > 1 and repel(kind, kind) else count

    def taking(self, seats: list[Seat]) -> _Host:
        if not seats:
            return self
        taken = {
            name: self.free[name] - amount * len(seats) for name, amount in needs(seats[0].demand.requests)
        }
        allotted = self.allotted - seats[0].size * len(seats)
        return replace(self, allotted=allotted, free={**self.free, **taken}, guests=(*self.guests, seats))


def place(seats: Sequence[Seat], left: dict[str, Size], room: Room, *, with_dying: bool) -> Placement | None:
    """All of the seats or none. Without `with_dying`, as if the pods that are stopping had stopped."""
    hosts = []
    for name, allotted in left.items():
        if name in room.nodes and name in room.slurm_nodes:
            dying = () if with_dying else (pod for pod in room.pods_on(name) if not pod.live)
            hosts.append(_Host(name, room.nodes[name], allotted, room.free(name, ignoring=dying)))
    kinds = alike(seats)
    hostile = {kind[0].demand: room.hostile(kind, with_dying=with_dying) for kind in kinds}
    placement = _in_rank_order(seats, list(hosts), hostile)
    return placement if placement or len(kinds) == 1 else _search(kinds, hosts, hostile)


def _in_rank_order(seats: Sequence[Seat], hosts: list[_Host], hostile: Hostile) -> Placement | None:
    """Fill each node in turn, so that neighbours in rank are neighbours in Slurm's topology."""
    placement: Placement = []
    for demand, run in groupby(seats, key=lambda seat: seat.demand):
        rest = list(run)
        for index, host in enumerate(hosts):
            if not rest:
                break
            if host.name not in hostile[demand] and (count := host.room_for(rest)):
                hosts[index] = host.taking(rest[:count])
                placement += ((seat, host.name) for seat in rest[:count])
                rest = rest[count:]
        if rest:
            return None
    return placement


def _search(kinds: list[list[Seat]], hosts: list[_Host], hostile: Hostile) -> Placement | None:
    """Slurm reports only totals for each node, so fitting unlike members back in can take some trying."""

    def loads(host: _Host, rests: list[list[Seat]]) -> Iterator[tuple[_Host, list[list[Seat]]]]:
        """Each way to fill one node, with the seats that it leaves; the most of the largest kind first."""
        rest, *smaller = rests
        most = host.room_for(rest) if rest and host.name not in hostile[rest[0].demand] else 0
        for count in range(most, -1, -1) if smaller else [most]:
            fuller = host.taking(rest[:count])
            for full, others in loads(fuller, smaller) if smaller else [(fuller, [])]:
                yield full, [rest[count:], *others]

    after = [*reversed([*accumulate((host.allotted for host in reversed(hosts)), initial=Size())])][1:]
    trail = [loads(host, kinds) for host in hosts[:1]]
    filled: list[_Host] = []
    tried = set()
    for _ in range(_SEARCH_STEPS):
        if not trail:
            break
        index = len(trail) - 1
        if (load := next(trail[-1], None)) is None:
            trail.pop()
            continue
        filled[index:], rests = [load[0]], load[1]
        if not any(rests):
            return [(seat, host.name) for host in filled for guests in host.guests for seat in guests]
        state = (index, *map(len, rests))
        wanted = sum((rest[0].size * len(rest) for rest in rests if rest), Size())
        if state not in tried and after[index].holds(wanted):
            tried.add(state)
            trail.append(loads(hosts[index + 1], rests))
    return None
