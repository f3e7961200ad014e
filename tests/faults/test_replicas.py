"""Two replicas and one Lease."""

from tests.support import consistently, eventually, gang, pod


def leader(cluster):
    return cluster.get("coordination.k8s.io/v1/Lease", "sbridge", "kube-system")["spec"].get(
        "holderIdentity", ""
    )


def test_the_standby_does_nothing_until_the_leader_stops(cluster, bridge, another_bridge):
    another_bridge.start()
    queue = cluster.queue()
    cluster.create(gang("before", 2, queue))
    cluster.wait_for_phase("Running", "before", count=2)
    assert "standing by" in another_bridge.log
    assert "bind" not in another_bridge.log

    assert bridge.stop() == 0
    assert not leader(cluster).endswith(bridge.listen)  # given up, so that nobody waits for it to run out
    cluster.create(gang("after", 2, queue))
    cluster.wait_for_phase("Running", count=4)
    assert [job.state for job in cluster.jobs()] == ["RUNNING"] * 2


def test_a_leader_that_was_frozen_does_no_harm_when_it_wakes(cluster, bridge, another_bridge):
    """To the standby, a frozen leader is a crashed one."""
    another_bridge.start()
    queue = cluster.queue()
    cluster.create(pod("steady", queue))
    cluster.wait_for_phase("Running", "steady")

    bridge.freeze()
    cluster.create([pod(f"during-{n}", queue) for n in range(5)])
    cluster.wait_for_phase("Running", count=6, timeout=40)
    woke_at = len(bridge.log)
    bridge.thaw()
    eventually(lambda: "standing by" in bridge.log[woke_at:], timeout=30)
    assert leader(cluster).endswith(another_bridge.listen)
    consistently(lambda: [job.state for job in cluster.jobs()], ["RUNNING"] * 6, seconds=0.5)
    assert cluster.phases() == ["Running"] * 6
    bridge.stop()
