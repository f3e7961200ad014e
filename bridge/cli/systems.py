"""Running a verb against both systems, with the settings of `sbridge serve`."""

from __future__ import annotations

import gc
import importlib
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from bridge.admin.scope import Scope
    from bridge.kube.client import Kube
    from bridge.scheduler.view import View
    from bridge.settings import Settings
    from bridge.slurm.api import Slurm

T = TypeVar("T")

_OBJECTS_PER_COLLECTION = 500_000  # a snapshot is many objects and no garbage


class Systems:
    """Each is reached only when it is asked for, so a verb that needs just Slurm needs no kubeconfig."""

    def __init__(self, settings: Settings, stack: AsyncExitStack) -> None:
        self.settings = settings
        self._stack = stack
        self._slurm: Slurm | None = None
        self._kube: Kube | None = None

    def slurm(self) -> Slurm:
        import bridge.slurm

        if self._slurm is None:
            self._slurm = bridge.slurm.connect(self.settings)
            self._stack.push_async_callback(self._slurm.close)
        return self._slurm

    async def kube(self) -> Kube:
        from bridge.kube.client import Kube

        if self._kube is None:
            self._kube = await Kube.connect(self.settings.context)
            self._stack.push_async_callback(self._kube.close)
        return self._kube

    async def view(self) -> View:
        """A new snapshot at each call."""
        import asyncio

        slurm = self.slurm()
        # Slurm takes about as long to list its jobs as the Kubernetes client takes to import.
        listing = asyncio.create_task(slurm.jobs())
        listing.add_done_callback(lambda task: task.cancelled() or task.exception())  # if it is never awaited
        self._stack.callback(listing.cancel)
        await asyncio.to_thread(importlib.import_module, "kubernetes.aio.config")
        from bridge.kube.cache import Cache
        from bridge.scheduler.view import View

        kube = await self.kube()
        return await View.load(self.settings, kube, slurm, Cache(kube), brake=False, listing=listing)

    def scope(self, namespace: str | None, all_namespaces: bool, selector: str | None = None) -> Scope:
        """As with kubectl, the context's namespace unless another or all are asked for."""
        from bridge.admin.scope import Scope, own_namespace, parse_selector

        chosen = None if all_namespaces else namespace or own_namespace(self.settings.context)
        return Scope(chosen, parse_selector(selector))


def run(work: Callable[[Systems], Awaitable[T]], context: str | None = None) -> T:
    """Run `work`, then close whatever it connected to."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    import uvloop

    from bridge.logs import configure_logs
    from bridge.settings import load_settings

    settings = load_settings(**({"context": context} if context else {}))
    configure_logs("debug" if settings.log_level == "debug" else "critical")  # errors are raised, not logged

    async def connected() -> T:
        async with AsyncExitStack() as stack:
            return await work(Systems(settings, stack))

    result = uvloop.run(connected())
    gc.freeze()  # so that the interpreter does not search them all as it exits
    return result
