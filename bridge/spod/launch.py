"""Starting a step. It is safe to repeat: each pod's name is fixed by the job, the step and the rank."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from weakref import WeakValueDictionary

from hostlist import expand_hostlist

from bridge.kube.client import ApiError
from bridge.kube.demands import amounts, demand_of
from bridge.kube.kinds import PODS, Json
from bridge.model import access, units
from bridge.model.errors import Refusal, Unavailable
from bridge.model.job import Job, JobState
from bridge.model.marks import StepMark
from bridge.model.options import parse_options, stated
from bridge.model.queue import QueueSpec
from bridge.model.resources import charge
from bridge.model.size import Size
from bridge.scheduler.view import View
from bridge.spod import layout
from bridge.spod.cleanup import stop_step
from bridge.spod.errors import Busy, Forbidden
from bridge.spod.manifests import Blueprint
from bridge.spod.request import StepRequest
from bridge.spod.steps import StepKey, Steps
from bridge.spod.template import Template, template_of
from bridge.waiting import all_of


class Launcher:
    def __init__(self, view: View, steps: Steps) -> None:
        self._view, self._steps = view, steps
        self._turns: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    async def launch(self, user: str, job_id: int, step: str, request: StepRequest) -> tuple[StepKey, int]:
        """Returns the step and the number of its tasks, once all their pods exist."""
        view = self._view
        if error := self._steps.store.error or view.cache.pods.error:
            raise Unavailable(f"the bridge cannot see pods: {error}")
        job = await self._own_running_job(user, job_id)
        queue = self._queue_for(job, request)
        assert queue.spod
        template = await asyncio.to_thread(template_of, request, queue.spod)
        request = _sized_by(template, request)
        key = StepKey(user, queue.spod.namespace, job_id, step)
        async with self._turns.setdefault(job_id, asyncio.Lock()):
            begun = known.tasks if (known := self._steps.get(key)) else {}
            used = self._used(job)
            if request.queue:
                default_memory = charge((), units.quantity(queue.default_memory)).memory
                seats = layout.separate(request, queue.partition, view.room, default_memory)
                nodes = [node.name for node in view.room.partitions.get(queue.partition, ())]
            else:
                chosen = next((expand_hostlist(task.mark.nodes) for task in begun.values()), ())
                seats = layout.within(request, job, used, view.room, chosen)
                nodes = [seat.node for seat in seats if seat.node]
            site = (view.room, nodes, view.site.kill_wait, view.settings.scheduler_names[0])
            pods = Blueprint(step, job, request, template, queue.spod, seats, *site).pods()
            missing = {rank: pod for rank, pod in enumerate(pods) if rank not in begun}
            if sample := next(iter(missing.values()), None):
                if request.queue:
                    self._check_grant(sample["metadata"]["annotations"], key.namespace)
                else:
                    demand = demand_of(sample["spec"], key.namespace)
                    layout.check_room([seats[rank] for rank in missing], demand, job, used, view.room)
                await self._create_all(key, missing.values())
        return key, len(seats)

    async def _own_running_job(self, user: str, job_id: int) -> Job:
        tracker = self._view.tracker
        if access.is_superuser(user, self._view.settings.slurm_user):
            raise Forbidden(f"no pod runs as {user}")
        job = await tracker.read(job_id)
        if job is None or job.user != user:
            raise Forbidden(f"{user} has no job {job_id}")
        if job.id in tracker.own or job.record:
            raise Forbidden(f"job {job_id} holds the allocation of other pods")
        if job.state is not JobState.RUNNING:
            raise Forbidden(f"job {job_id} is {job.state}, not RUNNING")
        if not job.uid or job.gid is None:
            raise Forbidden(f"job {job_id} runs as root, or Slurm does not give its uid and gid")
        if job.configuring:
            raise Busy(f"job {job_id} is configuring its nodes")
        return job

    def _queue_for(self, job: Job, request: StepRequest) -> QueueSpec:
        queues = self._view.cache.queues_by_name
        open_to_job = {
            name: spec
            for name, spec in sorted(queues.items())
            if isinstance(spec, QueueSpec) and spec.spod and spec.account.lower() == job.account.lower()
        }
        if request.queue is None:
            if request.qos or request.time:
                raise Refusal("--qos and --time need --queue")
            for spec in open_to_job.values():
                if spec.partition == job.partition:
                    return spec
            raise Forbidden(
                f"no SlurmQueue with a spod section has the account {job.account} and the partition "
                f"{job.partition}; ask an admin"
            )
        name = request.queue.strip().lower()
        if not (named := open_to_job.get(name)) or not named.spod:
            raise Forbidden(
                f"{name} is not a SlurmQueue with a spod section and the account {job.account}; "
                f"such queues: {', '.join(open_to_job) or 'none'}"
            )
        if not access.charges_callers(named, named.spod.namespace, queues):
            raise Forbidden(
                f"SlurmQueue {name} cannot charge you, since its spod namespace {named.spod.namespace} is "
                "in a queue's namespaces, where tenants could pose as you; ask an admin"
            )
        return named

    def _check_grant(self, annotations: Json, namespace: str) -> None:
        queues, slurm_user = self._view.cache.queues_by_name, self._view.settings.slurm_user
        options = parse_options(stated(annotations))
        access.grant(options, namespace, "default", queues, slurm_user, StepMark.among(annotations))

    def _used(self, job: Job) -> dict[str, Size]:
        queues = self._view.cache.queues_by_name.values()
        trusted = {spec.spod.namespace for spec in queues if isinstance(spec, QueueSpec) and spec.spod}
        used: defaultdict[str, Size] = defaultdict(Size)
        for step in self._steps.of_job(job.id):
            for task in step.existing if step.key.namespace in trusted else ():
                if task.mark.nodes and task.pod.node and not task.pod.stopped:
                    used[self._view.room.slurm_name(task.pod.node)] += layout.taken_by(task.mark)
        return used

    async def _create_all(self, key: StepKey, pods: Iterable[Json]) -> None:
        try:
            await all_of(self._create(key.namespace, pod) for pod in pods)
        except ApiError as error:
            if step := self._steps.get(key):
                with suppress(Unavailable):  # then the keeper stops them, when their lease ends
                    await stop_step(self._view.kube, step)
            raise Refusal(f"Kubernetes refused the pod: {error}") from None

    async def _create(self, namespace: str, pod: Json) -> None:
        kube = self._view.kube
        try:
            body = await kube.create(PODS.path(namespace), pod)
        except ApiError as error:
            if error.status != 409:
                raise
            body = await kube.call("GET", PODS.path(namespace, pod["metadata"]["name"]))
        self._steps.store.put(body)
        self._view.cache.pods.put(body)


def _sized_by(template: Template, request: StepRequest) -> StepRequest:
    """The template's resources stand in for the options that were not given."""
    resources = template.spec.containers[0].resources
    asked = amounts(resources.requests | resources.limits)
    size = charge(tuple(asked.items()))
    sizes = {
        "cpus_per_task": size.cpus if "cpu" in asked else None,
        "mem_per_task": size.memory if "memory" in asked else None,
        "gpus_per_task": size.gpus if asked.keys() - {"cpu", "memory"} else None,
    }
    return request.model_copy(update={name: n for name, n in sizes.items() if getattr(request, name) is None})
