"""The PodGroup of kubernetes-sigs/scheduler-plugins, which Slinky's slurm-bridge uses too."""

from bridge.kube.dialects.base import Claim, Declared, GroupDialect
from bridge.kube.dialects.lineage import Lineage, at, count
from bridge.kube.dialects.progress import Progress
from bridge.kube.kinds import Json, Kind

LABEL = "scheduling.x-k8s.io/pod-group"


class Coscheduling(GroupDialect):
    prefix = "podgroup"
    kind = Kind("scheduling.x-k8s.io", "PodGroup")

    def claim(self, lineage: Lineage) -> Claim | None:
        name = lineage.pod.labels.get(LABEL)
        return Claim(name) if name else None

    def declared(self, lineage: Lineage, claim: Claim, group: Json) -> Declared:
        return Declared(count(group, "spec", "minMember"))

    def status(self, group: Json, progress: Progress) -> Json:
        """By the rules of that project's own controller, so that the two agree where both run."""
        if at(group, "status", "phase") in ("Finished", "Failed") or not progress.phases:
            return {}
        minimum, counts = count(group, "spec", "minMember"), progress.counts
        if progress.phases.total() < minimum:
            phase = "Pending"
        elif counts["succeeded"] >= max(minimum, 1):
            phase = "Finished"
        elif counts["failed"] and sum(counts.values()) >= minimum:
            phase = "Failed"
        elif counts["running"] + counts["succeeded"] >= minimum:
            phase = "Running"
        else:
            phase = "Scheduling"
        return {"phase": phase, **counts}
