"""Events, which are written later and may be dropped, so that they never slow a binding."""

import asyncio
import time
from collections import deque
from contextlib import suppress

from bridge.kube.client import Kube
from bridge.kube.kinds import EVENTS
from bridge.kube.pod_writes import now_text
from bridge.model.errors import BridgeError
from bridge.model.pod import Pod, Ref
from bridge.waiting import wait_for_lull

_BACKLOG = 20_000
_BATCH = 4
_LONGEST_DELAY = 20


class Events:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._backlog: deque[tuple[str, Ref, str, str, bool, str]] = deque(maxlen=_BACKLOG)
        self._added = asyncio.Event()

    def add(self, namespace: str, about: Ref, reason: str, message: str, *, warning: bool = False) -> None:
        self._backlog.append((namespace, about, reason, message, warning, now_text()))
        self._added.set()

    def on_pod(self, pod: Pod, reason: str, message: str, *, warning: bool = False) -> None:
        self.add(pod.namespace, Ref("v1", "Pod", pod.name, pod.uid), reason, message, warning=warning)

    async def run(self) -> None:
        while await self._added.wait():
            self._added.clear()
            patience = time.monotonic() + _LONGEST_DELAY
            while self._backlog:
                await self._write_batch()
                await wait_for_lull(self._added, until=patience)

    async def flush(self) -> None:
        while self._backlog:
            await self._write_batch()

    async def _write_batch(self) -> None:
        batch = [self._backlog.popleft() for _ in range(min(_BATCH, len(self._backlog)))]
        await asyncio.gather(*(self._write(*event) for event in batch))

    async def _write(
        self, namespace: str, about: Ref, reason: str, message: str, warning: bool, at: str
    ) -> None:
        subject = {"apiVersion": about.api_version, "kind": about.kind, "name": about.name, "uid": about.uid}
        body = {
            "metadata": {"name": f"{about.uid}.{time.time_ns():x}"},
            "involvedObject": {**subject, "namespace": namespace},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message,
            "source": {"component": "sbridge"},
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        }
        with suppress(BridgeError):
            await self._kube.create(EVENTS.path(namespace or "default"), body)
