"""Gangs and batch jobs as the rows of one queue."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from hostlist import collect_hostlist

from bridge.admin.snapshot import Standing
from bridge.model.gang import Contract
from bridge.model.job import Job, JobState
from bridge.model.report import Phase
from bridge.model.size import Size
from bridge.scheduler.view import View

Row = dict[str, Any]

AWAITS_SERVICE = "WaitingForBridge"
_PHASES = {JobState.PENDING: Phase.QUEUED, JobState.RUNNING: Phase.RUNNING}
_ORDER = [Phase.RUNNING, Phase.STOPPING, Phase.STARTING, Phase.QUEUED, Phase.WAITING]


def gang_row(standing: Standing) -> Row:
    gang, report = standing.gang, standing.report
    row = _job_fields(report.job)
    if not report.job and isinstance(gang.contract, Contract):
        grant = gang.contract.grant
        row |= {"user": grant.user, "account": grant.spec.account, "partition": grant.spec.partition}
        row["qos"] = grant.qos
    reason, message = _why(standing)
    return {
        "kind": "Gang",
        "namespace": gang.key.namespace,
        "name": gang.key.name,
        "state": report.phase.value,
        "reason": reason,
        "message": message,
        "present": sum(not pod.failed and not pod.interrupted for pod in report.pods),
        "wanted": report.wanted if report.pods else None,
        "queue": report.queue,
        **row,
        "created": moment(min((pod.created for pod in report.pods), default=0)) or row["created"],
    }


def batch_row(job: Job) -> Row:
    phase = Phase.STOPPING if job.completing else _PHASES.get(job.state)
    return {
        "kind": "BatchJob",
        "namespace": None,
        "name": job.name,
        "state": phase.value if phase else job.state.title(),
        "reason": reason_of(job),
        "message": job.detail or None,
        **dict.fromkeys(["present", "wanted", "queue"]),
        **_job_fields(job),
    }


def batch_jobs(view: View) -> list[Job]:
    """The jobs that wait or hold nodes, and are not the bridge's."""
    return [job for job in view.tracker.others.values() if job.state.alive or job.completing]


def in_order(rows: Iterable[Row]) -> list[Row]:
    """What runs, then what Slurm would start next."""

    def place(row: Row) -> tuple[int, int, str, int]:
        rank = _ORDER.index(row["state"]) if row["state"] in _ORDER else len(_ORDER)
        priority = row["priority"] if row["state"] == Phase.QUEUED else 0
        return rank, -(priority or 0), "" if row["job"] else row["created"] or "", row["job"] or 0

    return sorted(rows, key=place)


def moment(seconds: float | None) -> str | None:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}" if seconds else None


def reason_of(job: Job) -> str | None:
    return job.reason if job.reason not in ("", "None") else None


def hostlist(names: Iterable[str]) -> str:
    distinct = set(names)
    return str(collect_hostlist(distinct)) if len(distinct) > 1 else "".join(distinct)


def _why(standing: Standing) -> tuple[str | None, str | None]:
    job, wait = standing.report.job, standing.report.wait
    if wait:
        return standing.report.reason, wait.message
    if standing.awaits_service:
        return AWAITS_SERVICE, f"the bridge has yet to {standing.decision.actions[-1]}"
    if job and job.preempted:
        return "Preempted", None
    return job.state.title().replace("_", "") if job and job.state.ended else None, None


def _job_fields(job: Job | None) -> Row:
    job = job or Job(0, JobState.UNKNOWN, 0)
    held = sum((allotment.size for allotment in job.allocation), Size())
    pending = job.state is JobState.PENDING
    return {
        "job": job.id or None,
        "jobState": job.state.value if job.id else None,
        "user": job.user or None,
        "account": job.account or None,
        "partition": job.partition or None,
        "qos": job.qos or None,
        "priority": job.priority if job.state.alive else None,
        "nodes": hostlist(allotment.node for allotment in job.allocation) or None,
        "cpus": held.cpus or None,
        "gpus": held.gpus or None,
        "expectedStart": moment(job.start) if pending else None,
        "started": None if pending else moment(job.start),
        "created": moment(job.submitted),
    }
