"""From what a pod requests to what Slurm charges."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from bridge.model.demand import Requests
from bridge.model.size import Gres, Size, gres_of
from bridge.model.units import MIB

WHOLE_GPUS = ("nvidia.com/gpu", "amd.com/gpu")
# Devices that are claimed through DRA count as a resource named CLASS + their class, or with a
# `profile` attribute, CLASS + "class:profile".
CLASS = "class/"
MODEL = "model/"

DEFAULT_TABLE = {
    **dict.fromkeys(WHOLE_GPUS, "gpu"),
    "nvidia.com/mig-*": "gpu:*",
    "nvidia.com/gpu.shared": "shard",
    f"{CLASS}gpu.nvidia.com": "gpu",
    f"{CLASS}gpu.amd.com": "gpu",
    f"{CLASS}mig.nvidia.com:*": "gpu:*",
    f"{MODEL}*": "gpu:*",
}
_table = dict(DEFAULT_TABLE)


def use_table(site_entries: Mapping[str, str]) -> None:
    """Once, before anything is counted. A site's entries come first, and an empty GRES removes one."""
    _table.clear()
    _table.update({**site_entries, **DEFAULT_TABLE, **site_entries})
    gres_for.cache_clear()
    charge.cache_clear()


@lru_cache(maxsize=4096)
def gres_for(resource: str) -> str | None:
    """A `*` that ends a key matches the rest of the name, and puts it for the `*` in the GRES."""
    if resource in _table:
        return _table[resource] or None
    for key, gres in _table.items():
        if key.endswith("*") and resource.startswith(key[:-1]):
            # The spelling that Slurm's own autodetection gives to types.
            rest = re.sub(r"[^a-z0-9.+-]", "_", resource[len(key) - 1 :].lower())
            return gres.replace("*", rest) or None
    return None


def gres_in(resources: Iterable[tuple[str, int]], model: str | None = None) -> Gres:
    """With a `model`, whole GPUs get its type."""
    counts: Counter[str] = Counter()
    for resource, amount in resources:
        if gres := gres_for(resource):
            counts[(model and gres == "gpu" and gres_for(MODEL + model)) or gres] += amount
    return gres_of(counts)


def names_its_devices(requests: Requests) -> bool:
    """Whether the pod will get the very devices that Slurm picks: whole ones, all through DRA."""
    return all(name.startswith(CLASS) and ":" not in name for name, _ in requests if gres_for(name))


@lru_cache(maxsize=4096)
def charge(requests: Requests, default_memory: int = 0) -> Size:
    """Rounded up to whole CPUs and MiB. Never zero memory, which to Slurm means all of a node's."""
    amounts = dict(requests)
    cpus = -(-amounts.get("cpu", 0) // 1000)
    memory = -(-(amounts.get("memory") or default_memory) // MIB)
    return Size(max(cpus, 1), max(memory, 1), gres_in(requests))
