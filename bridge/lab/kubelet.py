"""One process that plays the kubelet of every simulated node: `python -m bridge.lab.kubelet KUBECONFIG`."""

import asyncio
import logging
import math
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import aiohttp
import orjson
import uvloop

from bridge.lab.kube_api import connection_settings
from bridge.lab.simulated_pod import SIMULATED, Object, SimulatedPod

_WRITERS = 16
_RETRY_PAUSE = 0.3
_TRANSIENT = (aiohttp.ClientError, TimeoutError)

Handler = Callable[[str, Object | None], None]
log = logging.getLogger(__name__)


class Kubelet:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session
        self._nodes: dict[str, Object] = {}
        self._pods: dict[str, SimulatedPod] = {}
        self._pods_on: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._used: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._timers: dict[str, asyncio.TimerHandle] = {}
        # A pod always uses the same queue, which keeps its writes in order.
        self._writes = [asyncio.Queue[tuple[str, str, Object]]() for _ in range(_WRITERS)]

    async def run(self) -> None:
        await asyncio.gather(
            self._watch("nodes", {"labelSelector": f"{SIMULATED}=true"}, "name", self._on_node),
            self._watch("pods", {"fieldSelector": "spec.nodeName!="}, "uid", self._on_pod),
            *(self._write_forever(queue) for queue in self._writes),
        )

    def _on_node(self, name: str, node: Object | None) -> None:
        if node is None:
            del self._nodes[name]
            return
        self._nodes[name] = node
        for uid in self._pods_on[name]:
            self._sync(uid)

    def _on_pod(self, uid: str, pod: Object | None) -> None:
        if pod is None:
            gone = self._pods.pop(uid)
            del self._pods_on[gone.node][uid]
            if gone.phase == "Running":
                self._used[gone.node] -= gone.requests
        elif uid in self._pods:
            self._pods[uid].pod = pod
        else:
            new = self._pods[uid] = SimulatedPod(pod)
            self._pods_on[new.node][uid] = None
            if new.phase == "Running":
                self._used[new.node] += new.requests
        self._sync(uid)

    def _sync(self, uid: str) -> None:
        if timer := self._timers.pop(uid, None):
            timer.cancel()
        pod = self._pods.get(uid)
        if not pod or pod.node not in self._nodes:
            return
        now = time.time()
        if pod.phase == "Pending":
            self._report(pod, pod.admit(self._nodes[pod.node], self._used[pod.node], now))
            if not pod.has_ended:
                self._used[pod.node] += pod.requests
        if pod.phase == "Running":
            status, wake = pod.advance(now)
            if status:
                self._report(pod, status)
            if pod.has_ended:
                self._used[pod.node] -= pod.requests
            elif wake < math.inf:
                self._timers[uid] = asyncio.get_running_loop().call_later(wake - now, self._sync, uid)
        if pod.has_ended and pod.pod["metadata"].get("deletionGracePeriodSeconds"):
            self._enqueue(pod, "DELETE", "", {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})

    def _report(self, pod: SimulatedPod, status: Object) -> None:
        self._enqueue(
            pod, "PATCH", "/status", {"metadata": {"uid": pod.pod["metadata"]["uid"]}, "status": status}
        )

    def _enqueue(self, pod: SimulatedPod, method: str, subresource: str, body: Object) -> None:
        metadata = pod.pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}{subresource}"
        self._writes[hash(metadata["uid"]) % _WRITERS].put_nowait((method, path, body))

    async def _write_forever(self, queue: asyncio.Queue[tuple[str, str, Object]]) -> None:
        while True:
            method, path, body = await queue.get()
            while not await self._write(method, path, body):  # noqa: ASYNC110
                await asyncio.sleep(_RETRY_PAUSE)

    async def _write(self, method: str, path: str, body: Object) -> bool:
        """Returns whether the API server gave its last word."""
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        try:
            async with self._session.request(
                method, path, data=orjson.dumps(body), headers={"Content-Type": kind}
            ) as reply:
                content = await reply.read()
        except _TRANSIENT:
            return False
        if reply.status >= 400 and reply.status != 404:
            log.warning("%s %s: %s", method, path, content.decode())
        return reply.status < 500 and reply.status not in (403, 429)

    async def _watch(self, plural: str, selector: dict[str, str], key: str, handle: Handler) -> None:
        known: set[str] = set()

        def deliver(obj: Object, is_gone: bool = False) -> None:
            obj["metadata"].pop("managedFields", None)
            name = obj["metadata"][key]
            (known.discard if is_gone else known.add)(name)
            handle(name, None if is_gone else obj)

        while True:
            try:
                async with self._session.get(
                    f"/api/v1/{plural}", params=selector, raise_for_status=True
                ) as reply:
                    listing = orjson.loads(await reply.read())
                for name in known - {item["metadata"][key] for item in listing["items"]}:
                    known.remove(name)
                    handle(name, None)
                for item in listing["items"]:
                    deliver(item)
                await self._follow(plural, selector, listing["metadata"]["resourceVersion"], deliver)
            except (*_TRANSIENT, orjson.JSONDecodeError) as error:
                log.warning("watching %s: %s", plural, error)
                await asyncio.sleep(_RETRY_PAUSE)

    async def _follow(
        self, plural: str, selector: dict[str, str], version: str, deliver: Callable[[Object, bool], None]
    ) -> None:
        """Deliver changes until the API server no longer has the version."""
        while True:
            query = selector | {"watch": "true", "resourceVersion": version}
            async with self._session.get(f"/api/v1/{plural}", params=query, raise_for_status=True) as reply:
                async for line in reply.content:
                    event = orjson.loads(line)
                    if event["type"] == "ERROR":
                        return
                    version = event["object"]["metadata"]["resourceVersion"]
                    deliver(event["object"], event["type"] == "DELETED")


async def main(kubeconfig: Path) -> None:
    server, tls, headers = connection_settings(kubeconfig)
    async with aiohttp.ClientSession(
        server,
        connector=aiohttp.TCPConnector(ssl=tls),
        headers=headers,
        timeout=aiohttp.ClientTimeout(sock_connect=5),
        read_bufsize=2**21,
    ) as session:
        await Kubelet(session).run()


if __name__ == "__main__":
    uvloop.run(main(Path(sys.argv[1])))
