"""Keeping the nodes of both systems in step."""

import pytest

from tests.support.objects import batch_job, pod
from tests.support.waiting import consistently, eventually

MANAGED = "sbridge.dev/managed"


def is_tainted(cluster, node):
    return any(taint["key"] == MANAGED for taint in cluster.get("Node", node)["spec"].get("taints", ()))


def shown(cluster, node):
    return cluster.get("Node", node)["metadata"].get("annotations", {}).get("sbridge.dev/slurm-state", "")


def slurm_knows(cluster, node):
    return f"NodeName={node} " in cluster.slurm("scontrol", "--oneliner", "show", "nodes")


def drain_reason(cluster, node):
    found = cluster.show("node", node)
    return found["Reason"] if "DRAIN" in found["State"] else None


def scontrol_update(cluster, node, *changes):
    cluster.slurm("scontrol", "update", f"NodeName={node}", *changes)


def cordon(cluster, node, cordoned=True):
    cluster.patch("Node", node, {"spec": {"unschedulable": cordoned}})


def set_metadata(cluster, node, part, values):
    cluster.patch("Node", node, {"metadata": {part: values}})


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


@pytest.fixture
def queue(cluster):
    return cluster.queue(allowedQos=["polite", "high"])


@pytest.fixture
def dynamic(cluster, bridge, queue):
    """A node that the bridge has registered, in the partition of the only queue."""
    eventually(lambda: cluster.get("SlurmQueue", queue)["status"])
    cluster.add_simulated_node("dyn1", cpus=8, memory=16000, gpus=2)
    eventually(lambda: cluster.show("node", "dyn1")["Partitions"], "gpu")
    return "dyn1"


def test_the_taint_follows_the_label_and_evicts_nothing(cluster, bridge):
    other = {"key": "example.com/other", "effect": "PreferNoSchedule"}
    eventually(lambda: is_tainted(cluster, "sim1"))
    cluster.patch("Node", "sim1", [{"op": "add", "path": "/spec/taints/-", "value": other}], type="json")
    set_metadata(cluster, "sim1", "labels", {MANAGED: None})
    eventually(lambda: cluster.get("Node", "sim1")["spec"]["taints"], [other])

    cluster.create(pod("earlier", nodeName="sim1"))
    cluster.wait_for_phase("Running", "earlier")
    set_metadata(cluster, "sim1", "labels", {MANAGED: "True"})
    eventually(lambda: is_tainted(cluster, "sim1"))
    consistently(lambda: cluster.phase("earlier") == "Running" and not cluster.is_stopping("earlier"))


def test_cordon_and_not_ready_drain_in_slurm(cluster, bridge):
    cordon(cluster, "sim1")
    cluster.set_kubelet("sim2", alive=False)

    def set_ready(status):
        conditions = [{"type": "Ready", "status": status}]
        cluster.patch("Node", "sim2", {"status": {"conditions": conditions}}, subresource="status")

    set_ready("False")
    eventually(lambda: "cordoned" in (drain_reason(cluster, "sim1") or ""))
    eventually(lambda: "not Ready" in (drain_reason(cluster, "sim2") or ""))
    cordon(cluster, "sim1", False)
    set_ready("True")
    eventually(lambda: [drain_reason(cluster, node) for node in ("sim1", "sim2")], [None, None])
    eventually(lambda: shown(cluster, "sim1"), "")


def test_neither_side_undoes_the_others_admin(cluster, bridge):
    scontrol_update(cluster, "node1", "State=DRAIN", "Reason=bad DIMM")
    cordon(cluster, "node1")
    cordon(cluster, "node2")
    eventually(lambda: shown(cluster, "node1"), "DRAIN: bad DIMM")
    eventually(lambda: drain_reason(cluster, "node2"))

    cordon(cluster, "node1", False)
    scontrol_update(cluster, "node2", "State=RESUME")
    eventually(lambda: drain_reason(cluster, "node2"))
    assert cluster.get("Node", "node2")["spec"]["unschedulable"]
    assert drain_reason(cluster, "node1").startswith("bad DIMM")


@pytest.mark.bridge_env(SBRIDGE_DEAD_NODE_WAIT="0")
def test_a_drain_for_a_stuck_pod_ends_with_the_pod(cluster, bridge, queue):
    cluster.create(pod("stuck", queue, terminationGracePeriodSeconds=1, **on("sim1")))
    cluster.wait_for_phase("Running", "stuck")
    cluster.set_kubelet("sim1", alive=False)
    cluster.delete("Pod", "stuck")
    eventually(lambda: shown(cluster, "sim1").startswith("DRAIN: sbridge: pod "))
    consistently(lambda: drain_reason(cluster, "sim1"))
    cluster.delete("Pod", "stuck", grace=0)
    eventually(lambda: drain_reason(cluster, "sim1"), None)


def test_a_node_that_only_one_side_knows_is_left_alone(cluster, bridge, queue):
    cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "plain"}})
    cluster.delete("Node", "sim1")
    cluster.create(pod("runs", queue))
    cluster.wait_for_phase("Running", "runs")
    assert cluster.node_of("runs") != "sim1"
    assert cluster.node_states()["sim1"] == "idle"
    assert not slurm_knows(cluster, "plain") and not is_tainted(cluster, "plain")


def test_without_external_nodes_the_node_says_so(cluster, bridge):
    if cluster.has_external_nodes:
        pytest.skip(f"Slurm {cluster.release} has external nodes")
    cluster.add_simulated_node("dyn1")
    eventually(lambda: "has no external nodes" in shown(cluster, "dyn1"))
    eventually(lambda: is_tainted(cluster, "dyn1"))


@pytest.mark.external
def test_a_registered_node_runs_gpu_pods_and_follows_its_kubernetes_node(cluster, queue, dynamic):
    def registered():
        node = cluster.show("node", dynamic)
        return node["CPUTot"], node["RealMemory"], node["Gres"], node["Partitions"]

    assert registered() == ("8", "16000", "gpu:2", "gpu")
    assert "EXTERNAL" in cluster.show("node", dynamic)["State"]
    cluster.create(pod("gpus", queue, gpus=2, **on(dynamic)))
    cluster.wait_for_phase("Running", "gpus")
    job = cluster.job(cluster.job_id("gpus"))
    assert (job.nodes, job.tres["gres/gpu"]) == ([dynamic], "2")

    template = pod("t", cpu="100m", memory="1000Mi", labels={"app": "agent"}, **on(dynamic))
    template["spec"] |= {"restartPolicy": "Always", "tolerations": [{"operator": "Exists"}]}
    daemon_set = batch_job("agent", template, selector={"matchLabels": {"app": "agent"}})
    cluster.create(daemon_set | {"apiVersion": "apps/v1", "kind": "DaemonSet"})
    wishes = {"sbridge.dev/features": "fast, ib", "sbridge.dev/partition": "pods"}
    set_metadata(cluster, dynamic, "annotations", wishes)
    eventually(lambda: "once it is idle and in service; it now has cpu=7" in shown(cluster, dynamic))
    assert cluster.job(job.id).state == "RUNNING"

    cluster.end_pod("gpus")
    eventually(registered, ("7", "15000", "gpu:2", "pods"), timeout=30)
    assert {"fast", "ib"} < set(cluster.show("node", dynamic)["AvailableFeatures"].split(","))
    eventually(lambda: shown(cluster, dynamic), "")

    cluster.delete("Node", dynamic)
    eventually(lambda: slurm_knows(cluster, dynamic), False)


@pytest.mark.external
def test_jobs_survive_the_loss_of_a_node_and_a_reconfigure(cluster, queue, dynamic):
    cluster.add_simulated_node("dyn2")
    eventually(lambda: cluster.show("node", "dyn2")["Partitions"], "gpu")
    cluster.create([pod("run-here", queue, **on(dynamic)), pod("run-there", queue, **on("sim2"))])
    cluster.wait_for_phase("Running", "run", count=2)
    cluster.create(pod("waits", queue, cpu=8, **on(dynamic)))  # its job excludes every other node
    eventually(lambda: cluster.jobs("PENDING"))

    cluster.delete("Node", "dyn2")
    eventually(lambda: slurm_knows(cluster, "dyn2"), False)
    cluster.slurm("scontrol", "reconfigure")  # which empties the partition of dynamic nodes
    eventually(lambda: cluster.show("node", dynamic)["Partitions"], "gpu")

    assert cluster.phases("run") == ["Running"] * 2 and not cluster.is_stopping("run-here")
    cluster.end_pod("run-here")
    cluster.wait_for_phase("Running", "waits")

    set_metadata(cluster, dynamic, "labels", {MANAGED: None})
    eventually(lambda: "being removed" in (drain_reason(cluster, dynamic) or ""))
    assert [job.state for job in cluster.active_jobs()] == ["RUNNING"] * 2
    cluster.end_pod("waits")
    eventually(lambda: slurm_knows(cluster, dynamic), False)


@pytest.mark.external
def test_nodes_that_others_created_are_never_changed(cluster, bridge):
    for name in ("theirs", "handmade", "taken"):
        cluster.slurm("scontrol", "create", f"NodeName={name}", "NodeAddr=127.0.0.1", "State=External")
    scontrol_update(cluster, "theirs,taken", "Comment=sbridge=1 cluster=west shape=0")
    # Slurm gets its news from a poll, which the drain shows to have happened.
    scontrol_update(cluster, "sim1", "State=DRAIN", "Reason=probe")
    eventually(lambda: shown(cluster, "sim1"))
    cluster.add_simulated_node("taken")
    cluster.add_simulated_node("handmade")
    eventually(lambda: "cluster west" in shown(cluster, "taken"))
    cluster.delete("Node", "handmade")
    consistently(
        lambda: [cluster.show("node", n)["CPUTot"] for n in ("theirs", "handmade", "taken")], ["1"] * 3
    )


def preempt_politely(cluster, queue, node):
    cluster.create(pod("victim", queue, gpus=8, options={"qos": "polite"}, **on(node)))
    cluster.wait_for_phase("Running", "victim")
    cluster.create(pod("preemptor", queue, gpus=8, options={"qos": "high"}, **on(node)))


def strand(cluster, node):
    """As GraceTime does, ten seconds after its signal to the node has gone unanswered."""
    scontrol_update(cluster, node, "State=NoResp")
    assert "NOT_RESPONDING" in cluster.show("node", node)["State"]


@pytest.mark.external
def test_a_stranded_registered_node_comes_back_for_the_job_that_waits(cluster, queue, dynamic):
    cluster.create(pod("first", queue, gpus=2, **on(dynamic)))
    cluster.wait_for_phase("Running", "first")
    cluster.create(pod("next", queue, gpus=2, **on(dynamic)))
    strand(cluster, dynamic)
    eventually(lambda: "send_user_signal" in shown(cluster, dynamic))
    cluster.end_pod("first")
    cluster.wait_for_phase("Running", "next")


@pytest.mark.external
def test_a_static_node_that_grace_time_strands_comes_back_and_drains_stay(cluster, bridge, queue):
    scontrol_update(cluster, "sim2", "State=DRAIN", "Reason=bad DIMM")
    preempt_politely(cluster, queue, "sim1")
    eventually(lambda: "reconfigure Slurm" in bridge.log, timeout=60)
    cluster.wait_for_phase("Running", "preemptor", timeout=60)
    assert "NOT_RESPONDING" not in cluster.show("node", "sim1")["State"]
    assert drain_reason(cluster, "sim2").startswith("bad DIMM")


@pytest.mark.external
@pytest.mark.bridge_env(SBRIDGE_RECONFIGURE_SLURM="false")
def test_send_user_signal_keeps_grace_time_from_stranding_a_node(lab, cluster, bridge, queue):
    lab.add_slurm_conf("PreemptParameters=send_user_signal")
    preempt_politely(cluster, queue, "sim1")
    cluster.wait_for_phase("Running", "preemptor", timeout=60)
    # A signal that is sent takes ten seconds to fail.
    consistently(lambda: "NOT_RESPONDING" not in cluster.show("node", "sim1")["State"], seconds=12)
