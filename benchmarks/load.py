"""The load generator: it creates pods for any scheduler, and notes when each is bound or told to stop."""

import asyncio
import time
from contextlib import asynccontextmanager
from itertools import cycle

from benchmarks.arena import BARE, NAMESPACE
from bridge.kube.client import Kube
from bridge.kube.kinds import PODS, Endpoint
from bridge.model.errors import BridgeError

WRITERS = 16
PATIENCE = 300  # seconds


async def for_each(items, work):
    remaining = iter(items)

    async def writer():
        for item in remaining:
            await work(item)

    await asyncio.gather(*(writer() for _ in range(WRITERS)))


class Load:
    """Each of `created`, `bound` and `stopping` maps a pod's name to a moment."""

    def __init__(self, kube, bind_to=()):
        self.kube = kube
        self._nodes = cycle(bind_to)
        self.created, self.bound, self.stopping = {}, {}, {}
        self.patience = PATIENCE
        self._news = asyncio.Event()

    async def create(self, objects):
        """In order, a few at a time, as a controller would."""
        await for_each(objects, self._create)

    async def _create(self, body):
        name, endpoint = body["metadata"]["name"], Endpoint(body["apiVersion"], body["kind"].lower() + "s")
        await self.kube.create(endpoint.path(NAMESPACE), body)
        self.created[name] = time.monotonic()
        if node := next(self._nodes, None):
            binding = {"metadata": {"name": name}, "target": {"name": node}}
            await self.kube.create(PODS.path(NAMESPACE, name, "binding"), binding)

    async def run(self, objects):
        """Seconds from the first creation to the last binding."""
        names = [body["metadata"]["name"] for body in objects if body["kind"] == "Pod"]
        started = time.monotonic()
        await self.create(objects)
        return await self.until(self.bound, names) - started

    async def until(self, moments, names):
        """The moment at which the last of `names` got into `moments`."""
        missing = list(names)
        async with asyncio.timeout(self.patience):
            while missing:
                if missing[-1] in moments:
                    missing.pop()
                else:
                    self._news.clear()
                    await self._news.wait()
        return max(moments[name] for name in names)

    async def finish(self, name):
        """Report a pod's success, as its kubelet would."""
        await self.kube.patch(PODS.path(NAMESPACE, name, "status"), {"status": {"phase": "Succeeded"}})

    async def remove(self, name):
        await self.kube.call("DELETE", PODS.path(NAMESPACE, name), {"gracePeriodSeconds": 0})

    async def remove_all(self):
        await for_each([name for name in self.created if name in self.bound], self.remove)
        await self.kube.call("DELETE", Endpoint("scheduling.x-k8s.io/v1alpha1", "podgroups").path(NAMESPACE))
        for moments in (self.created, self.bound, self.stopping):
            moments.clear()

    async def watch(self):
        path, bound_only, version = PODS.path(NAMESPACE), {"fieldSelector": "spec.nodeName!="}, None
        while True:
            try:
                if not version:
                    async for page in self.kube.pages(path, **bound_only):
                        for body in page["items"]:
                            self._note(body["metadata"])
                    version = page["metadata"]["resourceVersion"]
                async for kind, body in self.kube.watch(path, version, **bound_only):
                    if kind in ("ADDED", "MODIFIED"):
                        self._note(body["metadata"])
                        version = body["metadata"]["resourceVersion"]
            except BridgeError:
                version = None
                await asyncio.sleep(0.05)

    def _note(self, metadata):
        self.bound.setdefault(metadata["name"], time.monotonic())
        if "deletionTimestamp" in metadata:
            self.stopping.setdefault(metadata["name"], time.monotonic())
        self._news.set()


@asynccontextmanager
async def load_on(arena):
    """Ready once a first pod has gone through, so that no start-up is timed."""
    kube = await Kube.connect()
    simulated = [node.name for node in arena.lab.shape.nodes if node.partition == "gpu"]
    load = Load(kube, simulated if arena.contender is BARE else ())
    watching = asyncio.create_task(load.watch())
    try:
        await load.run([arena.pod("warm-up")])
        yield load
    finally:
        watching.cancel()
        await kube.close()
