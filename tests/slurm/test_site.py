from dataclasses import replace

import pytest

from bridge.model.errors import Refusal
from bridge.model.job import Part
from bridge.model.site import Partition, SlurmNode
from bridge.model.size import Size
from tests.slurm.jobs import COMPLETED, external, part, placeholder, running, soon

DYNAMIC = SlurmNode(
    "dyn1",
    Size(8, 8000, (("gpu:a100", 2), ("gpu:h100", 1))),
    Size(),
    frozenset({"pods"}),
    frozenset({"IDLE", "EXTERNAL", "DYNAMIC_NORM"}),
    frozenset({"fast", "zone-a"}),
    comment="from Kubernetes",
    address="127.0.0.1",
)


async def node_named(slurm, name):
    return {node.name: node for node in await slurm.nodes()}.get(name)


async def test_the_site_and_its_accounts(slurm, transport, cluster):
    site = await slurm.site()
    assert site.release.startswith(cluster.release)
    assert (site.cluster, site.kill_wait) == ("lab", 30)
    assert site.external_jobs == (cluster.has_external_nodes and transport == "rest")
    assert Partition("hybrid", up=True) in await slurm.partitions()
    assert await slurm.graceful_qos() == {"polite"}

    [association] = await slurm.associations("bob")
    assert (association.user, association.account, association.partition) == ("bob", "bio", None)
    assert {"normal", "low", "polite"} <= association.qos
    assert await slurm.associations("nobody-here&user=alice") == []
    assert await slurm.associations("") == []


async def test_nodes_show_their_size_and_use(slurm):
    await running(slurm, placeholder(part(1, 4, 1000, gpus=3, excluded=["hyb2"]), partition="hybrid"))
    node = await node_named(slurm, "hyb1")
    assert (node.size, node.used) == (Size(64, 512000, (("gpu", 8),)), Size(4, 1000, (("gpu", 3),)))
    assert (node.partitions, node.threads_per_core, node.external) == ({"hybrid"}, 2, False)


async def test_undrain_undoes_a_drain_and_nothing_else(slurm, cluster):
    await slurm.drain("sim1", "cordoned; by 'ops'")
    node = await node_named(slurm, "sim1")
    assert (node.takes_jobs, node.reason) == (False, "cordoned; by 'ops'")
    for _ in range(2):
        await slurm.undrain("sim1")
        await soon(lambda: cluster.node_states()["sim1"], "idle")  # a slurmd has to answer a ping first

    cluster.slurm("scontrol", "update", "node=node2", "state=down", "reason=broken")
    await slurm.drain("node2", "cordoned")
    await slurm.undrain("node2")
    assert "DOWN" in (await node_named(slurm, "node2")).states
    with pytest.raises(Refusal, match="Invalid node name"):
        await slurm.drain("atlantis", "sunk")


@pytest.mark.external
async def test_a_dynamic_node_takes_jobs_with_typed_gpus(rest):
    for _ in range(2):
        await rest.create_node(DYNAMIC)
    assert await node_named(rest, "dyn1") == DYNAMIC
    assert "pods" in (await node_named(rest, "ext1")).partitions

    job = await running(rest, external(Part(1, Size(1, 100, (("gpu:h100", 1),))), partition="pods"))
    assert [(share.node, share.devices) for share in job.allocation] == [("dyn1", (("gpu:h100", (2,)),))]
    with pytest.raises(Refusal, match="busy"):
        await rest.delete_node("dyn1")

    await rest.release(job, COMPLETED)
    for _ in range(2):
        await rest.delete_node("dyn1")
    assert await node_named(rest, "dyn1") is None


@pytest.mark.external
async def test_nodes_that_must_not_be_created(rest):
    cases = [
        (replace(DYNAMIC, partitions=frozenset({"moon"})), "no partition moon"),
        (replace(DYNAMIC, name="a State=Cloud"), "cannot be part"),
        (replace(DYNAMIC, name="node1"), "already has a node"),
    ]
    before = await rest.nodes(), await rest.partitions()
    for node, words in cases:
        with pytest.raises(Refusal, match=words):
            await rest.create_node(node)
    assert (await rest.nodes(), await rest.partitions()) == before


@pytest.mark.external
async def test_a_thousand_nodes_can_be_excluded(rest, cluster):
    names = frozenset(f"spare{i}" for i in range(1000))
    cluster.slurm("scontrol", "create", "NodeName=spare[0-999]", "NodeAddr=127.0.0.1", "State=FUTURE")
    cluster.undo.callback(cluster.slurm, "scontrol", "delete", "NodeName=spare[0-999]")
    job = await running(rest, external(part(excluded=names | {"sim1"})))
    assert (job.allocation[0].node, job.excluded) == ("sim2", (names | {"sim1"},))
