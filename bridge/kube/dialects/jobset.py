"""JobSet, and Kubeflow's TrainJob, which makes one."""

from collections import Counter
from collections.abc import Mapping

from bridge.kube.dialects import jobs
from bridge.kube.dialects.base import OwnerDialect, Role, Shape, Stated, time_limit, topology_refusal
from bridge.kube.dialects.lineage import Lineage, Owner, at, count, number
from bridge.kube.kinds import Json, Kind, controller_of
from bridge.model.errors import Refusal
from bridge.model.group import MAX_GANG

REPLICATED_JOB = "jobset.sigs.k8s.io/replicatedjob-name"
JOB_INDEX = "jobset.sigs.k8s.io/job-index"
RESTART_ATTEMPT = "jobset.sigs.k8s.io/restart-attempt"
EXCLUSIVE_TOPOLOGY = "alpha.jobset.sigs.k8s.io/exclusive-topology"
NODE_SELECTOR_STRATEGY = "alpha.jobset.sigs.k8s.io/node-selector"


def _dependencies(spec: Json) -> dict[str, list[Json]]:
    replicated = spec.get("replicatedJobs") or ()
    if at(spec, "startupPolicy", "startupPolicyOrder") != "InOrder":
        return {job["name"]: job.get("dependsOn") or [] for job in replicated}
    ready = [[], *([{"name": job["name"], "status": "Ready"}] for job in replicated)]
    return {job["name"]: previous for job, previous in zip(replicated, ready, strict=False)}


def _awaited(dependencies: dict[str, list[Json]]) -> dict[str, frozenset[str]]:
    """For each replicated job, those that must complete before it. Jobs that await the same run together."""
    awaited: dict[str, frozenset[str]] = {}
    for name, needs in dependencies.items():  # a job may depend on earlier ones only
        inherited = (awaited.get(need["name"], ()) for need in needs)
        completed = (need["name"] for need in needs if need.get("status") == "Complete")
        awaited[name] = frozenset(completed).union(*inherited)
    return awaited


class JobSet(OwnerDialect):
    def shape(self, lineage: Lineage, owner: Owner) -> Shape:
        pod = lineage.pod
        if EXCLUSIVE_TOPOLOGY in pod.annotations and NODE_SELECTOR_STRATEGY not in pod.annotations:
            raise topology_refusal(EXCLUSIVE_TOPOLOGY)  # it works by pod affinity
        own = pod.labels.get(REPLICATED_JOB, "")
        dependencies = _dependencies(owner.spec)
        awaited = _awaited(dependencies)
        if own not in awaited:
            raise Refusal(f"it has no replicated job named {own!r}")
        roles, index = [], None
        for job in owner.spec["replicatedJobs"]:
            name, spec = job["name"], at(job, "template", "spec") or {}
            if awaited[name] != awaited[own]:
                continue
            later = any(awaited.get(need["name"]) == awaited[own] for need in dependencies[name])
            size = count(job, "replicas", default=1) * jobs.width(spec)
            roles.append(Role(name, size, spec.get("template"), later))
            if name == own:
                index = (number(pod.labels.get(JOB_INDEX)) or 0) * jobs.width(spec) + (
                    jobs.index_of(pod) or 0
                )
        restarts = number(pod.labels.get(RESTART_ATTEMPT))
        part = roles[0].name if len(roles) < len(awaited) else ""
        return Shape(tuple(roles), own, index, part=part, attempt=f"restart-{restarts}" if restarts else "")

    def done(self, lineage: Lineage, owner: Owner) -> Mapping[str, int]:
        done: Counter[str] = Counter()
        attempt = lineage.pod.labels.get(RESTART_ATTEMPT)
        for replicated in owner.spec["replicatedJobs"]:
            for index in range(min(count(replicated, "replicas", default=1), MAX_GANG)):
                job = lineage.get(jobs.JOB.kind, f"{owner.ref.name}-{replicated['name']}-{index}")
                parent = job and controller_of(job["metadata"])
                same_attempt = at(job, "metadata", "labels", RESTART_ATTEMPT) == attempt
                if job and parent and parent.uid == owner.ref.uid and same_attempt:
                    done[replicated["name"]] += jobs.finished(job)
        return done


class TrainJob(OwnerDialect):
    def options(self, owner: Owner) -> Stated:
        return time_limit(owner.spec.get("activeDeadlineSeconds"))


JOB_SET = JobSet(Kind("jobset.x-k8s.io", "JobSet"), finite=True, suspend=("spec", "suspend"))
TRAIN_JOB = TrainJob(Kind("trainer.kubeflow.org", "TrainJob"), finite=True, suspend=("spec", "suspend"))
