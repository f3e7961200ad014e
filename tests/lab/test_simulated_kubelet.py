"""The simulated kubelet, against the real API server."""

import pytest

from tests.support import consistently, eventually, pod

pytestmark = pytest.mark.one_release
KEEP = ["test.sbridge.dev/keep"]


def outcome(cluster, name):
    status = cluster.pod(name)["status"]
    return status["phase"], status["containerStatuses"][0]["state"]["terminated"]["exitCode"]


def test_pods_end_as_they_do_under_a_real_kubelet(cluster):
    behaviours = {
        "succeeds": ({"run_seconds": 0.1}, ("Succeeded", 0)),
        "fails": ({"run_seconds": 0.1, "exit_code": 3}, ("Failed", 3)),
        "stop-quick": ({}, ("Failed", 143)),
        "stop-clean": ({"stop_seconds": 0.2, "exit_code": 0}, ("Succeeded", 0)),
        "stop-never": ({"stop_seconds": 99, "terminationGracePeriodSeconds": 1}, ("Failed", 137)),
    }
    expected = {}
    for node in ("sim1", "node1"):
        for name, (behaviour, end) in behaviours.items():
            manifest = pod(f"{name}-{node}", cpu="10m", nodeName=node, **behaviour)
            manifest["metadata"]["finalizers"] = KEEP
            cluster.create(manifest)
            expected[f"{name}-{node}"] = end
    for name in cluster.wait_for_phase("Running", "stop-"):
        cluster.delete("Pod", name)
    eventually(lambda: {name: outcome(cluster, name) for name in expected}, expected)


def test_a_pod_that_does_not_fit_fails_until_room_is_freed(cluster):
    cluster.create(pod("holder", gpus=8, nodeName="sim1"))
    cluster.create(pod("late", gpus=1, nodeName="sim1"))
    cluster.create(pod("wide", cpu=65, nodeName="sim2"))
    reasons = lambda: [cluster.pod(name)["status"]["reason"] for name in ("late", "wide")]  # noqa: E731
    eventually(reasons, ["OutOfnvidia.com/gpu", "OutOfcpu"])
    assert cluster.condition("holder", "Ready")["status"] == "True"

    cluster.end_pod("holder", 5)
    eventually(lambda: outcome(cluster, "holder"), ("Failed", 5))
    cluster.create(pod("next", gpus=8, nodeName="sim1"))
    cluster.wait_for_phase("Running", "next")


def test_a_dead_kubelet_finishes_no_deletion_until_it_is_back(cluster):
    cluster.add_simulated_node("late-node", cpus=4)
    cluster.create(pod("stuck", nodeName="late-node"))
    cluster.wait_for_phase("Running")
    cluster.set_kubelet("late-node", alive=False)
    cluster.delete("Pod", "stuck")
    consistently(lambda: cluster.phase("stuck"), "Running", seconds=0.3)
    cluster.set_kubelet("late-node", alive=True)
    eventually(cluster.pods, {})


def test_deadlines_and_restart_policies_hold(cluster):
    cluster.create(pod("overdue", nodeName="sim1", activeDeadlineSeconds=1))
    cluster.create(pod("crashing", nodeName="sim1", run_seconds=0, exit_code=1, restartPolicy="OnFailure"))
    eventually(lambda: cluster.pod("overdue")["status"]["reason"], "DeadlineExceeded")
    status = cluster.pod("crashing")["status"]
    assert status["phase"] == "Running" and status["containerStatuses"][0]["restartCount"] >= 1
