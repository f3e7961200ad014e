"""What each Kubernetes node can still take, by the rules that the kubelet and a scheduler apply."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from bridge.model import names
from bridge.model.demand import HOSTNAME_LABEL, Aversion, Demand, Requests, selects
from bridge.model.devices import DeviceId
from bridge.model.node import Node
from bridge.model.pod import Pod
from bridge.model.resources import charge
from bridge.model.seats import Seat
from bridge.model.site import SlurmNode

# Counted like a resource, so that a successor waits even for a dying pod that requested nothing.
SLURM_CPUS = "Slurm CPUs"

_MEMO_SIZE = 4096

T = TypeVar("T")
Usage = Mapping[str, int]


@lru_cache(maxsize=4096)
def needs(requests: Requests, *, allocated: bool = True) -> Requests:
    """All that a pod takes from its node."""
    in_slurm = ((SLURM_CPUS, charge(requests).cpus),) if allocated else ()
    return (*(request for request in requests if request[1]), ("pods", 1), *in_slurm)


def bars(node: Node, demand: Demand) -> str | None:
    """Why a pod could not run on this node even if it were empty."""
    if node.cordoned:
        return "is cordoned"
    if not node.ready:
        return "is not ready"
    if not all(any(selects(term, node.labels) for term in terms) for terms in demand.node_terms):
        return "does not match its node selector, affinity or claims"
    for taint in node.taints:
        binding = taint.effect != "PreferNoSchedule" and taint.key != names.MANAGED
        if binding and not any(toleration.covers(taint) for toleration in demand.tolerations):
            return f"has the taint {taint.key}"
    return None


def _taken_by(pod: Pod) -> Requests:
    return needs(pod.demand.requests, allocated=pod.allocated)


def _footprint(pod: Pod | None) -> object:
    return (pod.node, pod.demand, pod.live, pod.allocated) if pod and pod.node and not pod.stopped else None


class Room:
    """Nodes go by their Slurm names, except where a pod names its own."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}  # the managed ones
        self.slurm_nodes: Mapping[str, SlurmNode] = {}
        self.partitions: dict[str, list[SlurmNode]] = {}
        self.crowded: set[str] = set()  # where Slurm has handed out room that the kubelet lacked
        self.held_devices: Collection[DeviceId] = ()
        self.promised_devices: set[DeviceId] = set()  # to claims that are being written
        self.on_change: Callable[[], None] = lambda: None  # what fits where may have changed
        self._memo: dict[Hashable, Any] = {}
        self._every_node: dict[str, Node] = {}
        self._pods: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        self._used: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._averse: defaultdict[Aversion, dict[str, Pod]] = defaultdict(dict)

    def update_node(self, old: Node | None, new: Node | None) -> None:
        if old:
            del self._every_node[old.name]
            if self.nodes.get(old.slurm_name) == old:
                del self.nodes[old.slurm_name]
        if new:
            self._every_node[new.name] = new
            if new.managed:
                self.nodes[new.slurm_name] = new
        self._memo.clear()
        self.on_change()

    def update_slurm_nodes(self, nodes: Mapping[str, SlurmNode]) -> None:
        def fixed(among: Mapping[str, SlurmNode]) -> list[object]:
            return [(n.name, n.size, n.partitions, n.external) for n in among.values()]

        changed = fixed(nodes) != fixed(self.slurm_nodes)
        self.slurm_nodes = nodes
        if changed:
            self.partitions = {}
            for node in nodes.values():
                for partition in node.partitions:
                    self.partitions.setdefault(partition, []).append(node)
            self._memo.clear()
            self.on_change()

    def update_pod(self, old: Pod | None, new: Pod | None) -> None:
        before, after = _footprint(old), _footprint(new)
        for pod, sign in ((old, -1), (new, 1)):
            if not pod or not pod.node or pod.stopped:
                continue
            for index in (self._pods[pod.node], *(self._averse[a] for a in set(pod.demand.aversions))):
                if sign > 0:
                    index[pod.uid] = pod
                else:
                    del index[pod.uid]
            for aversion in pod.demand.aversions:
                if not self._averse[aversion]:
                    del self._averse[aversion]
            used = self._used[pod.node]
            for resource, amount in _taken_by(pod):
                used[resource] += sign * amount
            if not self._pods[pod.node]:
                del self._pods[pod.node], self._used[pod.node]
            if before != after and self.slurm_name(pod.node) in self.nodes:
                if not pod.allocated:
                    self._memo.clear()
                self.on_change()
        if old and old.node and old.node not in self._pods:
            self.crowded.discard(self.slurm_name(old.node))

    def remembered(self, key: Hashable, work_out: Callable[[], T]) -> T:
        """Until nodes, or pods that Slurm does not count, change."""
        if key not in self._memo:
            if len(self._memo) >= _MEMO_SIZE:
                self._memo.clear()
            self._memo[key] = work_out()
        answer: T = self._memo[key]
        return answer

    def knows(self, node: str) -> bool:
        return node in self._every_node

    def slurm_name(self, node: str) -> str:
        return known.slurm_name if (known := self._every_node.get(node)) else node

    def pods_on(self, name: str) -> Collection[Pod]:
        node = self.nodes.get(name)
        return self._pods.get(node.name, {}).values() if node else ()

    def free(self, name: str, ignoring: Iterable[Pod] = ()) -> dict[str, int]:
        node = self.nodes[name]
        free = {**node.allocatable, SLURM_CPUS: self.slurm_nodes[name].size.cpus}
        for resource, amount in self._used.get(node.name, {}).items():
            free[resource] = free.get(resource, 0) - amount
        for pod in ignoring:
            for resource, amount in _taken_by(pod):
                free[resource] += amount
        return free

    def hostile(self, seats: Sequence[Seat], *, with_dying: bool) -> frozenset[str]:
        """Nodes where a host port or anti-affinity, theirs or another pod's, bars these equal seats."""
        demand = seats[0].demand
        rivals = [
            (pod, aversion.topology)
            for aversion, pods in self._averse.items()
            if any(aversion.repels(seat.namespace, seat.labels) for seat in seats)
            for pod in pods.values()
        ]
        if demand.host_ports or demand.aversions:
            rivals += (
                (pod, HOSTNAME_LABEL)
                for pods in self._pods.values()
                for pod in pods.values()
                if any(port.clashes(other) for port in demand.host_ports for other in pod.demand.host_ports)
                or any(aversion.repels(pod.namespace, pod.labels) for aversion in demand.aversions)
            )
        places = {(pod.node or "", topology) for pod, topology in rivals if with_dying or pod.live}
        return frozenset(name for node, topology in places for name in self._domain(node, topology))

    def _domain(self, node: str, topology: str) -> list[str]:
        """The nodes that have the same value for a label as this one."""
        if topology == HOSTNAME_LABEL:
            return [self.slurm_name(node)]
        value = known.labels.get(topology) if (known := self._every_node.get(node)) else None
        return [name for name, other in self.nodes.items() if value and other.labels.get(topology) == value]


def fits(free: Usage, wanted: Requests) -> tuple[int, str]:
    """How many times `wanted` fits, and the resource that runs out first."""
    count, resource = min((free.get(resource, 0) // amount, resource) for resource, amount in wanted)
    return max(count, 0), resource
