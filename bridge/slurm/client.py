"""The Slurm interface, over any transport."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress

from bridge.model.accounts import Run, Share
from bridge.model.errors import BridgeError, Refusal, Unavailable
from bridge.model.job import Job, JobRequest
from bridge.model.marks import Ending, Record
from bridge.model.site import Association, Partition, Site, SlurmNode
from bridge.settings import Settings
from bridge.slurm import describe, replies, transport, wire
from bridge.slurm.accounting import Period
from bridge.slurm.accounting_shares import read_shares
from bridge.slurm.api import Observer
from bridge.slurm.controller import Controller, tolerating
from bridge.slurm.failures import MUST_WAIT, NO_SUCH_NODE, NODE_EXISTS
from bridge.slurm.holders import Chores, ExternalJobs, Holder, Placeholders
from bridge.slurm.libslurm import Libslurm
from bridge.slurm.tokens import Tokens
from bridge.slurm.transport import Calls, Json, Transport

NODE_SIZES_LAST = 60  # seconds
BATCH = 200  # jobs converted between two turns of the event loop


class Client:
    def __init__(
        self, settings: Settings, way: Transport, tokens: Tokens | None, observer: Observer | None
    ) -> None:
        self._settings = settings
        self._calls = Calls(way, settings.slurm_timeout, observer)
        self._controller = Controller(self._calls)
        self._libslurm = Libslurm(settings, self._controller, tokens)
        self._chores = Chores()
        self._external: Holder = ExternalJobs(self._controller, self._libslurm, self._chores)
        self._placeholders: Holder = Placeholders(self._controller, self._chores)
        self._states: dict[int, str] = {}
        self._states_reply = bytearray()
        self._nodes: list[SlurmNode] = []
        self._nodes_at = -math.inf
        self._loading_nodes = asyncio.Lock()

    async def site(self) -> Site:
        ping = await self._controller.ping(fresh=True)
        if not any(controller.responding for controller in ping.pings):
            await self.states()  # a ping does not say why
            raise Unavailable("slurmctld does not respond")
        kill_wait = self._settings.slurm_kill_wait
        if await self._calls.has(transport.CONF):
            kill_wait = (await self._calls.read(transport.CONF, wire.Conf)).slurm_conf.kill_wait
        external_jobs = await self._calls.has(transport.ALLOCATE)
        return Site(ping.meta.slurm.release, ping.meta.slurm.cluster, external_jobs, kill_wait)

    async def states(self) -> Mapping[int, str]:
        reply = await self._calls.send(transport.STATES)
        # What follows the jobs names the connection, which may differ from one call to the next.
        listing = reply[: reply.rfind(b'"meta"')]
        if b'"jobs"' not in listing or listing != self._states_reply:
            states = replies.states_of(wire.decode(reply, wire.States))
            self._states, self._states_reply = self._states if states == self._states else states, listing
        return self._states

    async def job(self, job_id: int) -> Job | None:
        components = await self._controller.components(job_id)
        return replies.job_of(components) if components else None

    async def jobs(self) -> list[Job]:
        rows, jobs = [], []
        for count, raw in enumerate((await self._calls.read(transport.JOBS, wire.RawJobs)).jobs):
            rows.append(wire.decode(raw, wire.Job))
            if count % BATCH == 0:
                await asyncio.sleep(0)
        for count, components in enumerate(replies.grouped(rows).values()):
            jobs.append(replies.job_of(components))
            if count % BATCH == 0:
                await asyncio.sleep(0)
        return jobs

    async def accounted(self, job_id: int) -> list[Job]:
        return await self._controller.accounted(job_id)

    def runs(self, since: int, until: int) -> AsyncIterator[tuple[list[Run], float]]:
        return Period(self._controller, since, until).runs()

    async def shares(self) -> list[Share]:
        return await read_shares(self._calls)

    async def allocate(self, request: JobRequest) -> int | None:
        if not request.external or len(request.parts) > 1:
            return None
        [job] = await self._describe(request)
        with tolerating(*MUST_WAIT):
            return await self._start(transport.ALLOCATE, {"job": job | {"immediate": True}}, request)
        return None

    async def submit(self, request: JobRequest) -> int:
        jobs = await self._describe(request)
        body = {"jobs": jobs} if len(jobs) > 1 else {"job": jobs[0]}
        job_id = await self._start(transport.SUBMIT, body, request)
        with suppress(BridgeError):  # the job exists, and its tag says whose it is
            await self._controller.write_record(job_id, Record(request.tag))
        return job_id

    async def _describe(self, request: JobRequest) -> list[Json]:
        describe.check(request, self._settings)
        if request.external and not await self._calls.has(transport.ALLOCATE):
            raise Refusal("nodes without slurmd need Slurm 25.05 or later, reached through slurmrestd")
        if not describe.needs_nodes(request):
            return describe.describe_job(request, (), self._settings)
        async with self._loading_nodes:
            if time.monotonic() - self._nodes_at > NODE_SIZES_LAST:
                await self.nodes()
        return describe.describe_job(request, self._nodes, self._settings)

    async def _start(self, endpoint: transport.Endpoint, body: Json, request: JobRequest) -> int:
        # As the user: a job that SlurmUser submits for someone gets SlurmUser's group and privileges.
        reply = await self._calls.send(endpoint, body=body, user=request.user)
        return wire.decode(reply, wire.Submitted).job_id

    async def exclude(self, job: Job, nodes: Sequence[frozenset[str]]) -> None:
        for offset, names in enumerate(nodes):
            await self._calls.send(transport.UPDATE_JOB, job.id + offset, {"excluded_nodes": ",".join(names)})

    async def write_record(self, job: Job, record: Record) -> None:
        await self._controller.write_record(job.id, record)

    async def release(self, job: Job, ending: Ending) -> None:
        await (self._external if job.external else self._placeholders).release(job, ending)

    async def cancel(self, job: Job) -> None:
        await self._controller.cancel(job.id)

    async def configuration(self) -> Mapping[str, object] | None:
        if not await self._calls.has(transport.CONF):
            return None
        return (await self._calls.read(transport.CONF, wire.WholeConf)).slurm_conf

    async def outcome_problem(self) -> str | None:
        return await self._libslurm.problem() if await self._calls.has(transport.ALLOCATE) else None

    async def nodes(self) -> list[SlurmNode]:
        rows = (await self._calls.read(transport.NODES, wire.Nodes)).nodes
        nodes = [replies.node_of(row) for row in rows if row.name]
        self._nodes, self._nodes_at = nodes, time.monotonic()
        return list(nodes)

    async def partitions(self) -> list[Partition]:
        rows = (await self._calls.read(transport.PARTITIONS, wire.Partitions)).partitions
        return [
            Partition(row.name, row.partition.state == ["UP"], "DEFAULT" in row.flags, row.grace_time > 0)
            for row in rows
        ]

    async def graceful_qos(self) -> frozenset[str]:
        rows = (await self._calls.read(transport.QOS, wire.QosList)).qos
        return frozenset(row.name for row in rows if row.limits.grace_time > 0)

    async def associations(self, user: str) -> list[Association]:
        cluster = await self._controller.cluster()
        rows = (await self._calls.read(transport.ASSOCIATIONS, wire.Associations, user)).associations
        return [
            Association(row.user, row.account, row.partition or None, frozenset(row.qos))
            for row in rows
            if row.cluster == cluster and row.user.lower() == user.lower()
        ]

    async def create_node(self, node: SlurmNode) -> None:
        line = describe.describe_node(node)
        # Slurm would create a partition that is asked to take a node.
        if unknown := node.partitions - {partition.name for partition in await self.partitions()}:
            raise Refusal(f"Slurm has no partition {', '.join(sorted(unknown))}")
        with tolerating(NODE_EXISTS):
            await self._calls.send(transport.CREATE_NODE, body={"node_conf": line})
        self._nodes_at = -math.inf
        created = await self._controller.node(node.name)
        if not {"EXTERNAL", "DYNAMIC_NORM"} <= set(created.state):
            raise Refusal(f"Slurm already has a node {node.name}, which is not a dynamic external one")
        if node.comment != created.comment:
            await self._controller.update_node(node.name, comment=node.comment)
        if missing := sorted(node.partitions - set(created.partitions)):
            changes = [{"name": name, "nodes": {"configured": f"+{node.name}"}} for name in missing]
            await self._calls.send(transport.UPDATE_PARTITIONS, body={"partitions": changes})

    async def delete_node(self, name: str) -> None:
        with tolerating(NO_SUCH_NODE):
            await self._calls.send(transport.DELETE_NODE, name)
        self._nodes_at = -math.inf

    async def drain(self, name: str, reason: str) -> None:
        await self._controller.update_node(name, state=["DRAIN"], reason=reason)

    async def wake_scheduler(self, node: str) -> None:
        await self._controller.update_node(node)

    async def undrain(self, name: str) -> None:
        if "DRAIN" in (await self._controller.node(name)).state:
            await self._controller.update_node(name, state=["UNDRAIN"])

    async def reconfigure(self) -> None:
        await self._calls.send(transport.RECONFIGURE)

    async def close(self) -> None:
        await self._chores.close()
        await self._libslurm.close()
        await self._calls.close()
