import pytest
from pydantic import ValidationError

from bridge.model.access import granted_to_all
from bridge.model.errors import Refusal
from bridge.model.queue import QueueSpec


def queue(**fields):
    return QueueSpec(user="alice", account="phys", partition="gpu", **fields)


def test_a_queue_reads_a_time_limit_as_an_annotation_does():
    assert queue(timeLimit="UNLIMITED").time_limit
    with pytest.raises(ValidationError, match="more than ten years"):
        queue(timeLimit="9999d")


@pytest.mark.parametrize("memory", [512, "512m"])
def test_memory_in_slurms_spelling_is_not_taken_for_bytes(memory):
    with pytest.raises(ValidationError, match="as in 512Mi"):
        queue(defaultMemory=memory)


def test_a_queue_is_granted_to_all_only_where_no_service_account_is_refused():
    as_root = [{"namespace": "b", "name": "robot", "user": "root"}]
    queues = {
        "open": queue(namespaces=["a", "b"], serviceAccounts=as_root),
        "closed": queue(),
        "broken": Refusal("no account"),
    }
    assert list(granted_to_all(queues, "slurm")) == [("a", "open")]
    assert list(granted_to_all(queues, "alice")) == []
