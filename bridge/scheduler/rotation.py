"""Reading jobs' details within a fixed budget, for what the poll of states cannot show."""

import asyncio
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from bridge.model.errors import BridgeError
from bridge.model.job import Job, JobState
from bridge.scheduler.inventory import Inventory
from bridge.scheduler.tracker import Tracker
from bridge.slurm.api import Slurm

_TICK = 0.2
_QOS_INTERVAL = 60
_UNREAD_PER_TICK = 4


@dataclass(slots=True)
class _Lane:
    per_tick: int
    min_age: float
    ids: OrderedDict[int, None] = field(default_factory=OrderedDict)


class Rotation:
    def __init__(self, slurm: Slurm, tracker: Tracker, inventory: Inventory) -> None:
        self._slurm, self._tracker, self._inventory = slurm, tracker, inventory
        self._graceful_qos: frozenset[str] = frozenset()
        # A job that is preempted with a grace time stays RUNNING, and only its details tell.
        self._graceful = _Lane(per_tick=3, min_age=1)
        self._pending = _Lane(per_tick=2, min_age=1)  # for the reason and the expected start
        self._running = _Lane(per_tick=1, min_age=5)
        self._others_pending = _Lane(per_tick=1, min_age=10)  # to know whom an immediate job would pass
        self._lanes = (self._graceful, self._pending, self._running, self._others_pending)
        for job in (*tracker.own.values(), *tracker.others.values()):
            self._sort(None, job)
        tracker.listeners.append(self._sort)

    async def run(self) -> None:
        await asyncio.gather(self._rotate(), self._follow_qos())

    async def _follow_qos(self) -> None:
        while True:
            with suppress(BridgeError):  # accounting may be down, or absent
                if (graceful := await self._slurm.graceful_qos()) != self._graceful_qos:
                    self._graceful_qos = graceful
                    for job in self._tracker.own.values():
                        self._sort(job, job)
            await asyncio.sleep(_QOS_INTERVAL)

    async def _rotate(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            if not self._tracker.error:
                with suppress(BridgeError):  # the poll reports on Slurm's health
                    for job_id in self._due():
                        await self._tracker.read(job_id)

    def _due(self) -> list[int]:
        due = list(islice(reversed(self._tracker.unread), _UNREAD_PER_TICK))
        for lane in self._lanes:
            for job_id in list(islice(lane.ids, lane.per_tick)):
                if self._tracker.age(job_id) >= lane.min_age:
                    lane.ids.move_to_end(job_id)
                    due.append(job_id)
        return due

    def _sort(self, old: Job | None, new: Job | None) -> None:
        if old:
            for lane in self._lanes:
                lane.ids.pop(old.id, None)
        if new and (chosen := self._lane_for(new)):
            chosen.ids[new.id] = None

    def _lane_for(self, job: Job) -> _Lane | None:
        own = job.id in self._tracker.own
        if job.state is JobState.PENDING:
            return self._pending if own else self._others_pending
        if not own or not job.state.alive:
            return None
        partition = self._inventory.partitions.get(job.partition)
        graceful = job.qos in self._graceful_qos or (partition and partition.graceful)
        return self._graceful if graceful else self._running
