"""Carrying out a decision."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import assert_never

import structlog

from bridge.kube import claim_writes, holds, pod_writes, volumes
from bridge.kube.client import ApiError
from bridge.kube.events import Events
from bridge.kube.kinds import PODS
from bridge.model import actions
from bridge.model.actions import Action, Binding
from bridge.model.devices import DeviceId
from bridge.model.errors import BridgeError, Refusal, Unavailable
from bridge.model.job import JobRequest
from bridge.model.marks import GangKey
from bridge.model.pod import Pod
from bridge.scheduler.vacancy import Vacancy
from bridge.scheduler.view import View

log = structlog.get_logger()

# Slurm takes them one at a time anyway, and each that runs into a limit leaves a row in sacct.
_IMMEDIATE_AT_ONCE = 2


class Failure(Exception):
    def __init__(self, action: Action, error: BridgeError) -> None:
        super().__init__(f"cannot {action}: {error}")
        self.action, self.error = action, error


class Executor:
    def __init__(self, view: View, events: Events) -> None:
        # Told of each action: its family, its seconds, and whether it succeeded.
        self.on_action: Callable[[GangKey, Action, float, bool], None] = lambda *_: None
        self._view, self._events = view, events
        self._vacancy = Vacancy(view.tracker, view.inventory)
        self._immediate = asyncio.Semaphore(_IMMEDIATE_AT_ONCE)
        self._unanswered: set[GangKey] = set()  # a submission may have gone through
        self._maybe_bound: dict[GangKey, list[Pod]] = {}

    def start(self, family: GangKey, plan: list[Action]) -> Awaitable[list[Action]]:
        """Claim the room for any bindings at once; awaiting the result does the rest, or raises `Failure`."""
        unconfirmed = {b.pod.uid: b for a in plan if isinstance(a, actions.Bind) for b in a.bindings}
        for binding in unconfirmed.values():
            self._view.roster.assume(binding)
        self._view.room.promised_devices |= _devices_in(plan)
        return self._run(family, plan, unconfirmed)

    async def settle(self, family: GangKey) -> None:
        """Learn the fate of calls that got no answer, before anything more is decided."""
        view = self._view
        if family in self._unanswered and not view.tracker.error:
            await view.tracker.catch_up()
            self._unanswered.discard(family)
        if pods := self._maybe_bound.get(family):
            paths = (PODS.path(pod.namespace, pod.name) for pod in pods)
            for body in filter(None, await asyncio.gather(*map(view.kube.get, paths))):
                view.cache.pods.put(body)
            for pod in self._maybe_bound.pop(family):
                view.roster.unassume(pod)

    async def _run(
        self, family: GangKey, plan: list[Action], unconfirmed: dict[str, Binding]
    ) -> list[Action]:
        try:
            for action in plan:
                started = time.monotonic()
                try:
                    await self._do(family, action, unconfirmed)
                except BridgeError as error:
                    self.on_action(family, action, time.monotonic() - started, False)
                    raise Failure(action, error) from error
                self.on_action(family, action, time.monotonic() - started, True)
        finally:
            self._view.room.promised_devices -= _devices_in(plan)
            for binding in unconfirmed.values():
                self._view.roster.unassume(binding.pod)
        return plan

    async def _do(self, family: GangKey, action: Action, unconfirmed: dict[str, Binding]) -> None:
        view = self._view
        job_id = action.job.id if hasattr(action, "job") else None
        match action:
            case actions.Submit():
                job_id = await self._submit(family, action)
            case actions.Bind():
                await _all(self._bind(family, binding, unconfirmed) for binding in action.bindings)
            case actions.Stop():
                await _all(self._stop(pod, action) for pod in action.pods)
            case actions.Exclude() | actions.WriteRecord() | actions.Release():
                await self._change_job(action)
            case actions.Hold(namespace, workload, job, why):
                await holds.hold(view.kube, view.cache, namespace, workload, job.id, why)
                self._events.add(namespace, workload.ref, "HeldBySlurm", why, warning=True)
            case actions.Provision(pod, claim, node):
                await volumes.provision(view.kube, view.cache, pod.namespace, claim, node)
            case actions.Reserve(pod, claim, node, devices):
                await claim_writes.reserve(view.kube, view.cache, pod, claim, node, devices)
            case actions.Unreserve(pod, claim):
                await claim_writes.unreserve(view.kube, view.cache, pod, claim)
            case actions.Recount(namespace):
                await self._recount(family, namespace)
            case actions.Crowded(nodes):
                view.room.crowded.update(nodes)
            case actions.Drain(node, why):
                await view.slurm.drain(node, why)
                await view.inventory.load()
            case _:
                assert_never(action)
        log.info(str(action), gang=str(family), job=job_id)

    async def _submit(self, family: GangKey, action: actions.Submit) -> int:
        request = action.request
        if family in self._unanswered:
            raise Unavailable("an earlier submission may have gone through")
        try:
            job_id = await self._allocate(request, action.nodes)
            if job_id is None:
                job_id = await self._view.slurm.submit(request)
                await self._read_new(job_id, request, immediate=False)
        except Unavailable:
            self._unanswered.add(family)
            raise
        return job_id

    async def _allocate(self, request: JobRequest, nodes: tuple[str, ...]) -> int | None:
        if not self._vacancy.is_likely(request, nodes):
            return None
        async with AsyncExitStack() as until_read:
            async with self._immediate:
                if not self._vacancy.is_likely(request, nodes):
                    return None
                until_read.enter_context(self._vacancy.reserving(request))
                job_id = None
                try:
                    job_id = await self._view.slurm.allocate(request)
                finally:
                    if job_id is None:
                        self._vacancy.refused(request)
            if job_id is not None:
                await self._read_new(job_id, request, immediate=True)
            return job_id

    async def _read_new(self, job_id: int, request: JobRequest, *, immediate: bool) -> None:
        try:
            job = await self._view.tracker.read(job_id, tag=request.tag)
        except Refusal as error:  # the job exists, whatever is wrong with reading it
            raise Unavailable(str(error)) from error
        if job:
            self._vacancy.learn(request, job, immediate=immediate)

    async def _bind(self, family: GangKey, binding: Binding, unconfirmed: dict[str, Binding]) -> None:
        pod = binding.pod
        try:
            await pod_writes.bind(self._view.kube, pod, binding.node, binding.stamp)
        except BridgeError as error:
            self._maybe_bound.setdefault(family, []).append(pod)
            if isinstance(error, Unavailable):
                del unconfirmed[pod.uid]  # it may be on the node, so it keeps its room until `settle`
            raise
        del unconfirmed[pod.uid]
        self._events.on_pod(pod, "Scheduled", f"Bound to {binding.node} in Slurm job {binding.stamp.job_id}")

    async def _recount(self, family: GangKey, namespace: str) -> None:
        view = self._view
        before = view.roster.pods(family)
        async for page in view.kube.pages(PODS.path(namespace)):
            for body in page["items"]:
                view.cache.pods.put(body)
        if {(p.uid, p.phase) for p in view.roster.pods(family)} != {(p.uid, p.phase) for p in before}:
            raise Unavailable("its pods have changed")

    async def _stop(self, pod: Pod, stop: actions.Stop) -> None:
        kube = self._view.kube
        if stop.disruption and not pod.disrupted:
            with suppress(ApiError):  # the pod must stop whether or not it can be told why
                await pod_writes.mark_disrupted(kube, pod, stop.reason, stop.why)
        try:
            self._view.cache.pods.put(await pod_writes.delete(kube, pod, stop.grace))
        except ApiError as error:
            if not pod_writes.is_overtaken(error):
                raise
        else:
            self._events.on_pod(pod, stop.reason, stop.why, warning=True)

    async def _change_job(self, action: actions.Exclude | actions.WriteRecord | actions.Release) -> None:
        slurm, tracker = self._view.slurm, self._view.tracker
        job = await tracker.confirm(action.job)
        if job is None:
            return
        if isinstance(action, actions.Exclude):
            await slurm.exclude(job, action.nodes)
            tracker.doubt(job.id)
            return
        if job.state.alive and job.record != action.record:
            await slurm.write_record(job, action.record)
            tracker.recorded(job, action.record)
        if isinstance(action, actions.Release) and action.record.ending:
            await slurm.release(replace(job, record=action.record), action.record.ending)
            tracker.doubt(job.id)
            tracker.poll_soon()


def _devices_in(plan: list[Action]) -> set[DeviceId]:
    return {device for action in plan if isinstance(action, actions.Reserve) for _, device in action.devices}


async def _all(calls: Iterable[Awaitable[None]]) -> None:
    """Let every call finish, then raise the failure that matters most."""
    failures = [
        r for r in await asyncio.gather(*calls, return_exceptions=True) if isinstance(r, BaseException)
    ]
    if failures:
        raise max(failures, key=is_final)


def is_final(error: BaseException) -> bool:
    """Whether Kubernetes has refused a write that would be refused again."""
    return isinstance(error, ApiError) and not pod_writes.is_overtaken(error)
