"""Adding up runs. Memory grows with the number of groups, not of jobs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bridge.ledger.gpu_metrics import GpuHours
from bridge.ledger.prices import cost
from bridge.ledger.tenants import Tenants
from bridge.model.accounts import Run
from bridge.model.elastic import family_of
from bridge.model.errors import Refusal
from bridge.model.job import Job
from bridge.model.marks import Tag

_DIMENSIONS: dict[str, Callable[[Job, Tag | None, Tenants], str | None]] = {
    "account": lambda job, _, __: job.account,
    "user": lambda job, _, __: job.user,
    "namespace": lambda _, tag, tenants: tenants.namespace(tag) if tag else None,
    "queue": lambda _, tag, tenants: tenants.queue(tag) if tag else None,
    "kind": lambda _, tag, __: "pods" if tag else "batch",
    "partition": lambda job, _, __: job.partition,
    "qos": lambda job, _, __: job.qos,
    "workload": lambda job, tag, _: family_of(tag.gang).name if tag else job.name,
}
_HOUR = 3600


def parse_dimensions(texts: Iterable[str]) -> list[str]:
    names = [name for text in texts for name in text.lower().replace(",", " ").split()]
    if not names or not set(names) <= _DIMENSIONS.keys():
        wrong = next((name for name in names if name not in _DIMENSIONS), "")
        raise Refusal(f"--by: cannot group by {wrong!r}; there are {', '.join(_DIMENSIONS)}")
    return list(dict.fromkeys(names))


@dataclass(slots=True)
class _Sum:
    jobs: int = 0
    pod_jobs: int = 0
    seconds: Counter[str] = field(default_factory=Counter)  # by TRES
    pod_seconds: Counter[str] = field(default_factory=Counter)
    endings: Counter[str] = field(default_factory=Counter)
    started: int = 0
    waited: int = 0
    longest_wait: int = 0
    gpu_namespaces: set[str | None] = field(default_factory=set)  # None stands for batch jobs

    def add(self, run: Run, namespace: str | None, until: int) -> None:
        self.jobs += 1
        self.pod_jobs += namespace is not None
        for name, count in {**run.tres, "gres/gpu": run.gpus}.items():
            self.seconds[name] += count * run.seconds
            if namespace:
                self.pod_seconds[name] += count * run.seconds
        if run.job.end and run.job.end <= until:
            self.endings[run.ending] += 1
        if run.waited is not None:
            self.started += 1
            self.waited += run.waited
            self.longest_wait = max(self.longest_wait, run.waited)
        if run.gpus:
            self.gpu_namespaces.add(namespace)


class Usage:
    def __init__(self, by: Sequence[str], tenants: Tenants, until: int, namespace: str | None = None) -> None:
        self._by, self._tenants, self._until, self._only = by, tenants, until, namespace
        self._groups: defaultdict[tuple[str | None, ...], _Sum] = defaultdict(_Sum)
        self._total = _Sum()

    def add(self, run: Run) -> None:
        tenants = self._tenants
        tag = tenants.tag_of(run.job)
        namespace = tenants.namespace(tag) if tag else None
        if self._only in (None, namespace):
            group = tuple(_DIMENSIONS[name](run.job, tag, tenants) for name in self._by)
            self._groups[group].add(run, namespace, self._until)
            self._total.add(run, namespace, self._until)

    def report(
        self, prices: Mapping[str, float], measured: Mapping[str, GpuHours] | None = None
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """A row for each group, and their total. `measured` is by namespace."""
        spread = Counter(name for group in self._groups.values() for name in group.gpu_namespaces)

        def row(group: _Sum) -> dict[str, Any]:
            figures = _figures(group)
            if measured is not None:
                # The measurements know only namespaces, so one that spans several rows cannot be split.
                names = [name for name in group.gpu_namespaces if name]
                whole = group is self._total or all(spread[name] == 1 for name in names)
                found = [measured[name] for name in names if name in measured] if whole else []
                figures["measured_gpu_hours"] = _sum_of(hours.allocated for hours in found)
                figures["used_gpu_hours"] = _sum_of(hours.used for hours in found)
            if prices:
                hours = {name: seconds / _HOUR for name, seconds in group.seconds.items()}
                figures["cost"] = round(cost(hours, prices), 6)
            return figures

        groups = sorted(self._groups.items(), key=lambda pair: [(not name, name or "") for name in pair[0]])
        rows = [dict(zip(self._by, names, strict=True)) | row(group) for names, group in groups]
        return rows, row(self._total)


def _sum_of(amounts: Iterable[float]) -> float | None:
    return round(sum(listed), 6) if (listed := list(amounts)) else None


def _figures(group: _Sum) -> dict[str, Any]:
    figures: dict[str, Any] = {"jobs": group.jobs, "pod_jobs": group.pod_jobs}
    for prefix, seconds in (("", group.seconds), ("pod_", group.pod_seconds)):
        for name, tres in (("cpu", "cpu"), ("gpu", "gres/gpu"), ("billing", "billing")):
            figures[f"{prefix}{name}_hours"] = round(seconds[tres] / _HOUR, 6)
    return figures | {
        "memory_gib_hours": round(group.seconds["mem"] / 1024 / _HOUR, 6),
        "mean_wait_seconds": round(group.waited / group.started) if group.started else None,
        "longest_wait_seconds": group.longest_wait if group.started else None,
        "preempted": group.endings["PREEMPTED"],
        "requeued": group.endings["REQUEUED"],
    }
