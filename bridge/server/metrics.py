"""Prometheus metrics. Labels are queue names and words from fixed sets, never a tenant's text.

Gauges are worked out at each scrape, so that scheduling pays nothing for them.
"""

import time
from collections import Counter as Tally
from collections.abc import Iterator, Mapping

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from bridge.ledger.occupancy import gpus_by_state, occupancies
from bridge.model import actions
from bridge.model.errors import BridgeError, Refusal
from bridge.model.job import Job, JobState
from bridge.model.marks import GangKey
from bridge.model.report import Phase, Report
from bridge.scheduler.loop import Scheduler
from bridge.scheduler.reports import Reports
from bridge.scheduler.view import View

# Each gauge's labels and meaning.
GAUGES = {
    "sbridge_leader": ((), "1 while this replica schedules."),
    "sbridge_gangs": (("queue", "phase"), "Gangs in each phase."),
    "sbridge_pending_gangs": (("queue", "reason"), "Gangs that wait, by the bridge's or Slurm's reason."),
    "sbridge_oldest_wait_seconds": (("queue",), "How long the oldest pending gang has waited."),
    "sbridge_gpus": (("state",), "GPUs in Slurm: pods, batch, free, stranded or offline."),
    "sbridge_queue_gpus": (("queue",), "GPUs allocated to each queue's gangs."),
    "sbridge_drift": (("kind",), "Disagreements between Slurm and Kubernetes."),
    "sbridge_slurm_poll_age_seconds": ((), "Time since the last good poll of Slurm."),
    "sbridge_kubernetes_up": ((), "1 while the watches on Kubernetes work."),
    "sbridge_work_queue_depth": ((), "Gangs that wait for the bridge to look at them."),
}
_CALL_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 20)
_WAIT_BUCKETS = (1, 2, 5, 15, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400)
_PENDING = (Phase.WAITING, Phase.QUEUED, Phase.STARTING)
_LAUNCH_STEPS = {actions.Submit: "submit", actions.Bind: "bind", actions.Crowded: "fit"}
_STUCK_AFTER = 30  # seconds past a pod's grace period

_Samples = Mapping[tuple[str, ...], float]


class Metrics(Collector):
    def __init__(self, registry: CollectorRegistry = REGISTRY) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"sbridge_{name}_total", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(f"sbridge_{name}_seconds", meaning, labels, buckets=buckets, registry=registry)

        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._waits = histogram(
            "wait", "From a gang's last pod's creation to its start.", _WAIT_BUCKETS, "queue"
        )
        self._bindings = histogram("binding", "The time taken to bind all of a gang's pods.", _CALL_BUCKETS)
        self._calls = histogram(
            "slurm_request", "The time taken by calls to Slurm.", _CALL_BUCKETS, "request"
        )
        self._errors = counter("slurm_errors", "Calls that were refused or not answered.", "request", "kind")
        self._actions = counter("actions", "What the bridge did, or failed to do.", "action", "result")
        self._preemptions = counter("preemptions", "Gangs that Slurm preempted.", "queue")
        self._launches = counter("failed_launches", "Attempts to start a gang that failed.", "queue", "step")
        self._idle = counter(
            "idle_workloads", "Idle workloads: warned, stopped or dry_run.", "queue", "outcome"
        )
        self._leading: tuple[View, Scheduler, Reports] | None = None
        registry.register(self)

    def follow(self, view: View, scheduler: Scheduler, reports: Reports) -> None:
        self._leading = view, scheduler, reports
        scheduler.executor.on_action = self._on_action
        reports.listeners.append(self._on_report)
        view.tracker.listeners.append(self._on_job)
        view.cache.queues.listeners.append(lambda key, _, new: self._on_queue(key[1], exists=bool(new)))
        for name in view.cache.queues_by_name:
            self._on_queue(name, exists=True)

    def on_slurm_call(self, request: str, seconds: float, error: BridgeError | None) -> None:
        self._calls.labels(request).observe(seconds)
        if error:
            self._errors.labels(request, "refused" if isinstance(error, Refusal) else "unavailable").inc()

    def on_idle(self, queue: str, outcome: str) -> None:
        self._idle.labels(queue, outcome).inc()

    def _on_queue(self, name: str, *, exists: bool) -> None:
        """Counters start at zero, or `increase` would miss their first step. They go with their queue."""
        if exists:
            self._preemptions.labels(name)
            for step in _LAUNCH_STEPS.values():
                self._launches.labels(name, step)
        else:
            for metric in (self._waits, self._preemptions, self._launches, self._idle):
                metric.remove_by_labels({"queue": name})

    def _on_action(self, family: GangKey, action: actions.Action, seconds: float, succeeded: bool) -> None:
        self._actions.labels(type(action).__name__, "ok" if succeeded else "failed").inc()
        if succeeded and isinstance(action, actions.Bind):
            self._bindings.observe(seconds)
        elif (step := _LAUNCH_STEPS.get(type(action))) and (not succeeded or step == "fit") and self._leading:
            report = self._leading[2].items.get(family)
            self._launches.labels((report and report.queue) or "", step).inc()

    def _on_report(self, old: Report | None, new: Report | None) -> None:
        if old and new and old.phase in _PENDING and new.phase is Phase.RUNNING:
            self._waits.labels(new.queue or "").observe(new.waited(time.time()))

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        news = old and new and new.preempted and not old.preempted
        if news and new and new.mark and self._leading and new.id in self._leading[0].tracker.own:
            self._preemptions.labels(new.mark.queue).inc()

    def describe(self) -> Iterator[GaugeMetricFamily]:
        return (GaugeMetricFamily(name, meaning, labels=labels) for name, (labels, meaning) in GAUGES.items())

    def collect(self) -> Iterator[GaugeMetricFamily]:
        values = _gauges(*self._leading) if self._leading else {"sbridge_leader": {(): 0}}
        for family in self.describe():
            for labels, value in values.get(family.name, {}).items():
                family.add_metric(labels, value)
            yield family


def _gauges(view: View, scheduler: Scheduler, reports: Reports) -> Mapping[str, _Samples]:
    now, queues = time.time(), view.cache.queues_by_name
    phases: Tally[tuple[str, ...]] = Tally({(queue, phase): 0 for queue in queues for phase in Phase})
    reasons: Tally[tuple[str, ...]] = Tally()
    oldest: dict[tuple[str, ...], float] = {(queue,): 0 for queue in queues}
    gpus: Tally[tuple[str, ...]] = Tally({(queue,): 0 for queue in queues})
    for report in reports.items.values():
        queue = report.queue or ""  # the gang names no queue that it may use
        phases[queue, report.phase] += 1
        if report.phase in _PENDING:
            reasons[queue, report.reason or "None"] += 1
            oldest[queue,] = max(oldest.get((queue,), 0), report.waited(now))
        if report.job:
            gpus[queue,] += sum(allotment.size.gpus for allotment in report.job.allocation)
    nodes = occupancies(view.inventory.nodes.values(), view.tracker.own.values())
    return {
        "sbridge_leader": {(): 1},
        "sbridge_gangs": phases,
        "sbridge_pending_gangs": reasons,
        "sbridge_oldest_wait_seconds": oldest,
        "sbridge_gpus": {(state,): count for state, count in gpus_by_state(nodes).items()},
        "sbridge_queue_gpus": gpus,
        "sbridge_drift": {(kind,): count for kind, count in _drift(view, scheduler, reports, now).items()},
        "sbridge_slurm_poll_age_seconds": {(): now - view.tracker.polled_at},
        "sbridge_kubernetes_up": {(): not view.cache.error},
        "sbridge_work_queue_depth": {(): len(scheduler.queue)},
    }


def _drift(view: View, scheduler: Scheduler, reports: Reports, now: float) -> dict[str, int]:
    gangs = reports.items.values()
    dying = (pod.deadline for gang in gangs for pod in gang.pods if pod.deadline and not pod.stopped)
    return {
        "vanished_jobs": view.claims.braked,
        "unknown_jobs": sum(1 for gang in gangs if gang.job and gang.job.state is JobState.UNKNOWN),
        "orphan_jobs": sum(1 for gang in gangs if not gang.pods),
        "stuck_pods": sum(now > deadline + _STUCK_AFTER for deadline in dying),
        "failing_gangs": sum(1 for family in scheduler.failures if family not in view.setbacks),
        "unknown_nodes": len(view.room.nodes.keys() - view.inventory.nodes.keys()),
    }
