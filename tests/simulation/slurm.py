"""As much of Slurm as the scheduler uses, with external nodes: the kind that nothing else guards."""

import time
from dataclasses import replace

from bridge.model.job import Allotment, Job, JobState
from bridge.model.marks import Outcome, Record
from bridge.model.site import Partition, Site, SlurmNode
from bridge.model.size import Size

NODE = Size(64, 512_000, (("gpu", 8),))
MIN_JOB_AGE = 60
_STATES = {Outcome.COMPLETED: JobState.COMPLETED, Outcome.FAILED: JobState.FAILED}


class Slurm:
    """`referee` hears of the bridge's writes before they take effect."""

    def __init__(self, wire, referee, nodes):
        self.known = {}  # by id
        self.history = {}  # accounting's, by id and submit time
        self.free = dict.fromkeys(nodes, NODE)
        self.wire, self._referee = wire, referee
        self._next_id = 1
        self._parts = {}

    def add(self, parts, **fields):
        job = Job(self._next_id, JobState.PENDING, int(time.time()), partition="gpu", external=True, **fields)
        self._next_id += 1
        self.known[job.id] = replace(job, excluded=tuple(part.excluded for part in parts))
        self._parts[job.id] = parts
        return self.known[job.id]

    def change(self, job_id, **fields):
        self.known[job_id] = replace(self.known[job_id], **fields)

    def end(self, job_id, state):
        job = self.known[job_id]
        if job.state.alive:
            for allotment in job.allocation:
                self.free[allotment.node] += allotment.size
            self.change(
                job_id,
                state=JobState.PREEMPTED if job.preempted else state,
                allocation=(),
                end=int(time.time()),
            )
            self.history[job.id, job.submitted] = self.known[job_id]

    def reset(self):
        """The state directory is lost, and ids start again."""
        self.known, self._parts, self._next_id = {}, {}, 1
        self.free = dict.fromkeys(self.free, NODE)

    def tick(self):
        for job in list(self.known.values()):
            if job.state is JobState.PENDING:
                self._start(job.id)
            elif job.state.alive and job.preempted and time.time() >= job.end:
                self.end(job.id, JobState.PREEMPTED)
            elif job.state.ended and time.time() > job.end + MIN_JOB_AGE:
                del self.known[job.id], self._parts[job.id]

    def _start(self, job_id):
        (part,) = self._parts[job_id]
        left, allocation = part.tasks, []
        for node, free in self.free.items():
            count = min(free.holds(part.size), part.max_per_node or left, left)
            if count and node not in self.known[job_id].excluded[0]:
                allocation.append(Allotment(node, part.size * count))
                left -= count
        if not left:
            for allotment in allocation:
                self.free[allotment.node] -= allotment.size
            self.change(job_id, state=JobState.RUNNING, allocation=tuple(allocation), start=int(time.time()))
        return not left

    def _create(self, request):
        self._referee.on_submit(request)
        return self.add(request.parts, user=request.user, account=request.account, tag=request.tag).id

    async def _write(self, job, effect):
        def write():
            if (now := self.known.get(job.id)) and now.state.alive:
                self._referee.on_write(now)
                effect(now)

        await self.wire.send(write)

    async def site(self):
        return await self.wire.send(lambda: Site("26.05", "simulated", True, 30))

    async def states(self):
        return await self.wire.send(
            lambda: {j.id: j.state + ",SIGNALING" * j.preempted for j in self.known.values()}
        )

    async def job(self, job_id):
        return await self.wire.send(lambda: self.known.get(job_id))

    async def jobs(self):
        return await self.wire.send(lambda: list(self.known.values()))

    async def accounted(self, job_id):
        return await self.wire.send(lambda: [job for job in self.history.values() if job.id == job_id])

    async def allocate(self, request):
        def allocate():
            if self._start(job_id := self._create(request)):
                return job_id
            return self.end(job_id, JobState.FAILED)

        return await self.wire.send(allocate)

    async def submit(self, request):
        def submit():
            self.change(job_id := self._create(request), record=Record(request.tag))
            return job_id

        return await self.wire.send(submit)

    async def exclude(self, job, nodes):
        await self._write(job, lambda now: self.change(now.id, excluded=tuple(nodes)))

    async def write_record(self, job, record):
        await self._write(job, lambda now: self.change(now.id, record=record))

    async def release(self, job, ending):
        def release(now):
            self._referee.on_release(now)
            self.end(now.id, _STATES.get(ending.outcome, JobState.CANCELLED))

        await self._write(job, release)

    async def nodes(self):
        flags = frozenset(["gpu"]), frozenset(["EXTERNAL"])
        return await self.wire.send(
            lambda: [SlurmNode(n, NODE, NODE - free, *flags) for n, free in self.free.items()]
        )

    async def partitions(self):
        return [Partition("gpu", up=True)]

    async def graceful_qos(self):
        return frozenset()

    async def wake_scheduler(self, node):
        await self.wire.send(self.tick)
