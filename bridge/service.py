"""`sbridge serve`: every part of the service, wired together."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from contextvars import copy_context
from socket import gethostname
from typing import TypeVar

import structlog
from aiohttp import web
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential_jitter

import bridge.slurm
from bridge.fence import may_write
from bridge.idle.reclaimer import Reclaimer
from bridge.kube.cache import Cache
from bridge.kube.client import Kube
from bridge.kube.events import Events
from bridge.kube.lease import Lease
from bridge.model.errors import Unavailable
from bridge.operator.admission import Admission
from bridge.operator.groups import GroupStatuses
from bridge.operator.nodes.sync import NodeSync
from bridge.operator.queues import QueueStatusWriter
from bridge.scheduler.loop import Scheduler
from bridge.scheduler.reports import Reports
from bridge.scheduler.view import View
from bridge.server.app import health_routes, serve
from bridge.server.dashboard import Dashboard
from bridge.server.hooks import hook_routes
from bridge.server.metrics import Metrics
from bridge.server.spod import spod_needs_tls, spod_routes
from bridge.settings import Settings
from bridge.slurm.api import Slurm
from bridge.spod.desk import Desk

log = structlog.get_logger()
T = TypeVar("T")


class Service:
    def __init__(self, settings: Settings, kube: Kube, slurm: Slurm, metrics: Metrics) -> None:
        self.settings, self.kube, self.slurm, self.metrics = settings, kube, slurm, metrics
        self.cache = Cache(kube)
        self.reports = Reports()
        self.events = Events(kube)
        self.view: View | None = None  # once both systems have been read
        self.desk: Desk | None = None  # while this replica leads
        self.admission = (
            Admission(kube, self.cache, settings, cert) if (cert := settings.tls_cert_file) else None
        )
        self.lease: Lease | None = None  # once this replica leads
        self._starting: str | None = "starting"
        self._loaded = asyncio.Event()

    def unready(self) -> str | None:
        if self.view is None and self._starting:
            return self._starting
        if self.admission and not self.admission.ready:
            return "admission is not installed yet"
        if self.view is None:
            return self.cache.error
        if self.lease and not self.lease.is_safe():
            return "the Lease could not be renewed"
        return f"Slurm: {self.view.tracker.error}" if self.view.tracker.error else self.cache.error

    def _open_desk(self) -> Desk | None:
        return self.desk if self.lease and self.lease.is_safe() else None

    async def run(self) -> None:
        app = web.Application()
        app.add_routes(health_routes(self.unready))
        hooks, spod = hook_routes(self._open_desk), spod_routes(self._open_desk)
        app.add_routes(hooks + (spod_needs_tls(self.settings.api_listen) if self.admission else spod))
        app.add_routes(
            Dashboard(self.settings, self.kube, self.slurm, self.reports, lambda: self.view).routes()
        )
        async with asyncio.TaskGroup() as tasks:
            if self.admission:
                api, tls = web.Application(), self.admission.certificate.context
                api.add_routes(hooks + spod)
                tasks.create_task(serve(api, self.settings.api_listen, tls, "SBRIDGE_API_LISTEN"))
            tasks.create_task(serve(app, self.settings.listen))
            tasks.create_task(self._take_turn())
            if self.admission:
                tasks.create_task(self._admit(self.admission))

    async def _take_turn(self) -> None:
        settings = self.settings
        lease = Lease(
            self.kube, settings.lease_namespace, settings.lease_name, f"{gethostname()}/{settings.listen}"
        )
        try:
            async with asyncio.TaskGroup() as tasks:
                standing_by = tasks.create_task(self._stand_by())
                await lease.acquire()
                standing_by.cancel()
            self.lease, self._starting = lease, "starting"
            fenced = copy_context()
            fenced.run(may_write.set, lease.is_safe)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(lease.keep())
                tasks.create_task(self._lead(), context=fenced)
        finally:
            await lease.release()

    async def _stand_by(self) -> None:
        """Keep only what admission needs. The rest is read afresh on taking over, so that none of it lags."""
        await asyncio.sleep(1)  # a replica that is alone has the Lease by now
        stores = self.cache.queues, self.cache.nodes
        await self._patiently(self.cache.load_only, *stores)
        self._starting = None
        self._loaded.set()
        log.info("standing by")
        await asyncio.gather(*(store.follow() for store in stores))

    async def _admit(self, admission: Admission) -> None:
        await self._loaded.wait()
        await admission.run()

    async def _lead(self) -> None:
        """The parts that write to either system, of which only one copy may run."""
        await self._patiently(self.cache.load_only, self.cache.queues, self.cache.nodes)
        self._loaded.set()  # admission need not wait for Slurm
        view: View = await self._patiently(View.load, self.settings, self.kube, self.slurm, self.cache)
        scheduler, desk = Scheduler(view, self.reports, self.events), Desk(view, self.reports)
        await self._patiently(desk.steps.store.load)
        self.metrics.follow(view, scheduler, self.reports)
        reclaimer = Reclaimer(view, self.reports, self.events, scheduler.executor, self.metrics.on_idle)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.cache.follow())
            tasks.create_task(scheduler.run())
            tasks.create_task(desk.run())
            tasks.create_task(GroupStatuses(self.kube, self.cache, self.reports).run())
            tasks.create_task(QueueStatusWriter(self.kube, self.slurm, self.reports, self.settings).run())
            tasks.create_task(reclaimer.run())
            tasks.create_task(NodeSync(view).run())
            self.view, self.desk = view, desk
            log.info("ready", cluster=view.cluster, slurm=view.site.release)

    async def _patiently(self, call: Callable[..., Awaitable[T]], *arguments: object) -> T:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Unavailable),
            wait=wait_exponential_jitter(initial=0.2, max=3, jitter=0.2),
            before_sleep=self._note_delay,
        )
        return await retrying(call, *arguments)

    def _note_delay(self, state: RetryCallState) -> None:
        self._starting = f"starting: {state.outcome and state.outcome.exception()}"
        log.warning("waiting to start", cause=self._starting)


async def run_service(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT. Stopping at any moment is safe, so nothing is drained."""
    async with AsyncExitStack() as stack:
        metrics = Metrics()
        slurm = bridge.slurm.connect(settings, metrics.on_slurm_call)
        stack.push_async_callback(slurm.close)
        kube = await Kube.connect(settings.context)
        stack.push_async_callback(kube.close)
        running = asyncio.create_task(Service(settings, kube, slurm, metrics).run())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        try:
            await running
        except asyncio.CancelledError:
            log.info("stopped")
        except ExceptionGroup as group:
            raise _first(group) from None


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
