"""LeaderWorkerSet: each leader and its workers are a gang."""

from bridge.kube.dialects.base import OwnerDialect, Role, Shape, topology_refusal
from bridge.kube.dialects.lineage import Lineage, Owner, at, count, number
from bridge.kube.kinds import Kind
from bridge.model.pod import Pod, Ref

PREFIX = "leaderworkerset.sigs.k8s.io/"
NAME = PREFIX + "name"
SIZE = PREFIX + "size"
GROUP_INDEX = PREFIX + "group-index"
WORKER_INDEX = PREFIX + "worker-index"
REVISION = PREFIX + "template-revision-hash"
EXCLUSIVE_TOPOLOGIES = PREFIX + "exclusive-topology", PREFIX + "subgroup-exclusive-topology"

KIND = Kind("leaderworkerset.x-k8s.io", "LeaderWorkerSet")


def owner_of(pod: Pod) -> Ref | None:
    """By label, since a worker's owner references lead through its leader pod."""
    name = pod.labels.get(NAME)
    return Ref(f"{KIND.group}/v1", KIND.kind, name, "") if name else None


class LeaderWorkerSet(OwnerDialect):
    def shape(self, lineage: Lineage, owner: Owner) -> Shape:
        pod, templates = lineage.pod, owner.spec.get("leaderWorkerTemplate") or {}
        for key in EXCLUSIVE_TOPOLOGIES:
            if lineage.annotation(key):
                raise topology_refusal(key)  # it works by pod affinity
        # In a rolling update the pod knows its own revision's size.
        size = count(pod.annotations, SIZE, default=count(templates, "size", default=1))
        staged = owner.spec.get("startupPolicy") == "LeaderReady"
        worker = at(templates, "workerTemplate")
        roles = (
            Role("leader", 1, templates.get("leaderTemplate") or worker),
            Role("worker", max(size - 1, 0), worker, later=staged),
        )
        index = number(pod.labels.get(WORKER_INDEX)) or 0
        role, index = ("worker", index - 1) if index else ("leader", 0)
        replica = f"{pod.labels.get(GROUP_INDEX, '')}-{pod.labels.get(REVISION, '')}"
        return (
            Shape(roles, role, index, part=replica) if staged else Shape(roles, role, index, replica=replica)
        )


LEADER_WORKER_SET = LeaderWorkerSet(KIND)
