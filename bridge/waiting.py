"""Waiting for news, for a lull, or for calls."""

import asyncio
import time
from collections.abc import Awaitable, Iterable
from contextlib import suppress

_LULL = 0.1


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    # Not `asyncio.wait_for`: in Python 3.11 it swallows a cancellation that comes together with the event.
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def wait_for_lull(news: asyncio.Event, *, until: float) -> None:
    """Give way to a burst: wait while `news` keeps being set, but not past a monotonic moment."""
    while news.is_set() and time.monotonic() < until:
        news.clear()
        await asyncio.sleep(_LULL)


async def all_of(calls: Iterable[Awaitable[object]]) -> None:
    """Let every call finish before the first failure is raised, so that none acts after the answer."""
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
