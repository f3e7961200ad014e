"""The service's HTTP server."""

import asyncio
import ssl
from collections.abc import Callable

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from bridge.model.errors import Refusal


def health_routes(unready: Callable[[], str | None]) -> list[web.RouteDef]:
    """`unready` gives the reason why the service cannot do its work, if there is one."""

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reason = unready()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    return [
        web.get("/healthz", healthz),
        web.get("/readyz", readyz),
        web.get("/metrics", make_aiohttp_handler()),
    ]


async def serve(
    app: web.Application, listen: str, tls: ssl.SSLContext | None = None, setting: str = "SBRIDGE_LISTEN"
) -> None:
    host, _, port = listen.rpartition(":")
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host.strip("[]") or None, int(port), ssl_context=tls).start()
        except OSError as error:
            raise Refusal(f"cannot listen on {listen} ({error.strerror}); set {setting}") from None
        await asyncio.Future()
    finally:
        await runner.cleanup()
