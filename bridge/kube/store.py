"""A local copy of one kind of object, kept current by a watch."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import structlog

from bridge.backoff import backoff
from bridge.kube.client import ApiError, Kube
from bridge.kube.kinds import Endpoint, Json
from bridge.model.errors import BridgeError

log = structlog.get_logger()

T = TypeVar("T")
Key = tuple[str, str]  # namespace (empty if it has none) and name


def key_of(body: Json) -> Key:
    return body["metadata"].get("namespace", ""), body["metadata"]["name"]


def whole(body: Json, _before: object = None) -> Json:
    """Keep an object as it came, less the bulk that nobody reads."""
    body["metadata"].pop("managedFields", None)
    return body


class Store(Generic[T]):
    """Listeners get the key, the old item and the new one, with None for one that does not exist."""

    def __init__(self, kube: Kube, endpoint: Endpoint, read: Callable[[Json, T | None], T], **selectors: str):
        self.endpoint = endpoint
        self.items: dict[Key, T] = {}
        self.listeners: list[Callable[[Key, T | None, T | None], None]] = []
        self.error: BridgeError | None = None  # why the copy may be stale
        self._kube, self._read, self._selectors = kube, read, selectors
        self._seen: dict[Key, tuple[str, int]] = {}  # uid and resource version
        self._version: str | None = None

    def get(self, namespace: str, name: str) -> T | None:
        return self.items.get((namespace, name))

    def values(self) -> Iterable[T]:
        return self.items.values()

    async def load(self) -> None:
        stale = dict(self._seen)
        async for page in self._kube.pages(self.endpoint.path(), **self._selectors):
            for body in page.get("items") or ():
                stale.pop(key_of(body), None)
                self._update(body)
        for key in stale:
            self._remove(key)
        self._version, self.error = page["metadata"]["resourceVersion"], None

    async def follow(self) -> None:
        """Keep the copy current for ever, through every failure."""
        failures = 0
        while True:
            try:
                if self._version is None:
                    await self.load()
                await self._watch(self._version or "")
                failures = 0
                await asyncio.sleep(0.02)  # no hot loop against a server that ends every watch
            except BridgeError as error:
                failures += 1
                self.error = error
                if isinstance(error, ApiError) or failures > 3:  # such as 410: the version is too old
                    self._version = None
                if failures > 1:
                    log.warning("watch failed", resource=self.endpoint.plural, error=str(error))
                await asyncio.sleep(backoff(failures, longest=5))

    def put(self, body: Json) -> None:
        """Take the reply to a write, so that the next decision sees it even if the watch lags."""
        if int(body["metadata"]["resourceVersion"]) > int(self._version or 0):
            self._update(body)

    def clear(self) -> None:
        for key in list(self._seen):
            self._remove(key)

    async def _watch(self, version: str) -> None:
        async for event, body in self._kube.watch(self.endpoint.path(), version, **self._selectors):
            if event == "OPENED":
                self.error = None
                continue
            self._version = body["metadata"]["resourceVersion"]
            if event == "BOOKMARK":
                continue
            if self._update(body) and event == "DELETED":  # updated first: its last state may be news
                self._remove(key_of(body))

    def _update(self, body: Json) -> bool:
        """False if the copy is already newer."""
        key, uid, version = key_of(body), body["metadata"]["uid"], int(body["metadata"]["resourceVersion"])
        seen_uid, seen_version = self._seen.get(key, (uid, 0))
        if version <= seen_version:
            return version == seen_version
        if uid != seen_uid:
            self._remove(key)
        old = self.items.get(key)
        new = self.items[key] = self._read(body, old)
        self._seen[key] = uid, version
        if new != old:
            self._tell(key, old, new)
        return True

    def _remove(self, key: Key) -> None:
        if self._seen.pop(key, None):
            self._tell(key, self.items.pop(key), None)

    def _tell(self, key: Key, old: T | None, new: T | None) -> None:
        for listener in self.listeners:
            listener(key, old, new)
