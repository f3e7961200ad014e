"""What the page shows. A name that the viewer may not see is left out here, and never sent."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from bridge.kube.kinds import Json
from bridge.ledger.gpu_metrics import GpuHours
from bridge.ledger.occupancy import Occupancy, gpus_by_state, occupancies
from bridge.model.access import Queues, usable
from bridge.model.accounts import Share
from bridge.model.job import Job, JobState
from bridge.model.queue import QueueSpec
from bridge.model.report import Phase, Report
from bridge.scheduler.reports import Reports
from bridge.scheduler.view import View
from bridge.server.dashboard_access import Viewer

_MOST_ROWS = 200
_BARRED = ("DOWN", "DRAIN", "FAIL", "NOT_RESPONDING", "MAINTENANCE", "RESERVED", "POWERED_DOWN")


def tenant_namespaces(queues: Queues) -> set[str]:
    return {name for spec in queues.values() if isinstance(spec, QueueSpec) for name in spec.namespaces}


def cluster_status(view: View, reports: Reports, viewer: Viewer, now: float) -> Json:
    nodes = occupancies(view.inventory.nodes.values(), view.tracker.own.values())
    gangs = [report for report in reports.items.values() if report.phase is not Phase.ENDED]
    batch = [job for job in view.tracker.others.values() if job.state.alive]
    items: list[Report | Job] = [*gangs, *batch]
    waiting = Counter(report.phase not in (Phase.RUNNING, Phase.STOPPING) for report in gangs)
    return {
        "viewer": viewer.name,
        "cluster": view.site.cluster,
        "release": view.site.release,
        "stale": bool(view.tracker.error or view.cache.error),
        "gangs": {"waiting": waiting[True], "running": waiting[False]},
        "batch": dict(Counter("waiting" if j.state is JobState.PENDING else "running" for j in batch)),
        "gpus": gpus_by_state(nodes),
        "nodes": [_node(occupancy) for occupancy in nodes],
        "queue": [
            _gang(item, viewer, now) if isinstance(item, Report) else _batch_job(item, viewer, now)
            for item in heapq.nsmallest(_MOST_ROWS, items, key=_place)
        ],
        "unlisted": max(len(items) - _MOST_ROWS, 0),
    }


def _place(item: Report | Job) -> tuple[bool, float, int]:
    """What waits comes first, in Slurm's order, and then what has no job yet."""
    job = item.job if isinstance(item, Report) else item
    return (job.state is not JobState.PENDING, -job.priority, job.id) if job else (False, 1, 0)


def _node(occupancy: Occupancy) -> Json:
    node = occupancy.node
    return {
        "name": node.name,
        "partitions": sorted(node.partitions),
        "problem": next((state.lower().replace("_", " ") for state in _BARRED if state in node.states), None),
        "cpus": occupancy.cpus._asdict(),
        "gpus": occupancy.gpus._asdict(),
    }


def _gang(report: Report, viewer: Viewer, now: float) -> Json:
    job = report.job
    started = job.start if job and report.phase in (Phase.RUNNING, Phase.STOPPING) else None
    row: Json = {
        "kind": "pods",
        "job": job and job.id,
        "state": report.phase,
        "reason": report.reason,
        "members": f"{sum(pod.live for pod in report.pods)}/{report.wanted}",
        "seconds": now - started if started else report.waited(now),
    }
    if viewer.sees(report.gang.namespace):
        row |= {"name": report.gang.name, "owner": report.gang.namespace}
        row["detail"] = report.wait and report.wait.message
    return row


def _batch_job(job: Job, viewer: Viewer, now: float) -> Json:
    pending = job.state is JobState.PENDING
    row: Json = {
        "kind": "batch",
        "job": job.id,
        "state": Phase.QUEUED if pending else job.state.title(),
        "reason": job.reason if pending else None,
        "seconds": now - (job.submitted if pending else job.start or now),
    }
    return row | ({"name": job.name, "owner": job.user, "detail": job.detail} if viewer.sees_all else {})


def account_shares(tree: Sequence[Share], queues: Queues, viewer: Viewer) -> list[Json]:
    own = {spec.account.lower() for name in viewer.namespaces for spec in usable(name, queues).values()}
    return [
        {
            "name": share.account if viewer.sees_all or share.account in own else None,
            "depth": share.depth,
            "entitlement": share.entitlement,
            "use": share.use,
        }
        for share in tree
        if not share.user
    ][:_MOST_ROWS]


def gpu_use(hours: Mapping[str, GpuHours], namespaces: Iterable[str], viewer: Viewer) -> list[Json]:
    measured = sorted(hours.keys() & set(namespaces), key=hours.__getitem__, reverse=True)[:_MOST_ROWS]
    return [{"name": name if viewer.sees(name) else None, **hours[name]._asdict()} for name in measured]
