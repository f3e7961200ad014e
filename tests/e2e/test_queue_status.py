"""What a SlurmQueue's status says."""

from tests.support.objects import gang, pod
from tests.support.waiting import consistently, eventually


def status(cluster, queue):
    return cluster.get("SlurmQueue", queue)["status"]


def ready(cluster, queue):
    (condition,) = status(cluster, queue)["conditions"]
    return condition


def test_ready_names_what_is_wrong(cluster, bridge):
    expected = {
        cluster.queue(qos="low", allowedQos=["high"], timeLimit=90): ("True", "KnownToSlurm", ""),
        cluster.queue(user="nobody"): ("False", "UnknownUser", "nobody"),
        cluster.queue(account="bio"): ("False", "NoAssociation", "bio"),
        cluster.queue("gpus"): ("False", "UnknownPartition", "gpus"),
        cluster.queue(user="bob", qos="high"): ("False", "QosNotAllowed", "high"),
        cluster.queue(user="root"): ("False", "ForbiddenUser", "root"),
        cluster.queue(timeLimit="soon"): ("False", "InvalidSpec", "timeLimit"),
    }
    for queue, (holds, reason, named) in expected.items():
        condition = eventually(lambda queue=queue: ready(cluster, queue))
        assert (condition["status"], condition["reason"]) == (holds, reason)
        assert named in condition["message"]
    assert "UnknownPartition" in cluster.kubectl("get", "slurmqueues")


def test_ready_follows_slurm_and_the_spec(cluster, bridge):
    queue = cluster.queue(account="bio")
    eventually(lambda: ready(cluster, queue)["reason"], "NoAssociation")
    association = ("user", "alice", "Account=bio")
    cluster.slurm("sacctmgr", "--immediate", "add", *association)
    cluster.undo.callback(cluster.slurm, "sacctmgr", "--immediate", "delete", *association)
    eventually(lambda: ready(cluster, queue)["status"], "True")

    cluster.patch("SlurmQueue", queue, {"spec": {"partition": "missing"}})
    eventually(lambda: ready(cluster, queue)["observedGeneration"], 2)
    assert ready(cluster, queue)["reason"] == "UnknownPartition"


def test_gangs_are_counted_and_only_changes_are_written(cluster, bridge):
    queue = cluster.queue()

    def counts():
        return status(cluster, queue)["pending"], status(cluster, queue)["running"]

    cluster.create([*gang("whole", 4, queue, gpus=8)])
    cluster.wait_for_phase("Running", "whole", count=4)
    cluster.create([pod("behind", queue, gpus=8), gang("partial", 2, queue)[0]])
    eventually(counts, (2, 1))

    def version():
        return cluster.get("SlurmQueue", queue)["metadata"]["resourceVersion"]

    eventually(lambda: ready(cluster, queue))
    consistently(version, version())
    cluster.delete("Pod", None)
    eventually(counts, (0, 0))
