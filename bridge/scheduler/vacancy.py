"""A guess at whether Slurm would start a job at once.

Slurm makes the real choice either way. But a refused immediate job leaves a FAILED row in
`sacct`, so the bridge asks only when the answer is likely to be yes.
"""

import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from bridge.backoff import backoff
from bridge.model.job import Allotment, Job, JobRequest, JobState, Part, Sharing
from bridge.model.size import Size
from bridge.scheduler.inventory import Inventory
from bridge.scheduler.tracker import Tracker

# Pending reasons, by their start, of jobs that stand in nobody's way.
_ASIDE = ("JobHeld", "Dependency", "BeginTime", "Partition", "Reservation", "BadConstraints", "Invalid")
_AT_LIMIT = ("Assoc", "QOS", "Max")
_NOTHING = Size()


class Vacancy:
    def __init__(self, tracker: Tracker, inventory: Inventory) -> None:
        self._tracker, self._inventory = tracker, inventory
        self._ours: dict[str, Size] = {}
        self._theirs: dict[str, Size] = {}
        self._counted: dict[int, Job] = {}
        self._waiting: dict[str, Counter[int]] = {}  # priorities, by partition
        self._at_limit: Counter[str] = Counter()  # jobs, by account
        self._priorities: dict[Hashable, int] = {}
        self._refusals: dict[Hashable, tuple[int, float]] = {}
        self._in_flight: list[Part] = []
        for job in (*tracker.own.values(), *tracker.others.values()):
            self._on_job(None, job)
        self._on_nodes()
        tracker.listeners.append(self._on_job)
        inventory.listeners.append(self._on_nodes)

    def is_likely(self, request: JobRequest, nodes: Sequence[str]) -> bool:
        unseen = (
            request.reservation,
            request.constraint,
            request.licenses,
            request.switches,
            request.segment,
        )
        if not request.external or len(request.parts) > 1 or any(unseen):
            return False
        who = _identity(request)
        partition = self._inventory.partitions.get(request.partition)
        if not partition or not partition.up or time.monotonic() < self._refusals.get(who, (0, 0))[1]:
            return False
        ahead = self._waiting.get(request.partition)
        if self._at_limit[request.account.lower()] or (ahead and max(ahead) >= self._priorities.get(who, 0)):
            return False
        return self._has_room(request.parts[0], nodes, whole_nodes=request.sharing is not Sharing.SHARED)

    @contextmanager
    def reserving(self, request: JobRequest) -> Iterator[None]:
        """Count a request as taken from before the call until its job has been read."""
        self._in_flight.append(request.parts[0])
        try:
            yield
        finally:
            self._in_flight.remove(request.parts[0])

    def refused(self, request: JobRequest) -> None:
        count = self._refusals.get(_identity(request), (0, 0))[0] + 1
        self._refusals[_identity(request)] = count, time.monotonic() + backoff(count, first=4, longest=300)
        self._inventory.refresh_soon()

    def learn(self, request: JobRequest, job: Job, *, immediate: bool) -> None:
        self._priorities[_identity(request)] = job.priority
        if immediate:
            self._refusals.pop(_identity(request), None)

    def _has_room(self, part: Part, nodes: Sequence[str], *, whole_nodes: bool) -> bool:
        wanted = part.tasks + sum(
            other.tasks * _displaced(other.size, part.size) for other in self._in_flight
        )
        for name in reversed(nodes):  # Slurm fills the first nodes first
            node = self._inventory.nodes.get(name)
            used = self._ours.get(name, _NOTHING) + self._theirs.get(name, _NOTHING)
            if node and node.takes_jobs and not (whole_nodes and used.cpus):
                wanted -= min((node.size - used).holds(part.size), part.max_per_node or wanted)
                if wanted <= 0:
                    return True
        return False

    def _on_nodes(self) -> None:
        # A listing shows what all jobs use. Ours are known better and sooner from the jobs themselves.
        self._theirs = {
            name: (node.used - self._ours.get(name, _NOTHING)) | _NOTHING
            for name, node in self._inventory.nodes.items()
            if node.used.cpus > self._ours.get(name, _NOTHING).cpus
        }

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        if old and (counted := self._counted.pop(old.id, None)):
            for allotment in counted.allocation:
                self._ours[allotment.node] -= allotment.size
        if new and new.id in self._tracker.own and new.state is JobState.RUNNING:
            self._counted[new.id] = new
            for allotment in new.allocation:
                self._ours[allotment.node] = self._ours.get(allotment.node, _NOTHING) + allotment.size
        elif not (new and new.id in self._tracker.own) and _nodes_of(old) != _nodes_of(new):
            self._inventory.refresh_soon()
        for job, sign in ((old, -1), (new, 1)):
            if job and job.state is JobState.PENDING and not job.reason.startswith(_ASIDE):
                self._count_pending(job, sign)

    def _count_pending(self, job: Job, sign: int) -> None:
        if job.reason.startswith(_AT_LIMIT):
            self._at_limit[job.account.lower()] += sign
            return
        for partition in job.partition.split(","):
            priorities = self._waiting.setdefault(partition, Counter())
            priorities[job.priority] += sign
            if not priorities[job.priority]:
                del priorities[job.priority]


def _nodes_of(job: Job | None) -> tuple[Allotment, ...]:
    return job.allocation if job else ()


def _identity(request: JobRequest) -> Hashable:
    return request.user, request.account, request.partition, request.qos, bool(request.nice)


def _displaced(taken: Size, task: Size) -> int:
    """The most tasks that `taken` could keep from starting."""
    shares = [(taken.cpus, task.cpus), (taken.memory, task.memory), (taken.gpus, task.gpus)]
    return max(-(-used // each) for used, each in shares if each)
