from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.model.actions import Bind, Drain, Release, Stop, Submit, WriteRecord
from bridge.model.decide import decide
from bridge.model.group import Group, Workload
from bridge.model.job import JobState
from bridge.model.marks import Ending, Outcome
from bridge.model.pod import Ref
from tests.support.model import NOW, demand, gang, job_for, kinds, only, pod, pods, started, world

OWNER = Ref("batch/v1", "Job", "train", "job-uid")
WHOLE = Group(2, workload=Workload(OWNER, whole=True, suspendable=True))
PAIR, JOB = started(pods(2, demand(gpus=8), owner=OWNER))

RUNNING = {}
SUCCEEDED = {"phase": "Succeeded"}
FAILED = {"phase": "Failed", "exit_code": 3, "finished": 1}
DYING = {"deadline": NOW + 20, "interrupted": True}
DELETED = DYING | {"phase": "Succeeded", "gone": True}


def decided(states, job=JOB, group=WHOLE, *, more=(), **in_world):
    members = [replace(each, **state) for each, state in zip(PAIR, states, strict=False)]
    return decide(gang([*members, *more], group=group), [job], world(*members, **in_world))


def recorded(**fields):
    return replace(JOB, record=replace(JOB.record, **fields))


@pytest.mark.parametrize(
    ("states", "job", "group", "ending"),
    [
        ([SUCCEEDED, SUCCEEDED], JOB, WHOLE, Ending(Outcome.COMPLETED)),
        ([SUCCEEDED], recorded(done=0b10), WHOLE, Ending(Outcome.COMPLETED)),
        ([SUCCEEDED, DELETED], JOB, replace(WHOLE, succeeded=True), Ending(Outcome.COMPLETED)),
        ([SUCCEEDED, FAILED], JOB, WHOLE, Ending(Outcome.FAILED, 3)),
        ([FAILED | {"exit_code": 1, "finished": 2}, FAILED], JOB, WHOLE, Ending(Outcome.FAILED, 3)),
        ([DELETED, DELETED], JOB, WHOLE, Ending(Outcome.CANCELLED)),
        ([SUCCEEDED, DELETED], JOB, WHOLE, Ending(Outcome.CANCELLED)),
        ([], JOB, WHOLE, Ending(Outcome.CANCELLED)),
    ],
)
def test_the_job_ends_as_its_pods_did(states, job, group, ending):
    decision = decided(states, job, group)
    assert kinds(decision) == ["Release"]
    assert only(Release, decision).record.ending == ending


def test_a_failure_that_was_replaced_does_not_fail_the_job():
    retry = replace(PAIR[1], name="retry", uid="retry", created=5, **SUCCEEDED)
    decision = decided([SUCCEEDED, FAILED], more=[retry])
    assert only(Release, decision).record.ending.outcome is Outcome.COMPLETED


@pytest.mark.parametrize(
    ("change", "actions", "reason", "grace"),
    [
        ({"state": JobState.CANCELLED}, ["Hold", "Stop"], "SlurmCancelled", 28),
        ({"state": JobState.TIMEOUT}, ["Hold", "Stop"], "SlurmTimeLimit", 28),
        ({"state": JobState.PREEMPTED}, ["Stop"], "PreemptionByScheduler", 28),
        ({"preempted": True, "end": NOW + 300}, ["Stop"], "PreemptionByScheduler", 300),
        ({"state": JobState.NODE_FAIL}, ["Stop"], "SlurmNodeFailure", 28),
        ({"state": JobState.VANISHED}, ["Stop"], "SlurmJobLost", 28),
        ({"state": JobState.SUSPENDED}, ["WriteRecord", "Stop"], "SlurmSuspended", 28),
        ({"restarts": 1, "submitted": NOW + 9}, ["WriteRecord", "Stop"], "SlurmRequeued", 28),
    ],
)
def test_what_slurm_does_to_the_job_is_done_to_the_whole_gang(change, actions, reason, grace):
    decision = decided([RUNNING, RUNNING], replace(JOB, **change))
    stop = only(Stop, decision)
    assert (kinds(decision), stop.reason, stop.grace, list(stop.pods)) == (actions, reason, grace, PAIR)
    assert stop.disruption == ("Hold" not in actions)


def test_a_cancelled_pod_of_many_leaves_its_owner_alone():
    group = Group(2, workload=Workload(OWNER))
    assert kinds(decided([RUNNING, RUNNING], replace(JOB, state=JobState.CANCELLED), group)) == ["Stop"]


def test_a_long_grace_period_is_shortened_only_when_slurm_ends_the_job():
    slow = DYING | {"deadline": NOW + 600, "grace": 600}
    assert decided([slow, slow]).actions == []
    assert only(Stop, decided([slow, slow], replace(JOB, state=JobState.CANCELLED))).grace == 28


def test_an_ended_placeholder_is_let_go_once_its_pods_have_stopped():
    job = replace(JOB, state=JobState.PREEMPTED, completing=True, external=False)
    assert decided([DELETED, DYING], job).actions == []
    assert kinds(decided([DELETED, DELETED], job)) == ["Release"]


def test_a_vacant_seat_is_timed_from_the_record():
    assert only(WriteRecord, decided([RUNNING])).record.vacant_since == NOW
    assert decided([RUNNING], recorded(vacant_since=NOW - 119)).actions == []
    assert kinds(decided([RUNNING], recorded(vacant_since=NOW - 120))) == ["Recount", "WriteRecord", "Stop"]


def test_a_replacement_that_came_while_the_bridge_was_down_is_still_in_time():
    decision = decided([RUNNING], recorded(vacant_since=1), more=[pod("new", demand(gpus=8))])
    (binding,) = only(Bind, decision).bindings
    assert (binding.node, binding.stamp) == (PAIR[1].node, PAIR[1].stamp)


@pytest.mark.parametrize(
    ("job", "group"), [(recorded(done=0b10), WHOLE), (JOB, replace(WHOLE, done=1)), (JOB, Group(1))]
)
def test_a_member_that_succeeded_or_is_no_longer_needed_is_not_lost(job, group):
    assert decided([RUNNING], job, group).actions == []


def test_a_pod_that_will_not_stop_has_its_node_drained_before_the_job_goes():
    assert decided([DELETED, DYING], now=NOW + 319).actions == []
    decision = decided([DELETED, DYING], now=NOW + 320)
    assert (kinds(decision), only(Drain, decision).node) == (["Drain", "Release"], "n1")


def test_of_two_jobs_the_one_with_the_pods_stays():
    twin = replace(JOB, id=3)
    decision = decide(gang(PAIR), [twin, JOB], world(*PAIR))
    assert (kinds(decision), only(Release, decision).job) == (["Release"], twin)


@pytest.mark.parametrize("forgery", [{"node": "n3"}, {}, {"stamp": None, "node": "n3"}])
def test_a_pod_that_the_allocation_does_not_cover_is_stopped_alone(forgery):
    intruder = replace(PAIR[0], name="intruder", uid="intruder", created=9, **forgery)
    assert only(Stop, decided([RUNNING, RUNNING], more=[intruder])).pods == (intruder,)


def test_a_pod_whose_stamp_was_removed_keeps_its_seat():
    assert decided([RUNNING, {"stamp": None}]).actions == []


def test_a_cancelled_queued_job_stops_only_the_pods_it_was_made_for():
    waiting = gang(pods(2))
    job = job_for(waiting, state=JobState.CANCELLED)
    assert kinds(decide(waiting, [job], world())) == ["Stop"]
    assert kinds(decide(gang(pods(2, prefix="new")), [job], world())) == ["Submit"]
    withdrawn = replace(job, record=replace(job.record, ending=Ending(Outcome.CANCELLED)))
    assert kinds(decide(waiting, [withdrawn], world())) == ["Submit"]


states = st.lists(st.sampled_from([RUNNING, SUCCEEDED, FAILED, DYING, DELETED]), max_size=2)
newcomers = st.integers(0, 3).map(lambda count: pods(count, demand(gpus=8), "new", owner=OWNER))
jobs = st.builds(
    replace,
    st.sampled_from([JOB, recorded(vacant_since=1), recorded(ending=Ending(Outcome.CANCELLED))]),
    state=st.sampled_from(JobState),
    preempted=st.booleans(),
    completing=st.booleans(),
    external=st.booleans(),
    restarts=st.integers(0, 1),
)


@given(states, jobs, newcomers)
def test_unknown_is_not_gone(states, job, more):
    assert decided(states, replace(job, state=JobState.UNKNOWN), more=more).actions == []
    assert decided(states, job, more=more, slurm_error="down").actions == []


@given(states, jobs, newcomers)
def test_an_allocation_is_never_released_under_a_container(states, job, more):
    if RUNNING in states or DYING in states:
        assert "Release" not in kinds(decided(states, job, more=more))


@given(states, jobs, newcomers)
def test_pods_are_bound_only_to_a_sound_job_and_no_gang_gets_a_second(states, job, more):
    actions = decided(states, job, more=more).actions
    if any(isinstance(action, Bind) for action in actions):
        assert (job.state, job.preempted, job.record.ending) == (JobState.RUNNING, False, None)
        assert not any(isinstance(action, Stop | Release) for action in actions)
    if any(isinstance(action, Submit) for action in actions):
        assert job.state.ended
