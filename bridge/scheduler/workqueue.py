"""Keys that await a worker. A key is queued once, and never worked on twice at a time."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from enum import IntEnum
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Priority(IntEnum):
    URGENT = 0
    NORMAL = 1
    BACKGROUND = 2


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        self._lanes: list[OrderedDict[K, None]] = [OrderedDict() for _ in Priority]
        self._queued: dict[K, Priority] = {}  # with keys that are due again once their worker is done
        self._active: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._ready = asyncio.Semaphore(0)

    def __len__(self) -> int:
        return len(self._queued)

    @property
    def busy(self) -> bool:
        """Whether work that someone waits for is queued behind the workers."""
        return bool(self._lanes[Priority.URGENT] or self._lanes[Priority.NORMAL])

    def add(self, key: K, priority: Priority = Priority.NORMAL) -> None:
        before = self._queued.get(key)
        if before is not None and before <= priority:
            return
        self._queued[key] = priority
        if key in self._active:
            return
        self._lanes[priority][key] = None
        if before is None:
            self._ready.release()
        else:
            del self._lanes[before][key]

    def seen(self, key: K) -> None:
        """The key's worker has taken in every change so far."""
        self._queued.pop(key, None)

    def add_at(self, key: K, moment: float | None, priority: Priority = Priority.NORMAL) -> None:
        """Replace the key's timer."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if moment is not None:
            delay = max(moment - time.time(), 0) + 0.01
            self._timers[key] = asyncio.get_running_loop().call_later(delay, self._ring, key, priority)

    def has_timer(self, key: K) -> bool:
        return key in self._timers

    async def run(self, work: Callable[[K], Awaitable[None]], workers: int) -> None:
        await asyncio.gather(*(self._worker(work) for _ in range(workers)))

    def _ring(self, key: K, priority: Priority) -> None:
        del self._timers[key]
        self.add(key, priority)

    async def _worker(self, work: Callable[[K], Awaitable[None]]) -> None:
        while await self._ready.acquire():
            key, _ = next(lane for lane in self._lanes if lane).popitem(last=False)
            del self._queued[key]
            self._active.add(key)
            await work(key)
            self._active.discard(key)
            if (again := self._queued.pop(key, None)) is not None:
                self.add(key, again)
            await asyncio.sleep(0)  # work that never waits must not starve the watches
