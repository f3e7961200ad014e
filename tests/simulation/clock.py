"""An event loop whose clock jumps to the next timer, so that minutes take milliseconds."""

import asyncio
import selectors
from unittest import mock

EPOCH = 1_800_000_000


class _Jumping(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += max(timeout or 0, 1e-6)
        return []


def run_in_virtual_time(coroutine):
    selector = _Jumping()
    with (
        mock.patch("time.monotonic", lambda: selector.now),
        mock.patch("time.time", lambda: EPOCH + selector.now),
        asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner,
    ):
        return runner.run(coroutine)
