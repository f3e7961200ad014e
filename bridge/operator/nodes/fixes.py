"""The changes that bring a node into step. `str(fix)` says what one does, and each is safe to repeat."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from bridge.kube import kinds
from bridge.kube.client import Kube
from bridge.kube.nodes import read_node
from bridge.model import names
from bridge.model.errors import Unavailable
from bridge.model.site import SlurmNode
from bridge.slurm.api import Slurm

# On a managed node, for as long as Slurm cannot use it as it is.
STATE = names.PREFIX + "slurm-state"
TAINT_EFFECT = "NoSchedule"  # which evicts nothing


@dataclass(frozen=True)
class Fix(ABC):
    node: str  # its name on the side that is changed

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    async def apply(self, kube: Kube, slurm: Slurm) -> None: ...


class KubernetesFix(Fix):
    """The others change Slurm."""


@dataclass(frozen=True)
class SetTaint(KubernetesFix):
    present: bool

    def __str__(self) -> str:
        return f"{'add' if self.present else 'remove'} the taint {names.MANAGED} on node {self.node}"

    async def apply(self, kube: Kube, slurm: Slurm) -> None:
        path = kinds.NODES.path(name=self.node)
        body = await kube.get(path)
        if not body or read_node(body).managed != self.present:
            return
        ours = {"key": names.MANAGED, "effect": TAINT_EFFECT}
        taints = [taint for taint in body["spec"].get("taints", ()) if not ours.items() <= taint.items()]
        if self.present:
            taints.append(ours | {"value": "true"})
        # The list is replaced whole, so the version keeps someone else's new taint from being lost.
        version = {"resourceVersion": body["metadata"]["resourceVersion"]}
        await kube.patch(path, {"metadata": version, "spec": {"taints": taints}})


@dataclass(frozen=True)
class ShowState(KubernetesFix):
    state: str | None

    def __str__(self) -> str:
        if self.state:
            return f"show on node {self.node}: {self.state}"
        return f"remove the annotation {STATE} from node {self.node}"

    async def apply(self, kube: Kube, slurm: Slurm) -> None:
        await kube.patch(kinds.NODES.path(name=self.node), {"metadata": {"annotations": {STATE: self.state}}})


@dataclass(frozen=True)
class Drain(Fix):
    reason: str

    def __str__(self) -> str:
        return f"drain Slurm node {self.node} ({self.reason})"

    async def apply(self, kube: Kube, slurm: Slurm) -> None:
        await slurm.drain(self.node, self.reason)


class Undrain(Fix):
    def __str__(self) -> str:
        return f"undrain Slurm node {self.node}: the bridge's reason for the drain is gone"

    async def apply(self, kube: Kube, slurm: Slurm) -> None:
        await slurm.undrain(self.node)


@dataclass(frozen=True)
class Register(Fix):
    wanted: SlurmNode
    drain: str | None = None
    partitions: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"register Slurm node {self.node} ({self.wanted.size})"

    async def apply(self, kube: Kube, slurm: Slurm) -> None:
        if self.drain:  # before it is in a partition, where it would take jobs
            await slurm.create_node(self.wanted)
            await slurm.drain(self.node, self.drain)
        await slurm.create_node(replace(self.wanted, partitions=self.partitions))


class Update(Register):
    """Slurm cannot resize a node. It refuses to delete one on which a job has just started."""

    def __str__(self) -> str:
        return f"register Slurm node {self.node} again, as it has changed ({self.wanted.size})"

    async def apply(self, kube: Kube, slurm: Slurm) -> None:
        await slurm.delete_node(self.node)
        await super().apply(kube, slurm)


class Revive(Update):
    def __str__(self) -> str:
        return f"register Slurm node {self.node} again, as Slurm has marked it NOT_RESPONDING"


class Join(Register):
    def __str__(self) -> str:
        return f"add Slurm node {self.node} to partition {', '.join(sorted(self.partitions))}"


class Remove(Fix):
    def __str__(self) -> str:
        return f"delete Slurm node {self.node}, whose Kubernetes node is gone or no longer managed"

    async def apply(self, kube: Kube, slurm: Slurm) -> None:
        await slurm.delete_node(self.node)


class Reconfigure(Fix):
    """Brings back every stranded static node, and not just the one that it names."""

    def __str__(self) -> str:
        return f"reconfigure Slurm, which has marked the static external node {self.node} NOT_RESPONDING"

    async def apply(self, kube: Kube, slurm: Slurm) -> None:
        # Reconfiguring also puts every static external node that was out of service back into it.
        out = [node for node in await slurm.nodes() if is_static_external(node) and is_out(node)]
        try:
            await slurm.reconfigure()
        finally:
            patient = AsyncRetrying(
                retry=retry_if_exception_type(Unavailable),
                wait=wait_fixed(0.5),
                stop=stop_after_delay(120),
                reraise=True,
            )
            for node in out:
                await patient(slurm.drain, node.name, node.reason or "out of service before a reconfigure")


def is_static_external(node: SlurmNode) -> bool:
    return node.external and "DYNAMIC_NORM" not in node.states


def is_out(node: SlurmNode) -> bool:
    """Someone has taken it out of service."""
    return not node.states.isdisjoint(("DRAIN", "DOWN", "FAIL"))
