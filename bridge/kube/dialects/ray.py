"""KubeRay's RayCluster, RayJob and RayService."""

from dataclasses import replace

from bridge.kube.dialects.base import OwnerDialect, Role, Shape, Stated, time_limit
from bridge.kube.dialects.lineage import Lineage, Owner, at, count, number
from bridge.kube.kinds import Json, Kind

NODE_TYPE = "ray.io/node-type"
GROUP = "ray.io/group"
REPLICA_INDEX = "ray.io/worker-group-replica-index"
HOST_INDEX = "ray.io/replica-host-index"
_HEAD = "headgroup"


def _workers(group: Json, autoscaled: bool) -> Role:
    fewest = count(group, "minReplicas")
    replicas = max(count(group, "replicas"), fewest)
    replicas = min(replicas, count(group, "maxReplicas", default=replicas))
    hosts = 0 if group.get("suspend") else count(group, "numOfHosts", default=1)
    least = fewest * hosts if autoscaled else None
    return Role(group["groupName"], replicas * hosts, group.get("template"), least=least)


class RayCluster(OwnerDialect):
    def shape(self, lineage: Lineage, owner: Owner) -> Shape:
        labels, groups = lineage.pod.labels, owner.spec.get("workerGroupSpecs") or ()
        autoscaled = bool(owner.spec.get("enableInTreeAutoscaling"))
        head = Role(_HEAD, 1, at(owner.spec, "headGroupSpec", "template"))
        roles = (head, *(_workers(group, autoscaled) for group in groups))
        if labels.get(NODE_TYPE) == "head":
            return Shape(roles, _HEAD, 0, elastic=True)
        role = labels.get(GROUP, "")
        hosts = next((count(g, "numOfHosts", default=1) for g in groups if g["groupName"] == role), 1)
        index = (number(labels.get(REPLICA_INDEX)) or 0) * hosts + (number(labels.get(HOST_INDEX)) or 0)
        return Shape(roles, role, index, elastic=True)


class RayJob(OwnerDialect):
    def shape(self, lineage: Lineage, owner: Owner) -> Shape:
        """The submitter is created once the cluster is ready, and ends long before it or with it."""
        for below in lineage.owners:
            if below.kind == CLUSTER.kind:  # a retry makes a new cluster
                return replace(CLUSTER.shape(lineage, below), part="cluster", replica=below.ref.uid[:5])
        return Shape((Role("submitter", 1),), "submitter", 0, part="submitter")

    def options(self, owner: Owner) -> Stated:
        return time_limit(owner.spec.get("activeDeadlineSeconds"))

    def succeeded(self, owner: Owner) -> bool:
        return bool(at(owner.body, "status", "jobStatus") == "SUCCEEDED")

    def suspendable(self, owner: Owner) -> bool:
        # KubeRay rejects any other RayJob that is suspended.
        return bool(owner.spec.get("shutdownAfterJobFinishes")) and not owner.spec.get("clusterSelector")


CLUSTER = RayCluster(Kind("ray.io", "RayCluster"), finite=True, suspend=("spec", "suspend"))
JOB = RayJob(Kind("ray.io", "RayJob"), finite=True, suspend=("spec", "suspend"))
SERVICE = OwnerDialect(Kind("ray.io", "RayService"))
