"""HTTP connections to slurmrestd."""

import asyncio
import re
import ssl
from functools import partial
from pathlib import Path

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from bridge.model.errors import Refusal

_BEFORE_STATUS_LINE = re.compile(rb"(?=HTTP/1\.1 \d)")


class _FirstReplyOnly(ResponseHandler):
    """slurmrestd 26.05 follows a failure with a second reply, over which aiohttp would drop the first."""

    def data_received(self, data: bytes) -> None:
        for piece in _BEFORE_STATUS_LINE.split(data) if data.find(b"HTTP/1.1 ", 1) > 0 else (data,):
            if self._should_close and self._payload is not None and self._payload.is_eof():
                return
            super().data_received(piece)


class Address:
    def __init__(self, url: str, ca_file: Path | None) -> None:
        try:
            parsed = URL(url)
        except ValueError:
            parsed = URL()
        self._ca_file = ca_file
        self._socket = parsed.path if parsed.scheme == "unix" and not parsed.host else None
        if not self._socket and not (parsed.scheme in ("http", "https") and parsed.host):
            raise Refusal("SBRIDGE_SLURM_URL must be http://host:port, https://host:port or unix:///path")
        self.base = "http://localhost" if self._socket else str(parsed.with_user(None)).rstrip("/")
        self.name = self._socket or self.base

    def open(self) -> aiohttp.ClientSession:
        connector: aiohttp.BaseConnector
        if self._socket:
            connector = aiohttp.UnixConnector(self._socket)
        else:
            connector = aiohttp.TCPConnector(ssl=self._trust())
        handler: type[ResponseHandler] = _FirstReplyOnly
        connector._factory = partial(handler, loop=asyncio.get_running_loop())
        return aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            headers={"Accept": "application/json"},
            skip_auto_headers=("Accept-Encoding", "User-Agent"),
        )

    def _trust(self) -> ssl.SSLContext | bool:
        try:
            return ssl.create_default_context(cafile=self._ca_file) if self._ca_file else True
        except OSError as error:
            raise Refusal(f"SBRIDGE_SLURM_CA_FILE holds no usable certificate: {error}") from None
