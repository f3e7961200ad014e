"""Decide on each gang whenever something about it changes, and carry the decision out."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable

import structlog

from bridge.backoff import backoff
from bridge.kube.events import Events
from bridge.model import actions
from bridge.model.actions import Action, Decision
from bridge.model.decide import report_on
from bridge.model.errors import BridgeError
from bridge.model.gang import Gang
from bridge.model.marks import GangKey
from bridge.model.report import Cause, Phase
from bridge.scheduler.arrivals import Arrivals, changes_due
from bridge.scheduler.executor import Executor, Failure
from bridge.scheduler.nudge import nudge_after_external_jobs
from bridge.scheduler.reports import Reports
from bridge.scheduler.rotation import Rotation
from bridge.scheduler.setbacks import Setbacks
from bridge.scheduler.statuses import PodStatuses
from bridge.scheduler.view import View
from bridge.scheduler.workqueue import Priority, WorkQueue

log = structlog.get_logger()

_WORKERS = 24
_FRESH_ENOUGH = 2
_SWEEP_INTERVAL = 0.5
_SWEEP_INTERVAL_PER_GANG = 0.002
_LONGEST_LULL_WAIT = 0.25  # so that statuses still trickle out during a long burst


class Scheduler:
    def __init__(self, view: View, reports: Reports, events: Events) -> None:
        self.queue: WorkQueue[GangKey] = WorkQueue()
        self._view, self._reports, self._events = view, reports, events
        self.executor = Executor(view, events)
        self._setbacks = Setbacks(view.setbacks)
        self._gangs: dict[GangKey, set[GangKey]] = {}  # of each family, as last decided
        self.failures: Counter[GangKey] = Counter()
        self._unplaced: set[GangKey] = set()  # families whose wait may depend on the nodes
        self._blocked: set[GangKey] = set()  # families that wait for pods to stop
        self._room_changed = asyncio.Event()
        self._arrivals = Arrivals(self.queue.add)
        view.roster.on_change = self._arrivals.note
        view.tracker.on_change = lambda family: self.queue.add(family, Priority.URGENT)
        view.tracker.on_error_change = self._revisit_all
        view.room.on_change = self._on_room
        view.cache.queues.listeners.append(lambda *_: self._setbacks.forgive_refusals())

    async def run(self) -> None:
        view = self._view
        for family in view.families:
            has_waiting = any(not pod.node for pod in view.roster.pods(family))
            self.queue.add(family, Priority.NORMAL if has_waiting else Priority.BACKGROUND)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.queue.run(self._reconcile, _WORKERS))
            tasks.create_task(view.tracker.follow(view.settings.poll_interval))
            tasks.create_task(view.inventory.follow())
            tasks.create_task(Rotation(view.slurm, view.tracker, view.inventory).run())
            tasks.create_task(PodStatuses(view, self._reports, self._events).run(self.lull))
            tasks.create_task(self._events.run())
            tasks.create_task(nudge_after_external_jobs(view.slurm, view.tracker))
            tasks.create_task(self._sweep())

    async def lull(self) -> None:
        """Wait, but not for long, until no gang is waiting for a worker."""
        if self.queue.busy:
            await asyncio.sleep(_LONGEST_LULL_WAIT)

    async def _reconcile(self, family: GangKey) -> None:
        try:
            await self.executor.settle(family)
            await self._view.refresh(family)
            wake = await self._decide_and_act(family)
        except Exception as error:
            self.failures[family] += 1
            wake = time.time() + backoff(self.failures[family])
            write = log.warning if isinstance(error, BridgeError | Failure) else log.exception
            write("will try again", gang=str(family), error=str(error))
        else:
            self.failures.pop(family, None)
        self.queue.add_at(family, wake)

    async def _decide_and_act(self, family: GangKey) -> float | None:
        view = self._view
        if not view.tracker.stale(family):
            self.queue.seen(family)
        decided: list[tuple[Gang, Decision]] = []
        running = []
        for gang, decision in view.decisions(family):
            decided.append((gang, decision))
            if self._doubts(decision):
                self.queue.add(family, Priority.URGENT)
            elif decision.actions:
                running.append(self._act(family, gang, self.executor.start(family, decision.actions)))
        self._publish(family, decided)
        self._arrivals.expect(family, sum(changes_due(*each) for each in decided))
        failures = [failure for failure in await asyncio.gather(*running) if failure]
        if failures:
            raise failures[0]
        view.roster.prune(
            family, [j.id for j in view.tracker.jobs_of(family) if j.state.alive or j.completing]
        )
        wakes = [decision.wake for _, decision in decided] + [view.claims.next_check(family)]
        return min(filter(None, wakes), default=None)

    def _doubts(self, decision: Decision) -> bool:
        """Pods are bound only to a job that was read a moment ago. An older one is read again first."""
        tracker = self._view.tracker
        jobs = [action.job.id for action in decision.actions if isinstance(action, actions.Bind)]
        stale = [job_id for job_id in jobs if tracker.age(job_id) > _FRESH_ENOUGH]
        for job_id in stale:
            tracker.doubt(job_id)
        return bool(stale)

    async def _act(self, family: GangKey, gang: Gang, acting: Awaitable[list[Action]]) -> Failure | None:
        """A failure to start a gang becomes a setback, which its pods show; any other is returned."""
        try:
            self._setbacks.succeeded(gang.key, await acting)
        except Failure as failure:
            if not isinstance(failure.action, actions.Submit | actions.Bind):
                return failure
            log.warning("setback", gang=str(gang.key), error=str(failure))
            self._setbacks.failed(gang.key, failure)
            self.queue.add(family)
        return None

    def _publish(self, family: GangKey, decided: list[tuple[Gang, Decision]]) -> None:
        gangs = set()
        for gang, decision in decided:
            if report := report_on(gang, decision):
                gangs.add(gang.key)
                self._reports.publish(gang.key, report)
            if not gang.waiting and decision.phase is not Phase.STOPPING:
                self._setbacks.forget(gang.key)
        for key in self._gangs.pop(family, set()) - gangs:
            self._reports.publish(key, None)
            self._setbacks.forget(key)
        if gangs:
            self._gangs[family] = gangs
        causes = {decision.wait.cause for _, decision in decided if decision.wait}
        for families, on in (
            (self._unplaced, {Cause.PLACEMENT, Cause.QUEUED, Cause.VOLUME}),
            (self._blocked, {Cause.OCCUPIED}),
        ):
            if causes & on:
                families.add(family)
            else:
                families.discard(family)

    def _on_room(self) -> None:
        self._room_changed.set()
        for family in self._blocked:
            self.queue.add(family, Priority.URGENT)

    async def _sweep(self) -> None:
        while await self._room_changed.wait():
            self._room_changed.clear()
            for family in self._unplaced:
                self.queue.add(family, Priority.BACKGROUND)
            await asyncio.sleep(_SWEEP_INTERVAL + _SWEEP_INTERVAL_PER_GANG * len(self._unplaced))

    def _revisit_all(self) -> None:
        for family in self._view.families:
            self.queue.add(family, Priority.BACKGROUND)
