"""An HTTP proxy between the bridge and one of the lab's servers, for faults that the server will not make."""

import asyncio
import threading
from contextlib import suppress

import aiohttp
from aiohttp import web

_PASSED_ON = ("Authorization", "Content-Type", "Accept", "X-SLURM-USER-NAME", "X-SLURM-USER-TOKEN")


class Proxy:
    """`fault(request)` gives None, an HTTP status, "drop" (never delivered) or "lose" (no reply)."""

    def __init__(self, address, upstream, tls=True):
        self.fault = lambda _request: None
        self.stalled = False  # replies under way stay open and silent
        self.faults_made = 0
        self._upstream, self._tls = upstream, tls
        self._transports = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.url = self._call(self._start(address))

    def cut(self):
        """Reset every open connection."""
        for transport in list(self._transports):
            self._loop.call_soon_threadsafe(transport.abort)

    def close(self):
        self.cut()
        self._call(self._runner.cleanup())
        self._call(self._session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(10)
        self._loop.close()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(20)

    async def _start(self, address):
        connector = aiohttp.TCPConnector(ssl=self._tls, limit=0)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        self._runner = web.ServerRunner(
            web.Server(self._serve, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, address, 0).start()
        return f"http://{address}:{self._runner.addresses[0][1]}"

    async def _serve(self, request):
        transport, fault = request.transport, self.fault(request)
        self.faults_made += fault is not None
        if isinstance(fault, int):
            return web.json_response({"kind": "Status", "code": fault, "message": "injected"}, status=fault)
        response = web.StreamResponse()
        self._transports.add(transport)
        try:
            with suppress(aiohttp.ClientError, ConnectionError):
                if fault != "drop" and await self._relay(request, response, deliver=fault != "lose"):
                    return response
            transport.abort()
            return response
        finally:
            self._transports.discard(transport)

    async def _relay(self, request, response, deliver):
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        url, body = self._upstream + request.path_qs, await request.read() or None
        async with self._session.request(request.method, url, headers=headers, data=body) as reply:
            if deliver:
                response.set_status(reply.status)
                response.content_type = reply.content_type
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    while self.stalled and "watch" in request.query:  # noqa: ASYNC110
                        await asyncio.sleep(0.05)
                    await response.write(chunk)
        return deliver
