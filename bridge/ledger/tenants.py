"""Whose pods a job in accounting stood for."""

import asyncio
from dataclasses import dataclass

from bridge.kube import kinds
from bridge.kube.cache import read_queue
from bridge.kube.client import Kube
from bridge.kube.store import Store
from bridge.model.access import Queues, is_ours
from bridge.model.job import Job
from bridge.model.marks import Tag
from bridge.scheduler.view import cluster_id
from bridge.settings import Settings


@dataclass(frozen=True, slots=True)
class Tenants:
    cluster: str
    queues: Queues

    @classmethod
    async def load(cls, kube: Kube, settings: Settings) -> "Tenants":
        queues = Store(kube, kinds.QUEUES, read_queue)
        cluster, _ = await asyncio.gather(cluster_id(kube, settings), queues.load())
        return cls(cluster, {name: spec for (_, name), spec in queues.items.items()})

    def tag_of(self, job: Job) -> Tag | None:
        """None for a batch job, whatever its comment says. A record may be another cluster's bridge's."""
        return job.mark if job.record or is_ours(job, self.cluster, self.queues) else None

    def namespace(self, tag: Tag) -> str:
        return self._qualified(tag, tag.gang.namespace)

    def queue(self, tag: Tag) -> str:
        return self._qualified(tag, tag.queue)

    def _qualified(self, tag: Tag, name: str) -> str:
        """Another cluster's namespace or queue is not ours of the same name."""
        return name if tag.cluster == self.cluster else f"{tag.cluster}:{name}"
