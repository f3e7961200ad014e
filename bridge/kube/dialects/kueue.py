"""Kueue's pod groups, and its labels on any workload."""

from bridge.kube.dialects.base import Claim, Declared, GroupDialect, Stated, time_limit
from bridge.kube.dialects.lineage import Lineage, count, number
from bridge.kube.kinds import Json, Kind
from bridge.model import names
from bridge.model.errors import Refusal

GROUP_NAME = "kueue.x-k8s.io/pod-group-name"
TOTAL_COUNT = "kueue.x-k8s.io/pod-group-total-count"
POD_INDEX = "kueue.x-k8s.io/pod-group-pod-index"
FAST_ADMISSION = "kueue.x-k8s.io/pod-group-fast-admission"
QUEUE_NAME = "kueue.x-k8s.io/queue-name"
MAX_EXEC_TIME = "kueue.x-k8s.io/max-exec-time-seconds"
POD_SET = "kueue.x-k8s.io/podset"

SLURM_QUEUE = Kind(names.GROUP, "SlurmQueue")


def options(lineage: Lineage) -> Stated:
    # With Kueue in front the label names a LocalQueue, which need not have a namesake in the bridge.
    queue = lineage.label(QUEUE_NAME)
    known = queue and lineage.objects.get(SLURM_QUEUE, "", queue)
    return {"queue": queue if known else None, **time_limit(lineage.label(MAX_EXEC_TIME))}


def manages(lineage: Lineage) -> bool:
    """Kueue owns the `suspend` field of its workloads, and would set it back."""
    return bool(lineage.label(QUEUE_NAME) or lineage.label(POD_SET))


class KueueGroup(GroupDialect):
    prefix = "kueue"

    def claim(self, lineage: Lineage) -> Claim | None:
        pod = lineage.pod
        name = pod.annotations.get(GROUP_NAME, "").strip() or pod.labels.get(GROUP_NAME)
        # Fast admission is for groups whose other pods come only once the first one runs.
        if not name or pod.annotations.get(FAST_ADMISSION) == "true":
            return None
        return Claim(name, rank=number(pod.labels.get(POD_INDEX)))

    def declared(self, lineage: Lineage, claim: Claim, group: Json) -> Declared:
        if not (total := count(lineage.pod.annotations, TOTAL_COUNT)):
            raise Refusal(f"a pod with {GROUP_NAME} needs the annotation {TOTAL_COUNT}, of 1 or more")
        return Declared(total)
