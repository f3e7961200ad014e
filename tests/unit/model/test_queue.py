import pytest
from pydantic import ValidationError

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
