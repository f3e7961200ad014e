"""The PodGroup of kubernetes-sigs/scheduler-plugins, which Slinky's slurm-bridge uses too."""

from bridge.kube.dialects.base import Claim, Declared, GroupDialect
from bridge.kube.dialects.lineage import Lineage, at, count
from bridge.kube.dialects.progress import Progress
from bridge.kube.kinds import Json, Kind

LABEL = "scheduling.x-k8s.io/pod-group"


def _size(group: Json) -> int:
    return max(count(group, "spec", "minMember"), 1)


class Coscheduling(GroupDialect):
    prefix = "podgroup"
    kind = Kind("scheduling.x-k8s.io", "PodGroup")

    def claim(self, lineage: Lineage) -> Claim | None:
        name = lineage.pod.labels.get(LABEL)
        return Claim(name) if name else None

    def declared(self, lineage: Lineage, claim: Claim, group: Json) -> Declared:
        return Declared(_size(group))

    def status(self, group: Json, progress: Progress) -> Json:
        """The phases mean what they do to that project's own controller, which may run too."""
        ended = at(group, "status", "phase") in ("Finished", "Failed")
        if ended and not (progress.waiting or progress.placed or progress.phases.total() >= _size(group)):
            return {}  # its pods are being cleaned up
        minimum, counts = _size(group), progress.counts
        if progress.phases.total() < minimum:
            phase = "Pending"
        elif counts["succeeded"] >= minimum:
            phase = "Finished"
        elif counts["failed"] and sum(counts.values()) >= minimum:
            phase = "Failed"
        elif counts["running"] + counts["succeeded"] >= minimum:
            phase = "Running"
        else:
            phase = "Scheduling"
        return {"phase": phase, **counts}
