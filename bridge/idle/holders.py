"""Which workloads hold GPUs, and which of them a queue's policy covers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bridge.ledger.gpu_metrics import GpuCount
from bridge.model.elastic import family_of
from bridge.model.group import Workload
from bridge.model.job import Job
from bridge.model.marks import GangKey
from bridge.model.pod import Pod
from bridge.model.queue import IdlePolicy, QueueSpec
from bridge.model.report import Phase, Report
from bridge.model.resources import charge
from bridge.model.size import Size
from bridge.scheduler.view import View

_UNSEEN = GpuCount(0, 0)


@dataclass(frozen=True, slots=True)
class Holder:
    """A running gang with GPUs."""

    gang: GangKey
    name: str  # the workload's, as kind/name
    job: Job
    queue: str
    pods: tuple[Pod, ...]
    workload: Workload | None
    policy: IdlePolicy | None  # None if its queue has none, or exempts it


def _fewest_gpus(size: Size) -> int:
    return size.gpus or min(size.count("shard"), 1)


def is_exempt(policy: IdlePolicy, namespace: str, name: str) -> bool:
    exempt = {entry.strip().lower() for entry in policy.exempt}
    return namespace in exempt or f"{namespace}/{name}".lower() in exempt


def all_idle(pods: Iterable[Pod], counts: Mapping[tuple[str, str], GpuCount]) -> bool:
    """A GPU with no measurements is not idle, and neither is a gang of which none was measured."""
    idle = 0
    for pod in pods:
        count = counts.get((pod.namespace, pod.name), _UNSEEN)
        if count.idle < max(count.seen, _fewest_gpus(charge(pod.demand.requests))):
            return False
        idle += count.idle
    return idle > 0


def workloads(view: View, reports: Iterable[Report]) -> list[list[Holder]]:
    """Gangs with one owner go together, since it can only be held as a whole."""
    found: defaultdict[object, list[Holder]] = defaultdict(list)
    owners: dict[GangKey, Workload | None] = {}
    for report in reports:
        job, family = report.job, family_of(report.gang)
        if report.phase is not Phase.RUNNING or not job or not job.mark:
            continue
        if not any(_fewest_gpus(allotment.size) for allotment in job.allocation):
            continue
        if family not in owners:
            owners[family] = view.roster.gang(family).group.workload
        workload = owners[family]
        name = f"{workload.ref.kind.lower()}/{workload.ref.name}" if workload else family.name
        queue = job.mark.queue  # not the pod's annotation, which its user can change
        spec = view.cache.queues_by_name.get(queue)
        policy = spec.idle if isinstance(spec, QueueSpec) else None
        if policy and is_exempt(policy, family.namespace, name):
            policy = None
        pods = tuple(pod for pod in report.pods if pod.node and pod.live)
        holder = Holder(report.gang, name, job, queue, pods, workload, policy)
        found[(family.namespace, workload.ref.uid) if workload else family].append(holder)
    return list(found.values())
