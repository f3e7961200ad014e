"""Which device a pod gets: with a device plugin, with DRA, and for types and slices."""

import re

import pytest
from hostlist import expand_hostlist

from bridge.lab.kube_config import simulated_node
from tests.support import consistently, eventually, gang, on_nodes, pod

pytestmark = pytest.mark.usefixtures("bridge")

DRA = "resource.k8s.io/v1"
DRIVER = "gpu.nvidia.com"
ON_HYB1 = ("--partition=hybrid", "--nodelist=hyb1")


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def equals(name, value):
    return f"device.attributes['{DRIVER}'].{name} == '{value}'"


def dra(kind, name, **spec):
    return {"apiVersion": DRA, "kind": kind, "metadata": {"name": name}, "spec": spec}


def device_class(name, type):
    config = [{"opaque": {"driver": DRIVER, "parameters": {"from": "class"}}}]
    chosen = selectors(f"device.driver == '{DRIVER}' && {equals('type', type)}")
    return dra("DeviceClass", name, selectors=chosen, config=config)


def published(node, count=8, type="gpu", **attributes):
    """Device names run against their numbers, so that a test can tell which the bridge went by."""
    texts = {name: {"string": value} for name, value in {"type": type, **attributes}.items()}
    devices = [
        {"name": f"gpu-{count - n}", "attributes": texts | {"minor": {"int": n}}} for n in range(count)
    ]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return dra("ResourceSlice", node, driver=DRIVER, nodeName=node, pool=pool, devices=devices)


def template(name, count=1, class_name=DRIVER, where=()):
    exactly = {"deviceClassName": class_name, "count": count, "selectors": selectors(*where)}
    return dra(
        "ResourceClaimTemplate", name, spec={"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}
    )


def claiming(template_name):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template_name}]}


def claim_of(cluster, name):
    made = cluster.pod(name)["status"]["resourceClaimStatuses"][0]["resourceClaimName"]
    return cluster.get(f"{DRA}/ResourceClaim", made)


def numbers_of(cluster, name):
    results = claim_of(cluster, name)["status"]["allocation"]["devices"]["results"]
    return sorted(8 - int(result["device"].removeprefix("gpu-")) for result in results)


def slurms_numbers(cluster, job_id):
    ranges = re.search(r"IDX:([\d,-]+)", cluster.slurm("scontrol", "--details", "show", "job", job_id))[1]
    return sorted(map(int, expand_hostlist(f"[{ranges}]")))


def requesting(body, resource, count=1):
    body["spec"]["containers"][0]["resources"]["limits"][resource] = str(count)
    return body


def test_with_a_device_plugin_a_pod_and_a_batch_job_never_share_a_nodes_gpus(cluster):
    batch = cluster.sbatch("sleep 600", *ON_HYB1, "--gpus=1")
    eventually(lambda: cluster.job(batch).state, "RUNNING")
    queue = cluster.queue("hybrid")
    cluster.create(pod("gpu", queue, gpus=1, affinity=on_nodes("hyb1")))
    cluster.wait_for_message("gpu", "is pending: Resources")

    cluster.slurm("scancel", batch)
    cluster.wait_for_phase("Running", "gpu")
    later = cluster.sbatch("true", *ON_HYB1, "--gpus=1")
    eventually(lambda: cluster.job(later).reason, "Resources")


@pytest.mark.one_release
def test_with_an_mcs_label_pods_share_a_node_with_each_other_and_pay_only_for_their_own(cluster, lab, bridge):
    lab.add_slurm_conf("MCSPlugin=mcs/label", "MCSParameters=ondemand,select")
    bridge.restart(SBRIDGE_SLURM_MCS_LABEL="pods")
    batch = cluster.sbatch("sleep 600", *ON_HYB1, "--gpus=1")
    eventually(lambda: cluster.job(batch).state, "RUNNING")
    queue = cluster.queue("hybrid")
    cluster.create([pod(f"gpu-{n}", queue, gpus=1, affinity=on_nodes("hyb1")) for n in range(2)])
    cluster.wait_for_message("gpu-0", "is pending: ")
    consistently(lambda: cluster.phases(), ["Pending"] * 2, seconds=1.5)

    cluster.slurm("scancel", batch)
    cluster.wait_for_phase("Running", count=2)
    assert [job.tres["gres/gpu"] for job in cluster.jobs("RUNNING")] == ["1", "1"]
    later = cluster.sbatch("true", *ON_HYB1, "--gpus=1")
    consistently(lambda: cluster.job(later).state, "PENDING", seconds=1.5)


def test_with_dra_pods_get_the_very_devices_that_slurm_chose_beside_a_batch_job(cluster):
    cluster.create([device_class(DRIVER, "gpu"), published("hyb1"), template("two", 2)])
    batch = cluster.sbatch("sleep 600", *ON_HYB1, "--gpus=3")
    eventually(lambda: cluster.job(batch).state, "RUNNING")
    cluster.create(gang("run", 2, cluster.queue("hybrid"), **claiming("two")))
    cluster.wait_for_phase("Running", "run", count=2)

    job = cluster.job(cluster.job_id("run-0"))
    assert (job.nodes, job.tres["gres/gpu"]) == (["hyb1"], "4")  # hyb2 publishes nothing
    given = numbers_of(cluster, "run-0") + numbers_of(cluster, "run-1")
    assert sorted(given) == slurms_numbers(cluster, job.id)
    assert set(given).isdisjoint(slurms_numbers(cluster, batch))
    status = claim_of(cluster, "run-0")["status"]
    assert status["reservedFor"][0]["uid"] == cluster.pod("run-0")["metadata"]["uid"]
    assert status["allocation"]["devices"]["config"][0]["opaque"]["parameters"] == {"from": "class"}


@pytest.mark.external
def test_a_device_is_not_given_again_until_its_claim_is_freed_also_across_a_crash(cluster, bridge):
    cluster.create([device_class(DRIVER, "gpu"), published("sim1"), template("all", 8)])
    queue = cluster.queue(allowedQos=["low", "high"])
    cluster.create(pod("victim", queue, options={"qos": "low"}, stop_seconds=600, **claiming("all")))
    cluster.wait_for_phase("Running", "victim")
    cluster.create(pod("urgent", queue, options={"qos": "high"}, **claiming("all")))
    cluster.wait_for_message("urgent", "has its nodes")
    assert "allocation" not in claim_of(cluster, "urgent").get("status", {})

    # As if the bridge had died between allocating a claim, here wrongly, and binding its pod.
    bridge.kill()
    claim, kind = claim_of(cluster, "urgent")["metadata"]["name"], f"{DRA}/ResourceClaim"
    results = [{"request": "gpu", "driver": DRIVER, "pool": "sim2", "device": "gpu-1"}]
    cluster.patch(
        kind, claim, {"status": {"allocation": {"devices": {"results": results}}}}, subresource="status"
    )
    cluster.let_stop("victim")
    bridge.start()
    cluster.wait_for_phase("Running", "urgent")
    assert numbers_of(cluster, "urgent") == list(range(8))

    bridge.kill()
    cluster.end_pod("urgent")
    eventually(lambda: cluster.list(kind), [])


@pytest.mark.external
def test_a_selector_picks_the_nodes_or_is_refused(cluster):
    memory = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0"
    cluster.create([published("sim1", productName="A100"), published("sim2", productName="H100")])
    cluster.create([device_class(DRIVER, "gpu"), device_class("other.example.com", "nic")])
    cluster.create(
        [template("model", where=[equals("productName", "H100")]), template("memory", where=[memory])]
    )
    cluster.create(template("unmapped", class_name="other.example.com"))
    queue = cluster.queue()
    cluster.create([pod(name, queue, **claiming(name)) for name in ("model", "memory", "unmapped")])
    eventually(lambda: cluster.node_of("model"), "sim2")
    cluster.wait_for_message("memory", "cannot be honoured")
    cluster.wait_for_message("unmapped", "maps to no Slurm GRES")


@pytest.mark.external
def test_models_slices_and_shares_are_typed_gres_in_sacct(cluster, lab, bridge):
    types = ["gres/gpu:nvidia_h100", "gres/gpu:1g.5gb", "gres/gpu:2g.10gb", "gres/shard"]
    lab.spoil()  # accounting keeps its TRES for good
    lab.add_slurm_conf(
        "GresTypes=gpu,shard", f"AccountingStorageTRES=gres/gpu,{','.join(types)}", restart=True
    )
    bridge.restart()
    cluster.create([device_class(DRIVER, "gpu"), device_class("mig.nvidia.com", "mig")])
    cluster.create(
        [published("whole", productName="NVIDIA H100"), published("cut", 3, "mig", profile="2g.10gb")]
    )
    offers = {
        "whole": {},
        "cut": {},
        "mig": {"nvidia.com/mig-1g.5gb": "7"},
        "shared": {"nvidia.com/gpu.shared": "4"},
    }
    for name, offer in offers.items():
        node = simulated_node(name, gpus=0)
        node["metadata"]["labels"]["sbridge.dev/partition"] = "gpu"
        node["status"]["allocatable"] |= offer
        cluster.create(node)
    queue = cluster.queue()
    cluster.create(
        [template("whole", 2), template("cut", 1, "mig.nvidia.com", [equals("profile", "2g.10gb")])]
    )
    cluster.create([pod(name, queue, **claiming(name)) for name in ("whole", "cut")])
    cluster.create(requesting(pod("mig", queue), "nvidia.com/mig-1g.5gb", 2))
    cluster.create(requesting(pod("shared", queue), "nvidia.com/gpu.shared"))
    cluster.create(requesting(pod("unmapped", queue), "example.com/fpga"))

    charged = ["gres/gpu:nvidia_h100=2", "gres/gpu:2g.10gb=1", "gres/gpu:1g.5gb=2", "gres/shard=1"]
    for name, tres in zip(offers, charged, strict=True):
        eventually(lambda name=name: cluster.node_of(name), name, timeout=30)
        eventually(
            lambda name=name, tres=tres: tres in cluster.sacct(cluster.job_id(name))["AllocTRES"], timeout=30
        )
    assert numbers_of(cluster, "whole") == slurms_numbers(cluster, cluster.job_id("whole"))
    cluster.wait_for_message("unmapped", "too little example.com/fpga")
