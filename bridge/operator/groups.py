"""Writes each group's status where its owner looks for it: in a lull, or at once if its pods wait for it."""

import asyncio
import time
from collections import Counter
from contextlib import suppress

import structlog

from bridge.backoff import backoff
from bridge.kube.cache import Cache
from bridge.kube.client import ApiError, Kube
from bridge.kube.dialects.progress import Progress
from bridge.kube.dialects.reading import blaming, named_group
from bridge.kube.dialects.registry import GROUPS
from bridge.kube.kinds import Json, Kind
from bridge.kube.store import Key
from bridge.model.access import usable
from bridge.model.errors import BridgeError, Refusal
from bridge.model.marks import GangKey
from bridge.model.report import Report
from bridge.scheduler.reports import Reports
from bridge.scheduler.workqueue import WorkQueue
from bridge.waiting import wait_for_lull

log = structlog.get_logger()

_DELAY = 0.5  # seconds for which changes gather
_LONGEST_DELAY = 10  # during a burst
_WRITERS = 2
_DIALECTS = {dialect.kind: dialect for dialect in GROUPS if dialect.kind}

GroupKey = tuple[Kind, Key]


class GroupStatuses:
    def __init__(self, kube: Kube, cache: Cache, reports: Reports) -> None:
        self._kube, self._cache, self._reports = kube, cache, reports
        self._changed_gangs: set[GangKey] = set()
        self._due: set[GroupKey] = set()
        self._wake = asyncio.Event()
        self._holding_back: WorkQueue[GroupKey] = WorkQueue()
        self._group_of: dict[GangKey, GroupKey] = {}
        self._gangs_of: dict[GroupKey, set[GangKey]] = {}  # with elastic members, a group has several
        self._told: dict[GroupKey, tuple[str, Json | None, Progress]] = {}  # uid, spec and progress
        self._failures: Counter[GroupKey] = Counter()
        self._resting: set[GroupKey] = set()

    async def run(self) -> None:
        self._reports.listeners.append(self._report_changed)
        self._cache.objects.listeners.append(self._object_changed)
        self._cache.queues.listeners.append(self._look_at_all)
        self._changed_gangs.update(self._reports.items)
        self._look_at_all()
        await asyncio.gather(self._write_in_lulls(), self._holding_back.run(self._try, _WRITERS))

    async def _write_in_lulls(self) -> None:
        while await self._wake.wait():
            await asyncio.sleep(_DELAY)
            await wait_for_lull(self._wake, until=time.monotonic() + _LONGEST_DELAY)
            self._wake.clear()
            while self._changed_gangs:
                self._file(self._changed_gangs.pop())
            due, self._due = self._due, set()
            await asyncio.gather(*(self._work(due) for _ in range(_WRITERS)))

    def _report_changed(self, old: Report | None, new: Report | None) -> None:
        if (report := new or old) and old != new:
            self._changed_gangs.add(report.gang)
            self._wake.set()

    def _object_changed(self, kind: Kind, key: Key | None) -> None:
        if kind in _DIALECTS:
            if key:
                self._look_at((kind, key))
            else:
                self._look_at_all()

    def _look_at_all(self, *_change: object) -> None:
        for kind, store in self._cache.objects.stores.items():
            if kind in _DIALECTS:
                for key in store.items:
                    self._look_at((kind, key))

    def _look_at(self, group: GroupKey) -> None:
        self._due.add(group)
        self._wake.set()
        kind, key = group
        store = self._cache.objects.stores.get(kind)
        # Only its first status, so that a controller that writes another is not answered without pause.
        if store and (body := store.get(*key)) and self._told.get(group, ("",))[0] != body["metadata"]["uid"]:
            with suppress(Refusal), blaming(kind.kind, key[1]):
                if _DIALECTS[kind].holds_pods_back(body):
                    self._holding_back.add(group)

    def _file(self, gang: GangKey) -> None:
        if old := self._group_of.pop(gang, None):
            self._due.add(old)
            self._gangs_of[old].discard(gang)
            if not self._gangs_of[old]:
                del self._gangs_of[old]
        report = self._reports.items.get(gang)
        if report and report.pods and (named := named_group(report.pods[0], self._cache.objects)):
            group = self._group_of[gang] = named[0], (gang.namespace, named[1])
            self._gangs_of.setdefault(group, set()).add(gang)
            self._due.add(group)

    async def _work(self, due: set[GroupKey]) -> None:
        while due:
            await self._try(due.pop())

    async def _try(self, group: GroupKey) -> None:
        if group in self._resting:
            return
        try:
            await self._update(group)
            del self._failures[group]
        except BridgeError as error:
            self._failures[group] += 1
            if not (isinstance(error, ApiError) and error.status == 409):
                log.warning("group status not written", group="/".join(group[1]), error=str(error))
            self._resting.add(group)
            pause = backoff(self._failures[group], first=_DELAY, longest=120)
            asyncio.get_running_loop().call_later(pause, self._retry, group)

    def _retry(self, group: GroupKey) -> None:
        self._resting.discard(group)
        self._look_at(group)

    async def _update(self, group: GroupKey) -> None:
        kind, (namespace, name) = group
        store, dialect = self._cache.objects.stores.get(kind), _DIALECTS[kind]
        body = store.get(namespace, name) if store else None
        if not (store and body):
            self._told.pop(group, None)
            return
        reports = [r for gang in self._gangs_of.get(group, ()) if (r := self._reports.items.get(gang))]
        progress = Progress.of(reports, time.time())
        news = body["metadata"]["uid"], body.get("spec"), progress
        told = self._told.get(group)
        with blaming(kind.kind, name):
            had_our_pods = bool(reports or (told and told[0] == news[0]))
            if not dialect.is_ours(body, usable(namespace, self._cache.queues_by_name), had_our_pods):
                return
            # Another controller may write it too. Answering each of its writes would never end.
            if told == news and not dialect.holds_pods_back(body):
                return
            # The items of a built-in kind's list do not carry their version.
            status = dialect.status(body | {"apiVersion": store.endpoint.api_version}, progress)
            stored = body.get("status") or {}
            changes = {k: v for k, v in status.items() if (v or None) != (stored.get(k) or None)}
        if changes:
            path = store.endpoint.path(namespace, name, "status" if dialect.status_subresource else None)
            version = {"resourceVersion": body["metadata"]["resourceVersion"]}
            store.put(await self._kube.patch(path, {"metadata": version, "status": changes}))
        self._told[group] = news
