"""Kubernetes' own gangs: a Workload in 1.35, a PodGroup from 1.36."""

from bridge.kube.dialects.base import Claim, Declared, GroupDialect, topology_refusal
from bridge.kube.dialects.lineage import Lineage, at, count
from bridge.kube.dialects.progress import Progress
from bridge.kube.kinds import Json, Kind
from bridge.model.errors import Refusal

POD_GROUP = Kind("scheduling.k8s.io", "PodGroup")
WORKLOAD = Kind("scheduling.k8s.io", "Workload")
COMPOSITE = Kind("scheduling.k8s.io", "CompositePodGroup")


def _is_basic(policy: Json | None) -> bool:
    return at(policy, "basic") is not None


def _policy(workload: Json | None, name: str) -> Json | None:
    groups = at(workload, "spec", "podGroups") or ()
    return next((group.get("policy") or {} for group in groups if group.get("name") == name), None)


class InTreeWorkload(GroupDialect):
    prefix = "workload"
    kind = WORKLOAD

    def claim(self, lineage: Lineage) -> Claim | None:
        ref = lineage.pod.group_ref or {}
        if not (name := ref.get("name")):
            return None
        pod_group, replica = ref.get("podGroup", ""), ref.get("podGroupReplicaKey")
        gang = not _is_basic(_policy(lineage.get(WORKLOAD, name), pod_group))
        return Claim(name, f"{pod_group}:{replica}" if replica else pod_group, gang=gang)

    def declared(self, lineage: Lineage, claim: Claim, group: Json) -> Declared:
        name = at(lineage.pod.group_ref, "podGroup")
        if (policy := _policy(group, name)) is None:
            raise Refusal(f"it has no pod group named {name}")
        return Declared(count(policy, "gang", "minCount"))


class InTreeGroup(GroupDialect):
    prefix = "k8s"
    kind = POD_GROUP

    def claim(self, lineage: Lineage) -> Claim | None:
        if not (name := at(lineage.pod.group_ref, "podGroupName")):
            return None
        return Claim(name, gang=not _is_basic(at(lineage.get(POD_GROUP, name), "spec", "schedulingPolicy")))

    def declared(self, lineage: Lineage, claim: Claim, group: Json) -> Declared:
        holder: Json | None = group
        seen = set()
        while holder:
            if at(holder, "spec", "schedulingConstraints", "topology"):
                raise topology_refusal("schedulingConstraints.topology")
            if count(holder, "spec", "schedulingPolicy", "gang", "minGroupCount") > 1:
                raise Refusal("a gang of several PodGroups is not supported; put the pods in one PodGroup")
            parent = at(holder, "spec", "parentCompositePodGroupName")
            if not parent or parent in seen:
                break
            seen.add(parent)
            if not (holder := lineage.get(COMPOSITE, parent)):
                raise Refusal(f"its parent, CompositePodGroup {parent}, is not found")
        return Declared(count(group, "spec", "schedulingPolicy", "gang", "minCount"))

    def status(self, group: Json, progress: Progress) -> Json:
        conditions = at(group, "status", "conditions") or []
        true = {condition["type"] for condition in conditions if condition.get("status") == "True"}

        def put(name: str, status: bool, reason: str, message: str = "") -> None:
            nonlocal conditions
            condition = {"type": name, "status": str(status), "reason": reason, "message": message}
            conditions = progress.with_condition(conditions, condition)

        # 1.37 renamed the condition, and keeps it true for good.
        renamed = not group["apiVersion"].endswith("/v1alpha2")
        scheduled = "PodGroupInitiallyScheduled" if renamed else "PodGroupScheduled"
        if progress.started:
            put(scheduled, True, "Scheduled")
        elif progress.wait and not (renamed and scheduled in true):
            put(scheduled, False, "Unschedulable", progress.wait.message)
        if progress.disrupted:
            put("DisruptionTarget", True, "PreemptionByScheduler")
        elif progress.started and "DisruptionTarget" in true:
            put("DisruptionTarget", False, "Scheduled")
        return {"conditions": conditions}
