"""spod's pods end with their job. The service and `sbridge reconcile` both ask here."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bridge.kube import pod_writes
from bridge.kube.client import ApiError, Kube
from bridge.model.errors import Refusal, Unavailable
from bridge.model.job import Job, JobState
from bridge.model.marks import StepMark
from bridge.model.pod import Pod
from bridge.model.room import Room
from bridge.scheduler.view import View
from bridge.spod.steps import Step
from bridge.waiting import all_of

_ACCOUNTING_PATIENCE = 5  # seconds; other jobs' pods wait meanwhile

Run = tuple[int, int]  # a job's id and submit time
Marked = tuple[Pod, StepMark]


@dataclass(frozen=True, slots=True)
class Stray:
    pod: Pod
    job_id: int
    why: str


def run_of(mark: StepMark) -> Run:
    return mark.job, mark.submitted


def strays_among(pods: Iterable[Marked], parents: Mapping[Run, Job], room: Room) -> list[Stray]:
    """The pure decision. A pod whose job is not among `parents` is left alone: unknown is not gone."""
    return [
        Stray(pod, mark.job, f"Slurm job {mark.job} {why}")
        for pod, mark in pods
        if pod.deadline is None
        and (parent := parents.get(run_of(mark)))
        and (why := _why_over(pod, mark, parent, room))
    ]


def _why_over(pod: Pod, mark: StepMark, job: Job, room: Room) -> str | None:
    if job.state is JobState.UNKNOWN:
        return None
    if job.state is JobState.VANISHED:
        return "no longer exists"
    if job.restarts != mark.restarts or job.state is JobState.PENDING:
        return "was requeued"
    if job.state.ended:
        return f"ended as {job.state}"
    if pod.stopped:
        return None  # spod may still want its exit code
    if job.state is JobState.SUSPENDED:
        return "was suspended"
    if mark.nodes and job.allocation and pod.node and room.knows(pod.node):
        node = room.slurm_name(pod.node)
        if all(allotment.node != node for allotment in job.allocation):
            return f"no longer has the node {node}"
    return None


def is_parent(job: Job, mark: StepMark) -> bool:
    """A requeue gives a job a new submit time; a reset of Slurm gives its id to a stranger."""
    return job.submitted == mark.submitted or (job.restarts > mark.restarts and job.user == mark.user)


async def find_parent(view: View, mark: StepMark) -> Job:
    """Ask the controller, and then accounting. VANISHED if neither knows the job."""
    job = await view.tracker.read(mark.job)
    if job and is_parent(job, mark):
        return job
    try:
        async with asyncio.timeout(_ACCOUNTING_PATIENCE):
            history = await view.slurm.accounted(mark.job)
    except Refusal:  # this site keeps no accounts
        history = []
    except (Unavailable, TimeoutError):
        return Job(mark.job, JobState.UNKNOWN, mark.submitted)
    ended = (job for job in history if job.submitted == mark.submitted and job.state.ended)
    return next(ended, Job(mark.job, JobState.VANISHED, mark.submitted))


def believed(parents: Mapping[Run, Job], vanish_limit: int) -> dict[Run, Job]:
    """Many jobs that vanish at once say more about the controller than about the jobs."""
    rest = {run: job for run, job in parents.items() if job.state is not JobState.VANISHED}
    return rest if len(parents) - len(rest) > vanish_limit else dict(parents)


async def find_strays(view: View, *, brake: bool = True) -> list[Stray]:
    """Look once, with no running service. Without `brake`, any number of vanished jobs count as gone."""
    pods = [(pod, mark) for pod in view.cache.pods.values() if (mark := StepMark.among(pod.annotations))]
    marks = {run_of(mark): mark for _, mark in pods}
    parents = {run: await find_parent(view, mark) for run, mark in marks.items()}
    return strays_among(pods, believed(parents, view.settings.vanish_limit) if brake else parents, view.room)


async def stop_stray(kube: Kube, stray: Stray) -> None:
    await _delete(kube, stray.pod)


async def stop_step(kube: Kube, step: Step) -> None:
    await all_of(_delete(kube, task.pod) for task in step.existing if task.pod.deadline is None)


async def _delete(kube: Kube, pod: Pod) -> None:
    try:
        await pod_writes.delete(kube, pod, None)
    except ApiError as error:
        if not pod_writes.is_overtaken(error):
            raise
