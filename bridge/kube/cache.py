"""The one watch cache."""

import asyncio
from typing import Any

from pydantic import ValidationError

from bridge.kube import dialects, kinds
from bridge.kube.client import ApiError, Kube
from bridge.kube.devices import Devices
from bridge.kube.discovery import Discovered
from bridge.kube.kinds import Json
from bridge.kube.nodes import read_node
from bridge.kube.pods import read_pod
from bridge.kube.store import Key, Store, whole
from bridge.model.errors import Refusal
from bridge.model.node import Node
from bridge.model.pod import Pod
from bridge.model.queue import QueueSpec


def read_queue(body: Json, _before: object = None) -> QueueSpec | Refusal:
    try:
        return QueueSpec.model_validate(body.get("spec", {}))
    except ValidationError as failure:
        error = failure.errors()[0]
        return Refusal(f"{'.'.join(map(str, error['loc']))}: {error['msg'].removeprefix('Value error, ')}")


class Cache:
    """`load` alone gives a snapshot; `follow` then keeps it current."""

    def __init__(self, kube: Kube) -> None:
        self.pods = Store(kube, kinds.PODS, self._read_pod)
        self.nodes = Store(kube, kinds.NODES, self._read_node)
        self.queues = Store(kube, kinds.QUEUES, read_queue)
        self.holds = Store(kube, kinds.HOLDS, whole)
        self.volume_claims = Store(kube, kinds.VOLUME_CLAIMS, whole)
        self.volumes = Store(kube, kinds.VOLUMES, whole)
        self.storage_classes = Store(kube, kinds.STORAGE_CLASSES, whole)
        self.objects = Discovered(kube, [*dialects.KINDS, *kinds.DRA_KINDS])
        self.devices = Devices(self.objects, self.nodes, self.pods)
        self.queues_by_name: dict[str, QueueSpec | Refusal] = {}
        self.queues.listeners.append(self._name_queue)

    @property
    def stores(self) -> list[Store[Any]]:
        return [store for store in vars(self).values() if isinstance(store, Store)]

    @property
    def error(self) -> str | None:
        """Why the cache may be stale."""
        return next((f"{s.endpoint.plural}: {s.error}" for s in self.stores if s.error), None)

    async def load(self) -> None:
        await asyncio.gather(self.objects.load(), self.load_only(*self.stores))

    async def load_only(self, *stores: Store[Any]) -> None:
        try:
            await asyncio.gather(*(store.load() for store in stores))
        except ApiError as error:
            if error.status == 404:
                raise Refusal("the bridge's CRDs are not installed; run: kubectl apply -R -f crds") from None
            raise

    async def follow(self) -> None:
        await asyncio.gather(self.objects.follow(), *(store.follow() for store in self.stores))

    def _read_pod(self, body: Json, before: Pod | None) -> Pod:
        return self.devices.on_pod(read_pod(body, before))

    def _read_node(self, body: Json, _before: Node | None) -> Node:
        return self.devices.on_node(read_node(body))

    def _name_queue(self, key: Key, _old: object, new: QueueSpec | Refusal | None) -> None:
        if new is None:
            del self.queues_by_name[key[1]]
        else:
            self.queues_by_name[key[1]] = new
