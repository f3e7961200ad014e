"""What spod can do with a step that it has started."""

import asyncio
import time
from contextlib import AbstractAsyncContextManager
from hashlib import blake2b

import aiohttp
import orjson

from bridge.backoff import backoff
from bridge.kube.client import ApiError, Kube
from bridge.kube.kinds import CONFIG_MAPS, EVENTS, PODS, Json
from bridge.kube.pod_writes import is_overtaken
from bridge.model import names
from bridge.model.errors import BridgeError, Refusal
from bridge.model.report import Cause
from bridge.scheduler.reports import Reports
from bridge.scheduler.view import View
from bridge.spod.errors import Missing
from bridge.spod.manifests import ADDRESS_KEY, step_name
from bridge.spod.steps import Step
from bridge.spod.tasks import Task
from bridge.waiting import all_of

SIGNALS = ("HUP", "INT", "QUIT", "USR1", "USR2")  # TERM is sent by deleting the pod
_LONGEST_WAIT = 10
_LOOK_AGAIN = 1
_SLOW_START = 3  # seconds
_SETTLE_PER_TASK = 0.0005  # so that a large step is not described again for each pod that changes
_NUDGE = f"spod.{names.PREFIX}nudge"
_NEVER_MOUNTS = ("not found", "hostPath type check failed")
_STREAM = aiohttp.ClientTimeout(total=None, connect=10)


class Running:
    def __init__(self, view: View, reports: Reports) -> None:
        self._view, self._kube, self._reports = view, view.kube, reports

    async def status(self, step: Step, seen: str) -> Json:
        """Each task's state, once it is not the one that `seen` names, or after a while."""
        deadline = time.monotonic() + min(_LONGEST_WAIT, self._view.settings.spod_lease / 3)
        while True:
            step.silence = 0
            await self._introduce(step)
            tasks = {str(rank): task.status(time.time()) for rank, task in step.tasks.items()}
            if stuck := next(filter(_has_yet_to_start, step.existing), None):
                tasks[str(stuck.mark.rank)] |= await self._obstacle(stuck)
            version = blake2b(orjson.dumps(tasks), digest_size=8).hexdigest()
            if version != seen or time.monotonic() >= deadline:
                return {"version": version, "tasks": tasks}
            await step.change(min(_LOOK_AGAIN, deadline - time.monotonic()))
            await asyncio.sleep(_SETTLE_PER_TASK * len(tasks))

    async def signal(self, step: Step, name: str) -> dict[str, str]:
        """Signal every process of each task. Returns why not, by rank, for those that were not reached."""
        if name not in SIGNALS:
            raise Refusal(f"only {', '.join(SIGNALS)} can be forwarded")

        async def send(task: Task) -> str | None:
            if not task.started:
                return "it has not started"
            path = PODS.path(task.pod.namespace, task.pod.name, "exec")
            return await self._kube.execute(path, task.container, "sh", "-c", f"kill -{name} -1")

        tasks = [task for task in step.existing if task.exit_code is None and not task.pod.stopped]
        outcomes = await asyncio.gather(*map(send, tasks))
        return {str(task.mark.rank): why for task, why in zip(tasks, outcomes, strict=True) if why}

    def log(
        self, step: Step, rank: int, since: str | None, *, follow: bool
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """The kubelet's own stream, with its time on each line, by which spod resumes it."""
        task = step.tasks.get(rank)
        if not task or task.pod.gone:
            raise Missing(f"task {rank} has no pod")
        params = {"container": task.container, "timestamps": "true", "follow": str(follow).lower()}
        params |= {"sinceTime": since} if since else {}
        path = PODS.path(task.pod.namespace, task.pod.name, "log")
        return self._kube.open("GET", path, params=params, accept="*/*", timeout=_STREAM)

    async def _introduce(self, step: Step) -> None:
        """Give rank 0's address to the tasks that wait for it."""
        first = step.tasks.get(0)
        waiting = [task for task in step.existing if task.awaits_address and _has_yet_to_start(task)]
        if not waiting or not first or time.monotonic() < step.next_nudge:
            return
        if not first.address and first.exit_code is None:
            return
        if not step.nudges:
            await _publish_address(self._kube, first)
        step.nudges += 1
        step.next_nudge = time.monotonic() + backoff(step.nudges, first=1, longest=60)
        # Any change to a pod makes its kubelet try again now, instead of in ten seconds.
        nudge = {"metadata": {"annotations": {_NUDGE: str(time.time())}}}
        try:
            await all_of(self._kube.patch(PODS.path(t.pod.namespace, t.pod.name), nudge) for t in waiting)
        except ApiError as error:
            if not is_overtaken(error):
                raise

    async def _obstacle(self, task: Task) -> Json:
        """What the pod itself does not show of why it has not started."""
        pod = task.pod
        if not pod.node:
            gang = self._view.roster.family_of_pod(pod.uid)
            wait = report.wait if gang and (report := self._reports.items.get(gang)) else None
            final = wait and wait.cause in (Cause.REFUSED, Cause.SLURM_REFUSED)
            return {"failure": wait.message} if wait and final else {}
        if time.time() < pod.created + _SLOW_START:
            return {}
        params = {"fieldSelector": f"involvedObject.uid={pod.uid},type=Warning"}
        try:
            events = (await self._kube.call("GET", EVENTS.path(pod.namespace), params=params))["items"]
        except BridgeError:
            return {}
        for event in events:
            if event["reason"] == "FailedMount" and any(words in event["message"] for words in _NEVER_MOUNTS):
                return {"failure": event["message"]}
        slow = [event["message"] for event in events if event["reason"] not in ("Failed", "FailedScheduling")]
        return {"waiting": slow[-1]} if slow else {}


def _has_yet_to_start(task: Task) -> bool:
    return task.pod.live and not task.started and not task.failure


async def _publish_address(kube: Kube, first: Task) -> None:
    pod = first.pod
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
    metadata = {"name": step_name(first.mark.job, first.mark.step), "ownerReferences": [owner]}
    try:
        body = {"metadata": metadata, "data": {ADDRESS_KEY: first.address}}
        await kube.create(CONFIG_MAPS.path(pod.namespace), body)
    except ApiError as error:
        if error.status != 409:
            raise
