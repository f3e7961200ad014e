"""Applying the plan for nodes, again and again. It runs on the leader."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import islice

import structlog

from bridge.backoff import backoff
from bridge.model.errors import BridgeError, Refusal
from bridge.model.node import Node
from bridge.model.queue import QueueSpec
from bridge.operator.nodes.fixes import Fix, KubernetesFix, Reconfigure, SetTaint, Update
from bridge.operator.nodes.plan import Survey, plan, taint_fixes
from bridge.scheduler.view import View
from bridge.waiting import wait_at_most

log = structlog.get_logger()

_INTERVAL = 3  # changes to pods wait this long, since they are many and none is urgent
_PAUSE = 0.1
_PAUSE_PER_NODE = 0.001
_SETTLE = 5  # a DaemonSet's rollout or a device plugin's restart changes a node's size only for a moment
_RECONFIGURE_INTERVAL = 30
_CONCURRENT_NODES = 4
_FIXES_PER_ROUND = 200  # bounds the age of what a fix was planned from


def survey(view: View) -> Survey:
    cache, inventory, settings = view.cache, view.inventory, view.settings
    used = {spec.partition for spec in cache.queues.values() if isinstance(spec, QueueSpec)}
    slurms = next((p.name for p in inventory.partitions.values() if p.default), None)
    return Survey(
        cluster=view.cluster,
        site=view.site,
        nodes=cache.nodes.items.values(),
        pods=cache.pods.items.values(),
        slurm_nodes=inventory.nodes,
        partitions=inventory.partitions,
        now=time.time(),
        default_partition=settings.node_partition or (used.pop() if len(used) == 1 else slurms),
        may_register=settings.register_nodes,
        may_reconfigure=settings.reconfigure_slurm,
    )


@dataclass
class _Progress:
    due: float
    tries: int = 0
    refusal: str | None = None


class NodeSync:
    def __init__(self, view: View) -> None:
        self._view, self._inventory = view, view.inventory
        self._planned: dict[Fix, _Progress] = {}
        self._reconfigure_after = 0.0
        self._changed, self._relabelled = asyncio.Event(), asyncio.Event()
        view.cache.nodes.listeners.append(self._on_node)
        view.inventory.listeners.append(self._changed.set)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_taints())  # apart, so that a Slurm that hangs delays no taint
            tasks.create_task(self._keep_the_rest())

    def _on_node(self, _key: object, old: Node | None, new: Node | None) -> None:
        if new and taint_fixes([new]):
            self._relabelled.set()
        if (old and old.managed) or (new and new.managed):
            self._changed.set()

    async def _keep_taints(self) -> None:
        while True:
            await self._apply({fix: _Progress(0) for fix in taint_fixes(self._view.cache.nodes.values())})
            await self._wait(self._relabelled)

    async def _keep_the_rest(self) -> None:
        while True:
            try:
                await self._round()
            except BridgeError as error:
                log.warning("cannot sync nodes", error=str(error))
                await asyncio.sleep(_INTERVAL)
            await self._wait(self._changed)

    async def _wait(self, news: asyncio.Event) -> None:
        await asyncio.sleep(_PAUSE + _PAUSE_PER_NODE * len(self._inventory.nodes))
        await wait_at_most(news, _INTERVAL)
        news.clear()

    async def _round(self) -> None:
        due = self._due()
        changes_slurm = not all(isinstance(fix, KubernetesFix) for fix in due)
        if changes_slurm:  # an admin may have drained or resumed a node since the last reading
            await self._inventory.load()
            due = self._due()
        last: dict[Fix, _Progress] = {fix: due.pop(fix) for fix in list(due) if isinstance(fix, Reconfigure)}
        await self._apply(due)
        if last:  # alone, since it restores the drains that it finds
            await self._apply(last)
            self._reconfigure_after = time.monotonic() + _RECONFIGURE_INTERVAL
        if changes_slurm:
            self._inventory.refresh_soon()

    def _due(self) -> dict[Fix, _Progress]:
        failures = {fix.node: f"cannot {fix}: {p.refusal}" for fix, p in self._planned.items() if p.refusal}
        self._planned = {
            fix: self._planned.get(fix) or _Progress(self._earliest(fix))
            for fix in plan(replace(survey(self._view), failures=failures))
            if not isinstance(fix, SetTaint)
        }
        now = time.monotonic()
        due = ((fix, progress) for fix, progress in self._planned.items() if progress.due <= now)
        return dict(islice(due, _FIXES_PER_ROUND))

    def _earliest(self, fix: Fix) -> float:
        if isinstance(fix, Reconfigure):
            return self._reconfigure_after
        return time.monotonic() + _SETTLE if type(fix) is Update else 0

    async def _apply(self, due: dict[Fix, _Progress]) -> None:
        by_node: dict[str, list[Fix]] = defaultdict(list)
        for fix in due:
            by_node[fix.node].append(fix)
        waiting = iter(by_node.values())

        async def work() -> None:
            for fixes in waiting:
                for fix in fixes:
                    await self._try(fix, due[fix])

        await asyncio.gather(*(work() for _ in range(_CONCURRENT_NODES)))

    async def _try(self, fix: Fix, progress: _Progress) -> None:
        try:
            await fix.apply(self._view.kube, self._view.slurm)
            progress.refusal = None
            log.info("node fixed", fix=str(fix))
        except BridgeError as error:
            progress.refusal = str(error) if isinstance(error, Refusal) else None
            log.warning("node fix failed", fix=str(fix), error=str(error))
        # Also after a success, in case the fix does not help.
        progress.tries += 1
        first, longest = (2 * _RECONFIGURE_INTERVAL, 3600) if isinstance(fix, Reconfigure) else (1, 60)
        progress.due = time.monotonic() + backoff(progress.tries, first, longest)
