from collections import Counter

import pytest

from bridge.model.demand import Demand
from bridge.model.errors import Refusal
from bridge.model.job import Allotment, Job, JobState
from bridge.model.node import Node
from bridge.model.pod import Pod
from bridge.model.room import Room
from bridge.model.site import SlurmNode
from bridge.model.size import Size
from bridge.model.spod import SpodSpec
from bridge.model.units import MIB
from bridge.spod.errors import Busy
from bridge.spod.layout import check_room, size_of, within
from bridge.spod.manifests import Blueprint
from bridge.spod.request import StepRequest
from bridge.spod.template import template_of

MACHINE = size_of(8, 8000, 4)


def room_of(**node_fields):
    room = Room()
    room.update_slurm_nodes({n: SlurmNode(n, MACHINE, Size(), frozenset("p"), frozenset()) for n in "ab"})
    allocatable = {"cpu": 8000, "memory": 8000 * MIB, "pods": 110, "nvidia.com/gpu": 4}
    for name in "ab":
        room.update_node(
            None, Node(name, {"sbridge.dev/managed": "true"}, allocatable=allocatable, **node_fields)
        )
    return room


def job_with(size):
    return Job(
        7, JobState.RUNNING, 1, uid=1000, gid=100, allocation=(Allotment("a", size), Allotment("b", size))
    )


def seats(size=MACHINE, used=None, room=None, **request):
    job, room = job_with(size), room or room_of()
    found = within(StepRequest(**request), job, used or {}, room)
    check_room(found, Demand(), job, used or {}, room)
    return found


@pytest.mark.parametrize(
    ("asked", "nodes", "size"),
    [
        ({}, "ab", MACHINE),
        ({"job_tasks": [2, 2]}, "aabb", size_of(4, 4000, 2)),
        ({"job_tasks": [2, 2], "ntasks": 1}, "a", size_of(4, 4000, 2)),
        ({"ntasks_per_node": 4, "nodes": 1}, "aaaa", size_of(2, 2000, 1)),
        ({"cpus_per_task": 2, "gpus_per_task": 0}, "ab", size_of(2, 2000, 0)),
    ],
)
def test_tasks_share_the_allocation(asked, nodes, size):
    assert [(seat.node, seat.size) for seat in seats(**asked)] == [(node, size) for node in nodes]


def test_an_uneven_job_keeps_its_shape():
    assert Counter(seat.node for seat in seats(job_tasks=[3, 1])) == {"a": 3, "b": 1}


def test_a_second_step_takes_the_free_node_and_a_third_waits():
    assert [seat.node for seat in seats(used={"a": MACHINE}, ntasks=1)] == ["b"]
    with pytest.raises(Busy, match="other steps"):
        seats(used={"a": MACHINE, "b": MACHINE}, ntasks=1)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"nodes": 3}, "the job has 2"),
        ({"nodes": 2, "ntasks": 1}, "cannot be spread"),
        ({"ntasks": 17}, "needs cpu=9"),
        ({"mem_per_task": 8001}, "mem=8001M"),
        ({"gpus_per_task": 5}, "gpu=5"),
    ],
)
def test_a_step_larger_than_its_job_is_refused(asked, cause):
    with pytest.raises(Refusal, match=cause):
        seats(**asked)


def test_gpus_need_the_whole_node_or_all_its_gpus():
    assert seats(size_of(1, 100, 4))[0].size.gpus == 4
    assert seats(size_of(8, 100, 1))[0].size.gpus == 1
    with pytest.raises(Refusal, match="1 of the 4 GPUs"):
        seats(size_of(7, 100, 1))


def test_room_is_left_for_a_daemon_set_and_a_dying_pod_is_waited_for():
    room = room_of()
    room.update_pod(None, Pod("n", "agent", "1", node="a", demand=Demand((("cpu", 400),))))
    assert dict(seats(room=room)[0].requests)["cpu"] == 7600
    room.update_pod(None, Pod("n", "old", "2", node="b", deadline=1, annotations={"sbridge.dev/job-id": "6"}))
    with pytest.raises(Busy, match="yet to stop"):
        seats(room=room)


def test_a_node_that_would_reject_the_pod_is_named():
    with pytest.raises(Refusal, match="on a, which is not ready"):
        seats(room=room_of(ready=False))


def first_pod(room, **allowed):
    request = StepRequest(image="i", gpus_per_task=0, mounts=[{"source": "/data", "target": "/data"}])
    spec = SpodSpec(namespace="n", hostPaths=[{"path": "/data"}], **allowed)
    template, placed = template_of(request, spec), seats(gpus_per_task=0)
    return next(
        Blueprint("0", job_with(MACHINE), request, template, spec, placed, room, "ab", 30, "s").pods()
    )


def test_an_image_cannot_give_itself_a_group_on_shared_storage():
    spec = first_pod(room_of(strict_groups=True))["spec"]
    assert spec["securityContext"]["supplementalGroupsPolicy"] == "Strict"
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"} in spec["containers"][0]["env"]
    with pytest.raises(Refusal, match="trustImageGroups"):
        first_pod(room_of())
    assert first_pod(room_of(), trustImageGroups=True)["spec"]["securityContext"]["runAsGroup"] == 100
