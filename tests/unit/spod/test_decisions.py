from dataclasses import replace

import pytest

from bridge.model import access, names
from bridge.model.errors import Refusal
from bridge.model.job import Allotment, Job, JobState
from bridge.model.marks import GangKey, Stamp, StepMark, Tag
from bridge.model.node import Node
from bridge.model.options import Options
from bridge.model.pod import Pod
from bridge.model.queue import QueueSpec
from bridge.model.room import Room
from bridge.model.size import Size
from bridge.spod.cleanup import believed, strays_among
from bridge.spod.hooks import lingering

MARK = StepMark("alice", "0a", "a", 7, 100, 0, 0, 1, 1, 100, 0)
POD = Pod("jobs", "spod-7", "uid", node="a", annotations={names.SPOD_STEP: str(MARK)})
PARENT = Job(7, JobState.RUNNING, 100, user="alice", allocation=(Allotment("a", Size(1)),))
QUEUE = QueueSpec(user="service", account="phys", partition="p", spod={"namespace": "jobs"})


def why(parent, pod=POD):
    room = Room()
    room.update_node(None, Node("a"))
    return [stray.why for stray in strays_among([(pod, MARK)], {(7, 100): parent} if parent else {}, room)]


@pytest.mark.parametrize("parent", [PARENT, None, replace(PARENT, state=JobState.UNKNOWN)])
def test_a_pod_stays_unless_its_job_is_known_to_be_over(parent):
    assert why(parent) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"state": JobState.NODE_FAIL}, "ended as NODE_FAIL"),
        ({"state": JobState.SUSPENDED}, "was suspended"),
        ({"state": JobState.VANISHED}, "no longer exists"),
        ({"restarts": 1}, "was requeued"),
        ({"allocation": (Allotment("b", Size(1)),)}, "no longer has the node a"),
    ],
)
def test_a_pod_ends_with_its_allocation(change, words):
    assert why(replace(PARENT, **change)) == [f"Slurm job 7 {words}"]
    assert why(replace(PARENT, **change), replace(POD, deadline=1)) == []


def test_many_vanished_jobs_are_not_believed():
    parents = {(n, 1): Job(n, JobState.VANISHED, 1) for n in range(3)} | {(7, 100): PARENT}
    assert believed(parents, 3) == parents
    assert believed(parents, 2) == {(7, 100): PARENT}


def test_the_fence_counts_only_pods_that_have_outlived_their_run():
    bound = Pod("n", "p", "2", node="a", stamp=Stamp("g", 8, 1, 0, 0))
    pods = [POD, bound, Pod("n", "agent", "3", node="a", annotations={names.JOB_ID: "9"})]
    running = {7: "RUNNING", 8: "RUNNING,SIGNALING"}
    assert lingering(pods, running, {}) == set()
    assert lingering(pods, {7: "PREEMPTED,COMPLETING"}, {}) == {7, 8}
    assert lingering(pods, running, {7: replace(PARENT, restarts=1)}) == {7}


def test_a_mark_names_the_user_only_where_no_tenant_can_write_one():
    def user(namespace, step=MARK, **others):
        return access.grant(
            Options(queue="q"), namespace, "default", {"q": QUEUE} | others, "slurm", step
        ).user

    tenants = QUEUE.model_copy(update={"namespaces": ("jobs", "team")})
    assert user("jobs") == "alice"
    assert user("team", q=tenants) == user("jobs", q=tenants) == "service"
    for arguments in {"step": None}, {"other": tenants}, {"step": replace(MARK, user="root")}:
        with pytest.raises(Refusal):
            user("jobs", **arguments)


def test_a_copied_tag_does_not_make_another_users_job_a_steps():
    tag = Tag("c", "q", GangKey("jobs", "group/spod-1000-7-0a"), 1, "s", "a")
    job = Job(8, JobState.PENDING, 1, user="alice", uid=1000, account="phys", tag=tag)
    assert access.is_ours(job, "c", {"q": QUEUE})
    assert not access.is_ours(replace(job, user="carol", uid=100), "c", {"q": QUEUE})
