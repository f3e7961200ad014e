"""Requests, and waiting without stopping the client's own tasks."""

import asyncio

from bridge.model.job import JobRequest, JobState, Part
from bridge.model.marks import Ending, GangKey, Outcome, Tag
from bridge.model.size import Size, gres_of
from tests.support import eventually

TAG = Tag("k8s", "physics", GangKey("team", "train"), 2, "shape", "anchor")
COMPLETED, FAILED, CANCELLED = Ending(Outcome.COMPLETED), Ending(Outcome.FAILED, 3), Ending(Outcome.CANCELLED)


def part(tasks=1, cpus=1, memory=100, gpus=0, max_per_node=None, excluded=()):
    return Part(tasks, Size(cpus, memory, gres_of({"gpu": gpus})), max_per_node, frozenset(excluded))


def placeholder(*parts, **options):
    defaults = {"name": "train", "user": "alice", "account": "phys", "partition": "cpu", "external": False}
    return JobRequest(TAG, parts=parts or (part(),), **defaults | options)


def external(*parts, **options):
    return placeholder(*parts, **{"partition": "gpu", "external": True} | options)


async def soon(probe, *equals, **options):
    return await asyncio.to_thread(eventually, probe, *equals, **options)


async def job_when(slurm, job_id, condition):
    async with asyncio.timeout(20):
        while not condition(job := await slurm.job(job_id)):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return job


async def running(slurm, request):
    job_id = await slurm.allocate(request) or await slurm.submit(request)
    return await job_when(slurm, job_id, lambda job: job.state is JobState.RUNNING and not job.configuring)


async def gone(slurm, job):
    return await job_when(slurm, job.id, lambda job: job.state.ended and not job.completing)


async def outcome(cluster, job):
    """The state and exit code in sacct, once it has them."""

    def final():
        row = cluster.sacct(job.id)
        assert row["State"] not in ("PENDING", "RUNNING", "SUSPENDED")
        return row["State"].split()[0], row["ExitCode"]

    return await soon(final)


def sizes(job):
    return [(share.size.cpus, share.size.memory, share.size.gpus) for share in job.allocation]
