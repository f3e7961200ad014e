"""Installing, upgrading and uninstalling, with real containers running."""

import base64
import json

from bridge.lab.shape import BUSYBOX
from tests.kind.site import WORKERS
from tests.support import consistently, eventually, gang, pod
from tests.support.roles import NAMESPACE
from tests.support.sweep import ADMISSION_KINDS

POD_GROUPS = "podgroups.scheduling.x-k8s.io"


def replicas(cluster):
    found = cluster.list("Pod", NAMESPACE, labels="app.kubernetes.io/component=bridge")
    return {replica["metadata"]["name"]: replica for replica in found}


def in_bridge(cluster, *argv):
    return cluster.kubectl("exec", f"--namespace={NAMESPACE}", "deploy/sbridge", "--", *argv)


def containers(cluster, prefix):
    """What would change if a pod were stopped or replaced."""
    return {
        name: (found["metadata"].get("deletionTimestamp"), found["status"]["containerStatuses"][0]["state"])
        for name, found in cluster.pods(prefix).items()
    }


def start_training(cluster, **arguments):
    """A gang that fills both workers, and exits with 0 once each pod has the file /tmp/done."""
    script = "trap 'exit 143' TERM; until [ -f /tmp/done ]; do sleep 0.2; done"
    cluster.create(gang("train", 2, cluster.queue("pods", **arguments), cpu=2, script=script))
    cluster.wait_for_phase("Running", "train", count=2)
    return cluster.job_id("train-0"), containers(cluster, "train")


def finish_training(cluster, job_id):
    for name in cluster.pods("train"):
        cluster.kubectl("exec", name, "--", "touch", "/tmp/done")
    eventually(lambda: cluster.sacct(job_id)["State"], "COMPLETED", timeout=60)


def run_annotated(cluster, name, queue, script):
    options = (f"--image={BUSYBOX}", "--restart=Never", f"--annotations=sbridge.dev/queue={queue}")
    cluster.kubectl("run", name, *options, "--", "sh", "-c", script)


def tainted(cluster):
    taints = {node["metadata"]["name"]: node["spec"].get("taints", ()) for node in cluster.list("Node")}
    return {name for name in taints for taint in taints[name] if taint["key"] == "sbridge.dev/managed"}


def test_the_install_is_healthy_and_confined(cluster):
    statuses = [replica["status"]["containerStatuses"][0] for replica in replicas(cluster).values()]
    assert [(status["ready"], status["restartCount"]) for status in statuses] == [(True, 0)] * 2
    assert tainted(cluster) >= set(WORKERS)
    assert in_bridge(cluster, "sh", "-c", "id -u; touch /tmp/x 2>&1; ls /etc/sbridge/tls").splitlines() == [
        *("65532", "touch: cannot touch '/tmp/x': Read-only file system"),
        *("ca.crt", "tls.crt", "tls.key"),
    ]
    checks = json.loads(in_bridge(cluster, "sbridge", "doctor", "-o", "json"))["items"]
    assert [check for check in checks if check["verdict"] not in ("ok", "note")] == []


def test_the_queue_annotation_is_enough(cluster):
    run_annotated(cluster, "hello", cluster.queue("pods"), "echo hello; exit 3")
    cluster.wait_for_phase("Failed", "hello")
    assert cluster.logs("hello") == "hello\n"
    job_id = cluster.job_id("hello")
    outcome = ("User", "State", "ExitCode")
    eventually(lambda: [cluster.sacct(job_id)[key] for key in outcome], ["alice", "FAILED", "3:0"])


def test_preemption_stops_real_containers(cluster):
    job_id, _ = start_training(cluster, qos="low")
    cluster.create(pod("urgent", cluster.queue("pods", qos="high"), cpu=2, script="true"))
    cluster.wait_for_phase("Succeeded", "urgent", timeout=60)
    eventually(lambda: cluster.pods("train"), {})
    eventually(lambda: cluster.sacct(job_id)["State"], "PREEMPTED")


def test_an_upgrade_in_mid_run_stops_nothing(cluster, site):
    job_id, running = start_training(cluster)
    cluster.create(pod("queued", cluster.queue("pods"), cpu=2, script="true"))
    queued = eventually(lambda: cluster.job_id("queued"))
    old, secret = replicas(cluster), cluster.get("Secret", "sbridge-tls", NAMESPACE)["data"]

    changes = (
        "settings.SBRIDGE_LOG_LEVEL=debug,tls.extraNames={bridge.example.org},networkPolicy.enabled=true"
    )
    site.helm(
        "upgrade", "sbridge", "chart", "--reuse-values", "--wait", "--wait-for-jobs", f"--set={changes}"
    )
    eventually(lambda: old.keys().isdisjoint(replicas(cluster)), timeout=60)

    renewed = cluster.get("Secret", "sbridge-tls", NAMESPACE)["data"]
    assert b"CERTIFICATE" in base64.b64decode(renewed["tls.crt"])
    assert (renewed["ca.crt"] == secret["ca.crt"], renewed["tls.crt"] == secret["tls.crt"]) == (True, False)
    assert containers(cluster, "train") == running
    finish_training(cluster, job_id)
    run_annotated(cluster, "later", cluster.queue("pods"), "true")
    cluster.wait_for_phase("Succeeded", count=4)
    wanted = [job_id, queued, cluster.job_id("later")]
    eventually(lambda: [job.id for job in cluster.jobs("COMPLETED")], wanted)
    assert cluster.jobs("PENDING", "RUNNING", "CANCELLED") == []


def test_an_upgrade_to_a_bad_credential_replaces_nothing(cluster, site):
    old = replicas(cluster)
    site.run(
        "kubectl",
        "create",
        "secret",
        "generic",
        "bad",
        f"-n={NAMESPACE}",
        f"--from-literal=jwt.key={'x' * 32}",
    )
    site.helm("upgrade", "sbridge", "chart", "--reuse-values", "--set=slurm.secret=bad")
    cluster.undo.callback(site.helm, "rollback", "sbridge", "--wait")

    def complaint():
        new = [replica for name, replica in replicas(cluster).items() if name not in old]
        return new[0]["status"]["initContainerStatuses"][0]["lastState"]["terminated"]["message"]

    assert eventually(complaint, timeout=60).startswith("error: ")
    assert not any("deletionTimestamp" in replicas(cluster)[name]["metadata"] for name in old)


def test_an_uninstall_blocks_nothing_and_a_new_install_carries_on(cluster, site):
    job_id, running = start_training(cluster)
    # From here on, the PodGroup CRD is as another project would have it.
    theirs = [{"op": "add", "path": "/spec/names/categories", "value": ["theirs"]}]
    theirs.append({"op": "replace", "path": "/metadata/annotations", "value": {}})
    crd = cluster.patch("CustomResourceDefinition", POD_GROUPS, theirs, type="json")

    site.helm("uninstall", "sbridge", "--wait")
    assert tainted(cluster) == set()
    eventually(lambda: [found for kind in ADMISSION_KINDS for found in cluster.list(kind)], [], timeout=60)
    eventually(lambda: cluster.list("Pod", NAMESPACE), [], timeout=60)
    assert "sbridge" not in cluster.kubectl("get", "clusterroles,clusterrolebindings", "--output=name")
    assert not any(queue["metadata"].get("finalizers") for queue in cluster.list("SlurmQueue"))
    on_a_worker = {"kubernetes.io/hostname": WORKERS[0]}
    cluster.create(pod("plain", options={"queue": "any"}, cpu=None, script="true", nodeSelector=on_a_worker))
    cluster.wait_for_phase("Succeeded", "plain")
    assert containers(cluster, "train") == running

    site.run("compose/up")
    eventually(lambda: tainted(cluster) >= set(WORKERS), timeout=60)
    consistently(lambda: containers(cluster, "train"), running)
    finish_training(cluster, job_id)
    after = cluster.get("CustomResourceDefinition", POD_GROUPS)
    assert (after["spec"], after["metadata"]["uid"]) == (crd["spec"], crd["metadata"]["uid"])
