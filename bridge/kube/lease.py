"""Choosing one leader among the replicas.

The client library has an election too, but it cannot say how long a lease is still safe to act on.
"""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime

import aiohttp
import orjson
import structlog

from bridge.kube.client import ApiError, Kube
from bridge.kube.kinds import Endpoint, Json
from bridge.kube.pods import timestamp
from bridge.model.errors import BridgeError, Unavailable

log = structlog.get_logger()

LEASES = Endpoint("coordination.k8s.io/v1", "leases")
DURATION = 9
_SAFE_FOR = 7  # after a renewal was sent; the rest is for writes that are on their way
_RENEW_EVERY = 1.5
_LOOK_EVERY = 0.25
_LONG_DEAD = 60  # seconds, more than clocks may be expected to differ
_CALL = aiohttp.ClientTimeout(total=3)


class Deposed(BridgeError):
    """Another replica has led since this one last did, so what this one knows may be out of date."""


def _clock() -> float:
    # Unlike the monotonic clock, this one runs on while the machine is suspended.
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Lease:
    """`identity` must be one that no two running replicas share. A restart under it takes over at once."""

    def __init__(self, kube: Kube, namespace: str, name: str, identity: str) -> None:
        self._kube, self._namespace, self._name, self._identity = kube, namespace, name, identity
        self._held: Json | None = None
        self._safe_until = 0.0

    def is_safe(self) -> bool:
        return _clock() < self._safe_until

    async def acquire(self) -> None:
        seen, seen_at, complaint = None, _clock(), ""
        while not self._held:
            try:
                lease = await self._read()
                spec = lease["spec"]
                if spec != seen:
                    seen, seen_at = spec, _clock()
                if self._is_free(spec, unchanged_for=_clock() - seen_at):
                    term = {"acquireTime": _now(), "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
                    return await self._write(lease, holderIdentity=self._identity, **term)
            except (Unavailable, ApiError) as error:
                if isinstance(error, ApiError) and error.status != 409:
                    raise BridgeError(
                        f"cannot use the Lease {self._namespace}/{self._name}: {error}"
                    ) from None
                if complaint != (complaint := str(error)):
                    log.warning("cannot take the Lease yet", error=complaint)
            await asyncio.sleep(_LOOK_EVERY)
        return None

    async def keep(self) -> None:
        """Renew for ever, through outages. It raises `Deposed` once another replica has taken over."""
        while held := self._held:
            await asyncio.sleep(_RENEW_EVERY if self.is_safe() else _LOOK_EVERY)
            try:
                try:
                    await self._write(held)
                except ApiError:  # the reply to an earlier renewal was lost, or someone else has written
                    lease = await self._read()
                    if "resourceVersion" in lease["metadata"] and _term(lease) != _term(held):
                        self._held, self._safe_until = None, 0
                    else:
                        await self._write(lease | {"spec": held["spec"]})
            except BridgeError as error:
                log.warning("cannot renew the Lease", error=str(error))
        raise Deposed("another replica has taken the Lease")

    async def release(self) -> None:
        """Let a standby take over at once."""
        if self._held:
            with suppress(BridgeError):
                if _term(lease := await self._read()) == _term(self._held):
                    await self._write(lease, holderIdentity=None)
        self._held, self._safe_until = None, 0

    def _is_free(self, spec: Json, unchanged_for: float) -> bool:
        if spec.get("holderIdentity") in (None, "", self._identity):
            return True
        duration = spec.get("leaseDurationSeconds", DURATION)
        age = time.time() - timestamp(spec["renewTime"]) if spec.get("renewTime") else 0
        return bool(unchanged_for > duration or age > duration + _LONG_DEAD)

    async def _read(self) -> Json:
        try:
            return await self._call("GET", self._name)
        except ApiError as error:
            if error.status != 404:
                raise
        return {"metadata": {"name": self._name}, "spec": {}}

    async def _write(self, lease: Json, **changes: object) -> None:
        """The lease's own resource version makes this fail if anyone has written since it was read."""
        sent_at = _clock()
        body = lease | {
            "spec": lease["spec"] | {"renewTime": _now(), "leaseDurationSeconds": DURATION} | changes
        }
        exists = "resourceVersion" in lease["metadata"]
        self._held = (
            await self._call("PUT", self._name, body) if exists else await self._call("POST", None, body)
        )
        self._safe_until = sent_at + _SAFE_FOR

    async def _call(self, method: str, name: str | None, body: Json | None = None) -> Json:
        # Not through `call`, which would queue behind a burst of bindings.
        async with self._kube.open(
            method, LEASES.path(self._namespace, name), body, timeout=_CALL
        ) as response:
            reply: Json = orjson.loads(await response.read())
            return reply


def _term(lease: Json) -> tuple[object, object]:
    return lease["spec"].get("holderIdentity"), lease["spec"].get("acquireTime")


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
