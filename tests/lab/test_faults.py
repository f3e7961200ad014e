"""What a test does to the lab is real, and is undone."""

import pytest

from tests.support import batch_job, eventually, pod
from tests.support.cluster import Cluster

pytestmark = pytest.mark.one_release


def test_daemons_and_files_are_disturbed_and_restored(lab, cluster):
    generation = lab.generation
    lab.add_slurm_conf("KillWait=7")
    lab.put("/usr/local/bin/hook", "#!/bin/sh\necho hooked\n", 0o755)
    eventually(lambda: "= 7 sec" in cluster.slurm("sh", "-c", "scontrol show config | grep KillWait"))
    assert cluster.slurm("hook") == "hooked"
    lab.kill("kubelet-node1", "slurmrestd")
    lab.lift_scheduler_rate_limit()
    lab.freeze("slurmctld")
    assert cluster.slurm("timeout", "0.3", "squeue", check=False).returncode == 124
    assert [name for name in lab.daemons if not lab.is_running(name)] == ["slurmrestd", "kubelet-node1"]

    lab.tidy(cluster)

    assert lab.generation == generation
    assert all(map(lab.is_running, lab.daemons))
    assert "= 30 sec" in cluster.slurm("sh", "-c", "scontrol show config | grep KillWait")
    assert not lab.slurm_path("/usr/local/bin/hook").exists()
    cluster.create(pod("after", nodeName="node1", run_seconds=0), cluster.new_namespace())
    eventually(lambda: [p["status"]["phase"] for p in cluster.list("Pod", "*")], ["Succeeded"])


def test_what_an_interrupted_run_left_is_swept(lab, cluster):
    generation = lab.generation
    cluster.queue()
    cluster.create(batch_job("owner", pod("template", nodeName="sim1", stop_seconds=99)))
    cluster.create(
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "left"}}
    )
    cluster.add_simulated_node("extra")
    cluster.patch("Node", "sim2", {"metadata": {"labels": {"rack": "a"}}, "spec": {"unschedulable": True}})
    cluster.patch("Node", "sim2", {"status": {"allocatable": {"cpu": "1"}}}, subresource="status")
    cluster.slurm("scontrol", "create", "NodeName=dynamic", "NodeAddr=127.0.0.1", "CPUs=1", "State=External")
    cluster.slurm("scontrol", "update", "NodeName=sim3,node2", "State=DRAIN", "Reason=test")
    job = cluster.sbatch("trap '' TERM; echo started; sleep 999", "--nodelist=node1")
    eventually(lambda: cluster.slurm("cat", f"slurm-{job}.out", user="alice"), "started")
    cluster.wait_for_phase("Running")

    lab.tidy(thorough=True)

    after = Cluster(lab)
    assert lab.generation == generation
    assert after.list("Pod", "*") == after.list("SlurmQueue") == after.active_jobs() == []
    assert after.get("PriorityClass", "left") is after.get("Node", "extra") is None
    node = after.get("Node", "sim2")
    assert "rack" not in node["metadata"]["labels"] and not node["spec"].get("unschedulable")
    assert node["status"]["allocatable"]["cpu"] == "64"
    assert set(after.node_states().values()) == {"idle"}
    assert "dynamic" not in after.slurm("scontrol", "show", "nodes")
