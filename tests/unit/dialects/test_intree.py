"""The lab's API server is too old for these kinds, so the client's published models stand in for it."""

from dataclasses import replace

import pytest
from kubernetes import client

from bridge.kube.dialects.intree import InTreeGroup
from bridge.kube.dialects.progress import Progress
from bridge.model.errors import Refusal
from bridge.model.report import Cause, Wait
from tests.support.operators import example
from tests.unit.dialects.world import World

WAITING = replace(Progress.of([], 0), waiting=3, wait=Wait(Cause.QUEUED, "Slurm job 7: Priority"))
STARTED = replace(Progress.of([], 60), placed=3, started=True)


def published(model, body):
    """As the published type keeps it: a field that it does not know is dropped, and a wrong one raises."""
    return client.ApiClient().sanitize_for_serialization(model.from_dict(body))


def conditions(group, *steps):
    for progress in steps:
        group["status"] = InTreeGroup().status(group, progress)
    return {condition["type"]: condition["status"] for condition in group["status"]["conditions"]}


@pytest.mark.parametrize("version", ["v1beta1", "v1alpha3"])
def test_the_example_and_its_status_fit_the_published_types(version):
    group, job = example("kubernetes-1.37")
    group["apiVersion"] = f"scheduling.k8s.io/{version}"
    model = getattr(client, f"{version.capitalize()}PodGroup")
    conditions(group, WAITING, replace(STARTED, disrupted=True))
    kept = published(model, group)
    assert kept["spec"] == group["spec"]
    assert [c.keys() for c in kept["status"]["conditions"]] == [
        c.keys() for c in group["status"]["conditions"]
    ]
    reference = job["spec"]["template"]["spec"]["schedulingGroup"]
    assert published(client.V1PodSchedulingGroup, reference) == reference
    assert World(kept, job).sizes() == [3]


def test_conditions_by_release():
    old, new = example("kubernetes-1.36")[0], example("kubernetes-1.37")[0]
    assert conditions(new, WAITING) == {"PodGroupInitiallyScheduled": "False"}
    assert conditions(new, STARTED, WAITING) == {"PodGroupInitiallyScheduled": "True"}
    assert conditions(old, STARTED) == {"PodGroupScheduled": "True"}
    assert conditions(old, WAITING) == {"PodGroupScheduled": "False"}
    assert conditions(old, replace(STARTED, disrupted=True))["DisruptionTarget"] == "True"
    assert conditions(old, STARTED)["DisruptionTarget"] == "False"


def test_the_basic_policy_is_no_gang():
    group, job = example("kubernetes-1.37")
    group["spec"]["schedulingPolicy"] = {"basic": {}}
    job["spec"]["completionMode"] = "Indexed"
    assert World(group, job).sizes() == [1, 1, 1]
    workload, job = example("kubernetes-1.35")
    workload["spec"]["podGroups"][0]["policy"] = {"basic": {}}
    assert World(workload, job).sizes() == [1, 1, 1]


def test_each_replica_key_of_a_workload_is_a_gang():
    workload, job = example("kubernetes-1.35")
    job["spec"]["template"]["spec"]["workloadRef"]["podGroupReplicaKey"] = "1"
    assert list(World(workload, job).gangs()) == ["workload/train/workers:1"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            {"schedulingPolicy": {"gang": {"minGroupCount": 2}}},
            "a gang of several PodGroups is not supported",
        ),
        ({"schedulingConstraints": {"topology": [{"key": "rack"}]}}, "topology is not supported"),
    ],
)
def test_what_a_parent_group_demands_is_refused_not_ignored(spec, message):
    group, job = example("kubernetes-1.37")
    group["spec"]["parentCompositePodGroupName"] = "all"
    spec = {
        "schedulingPolicy": {"basic": {}},
        "workloadRef": {"workloadName": "w", "templateName": "t"},
    } | spec
    parent = {"apiVersion": "scheduling.k8s.io/v1alpha3", "kind": "CompositePodGroup", "spec": spec}
    parent = published(client.V1alpha3CompositePodGroup, parent | {"metadata": {"name": "all"}})
    with pytest.raises(Refusal, match=message):
        World(parent, published(client.V1beta1PodGroup, group), job).group()
