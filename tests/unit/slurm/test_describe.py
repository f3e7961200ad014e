from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.model.errors import Refusal
from bridge.model.job import Sharing
from bridge.model.site import SlurmNode
from bridge.model.size import Size
from bridge.settings import Settings
from bridge.slurm.describe import PLACEHOLDER, check, describe_job
from tests.slurm.jobs import external, part, placeholder

SETTINGS = Settings(slurm_url="http://slurm", slurm_user="slurmadm")


def nodes(count, gpus=8, threads=1):
    size = Size(64, 512000, (("gpu", gpus),))
    node = SlurmNode("n", size, Size(), frozenset({"gpu"}), frozenset(), threads_per_core=threads)
    return [replace(node, name=f"n{gpus}-{i}") for i in range(count)]


def packing(request, cluster):
    [job] = describe_job(request, cluster, SETTINGS)
    return job["tasks"], job.get("tasks_per_node"), job.get("memory_per_cpu"), job.get("memory_per_node")


@pytest.mark.parametrize(
    ("wanted", "sharing", "cluster", "expected"),
    [
        (part(12, 3, 1000, gpus=1), Sharing.SHARED, nodes(4), (12, None, 334, None)),
        (part(12, 1, 1000, gpus=1, max_per_node=110), Sharing.SHARED, nodes(4), (12, None, 1000, None)),
        (part(1, 3, 1000), Sharing.SHARED, [], (1, 1, None, 1000)),
        (part(9, gpus=1, max_per_node=7), Sharing.SHARED, nodes(4), (10, 5, None, 500)),
        (part(8, gpus=1), Sharing.EXCLUSIVE, nodes(1) + nodes(8, gpus=1), (8, 8, None, 800)),
        (part(12, gpus=1), Sharing.EXCLUSIVE, nodes(1) + nodes(2, gpus=4), (12, 4, None, 400)),
        (part(3, 1, 150000), Sharing.SHARED, nodes(1, threads=2), (3, 3, None, 450000)),
        (part(3, 1, 150000), Sharing.SHARED, nodes(1), (3, None, 150000, None)),
    ],
)
def test_packing(wanted, sharing, cluster, expected):
    assert packing(external(wanted, sharing=sharing), cluster) == expected


@given(
    st.builds(
        part,
        st.integers(1, 600),
        st.integers(0, 70),
        st.integers(0, 600000),
        st.integers(0, 9),
        st.none() | st.integers(1, 20),
    ),
    st.sampled_from(Sharing),
    st.integers(0, 9),
)
def test_a_request_covers_its_tasks_and_never_asks_for_all_memory(wanted, sharing, node_count):
    tasks, per_node, per_cpu, node_memory = packing(external(wanted, sharing=sharing), nodes(node_count))
    assert tasks >= wanted.tasks
    if per_cpu is not None:
        assert per_cpu * max(wanted.size.cpus, 1) >= max(wanted.size.memory, 1)
    else:
        assert node_memory >= per_node * max(wanted.size.memory, 1)
        assert per_node <= (wanted.max_per_node or per_node)
        assert tasks % per_node == 0
        assert tasks - wanted.tasks < per_node


def test_only_the_leader_has_licenses_and_the_one_fixed_script():
    leader, other = describe_job(placeholder(part(), part(), name="$(id)", licenses="x:1"), [], SETTINGS)
    assert (leader["script"], leader["licenses"]) == (PLACEHOLDER, "x:1")
    assert not other.keys() & {"script", "licenses"}


@pytest.mark.parametrize("user", ["", "root", "ROOT", "slurmadm", "0", "+0", "alice\r\nX: y", "a,root"])
def test_nothing_runs_as_root_or_slurm_user(user):
    with pytest.raises(Refusal):
        check(placeholder(user=user), SETTINGS)


@pytest.mark.parametrize("request_", [placeholder(account="root"), placeholder(part(cpus=65537))])
def test_other_requests_that_slurm_must_not_see(request_):
    with pytest.raises(Refusal):
        check(request_, SETTINGS)
