import asyncio

from bridge.kube.cache import Cache
from bridge.model.job import Part
from bridge.model.marks import GangKey, Record, Tag
from bridge.model.size import Size
from bridge.scheduler.view import View
from tests.simulation.history import SETTINGS, History


async def test_a_job_that_is_newer_than_the_listed_pods_is_not_taken_for_an_orphan():
    history = History(0)
    slurm, cache = history.slurm, Cache(history.kubernetes)

    listed = asyncio.Event()
    cache.nodes.listeners.append(lambda *_: listed.set())

    def add_job(name):
        tag = Tag("here", "queue", GangKey("team", name), 1, "shape", "anchor")
        return slurm.add([Part(1, Size(1, 1))], tag=tag, record=Record(tag))

    async def late_listing():
        await listed.wait()
        add_job("new")
        return await slurm.jobs()

    old = add_job("old")
    view = await View.load(SETTINGS, history.kubernetes, slurm, cache, listing=late_listing())
    assert list(view.tracker.own) == [old.id]
    await view.tracker.catch_up()
    assert len(view.tracker.own) == 2
