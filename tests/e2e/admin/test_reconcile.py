"""`sbridge reconcile`, with the service down and with it at work."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

import pytest

from bridge.model.marks import Stamp, StepMark
from bridge.model.names import JOB_ID, SPOD_STEP, STAMP
from tests.support import eventually, gang, pod


def bind_one(cluster, name, group, job):
    """What a service leaves that dies between two bindings."""
    submitted = datetime.fromisoformat(cluster.show("job", job.id)["SubmitTime"]).timestamp()
    annotations = {JOB_ID: str(job.id), STAMP: str(Stamp(group, job.id, int(submitted), 0, 0))}
    binding = {"metadata": {"name": name, "annotations": annotations}, "target": {"name": job.nodes[0]}}
    cluster.request("POST", f"{cluster.path('Pod', name)}/binding", binding)


def statuses(findings):
    return {(one["kind"], one["name"]): one["status"] for one in findings}


def test_every_kind_of_drift_is_listed_and_then_mended_with_the_service_down(cluster, bridge, cli):
    queue = cluster.queue("hybrid")
    cluster.create([pod(name, queue) for name in ("healthy", "orphan", "twice")])
    cluster.create([*gang("lost", 2, queue, stop_seconds=1), *gang("moved", 1, queue)])
    cluster.wait_for_phase("Running", count=6)
    cluster.slurm("scontrol", "update", "partition=gpu", "state=down")
    cluster.undo.callback(cluster.slurm, "scontrol", "update", "partition=gpu", "state=up")
    cluster.create(gang("half", 2, cluster.queue("gpu")))
    ids = {name: cluster.job_id(name) for name in ("healthy", "orphan", "twice", "lost-0", "moved-0")}
    half = eventually(lambda: cluster.job_id("half-0"))
    bridge.kill()

    cluster.slurm("scontrol", "update", "partition=gpu", "state=up")
    cluster.delete("Pod", "orphan")
    cluster.slurm("scancel", ids["lost-0"])
    tag = f"--comment={cluster.job(ids['twice']).comment}"
    duplicate = cluster.sbatch("sleep 600", "--hold", tag)
    strangers = cluster.sbatch("sleep 600", "--hold", tag, user="bob")
    stamp = replace(Stamp.parse(cluster.pod("moved-0")["metadata"]["annotations"][STAMP]), seat=1)
    cluster.create(pod("moved-1", queue, nodeName="sim2", annotations={STAMP: stamp}))
    cluster.create([pod("stray", queue, nodeName="sim3"), pod("new", queue)])
    step = StepMark("alice", "1", "sim3", 999_999, 1, 0, 0, 1, 1, 100, 0)
    cluster.create(pod("spod", nodeName="sim3", annotations={SPOD_STEP: step}))
    cluster.kubectl("cordon", "node2")
    eventually(lambda: cluster.job(half).state, "RUNNING")
    bind_one(cluster, "half-0", "group/half", cluster.job(half))
    eventually(lambda: "orphan" not in cluster.pods())

    expected = {
        ("OrphanJob", "pod/orphan"),
        ("PodWithoutJob", "group/lost"),
        ("PodWithoutJob", "pod/stray"),
        ("PodWithoutJob", "pod/spod"),
        ("DuplicateJob", "pod/twice"),
        ("WrongNode", "group/moved"),
        ("HalfBoundGang", "group/half"),
        ("NodeMismatch", "node/node2"),
    }
    before = cluster.jobs("PENDING", "RUNNING")
    assert statuses(cli.items("reconcile", status=2)) == dict.fromkeys(expected, "Planned")
    assert cluster.jobs("PENDING", "RUNNING") == before
    assert not any(map(cluster.is_stopping, cluster.pods())) and not cluster.node_of("half-1")

    mended = statuses(cli.items("reconcile", "--apply"))
    assert expected <= mended.keys() and set(mended.values()) == {"Mended"}
    assert set(cluster.pods()) == {"healthy", "twice", "moved-0", "half-0", "half-1", "new"}
    assert cluster.job_id("half-1") == half
    kept = {ids["healthy"], ids["twice"], ids["moved-0"], half, strangers}
    eventually(lambda: {job.id for job in cluster.active_jobs()}, kept)
    assert cluster.job(duplicate).state == "CANCELLED"
    assert cluster.node_states()["node2"] == "drained"
    said = cli.run("reconcile").stderr
    assert "in step" in said and "to submit them: 1" in said


@pytest.mark.one_release
def test_a_pod_on_a_dead_node_is_listed_at_once_and_given_up_after_the_wait(cluster, bridge, cli):
    cluster.create(pod("stuck", cluster.queue(), terminationGracePeriodSeconds=1))
    cluster.wait_for_phase("Running")
    node, job = cluster.node_of("stuck"), cluster.job_id("stuck")
    bridge.kill()
    cluster.set_kubelet(node, alive=False)
    dead = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    cluster.patch("Node", node, dead, subresource="status")
    cluster.delete("Pod", "stuck")

    here = ("reconcile", "--apply", "-n", cluster.namespace)
    (finding,) = eventually(lambda: cli.items(*here, status=2))
    assert (finding["kind"], finding["status"]) == ("StuckPod", "Manual") and "--force" in finding["fix"]
    assert cluster.job(job).state == "RUNNING"

    assert statuses(cli.items(*here, SBRIDGE_DEAD_NODE_WAIT=0)) == {("StuckPod", "pod/stuck"): "Mended"}
    assert cluster.job(job).state == "CANCELLED"
    assert cluster.node_states()[node] == "drained"


@pytest.mark.one_release
def test_applying_beside_a_busy_service_gives_no_gang_a_second_job(cluster, bridge, cli):
    queue, count = cluster.queue(), 0
    with ThreadPoolExecutor() as pool:
        applying = pool.submit(lambda: [cli.run("reconcile", "--apply") for _ in range(2)])
        while not applying.done():
            cluster.create(gang(f"g{count}", 3, queue, run_seconds=0.5))
            eventually(lambda count=count: cluster.node_of(f"g{count}-2"))
            count += 1
        applying.result()
    cluster.wait_for_phase("Succeeded", count=3 * count)
    eventually(lambda: [job.state for job in cluster.jobs()], ["COMPLETED"] * count)


def test_a_refused_credential_is_an_error_and_not_an_empty_queue(cluster, cli, tmp_path):
    (key := tmp_path / "key").write_bytes(secrets.token_bytes(32))
    assert "token" in cli.error("reconcile", "--apply", SBRIDGE_SLURM_JWT_KEY_FILE=key)


@pytest.mark.one_release
def test_gangs_under_a_scheduler_name_that_the_shell_lacks_are_no_orphans(cluster, bridge):
    bridge.restart(SBRIDGE_SCHEDULER_NAMES="sbridge,borrowed")
    cluster.create(pod("guest", cluster.queue(), schedulerName="borrowed"))
    cluster.wait_for_phase("Running", "guest")
    assert bridge.cli("reconcile", "--apply").returncode == 0
    assert [job.state for job in cluster.jobs()] == ["RUNNING"]
