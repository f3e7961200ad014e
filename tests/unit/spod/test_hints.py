import asyncio
from types import SimpleNamespace

from bridge.model.job import Job, JobState
from bridge.spod.hooks import Hooks


async def calls_after(job_ids):
    calls = []
    tracker = SimpleNamespace(
        own={number: Job(number, JobState.RUNNING, 1) for number in range(1000)},
        hint=calls.append,
        poll_soon=lambda: calls.append("poll"),
    )
    hooks = Hooks(SimpleNamespace(tracker=tracker))
    for job_id in job_ids:
        hooks.notify(job_id)
    running = asyncio.create_task(hooks.run())
    await asyncio.sleep(0.2)
    running.cancel()
    return calls


async def test_a_hint_reads_one_job_and_a_flood_costs_one_poll():
    assert await calls_after([5] * 100) == [5]
    assert await calls_after(range(100_000)) == [0, 1, "poll"]
