"""Removing what a test, or an interrupted run, left in either system."""

import contextlib

from bridge.lab.kube_api import ApiError
from bridge.lab.kube_config import MANAGED, simulated_node
from tests.support.cluster import TEST_LABEL
from tests.support.waiting import eventually

ADMISSION_KINDS = (
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingAdmissionPolicy",
)
_KUBELETS_OWN = ("kubernetes.io/", "beta.kubernetes.io/", "alpha.kubernetes.io/", "volumes.kubernetes.io/")


def remove_admission(cluster):
    for kind in ADMISSION_KINDS:
        cluster.delete(kind, None)


def remove_lease(cluster):
    """So that the next bridge need not wait for a killed one's to run out."""
    cluster.delete("coordination.k8s.io/v1/Lease", "sbridge", "kube-system")


def remove_objects(cluster, kinds):
    """Remove all pods and queues, the tests' namespaces, and what tests made of these cluster-wide kinds."""
    # Namespaces go first, so that no controller makes new pods. Nothing waits for them to vanish.
    for namespace in cluster.list("Namespace", labels=TEST_LABEL, fields="status.phase=Active"):
        cluster.delete("Namespace", namespace["metadata"]["name"])
    for kind in set(kinds) - {"v1/Namespace"}:
        with contextlib.suppress(ApiError):  # the kind may have gone with its CRD
            for obj in cluster.list(kind, labels=TEST_LABEL):
                cluster.delete(kind, obj["metadata"]["name"])
    eventually(lambda: _force_delete(cluster, "Pod") + _force_delete(cluster, "SlurmQueue"), [], timeout=60)


def _force_delete(cluster, kind):
    found = [obj["metadata"] for obj in cluster.list(kind, "*")]
    for namespace in {metadata.get("namespace") for metadata in found}:
        cluster.delete(kind, None, namespace, grace=0)
    for metadata in found:
        if metadata.get("finalizers"):
            with contextlib.suppress(ApiError):
                cluster.patch(
                    kind, metadata["name"], {"metadata": {"finalizers": None}}, metadata.get("namespace")
                )
    return [metadata["name"] for metadata in found]


def reset_kubernetes_nodes(cluster, nodes):
    found = {node["metadata"]["name"]: node for node in cluster.list("Node")}
    for name in found.keys() - {node.name for node in nodes}:
        cluster.delete("Node", name)
    for node in nodes:
        fresh = simulated_node(node.name, node.cpus, node.memory, node.gpus)
        if node.kubelet == "real":
            _reset_node(cluster, found[node.name], {MANAGED: "true"})
            if added := {name: None for name in found[node.name]["status"]["capacity"] if "/" in name}:
                status = {"capacity": added, "allocatable": added}
                cluster.patch("Node", node.name, {"status": status}, subresource="status")
        elif node.name not in found:
            cluster.request("POST", cluster.path("Node"), fresh)
        else:
            _reset_node(cluster, found[node.name], fresh["metadata"]["labels"])
            if _offer(found[node.name]) != _offer(fresh):
                replace = [{"op": "replace", "path": "/status", "value": fresh["status"]}]
                cluster.patch("Node", node.name, replace, subresource="status", type="json")


def _offer(node):
    conditions = [(c["type"], c["status"]) for c in node["status"].get("conditions", ())]
    return node["status"].get("allocatable"), conditions


def _reset_node(cluster, node, labels):
    def changes(have, wanted):
        removed = {key: None for key in have if not key.startswith(_KUBELETS_OWN)}
        return {key: value for key, value in (removed | wanted).items() if have.get(key) != value}

    metadata, spec = node["metadata"], node["spec"]
    patch = {
        "labels": changes(metadata.get("labels", {}), labels),
        "annotations": changes(metadata.get("annotations", {}), {}),
    }
    taints = [taint for taint in spec.get("taints", ()) if taint["key"] == MANAGED]  # the bridge's own
    if any(patch.values()) or taints != spec.get("taints", []) or spec.get("unschedulable"):
        cluster.patch(
            "Node", metadata["name"], {"metadata": patch, "spec": {"taints": taints, "unschedulable": None}}
        )


def end_jobs(cluster):
    def cancel_remaining():
        jobs = cluster.active_jobs()
        if waiting := [job.id for job in jobs if job.state != "COMPLETING"]:
            cluster.slurm("scancel", "--quiet", *waiting, check=False)
        # A job that traps SIGTERM would hold its nodes for all of KillWait.
        for node in {node for job in jobs if job.state == "COMPLETING" for node in job.nodes}:
            kill = "scontrol listpids | awk '$1 + 0 > 1 { print $1 }' | xargs -r kill -KILL"
            cluster.slurm("sh", "-c", kill, node=node, check=False)
        return jobs

    eventually(cancel_remaining, [], timeout=15)


def reset_slurm_nodes(cluster, nodes):
    wanted = dict.fromkeys((node.name for node in nodes), "idle")
    for line in cluster.slurm("scontrol", "--oneliner", "show", "reservations").splitlines():
        if line.startswith("ReservationName="):
            cluster.slurm("scontrol", "delete", line.split()[0])
    # sinfo would miss a dynamic node that is in no partition.
    listed = cluster.slurm("scontrol", "--oneliner", "show", "nodes").splitlines()
    for name in {line.split()[0].removeprefix("NodeName=") for line in listed} - wanted.keys():
        cluster.slurm("scontrol", "delete", f"NodeName={name}", check=False)

    def resume_unavailable():
        states = cluster.node_states()
        if out := [name for name, state in states.items() if state.startswith(("drain", "down", "fail"))]:
            cluster.slurm("scontrol", "update", f"NodeName={','.join(out)}", "State=RESUME", check=False)
        return states

    eventually(resume_unavailable, wanted, timeout=4)


def slurm_fingerprint(cluster):
    """The settings that a test can change through Slurm's commands, and that no sweep puts back."""
    script = """
        sacctmgr --noheader --parsable2 show associations
        sacctmgr --noheader --parsable2 show qos
        sacctmgr --noheader --parsable2 show users
        sinfo --all --Node --noheader --format='%N %P %a %l %c %m %G %f %w %h %M %p'
    """
    return cluster.slurm("sh", "-ec", script)
