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


def _version_of(body: Json) -> int:
    return int(body["metadata"]["resourceVersion"])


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
        self._version = 0  # every change up to this one has been taken in
        self._must_list = True

    def get(self, namespace: str, name: str) -> T | None:
        return self.items.get((namespace, name))

    def values(self) -> Iterable[T]:
        return self.items.values()

    async def load(self) -> None:
        listed = set()
        async for page in self._kube.pages(self.endpoint.path(), **self._selectors):
            for body in page.get("items") or ():
                listed.add(key_of(body))
                self._update(body)
        self._version, self._must_list, self.error = _version_of(page), False, None
        for key in self._seen.keys() - listed:
            if self._seen[key][1] <= self._version:  # else a write has made it since
                self._remove(key)

    async def follow(self) -> None:
        """Keep the copy current for ever, through every failure."""
        failures = 0
        while True:
            try:
                if self._must_list:
                    await self.load()
                await self._watch()
                failures = 0
                await asyncio.sleep(0.02)  # no hot loop against a server that ends every watch
            except BridgeError as error:
                failures += 1
                self.error = error
                if isinstance(error, ApiError) or failures > 3:  # such as 410: the version is too old
                    self._must_list = True
                if failures > 1:
                    log.warning("watch failed", resource=self.endpoint.plural, error=str(error))
                await asyncio.sleep(backoff(failures, longest=5))

    def put(self, body: Json) -> None:
        """Take the reply to a write, so that the next decision sees it even if the watch lags."""
        # The reply to a deletion is no object if another deletion overtook it.
        if "resourceVersion" in body["metadata"] and _version_of(body) > self._version:
            self._update(body)

    def amend(self, key: Key, change: Callable[[T], T]) -> None:
        """Update an item that depends on more than its own object."""
        if (old := self.items.get(key)) is not None and (new := change(old)) != old:
            self.items[key] = new
            self._tell(key, old, new)

    async def _watch(self) -> None:
        async for event, body in self._kube.watch(
            self.endpoint.path(), str(self._version), **self._selectors
        ):
            if event == "OPENED":
                self.error = None
                continue
            if _version_of(body) <= self._version:
                continue
            self._version = _version_of(body)
            if event == "BOOKMARK":
                continue
            if self._update(body) and event == "DELETED":  # updated first: its last state may be news
                self._remove(key_of(body))

    def _update(self, body: Json) -> bool:
        """False if the copy is already newer."""
        key, uid, version = key_of(body), body["metadata"]["uid"], _version_of(body)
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
