"""Slurm's spellings of generic resources."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from bridge.model.size import Gres, gres_of

Devices = tuple[tuple[str, tuple[int, ...]], ...]

# As in `gpu:a100:2(IDX:0-1)`, `gpu(CNT:8)`, `gpu:4(S:0-1)`, `shard:3(0/4,3/4)` and `bandwidth:4G`.
_ENTRY = re.compile(r"([^,(]+?)(?::(\d+)([KMGTP]?))?(?:\(([^)]*)\))?(?:,|$)")


def _indexes(note: str) -> Iterator[int]:
    if note.startswith("IDX:"):
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", note):
            yield from range(int(first), int(last or first) + 1)
    else:  # the shards taken from each device
        yield from (index for index, taken in enumerate(re.findall(r"(\d+)/\d+", note)) if int(taken))


@lru_cache(maxsize=1024)
def parse_gres(text: str) -> tuple[Gres, Devices]:
    counts: Counter[str] = Counter()
    devices: dict[str, tuple[int, ...]] = {}
    for name, count, unit, note in _ENTRY.findall(re.sub(r":\(null\)|:no_consume|N/A", "", text)):
        if note.startswith("CNT:"):  # then a number before it is a type, as in `gpu:3090`
            name, count, unit = f"{name}:{count}{unit}".rstrip(":"), note.removeprefix("CNT:"), ""
        counts[name] += int(count or 1) * 1024 ** " KMGTP".index(unit or " ")
        if indexes := tuple(_indexes(note)):
            devices[name] = devices.get(name, ()) + indexes
    return gres_of(counts), tuple(sorted(devices.items()))
