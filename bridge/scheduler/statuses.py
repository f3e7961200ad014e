"""Telling each waiting pod why it waits, in its PodScheduled condition and in an event."""

import re
import time
from collections.abc import Awaitable, Callable

import structlog

from bridge.kube import pod_writes
from bridge.kube.events import Events
from bridge.model.errors import BridgeError
from bridge.model.marks import GangKey
from bridge.model.pod import Pod
from bridge.model.report import Cause, Report
from bridge.scheduler.reports import Reports
from bridge.scheduler.view import View
from bridge.scheduler.workqueue import WorkQueue

log = structlog.get_logger()

_WORKERS = 3
_DELAY = 0.5  # most waits are over before this, and cost no write
_RETRY = 2


class PodStatuses:
    def __init__(self, view: View, reports: Reports, events: Events) -> None:
        self._view, self._reports, self._events = view, reports, events
        self._queue: WorkQueue[GangKey] = WorkQueue()
        reports.listeners.append(self._on_report)

    async def run(self, lull: Callable[[], Awaitable[None]]) -> None:
        async def write(gang: GangKey) -> None:
            await lull()
            first = self._reports.items.get(gang)
            for pod in first.pods if first else ():
                report = self._reports.items.get(gang)
                if not report or not first or report.wait != first.wait:
                    return  # what is left gets the newer message
                await self._tell(report, pod)

        await self._queue.run(write, _WORKERS)

    def _on_report(self, old: Report | None, new: Report | None) -> None:
        if not new or not new.wait or not any(_is_due(pod, new) for pod in new.pods):
            return
        # While members keep arriving, each would change the message on all the others.
        growing = new.wait.cause is Cause.MEMBERS and old is not None and len(new.pods) > len(old.pods)
        if growing or not self._queue.has_timer(new.gang):
            self._queue.add_at(new.gang, time.time() + _DELAY)

    async def _tell(self, report: Report, stale: Pod) -> None:
        pods = self._view.cache.pods
        pod = pods.get(stale.namespace, stale.name)
        if not pod or pod.uid != stale.uid or not report.wait or not _is_due(pod, report):
            return
        message = report.wait.message
        job_id = report.job.id if report.job and report.job.state.alive else None
        try:
            pods.put(await pod_writes.mark_waiting(self._view.kube, pod, message, job_id))
        except BridgeError as error:
            if not pod_writes.is_overtaken(error):
                log.warning("cannot write a pod's status", gang=str(report.gang), error=str(error))
            self._queue.add_at(report.gang, time.time() + _RETRY)
            return
        if _gist(message) != _gist(pod.unscheduled_message or ""):
            self._events.on_pod(pod, "FailedScheduling", message, warning=True)


def _is_due(pod: Pod, report: Report) -> bool:
    waiting = not pod.node and pod.live and not pod.gates
    return waiting and report.wait is not None and pod.unscheduled_message != report.wait.message


def _gist(message: str) -> str:
    """A new count or start time is not worth another event."""
    return re.sub(r"; expected start [^;]*|\d+", "", message)
