"""Gangs whose members differ, or come and go."""

import pytest

from tests.support import POD_GROUP, consistently, eventually, gang, on_nodes, pod, pod_group

pytestmark = pytest.mark.usefixtures("bridge")


def members(queue, **roles):
    """One gang, from a count and pod arguments for each role."""
    options = {"group": "mixed", "group-size": sum(count for count, _ in roles.values())}
    return [
        pod(f"{role}-{rank}", queue, options=options, **arguments)
        for role, (count, arguments) in roles.items()
        for rank in range(count)
    ]


def test_a_launcher_rides_with_workers_that_fill_the_cluster(cluster):
    roles = {"launcher": (1, {"cpu": 2}), "worker": (4, {"cpu": 32, "gpus": 8})}
    cluster.create(members(cluster.queue(), **roles))
    cluster.wait_for_phase("Running", count=5)
    (job,) = cluster.jobs()
    assert job.tres["gres/gpu"] == "32"
    assert [cluster.node_of(f"worker-{rank}") for rank in range(4)] == job.nodes
    assert "HetJobId" not in cluster.show("job", job.id)  # which only a backfill cycle could start


@pytest.mark.one_release
def test_members_with_different_gpu_counts_are_charged_exactly(cluster):
    cluster.create(members(cluster.queue(), big=(2, {"gpus": 8}), small=(1, {"gpus": 1})))
    cluster.wait_for_phase("Running", count=3)
    assert len({cluster.job_id(name) for name in cluster.pods()}) == 1
    assert sorted(job.tres["gres/gpu"] for job in cluster.jobs()) == ["1", "16"]
    for name in cluster.pods():
        cluster.end_pod(name)
    eventually(lambda: [job.state for job in cluster.jobs()], ["COMPLETED"] * 2)


@pytest.mark.one_release
def test_a_member_beyond_the_minimum_has_an_allocation_of_its_own(cluster):
    group, *pods = pod_group("elastic", 3, cluster.queue(replacementWait="1s"), gpus=1)
    group["spec"]["minMember"] = 2
    cluster.create([group, *pods])
    cluster.wait_for_phase("Running", count=3)
    core, extra = cluster.job_id("elastic-0"), cluster.job_id("elastic-2")
    assert cluster.job_id("elastic-1") == core != extra

    cluster.delete("Pod", "elastic-2")
    eventually(lambda: cluster.job(extra).state, "CANCELLED")
    consistently(lambda: cluster.job(core).state, "RUNNING", seconds=1.5)


@pytest.mark.one_release
def test_raising_the_minimum_replaces_the_queued_job(cluster):
    queue = cluster.queue()
    cluster.create(gang("full", 4, queue, gpus=8))
    cluster.wait_for_phase("Running", "full", count=4)
    group, *pods = pod_group("grow", 4, queue, gpus=8)
    group["spec"]["minMember"] = 2
    cluster.create([group, *pods[:3]])
    (first,) = eventually(lambda: cluster.jobs("PENDING"))

    cluster.patch(POD_GROUP, "grow", {"spec": {"minMember": 4}})
    eventually(lambda: cluster.job(first.id).state, "CANCELLED")
    for rank in range(4):
        cluster.end_pod(f"full-{rank}")
    cluster.wait_for_message("grow-0", "3 of 4 members")
    assert cluster.phases("grow") == ["Pending"] * 3

    cluster.create(pods[3])
    cluster.wait_for_phase("Running", "grow", count=4)
    assert len({cluster.job_id(name) for name in cluster.pods("grow")}) == 1


@pytest.mark.external
@pytest.mark.parametrize(
    ("plugin", "layout", "option"),
    [
        ("block", "BlockName=a Nodes=sim[1-2]\nBlockName=b Nodes=sim[3-4]\nBlockSizes=2,4\n", {"segment": 2}),
        (
            "tree",
            "SwitchName=a Nodes=sim[1-2]\nSwitchName=b Nodes=sim[3-4]\nSwitchName=top Switches=a,b\n",
            {"switches": 1},
        ),
    ],
    ids=["segment", "switches"],
)
def test_a_gang_waits_for_neighbouring_nodes_when_it_asks_to(cluster, lab, bridge, plugin, layout, option):
    lab.put("/etc/slurm/topology.conf", layout)
    lab.add_slurm_conf(f"TopologyPlugin=topology/{plugin}", restart=True)
    bridge.wait_until_ready()
    queue = cluster.queue()
    cluster.create([pod(f"on-{node}", queue, gpus=8, affinity=on_nodes(node)) for node in ("sim2", "sim3")])
    cluster.wait_for_phase("Running", "on-", count=2)
    cluster.create(gang("near", 4, queue, gpus=4, options=option))
    cluster.wait_for_message("near-0", "is pending: ")
    cluster.end_pod("on-sim3")
    cluster.wait_for_phase("Running", "near", count=4)
    assert [cluster.node_of(f"near-{rank}") for rank in range(4)] == ["sim3", "sim3", "sim4", "sim4"]
