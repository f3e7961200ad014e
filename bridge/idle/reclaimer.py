"""Warn an idle workload, give it time to save, then stop it.

Nothing is remembered here. Prometheus has the history, and the warning is a condition in each pod's
status, which tenants cannot write.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

import structlog

from bridge.idle.holders import Holder, all_idle, workloads
from bridge.idle.hook import call_hook
from bridge.kube import pod_writes
from bridge.kube.client import ApiError
from bridge.kube.events import Events
from bridge.ledger.gpu_metrics import GpuCount, GpuMetrics
from bridge.model import actions, units
from bridge.model.elastic import family_of
from bridge.model.errors import BridgeError
from bridge.model.pod import Pod
from bridge.model.queue import IdlePolicy, QueueSpec
from bridge.scheduler.executor import Executor, Failure
from bridge.scheduler.reports import Reports
from bridge.scheduler.view import View

log = structlog.get_logger()

_WARNED, _DRY_RUN = "Warned", "DryRun"


class _Readings:
    """One round's answers, so that gangs with the same policy share a query."""

    def __init__(self, metrics: GpuMetrics) -> None:
        self.now = time.time()
        self._metrics = metrics
        self._answers: dict[tuple[float, int], dict[tuple[str, str], GpuCount]] = {}

    async def idle_for(self, holder: Holder, percent: float, seconds: int) -> bool:
        # An earlier pod of the same name has the same series.
        if max(holder.job.start or self.now, *(pod.created for pod in holder.pods)) > self.now - seconds:
            return False
        if (percent, seconds) not in self._answers:
            self._answers[percent, seconds] = await self._metrics.idle(percent, seconds, self.now)
        return all_idle(holder.pods, self._answers[percent, seconds])


class Reclaimer:
    """`count` is told of each outcome, with its queue."""

    def __init__(
        self,
        view: View,
        reports: Reports,
        events: Events,
        executor: Executor,
        count: Callable[[str, str], None],
    ) -> None:
        self._view, self._reports, self._events = view, reports, events
        self._executor, self._count = executor, count
        self._metrics = GpuMetrics.configured(view.settings)
        self._hooks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._hooks:
            while True:
                await asyncio.sleep(self._view.settings.idle_interval)
                try:
                    await self._round()
                except BridgeError as error:
                    log.warning("cannot tell which GPUs are idle", error=str(error))

    async def _round(self) -> None:
        view, reports = self._view, list(self._reports.items.values())
        wanted = any(isinstance(spec, QueueSpec) and spec.idle for spec in view.cache.queues.values())
        if wanted and not self._metrics:
            log.warning("a SlurmQueue has an idle policy, but SBRIDGE_PROMETHEUS_URL is not set")
        if not self._metrics or view.tracker.error or view.cache.error:
            return
        if not wanted and not any(pod.idle_warning for report in reports for pod in report.pods):
            return
        readings = _Readings(self._metrics)
        for holders in workloads(view, reports):
            try:
                await self._judge(holders, readings)
            except (ApiError, Failure) as error:
                log.warning("cannot reclaim idle GPUs", gang=str(holders[0].gang), error=str(error))

    async def _judge(self, holders: Sequence[Holder], readings: _Readings) -> None:
        pods = [pod for holder in holders for pod in holder.pods]
        policies = [holder.policy for holder in holders if holder.policy and holder.pods]
        if len(policies) < len(holders):
            return await self._withdraw(pods)
        for holder, policy in zip(holders, policies, strict=True):
            if not await readings.idle_for(holder, policy.threshold, units.seconds(policy.after)):
                return await self._withdraw(pods)
        policy = max(policies, key=lambda policy: (policy.dry_run, units.seconds(policy.time_to_save)))
        kind = _DRY_RUN if policy.dry_run else _WARNED
        warnings = [pod.idle_warning[1] for pod in pods if pod.idle_warning and pod.idle_warning[0] == kind]
        if len(warnings) < len(pods):
            return await self._warn(holders, policy, kind)
        since_warning = readings.now - max(warnings)  # up to a second too long: conditions keep whole seconds
        if policy.dry_run or since_warning < units.seconds(policy.time_to_save) + 1:
            return None
        # It may have worked after the warning, while the bridge was away.
        for holder in holders:
            if not await readings.idle_for(holder, policy.threshold, math.floor(since_warning)):
                return await self._warn(holders, policy, kind)
        return await self._stop(holders, policy)

    async def _warn(self, holders: Sequence[Holder], policy: IdlePolicy, kind: str) -> None:
        first = holders[0]
        deadline = datetime.fromtimestamp(time.time() + units.seconds(policy.time_to_save), UTC)
        fate = f"it will be stopped after {deadline:%Y-%m-%d %H:%M:%S} UTC unless it uses them; save its work"
        if policy.dry_run:
            fate = "it would be stopped, but this is a dry run"
        message = f"{first.name}: {_why(policy)}; {fate}"
        for pod in (pod for holder in holders for pod in holder.pods):
            await self._mark(pod, kind, message)
            self._events.on_pod(pod, "IdleGpus", message, warning=True)
        if first.workload:
            self._events.add(first.gang.namespace, first.workload.ref, "IdleGpus", message, warning=True)
        self._announce(holders, "dry_run" if policy.dry_run else "warned", message, deadline)

    async def _withdraw(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            if pod.idle_warning:
                message = "The warning is withdrawn: its GPUs no longer count as idle"
                await self._mark(pod, None, message)
                self._events.on_pod(pod, "IdleWarningWithdrawn", message)

    async def _mark(self, pod: Pod, kind: str | None, message: str) -> None:
        self._view.cache.pods.put(await pod_writes.mark_idle(self._view.kube, pod, kind, message))

    async def _stop(self, holders: Sequence[Holder], policy: IdlePolicy) -> None:
        first, why = holders[0], _why(policy)
        pods = tuple(pod for holder in holders for pod in holder.pods)
        # The hold first, or the owner would replace the pods. The scheduler then releases the jobs.
        plan: list[actions.Action] = [actions.Stop(pods, "IdleReclaimed", why)]
        if first.workload:
            plan.insert(0, actions.Hold(first.gang.namespace, first.workload, first.job, why))
        await self._executor.start(family_of(first.gang), plan)
        self._announce(holders, "stopped", f"{first.name} was stopped: {why}")

    def _announce(
        self, holders: Sequence[Holder], outcome: str, message: str, deadline: datetime | None = None
    ) -> None:
        first = holders[0]
        self._count(first.queue, outcome)
        log.info(message, gang=str(first.gang), job=first.job.id)
        if outcome == "dry_run":
            return
        notice = {
            "event": outcome,
            "queue": first.queue,
            "namespace": first.gang.namespace,
            "workload": first.name,
            "pods": [pod.name for holder in holders for pod in holder.pods],
            "jobs": [holder.job.id for holder in holders],
            "stopAfter": deadline and deadline.isoformat(timespec="seconds"),
            "text": f"{first.gang.namespace}/{message}",
        }
        self._hooks.create_task(call_hook(self._view.settings, notice))


def _why(policy: IdlePolicy) -> str:
    return f"its GPUs stayed under {policy.threshold:g}% for {policy.after}"
