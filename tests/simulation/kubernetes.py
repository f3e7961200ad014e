"""As much of an API server as the scheduler uses."""

import asyncio
import time
from collections import deque
from datetime import UTC, datetime

import orjson

from bridge.kube.client import ApiError
from bridge.model.errors import Unavailable

HISTORY = 2000  # events that a watch can still resume from


def text_of(moment):
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%SZ}"


def is_stopped(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_live(pod):
    return not is_stopped(pod) and "deletionTimestamp" not in pod["metadata"]


def _copy(body):
    return orjson.loads(orjson.dumps(body))


class Kubernetes:
    """`referee` hears of the bridge's bindings and deletions before they take effect."""

    def __init__(self, random, wire, referee, fixtures):
        self.pods = {}  # by namespace and name
        self.stalled_until = 0.0
        self.oldest_version = 0
        self._random, self.wire, self._referee, self._fixtures = random, wire, referee, fixtures
        self._version = 1
        self._events = deque(maxlen=HISTORY)
        self._news = asyncio.Event()

    def write(self, pod, event="MODIFIED"):
        self._version += 1
        metadata = pod["metadata"]
        metadata["resourceVersion"] = str(self._version)
        if event == "DELETED":
            del self.pods[metadata["namespace"], metadata["name"]]
        else:
            self.pods[metadata["namespace"], metadata["name"]] = pod
        if len(self._events) == HISTORY:
            self.oldest_version = max(self.oldest_version, self._events[0][0])
        self._events.append((self._version, event, orjson.dumps(pod)))
        self._news.set()
        return _copy(pod)

    def delete(self, pod, grace=None):
        if not pod["spec"].get("nodeName") or is_stopped(pod):
            pod["metadata"].setdefault("deletionTimestamp", text_of(time.time()))
            return self.write(pod, "DELETED")
        deadline = text_of(time.time() + (30 if grace is None else grace))
        pod["metadata"]["deletionTimestamp"] = min(pod["metadata"].get("deletionTimestamp", "9"), deadline)
        return self.write(pod)

    def compact(self):
        self.oldest_version = self._version + 1
        self._version += 1
        self._news.set()

    async def call(self, method, path, body=None, **_):
        return await self.wire.send(lambda: self._serve(method, path.split("/"), body))

    async def create(self, path, body):
        return await self.call("POST", path, body)

    async def patch(self, path, body, _kind=None):
        return await self.call("PATCH", path, body)

    async def get(self, path):
        try:
            return await self.call("GET", path)
        except ApiError:
            return None

    async def pages(self, path, **_):
        *scope, plural = path.split("/")
        namespace = scope[-1] if "namespaces" in scope else None

        def listing():
            pods = [pod for key, pod in self.pods.items() if namespace in (None, key[0])]
            items = pods if plural == "pods" else self._fixtures.get(plural, [])
            return {"items": _copy(items), "metadata": {"resourceVersion": str(self._version)}}

        yield await self.wire.send(listing)

    async def watch(self, path, version, **_):
        await self.wire.send(lambda: None)
        yield "OPENED", {}
        if not path.endswith("/pods"):
            await asyncio.Future()
        seen = int(version)
        while True:
            await asyncio.sleep(
                max(self.stalled_until - time.time(), self._random.random() * self.wire.loss * 9)
            )
            if self.wire.is_down:
                raise Unavailable("connection reset")
            if seen < self.oldest_version:
                raise ApiError(410, "too old")
            self._news.clear()
            news = []
            for entry in reversed(self._events):
                if entry[0] <= seen:
                    break
                news.append(entry)
            for seen, event, body in reversed(news):
                yield event, orjson.loads(body)
                if self._random.random() < self.wire.loss:  # an old event again, out of its order
                    _, event, body = self._random.choice([e for e in self._events if e[0] <= seen])
                    yield event, orjson.loads(body)
            await self._news.wait()

    def _serve(self, method, path, body):
        if "pods" not in path:
            return {"items": []}  # discovery, and events
        _, _, _, _, namespace, _, name, *subresource = path
        pod = self.pods.get((namespace, name))
        if pod is None:
            raise ApiError(404, "not found")
        expected = {**body.get("metadata", {}), **body.get("preconditions", {})} if body else {}
        if any(
            expected.get(key, value) != value
            for key in ("uid", "resourceVersion")
            for value in [pod["metadata"][key]]
        ):
            raise ApiError(409, "precondition failed")
        if method == "GET":
            return _copy(pod)
        if method == "DELETE":
            self._referee.on_stop(pod)
            return self.delete(pod, body["gracePeriodSeconds"])
        if subresource == ["binding"] and (pod["spec"].get("nodeName") or not is_live(pod)):
            raise ApiError(409, "already bound")
        annotations = pod["metadata"]["annotations"] | expected.get("annotations", {})
        pod["metadata"]["annotations"] = {key: value for key, value in annotations.items() if value}
        if subresource == ["binding"]:
            pod["spec"]["nodeName"] = body["target"]["name"]
            pod["status"] = {"phase": "Running"}
            self._referee.on_bind(pod)
        else:
            conditions = [*pod["status"].get("conditions", ()), *body["status"]["conditions"]]
            pod["status"]["conditions"] = list({c["type"]: c for c in conditions}.values())
        return self.write(pod)
