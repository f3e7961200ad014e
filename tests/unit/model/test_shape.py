import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bridge.model.actions import Submit
from bridge.model.decide import decide
from bridge.model.demand import HOSTNAME_LABEL, Aversion, Demand, HostPort, Requirement, Taint, Toleration
from bridge.model.report import Cause
from bridge.model.resources import charge
from bridge.model.room import bars
from bridge.model.size import Size
from tests.support.model import allocate, demand, gang, node, only, pod, pods, started, world

PORT = (HostPort(80, "TCP", ""),)


def parts(members, in_world=None):
    request = only(Submit, decide(gang(members), [], in_world or world())).request
    return [(part.tasks, part.size.cpus, part.size.gpus) for part in request.parts]


def mixed(*kinds):
    return [p for n, (count, needs) in enumerate(kinds) for p in pods(count, needs, f"kind{n}-")]


def on(name):
    return (((Requirement("/metadata.name", "In", (name,)),),),)


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        (mixed((1, demand(2)), (4, demand(32, gpus=8))), [(4, 34, 8)]),
        (mixed((1, demand(4)), (8, demand(30, gpus=4))), [(4, 64, 8)]),
        (mixed((1, demand(7)), (4, demand(8))), [(5, 8, 0)]),
        (mixed((1, demand(1)), (4, demand(60))), [(4, 61, 0)]),
        (mixed((1, demand(2, gpus=1)), (3, demand(4, gpus=1))), [(4, 4, 1)]),
        (mixed((2, demand(gpus=8)), (1, demand(gpus=1))), [(2, 1, 8), (1, 1, 1)]),
        (mixed((1, demand(gpus=8)), (3, demand(40))), [(1, 1, 8), (3, 40, 0)]),
        (
            mixed((1, demand(gpus=1, node_terms=on("n0"))), (1, demand(node_terms=on("n1")))),
            [(1, 1, 1), (1, 1, 0)],
        ),
    ],
    ids=["launcher", "fused", "own-task", "rider", "master", "gpu-counts", "too-big-to-ride", "other-nodes"],
)
def test_unlike_members_fold_into_few_parts(members, expected):
    assert parts(members) == expected
    assert len(started(members)[0]) == len(members)


def test_a_short_node_limits_tasks_per_node_or_is_left_out():
    def part(*daemons):
        crowded = world(*(pod(name, demand(cpus), node=name) for name, cpus in daemons))
        (part,) = only(Submit, decide(gang(pods(8, demand(16))), [], crowded)).request.parts
        return part.max_per_node, part.excluded

    assert part() == (None, set())
    assert part(("n0", 40)) == (None, {"n0"})
    assert part(*((f"n{n}", 1) for n in range(4))) == (3, set())


@pytest.mark.parametrize(
    "needs",
    [demand(host_ports=PORT), demand(aversions=(Aversion((), frozenset(["team"]), HOSTNAME_LABEL),))],
    ids=["host-port", "anti-affinity"],
)
def test_members_that_repel_each_other_get_a_node_each(needs):
    placed, _ = started(pods(3, needs), world(pod("rival", needs, node="n0")))
    assert [member.node for member in placed] == ["n1", "n2", "n3"]
    assert decide(gang(pods(5, needs)), [], world()).wait.cause is Cause.PLACEMENT


def test_another_pods_anti_affinity_bars_its_whole_zone():
    nodes = [node(f"n{n}", labels={"zone": zone}) for n, zone in enumerate("aabb")]
    rival = pod("rival", demand(aversions=(Aversion((), None, "zone"),)), node="n0")
    (part,) = only(Submit, decide(gang(pods(1)), [], world(rival, nodes=nodes))).request.parts
    assert part.excluded == {"n0", "n1"}


@pytest.mark.parametrize(
    ("taint", "toleration", "barred"),
    [
        (Taint("k", "v", "NoSchedule"), None, True),
        (Taint("k", "v", "PreferNoSchedule"), None, False),
        (Taint("sbridge.dev/managed", "true", "NoSchedule"), None, False),
        (Taint("k", "v", "NoExecute"), Toleration("k", "Equal", "v", ""), False),
        (Taint("k", "v", "NoExecute"), Toleration("k", "Equal", "w", ""), True),
        (Taint("k", "v", "NoExecute"), Toleration("", "Exists", "", "NoSchedule"), True),
    ],
)
def test_taints(taint, toleration, barred):
    needs = demand(tolerations=(toleration,) if toleration else ())
    assert bool(bars(node("n", taints=(taint,)), needs)) == barred


def test_an_extended_resource_with_no_gres_is_checked_against_the_node():
    member = pod("p", Demand((("example.com/fpga", 1),)))
    assert "too little example.com/fpga" in decide(gang([member]), [], world()).wait.message


demands = st.builds(
    demand,
    cpus=st.sampled_from([0, 0.5, 1, 4, 7, 16, 30]),
    memory=st.sampled_from([0, 100, 8000, 100_000]),
    gpus=st.sampled_from([0, 0, 1, 4, 8]),
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 8), demands), min_size=1, max_size=3))
def test_whatever_is_asked_of_slurm_seats_every_member_and_wastes_no_gpu(kinds):
    members, large = mixed(*kinds), world(nodes=24)
    request = only(Submit, decide(gang(members), [], large)).request
    assume(allocate(request, large))
    placed, job = started(members, large)

    assert sorted(member.name for member in placed) == sorted(member.name for member in members)
    assert len({member.stamp.seat for member in placed}) == len(members)
    for allotment in job.allocation:
        here = sum((charge(m.demand.requests) for m in placed if m.node == allotment.node), Size())
        assert not here.cpus or allotment.size.holds(here)
    assert sum(a.size.gpus for a in job.allocation) == sum(charge(m.demand.requests).gpus for m in members)
