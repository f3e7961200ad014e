"""What holds each node: pods, batch jobs, or nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from bridge.model.job import Job
from bridge.model.site import SlurmNode
from bridge.model.size import Size


class Amount(NamedTuple):
    pods: int
    batch: int
    total: int

    @property
    def free(self) -> int:
        return max(self.total - self.pods - self.batch, 0)


class Occupancy(NamedTuple):
    node: SlurmNode
    cpus: Amount
    memory: Amount
    gpus: Amount

    @property
    def free_gpus_are(self) -> str:
        if not self.node.takes_jobs:
            return "offline"
        return "free" if self.cpus.free and self.memory.free else "stranded"


def occupancies(nodes: Iterable[SlurmNode], own_jobs: Iterable[Job]) -> list[Occupancy]:
    ours: defaultdict[str, list[Size]] = defaultdict(list)
    for job in own_jobs:
        for allotment in job.allocation:
            ours[allotment.node].append(allotment.size)

    def amount(node: SlurmNode, what: str) -> Amount:
        # Whatever else Slurm counts as used is taken by batch jobs, of which the bridge has no full list.
        pods = sum(getattr(size, what) for size in ours[node.name])
        return Amount(pods, max(getattr(node.used, what) - pods, 0), getattr(node.size, what))

    return [Occupancy(node, *(amount(node, what) for what in ("cpus", "memory", "gpus"))) for node in nodes]


def gpus_by_state(among: Iterable[Occupancy]) -> Counter[str]:
    counts = Counter(dict.fromkeys(("pods", "batch", "free", "stranded", "offline"), 0))
    for occupancy in among:
        gpus = occupancy.gpus
        counts.update({"pods": gpus.pods, "batch": gpus.batch, occupancy.free_gpus_are: gpus.free})
    return counts
