"""Volcano's PodGroup and Job."""

from collections.abc import Container, Mapping

from bridge.kube.dialects.base import (
    Claim,
    Declared,
    GroupDialect,
    OwnerDialect,
    Role,
    Shape,
    Stated,
    topology_refusal,
)
from bridge.kube.dialects.lineage import Lineage, Owner, at, count, number
from bridge.kube.dialects.progress import Progress
from bridge.kube.kinds import Json, Kind
from bridge.model.pod import Pod
from bridge.model.report import Cause

GROUP_NAME = "scheduling.k8s.io/group-name"
MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
TASK = "volcano.sh/task-spec"
TASK_INDEX = "volcano.sh/task-index"


def options(lineage: Lineage) -> Stated:
    return {"queue": lineage.annotation(QUEUE_NAME)}


def _task(pod: Pod) -> str:
    return pod.annotations.get(TASK) or pod.labels.get(TASK, "")


def _completes_job(policy: Json) -> bool:
    events = [policy.get("event"), *(policy.get("events") or ())]
    return policy.get("action") == "CompleteJob" and "TaskCompleted" in events


class VolcanoGroup(GroupDialect):
    prefix = "volcano"
    kind = Kind("scheduling.volcano.sh", "PodGroup")
    status_subresource = False

    def claim(self, lineage: Lineage) -> Claim | None:
        name = lineage.pod.annotations.get(GROUP_NAME, "").strip()
        return Claim(name, role=_task(lineage.pod)) if name else None

    def declared(self, lineage: Lineage, claim: Claim, group: Json) -> Declared:
        spec = group.get("spec") or {}
        policies = spec.get("subGroupPolicy") or ()
        for holder in (spec, *policies):
            if (topology := holder.get("networkTopology")) and topology.get("mode", "hard") == "hard":
                raise topology_refusal("a hard networkTopology")
        minimum = count(spec, "minMember")
        tasks = {task: count(spec, "minTaskMember", task) for task in spec.get("minTaskMember") or ()}
        if minimum < sum(tasks.values()):  # Volcano ignores them then
            tasks = {}
        in_subgroups = sum(count(p, "subGroupSize") * count(p, "minSubGroups") for p in policies)
        return Declared(max(minimum, in_subgroups), tasks, {"queue": spec.get("queue")})

    def is_ours(self, group: Json, queues: Container[str], has_our_pods: bool) -> bool:
        """It names no scheduler and has no pods at first, so only its queue can tell."""
        return str(at(group, "spec", "queue") or "").strip().lower() in queues

    def holds_pods_back(self, group: Json) -> bool:
        return at(group, "status", "phase") in (None, "", "Pending")

    def status(self, group: Json, progress: Progress) -> Json:
        if at(group, "status", "phase") == "Completed" and not (progress.waiting or progress.placed):
            return {}  # its pods are being cleaned up
        if progress.started or progress.placed:
            phase = "Running"
        elif progress.phases and not progress.waiting:
            phase = "Completed"
        else:
            phase = "Inqueue"
        status = {"phase": phase, **progress.counts}
        if progress.started:
            condition = {"type": "Scheduled", "reason": "tasks in gang are ready to be scheduled"}
        elif wait := progress.wait:
            reason = "NotEnoughTasks" if wait.cause is Cause.MEMBERS else "NotEnoughResources"
            condition = {"type": "Unschedulable", "reason": reason, "message": wait.message}
        else:
            return status
        opposite = "Unschedulable" if progress.started else "Scheduled"
        kept = [c for c in at(group, "status", "conditions") or () if c.get("type") != opposite]
        return status | {"conditions": progress.with_condition(kept, condition | {"status": "True"})}


class VolcanoMinimum(GroupDialect):
    """The annotation from which Volcano would make a PodGroup, if the pods named its scheduler."""

    prefix = "volcano"

    def claim(self, lineage: Lineage) -> Claim | None:
        if (owner := lineage.pod.owner) and lineage.annotation(MIN_MEMBER):
            return Claim(f"{owner.name}-{owner.uid[:5]}")
        return None

    def declared(self, lineage: Lineage, claim: Claim, group: Json) -> Declared:
        return Declared(count({MIN_MEMBER: lineage.annotation(MIN_MEMBER)}, MIN_MEMBER))


class VolcanoJob(OwnerDialect):
    def shape(self, lineage: Lineage, owner: Owner) -> Shape:
        roles = tuple(
            Role(
                task.get("name", ""),
                count(task, "replicas"),
                task.get("template"),
                later=bool(at(task, "dependsOn", "name")),
                least=number(task.get("minAvailable")),
                deciding=any(map(_completes_job, task.get("policies") or owner.spec.get("policies") or ())),
            )
            for task in owner.spec.get("tasks") or ()
        )
        index = number(lineage.pod.annotations.get(TASK_INDEX))
        return Shape(roles, _task(lineage.pod), index, least=count(owner.spec, "minAvailable") or None)

    def done(self, lineage: Lineage, owner: Owner) -> Mapping[str, int]:
        tasks = at(owner.body, "status", "taskStatusCount") or {}
        return {name: count(task, "phase", "Succeeded") for name, task in tasks.items()}

    def succeeded(self, owner: Owner) -> bool:
        return at(owner.body, "status", "state", "phase") in ("Completing", "Completed")


JOB = VolcanoJob(Kind("batch.volcano.sh", "Job"), finite=True)
CRON_JOB = OwnerDialect(Kind("batch.volcano.sh", "CronJob"), recurring=True)
