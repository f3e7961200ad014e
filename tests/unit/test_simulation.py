"""A few seeded histories. `python -m tests.simulation 1 1000` is the long mode."""

import pytest

from bridge.model import attempt, ending
from bridge.model.job import JobState
from tests.simulation.history import play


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
