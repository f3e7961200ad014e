"""A few seeded histories. `python -m tests.simulation 1 1000` is the long mode."""

import asyncio
import time

import pytest

from bridge.model import attempt, ending
from bridge.model.errors import Unavailable
from bridge.model.job import JobState
from tests.simulation.clock import run_in_virtual_time
from tests.simulation.history import TICK, History, play
from tests.support import gang


@pytest.mark.parametrize("seed", range(8))
def test_the_four_promises_hold_and_everything_settles(seed):
    history = play(seed)
    assert history.referee.violations == []
    assert history.counts["crash"] and history.counts["finish"]


def test_the_referee_notices_an_allocation_that_is_given_back_early(monkeypatch):
    monkeypatch.setattr(ending, "holding", lambda attempt, _world: attempt.live)
    assert any("released under a running container" in v for v in play(0).referee.violations)


def test_the_referee_notices_healthy_pods_being_stopped(monkeypatch):
    over = property(lambda self: self.job.state is not JobState.PENDING and bool(self.members))
    monkeypatch.setattr(attempt.Attempt, "over", over)
    assert any("healthy pod" in violation for violation in play(0, seconds=20).referee.violations)


def test_a_binding_whose_reply_is_lost_keeps_its_room(monkeypatch):
    history = History(0, nodes=1)
    kubernetes, slurm, create = history.kubernetes, history.slurm, history.kubernetes.create

    async def lose_the_reply_to_a_binding(path, body):
        if not path.endswith("/binding"):
            return await create(path, body)
        kubernetes.stalled_until = time.time() + 60
        await create(path, body)
        raise Unavailable("no answer")

    async def no_answer(_path):
        raise Unavailable("no answer")

    async def submit(*names):
        for name in names:
            history.create("physics", *gang(name, 1, "physics", gpus=4))
        for _ in range(10):
            await asyncio.sleep(TICK)
            slurm.tick()

    async def run():
        history.start_bridge()
        await submit("dying")
        history.scancel()  # its pod holds half the node, all of which Slurm now hands out
        monkeypatch.setattr(kubernetes, "create", lose_the_reply_to_a_binding)
        monkeypatch.setattr(kubernetes, "get", no_answer)
        await submit("one", "other")
        history.start_bridge(delay=10**6)

    run_in_virtual_time(run())
    assert [job.state for job in slurm.known.values()].count(JobState.RUNNING) == 2
    assert sum("nodeName" in pod["spec"] for pod in kubernetes.pods.values()) == 2
    assert history.referee.violations == []
