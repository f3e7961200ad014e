"""The read-only page: three static files, and the JSON that they draw."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Generic, TypeVar

import orjson
import structlog
from aiohttp import web

from bridge.kube.client import Kube
from bridge.ledger.gpu_metrics import GpuHours, GpuMetrics
from bridge.model.errors import BridgeError
from bridge.scheduler.reports import Reports
from bridge.scheduler.view import View
from bridge.server.dashboard_access import Access, Viewer
from bridge.server.dashboard_status import account_shares, cluster_status, gpu_use, tenant_namespaces
from bridge.settings import Settings
from bridge.slurm.api import Slurm

log = structlog.get_logger()

T = TypeVar("T")

_FILES = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_PATIENCE = 1  # seconds that the page waits for a slow source before it does without
_DAY = 86400


class _Recent(Generic[T]):
    """The last answer of a source that is asked only while someone looks, and not often."""

    def __init__(self, ask: Callable[[], Awaitable[T]], lasts: float) -> None:
        self._ask, self._lasts = ask, lasts
        self._value: T | None = None
        self._expires = -math.inf
        self._asking: asyncio.Task[None] | None = None

    async def get(self) -> T | None:
        if time.monotonic() > self._expires:
            self._expires = math.inf
            self._asking = asyncio.create_task(self._refresh())
        if self._asking and not self._asking.done():
            await asyncio.wait([self._asking], timeout=_PATIENCE)
        return self._value

    async def _refresh(self) -> None:
        try:
            self._value = await self._ask()
        except BridgeError as error:
            self._value = None
            log.warning("a part of the page is missing", error=str(error))
        finally:
            self._expires = time.monotonic() + self._lasts


class Dashboard:
    """`current` gives the view, once this replica has one."""

    def __init__(
        self,
        settings: Settings,
        kube: Kube,
        slurm: Slurm,
        reports: Reports,
        current: Callable[[], View | None],
    ) -> None:
        self._reports, self._current = reports, current
        self._access = Access(kube)
        self._gpu_metrics, self._step = GpuMetrics.configured(settings), settings.gpu_sample_gap
        self._shares = _Recent(slurm.shares, lasts=10)
        self._gpu_hours = _Recent(self._last_day, lasts=60)

    def routes(self) -> list[web.RouteDef]:
        return [*(web.get(path, _static) for path in _FILES), web.get("/status.json", self._status)]

    async def _last_day(self) -> dict[str, GpuHours] | None:
        now = int(time.time())
        return await self._gpu_metrics.hours(now - _DAY, now, self._step) if self._gpu_metrics else None

    async def _status(self, request: web.Request) -> web.Response:
        if not (view := self._current()):
            raise web.HTTPServiceUnavailable(text="This replica is starting, or is not the leader.")
        queues = view.cache.queues_by_name
        namespaces = tenant_namespaces(queues)
        viewer = await self._viewer(request, namespaces)
        shares, hours = await asyncio.gather(self._shares.get(), self._gpu_hours.get())
        status = cluster_status(view, self._reports, viewer, time.time())
        status["shares"] = None if shares is None else account_shares(shares, queues, viewer)
        status["gpuHours"] = None if hours is None else gpu_use(hours, namespaces, viewer)
        return web.Response(body=orjson.dumps(status), content_type="application/json", headers=_HEADERS)

    async def _viewer(self, request: web.Request, namespaces: set[str]) -> Viewer:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return Viewer()
        try:
            token = token.strip()
            viewer = await self._access.viewer(token, namespaces) if token and token.isascii() else None
        except BridgeError as error:
            log.warning("cannot check a token", error=str(error))
            raise web.HTTPServiceUnavailable(text="Kubernetes could not check the token.") from None
        if viewer is None:
            raise web.HTTPUnauthorized(
                text="Kubernetes does not accept this token.", headers={"WWW-Authenticate": "Bearer"}
            )
        return viewer


async def _static(request: web.Request) -> web.Response:
    name, kind = _FILES[request.path]
    text = files("bridge.server").joinpath("dashboard_page", name).read_text("utf-8")
    return web.Response(text=text, content_type=kind, headers=_HEADERS)
