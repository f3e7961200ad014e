"""From pods to a Slurm job, and from the job to bound pods."""

import pytest

from tests.support import consistently, eventually, gang, pod, pod_group

pytestmark = pytest.mark.usefixtures("bridge")


def test_a_single_gpu_pod_runs_under_the_queues_identity(cluster):
    cluster.create(pod("solo", cluster.queue(qos="low"), cpu="1500m", memory="1Gi", gpus=1))
    cluster.wait_for_phase("Running", "solo")

    job = cluster.job(cluster.job_id("solo"))
    assert (job.state, job.user, job.account, job.qos) == ("RUNNING", "alice", "phys", "low")
    assert job.nodes == [cluster.node_of("solo")]
    assert job.name == f"{cluster.namespace}/pod/solo"
    if cluster.has_external_nodes:
        assert (job.tres["cpu"], job.tres["mem"], job.tres["gres/gpu"]) == ("2", "1G", "1")
    else:  # beside slurmd, and with no MCS label, a GPU pod must have the node to itself
        assert job.tres["gres/gpu"] == "8"
    eventually(lambda: "Scheduled" in [event["reason"] for event in cluster.events("solo")])

    cluster.end_pod("solo")
    eventually(lambda: cluster.sacct(job.id)["State"], "COMPLETED")


@pytest.mark.parametrize("partition", ["cpu", pytest.param("pods", marks=pytest.mark.external)])
def test_a_distributed_gang_of_real_containers(cluster, partition):
    group, first, second = pod_group("train", 2, cluster.queue(partition), cpu="1500m", script="echo ran")
    cluster.create([group, first])
    cluster.wait_for_message("train-0", "1 of 2 members")
    assert cluster.jobs() == []
    assert cluster.node_of("train-0") is None

    cluster.create(second)
    cluster.wait_for_phase("Succeeded", "train", count=2)
    (job,) = cluster.jobs()
    assert sorted(map(cluster.node_of, ["train-0", "train-1"])) == job.nodes
    assert len(job.nodes) == 2
    assert cluster.logs("train-1").strip() == "ran"
    eventually(lambda: cluster.sacct(job.id)["State"], "COMPLETED")


def test_a_gang_is_packed_in_rank_order(cluster):
    cluster.create(gang("pack", 12, cluster.queue(), gpus=1))
    cluster.wait_for_phase("Running", "pack", count=12)
    (job,) = cluster.jobs()
    nodes = [cluster.node_of(f"pack-{rank}") for rank in range(12)]
    assert len(job.nodes) == 2
    assert nodes == sorted(nodes, key=job.nodes.index)


def test_a_pod_that_requests_nothing_is_charged_a_small_default(cluster):
    """Also under a QoS that caps it far below a node's size."""
    cluster.slurm("sacctmgr", "-i", "modify", "qos", "low", "set", "MaxTRESPerJob=cpu=4")
    cluster.undo.callback(
        cluster.slurm, "sacctmgr", "-i", "modify", "qos", "low", "set", "MaxTRESPerJob=cpu=-1"
    )
    cluster.create(pod("bare", cluster.queue(qos="low"), cpu=None, memory=None))
    cluster.wait_for_phase("Running", "bare")
    tres = cluster.job(cluster.job_id("bare")).tres
    assert (tres["cpu"], tres["mem"]) == ("1", "256M")


def test_two_queues_compete_for_the_same_gpus(cluster):
    physics = cluster.queue(user="alice", allowedQos=["high"])
    biology = cluster.queue(user="bob")
    cluster.create(gang("first", 4, biology, gpus=8))
    cluster.wait_for_phase("Running", "first", count=4)
    cluster.create(gang("early", 4, biology, gpus=8))
    cluster.wait_for_message("early-0", "is pending")
    cluster.create(gang("urgent", 4, physics, gpus=8, options={"qos": "high"}))
    cluster.wait_for_message("urgent-0", "is pending: Resources")
    eventually(lambda: [e for e in cluster.events("urgent-3") if "Resources" in e["message"]])

    for rank in range(4):
        cluster.end_pod(f"first-{rank}")
    cluster.wait_for_phase("Running", "urgent", count=4)
    assert cluster.phases("early") == ["Pending"] * 4
    assert [(job.account, job.state) for job in cluster.jobs("RUNNING", "PENDING")] == [
        ("bio", "PENDING"),
        ("phys", "RUNNING"),
    ]


@pytest.mark.external
def test_a_burst_past_capacity_leaves_no_refused_jobs_in_accounting(cluster):
    queue = cluster.queue()
    cluster.create([pod(f"burst-{n}", queue, gpus=2) for n in range(24)])
    eventually(lambda: sorted(job.state for job in cluster.jobs()), ["PENDING"] * 8 + ["RUNNING"] * 16)
    eventually(lambda: len(cluster.sacct()), 24)


def test_an_impossible_request_says_why_and_holds_nothing(cluster):
    queue = cluster.queue()
    cluster.create([pod("wide", queue, gpus=16), *gang("many", 5, queue, gpus=8)])
    cluster.create(pod("odd", queue, options={"constraint": "nosuch"}))
    cluster.wait_for_message("wide", "can take 0 of 1 x (cpu=1, mem=100M, gpu=16)")
    cluster.wait_for_message("many-4", "can take 4 of 5")
    cluster.wait_for_message("odd", "Slurm refused the job: Invalid feature specification")
    assert cluster.active_jobs() == []


def test_a_refused_gang_runs_once_the_cause_is_mended(cluster, bridge):
    queue = cluster.queue(user="bob", qos="high")
    cluster.create(pod("eager", queue))
    cluster.wait_for_message("eager", "Invalid qos specification")
    assert bridge.log.count("setback") < 4
    cluster.patch("sbridge.dev/v1alpha1/SlurmQueue", queue, {"spec": {"qos": "low"}})
    cluster.wait_for_phase("Running", "eager")


@pytest.mark.one_release
def test_a_typo_in_a_queue_costs_no_gang_its_place(cluster):
    queue = cluster.queue()
    cluster.create(gang("full", 4, queue, gpus=8))
    cluster.wait_for_phase("Running", "full", count=4)
    cluster.create(pod("queued", queue, gpus=8))
    cluster.wait_for_message("queued", "is pending")
    cluster.patch("SlurmQueue", queue, {"spec": {"stageWait": "15 minuts"}})
    cluster.wait_for_message("queued", "'15 minuts' is not a duration")
    cluster.patch("SlurmQueue", queue, {"spec": {"stageWait": "15 minutes"}})
    cluster.wait_for_message("queued", "is pending")
    assert [job.state for job in cluster.jobs()] == ["RUNNING", "PENDING"]


@pytest.mark.one_release
def test_the_scheduler_enforces_the_rules_without_admission(cluster):
    ours, theirs = cluster.queue(), cluster.queue(namespaces=["elsewhere"])
    refusals = {
        "foreign": (theirs, {}, f"may not use SlurmQueue {theirs}"),
        "absent": ("nosuch", {}, "SlurmQueue nosuch does not exist"),
        "typo": (ours, {"timelimit": "1h"}, "did you mean sbridge.dev/time-limit"),
        "value": (ours, {"time-limit": "soon"}, "'soon' is not a duration"),
        "qos": (ours, {"qos": "high"}, "does not allow the QoS high"),
        "account": (ours, {"account": "bio"}, "has the account phys, not bio"),
        "root": (cluster.queue(user="root"), {}, "never charged"),
    }
    cluster.create([pod(name, queue, options=options) for name, (queue, options, _) in refusals.items()])
    for name, (_, _, message) in refusals.items():
        cluster.wait_for_message(name, message)
    assert cluster.jobs() == []


@pytest.mark.one_release
def test_a_pod_that_names_only_an_account_is_charged_to_that_queues_user(cluster):
    cluster.queue(user="alice")
    cluster.queue(user="bob")
    cluster.create(pod("p", options={"account": "bio"}, schedulerName="sbridge"))
    cluster.wait_for_phase("Running", "p")
    assert cluster.job(cluster.job_id("p")).user == "bob"


def test_options_reach_slurm(cluster):
    reservation = ["ReservationName=course", "StartTime=now", "Duration=60", "Users=alice", "Nodes=sim3"]
    cluster.slurm("scontrol", "create", "reservation", *reservation)
    cluster.undo.callback(cluster.slurm, "scontrol", "delete", "ReservationName=course", check=False)
    queue = cluster.queue(timeLimit="3h", allowedQos=["low"])
    name = "a $(name); with 'quotes'"
    options = {"qos": " LOW ", "time-limit": "0:45:00", "nice": 7, "job-name": name, "reservation": "course"}
    cluster.create(pod("stated", queue, options=options | {"exclusive": "True"}, activeDeadlineSeconds=7200))
    cluster.create([pod("deadline", queue, activeDeadlineSeconds=601), pod("plain", queue)])
    cluster.wait_for_phase("Running", count=3)

    job = cluster.job(cluster.job_id("stated"))
    assert (job.qos, job.time_limit, job.name, job.nodes) == ("low", "45:00", name, ["sim3"])
    assert job.tres["cpu"] == "64"
    assert cluster.show("job", job.id)["Nice"] == "7"
    assert cluster.job(cluster.job_id("deadline")).time_limit == "11:00"
    assert cluster.job(cluster.job_id("plain")).time_limit == "3:00:00"
    cluster.delete("Pod", "stated")
    eventually(lambda: cluster.job(job.id).state, "CANCELLED")


@pytest.mark.one_release
def test_blocked_pods_and_old_records_do_not_delay_a_pod_that_fits_elsewhere(cluster):
    cluster.sbatch("true", "--hold", "--array=1-900")
    queue = cluster.queue(qos="high")
    cluster.create(gang("full", 4, queue, gpus=8))
    cluster.wait_for_phase("Running", "full", count=4)
    cluster.create([pod(f"blocked-{n}", queue, gpus=8) for n in range(8)])
    cluster.wait_for_message("blocked-7", "is pending")
    cluster.create(pod("small", cluster.queue("hybrid", "bob")))
    cluster.wait_for_phase("Running", "small")
    consistently(lambda: cluster.phases("blocked"), ["Pending"] * 8, seconds=0)
