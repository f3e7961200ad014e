import asyncio

from bridge.scheduler.arrivals import Arrivals


async def test_an_unexpected_change_is_passed_on_at_once():
    told = []
    Arrivals(told.append).note("gang")
    assert told == ["gang"]


async def test_a_run_of_changes_is_passed_on_with_its_last():
    told = []
    arrivals = Arrivals(told.append)
    arrivals.expect("gang", 3)
    counts = []
    for _ in range(4):
        arrivals.note("gang")
        counts.append(len(told))
    assert counts == [0, 0, 1, 2]


async def test_a_change_is_not_lost_when_the_rest_never_come():
    told = asyncio.Queue()
    arrivals = Arrivals(told.put_nowait)
    arrivals.expect("gang", 8)
    arrivals.note("gang")
    assert told.empty()
    assert await asyncio.wait_for(told.get(), 5) == "gang"
