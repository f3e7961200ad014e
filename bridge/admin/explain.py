"""Which layer holds a workload, the evidence, and what would free it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from bridge.admin.drift import drift_of
from bridge.admin.leader import leader
from bridge.admin.queue import Row, batch_row, gang_row, hostlist, reason_of
from bridge.admin.reasons import BY_CAUSE, Holder, by_reason
from bridge.admin.resume import held_workloads
from bridge.admin.snapshot import Standing, standings
from bridge.admin.targets import Target, find, owner_in
from bridge.kube.kinds import EVENTS, PODS
from bridge.model.job import Job, JobState
from bridge.model.marks import StepMark
from bridge.model.pod import Pod
from bridge.model.report import Cause, Phase
from bridge.model.room import bars
from bridge.scheduler.view import View

_SHOWN = 5


@dataclass(slots=True)
class Explanation:
    subject: Row  # as in the queue
    holder: Holder
    summary: str
    remedy: str | None = None
    evidence: list[str] = field(default_factory=list)


async def explain(view: View, target: Target) -> list[Explanation]:
    """One for each gang that the target has, those that are held first."""
    if found := find(view, await standings(view, target.scope), target):
        explained = [await _of_gang(view, standing) for standing in found]
        return sorted(explained, key=lambda one: one.holder is Holder.NOBODY)
    if target.job_id is not None:
        known = view.tracker.others.get(target.job_id) or view.tracker.own.get(target.job_id)
        jobs = [known] if known else await view.slurm.accounted(target.job_id)
        others = [_of_job(view, max(jobs, key=lambda job: job.submitted))] if jobs else []
    else:
        pods = (pod for pod in view.cache.pods.values() if target.names(pod.namespace, "pod", pod.name))
        others = [*_of_workloads(view, target), *[await _of_other_pod(view, pod) for pod in pods]]
    if not others:
        raise target.not_found()
    return others


async def _of_gang(view: View, standing: Standing) -> Explanation:
    report, job, wait = standing.report, standing.report.job, standing.report.wait
    row = gang_row(standing)
    drift = drift_of(standing, view.world())
    if wait and wait.cause is Cause.QUEUED and job:
        found = _of_pending(view, row, job, wait.message)
    elif wait:
        holder, remedy = BY_CAUSE[wait.cause]
        workload = standing.gang.group.workload
        name = workload and f"{workload.ref.kind.lower()}/{workload.ref.name}"
        found = Explanation(
            row, holder, wait.message, remedy.format(namespace=report.gang.namespace, workload=name)
        )
        if holder is Holder.PLACEMENT and report.phase is Phase.STARTING:
            found.remedy = "pods that have no job may fill its nodes: `sbridge reconcile`"
        elif holder is Holder.PLACEMENT:
            found.evidence += _nodes_for(view, standing, row["partition"])
    elif drift:
        remedy = (
            "start `sbridge serve`, or run: sbridge reconcile --apply" if drift[0].mendable else drift[0].fix
        )
        found = Explanation(
            row, Holder.BRIDGE if drift[0].mendable else Holder.KUBELET, drift[0].problem, remedy
        )
    elif standing.awaits_service:
        name = await leader(view.kube, view.settings)
        remedy = (
            f"if this lasts, read the log of {name}" if name else "start `sbridge serve`: no replica leads"
        )
        found = Explanation(row, Holder.BRIDGE, row["message"], remedy)
    else:
        found = await _of_bound(view, standing, row)
    found.evidence += _members(report.pods)
    found.evidence += (f"{one.kind}: {one.problem}; next: {one.fix}" for one in drift if one.mendable)
    return found


async def _of_bound(view: View, standing: Standing, row: Row) -> Explanation:
    report, job = standing.report, standing.report.job
    if report.phase is Phase.ENDED:
        how = f", and Slurm job {job.id} is {job.state}" if job else ""
        return Explanation(row, Holder.NOBODY, f"its pods have ended{how}")
    if report.phase is Phase.STOPPING:
        return Explanation(row, Holder.KUBELET, "its pods are stopping", "wait out their grace period")
    bound = [pod for pod in report.pods if pod.node and pod.live]
    nodes = {pod.node: view.cache.nodes.get("", pod.node or "") for pod in bound}
    if dead := [name or "" for name, node in nodes.items() if not node or not node.ready]:
        summary = f"the kubelet of {hostlist(dead)} is not ready"
        return Explanation(row, Holder.KUBELET, summary, f"revive it: kubectl describe node {dead[0]}")
    if late := next((pod for pod in bound if pod.phase == "Pending"), None):
        return await _of_unstarted(view, row, late)
    if job and job.record and job.record.vacant_since:
        summary = f"it runs in Slurm job {job.id} with an empty seat, and is released unless a pod takes it"
        return Explanation(row, Holder.MEMBERS, summary, "replace the member that was lost")
    return Explanation(row, Holder.NOBODY, f"it runs on {row['nodes']} in Slurm job {row['job']}")


async def _of_unstarted(view: View, row: Row, pod: Pod) -> Explanation:
    summary = f"pod {pod.name} is bound to {pod.node}, and its containers have not started"
    remedy = f"mend what the kubelet reports: kubectl describe pod -n {pod.namespace} {pod.name}"
    return Explanation(row, Holder.KUBELET, summary, remedy, await _kubelets_words(view, pod))


def _of_job(view: View, job: Job) -> Explanation:
    row = batch_row(job)
    if job.state is JobState.PENDING:
        reason = reason_of(job)
        found = _of_pending(
            view, row, job, f"Slurm job {job.id} is pending" + (f": {reason}" if reason else "")
        )
    else:
        found = Explanation(row, Holder.NOBODY, f"Slurm job {job.id} is {job.state}")
    if job.state.ended and job.mark and job.mark.cluster == view.cluster:
        row |= {"kind": "Gang", "namespace": job.mark.gang.namespace, "name": job.mark.gang.name}
    else:
        found.evidence.append("it is not one of this bridge's jobs")
    return found


def _of_pending(view: View, row: Row, job: Job, summary: str) -> Explanation:
    holder, remedy = by_reason(job)
    jobs = [
        other for other in (*view.tracker.own.values(), *view.tracker.others.values()) if other is not job
    ]
    near = [other for other in jobs if set(other.partition.split(",")) & set(job.partition.split(","))]
    evidence = []
    if holder is Holder.PRIORITY:
        ahead = [
            j for j in near if j.state is JobState.PENDING and (j.priority, -j.id) > (job.priority, -job.id)
        ]
        ahead.sort(key=lambda other: (-other.priority, other.id))
        evidence = _some(f"job {j.id} of {j.user} is ahead, with priority {j.priority}" for j in ahead)
    elif holder is Holder.RESOURCES:
        nodes = (n for name in job.partition.split(",") for n in view.room.partitions.get(name, ()))
        evidence = _some(
            f"node {node.name} is {'+'.join(sorted(node.states))}"
            + (f": {node.reason}" if node.reason else "")
            for node in nodes
            if not node.takes_jobs
        )
        evidence += _holdings(near)
    elif holder is Holder.LIMIT and "PerJob" not in job.reason:
        evidence = _holdings(other for other in jobs if _shares_limit(job, other))
    return Explanation(row, holder, summary, remedy, evidence)


def _shares_limit(job: Job, other: Job) -> bool:
    if job.reason.startswith("Assoc"):
        return other.account == job.account
    if "PerUser" in job.reason:
        return (other.qos, other.user) == (job.qos, job.user)
    if "PerAccount" in job.reason:
        return (other.qos, other.account) == (job.qos, job.account)
    return job.reason.startswith("QOS") and other.qos == job.qos


def _holdings(jobs: Iterable[Job]) -> list[str]:
    running = sorted((job for job in jobs if job.allocation), key=lambda job: job.end or 0)
    return _some(
        "job {job} ({name}) of {user} holds cpu={cpus}, gpu={held} on {nodes}".format(
            held=row["gpus"] or 0, **row
        )
        for row in map(batch_row, running)
    )


def _nodes_for(view: View, standing: Standing, partition: str | None) -> list[str]:
    by_verdict = defaultdict(list)
    for demand in {member.pod.demand for member in standing.gang.waiting}:
        for known in view.room.partitions.get(partition or "", ()):
            node = view.room.nodes.get(known.name)
            verdict = bars(node, demand) if node else "is not a managed Kubernetes node"
            by_verdict[verdict or f"has {known.size}"].append(known.name)
    return _some(f"{hostlist(names)} {verdict}" for verdict, names in by_verdict.items())


def _members(pods: Sequence[Pod]) -> list[str]:
    by_state = defaultdict(list)
    for pod in pods:
        by_state[_state(pod)].append(pod.name)
    return _some(f"pod {hostlist(names)}: {state}" for state, names in by_state.items())


def _state(pod: Pod) -> str:
    if pod.stopped:
        return f"{pod.phase} with exit code {pod.exit_code}" if pod.failed else pod.phase
    if pod.deadline is not None:
        return "Terminating"
    if pod.gates:
        return f"gated by {', '.join(pod.gates)}"
    return f"{pod.phase} on {pod.node}" if pod.node else "not bound"


async def _kubelets_words(view: View, pod: Pod) -> list[str]:
    status = (await view.kube.get(PODS.path(pod.namespace, pod.name)) or {}).get("status", {})
    words = [
        f"container {container['name']}: {waiting.get('reason')} {waiting.get('message', '')}".strip()
        for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
        if (waiting := container.get("state", {}).get("waiting"))
    ]
    warnings = {"fieldSelector": f"involvedObject.uid={pod.uid},type=Warning,source=kubelet"}
    events = (await view.kube.call("GET", EVENTS.path(pod.namespace), params=warnings))["items"]
    return words + [f"event {event.get('reason')}: {event.get('message')}" for event in events[-_SHOWN:]]


def _of_workloads(view: View, target: Target) -> Iterator[Explanation]:
    for held in held_workloads(view.cache, target):
        ref, state = held.ref, "Suspended" if held.suspended else "Held"
        name = f"{ref.kind.lower()}/{ref.name}"
        row = {"kind": ref.kind, "namespace": held.namespace, "name": name, "state": state}
        remedy = BY_CAUSE[Cause.HELD][1].format(namespace=held.namespace, workload=name)
        jobs = [
            job for job in view.tracker.own.values() if job.mark and owner_in(str(job.mark.gang)) == str(held)
        ]
        evidence = [f"Slurm job {job.id} is {job.state}" for job in sorted(jobs, key=lambda job: job.id)[-1:]]
        yield Explanation(row, Holder.HOLD, f"{ref.kind} {ref.name} is {state.lower()}", remedy, evidence)


async def _of_other_pod(view: View, pod: Pod) -> Explanation:
    row = {"kind": "Pod", "namespace": pod.namespace, "name": f"pod/{pod.name}", "state": pod.phase}
    evidence = [*_members([pod]), *filter(None, [pod.unscheduled_message])]
    if not (mark := StepMark.among(pod.annotations)):
        summary = f"it is not the bridge's: its scheduler is {pod.scheduler}"
        remedy = f"to run it through Slurm, create it with schedulerName: {view.settings.scheduler_names[0]}"
        return Explanation(row, Holder.NOBODY if pod.node else Holder.KUBERNETES, summary, remedy, evidence)
    found = Explanation(row, Holder.NOBODY, f"spod made it inside Slurm job {mark.job}")
    if pod.phase == "Pending":
        found = await _of_unstarted(view, row, pod)
    found.evidence += evidence
    return found


def _some(lines: Iterable[str]) -> list[str]:
    found = list(lines)
    return found if len(found) <= _SHOWN + 1 else [*found[:_SHOWN], f"and {len(found) - _SHOWN} more"]
