"""The transport to slurmrestd."""

import asyncio
import re
from urllib.parse import quote

import aiohttp
import orjson
from yarl import URL

from bridge.model.errors import Refusal, Unavailable
from bridge.settings import Settings
from bridge.slurm import wire
from bridge.slurm.connection import Address
from bridge.slurm.failures import UNSPECIFIED, BadCredential, TooLarge, failure
from bridge.slurm.tokens import Tokens
from bridge.slurm.transport import PARTITIONS, PING, RELEASES, Endpoint, Json, Lane

_FAILED_UPDATE = re.compile(r"non-zero return-code\[(-?\d+)\]: (.*)")


class _NoSuchPath(Unavailable):
    pass


class Rest:
    def __init__(self, settings: Settings, tokens: Tokens) -> None:
        self._address = Address(settings.slurm_url, settings.slurm_ca_file)
        self._tokens, self._user, self._timeout = tokens, settings.slurm_user, settings.slurm_timeout
        self._session: aiohttp.ClientSession | None = None
        self._version: int | None = None
        self._negotiating = asyncio.Lock()

    async def version(self) -> int:
        if self._version is None:
            try:
                async with asyncio.timeout(self._timeout), self._negotiating:
                    self._version = self._version or await self._negotiate()
            except TimeoutError:
                raise Unavailable(f"Slurm did not answer within {self._timeout:g} s") from None
        return self._version

    async def _negotiate(self) -> int:
        for version in RELEASES:
            try:
                wire.decode(await self._authenticated(version, PING, "", None, None), wire.Ping)
            except _NoSuchPath:
                continue
            return version
        raise Refusal(
            f"{self._address.name} serves none of Slurm's REST versions v0.0.{min(RELEASES)} to "
            f"v0.0.{max(RELEASES)}: the bridge needs the slurmrestd of Slurm 24.11 or later"
        )

    async def send(self, endpoint: Endpoint, subject: str, body: Json | None, user: str | None) -> bytearray:
        version = await self.version()
        try:
            return await self._authenticated(version, endpoint, subject, body, user)
        except _NoSuchPath:
            if endpoint.lane is not Lane.ACCOUNTING:
                self._version = None  # slurmrestd may have been upgraded
            raise

    async def _authenticated(
        self, version: int, endpoint: Endpoint, subject: str, body: Json | None, user: str | None
    ) -> bytearray:
        service = "slurmdb" if endpoint.lane is Lane.ACCOUNTING else "slurm"
        path = f"/{service}/v0.0.{version}/{endpoint.path.format(quote(subject, safe=''))}"
        token = self._tokens.current()
        try:
            return await self._exchange(endpoint, path, body, user, token)
        except BadCredential:
            self._tokens.forget()
            if endpoint.lane is Lane.SUBMIT or self._tokens.current() == token:
                raise
            return await self._exchange(endpoint, path, body, user, self._tokens.current())

    async def _exchange(
        self, endpoint: Endpoint, path: str, body: Json | None, user: str | None, token: str
    ) -> bytearray:
        self._session = self._session or self._address.open()
        headers = {"X-SLURM-USER-TOKEN": token, "X-SLURM-USER-NAME": user or self._user}
        if body is not None:
            headers["Content-Type"] = "application/json"
        reply = bytearray()
        try:
            async with self._session.request(
                endpoint.method,
                URL(self._address.base + path, encoded=True),
                data=None if body is None else orjson.dumps(body),
                headers=headers,
                allow_redirects=False,
            ) as response:
                if endpoint.most_bytes and (size := response.content_length or 0) > endpoint.most_bytes:
                    raise TooLarge(size)
                async for chunk in response.content.iter_any():
                    reply += chunk
        except (aiohttp.ClientError, OSError) as error:
            # Not chained: aiohttp's errors carry the request's headers.
            raise Unavailable(f"cannot reach slurmrestd at {self._address.name}: {error}") from None
        # Reads fail by status alone, which spares the poll a parse.
        if response.status != 200 or endpoint.method != "GET":
            _check(endpoint, path, response.status, reply)
        return reply

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None


def _check(endpoint: Endpoint, path: str, status: int, reply: bytearray) -> None:
    try:
        problems = wire.decode(reply, wire.Problems)
    except Unavailable:
        problems = None
    if problems and endpoint is PARTITIONS and _only_accounting_failed(problems):
        return
    if problems:
        _raise_first(problems, submitting=endpoint.lane is Lane.SUBMIT)
        if status == 200:
            return
    if status in (401, 511):
        raise BadCredential("slurmrestd refused the bridge's token")
    if status == 404:
        raise _NoSuchPath(f"slurmrestd does not serve {path}")
    words = "" if problems else " ".join(reply[:200].decode(errors="replace").split())
    raise Unavailable(f"slurmrestd answered HTTP {status} {words}".strip())


def _only_accounting_failed(problems: wire.Problems) -> bool:
    """slurmrestd asks slurmdbd for TRES names when it lists partitions, and lists them even if that fails."""
    return bool(problems.errors) and all(error.source.startswith("slurmdb_") for error in problems.errors)


def _raise_first(problems: wire.Problems, *, submitting: bool) -> None:
    for error in problems.errors:
        # Where a value does not parse, the description is what names it.
        named = error.description if ": " in error.description else ""
        words = named or error.error or error.description
        raise failure(error.error_number or UNSPECIFIED, words, submitting=submitting)
    for signalled in problems.status or ():
        if signalled.error.code:
            raise failure(signalled.error.code, signalled.error.string)
    # A submission's warnings only say why the new job waits.
    for warning in () if submitting else problems.warnings:
        if found := _FAILED_UPDATE.search(warning.description):
            raise failure(int(found[1]), found[2])
