"""Both systems, joined: all that is needed to decide on any gang. The service and the CLI share it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Iterator
from dataclasses import dataclass, field, replace

from bridge.kube.cache import Cache
from bridge.kube.client import Kube
from bridge.kube.kinds import NAMESPACES
from bridge.model.actions import Decision
from bridge.model.decide import decide
from bridge.model.elastic import split
from bridge.model.gang import Gang, Setback
from bridge.model.job import Job
from bridge.model.marks import GangKey
from bridge.model.room import Room
from bridge.model.site import Site
from bridge.model.world import World
from bridge.scheduler.claims import Claims
from bridge.scheduler.inventory import Inventory
from bridge.scheduler.roster import Roster
from bridge.scheduler.tracker import Tracker
from bridge.settings import Settings
from bridge.slurm.api import Slurm
from bridge.waiting import all_of


async def cluster_id(kube: Kube, settings: Settings) -> str:
    if settings.cluster_id:
        return settings.cluster_id
    system = await kube.call("GET", NAMESPACES.path(name="kube-system"))
    return str(system["metadata"]["uid"][:8])


@dataclass
class View:
    settings: Settings
    kube: Kube
    slurm: Slurm
    cluster: str
    site: Site
    cache: Cache
    inventory: Inventory
    room: Room
    roster: Roster
    tracker: Tracker
    claims: Claims
    setbacks: dict[GangKey, Setback] = field(default_factory=dict)

    @classmethod
    async def load(
        cls,
        settings: Settings,
        kube: Kube,
        slurm: Slurm,
        cache: Cache,
        *,
        brake: bool = True,
        listing: Awaitable[list[Job]] | None = None,
    ) -> View:
        """A snapshot. Without `brake`, a job that Slurm denies counts as gone however many there are.

        `listing` is a call of `slurm.jobs` that is already under way.
        """
        site, cluster, earlier = await asyncio.gather(
            slurm.site(), cluster_id(kube, settings), slurm.states()
        )
        listed_at, inventory = time.monotonic(), Inventory(slurm)
        reading = asyncio.ensure_future(listing or slurm.jobs())
        await all_of([reading, inventory.load(), cache.load()])
        # A job that is newer than the listing of pods would pass for an orphan. The next poll finds it.
        jobs = [job for job in reading.result() if job.id in earlier or not job.mark]

        room = Room()
        room.held_devices, cache.devices.on_freed = cache.devices.held, lambda: room.on_change()
        room.update_slurm_nodes(inventory.nodes)
        for node in cache.nodes.values():
            room.update_node(None, node)
        cache.nodes.listeners.append(lambda _, old, new: room.update_node(old, new))
        inventory.listeners.append(lambda: room.update_slurm_nodes(inventory.nodes))
        tracker = Tracker(slurm, cluster, cache.queues_by_name, settings.scheduler_names)
        tracker.adopt(jobs, listed_at)
        claims = Claims(slurm, tracker, room, settings.vanish_limit if brake else None)
        roster = Roster(cache, room, settings)
        return cls(settings, kube, slurm, cluster, site, cache, inventory, room, roster, tracker, claims)

    @property
    def families(self) -> list[GangKey]:
        """Roughly in the order of their pods' creation."""
        keys = {*self.roster.families, *self.tracker.families}
        return sorted(keys, key=lambda key: (min((p.created for p in self.roster.pods(key)), default=0), key))

    async def refresh(self, family: GangKey) -> None:
        """Ask Slurm whatever `decisions` would otherwise have to guess."""
        if not self.tracker.error:
            for job_id in self.tracker.stale(family):
                await self.tracker.read(job_id)
            await self.claims.refresh(family, self.roster.pods(family))

    def world(self) -> World:
        wait = self.settings.dead_node_wait
        return World(time.time(), self.cluster, self.site, self.room, wait, self.tracker.error)

    def decisions(self, family: GangKey) -> Iterator[tuple[Gang, Decision]]:
        """For the declared gang and then each elastic member, each made only when it is asked for."""
        whole = self.roster.gang(family)
        jobs: list[tuple[GangKey, Job]] = [(j.mark.gang, j) for j in self.tracker.jobs_of(family) if j.mark]
        jobs += self.claims.jobs_of(family, (member.pod for member in whole.members))
        world = self.world()
        for gang, its_jobs in split(whole, jobs, self.room):
            if setback := self.setbacks.get(gang.key):
                gang = replace(gang, setback=setback)
            yield gang, decide(gang, its_jobs, world)
