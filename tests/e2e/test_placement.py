"""A scheduler's duties: Slurm chooses, but only among the nodes where the pods can really run."""

import json

import pytest

from bridge.lab.kube_api import ApiError
from tests.support import consistently, eventually, gang, on_nodes, pod

pytestmark = [pytest.mark.usefixtures("bridge"), pytest.mark.one_release]

HOSTNAME = "kubernetes.io/hostname"


def change_node(cluster, name, change, undo):
    cluster.patch("Node", name, change)
    cluster.undo.callback(cluster.patch, "Node", name, undo)


def set_taint(cluster, name, key):
    taint = {"key": key, "effect": "NoSchedule"}
    change_node(cluster, name, {"spec": {"taints": [taint]}}, {"spec": {"taints": None}})


def foreigner(name, node, **arguments):
    """A pod that Slurm knows nothing of, as a DaemonSet's."""
    return pod(name, nodeName=node, **arguments)


def with_host_port(body):
    body["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]
    return body


def with_claim(body, claim):
    body["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
    return body


def storage_class(name, provisioner):
    body = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}}
    return body | {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}


def claim(name, class_name):
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": class_name}
    spec["resources"] = {"requests": {"storage": "1Gi"}}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


def volume(name, class_name, node, **spec):
    affinity = on_nodes(node)["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    spec |= {"accessModes": ["ReadWriteOnce"], "storageClassName": class_name, "capacity": {"storage": "1Gi"}}
    spec |= {"local": {"path": "/data"}, "nodeAffinity": {"required": affinity}}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}


def test_selectors_taints_and_cordons_become_excluded_nodes(cluster):
    set_taint(cluster, "sim1", "maintenance")
    change_node(cluster, "sim2", {"spec": {"unschedulable": True}}, {"spec": {"unschedulable": None}})
    queue = cluster.queue()
    cluster.create(pod("picky", queue, affinity=on_nodes("sim1", "sim2", "sim4")))
    cluster.create(
        pod("tolerant", queue, nodeSelector={HOSTNAME: "sim1"}, tolerations=[{"operator": "Exists"}])
    )
    cluster.create(pod("nowhere", queue, nodeSelector={HOSTNAME: "sim1"}))
    cluster.wait_for_message("nowhere", "1 of 4 nodes: has the taint maintenance")
    eventually(lambda: [cluster.node_of("picky"), cluster.node_of("tolerant")], ["sim4", "sim1"])
    shown = cluster.show("job", cluster.job_id("picky"))
    assert (shown["ExcNodeList"], shown["ReqNodeList"]) == ("sim[1-3]", "(null)")

    cluster.patch("Node", "sim1", {"spec": {"taints": None}})
    eventually(lambda: cluster.node_of("nowhere"), "sim1")


def test_a_queued_job_keeps_its_place_when_its_nodes_change(cluster):
    queue = cluster.queue()
    cluster.create(gang("full", 4, queue, gpus=8))
    cluster.wait_for_phase("Running", "full", count=4)
    cluster.create(pod("queued", queue, gpus=8))
    (job,) = eventually(lambda: cluster.jobs("PENDING"))
    set_taint(cluster, "sim1", "maintenance")
    eventually(lambda: cluster.show("job", job.id)["ExcNodeList"], "sim1")
    for rank in range(4):
        cluster.end_pod(f"full-{rank}")
    cluster.wait_for_phase("Running", "queued")
    assert (cluster.job_id("queued"), cluster.node_of("queued")) == (job.id, "sim2")


def test_room_that_other_schedulers_pods_use_is_not_handed_out(cluster):
    cluster.create([foreigner(f"daemon-{n}", f"sim{n}", cpu=10) for n in (1, 2, 3, 4)])
    cluster.wait_for_phase("Running", "daemon", count=4)
    queue = cluster.queue()
    cluster.create(gang("tight", 4, queue, cpu=16, affinity=on_nodes("sim1", "sim2")))
    cluster.wait_for_phase("Running", "tight", count=4)

    # Slurm sees room for four of these on one node, and the kubelet for three.
    singles = [pod(f"single-{n}", queue, cpu=16, affinity=on_nodes("sim3", "sim4")) for n in range(6)]
    cluster.create(singles)
    cluster.wait_for_phase("Running", "single", count=6)
    assert sorted(map(cluster.node_of, cluster.pods("single"))) == ["sim3"] * 3 + ["sim4"] * 3


def test_a_nodes_pod_count_is_respected(cluster):
    node = cluster.get("Node", "sim1")

    def set_pods(count):
        patch = json.dumps({"status": {"allocatable": {"pods": str(count)}}})
        cluster.kubectl("patch", "node", "sim1", "--subresource=status", "--patch", patch)

    set_pods(1)
    cluster.undo.callback(set_pods, node["status"]["allocatable"]["pods"])
    cluster.create(gang("few", 3, cluster.queue(), affinity=on_nodes("sim1")))
    cluster.wait_for_message("few-0", "can take 1 of 3")


def test_host_ports_and_anti_affinity_keep_pods_apart(cluster):
    queue = cluster.queue()
    cluster.create(with_host_port(foreigner("holder", "sim1")))
    cluster.wait_for_phase("Running", "holder")
    cluster.create([with_host_port(body) for body in gang("port", 3, queue)])
    term = {"labelSelector": {"matchLabels": {"app": "lonely"}}, "topologyKey": HOSTNAME}
    lonely = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster.create(gang("lonely", 3, queue, labels={"app": "lonely"}, affinity=lonely))
    cluster.wait_for_phase("Running", count=7)
    assert sorted(map(cluster.node_of, cluster.pods("port"))) == ["sim2", "sim3", "sim4"]
    taken = set(map(cluster.node_of, cluster.pods("lonely")))
    assert len(taken) == 3

    cluster.create(pod("shunned", queue, labels={"app": "lonely"}))
    assert eventually(lambda: cluster.node_of("shunned")) not in taken


def test_a_constraint_that_cannot_be_honoured_is_refused(cluster):
    queue = cluster.queue()
    term = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": HOSTNAME}
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    spread = [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}]
    cluster.create(
        [pod("near", queue, affinity=near), pod("spread", queue, topologySpreadConstraints=spread)]
    )
    cluster.wait_for_message("near", "required pod affinity is not supported")
    cluster.wait_for_message("spread", "DoNotSchedule is not supported")
    assert cluster.jobs() == []


def test_a_pod_follows_its_volume(cluster):
    name, queue = cluster.namespace, cluster.queue()
    cluster.create(with_claim(pod("first", queue), "data"))
    cluster.wait_for_message("first", "volume claim data does not exist")
    local = storage_class(name, "kubernetes.io/no-provisioner")
    cluster.create([local, volume(name, name, "sim3"), claim("data", name)])
    eventually(lambda: cluster.node_of("first"), "sim3")
    assert cluster.get("PersistentVolumeClaim", "data")["spec"]["volumeName"] == name

    cluster.create(with_claim(pod("second", queue), "data"))
    eventually(lambda: cluster.node_of("second"), "sim3")


def test_a_volume_is_provisioned_on_the_chosen_node_while_other_gangs_go_on(cluster):
    name, queue = cluster.namespace, cluster.queue()
    cluster.create([storage_class(name, "example.com/disk"), claim("data", name)])
    writer, peer = gang("store", 2, queue, gpus=8)
    cluster.create([with_claim(writer, "data"), peer])
    wanted = lambda: cluster.get("PersistentVolumeClaim", "data")["metadata"]  # noqa: E731
    node = eventually(lambda: wanted()["annotations"]["volume.kubernetes.io/selected-node"])
    cluster.wait_for_message("store-1", f"waiting for volume claim data on {node}")
    cluster.create(pod("other", queue))
    cluster.wait_for_phase("Running", "other")
    assert cluster.phases("store") == ["Pending"] * 2

    owner = {"namespace": cluster.namespace, "name": "data", "uid": wanted()["uid"]}
    cluster.create(volume(name, name, node, claimRef=owner))
    cluster.wait_for_phase("Running", "store", count=2)
    assert cluster.node_of("store-0") == node
    assert len(cluster.jobs()) == 2


def test_a_binding_that_fails_for_good_rolls_the_gang_back(cluster):
    api, name = "admissionregistration.k8s.io/v1", cluster.namespace
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    check = {"expression": "!request.name.startsWith('barred')", "message": "not this one"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    binding = {"policyName": name, "validationActions": ["Deny"]}
    for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)):
        cluster.create({"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec})

    def is_in_force():
        probe = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": "barred"},
            "target": {"name": "x"},
        }
        with pytest.raises(ApiError) as refusal:
            cluster.request("POST", cluster.path("Pod", "barred") + "/binding", probe)
        return "not this one" in str(refusal.value)

    eventually(is_in_force)
    queue, options = cluster.queue(), {"group": "pair", "group-size": 2}
    cluster.create([pod(member, queue, options=options) for member in ("allowed", "barred")])
    eventually(lambda: list(cluster.pods()), ["barred"])
    eventually(cluster.active_jobs, [])
    consistently(lambda: len(cluster.jobs()), 1, seconds=0.5)
    eventually(lambda: [e for e in cluster.events("allowed") if "not this one" in e["message"]])
