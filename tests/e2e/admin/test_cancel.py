"""`sbridge cancel` and `sbridge resume`."""

import pytest

from tests.support import batch_job, eventually, gang, pod

JOB = "batch/v1/Job"


def indexed_job(name, queue, **arguments):
    return batch_job(
        name, pod(name, queue, **arguments), completionMode="Indexed", completions=2, parallelism=2
    )


def test_cancel_ends_gangs_with_and_without_a_job_and_resume_queues_them_again(cluster, bridge, cli):
    queue, here = cluster.queue("hybrid"), ("-n", cluster.namespace)
    cluster.create([indexed_job("train", queue), pod("other", queue)])
    cluster.wait_for_phase("Running", count=3)
    cluster.create([indexed_job("huge", queue, gpus=9), *gang("few", 3, queue)[:2]])
    eventually(lambda: len(cluster.pods("huge")), 2)
    job = cluster.job_id(min(cluster.pods("train")))
    batch = cluster.sbatch("true", "--hold")

    assert "not the bridge's" in cli.error("cancel", job, batch)
    assert (cluster.job(job).state, cluster.job(batch).state) == ("RUNNING", "PENDING")

    said = cli.run("cancel", job, "job/huge", "few-1", *here).stdout
    assert f"cancelled (Slurm job {job})" in said and "group/few cancelled (it had no" in said
    eventually(lambda: list(cluster.pods()), ["other"])
    eventually(lambda: cluster.job(job).state, "CANCELLED")
    assert [cluster.get(JOB, name)["spec"]["suspend"] for name in ("train", "huge")] == [True, True]

    (why,) = cli.items("explain", "train", *here)
    assert (why["state"], why["evidence"]) == ("Suspended", [f"Slurm job {job} is CANCELLED"])
    assert cli.run("resume", job).stdout == f"{cluster.namespace}/job/train resumed\n"
    pods = cluster.wait_for_phase("Running", "train", count=2)
    assert cluster.job_id(min(pods)) > job
    assert cluster.get(JOB, "huge")["spec"]["suspend"]


@pytest.mark.one_release
def test_with_the_service_down_a_workload_that_cannot_be_suspended_is_held(cluster, bridge, cli):
    held = indexed_job("train", cluster.queue(), labels={"app": "train"})
    owner = cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "above"}})
    above = {"apiVersion": "v1", "kind": "ConfigMap", "name": "above", "uid": owner["metadata"]["uid"]}
    held["metadata"]["ownerReferences"] = [above | {"controller": True}]  # which might undo a suspension
    cluster.create(held)
    first = cluster.wait_for_phase("Running", count=2)
    job, here = cluster.job_id(min(first)), ("-n", cluster.namespace)
    bridge.kill()

    cli.run("cancel", "-l", "app=train", *here)
    assert cluster.job(job).state == "CANCELLED"
    eventually(lambda: first.keys().isdisjoint(cluster.pods()))
    (why,) = cli.items("explain", "job/train", *here)
    assert (why["heldBy"], why["remedy"]) == ("hold", f"run: sbridge resume -n {cluster.namespace} job/train")

    cli.run("resume", job)
    assert cluster.list("sbridge.dev/v1alpha1/SlurmHold") == []
