import asyncio

import pytest

from bridge.waiting import wait_at_most


async def test_a_cancellation_that_comes_with_the_event_is_not_lost():
    event = asyncio.Event()
    waiter = asyncio.create_task(wait_at_most(event, 60))
    await asyncio.sleep(0.01)
    event.set()
    waiter.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiter
