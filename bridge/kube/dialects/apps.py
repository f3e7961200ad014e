"""Kubernetes' StatefulSet, and the owners whose pods are scheduled one by one."""

from bridge.kube.dialects.base import OwnerDialect, Role, Shape
from bridge.kube.dialects.lineage import Lineage, Owner, count, number
from bridge.kube.kinds import Kind

POD_INDEX = "apps.kubernetes.io/pod-index"


class StatefulSet(OwnerDialect):
    def shape(self, lineage: Lineage, owner: Owner) -> Shape:
        size = count(owner.spec, "replicas", default=1)
        ordinal = number(lineage.pod.labels.get(POD_INDEX))
        index = None if ordinal is None else ordinal - count(owner.spec, "ordinals", "start")
        if owner.spec.get("podManagementPolicy") == "Parallel":
            return Shape((Role("", size),), index=index, gang=size > 1)
        roles = Role("first", min(size, 1)), Role("next", max(size - 1, 0), later=True)
        role, index = ("next", index - 1) if index else ("first", index)
        return Shape(roles, role, index, gang=False)


STATEFUL_SET = StatefulSet(Kind("apps", "StatefulSet"))
REPLICA_SET = OwnerDialect(Kind("apps", "ReplicaSet"))
DEPLOYMENT = OwnerDialect(Kind("apps", "Deployment"))
