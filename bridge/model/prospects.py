"""A partition's nodes, grouped by what they could offer. Even a large one has few kinds."""

from collections.abc import Collection
from typing import NamedTuple

from bridge.model.demand import Demand, Requests
from bridge.model.room import Room, bars
from bridge.model.site import SlurmNode
from bridge.model.size import Size


class Prospect(NamedTuple):
    size: Size  # in Slurm
    bar: str | None  # why the pods could not run there at all
    free: Requests = ()  # beside the pods that Slurm does not count


def prospects(demands: Collection[Demand], partition: str, room: Room) -> dict[Prospect, list[str]]:
    """Demands that differ only in their requests share the answer."""
    wishes = frozenset(Demand(node_terms=d.node_terms, tolerations=d.tolerations) for d in demands)

    def group() -> dict[Prospect, list[str]]:
        found: dict[Prospect, list[str]] = {}
        for node in room.partitions[partition]:
            found.setdefault(_prospect(node, wishes, room), []).append(node.name)
        return found

    return room.remembered((wishes, partition), group)


def _prospect(node: SlurmNode, demands: Collection[Demand], room: Room) -> Prospect:
    if not (known := room.nodes.get(node.name)):
        return Prospect(node.size, "is not a managed Kubernetes node")
    if bar := next(filter(None, (bars(known, demand) for demand in demands)), None):
        return Prospect(node.size, bar)
    free = room.free(node.name, ignoring=(pod for pod in room.pods_on(node.name) if pod.allocated))
    return Prospect(node.size, None, tuple(free.items()))
