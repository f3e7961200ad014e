"""Single operations on jobs and nodes, which the client and the holders share."""

from collections.abc import Iterator
from contextlib import contextmanager

from bridge.model.errors import Unavailable
from bridge.model.job import Job
from bridge.model.marks import Record
from bridge.slurm import replies, transport, wire
from bridge.slurm.failures import JOB_OVER, NO_SUCH_JOB, Rejection
from bridge.slurm.transport import Calls


@contextmanager
def tolerating(*numbers: int) -> Iterator[None]:
    try:
        yield
    except Rejection as rejection:
        if rejection.number not in numbers:
            raise


class Controller:
    def __init__(self, calls: Calls) -> None:
        self.calls = calls
        self._ping: wire.Ping | None = None

    async def ping(self, *, fresh: bool = False) -> wire.Ping:
        if fresh or self._ping is None:
            self._ping = await self.calls.read(transport.PING, wire.Ping)
        return self._ping

    async def cluster(self) -> str:
        return (await self.ping()).meta.slurm.cluster

    async def components(self, job_id: int) -> list[wire.Job]:
        """Leader first; empty if there is no such job."""
        with tolerating(NO_SUCH_JOB):
            rows = (await self.calls.read(transport.JOB, wire.Jobs, job_id)).jobs
            if found := replies.grouped(rows).get(job_id) or [row for row in rows if row.job_id == job_id]:
                return found
            if not rows:
                raise Unavailable(f"Slurm neither showed nor denied job {job_id}")
        return []

    async def accounted(self, job_id: int) -> list[Job]:
        cluster = await self.cluster()
        rows = (await self.calls.read(transport.ACCOUNTED, wire.AccountedJobs, job_id)).jobs
        return [replies.accounted_job_of(r) for r in rows if r.job_id == job_id and r.cluster == cluster]

    async def write_record(self, job_id: int, record: Record) -> bool:
        """False if the job has ended."""
        with tolerating(*JOB_OVER):
            await self.calls.send(transport.UPDATE_JOB, job_id, {"admin_comment": str(record)})
            return True
        return False

    async def cancel(self, job_id: int) -> None:
        with tolerating(*JOB_OVER):
            await self.calls.send(transport.CANCEL, job_id)

    async def node(self, name: str) -> wire.Node:
        for node in (await self.calls.read(transport.NODE, wire.Nodes, name)).nodes:
            return node
        raise Unavailable(f"Slurm neither showed nor denied node {name}")

    async def update_node(self, name: str, **changes: object) -> None:
        await self.calls.send(transport.UPDATE_NODE, name, changes)
