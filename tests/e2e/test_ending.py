"""Every way in which a gang ends, from either side."""

import pytest

from tests.support import batch_job, consistently, eventually, gang, on_nodes, pod

pytestmark = pytest.mark.usefixtures("bridge")

JOB = "batch/v1/Job"
BOTH_HOLDERS = pytest.mark.parametrize(
    "partition", ["hybrid", pytest.param("gpu", marks=pytest.mark.external)]
)


def indexed_job(name, queue, size=2, **arguments):
    template = pod(name, queue, **arguments)
    return batch_job(name, template, completionMode="Indexed", completions=size, parallelism=size)


def replicated(kind, name, queue, spec=None, **arguments):
    labels = {"app": name}
    template = batch_job(name, pod(name, queue, labels=labels, restartPolicy="Always", **arguments))["spec"]
    spec = {"replicas": 2, "selector": {"matchLabels": labels}} | template | (spec or {})
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def only_job(cluster, state="RUNNING"):
    (job,) = eventually(lambda: cluster.jobs(state))
    return job


def disruptions(cluster, prefix):
    return [cluster.condition(name, "DisruptionTarget")["reason"] for name in cluster.pods(prefix)]


@BOTH_HOLDERS
def test_a_failed_member_fails_the_job_with_its_exit_code(cluster, partition):
    cluster.create(gang("run", 2, cluster.queue(partition, replacementWait="1s")))
    cluster.wait_for_phase("Running", "run", count=2)
    job = only_job(cluster)
    cluster.end_pod("run-1", 3)
    eventually(lambda: [cluster.sacct(job.id)[key] for key in ("State", "ExitCode")], ["FAILED", "3:0"])
    eventually(lambda: cluster.phases(), ["Failed"])


@BOTH_HOLDERS
def test_deleted_pods_keep_their_allocation_until_they_have_stopped(cluster, partition):
    cluster.create(gang("run", 2, cluster.queue(partition), stop_seconds=600, exit_code=0))
    cluster.wait_for_phase("Running", "run", count=2)
    job = only_job(cluster)
    for name in cluster.pods():
        cluster.delete("Pod", name)
    consistently(lambda: cluster.job(job.id).state, "RUNNING")
    assert cluster.pod("run-0")["metadata"]["deletionGracePeriodSeconds"] == 30

    for name in cluster.pods():
        cluster.let_stop(name)
    eventually(lambda: cluster.sacct(job.id)["State"].split()[0], "CANCELLED")


def test_deleting_a_queued_workload_leaves_nothing_in_the_queue(cluster):
    queue = cluster.queue()
    cluster.create(gang("full", 4, queue, gpus=8))
    cluster.wait_for_phase("Running", "full", count=4)
    cluster.create(indexed_job("queued", queue, gpus=8))
    only_job(cluster, "PENDING")
    cluster.delete(JOB, "queued")
    for n in range(10):  # some of these go while their submission is in flight
        cluster.create(pod(f"brief-{n}", queue, gpus=8))
        cluster.delete("Pod", f"brief-{n}")
    eventually(lambda: len(cluster.pods()), 4)
    eventually(lambda: [job.state for job in cluster.active_jobs()], ["RUNNING"])
    consistently(lambda: len(cluster.active_jobs()), 1, seconds=0.5)


@BOTH_HOLDERS
def test_scancel_stops_a_job_and_suspends_its_owner(cluster, partition):
    cluster.create(
        indexed_job("train", cluster.queue(partition), stop_seconds=600, terminationGracePeriodSeconds=90)
    )
    pods = cluster.wait_for_phase("Running", "train", count=2)
    cluster.slurm("scancel", only_job(cluster).id, user="alice")

    eventually(lambda: [cluster.pod(n)["metadata"]["deletionGracePeriodSeconds"] for n in pods], [28, 28])
    assert cluster.get(JOB, "train")["spec"]["suspend"] is True
    for name in pods:
        cluster.let_stop(name)
    eventually(cluster.pods, {})
    eventually(cluster.active_jobs, [])
    assert len(cluster.jobs()) == 1

    cluster.patch(JOB, "train", {"spec": {"suspend": False}})
    cluster.wait_for_phase("Running", "train", count=2)


def test_scancel_of_a_queued_gang_stops_its_pods_but_not_their_namesakes(cluster):
    queue = cluster.queue()
    cluster.create(gang("full", 4, queue, gpus=8))
    cluster.wait_for_phase("Running", "full", count=4)
    cluster.create(gang("queued", 2, queue, gpus=8))
    cluster.slurm("scancel", only_job(cluster, "PENDING").id)
    eventually(lambda: cluster.pods("queued"), {})

    cluster.create(gang("queued", 2, queue, gpus=8))
    cluster.wait_for_message("queued-1", "is pending")


@pytest.mark.one_release
def test_scancel_holds_an_owner_that_cannot_be_suspended(cluster):
    """Kueue would undo a suspension. The test makes the pods, as the Job's controller would back off."""
    queue = cluster.queue()
    body = batch_job("managed", pod("managed", queue), managedBy="example.com/test")
    body["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "elsewhere"}
    uid = cluster.create(body)["metadata"]["uid"]

    def create_pod(name):
        body = pod(name, queue)
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "managed", "uid": uid, "controller": True}
        body["metadata"]["ownerReferences"] = [owner]
        cluster.create(body)

    create_pod("first")
    cluster.wait_for_phase("Running", "first")
    cluster.slurm("scancel", only_job(cluster).id)
    eventually(cluster.pods, {})
    create_pod("next")
    cluster.wait_for_message("next", f"sbridge resume -n {cluster.namespace} job/managed")
    assert cluster.active_jobs() == []

    cluster.delete("sbridge.dev/v1alpha1/SlurmHold", uid)
    cluster.wait_for_phase("Running", "next")


@pytest.mark.one_release
def test_scancel_of_one_replica_of_a_service_leaves_the_rest_to_its_owner(cluster):
    cluster.create(replicated("Deployment", "web", cluster.queue()))
    victim, bystander = cluster.wait_for_phase("Running", "web", count=2)
    cluster.slurm("scancel", cluster.job_id(victim))
    eventually(lambda: victim not in cluster.pods())
    assert bystander in cluster.wait_for_phase("Running", "web", count=2)


def test_the_time_limit_stops_the_pods(cluster):
    cluster.create(indexed_job("slow", cluster.queue(), options={"time-limit": "1h"}))
    cluster.wait_for_phase("Running", "slow", count=2)
    job = only_job(cluster)
    cluster.slurm("scontrol", "update", f"JobId={job.id}", "EndTime=now+2")
    eventually(cluster.pods, {}, timeout=60)  # Slurm looks at time limits every 30 s
    assert cluster.get(JOB, "slow")["spec"]["suspend"] is True
    eventually(lambda: cluster.sacct(job.id)["State"], "TIMEOUT")


@BOTH_HOLDERS
def test_the_successor_of_a_preempted_gang_starts_on_neither_node_early(cluster, partition):
    queue = cluster.queue(partition, allowedQos=["low", "high"])
    both = {"cpu": 40, "gpus": 8, "affinity": on_nodes("sim1", "sim2", "hyb1", "hyb2")}
    cluster.create(gang("victim", 2, queue, options={"qos": "low"}, stop_seconds=600, **both))
    cluster.wait_for_phase("Running", "victim", count=2)
    victim = only_job(cluster)

    cluster.create(gang("urgent", 2, queue, options={"qos": "high"}, **both))
    eventually(lambda: disruptions(cluster, "victim"), ["PreemptionByScheduler"] * 2)
    eventually(lambda: all(map(cluster.is_stopping, cluster.pods("victim"))))
    cluster.let_stop("victim-0")
    eventually(lambda: list(cluster.pods("victim")), ["victim-1"])
    consistently(
        lambda: [cluster.node_of("urgent-0"), cluster.node_of("urgent-1")], [None, None], seconds=1.5
    )
    if partition == "hybrid":  # Slurm itself keeps both nodes from batch jobs too
        assert [cluster.node_states()[node] for node in victim.nodes] == ["completing"] * 2

    cluster.let_stop("victim-1")
    cluster.wait_for_phase("Running", "urgent", count=2)
    eventually(lambda: cluster.sacct(victim.id)["State"], "PREEMPTED")


def test_a_preempted_gang_gets_slurms_grace_time_and_queues_again(cluster):
    queue = cluster.queue("hybrid", qos="polite")
    slow = {"gpus": 8, "stop_seconds": 600, "terminationGracePeriodSeconds": 2}
    cluster.create(replicated("StatefulSet", "victim", queue, {"podManagementPolicy": "Parallel"}, **slow))
    pods = cluster.wait_for_phase("Running", "victim", count=2)
    victim = only_job(cluster)

    batch = cluster.sbatch("true", "--partition=hybrid", "--nodes=2", "--exclusive", "--qos=high")
    graces = eventually(lambda: [cluster.pod(n)["metadata"]["deletionGracePeriodSeconds"] for n in pods])
    assert all(2 < grace <= 10 for grace in graces)
    for name in pods:
        cluster.let_stop(name)
    eventually(lambda: cluster.sacct(batch)["State"], "COMPLETED")
    assert cluster.sacct(victim.id)["State"] == "PREEMPTED"
    eventually(lambda: [job.name for job in cluster.jobs("RUNNING")], [victim.name])


@pytest.mark.parametrize(
    ("commands", "reason"),
    [
        (["suspend {id}"], "SlurmSuspended"),
        (["update JobId={id} Requeue=1", "requeue {id}"], "SlurmRequeued"),
        (["update NodeName={node} State=DOWN Reason=test"], "SlurmNodeFailure"),
    ],
    ids=["suspension", "requeue", "node-failure"],
)
def test_a_mishap_in_slurm_disrupts_the_whole_gang(cluster, commands, reason):
    cluster.create(gang("run", 2, cluster.queue("hybrid"), gpus=8, stop_seconds=600))
    cluster.wait_for_phase("Running", "run", count=2)
    job = only_job(cluster)
    for command in commands:
        cluster.slurm("scontrol", *command.format(id=job.id, node=job.nodes[1]).split())
    eventually(lambda: disruptions(cluster, "run"), [reason] * 2)
    eventually(lambda: all(map(cluster.is_stopping, cluster.pods())))
    for name in cluster.pods():
        cluster.let_stop(name)
    eventually(cluster.active_jobs, [])


@pytest.mark.one_release
def test_a_lost_members_seat_waits_for_a_replacement_but_not_for_ever(cluster):
    members = gang("run", 2, cluster.queue(replacementWait="2s"), gpus=8)
    cluster.create(members)
    cluster.wait_for_phase("Running", "run", count=2)
    job, node = only_job(cluster), cluster.node_of("run-1")

    cluster.delete("Pod", "run-1")
    eventually(lambda: list(cluster.pods()), ["run-0"])
    cluster.create(members[1])
    cluster.wait_for_phase("Running", "run", count=2)
    assert (cluster.job_id("run-1"), cluster.node_of("run-1")) == (job.id, node)

    cluster.delete("Pod", "run-1")
    eventually(cluster.pods, {})
    eventually(lambda: [job.state for job in cluster.jobs()], ["CANCELLED"])


@pytest.mark.one_release
@pytest.mark.bridge_env(SBRIDGE_DEAD_NODE_WAIT="1")
def test_a_pod_stuck_on_a_dead_node_gets_the_node_drained_and_its_job_released(cluster):
    cluster.create(pod("stuck", cluster.queue(), terminationGracePeriodSeconds=1))
    cluster.wait_for_phase("Running", "stuck")
    job, node = only_job(cluster), cluster.node_of("stuck")
    cluster.set_kubelet(node, alive=False)
    cluster.delete("Pod", "stuck")
    eventually(lambda: cluster.job(job.id).state, "CANCELLED")
    assert f"{cluster.namespace}/stuck did not stop" in cluster.show("node", node)["Reason"]


def test_a_restart_in_mid_run_loses_and_doubles_nothing(cluster, bridge):
    queue = cluster.queue(replacementWait="1s")
    for name, size in (("steady", 2), ("finishing", 1), ("cancelled", 1)):
        cluster.create(gang(name, size, queue, gpus=8))
    cluster.wait_for_phase("Running", count=4)
    cluster.create(gang("queued", 2, queue, gpus=8))
    only_job(cluster, "PENDING")
    steady, finishing, cancelled = (cluster.job_id(f"{n}-0") for n in ("steady", "finishing", "cancelled"))
    # A member that succeeded and was deleted is not a lost member, even to a bridge that never saw it.
    cluster.end_pod("steady-1")
    eventually(lambda: "done=" in cluster.show("job", steady)["AdminComment"])
    cluster.delete("Pod", "steady-1")

    bridge.kill()
    cluster.end_pod("finishing-0", 4)
    cluster.slurm("scancel", cancelled)
    bridge.start()

    cluster.wait_for_phase("Running", "queued", count=2)
    assert cluster.pods("cancelled") == {}
    eventually(lambda: cluster.sacct(finishing)["ExitCode"], "4:0")
    consistently(lambda: cluster.is_stopping("steady-0"), False, seconds=1.5)
    cluster.end_pod("steady-0")
    eventually(lambda: cluster.sacct(steady)["State"], "COMPLETED")
    assert len(cluster.jobs()) == 4
