import pytest

from bridge.kube import dialects
from bridge.kube.kinds import Kind
from bridge.model.errors import Refusal
from bridge.model.group import MAX_GANG
from tests.support import operators
from tests.support.operators import EXAMPLES, example, mark, templates, under_podgroup
from tests.unit.dialects.world import World

SIZES = {
    "pod": [1],
    "group-annotations": [3],
    "coscheduling": [3],
    "slinky": [3],
    "volcano-podgroup": [3],
    "volcano-job": [(3, {"master": 1})],
    "kai": [3],
    "kueue-pod-group": [2],
    "kubernetes-1.35": [3],
    "kubernetes-1.36": [3],
    "kubernetes-1.37": [3],
    "indexed-job": [3],
    "statefulset": [3],
    "jobset": [(5, {"launcher": 1})],
    "trainjob": [1, 3],
    "leaderworkerset": [(2, {"worker": 1}), (2, {"worker": 1})],
    "pytorchjob": [3],
    "mpijob": [(3, {"launcher": 1})],
    "raycluster": [3],
    "rayjob": [3, 1],
    "polyaxon": [3],
}


def changed(name, **spec):
    manifests = example(name)
    manifests[-1]["spec"] |= spec
    return manifests


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.yaml")))
def test_example(name):
    assert World(*example(name)).sizes() == SIZES[name]


@pytest.mark.parametrize("name", ["jobset", "trainjob", "leaderworkerset", "mpijob", "rayjob"])
def test_a_podgroup_that_counts_every_pod_of_a_staged_owner_does_not_deadlock(name):
    everything = len(World(*example(name)).pods)
    assert World(*under_podgroup(example(name), everything)).sizes() == SIZES[name]


@pytest.mark.parametrize("name", ["jobset", "leaderworkerset", "mpijob"])
def test_a_minimum_lowered_to_get_past_the_stages_does_not_split_the_gang(name):
    assert World(*under_podgroup(example(name), 1)).sizes() == SIZES[name]


@pytest.mark.parametrize(
    ("name", "spec", "sizes"),
    [
        ("indexed-job", {"completions": 9}, [1, 1, 1]),
        ("indexed-job", {"completionMode": "NonIndexed"}, [1, 1, 1]),
        ("statefulset", {"podManagementPolicy": "OrderedReady"}, [1, 1, 1]),
        ("leaderworkerset", {"startupPolicy": "LeaderCreated"}, [2, 2]),
        ("mpijob", {"launcherCreationPolicy": "AtStartup"}, [3]),
        ("pytorchjob", {"runPolicy": {"schedulingPolicy": {"minAvailable": 2}}}, [2]),
        ("pytorchjob", {"elasticPolicy": {"minReplicas": 1}}, [2]),
    ],
)
def test_variant(name, spec, sizes):
    assert World(*changed(name, **spec)).sizes() == sizes


def test_a_stage_asks_for_what_its_template_does():
    world = World(*example("mpijob"))
    assert world.group().stages[0].demand == world.pods["train-launcher-0"].demand


def test_an_ordered_statefulset_under_a_podgroup_is_staged_up_to_the_minimum():
    manifests = changed("statefulset", podManagementPolicy="OrderedReady")
    assert World(*under_podgroup(manifests, 2)).sizes() == [(2, {"next": 1})]


def test_a_jobset_that_starts_in_order_is_staged():
    manifests = changed("jobset", startupPolicy={"startupPolicyOrder": "InOrder"})
    replicated = manifests[0]["spec"]["replicatedJobs"]
    del replicated[1]["dependsOn"]
    replicated.reverse()
    assert World(*manifests).sizes() == [(5, {"workers": 4})]


def test_jobs_that_await_different_completions_do_not_wait_for_each_other():
    [jobset] = example("jobset")
    template = jobset["spec"]["replicatedJobs"][1]["template"]
    needs = {"a": {}, "b": {}, "c": {"a": "Complete"}, "d": {"b": "Complete"}, "e": {"c": "Ready"}}
    jobset["spec"]["replicatedJobs"] = [
        {"name": name, "template": template, "dependsOn": [{"name": n, "status": s} for n, s in on.items()]}
        for name, on in needs.items()
    ]
    assert World(jobset).sizes() == [2, (2, {"e": 1}), 1]


def test_a_role_left_to_the_default_scheduler_is_not_waited_for():
    manifests = example("raycluster")
    del next(templates(manifests))["spec"]["schedulerName"]
    group = World(*manifests).group("ray-gpu-0")
    assert (group.minimum, group.role_minimums) == (2, {"gpu": 2})


def test_a_role_in_a_group_of_its_own_is_no_stage_of_the_others():
    manifests = example("mpijob")
    mark(next(templates(manifests)), "annotations", {"sbridge.dev/group": "l", "sbridge.dev/group-size": "1"})
    assert World(*manifests).sizes() == [1, 2]


def test_an_autoscaled_cluster_needs_its_head_and_its_fewest_workers():
    manifests = changed("raycluster", enableInTreeAutoscaling=True)
    manifests[0]["spec"]["workerGroupSpecs"][0] |= {"minReplicas": 1, "numOfHosts": 2}
    group = World(*manifests).group()
    assert (group.minimum, group.role_minimums) == (3, {"headgroup": 1, "gpu": 2})


@pytest.mark.parametrize(("minimum", "roles"), [(3, {"ps": 1, "worker": 2}), (2, {})])
def test_volcano_task_minimums_count_only_if_the_group_minimum_covers_them(minimum, roles):
    group, job = example("volcano-podgroup")
    group["spec"] |= {"minMember": minimum, "minTaskMember": {"ps": 1, "worker": 2}}
    assert World(group, job).group().role_minimums == roles


def test_volcano_annotations_make_a_gang_without_a_podgroup():
    [job] = changed("indexed-job", completionMode="NonIndexed")
    volcano = {"scheduling.volcano.sh/group-min-member": "2", "scheduling.volcano.sh/queue-name": "batch"}
    job["metadata"]["annotations"] = volcano
    world = World(job)
    assert world.sizes() == [2]
    assert world.group().annotations["sbridge.dev/queue"] == "batch"


def test_kai_subgroups_are_roles():
    group, job = example("kai")
    subgroups = [
        {"name": "decode", "minSubGroup": 1},
        {"name": "a", "parent": "decode", "minMember": 2},
        {"name": "b", "parent": "decode", "minMember": 2},
        {"name": "router", "minMember": 1},
    ]
    group["spec"] = {"subGroups": subgroups}
    mark(job["spec"]["template"], "labels", {"kai.scheduler/subgroup-name": "a"})
    world = World(group, job)
    assert (world.group().minimum, world.group().role_minimums) == (3, {"a": 2, "router": 1})
    assert world.membership("train-0").role == "a"


def test_a_kueue_group_with_fast_admission_is_not_waited_for():
    pods = example("kueue-pod-group")
    mark(pods[0], "annotations", {"kueue.x-k8s.io/pod-group-fast-admission": "true"})
    assert World(pods[0]).sizes() == [1]


@pytest.mark.parametrize(
    ("manifests", "ranks"),
    [
        (example("jobset"), [0, 1, 2, 3, 4]),
        (example("pytorchjob"), [0, 1, 2]),
        (example("mpijob"), [1, 2, 0]),
        (changed("mpijob", runLauncherAsWorker=True), [1, 2, 0]),
        (example("volcano-job"), [1, 2, 0]),
        (example("leaderworkerset"), [0, 1, 0, 1]),
        (under_podgroup(example("indexed-job"), 3), [0, 1, 2]),
    ],
)
def test_ranks_run_across_the_gang(manifests, ranks):
    world = World(*manifests)
    assert [world.membership(pod).rank for pod in world.pods] == ranks


@pytest.mark.parametrize(
    ("completions", "status", "done"),
    [
        (3, {"succeeded": 2}, 2),
        (3, {"failedIndexes": "0-1"}, 2),
        (10, {"succeeded": 3}, 0),
        (10, {"succeeded": 9}, 2),
    ],
)
def test_pods_that_a_job_will_not_create_again_are_done(completions, status, done):
    world = World(*changed("coscheduling", completions=completions))
    world.find("Job")["status"] = status
    assert world.group().done == done


def test_a_jobset_counts_the_done_pods_of_all_its_jobs():
    world = World(*example("jobset"))
    for name in ("train-workers-1", "train-launcher-0"):
        world.get(Kind("batch", "Job"), "team", name)["status"] = {"succeeded": 1}
    assert (world.group().done, world.group().stages) == (2, ())


def test_attempts_do_not_mix():
    world = World(*example("jobset"))
    first = world.membership("train-workers-0-0").gang
    restarted = world.find("JobSet") | {"status": {"restarts": 1}}
    list(operators.jobset(restarted, world.create, ()))
    assert world.membership("train-workers-0-0").gang == f"{first}/restart-1"


def test_the_pods_of_a_deleted_job_do_not_join_its_namesake():
    world = World(*example("indexed-job"))
    old = world.pods["train-0"]
    world.apply(*example("indexed-job"))
    assert dialects.membership(old, world).gang != world.membership("train-0").gang
    assert dialects.group(old, world).missing == "its owner, Job train, is not found"


@pytest.mark.parametrize(
    ("name", "kind"),
    [("coscheduling", "PodGroup"), ("trainjob", "TrainJob"), ("leaderworkerset", "LeaderWorkerSet")],
)
def test_nothing_is_guessed_while_an_object_is_missing(name, kind):
    world = World(*example(name))
    world.delete(kind)
    assert all(kind in world.group(pod).missing for pod in world.pods)


def test_an_owner_that_may_not_be_read_is_no_obstacle():
    world = World(*under_podgroup(example("pytorchjob"), 3))
    world.forbidden.add("PyTorchJob")
    assert (world.sizes(), world.group().missing) == ([3], None)


def test_a_group_that_may_not_be_read_says_so():
    world = World(*example("kai"))
    world.forbidden.add("PodGroup")
    assert world.group().missing == "the bridge is not allowed to read PodGroups of scheduling.run.ai"


@pytest.mark.parametrize(
    ("name", "spec", "message"),
    [
        ("coscheduling", {"minMember": MAX_GANG + 1}, "needs 8193 pods, and the most is 8192"),
        ("coscheduling", {"minMember": -1}, "PodGroup train: spec.minMember must be a whole number"),
        ("volcano-podgroup", {"networkTopology": {"mode": "hard"}}, "networkTopology is not supported"),
        ("kai", {"topologyConstraint": {"requiredTopologyLevel": "rack"}}, "sbridge.dev/switches"),
        ("kai", {"subGroups": "all"}, "PodGroup train is malformed"),
        ("jobset", {"replicatedJobs": []}, "JobSet train: it has no replicated job named 'workers'"),
        ("pytorchjob", {"pytorchReplicaSpecs": [1]}, "PyTorchJob train is malformed"),
    ],
)
def test_refusal(name, spec, message):
    world = World(*example(name))
    world.find(example(name)[0]["kind"])["spec"] |= spec
    assert world.gangs()
    with pytest.raises(Refusal, match=message):
        world.group()


@pytest.mark.parametrize(
    ("annotations", "message"),
    [
        ({"sbridge.dev/group": "a"}, "go together"),
        ({"sbridge.dev/group-size": "2"}, "go together"),
        ({"sbridge.dev/group": "a+b", "sbridge.dev/group-size": "2"}, "not allowed"),
        ({"kueue.x-k8s.io/pod-group-name": "a"}, "needs the annotation kueue.x-k8s.io/pod-group-total-count"),
    ],
)
def test_a_half_declared_group_is_refused(annotations, message):
    [pod] = example("pod")
    mark(pod, "annotations", annotations)
    world = World(pod)
    assert "+" not in world.membership("train").gang
    with pytest.raises(Refusal, match=message):
        world.group()


def test_exclusive_topology_is_refused_instead_of_waiting_for_ever():
    world = World(*example("leaderworkerset"))
    mark(world.find("LeaderWorkerSet"), "annotations", {operators.LWS + "exclusive-topology": "rack"})
    with pytest.raises(Refusal, match="exclusive-topology is not supported"):
        world.group()
