"""What counts as drift, and what the reconciler does with two looks that differ."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from bridge.admin import reconcile
from bridge.admin.drift import Kind, drift_of, mending
from bridge.admin.scope import Scope
from bridge.admin.snapshot import Standing
from bridge.model.decide import decide, report_on
from bridge.model.job import JobState
from tests.support.model import NOW, demand, gang, job_for, node, pod, pods, started, world


def standing(members, jobs, in_world, minimum=None):
    whole = gang(members, minimum)
    decision = decide(whole, jobs, in_world)
    return Standing(whole, decision, report_on(whole, decision))


def drift(members, jobs, minimum=None, **fields):
    in_world = world(*(member for member in members if member.node), **fields)
    return drift_of(standing(members, jobs, in_world, minimum), in_world)


def kinds(*arguments, **fields):
    return [one.kind for one in drift(*arguments, **fields)]


def test_a_running_gang_is_in_step_even_with_its_record_unwritten():
    members, job = started(pods(2))
    assert kinds(members, [job]) == kinds(members, [replace(job, record=None)], now=NOW + 600) == []


def test_only_the_service_submits():
    assert kinds(pods(2), []) == []
    waiting = standing(pods(2), [], world())
    assert waiting.awaits_service and mending(waiting) == []


@pytest.mark.parametrize("state", [JobState.PENDING, JobState.RUNNING])
def test_a_job_with_no_pods_is_an_orphan_at_any_age(state):
    assert kinds([], [job_for(gang(pods(2)), state=state)]) == [Kind.ORPHAN]


@pytest.mark.parametrize("state", [JobState.CANCELLED, JobState.VANISHED, JobState.PREEMPTED])
def test_pods_that_outlive_their_job(state):
    members, job = started(pods(2))
    (found,) = drift(members, [replace(job, state=state)])
    assert (found.kind, found.job, found.fix) == (Kind.NO_JOB, job.id, "stop pods p0, p1")


def test_a_queued_job_that_no_longer_fits_its_gang():
    job = job_for(gang(pods(2)), state=JobState.PENDING)
    assert kinds(pods(1), [job], 2) == [Kind.UNUSABLE]


def test_a_job_that_nobody_can_confirm_is_reported_and_left_alone():
    members, job = started(pods(1))
    (found,) = drift(members, [replace(job, state=JobState.UNKNOWN)])
    assert (found.kind, found.mendable) == (Kind.UNCONFIRMED, False)


def test_a_second_job_is_the_duplicate_whether_or_not_it_has_a_pod():
    (first, second), job = started(pods(2))
    other = replace(job, id=8)
    assert [(one.kind, one.job) for one in drift([first, second], [job, other])] == [(Kind.DUPLICATE, 8)]
    split = [first, replace(second, stamp=replace(second.stamp, job_id=8))]
    assert (Kind.DUPLICATE, 8) in [(one.kind, one.job) for one in drift(split, [job, other])]


def test_gangs_that_are_not_or_only_half_bound():
    members, job = started(pods(2))
    assert kinds(pods(2), [job]) == [Kind.UNBOUND]
    assert kinds([members[0], pod("p1")], [job]) == [Kind.HALF_BOUND]


def test_an_empty_seat_is_drift_until_its_wait_has_begun_and_again_once_that_is_over():
    members, job = started(pods(2))
    assert kinds(members[:1], [job], 2) == [Kind.HALF_BOUND]
    job = replace(job, record=replace(job.record, vacant_since=NOW))
    assert kinds(members[:1], [job], 2, now=NOW + 60) == []
    assert [one.fix for one in drift(members[:1], [job], 2, now=NOW + 600)] == ["stop pod p0"]


def test_pods_outside_their_allocation():
    (member,), job = started(pods(1))
    assert kinds([replace(member, node="n3")], [job]) == [Kind.WRONG_NODE]
    assert kinds([replace(member, demand=demand(cpus=2))], [job]) == [Kind.OVERSIZED]


def test_a_pod_that_will_not_stop():
    (member,), job = started(pods(1))
    deleted, dead = [replace(member, deadline=NOW - 1)], [node("n0", ready=False)]
    assert kinds(deleted, [job]) == []
    assert [(one.kind, one.mendable) for one in drift(deleted, [job], nodes=dead)] == [(Kind.STUCK, False)]
    assert [(one.kind, one.mendable) for one in drift(deleted, [job], now=NOW + 600)] == [(Kind.STUCK, True)]


@pytest.fixture
def looking_at(monkeypatch):
    """A reconciler whose successive looks each show one gang's pods and job."""

    async def standings(view, _scope):
        return [standing(view.members, [view.job], world(*view.members))]

    def reconciler(*looks):
        remaining = iter(looks)

        async def load():
            members, job = next(remaining)
            return SimpleNamespace(
                world=world, cache=SimpleNamespace(pods={}), room=None, members=members, job=job
            )

        return reconcile.Reconciler(load, Scope("team"))

    monkeypatch.setattr(reconcile, "standings", standings)
    monkeypatch.setattr(reconcile, "_PAUSE", 0)
    return reconciler


async def test_a_job_read_just_before_its_pods_were_bound_is_not_drift(looking_at):
    members, job = started(pods(2))
    stale = replace(job, state=JobState.PENDING)
    assert kinds(members, [stale]) == [Kind.NO_JOB]
    assert (await looking_at((members, stale), (members, job)).run(apply=True)).findings == []


async def test_drift_that_changes_between_two_looks_gets_a_third(looking_at):
    members, job = started(pods(2))
    ended = replace(job, state=JobState.CANCELLED)
    looks = (members, ended), (members[:1], ended), (members[:1], ended)
    (finding,) = (await looking_at(*looks).run(apply=False)).findings
    assert finding.drift.fix == "stop pod p0"
