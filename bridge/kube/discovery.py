"""Watches of the kinds that a cluster may or may not serve, such as other projects' groups and jobs."""

import asyncio
from collections.abc import Callable, Iterable

import structlog

from bridge.kube.client import ApiError, Kube
from bridge.kube.kinds import DRA_KINDS, Endpoint, Json, Kind
from bridge.kube.store import Key, Store, whole
from bridge.model.errors import BridgeError
from bridge.waiting import wait_at_most

log = structlog.get_logger()

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_INTERVAL = 10
_SHORTEST_INTERVAL = 0.5


class Discovered:
    """Implements `Objects`. Listeners get the kind and the key, or no key if the whole kind changed."""

    def __init__(self, kube: Kube, kinds: Iterable[Kind]) -> None:
        self.stores: dict[Kind, Store[Json]] = {}
        self.forbidden: set[Kind] = set()
        self.listeners: list[Callable[[Kind, Key | None], None]] = []
        self._kube, self._kinds = kube, frozenset(kinds)
        self._watches: dict[Kind, asyncio.Task[None]] = {}
        self._missed: set[Kind] = set()
        self._look_now = asyncio.Event()

    def readable(self, kind: Kind) -> bool:
        return kind in self._kinds and kind not in self.forbidden

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        if store := self.stores.get(kind):
            return store.get(namespace, name)
        if self.readable(kind) and kind not in self._missed:  # its CRD may be brand new
            self._missed.add(kind)
            self._look_now.set()
        return None

    async def load(self) -> None:
        served = await self._served()
        for kind, store in list(self.stores.items()):
            if served.get(kind) != store.endpoint:
                self._drop(kind)
        await asyncio.gather(*(self._add(kind, at) for kind, at in served.items() if kind not in self.stores))

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                for kind in self.stores.keys() - self._watches.keys():
                    self._watches[kind] = tasks.create_task(self.stores[kind].follow())
                await asyncio.sleep(_SHORTEST_INTERVAL)
                await wait_at_most(self._look_now, _INTERVAL)
                if not self._look_now.is_set():
                    self._missed.clear()
                self._look_now.clear()
                try:
                    await self.load()
                except BridgeError as error:
                    log.warning("discovery failed", error=str(error))

    async def _served(self) -> dict[Kind, Endpoint]:
        served: dict[Kind, Endpoint] = {}
        for group in (await self._kube.call("GET", "/apis", accept=_AGGREGATED))["items"]:
            name = group["metadata"]["name"]
            for version in group.get("versions", ()):  # the preferred one comes first
                for resource in version.get("resources", ()):
                    kind = Kind(name, (resource.get("responseKind") or {}).get("kind", ""))
                    if kind in self._kinds and (kind not in DRA_KINDS or version["version"] == "v1"):
                        served.setdefault(
                            kind, Endpoint(f"{name}/{version['version']}", resource["resource"])
                        )
        return served

    async def _add(self, kind: Kind, endpoint: Endpoint) -> None:
        store = Store(self._kube, endpoint, whole)
        try:
            await store.load()
        except BridgeError as error:
            if isinstance(error, ApiError) and error.status == 403 and kind not in self.forbidden:
                log.warning("not allowed to read", kind=kind.kind, group=kind.group)
                self.forbidden.add(kind)
                self._tell(kind, None)
            return  # one broken API must not stop the others; the next round tries again
        store.listeners.append(lambda key, _old, _new: self._tell(kind, key))
        self.forbidden.discard(kind)
        self.stores[kind] = store
        self._tell(kind, None)

    def _drop(self, kind: Kind) -> None:
        del self.stores[kind]
        if watch := self._watches.pop(kind, None):
            watch.cancel()
        self._tell(kind, None)

    def _tell(self, kind: Kind, key: Key | None) -> None:
        for listener in self.listeners:
            listener(kind, key)
