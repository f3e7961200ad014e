"""What users can edit gains them nothing. Admission is off here, so that the scheduler alone must hold."""

import pytest

from tests.support import consistently, eventually, gang, pod

pytestmark = pytest.mark.usefixtures("bridge")


def forged(name, queue, node, job, gang_name):
    """A pod that says it was bound to `job`, which is shown by scontrol."""
    stamp = f"sbridge=1 gang={gang_name} job={job['id']} submitted={job['submitted']} restarts=0 seat=0"
    annotations = {"sbridge.dev/binding": stamp, "sbridge.dev/job-id": job["id"]}
    return pod(name, queue, annotations=annotations, nodeName=node)


def identity(cluster, job_id):
    submitted = cluster.slurm("env", "SLURM_TIME_FORMAT=%s", "squeue", "-h", "-j", job_id, "-o", "%V")
    return {"id": job_id, "submitted": submitted}


def test_a_copied_tag_is_neither_adopted_nor_cancelled(cluster, bridge):
    cluster.create(pod("real", cluster.queue()))
    cluster.wait_for_phase("Running", "real")
    real = cluster.job(cluster.job_id("real"))
    copies = [
        cluster.sbatch("sleep 600", "--partition=hybrid", f"--comment={tag}", user=user)
        for user in ("bob", "carol")  # another account, and another user in the same account
        for tag in (real.comment, real.comment.replace("pod/real", "pod/absent"))
    ]
    bridge.restart()
    cluster.delete("Pod", "real")
    eventually(lambda: cluster.job(real.id).state, "CANCELLED")
    consistently(lambda: [job.id for job in cluster.active_jobs()], copies)


def test_an_edited_tag_loses_no_pod_and_takes_no_other_gangs(cluster, bridge):
    queue = cluster.queue()
    cluster.create([pod("edited", queue), pod("victim", queue)])
    cluster.wait_for_phase("Running", count=2)
    edited, victim = (cluster.job(cluster.job_id(name)) for name in ("edited", "victim"))
    cluster.slurm("scontrol", "update", f"JobId={edited.id}", "Comment=mine", user="alice")
    bridge.restart()
    consistently(lambda: [cluster.is_stopping(name) for name in ("edited", "victim")], [False, False])
    cluster.slurm("scancel", edited.id)
    eventually(lambda: list(cluster.pods()), ["victim"])
    assert cluster.job(victim.id).state == "RUNNING"


def test_a_forged_stamp_gains_no_node_and_no_power_over_a_job(cluster):
    victims = cluster.new_namespace()
    cluster.create(pod("victim", cluster.queue(user="bob", namespaces=[victims])), victims)
    batch = cluster.sbatch("sleep 600", "--partition=hybrid", "--nodelist=hyb1", user="bob")
    eventually(lambda: len(cluster.jobs("RUNNING")), 2)
    (theirs,) = [job for job in cluster.jobs() if job.id != batch]
    queue = cluster.queue()
    cluster.create(
        [
            forged("as-their-pod", queue, theirs.nodes[0], identity(cluster, theirs.id), "pod/victim"),
            forged("as-a-batch-job", queue, "sim2", identity(cluster, batch), "pod/as-a-batch-job"),
            pod("unstamped", queue, nodeName="sim3"),
        ]
    )
    eventually(cluster.pods, {})
    assert len(cluster.jobs("RUNNING")) == 2
    assert "deletionTimestamp" not in cluster.get("Pod", "victim", victims)["metadata"]


def test_removing_the_bridges_annotations_frees_no_allocation(cluster, bridge):
    cluster.create(pod("sly", cluster.queue()))
    cluster.wait_for_phase("Running", "sly")
    job = cluster.job_id("sly")
    cluster.patch(
        "Pod", "sly", {"metadata": {"annotations": {"sbridge.dev/binding": None, "sbridge.dev/job-id": None}}}
    )
    bridge.restart()
    consistently(lambda: (cluster.job(job).state, cluster.is_stopping("sly")), ("RUNNING", False))
    cluster.slurm("scancel", job)
    eventually(cluster.pods, {})


def test_a_groups_name_reaches_no_further_than_its_namespace(cluster):
    other = cluster.new_namespace()
    ours, _ = gang("shared", 2, cluster.queue())
    _, theirs = gang("shared", 2, cluster.queue(user="bob", namespaces=[other]))
    cluster.create(ours)
    cluster.create(theirs, other)
    cluster.wait_for_message("shared-0", "1 of 2 members")
    assert cluster.jobs() == []


def test_input_past_the_limits_is_refused_and_delays_nobody(cluster):
    queue = cluster.queue()
    cluster.create(pod("huge", queue, options={"group": "g", "group-size": 10**9}))
    cluster.create(pod("long", queue, options={"constraint": "x" * 200_000}))
    cluster.create(pod("fine", queue))
    cluster.wait_for_phase("Running", "fine")
    cluster.wait_for_message("huge", "8192")
    assert len(cluster.wait_for_message("long", "longer than 1024 characters")) < 200


def test_two_bridges_share_one_slurm_and_leave_each_others_jobs_alone(cluster, bridge, another_bridge):
    """The second plays another Kubernetes cluster's bridge, to which the first one's jobs have no pods."""
    names = {"SBRIDGE_CLUSTER_ID": "other", "SBRIDGE_LEASE_NAME": "other", "SBRIDGE_SCHEDULER_NAMES": "other"}
    queue = cluster.queue()
    cluster.create([pod("first", queue), pod("second", queue, schedulerName="other")])
    cluster.wait_for_phase("Running", "first")
    another_bridge.start(**names)
    cluster.wait_for_phase("Running", count=2)
    bridge.restart()
    consistently(lambda: [job.state for job in cluster.jobs()], ["RUNNING"] * 2)
