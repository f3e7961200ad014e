"""Builders for the pure model, which needs no cluster."""

from dataclasses import replace

from bridge.model import names
from bridge.model.actions import Bind, Submit
from bridge.model.decide import decide
from bridge.model.demand import NODE_NAME_FIELD, Demand
from bridge.model.errors import Refusal
from bridge.model.gang import Gang, Member, contract_for
from bridge.model.group import Group
from bridge.model.job import Allotment, Job, JobState
from bridge.model.marks import GangKey, Record
from bridge.model.node import Node
from bridge.model.pod import Pod
from bridge.model.queue import QueueSpec
from bridge.model.room import Room
from bridge.model.site import Site, SlurmNode
from bridge.model.size import Size
from bridge.model.units import MIB
from bridge.model.world import World

NOW = 1_000_000
KEY = GangKey("team", "group/train")
QUEUE = QueueSpec(namespaces=["team"], user="alice", account="phys", partition="gpu", allowed_qos=["high"])
NODE_SIZE = Size(64, 512_000, (("gpu", 8),))


def demand(cpus=1, memory=100, gpus=0, **more):
    requests = {"cpu": int(cpus * 1000), "memory": memory * MIB, "nvidia.com/gpu": gpus}
    return Demand(tuple(sorted((name, n) for name, n in requests.items() if n)), **more)


def pod(name, needs=None, **fields):
    return Pod(**{"namespace": "team", "name": name, "uid": name, "demand": needs or demand()} | fields)


def pods(count, needs=None, prefix="p", **fields):
    return [pod(f"{prefix}{n}", needs, **fields) for n in range(count)]


def gang(members, minimum=None, *, group=None, roles=None, **fields):
    """`roles` maps the start of a pod's name to its role."""
    group = group or Group(minimum or len(members))
    try:
        contract = contract_for(members or [pod("none")], group.annotations, {"q": QUEUE}, "slurm")
    except Refusal as refusal:
        contract = refusal
    seated = (
        Member(p, next((r for k, r in (roles or {}).items() if p.name.startswith(k)), "")) for p in members
    )
    return Gang(KEY, tuple(seated), group, contract, **fields)


def node(name, size=NODE_SIZE, labels=None, **fields):
    labels = {names.MANAGED: "true", NODE_NAME_FIELD: name} | (labels or {})
    room = {"cpu": size.cpus * 1000, "memory": size.memory * MIB, "nvidia.com/gpu": size.gpus, "pods": 110}
    return Node(name, labels, **{"allocatable": room} | fields)


def world(*bound, nodes=4, external=True, now=NOW, **fields):
    """A partition of nodes n0, n1, ..., or of the given ones, with `bound` pods on them."""
    room = Room()
    nodes = [node(f"n{n}") for n in range(nodes)] if isinstance(nodes, int) else nodes
    states = frozenset(["IDLE", "EXTERNAL"] if external else ["IDLE"])
    room.update_slurm_nodes(
        {n.name: SlurmNode(n.name, NODE_SIZE, Size(), frozenset(["gpu"]), states) for n in nodes}
    )
    for each in nodes:
        room.update_node(None, each)
    for each in bound:
        room.update_pod(None, each)
    return World(now, "here", Site("26.05", "lab", True, 30), room, **fields)


def only(kind, decision):
    (action,) = [action for action in decision.actions if isinstance(action, kind)]
    return action


def kinds(decision):
    return [type(action).__name__ for action in decision.actions]


def allocate(request, in_world):
    """What Slurm would give on idle nodes, filling each in turn."""
    used = {}
    for part in request.parts:
        left = part.tasks
        for name, each in in_world.room.slurm_nodes.items():
            count = min(
                (each.size - used.get(name, Size())).holds(part.size), part.max_per_node or left, left
            )
            if count and name not in part.excluded:
                used[name] = used.get(name, Size()) + part.size * count
                left -= count
        if left:
            return None
    return tuple(Allotment(name, used[name]) for name in in_world.room.slurm_nodes if name in used)


def job_for(waiting, in_world=None, state=JobState.RUNNING, **fields):
    """The job that the decision asks for, as Slurm would report it."""
    in_world = in_world or world()
    request = only(Submit, decide(waiting, [], in_world)).request
    running = {"allocation": allocate(request, in_world), "start": NOW} if state is JobState.RUNNING else {}
    job = Job(7, state, NOW, user=request.user, tag=request.tag, record=Record(request.tag), **running)
    excluded = tuple(part.excluded for part in request.parts)
    return replace(job, **{"external": request.external, "excluded": excluded} | fields)


def bound(decision):
    return [
        replace(b.pod, node=b.node, stamp=b.stamp, phase="Running") for b in only(Bind, decision).bindings
    ]


def started(members, in_world=None, **arguments):
    """The pods once bound, and their job."""
    waiting, in_world = gang(members, **arguments), in_world or world()
    job = job_for(waiting, in_world)
    return bound(decide(waiting, [job], in_world)), job
