"""Pods and batch jobs compete under one fair-share tree and one set of limits."""

import json
import secrets

import pytest

from tests.support import eventually, gang, pod

HYBRID = ("--partition=hybrid", "--output=/dev/null")


@pytest.fixture
def account(cluster):
    def add(user, *settings):
        name = f"a{secrets.token_hex(3)}"
        cluster.slurm("sacctmgr", "-i", "add", "account", name, *settings)
        cluster.undo.callback(remove, name)
        cluster.slurm("sacctmgr", "-i", "add", "user", user, f"account={name}")
        return name

    def remove(name):
        cluster.delete("Pod", None, grace=0)

        def is_removed():
            cluster.slurm("scancel", f"--account={name}")
            return cluster.slurm("sacctmgr", "-i", "delete", "account", name, check=False).returncode == 0

        eventually(is_removed)

    return add


def sshare(cluster, *accounts):
    """The raw usage and the factor of each account's one user."""
    lines = cluster.slurm("sshare", "-anP", "--format=Account,User,RawUsage,FairShare").splitlines()
    rows = {row[0]: row[2:] for line in lines if (row := line.strip().split("|"))[1]}
    return [(int(rows[name][0]), float(rows[name][1])) for name in accounts]


@pytest.mark.one_release
def test_shares_of_three_to_one_order_pods_against_sbatch(cluster, bridge, account):
    big, small = account("alice", "Fairshare=3"), account("bob", "Fairshare=1")
    queue = cluster.queue("hybrid", "alice", account=big)

    def pods(name, cpus):
        cluster.create(gang(name, 2, queue, cpu=cpus))
        return eventually(lambda: cluster.job_id(f"{name}-0"))

    def batch(cpus):
        return cluster.sbatch("sleep 99", *HYBRID, "-A", small, "-N2", f"-c{cpus}", user="bob")

    def states(*jobs):
        return [cluster.job(job).state for job in jobs]

    def recalculate(*, pods_lead):
        cluster.slurm("scontrol", "reconfigure")  # or Slurm would take five minutes
        eventually(lambda: (s := sshare(cluster, big, small))[0][0] > 0 and (s[0][1] > s[1][1]) == pods_lead)

    # Both use about the same, which for the small account is far more than its share.
    used = [batch(2)]
    eventually(lambda: states(*used), ["RUNNING"])
    used.append(pods("first", 2))
    eventually(lambda: cluster.show("job", used[1])["RunTime"] >= "00:00:02")
    cluster.slurm("scancel", *used)
    blocker = cluster.sbatch("sleep 99", *HYBRID, "-N2", "--exclusive", user="bob")
    eventually(lambda: states(blocker), ["RUNNING"])
    recalculate(pods_lead=True)
    earlier, later = batch(64), pods("second", 64)
    cluster.slurm("scancel", blocker)
    eventually(lambda: states(earlier, later), ["PENDING", "RUNNING"])

    # The pods now hold both nodes, which soon makes them the heavier user.
    cluster.slurm("scancel", earlier)
    eventually(lambda: cluster.show("job", later)["RunTime"] >= "00:00:03")
    recalculate(pods_lead=False)
    earlier, later = pods("third", 64), batch(64)
    cluster.delete("Pod", "second-0")
    cluster.delete("Pod", "second-1")
    eventually(lambda: states(earlier, later), ["PENDING", "RUNNING"])

    tree = json.loads(bridge.cli("share", "-ojson").stdout)["items"]
    shown = [next(row for row in tree if row["account"] == name and row["user"]) for name in (big, small)]
    assert [(row["usage"], pytest.approx(row["factor"], abs=1e-5)) for row in shown] == sshare(
        cluster, big, small
    )
    assert shown[0]["entitlement"] == pytest.approx(3 * shown[1]["entitlement"])


def test_a_group_limit_holds_pods_and_batch_jobs_together(cluster, bridge, account):
    limited = account("alice", "Fairshare=3", "GrpTRES=cpu=4")
    queue = cluster.queue("hybrid", "alice", account=limited)
    first = cluster.sbatch("sleep 99", *HYBRID, "-A", limited, "-c2")
    cluster.create(pod("fits", queue, cpu=2))
    eventually(lambda: len(cluster.jobs("RUNNING")), 2)

    cluster.create(pod("over", queue, cpu=2))
    eventually(lambda: "AssocGrpCpuLimit" in cluster.condition("over")["message"])
    second = cluster.sbatch("sleep 99", *HYBRID, "-A", limited, "-c2")
    eventually(lambda: cluster.job(second).reason, "AssocGrpCpuLimit")
    status = cluster.get("SlurmQueue", queue)["status"]
    assert status["fairShare"]["entitlement"] == 0.5  # against one share each for root, phys and bio
    row = next(line for line in bridge.cli("share").stdout.splitlines() if line.startswith(limited))
    assert row.split()[:4] == [limited, "-", "3", "50.0%"]

    cluster.slurm("scancel", first)
    cluster.wait_for_phase("Running", "over")
    assert cluster.job(second).state == "PENDING"
