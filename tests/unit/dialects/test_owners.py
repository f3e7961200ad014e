"""What a gang takes from its owners besides its shape: options, and the workload to suspend."""

import pytest

from bridge.kube import dialects
from bridge.kube.kinds import Kind
from bridge.model.options import stated
from tests.support import operators
from tests.support.operators import example, mark, under_podgroup
from tests.unit.dialects.world import World


def options(world):
    return stated(world.group().annotations)


def owned(api_version, kind, manifest, annotations):
    world = World()
    metadata = {"name": "top", "annotations": annotations}
    top = world.create({"apiVersion": api_version, "kind": kind, "metadata": metadata})
    world.apply(operators.child(top, manifest["apiVersion"], manifest["kind"], "run", manifest["spec"]))
    return world


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("volcano-job", {"queue": "physics"}),
        ("kai", {"queue": "physics"}),
        ("trainjob", {"queue": "physics"}),
        ("kueue-pod-group", {"queue": "physics", "time-limit": "5400s"}),
        ("indexed-job", {"queue": "physics", "time-limit": "5400s"}),
        ("polyaxon", {"job-name": "vision/train"}),
        (
            "slinky",
            {"account": "phys", "partition": "gpu", "job-name": "nightly-training", "time-limit": "90"},
        ),
    ],
)
def test_options(name, expected):
    assert options(World(*example(name))) == expected


def test_the_nearest_annotation_wins_and_any_wins_over_a_foreign_field():
    group, job = example("volcano-podgroup")
    mark(group, "annotations", {"sbridge.dev/qos": "high"})
    mark(job, "annotations", {"sbridge.dev/qos": "low", "sbridge.dev/queue": "other"})
    assert options(World(group, job)) == {"qos": "high", "queue": "other"}


def test_a_local_queue_with_no_namesake_names_no_queue():
    world = World(*example("kueue-pod-group"))
    world.delete("SlurmQueue")
    assert "queue" not in options(world)


def test_the_deadline_of_one_job_is_not_the_jobsets():
    world = World(*example("jobset"))
    world.find("Job")["spec"]["activeDeadlineSeconds"] = 60
    assert "time-limit" not in options(world)


def test_a_pods_own_deadline_wins_over_its_jobs():
    [job] = example("indexed-job")
    job["spec"]["template"]["spec"]["activeDeadlineSeconds"] = 60
    assert "time-limit" not in options(World(job))


def test_group_annotations_on_an_owner_make_a_gang_and_are_not_passed_on():
    [job] = example("indexed-job")
    mark(job, "annotations", {"sbridge.dev/group": "pair", "sbridge.dev/group-size": "2"})
    world = World(job)
    assert (list(world.gangs()), world.sizes()) == (["group/pair"], [2])
    assert options(world).keys() == {"queue", "time-limit"}


@pytest.mark.parametrize(
    ("name", "kind", "whole", "suspendable"),
    [
        ("indexed-job", "Job", True, True),
        ("coscheduling", "Job", True, True),
        ("trainjob", "TrainJob", True, True),
        ("mpijob", "MPIJob", True, True),
        ("rayjob", "RayJob", True, True),
        ("volcano-job", "Job", True, False),
        ("polyaxon", "PyTorchJob", True, False),
        ("statefulset", "StatefulSet", False, False),
        ("leaderworkerset", "LeaderWorkerSet", False, False),
    ],
)
def test_workload(name, kind, whole, suspendable):
    workload = World(*example(name)).group().workload
    assert (workload.ref.kind, workload.whole, workload.suspendable) == (kind, whole, suspendable)


@pytest.mark.parametrize(
    ("parallelism", "completions", "whole"), [(1, 1, True), (1, 5, False), (3, 3, False)]
)
def test_one_pod_of_many_is_not_the_whole_job(parallelism, completions, whole):
    [job] = example("indexed-job")
    job["spec"] |= {"completionMode": "NonIndexed", "parallelism": parallelism, "completions": completions}
    assert World(job).group().workload.whole is whole


def test_a_run_of_a_cronjob_is_a_workload_of_its_own():
    world = owned("batch/v1", "CronJob", example("indexed-job")[0], {"sbridge.dev/qos": "low"})
    assert (world.group().workload.ref.name, world.group().workload.suspendable) == ("run", True)
    assert options(world)["qos"] == "low"


def test_the_pods_of_a_deployment_stand_alone_with_its_options():
    replicas = example("statefulset")[0] | {"kind": "ReplicaSet"}
    world = owned("apps/v1", "Deployment", replicas, {"sbridge.dev/queue": "web"})
    assert (world.sizes(), options(world)) == ([1, 1, 1], {"queue": "web"})
    assert (world.group().workload.ref.kind, world.group().workload.whole) == ("Deployment", False)


def test_what_kueue_manages_is_not_suspended():
    [job] = example("indexed-job")
    mark(job, "labels", {"kueue.x-k8s.io/queue-name": "local"})
    assert not World(job).group().workload.suspendable


@pytest.mark.parametrize("name", ["indexed-job", "jobset", "pytorchjob", "raycluster"])
def test_suspension(name):
    world = World(*example(name))
    workload = world.group().workload
    assert not workload.suspended
    world.find(workload.ref.kind)["spec"] |= dialects.suspension(Kind.of(workload.ref), True)["spec"]
    assert world.group().workload.suspended


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("mpijob", {"conditions": [{"type": "Succeeded", "status": "True"}]}),
        ("jobset", {"conditions": [{"type": "Completed", "status": "True"}]}),
        ("rayjob", {"jobStatus": "SUCCEEDED"}),
        ("volcano-job", {"state": {"phase": "Completing"}}),
    ],
)
def test_the_owner_says_when_the_work_has_succeeded(name, status):
    world = World(*example(name))
    assert not world.group().succeeded
    world.find(example(name)[0]["kind"])["status"] = status
    assert world.group().succeeded
    world.delete("PodGroup")
    assert world.group().succeeded


@pytest.mark.parametrize("manifests", [example("jobset"), under_podgroup(example("indexed-job"), 6)])
def test_one_job_among_several_does_not_speak_for_the_gang(manifests):
    world = World(*manifests)
    world.find("Job")["status"] = {"conditions": [{"type": "Complete", "status": "True"}]}
    assert not world.group().succeeded
