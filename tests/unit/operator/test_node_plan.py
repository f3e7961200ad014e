from dataclasses import replace

import pytest

from bridge.model import names
from bridge.model.demand import Demand, Taint
from bridge.model.marks import Stamp
from bridge.model.node import Node
from bridge.model.pod import Pod, Ref
from bridge.model.site import Partition, Site, SlurmNode
from bridge.model.size import Size
from bridge.operator.nodes import fixes, registration
from bridge.operator.nodes.plan import Survey, plan

NODE = Node(
    "n1",
    labels={names.MANAGED: "true"},
    taints=(Taint(names.MANAGED, "true", "NoSchedule"),),
    allocatable={"cpu": 8000, "memory": 2**33, "nvidia.com/gpu": 2},
    address="10.0.0.1",
)
CORDONED = replace(NODE, cordoned=True)
GPU = frozenset(["gpu"])
SLURMD = SlurmNode("n1", Size(8, 8192), Size(), GPU, frozenset(["IDLE"]))
STATIC = replace(SLURMD, states=frozenset(["IDLE", "EXTERNAL"]))
OURS = replace(
    registration.describe(NODE, {}, "east"),
    partitions=GPU,
    states=frozenset(["IDLE", "EXTERNAL", "DYNAMIC_NORM"]),
)
THEIRS = replace(OURS, comment=registration.describe(NODE, {}, "west").comment)
HANDMADE = replace(OURS, comment="", features=frozenset())
CORDON = "sbridge: Kubernetes cluster east: the node is cordoned"
DAEMON = Pod(
    "kube-system",
    "agent",
    "u1",
    owner=Ref("apps/v1", "DaemonSet", "agent", "u0"),
    demand=Demand(requests=(("cpu", 100), ("memory", 2**30))),
    node="n1",
)


def flagged(node, *flags, reason=""):
    return replace(node, states=node.states | set(flags), reason=reason)


def annotated(**annotations):
    return replace(NODE, annotations={names.PREFIX + k.replace("_", "-"): v for k, v in annotations.items()})


def planned(node, known, *pods, **changes):
    survey = Survey(
        cluster="east",
        site=Site("26.05.5", "lab", True, 30),
        nodes=[node] if node else [],
        pods=pods,
        slurm_nodes={known.name: known} if known else {},
        partitions={name: Partition(name, up=True) for name in ("gpu", "cpu")},
        now=100,
        default_partition="gpu",
    )
    return plan(replace(survey, **changes))


def in_slurm(*situation, **changes):
    return [fix for fix in planned(*situation, **changes) if not isinstance(fix, fixes.KubernetesFix)]


def shown(*situation, **changes):
    (state,) = [fix.state for fix in planned(*situation, **changes) if isinstance(fix, fixes.ShowState)]
    return state


@pytest.mark.parametrize("known", [SLURMD, STATIC, OURS, HANDMADE])
def test_nothing_to_do_when_in_step(known):
    assert planned(NODE, known) == []


@pytest.mark.parametrize("known", [SLURMD, STATIC, THEIRS, HANDMADE, replace(STATIC, comment=OURS.comment)])
def test_only_our_own_nodes_are_removed(known):
    assert planned(None, known) == []


def test_taint_follows_the_label():
    assert planned(replace(NODE, taints=()), SLURMD) == [fixes.SetTaint("n1", True)]
    assert planned(replace(NODE, labels={}), SLURMD) == [fixes.SetTaint("n1", False)]
    assert planned(Node("plain"), None) == []


def test_registered_size_leaves_room_for_system_pods_only():
    forged = replace(DAEMON, stamp=Stamp("pod/x", 1, 1, 0, 0))
    others = [forged, replace(DAEMON, owner=None), replace(DAEMON, phase="Failed")]
    (fix,) = planned(NODE, None, DAEMON, *others)
    assert fix.wanted.size == Size(7, 7168, (("gpu", 2),))
    assert fix.wanted.address == "10.0.0.1"


def test_a_cordoned_node_is_registered_drained():
    assert in_slurm(CORDONED, None)[0].drain == CORDON


@pytest.mark.parametrize(
    ("node", "changes", "cause"),
    [
        (NODE, {"site": Site("24.11.5", "lab", False, 30)}, "24.11.5 has no external nodes"),
        (NODE, {"may_register": False}, "SBRIDGE_REGISTER_NODES"),
        (replace(NODE, allocatable={}), {}, "no whole CPU"),
        (annotated(slurm_name="n[1-9]"), {}, "sbridge.dev/slurm-name"),
        (annotated(slurm_name="all"), {}, "sbridge.dev/slurm-name"),
        (annotated(features="a CPUs=9"), {}, "sbridge.dev/features"),
    ],
)
def test_a_node_that_cannot_be_registered_says_why(node, changes, cause):
    assert in_slurm(node, None, **changes) == []
    assert cause in shown(node, None, **changes)


def test_two_nodes_with_one_slurm_name_change_nothing_in_slurm():
    twin = replace(annotated(slurm_name="n1"), name="n2", cordoned=True)
    found = planned(None, OURS, nodes=[NODE, twin])
    assert found == [fixes.ShowState(name, "nodes n1, n2 share one Slurm name") for name in ("n1", "n2")]


def test_another_clusters_node_is_left_alone():
    assert in_slurm(CORDONED, THEIRS) == []
    assert "cluster west" in shown(CORDONED, THEIRS)


def test_a_registration_cut_short_is_finished():
    assert [type(fix) for fix in planned(NODE, replace(OURS, comment=""))] == [fixes.Update]


def test_partitions():
    (join,) = planned(NODE, replace(OURS, partitions=frozenset()))
    assert str(join) == "add Slurm node n1 to partition gpu"
    joined = replace(OURS, comment=join.wanted.comment)
    assert planned(NODE, joined) == []
    assert planned(NODE, replace(joined, partitions=frozenset()), default_partition="cpu") == [join]
    assert planned(NODE, joined, DAEMON)[0].wanted.comment.endswith(" joined=gpu")
    assert planned(NODE, replace(OURS, partitions=frozenset(["cpu"]))) == []
    node = annotated(partition="cpu, typo")
    assert in_slurm(node, OURS)[0].partitions == {"cpu"}
    assert shown(node, OURS) == "Slurm has no partition typo"


@pytest.mark.parametrize("flag", ["ALLOCATED", "MIXED", "COMPLETING", "RESERVED", "DRAIN", "DOWN"])
def test_a_node_is_replaced_only_when_idle_and_in_service(flag):
    assert [type(fix) for fix in planned(NODE, OURS, DAEMON)] == [fixes.Update]
    assert in_slurm(NODE, flagged(OURS, flag), DAEMON) == []
    assert in_slurm(NODE, flagged(OURS, flag, "NOT_RESPONDING")) == []
    assert "once it is idle" in shown(NODE, flagged(OURS, flag), DAEMON)


def test_a_busy_node_drains_before_it_is_removed():
    (drain,) = planned(None, flagged(OURS, "MIXED"))
    assert isinstance(drain, fixes.Drain)
    assert planned(None, flagged(OURS, "MIXED", "DRAIN", reason=drain.reason)) == []
    drained = flagged(OURS, "DRAIN", reason=drain.reason)
    assert planned(None, drained) == [fixes.Remove("n1")]
    assert in_slurm(NODE, drained) == [fixes.Undrain("n1")]


@pytest.mark.parametrize(
    ("node", "flags", "reason", "expected"),
    [
        (CORDONED, [], "", [fixes.Drain("n1", CORDON)]),
        (CORDONED, [], CORDON, [fixes.Drain("n1", CORDON)]),  # a reconfigure dropped the flag
        (CORDONED, ["DRAIN"], CORDON, []),
        (CORDONED, ["DRAIN"], "bad DIMM", []),
        (CORDONED, ["DOWN"], "bad DIMM", []),
        (NODE, ["DRAIN"], CORDON, [fixes.Undrain("n1")]),
        (None, ["DRAIN"], CORDON, [fixes.Undrain("n1")]),
        (NODE, ["DRAIN"], "bad DIMM", []),
        (NODE, ["DRAIN"], CORDON.replace("east", "west"), []),
        (NODE, ["DRAIN"], "sbridge: pod a/b", [fixes.Undrain("n1")]),
        (CORDONED, ["DRAIN"], "sbridge: pod a/b", [fixes.Drain("n1", CORDON)]),
        (replace(NODE, ready=False), ["DRAIN"], "sbridge: pod a/b", []),
        (None, ["DRAIN"], "sbridge: pod a/b", []),
    ],
)
def test_drains(node, flags, reason, expected):
    assert in_slurm(node, flagged(SLURMD, *flags, reason=reason)) == expected


def test_a_drain_for_a_stuck_pod_lasts_as_long_as_the_pod():
    known, pod = (
        flagged(SLURMD, "DRAIN", reason="sbridge: pod a/b"),
        Pod("a", "b", "u", node="n1", deadline=50),
    )
    assert in_slurm(NODE, known, pod) == []
    for harmless in (replace(pod, phase="Failed"), replace(pod, deadline=150), replace(pod, node="n2")):
        assert in_slurm(NODE, known, harmless) == [fixes.Undrain("n1")]


def test_stranded_nodes():
    (revive,) = in_slurm(NODE, flagged(OURS, "NOT_RESPONDING"))
    assert (type(revive), revive.partitions) == (fixes.Revive, GPU)
    assert in_slurm(NODE, flagged(STATIC, "NOT_RESPONDING")) == [fixes.Reconfigure("n1")]
    assert in_slurm(None, flagged(STATIC, "NOT_RESPONDING")) == []
    for known in (SLURMD, HANDMADE, THEIRS):
        assert in_slurm(NODE, flagged(known, "NOT_RESPONDING")) == []


@pytest.mark.parametrize(
    "changes", [{"may_reconfigure": False}, {"partitions": {"p": Partition("p", False)}}]
)
def test_no_reconfigure_against_the_admins_will(changes):
    stranded = flagged(STATIC, "NOT_RESPONDING")
    assert in_slurm(NODE, stranded, **changes) == []
    assert "run scontrol reconfigure" in shown(NODE, stranded, **changes)
