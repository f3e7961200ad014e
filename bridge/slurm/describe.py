"""What the bridge asks Slurm for, in Slurm's terms. No I/O."""

import re
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from math import ceil

from bridge.model.errors import Refusal
from bridge.model.job import JobRequest, Part, Sharing
from bridge.model.site import SlurmNode
from bridge.settings import Settings
from bridge.slurm.transport import Json

PLACEHOLDER = files("bridge.slurm").joinpath("placeholder.sh").read_text()
MAX_PER_TASK = 65533  # Slurm keeps these counts in 16 bits, and the two above mean "not set"
_USER = re.compile(r"(?=.*[A-Za-z])\w[\w.@$-]*", re.ASCII)  # never a bare uid
_WORD = re.compile(r"\w[\w.:/+-]*", re.ASCII)


def check(request: JobRequest, settings: Settings) -> None:
    """Refuse what Slurm would fill in with a default or silently wrap around."""
    if not _USER.fullmatch(request.user):
        raise Refusal(f"{request.user!r} is not a user name")
    if request.user.lower() in ("root", settings.slurm_user.lower()) or request.account.lower() == "root":
        raise Refusal(f"nothing is charged to root or to SlurmUser ({settings.slurm_user})")
    if not request.parts or any(part.tasks < 1 for part in request.parts):
        raise Refusal("a job needs at least one task in each part")
    if (cpus := max(part.size.cpus for part in request.parts)) > MAX_PER_TASK:
        raise Refusal(f"Slurm cannot give one task {cpus} CPUs")


def _whole_nodes(request: JobRequest, settings: Settings) -> bool:
    by_label = request.sharing is Sharing.PODS_ONLY and settings.slurm_mcs_label
    return request.sharing is not Sharing.SHARED and not by_label


def needs_nodes(request: JobRequest) -> bool:
    """Whether the description depends on the sizes of the partition's nodes."""
    return any(part.tasks > 1 and part.max_per_node != 1 for part in request.parts)


def _packing(part: Part, nodes: Sequence[SlurmNode], *, count_nodes: bool) -> Json:
    """Tasks and their memory.

    Memory per CPU lets Slurm pack tasks freely. But it is taken for every CPU that the job gets,
    which on whole nodes, or with a spare hyper-thread, can add up to more than a node has.
    """
    cpus, memory = max(part.size.cpus, 1), max(part.size.memory, 1)
    per_cpu = ceil(memory / cpus)
    kinds = Counter((node.size, node.threads_per_core) for node in nodes if node.name not in part.excluded)
    fits = [(size.holds(part.size), count) for (size, _), count in kinds.items()]
    room = min(part.tasks, max((fit for fit, _ in fits), default=0) or part.tasks)
    most = min(room, part.max_per_node or room)
    seats = sum(
        count * min(size.holds(part.size), size.memory // (per_cpu * threads) * threads // cpus)
        for (size, threads), count in kinds.items()
    )
    too_big = sum(fit * count for fit, count in fits) < part.tasks  # Slurm will say so, whatever the form
    if 1 < most == room and not count_nodes and (seats >= part.tasks or too_big):
        return {"tasks": part.tasks, "memory_per_cpu": per_cpu}

    # Slurm reads tasks per node as exact, and never starts GPU tasks that do not fill the last node.
    def enough_nodes(each: int) -> bool:
        return each * sum(count for fit, count in fits if fit >= each) >= part.tasks

    node_count = ceil(part.tasks / next(filter(enough_nodes, range(most, 0, -1)), most))
    each = ceil(part.tasks / node_count)
    return {
        "tasks": node_count * each,
        "tasks_per_node": each,
        "memory_per_node": each * memory,
        # On any update, 24.11 resets the tasks to the least nodes times the tasks per node.
        "minimum_nodes": node_count,
        "maximum_nodes": node_count,
    }


def _component(request: JobRequest, part: Part, nodes: Sequence[SlurmNode], settings: Settings) -> Json:
    whole_nodes = _whole_nodes(request, settings)
    by_label = request.sharing is Sharing.PODS_ONLY and not whole_nodes
    component: Json = {
        "name": request.name,
        "comment": str(request.tag),
        "account": request.account,
        "partition": request.partition,
        "qos": request.qos,
        "time_limit": request.time_limit,
        "reservation": request.reservation,
        "constraints": request.constraint,
        "nice": request.nice,
        "wckey": request.wckey,
        "required_switches": request.switches,
        "wait_for_switch": request.switch_wait,
        "segment_size": request.segment,
        "cpus_per_task": max(part.size.cpus, 1),
        "tres_per_task": ",".join(f"gres/{name}={count}" for name, count in part.size.gres),
        "excluded_nodes": sorted(part.excluded) or None,
        "shared": ["none"] if whole_nodes else ["mcs"] if by_label else None,
        "mcs_label": settings.slurm_mcs_label if by_label else None,
        "requeue": False,
        "current_working_directory": "/",
        # Slurm plans for segments and switches only when it is told the number of nodes.
        **_packing(part, nodes, count_nodes=whole_nodes or bool(request.segment or request.switches)),
    }
    component["minimum_cpus"] = component["tasks"] * component["cpus_per_task"]
    if request.external:
        component["flags"] = ["EXTERNAL_JOB"]
        # With PreemptParameters=send_user_signal, GraceTime then signals no node, which would strand it.
        component["kill_warning_signal"], component["kill_warning_flags"] = "TERM", ["BATCH_JOB"]
    else:
        component["environment"] = [f"PATH={settings.slurm_node_path}"]
        component["standard_output"] = component["standard_error"] = "/dev/null"
    return {key: value for key, value in component.items() if value is not None and value != ""}


def describe_job(request: JobRequest, nodes: Sequence[SlurmNode], settings: Settings) -> list[Json]:
    """One description for each part."""
    partitions = request.partition.split(",")
    nodes = [node for node in nodes if not request.partition or not node.partitions.isdisjoint(partitions)]
    components = [_component(request, part, nodes, settings) for part in request.parts]
    if request.licenses:
        components[0]["licenses"] = request.licenses  # only a leader may ask for them
    if not request.external:
        components[0]["script"] = PLACEHOLDER
    return components


def describe_node(node: SlurmNode) -> str:
    """A `slurm.conf` line for a dynamic external node."""
    # An address that does not resolve stalls slurmctld, which never has to reach an external node.
    address = node.address or "127.0.0.1"
    for word in (node.name, address, *node.features, *(name for name, _ in node.size.gres)):
        if not _WORD.fullmatch(word):
            raise Refusal(f"{word!r} cannot be part of a Slurm node's description")
    threads = node.threads_per_core if node.size.cpus % node.threads_per_core == 0 else 1
    words = [
        f"NodeName={node.name} NodeAddr={address} NodeHostname={node.name} State=External",
        f"Sockets=1 CoresPerSocket={node.size.cpus // threads} ThreadsPerCore={threads}",
        f"CPUs={node.size.cpus} RealMemory={node.size.memory}",
    ]
    if node.features:
        words.append(f"Feature={','.join(sorted(node.features))}")
    if node.size.gres:
        words.append(f'Gres="{",".join(f"{name}:{count}" for name, count in node.size.gres)}"')
        words.append(f'GresConf="{"+".join(_gres_conf(node))}"')
    return " ".join(words)


def _gres_conf(node: SlurmNode) -> list[str]:
    """Slurm counts GPUs only if each has a file name, which it never opens on an external node."""
    entries, first = [], 0
    for gres, count in node.size.gres:
        name, _, kind = gres.partition(":")
        entry = [f"count={count}", f"name={name}", *([f"type={kind}"] if kind else [])]
        if name == "gpu":
            entry += [f"file=gpu{index}" for index in range(first, first + count)]
            first += count
        entries.append(",".join(entry))
    return entries
