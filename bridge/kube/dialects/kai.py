"""The PodGroup of NVIDIA's KAI Scheduler."""

from collections.abc import Iterator

from bridge.kube.dialects.base import Claim, Declared, GroupDialect, Stated, topology_refusal
from bridge.kube.dialects.lineage import Lineage, at, count
from bridge.kube.dialects.progress import Progress
from bridge.kube.kinds import Json, Kind

GROUP_NAME = "pod-group-name"
QUEUE = "kai.scheduler/queue"
SUBGROUP = "kai.scheduler/subgroup-name"
_NODE_POOL = "default"


def options(lineage: Lineage) -> Stated:
    return {"queue": lineage.label(QUEUE)}


def _required(parent: Json, name: str | None, children: dict[str | None, list[Json]]) -> Iterator[Json]:
    """The leaves that must be there. Where some subgroups are enough, the first ones are taken."""
    below = children.pop(name, [])  # popped, so that a cycle ends
    for child in below[: count(parent, "minSubGroup", default=len(below))]:
        if child["name"] in children:
            yield from _required(child, child["name"], children)
        else:
            yield child


class Kai(GroupDialect):
    prefix = "kai"
    kind = Kind("scheduling.run.ai", "PodGroup")

    def claim(self, lineage: Lineage) -> Claim | None:
        name = lineage.pod.annotations.get(GROUP_NAME, "").strip()
        return Claim(name, role=lineage.pod.labels.get(SUBGROUP, "")) if name else None

    def declared(self, lineage: Lineage, claim: Claim, group: Json) -> Declared:
        spec = group.get("spec") or {}
        subgroups = spec.get("subGroups") or ()
        if any(at(holder, "topologyConstraint", "requiredTopologyLevel") for holder in (spec, *subgroups)):
            raise topology_refusal("requiredTopologyLevel")
        children: dict[str | None, list[Json]] = {}
        for subgroup in subgroups:
            children.setdefault(subgroup.get("parent") or None, []).append(subgroup)
        roles = {leaf["name"]: count(leaf, "minMember") for leaf in _required(spec, None, children)}
        queue = spec.get("queue") or at(group, "metadata", "labels", QUEUE)
        return Declared(max(count(spec, "minMember"), sum(roles.values())), roles, {"queue": queue})

    def status(self, group: Json, progress: Progress) -> Json:
        if progress.started or not progress.wait:
            return {"schedulingConditions": []}
        condition = {
            "type": "UnschedulableOnNodePool",
            "nodePool": _NODE_POOL,
            "status": "True",
            "reason": "Unschedulable",
            "message": progress.wait.message,
        }
        conditions = at(group, "status", "schedulingConditions")
        return {"schedulingConditions": progress.with_condition(conditions, condition)}
