"""Running a verb against both systems, with the settings of `sbridge serve`."""

from __future__ import annotations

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


class Systems:
    """Each is reached only when it is asked for, so a verb that needs just Slurm needs no kubeconfig."""

    def __init__(self, settings: Settings, stack: AsyncExitStack) -> None:
        self.settings = settings
        self._stack = stack

    def slurm(self) -> Slurm:
        import bridge.slurm

        slurm = bridge.slurm.connect(self.settings)
        self._stack.push_async_callback(slurm.close)
        return slurm

    async def kube(self) -> Kube:
        from bridge.kube.client import Kube

        kube = await Kube.connect(self.settings.context)
        self._stack.push_async_callback(kube.close)
        return kube

    async def view(self) -> View:
        from bridge.admin.snapshot import look

        return await look(self.settings, await self.kube(), self.slurm())

    def scope(self, namespace: str | None, all_namespaces: bool, selector: str | None = None) -> Scope:
        """As with kubectl, the context's namespace unless another or all are asked for."""
        from bridge.admin.scope import Scope, own_namespace, parse_selector

        chosen = None if all_namespaces else namespace or own_namespace(self.settings.context)
        return Scope(chosen, parse_selector(selector))


def run(work: Callable[[Systems], Awaitable[T]], context: str | None = None) -> T:
    """Run `work`, then close whatever it connected to."""
    import uvloop

    from bridge.logs import configure_logs
    from bridge.settings import load_settings

    settings = load_settings(**({"context": context} if context else {}))
    configure_logs("debug" if settings.log_level == "debug" else "critical")  # errors are raised, not logged

    async def connected() -> T:
        async with AsyncExitStack() as stack:
            return await work(Systems(settings, stack))

    return uvloop.run(connected())
