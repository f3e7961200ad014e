"""From what a pod requests to what Slurm charges."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from bridge.model.demand import Requests
from bridge.model.size import Gres, Size, gres_of
from bridge.model.units import MIB

GRES_BY_RESOURCE = {"nvidia.com/gpu": "gpu", "amd.com/gpu": "gpu"}


def gres_in(resources: Iterable[tuple[str, int]]) -> Gres:
    counts: Counter[str] = Counter()
    for resource, amount in resources:
        if gres := GRES_BY_RESOURCE.get(resource):
            counts[gres] += amount
    return gres_of(counts)


@lru_cache(maxsize=4096)
def charge(requests: Requests, default_memory: int = 0) -> Size:
    """Rounded up to whole CPUs and MiB. Never zero memory, which to Slurm means all of a node's."""
    amounts = dict(requests)
    cpus = -(-amounts.get("cpu", 0) // 1000)
    memory = -(-(amounts.get("memory") or default_memory) // MIB)
    return Size(max(cpus, 1), max(memory, 1), gres_in(requests))
