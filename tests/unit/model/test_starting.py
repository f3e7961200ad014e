from dataclasses import replace

import pytest

from bridge.model.actions import Bind, Exclude, Release, Submit
from bridge.model.decide import decide
from bridge.model.demand import Taint
from bridge.model.elastic import split
from bridge.model.gang import Setback
from bridge.model.group import Group, Stage
from bridge.model.job import JobState, Sharing
from bridge.model.marks import Outcome
from bridge.model.options import UNLIMITED
from bridge.model.pod import Ref
from bridge.model.report import Cause, Wait
from bridge.model.size import Size
from tests.support.model import (
    KEY,
    NOW,
    bound,
    demand,
    gang,
    job_for,
    kinds,
    node,
    only,
    pod,
    pods,
    started,
    world,
)

OWNER = Ref("batch/v1", "Job", "train", "job-uid")


def request_for(waiting, in_world=None):
    return only(Submit, decide(waiting, [], in_world or world())).request


@pytest.mark.parametrize(
    ("waiting", "cause", "words"),
    [
        (gang(pods(1), 2), Cause.MEMBERS, "1 of 2 members"),
        (gang([pod("a"), pod("b", gates=("kueue",))]), Cause.MEMBERS, "not counting 1 gated"),
        (gang([pod("a"), pod("b", deadline=NOW)]), Cause.MEMBERS, "1 of 2"),
        (gang([pod("a"), pod("old", node="n0", phase="Succeeded")]), Cause.MEMBERS, "1 of 2"),
        (gang(pods(2), group=Group(2, {"chief": 1})), Cause.MEMBERS, "role chief lacks 1"),
        (gang(pods(1), group=Group(missing="no PodGroup")), Cause.MEMBERS, "no PodGroup"),
        (gang(pods(1, gates=("kueue",))), Cause.GATED, "kueue"),
        (gang(pods(1), held="on hold"), Cause.HELD, "on hold"),
        (gang(pods(1, demand(unsupported="no such luck"))), Cause.REFUSED, "no such luck"),
        (gang([pod(q, annotations={"sbridge.dev/nice": q}) for q in "12"]), Cause.REFUSED, "disagree"),
        (gang(pods(5, demand(gpus=8))), Cause.PLACEMENT, "can take 4 of 5"),
        (gang(pods(1), setback=Setback(Wait(Cause.SLURM_REFUSED, "no"), NOW + 1)), Cause.SLURM_REFUSED, "no"),
    ],
)
def test_nothing_is_asked_of_slurm_while_something_is_in_the_way(waiting, cause, words):
    decision = decide(waiting, [], world())
    assert (decision.actions, decision.wait.cause) == ([], cause)
    assert words in decision.wait.message


def test_members_that_succeeded_for_the_same_owner_count():
    members = [pod("a", owner=OWNER), pod("b", owner=OWNER, node="n0", phase="Succeeded")]
    assert request_for(gang(members)).parts[0].tasks == 1


@pytest.mark.parametrize(
    ("needs", "size"),
    [
        (demand(cpus=0, memory=0), Size(1, 256)),
        (demand(cpus=0.1), Size(1, 100)),
        (demand(cpus=2.5, gpus=2), Size(3, 100, (("gpu", 2),))),
    ],
)
def test_a_task_is_a_pods_request_rounded_up(needs, size):
    assert request_for(gang(pods(3, needs))).parts[0].size == size


@pytest.mark.parametrize(
    ("external", "gpus", "exclusive", "sharing"),
    [
        (True, 1, "false", Sharing.SHARED),
        (False, 0, "false", Sharing.SHARED),
        (False, 1, "false", Sharing.PODS_ONLY),
        (True, 0, "true", Sharing.EXCLUSIVE),
    ],
)
def test_the_nodes_choose_the_holder_and_gpus_share_with_no_batch_job(external, gpus, exclusive, sharing):
    members = pods(1, demand(gpus=gpus), annotations={"sbridge.dev/exclusive": exclusive})
    request = request_for(gang(members), world(external=external))
    assert (request.external, request.sharing) == (external, sharing)


@pytest.mark.parametrize(
    ("stated", "deadline", "limit"),
    [(None, None, None), (None, 61, 2), ("2h", 61, 120), ("unlimited", None, UNLIMITED)],
)
def test_time_limit(stated, deadline, limit):
    annotations = {"sbridge.dev/time-limit": stated} if stated else {}
    assert request_for(gang(pods(1, annotations=annotations, active_deadline=deadline))).time_limit == limit


def test_the_shape_digest_is_stable_so_that_an_upgrade_keeps_queued_jobs():
    members = pods(2, demand(gpus=1), annotations={"sbridge.dev/qos": "high"})
    assert request_for(gang(members)).tag.shape == "afce3ea3"


def test_a_queued_job_has_its_exclusions_updated_in_place():
    waiting = gang(pods(1))
    job = job_for(waiting, state=JobState.PENDING, reason="Priority", start=NOW)
    tainted = world(nodes=[node("n0", taints=(Taint("k", "", "NoSchedule"),)), node("n1")])
    decision = decide(waiting, [job], tainted)
    assert only(Exclude, decision).nodes == (frozenset(["n0"]),)
    assert decision.wait.message == "Slurm job 7 is pending: Priority; expected start 1970-01-12 13:46 UTC"


@pytest.mark.parametrize("state", [JobState.PENDING, JobState.RUNNING])
@pytest.mark.parametrize(
    "changed",
    [
        gang(pods(2), 3),
        gang(pods(3)),
        gang(pods(2, demand(cpus=2))),
        gang(pods(2, prefix="new")),
        gang([], 2),
    ],
    ids=["minimum", "members", "size", "namesakes", "deleted"],
)
def test_a_job_that_no_longer_matches_its_gang_is_withdrawn(changed, state):
    decision = decide(changed, [job_for(gang(pods(2)), state=state)], world())
    assert kinds(decision) == ["Release"]
    assert only(Release, decision).record.ending.outcome is Outcome.CANCELLED


def test_nothing_is_bound_while_the_job_is_configuring():
    waiting = gang(pods(1))
    assert decide(waiting, [job_for(waiting, configuring=True)], world()).actions == []


@pytest.mark.parametrize("needs", [demand(gpus=8), demand(cpus=40)], ids=["gpus", "cpus"])
def test_a_successor_waits_on_every_node_for_the_last_dying_pod(needs):
    (_, dying), _ = started(pods(2, needs, "victim"))
    successor = gang(pods(2, needs))
    job = job_for(successor, id=8)
    decision = decide(successor, [job], world(replace(dying, deadline=NOW + 30), now=NOW + 20))
    assert (decision.actions, decision.wait.cause) == ([], Cause.OCCUPIED)
    assert kinds(decide(successor, [job], world(replace(dying, deadline=NOW, phase="Failed")))) == ["Bind"]


def test_a_dying_pod_that_requested_nothing_still_holds_its_cpu():
    victims, _ = started(pods(64, demand(cpus=0, memory=0), "victim"))
    successor = gang(pods(1))
    dying = [replace(victim, deadline=NOW + 30) for victim in victims]
    assert decide(successor, [job_for(successor, id=8)], world(*dying)).wait.cause is Cause.OCCUPIED


def test_an_allocation_that_the_kubelet_cannot_honour_is_given_back():
    waiting = gang(pods(1, demand(cpus=60)))
    job, squatter = job_for(waiting), pod("daemon", demand(cpus=10), node="n0")
    assert decide(waiting, [job], world(squatter)).actions == []
    assert kinds(decide(waiting, [job], world(squatter, now=NOW + 10))) == ["Crowded", "Release"]
    assert request_for(waiting, world(squatter)).parts[0].excluded == {"n0"}


def test_a_half_bound_gang_is_completed_where_it_was_going():
    members = pods(12, demand(gpus=1))
    placed, job = started(members)
    rest = bound(decide(gang([*placed[:5], *members[5:]]), [job], world(*placed[:5])))
    assert rest == placed[5:]


def test_a_half_bound_gang_is_completed_though_its_first_members_have_already_succeeded():
    members = pods(3)
    placed, job = started(members)
    quick = replace(placed[0], phase="Succeeded")
    assert bound(decide(gang([quick, *members[1:]]), [job], world())) == placed[1:]
    namesakes = pods(3, prefix="new")  # more than it has seats for, so a new gang
    assert kinds(decide(gang([quick, *namesakes], 3), [job], world())) == ["Release"]


def test_a_staged_gang_allocates_for_its_declared_shape_and_binds_as_pods_come():
    shape = {"group": Group(3, stages=(Stage("worker", 2, demand(gpus=8)),)), "roles": {"w": "worker"}}
    (leader,), job = started([pod("leader", demand(gpus=8))], **shape)
    assert len(job.allocation) == 3
    decision = decide(gang([leader, pod("w0", demand(gpus=8))], **shape), [job], world(leader))
    assert [binding.node for binding in only(Bind, decision).bindings] == ["n1"]

    lonely = gang([leader], **shape)
    job = replace(job, record=replace(job.record, vacant_since=NOW))
    assert decide(lonely, [job], world(leader, now=NOW + 899)).actions == []
    assert kinds(decide(lonely, [job], world(leader, now=NOW + 900))) == ["Recount", "WriteRecord", "Stop"]


def test_members_beyond_the_minimum_wait_for_the_core_and_then_stand_alone():
    members = pods(3)
    assert len(split(gang(members, 2), [], world().room)) == 1
    core, job = started(members, minimum=2)
    (kept, _), (extra, jobs) = split(gang([*core, members[2]], 2), [(KEY, job)], world(*core).room)
    assert (kept.waiting, extra.key.name, jobs) == ([], "group/train+p2", [])
    assert request_for(extra).tag.members == 1

    (kept, _), *extras = split(gang([core[0], members[2]], 2), [(KEY, job)], world(core[0]).room)
    assert ([member.pod.name for member in kept.waiting], extras) == (["p2"], [])


@pytest.mark.parametrize(
    "change",
    [{"state": JobState.UNKNOWN, "tag": None, "record": None}, {"user": ""}],
    ids=["unknown", "no-user"],
)
def test_a_replacement_is_not_taken_for_an_elastic_member_when_slurm_says_little(change):
    (first, _), job = started(pods(2))
    assert len(split(gang([first, pod("new")]), [(KEY, replace(job, **change))], world(first).room)) == 1
