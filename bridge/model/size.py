"""Amounts in Slurm's units."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

Gres = tuple[tuple[str, int], ...]


def gres_of(counts: Mapping[str, int]) -> Gres:
    return tuple(sorted((name, count) for name, count in counts.items() if count))


@dataclass(frozen=True, slots=True)
class Size:
    """Whole CPUs, MiB, and counts of GRES named `gpu` or, with a type, `gpu:a100`."""

    cpus: int = 0
    memory: int = 0
    gres: Gres = ()

    @property
    def gpus(self) -> int:
        return self.count("gpu")

    def count(self, gres: str) -> int:
        """How many of `gres` there are. A name with no type counts every type."""
        return sum(n for name, n in self.gres if name == gres or name.startswith(gres + ":"))

    def holds(self, other: Size) -> int:
        """How many of `other` fit in this."""
        fits = [self.cpus // max(other.cpus, 1), *(self.count(name) // n for name, n in other.gres)]
        if other.memory:
            fits.append(self.memory // other.memory)
        return max(min(fits), 0)

    def __add__(self, other: Size) -> Size:
        gres = dict(self.gres)
        for name, count in other.gres:
            gres[name] = gres.get(name, 0) + count
        return Size(self.cpus + other.cpus, self.memory + other.memory, gres_of(gres))

    def __sub__(self, other: Size) -> Size:
        gres = dict(self.gres)
        # Typed GRES first, so that an untyped request takes only what they leave.
        for wanted, count in reversed(other.gres):
            for name in gres:
                if name == wanted or name.startswith(wanted + ":"):
                    taken = min(count, gres[name])
                    gres[name] -= taken
                    count -= taken
        return Size(self.cpus - other.cpus, self.memory - other.memory, gres_of(gres))

    def __mul__(self, times: int) -> Size:
        return Size(self.cpus * times, self.memory * times, gres_of({g: n * times for g, n in self.gres}))

    def __or__(self, other: Size) -> Size:
        """The smallest size that holds either."""
        gres = dict(self.gres)
        for name, count in other.gres:
            gres[name] = max(gres.get(name, 0), count)
        return Size(max(self.cpus, other.cpus), max(self.memory, other.memory), gres_of(gres))

    def __str__(self) -> str:
        return ", ".join([f"cpu={self.cpus}", f"mem={self.memory}M", *(f"{g}={n}" for g, n in self.gres)])
