"""Each example on the lab, and what groups and owners add to a gang's life."""

from collections import Counter

import pytest

from tests.support import consistently, eventually, foreign, pod, pod_group
from tests.support.cluster import Cluster
from tests.support.foreign import VOLCANO_GROUP, status
from tests.support.objects import POD_GROUP
from tests.support.operators import EXAMPLES, example, mark, templates, under_podgroup

pytestmark = pytest.mark.one_release

KAI_GROUP = "scheduling.run.ai/v2alpha2/PodGroup"
MPI_JOB = "kubeflow.org/v2beta1/MPIJob"

# The pods and GPUs of each Slurm job that an example becomes.
JOBS = {
    "pod": [(1, 4)],
    "group-annotations": [(3, 12)],
    "coscheduling": [(3, 12)],
    "slinky": [(3, 12)],
    "volcano-podgroup": [(3, 12)],
    "volcano-job": [(3, 8)],
    "kai": [(3, 12)],
    "kueue-pod-group": [(2, 8)],
    "indexed-job": [(3, 12)],
    "statefulset": [(3, 12)],
    "jobset": [(5, 16)],
    "trainjob": [(1, 0), (3, 12)],
    "leaderworkerset": [(2, 8), (2, 8)],
    "pytorchjob": [(3, 12)],
    "mpijob": [(3, 8)],
    "raycluster": [(3, 8)],
    "rayjob": [(3, 8), (1, 0)],
    "polyaxon": [(3, 12)],
}


@pytest.fixture(scope="module", autouse=True)
def _no_foreign_kinds_left(site):
    yield
    foreign.uninstall(Cluster(site))


@pytest.fixture
def physics(cluster, bridge):
    return cluster.queue("gpu", "alice", name="physics")


def assert_runs_as(cluster, expected):
    def bound():
        pods = cluster.pods()
        assert len(pods) == sum(size for size, _ in expected)
        assert {pod["status"]["phase"] for pod in pods.values()} <= {"Running", "Succeeded"}
        return Counter(int(pod["metadata"]["annotations"]["sbridge.dev/job-id"]) for pod in pods.values())

    sizes, jobs = eventually(bound), cluster.jobs()
    assert [(sizes[job.id], int(job.tres.get("gres/gpu", 0))) for job in jobs] == expected
    assert {(job.user, job.account) for job in jobs} == {("alice", "phys")}
    return jobs


def why(cluster):
    """What the first pod says about its wait."""
    return cluster.condition(next(iter(cluster.pods()), "any"))["message"]


def test_every_example_is_run():
    too_new_for_the_lab = {"kubernetes-1.35", "kubernetes-1.36", "kubernetes-1.37"}
    assert {path.stem for path in EXAMPLES.glob("*.yaml")} == JOBS.keys() | too_new_for_the_lab


@pytest.mark.parametrize("name", JOBS)
def test_example(cluster, physics, name):
    foreign.run(cluster, example(name))
    job = assert_runs_as(cluster, JOBS[name])[0]
    if name in ("slinky", "kueue-pod-group", "indexed-job"):
        assert job.time_limit == "1:30:00"
    if wanted := {"slinky": "nightly-training", "polyaxon": "vision/train"}.get(name):
        assert job.name == wanted


def test_a_late_launcher_that_counts_in_the_minimum_starts_and_its_success_is_the_jobs(cluster, physics):
    foreign.run(cluster, under_podgroup(example("mpijob"), 3))
    [job] = assert_runs_as(cluster, [(3, 8)])
    cluster.end_pod(*cluster.pods("train-launcher"))
    succeeded = {"conditions": [{"type": "Succeeded", "status": "True"}]}
    cluster.patch(MPI_JOB, "train", {"status": succeeded}, subresource="status")
    for worker in cluster.pods("train-worker"):
        cluster.delete("Pod", worker)
    eventually(lambda: cluster.job(job.id).state, "COMPLETED")


def test_an_initializer_that_counts_in_the_minimum_is_a_job_of_its_own(cluster, physics):
    foreign.run(cluster, under_podgroup(example("trainjob"), 4))
    initializer, _ = assert_runs_as(cluster, [(1, 0), (3, 12)])
    eventually(lambda: cluster.job(initializer.id).state, "COMPLETED")


def test_a_volcano_job_completes_though_its_workers_go_before_its_status_says_so(cluster, physics):
    foreign.run(cluster, example("volcano-job"))
    [job] = assert_runs_as(cluster, [(3, 8)])
    cluster.end_pod("train-master-0")
    cluster.wait_for_phase("Succeeded", "train-master")
    for worker in cluster.pods("train-worker"):
        cluster.delete("Pod", worker)
    eventually(lambda: cluster.job(job.id).state, "COMPLETED")


def test_scancel_suspends_the_topmost_owner(cluster, physics):
    foreign.run(cluster, example("pytorchjob"))
    [job] = assert_runs_as(cluster, [(3, 12)])
    cluster.slurm("scancel", job.id)
    eventually(lambda: cluster.get("kubeflow.org/v1/PyTorchJob", "train")["spec"]["runPolicy"]["suspend"])
    eventually(cluster.pods, {})


def test_a_worker_beyond_the_minimum_has_a_job_of_its_own(cluster, physics):
    group, *pods = pod_group("train", 3, physics, gpus=1)
    cluster.create([group | {"spec": {"minMember": 2}}, *pods])
    gang, extra = assert_runs_as(cluster, [(2, 2), (1, 1)])
    eventually(lambda: status(cluster, POD_GROUP, "train"), {"phase": "Running", "running": 3})
    cluster.end_pod(next(name for name in cluster.pods() if cluster.job_id(name) == extra.id))
    eventually(lambda: cluster.job(extra.id).state, "COMPLETED")
    assert cluster.job(gang.id).state == "RUNNING"


def test_coscheduling_status_follows_the_gang_and_answers_no_other_writer(cluster, physics):
    group, first, second = pod_group("train", 2, physics)
    cluster.create([group, first])
    eventually(lambda: status(cluster, POD_GROUP, "train"), {"phase": "Pending"})
    cluster.create(second)
    eventually(lambda: status(cluster, POD_GROUP, "train"), {"phase": "Running", "running": 2})
    cluster.patch(POD_GROUP, "train", {"status": {"phase": "Scheduling"}}, subresource="status")
    consistently(lambda: status(cluster, POD_GROUP, "train")["phase"], "Scheduling")
    cluster.end_pod("train-0")
    cluster.end_pod("train-1")
    finished = {"phase": "Finished", "running": 0, "succeeded": 2}
    eventually(lambda: status(cluster, POD_GROUP, "train"), finished)


def test_volcano_phases_are_written_for_our_groups_only(cluster, physics):
    group, job = example("volcano-podgroup")
    closed = cluster.queue(namespaces=["elsewhere"])
    others = [group | {"metadata": {"name": name}, "spec": {"queue": name}} for name in ("default", closed)]
    foreign.run(cluster, [*others, group | {"spec": group["spec"] | {"minMember": 4}}])

    def ours():
        return status(cluster, VOLCANO_GROUP, "train")

    foreign.wait_until_inqueue(cluster, "train")
    cluster.create(job)
    eventually(lambda: [c["reason"] for c in ours()["conditions"]], ["NotEnoughTasks"])
    cluster.patch(VOLCANO_GROUP, "train", {"spec": {"minMember": 3}})
    eventually(lambda: (ours()["phase"], ours()["running"]), ("Running", 3))
    assert [condition["type"] for condition in ours()["conditions"]] == ["Scheduled"]
    for name in cluster.pods():
        cluster.end_pod(name)
    eventually(lambda: (ours()["phase"], ours()["succeeded"]), ("Completed", 3))
    assert not any("status" in cluster.get(VOLCANO_GROUP, name) for name in ("default", closed))

    cluster.patch("SlurmQueue", closed, {"spec": {"namespaces": [cluster.namespace]}})
    foreign.wait_until_inqueue(cluster, closed)


def test_kueue_in_front(cluster, bridge):
    cluster.queue("gpu", "alice")  # the namespace's only queue; none has the LocalQueue's name
    pods = example("kueue-pod-group")
    for member in pods:
        member["spec"]["schedulingGates"] = [{"name": "kueue.x-k8s.io/admission"}]
    gated = cluster.create(pods)[1]
    cluster.patch("Pod", "train-0", {"spec": {"schedulingGates": None}})
    eventually(lambda: "1 of 2" in why(cluster))
    assert cluster.pod("train-1")["metadata"]["resourceVersion"] == gated["metadata"]["resourceVersion"]
    assert cluster.jobs() == []
    cluster.patch("Pod", "train-1", {"spec": {"schedulingGates": None}})
    assert_runs_as(cluster, [(2, 8)])


def test_slinky_annotations_cannot_choose_an_identity(cluster, physics):
    group, job = example("slinky")
    mark(group, "annotations", {"slurmjob.slinky.slurm.net/user-id": "bob"})
    cluster.create([group, job])
    eventually(lambda: "no SlurmQueue has" in why(cluster) and "the user bob" in why(cluster))
    assert cluster.jobs() == []


def test_a_crd_installed_while_pods_wait(cluster, physics):
    foreign.uninstall(cluster)
    group, job = example("kai")
    cluster.create(job)
    eventually(lambda: "PodGroup train of scheduling.run.ai does not exist" in why(cluster))
    foreign.run(cluster, [group | {"spec": group["spec"] | {"minMember": 4}}])
    eventually(lambda: "3 of 4" in status(cluster, KAI_GROUP, "train")["schedulingConditions"][0]["message"])
    cluster.patch(KAI_GROUP, "train", {"spec": {"minMember": 3}})
    assert_runs_as(cluster, [(3, 12)])
    eventually(lambda: status(cluster, KAI_GROUP, "train")["schedulingConditions"], [])


@pytest.mark.bridge_env(SBRIDGE_SCHEDULER_NAMES="sbridge, volcano")
def test_several_scheduler_names(cluster, physics):
    manifests = example("volcano-podgroup")
    next(templates(manifests))["spec"]["schedulerName"] = "volcano"
    stranger = cluster.create(pod("stranger", physics, schedulerName="kai-scheduler"))
    foreign.run(cluster, manifests)
    cluster.wait_for_phase("Running", "train", count=3)
    assert len(cluster.jobs()) == 1
    assert cluster.pod("stranger")["status"] == stranger["status"]


def test_a_pod_whose_owner_may_not_be_read_is_grouped_by_its_podgroup(cluster, bridge, physics):
    foreign.install(cluster, "kubeflow.org/v1/PyTorchJob")
    groups = {group["name"] for group in cluster.request("GET", "/apis")["groups"]} - {"kubeflow.org"}
    bridge.restart(rules=[{"apiGroups": ["", *sorted(groups)], "resources": ["*"], "verbs": ["*"]}])
    foreign.run(cluster, under_podgroup(example("pytorchjob"), 3))
    assert_runs_as(cluster, [(3, 12)])
    assert "not allowed to read" in bridge.log
