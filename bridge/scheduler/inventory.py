"""Slurm's nodes and partitions, as last seen."""

import asyncio
from collections.abc import Callable

import structlog

from bridge.model.errors import BridgeError
from bridge.model.site import Partition, SlurmNode
from bridge.slurm.api import Slurm
from bridge.waiting import wait_at_most

log = structlog.get_logger()

_INTERVAL = 3
_INTERVAL_PER_NODE = 0.02  # the listing is large, so big clusters are read less often
_SHORTEST_INTERVAL = 0.1


class Inventory:
    """Listeners are called after each reading that differs from the one before."""

    def __init__(self, slurm: Slurm) -> None:
        self.nodes: dict[str, SlurmNode] = {}
        self.partitions: dict[str, Partition] = {}
        self.listeners: list[Callable[[], None]] = []
        self._slurm = slurm
        self._stale = asyncio.Event()

    def refresh_soon(self) -> None:
        self._stale.set()

    async def load(self) -> None:
        listed, partitions = await asyncio.gather(self._slurm.nodes(), self._slurm.partitions())
        reading = (
            {node.name: node for node in listed},
            {partition.name: partition for partition in partitions},
        )
        if reading != (self.nodes, self.partitions):
            self.nodes, self.partitions = reading
            for listener in self.listeners:
                listener()

    async def follow(self) -> None:
        while True:
            interval = _INTERVAL + _INTERVAL_PER_NODE * len(self.nodes)
            await asyncio.sleep(max(_SHORTEST_INTERVAL, interval / 10))
            await wait_at_most(self._stale, interval)
            self._stale.clear()
            try:
                await self.load()
            except BridgeError as error:
                log.warning("cannot read Slurm's nodes", error=str(error))
