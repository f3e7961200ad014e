"""The steps that exist, as their pods show them. Nothing else is stored, so a restart loses nothing."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bridge.kube import kinds
from bridge.kube.client import Kube
from bridge.kube.store import Store
from bridge.model import names
from bridge.spod.tasks import Task, read_task
from bridge.waiting import wait_at_most


class StepKey(NamedTuple):
    user: str
    namespace: str
    job_id: int
    step: str


@dataclass(slots=True)
class Step:
    key: StepKey
    tasks: dict[int, Task] = field(default_factory=dict)  # by rank; deleted ones stay, for their exit codes
    silence: float = 0  # seconds since its spod was heard of, while the bridge could have heard it
    nudges: int = 0  # how often the kubelets were told that rank 0's address is there
    next_nudge: float = 0
    _changed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def existing(self) -> list[Task]:
        return [task for task in self.tasks.values() if not task.pod.gone]

    def note(self, task: Task) -> None:
        self.tasks[task.mark.rank] = task
        self._changed.set()

    async def change(self, timeout: float) -> None:
        """Wait for a change since the last wait."""
        await wait_at_most(self._changed, timeout)
        self._changed.clear()


class Steps:
    def __init__(self, kube: Kube) -> None:
        self.store = Store(kube, kinds.PODS, read_task, labelSelector=names.SPOD_JOB)
        self.store.listeners.append(self._on_task)
        self._by_job: dict[int, dict[StepKey, Step]] = {}

    def __iter__(self) -> Iterator[Step]:
        return iter([step for steps in self._by_job.values() for step in steps.values()])

    def of_job(self, job_id: int) -> list[Step]:
        return list(self._by_job.get(job_id, {}).values())

    def get(self, key: StepKey) -> Step | None:
        return self._by_job.get(key.job_id, {}).get(key)

    def forget(self, key: StepKey) -> None:
        del self._by_job[key.job_id][key]
        if not self._by_job[key.job_id]:
            del self._by_job[key.job_id]

    def _on_task(self, _key: object, old: Task | None, new: Task | None) -> None:
        if old and (not new or new.mark != old.mark):
            self._file(replace(old, pod=replace(old.pod, gone=True)))
        if new:
            self._file(new)

    def _file(self, task: Task) -> None:
        key = StepKey(task.mark.user, task.pod.namespace, task.mark.job, task.mark.step)
        self._by_job.setdefault(key.job_id, {}).setdefault(key, Step(key)).note(task)
