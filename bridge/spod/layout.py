"""Which node each task of a step gets, and how much of the job's allocation. No I/O."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from bridge.model.demand import Demand, Requests
from bridge.model.errors import Refusal
from bridge.model.job import Allotment, Job
from bridge.model.marks import StepMark
from bridge.model.resources import WHOLE_GPUS
from bridge.model.room import Room, bars, fits, needs
from bridge.model.size import Size, gres_of
from bridge.model.units import MIB
from bridge.spod.errors import Busy
from bridge.spod.request import MAX_TASKS, StepRequest


@dataclass(frozen=True, slots=True)
class Seat:
    node: str | None  # in Slurm's name; None where another job is to choose it
    size: Size  # no memory means no limit
    requests: Requests


def size_of(cpus: int, memory: int, gpus: int) -> Size:
    return Size(cpus, memory, gres_of({"gpu": gpus}))


def taken_by(mark: StepMark) -> Size:
    return size_of(mark.cpus, mark.memory, mark.gpus)


def gpu_resource(room: Room, nodes: Collection[str]) -> str:
    for resource in WHOLE_GPUS:
        if any(room.nodes[node].allocatable.get(resource) for node in nodes if node in room.nodes):
            return resource
    raise Refusal(f"Kubernetes knows of no GPU on {', '.join(sorted(nodes)[:3]) or 'any node'}")


def separate(request: StepRequest, partition: str, room: Room, default_memory: int) -> list[Seat]:
    """The seats of a step that gets an allocation of its own."""
    if request.nodes or request.ntasks_per_node:
        raise Refusal("with --queue, Slurm chooses the nodes: give --ntasks and the size of a task")
    size = size_of(
        request.cpus_per_task or 1, request.mem_per_task or default_memory, request.gpus_per_task or 0
    )
    requests = {"cpu": size.cpus * 1000, "memory": size.memory * MIB}
    if size.gpus:
        requests[gpu_resource(room, [node.name for node in room.partitions.get(partition, ())])] = size.gpus
    return [Seat(None, size, tuple(requests.items()))] * (request.ntasks or 1)


def within(
    request: StepRequest, job: Job, used: Mapping[str, Size], room: Room, chosen: Sequence[str] = ()
) -> list[Seat]:
    """The seats in rank order. `used` is what other steps take; `chosen` repeats an earlier choice."""
    allotments = {allotment.node: allotment for allotment in job.allocation}
    known = len(request.job_tasks) == len(allotments)
    slots = dict(zip(allotments, request.job_tasks if known else [1] * len(allotments), strict=True))
    tasks, node_count = _counts(request, slots)

    def spare_cpus(node: str) -> int:
        return allotments[node].size.cpus - used.get(node, Size()).cpus

    best = set(chosen or sorted(allotments, key=spare_cpus, reverse=True)[:node_count])
    counts = {node: 1 for node in allotments if node in best}
    for _ in range(tasks - len(counts)):
        has_room = (node for node in counts if counts[node] < (request.ntasks_per_node or tasks))
        counts[min(has_room, key=lambda node: (counts[node] + 1) / max(slots[node], 1))] += 1
    return [
        _seat(allotments[node], size, job, room)
        for node, count in counts.items()
        for size in _shares(request, allotments[node], count, max(count, slots[node]), job)
    ]


def _counts(request: StepRequest, slots: Mapping[str, int]) -> tuple[int, int]:
    nodes, each = request.nodes, request.ntasks_per_node
    tasks = request.ntasks or (each * (nodes or len(slots)) if each else nodes or sum(slots.values()) or 1)
    nodes = nodes or (-(-tasks // each) if each else min(tasks, len(slots)))
    if tasks > MAX_TASKS:
        raise Refusal(f"a step has at most {MAX_TASKS} tasks, not {tasks}")
    if nodes > len(slots):
        raise Refusal(f"the step needs {nodes} nodes, and the job has {len(slots)}")
    if not nodes <= tasks <= nodes * (each or tasks):
        raise Refusal(
            f"{tasks} tasks cannot be spread over {nodes} nodes" + (f", {each} on each" if each else "")
        )
    return tasks, nodes


def _shares(request: StepRequest, allotment: Allotment, count: int, slots: int, job: Job) -> list[Size]:
    """What is not asked for is an equal part of what the job has on the node."""
    whole = allotment.size
    cpus = request.cpus_per_task or max(whole.cpus // slots, 1)
    memory = request.mem_per_task or whole.memory * cpus // max(whole.cpus, 1)
    each, extra = divmod(whole.gpus, slots) if request.gpus_per_task is None else (request.gpus_per_task, 0)
    sizes = [size_of(cpus, memory, each + (index < extra)) for index in range(count)]
    if not _covers(whole, total := sum(sizes, Size())):
        raise Refusal(f"the step needs {total} on {allotment.node}, where job {job.id} has {whole}")
    return sizes


def _covers(whole: Size, part: Size) -> bool:
    return (
        whole.cpus >= part.cpus and whole.gpus >= part.gpus and (whole.memory or part.memory) >= part.memory
    )


def _seat(allotment: Allotment, size: Size, job: Job, room: Room) -> Seat:
    name = allotment.node
    if name not in room.nodes or name not in room.slurm_nodes:
        raise Refusal(f"node {name} of job {job.id} is not a managed Kubernetes node; try --queue")
    machine = room.slurm_nodes[name].size
    # Slurm does not count DaemonSets, so each of its CPUs and MiB stands for a little less of the kubelet's.
    free = _left_for_slurm(name, room)
    requests = {
        "cpu": max(size.cpus * min(1000, free.get("cpu", 0) // max(machine.cpus, 1)), 1),
        "memory": size.memory * max(min(MIB, free.get("memory", 0) // max(machine.memory, 1)), 1),
    }
    if size.gpus:
        if allotment.size.gpus < machine.gpus and allotment.size.cpus < machine.cpus:
            raise Refusal(
                f"job {job.id} has {allotment.size.gpus} of the {machine.gpus} GPUs of {name}, and the "
                "kubelet might pick another job's: ask for all or for --exclusive, or give --gpus-per-task=0"
            )
        requests[gpu_resource(room, [name])] = size.gpus
    return Seat(name, size, tuple(requests.items()))


def _left_for_slurm(node: str, room: Room) -> dict[str, int]:
    return room.free(node, ignoring=[pod for pod in room.pods_on(node) if pod.allocated])


def check_room(seats: Sequence[Seat], demand: Demand, job: Job, used: Mapping[str, Size], room: Room) -> None:
    """Raise unless the job's allocation and each kubelet have room for these seats now."""
    allotted = {allotment.node: allotment.size for allotment in job.allocation}
    busy = None
    for node, group in groupby(seats, key=lambda seat: seat.node or ""):
        if why := bars(room.nodes[node], demand):
            raise Refusal(f"the pod cannot run on {node}, which {why}")
        here, total = list(group), Counter[str]()
        for seat in here:
            total.update(dict(needs(seat.requests)))
        wanted = tuple(total.items())
        ever, scarce = fits(_left_for_slurm(node, room), wanted)
        if not ever:
            raise Refusal(f"the kubelet of {node} has too little {scarce} for the step")
        if not _covers(allotted[node], sum((seat.size for seat in here), used.get(node, Size()))):
            busy = f"other steps of job {job.id} are using its resources on {node}"
        elif not fits(room.free(node), wanted)[0]:
            busy = f"pods on {node} have yet to stop"
    if busy:
        raise Busy(busy)
