import pytest

from bridge.model.errors import Refusal, Unavailable
from bridge.model.queue import QueueSpec
from bridge.model.site import Association, Partition
from bridge.operator.queues import readiness

PARTITIONS = {name: Partition(name, up=True) for name in ("gpu", "cpu")}
ASSOCIATIONS = {
    "alice": [
        Association("alice", "phys", None, frozenset(["normal", "high"])),
        Association("alice", "phys", "cpu", frozenset(["normal"])),
        Association("alice", "bio", "cpu", frozenset(["normal"])),
    ],
    "nobody": [],
    "unlucky": Unavailable("slurmdbd is down"),
}


@pytest.mark.parametrize(
    ("changes", "status", "reason", "named"),
    [
        ({"account": "PHYS", "qos": "High"}, "True", "KnownToSlurm", ""),
        ({"user": "Root"}, "False", "ForbiddenUser", "Root"),
        ({"user": "slurm"}, "False", "ForbiddenUser", "slurm"),
        ({"partition": "gpus"}, "False", "UnknownPartition", "cpu, gpu"),
        ({"user": "nobody"}, "False", "UnknownUser", "nobody"),
        (
            {"serviceAccounts": [{"namespace": "a", "name": "b", "user": "nobody"}]},
            "False",
            "UnknownUser",
            "",
        ),
        ({"account": "chem"}, "False", "NoAssociation", "chem"),
        ({"account": "bio"}, "False", "NoAssociation", "in partition gpu"),
        ({"allowedQos": ["low"]}, "False", "QosNotAllowed", "low"),
        ({"partition": "cpu", "qos": "high"}, "False", "QosNotAllowed", "high"),
        ({"user": "unlucky"}, "Unknown", "SlurmUnavailable", "slurmdbd"),
    ],
)
def test_readiness(changes, status, reason, named):
    spec = QueueSpec.model_validate({"user": "alice", "account": "phys", "partition": "gpu"} | changes)
    condition = readiness(spec, PARTITIONS, ASSOCIATIONS, "slurm")
    assert (condition.status, condition.reason) == (status, reason)
    assert named in condition.message


def test_an_invalid_spec_is_named_even_when_slurm_is_down():
    condition = readiness(Refusal("timeLimit: bad"), Unavailable("down"), {}, "slurm")
    assert (condition.reason, condition.message) == ("InvalidSpec", "timeLimit: bad")
