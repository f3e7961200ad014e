"""How a Kubernetes node is described to Slurm, and how the bridge knows the nodes that it registered."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from bridge.model import names
from bridge.model.errors import Refusal
from bridge.model.marks import VERSION
from bridge.model.node import Node
from bridge.model.pod import Pod
from bridge.model.resources import WHOLE_GPUS, gres_in
from bridge.model.site import SlurmNode
from bridge.model.size import Gres, Size
from bridge.model.units import MIB

# Each is a label, or an annotation with a list.
PARTITION = names.PREFIX + "partition"
FEATURES = names.PREFIX + "features"

_WORD = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")
_MODEL_LABELS = ("nvidia.com/gpu.product", "amd.com/gpu.product-name")
_COUNT_LABEL = "nvidia.com/gpu.count"
_KEYWORDS = ("ALL", "DEFAULT")
_MARK = f"{VERSION} cluster="
# Ends the comment of a node that joined the default partition. Slurm forgets that when it is reconfigured,
# and by then the default may be another.
JOINED = " joined="


def is_system(pod: Pod) -> bool:
    """A DaemonSet's pod or a static one. A pod that the bridge bound is neither, whatever it claims."""
    return pod.owner is not None and pod.owner.kind in ("DaemonSet", "Node") and not pod.stamp


def overheads(pods: Iterable[Pod]) -> dict[str, Counter[str]]:
    """What the system pods request on each node."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in pods:
        if pod.node and is_system(pod) and not pod.stopped:
            total = totals[pod.node]
            for resource, amount in pod.demand.requests:
                total[resource] += amount
    return totals


def registered_by(node: SlurmNode, cluster: str) -> str | None:
    """The id of the cluster whose bridge registered this node."""
    if not node.external or "DYNAMIC_NORM" not in node.states:
        return None
    if node.comment.startswith(_MARK):
        return node.comment.removeprefix(_MARK).partition(" ")[0]
    # Slurm takes the comment only in a second call, which a crash can prevent.
    return cluster if not node.comment and _feature(cluster) in node.features else None


def partitions_of(node: Node) -> frozenset[str]:
    return _words(node, PARTITION)


def describe(node: Node, overhead: Mapping[str, int], cluster: str) -> SlurmNode:
    """The comment ends in a digest, so that only a change in Kubernetes leads to one in Slurm."""
    _check(names.SLURM_NAME, node.slurm_name)
    left = {name: max(amount - overhead.get(name, 0), 0) for name, amount in node.allocatable.items()}
    size = Size(left.get("cpu", 0) // 1000, left.get("memory", 0) // MIB, _gres(node, left))
    if not size.cpus or not size.memory:
        raise Refusal(f"no whole CPU or no memory is left for jobs ({size})")
    features, partitions = _words(node, FEATURES), partitions_of(node)
    digest = hashlib.sha256(f"{size} {sorted(features)} {sorted(partitions)}".encode()).hexdigest()[:12]
    return SlurmNode(
        name=node.slurm_name,
        size=size,
        used=Size(),
        partitions=frozenset(),
        states=frozenset(),
        features=features | {_feature(cluster)},
        comment=f"{_MARK}{cluster} shape={digest}",
        address=node.address or "127.0.0.1",  # slurmctld stalls on a name that does not resolve
    )


def _gres(node: Node, amounts: Mapping[str, int]) -> Gres:
    models = {device.model for device in node.devices} | {node.labels.get(label) for label in _MODEL_LABELS}
    model, *others = models - {None} or {None}
    gres = gres_in(amounts.items(), None if others else model)
    if Size(gres=gres).count("shard") and not Size(gres=gres).gpus:  # Slurm's shards are parts of GPUs
        count = node.labels.get(_COUNT_LABEL, "")
        gres = gres_in([*amounts.items(), (WHOLE_GPUS[0], int(count) if count.isdecimal() else 1)], model)
    return gres


def _feature(cluster: str) -> str:
    return f"sbridge-{cluster}"


def _words(node: Node, key: str) -> frozenset[str]:
    words = (node.annotations.get(key) or node.labels.get(key, "")).replace(",", " ").split()
    for word in words:
        _check(key, word)
    return frozenset(words)


def _check(key: str, word: str) -> None:
    if not _WORD.fullmatch(word) or word.upper() in _KEYWORDS:
        raise Refusal(f"{key}: {word[:80]!r} is not a name that Slurm takes")
