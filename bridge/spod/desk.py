"""Everything that answers spod and the hooks. Only the leader has one."""

import asyncio

from bridge.scheduler.reports import Reports
from bridge.scheduler.view import View
from bridge.spod.hooks import Hooks
from bridge.spod.identity import Identities
from bridge.spod.keeper import Keeper
from bridge.spod.launch import Launcher
from bridge.spod.running import Running
from bridge.spod.steps import Steps


class Desk:
    def __init__(self, view: View, reports: Reports) -> None:
        self.view = view
        self.steps = Steps(view.kube)
        self.identities = Identities(view.settings)
        self.launcher = Launcher(view, self.steps)
        self.running = Running(view, reports)
        self.hooks = Hooks(view)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.steps.store.follow())
            tasks.create_task(Keeper(self.view, self.steps).run())
            tasks.create_task(self.hooks.run())
