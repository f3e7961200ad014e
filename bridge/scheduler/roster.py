"""Which pods make up which gang. A family is a declared gang with its elastic members."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field, replace

import structlog

from bridge.kube import dialects
from bridge.kube.cache import Cache
from bridge.kube.holds import why_held
from bridge.kube.kinds import DRA_KINDS, RESOURCE_CLAIM, Json, Kind
from bridge.kube.pod_writes import binding_annotations
from bridge.kube.store import Key
from bridge.kube.volumes import storage_of
from bridge.model import names
from bridge.model.actions import Binding
from bridge.model.elastic import family_of
from bridge.model.errors import Refusal
from bridge.model.gang import Contract, Gang, Member, contract_for
from bridge.model.group import Group, Membership
from bridge.model.marks import GangKey
from bridge.model.pod import Pod
from bridge.model.room import Room
from bridge.settings import Settings

log = structlog.get_logger()

_INTENT = ("uid", "generation", "labels", "annotations", "ownerReferences", "deletionTimestamp")
_ANY_QUEUE, _ANY_SUPPLY = "queues", "volumes and devices"


@dataclass(slots=True)
class _Entry:
    member: Member
    declared: str  # the gang that the pod says it is in
    family: GangKey
    cached: Pod  # the member's pod may be ahead of this, by a binding that the watch has yet to show


@dataclass(slots=True)
class _Family:
    entries: dict[str, _Entry] = field(default_factory=dict)
    reads: set[Hashable] = field(default_factory=set)
    succeeded: bool = False  # remembered, since an owner may be deleted before its pods have stopped
    is_lone: bool = False  # a gang of one, to which its owner's status makes no difference
    unsure: bool = False  # something that decides membership has changed


class _Reader:
    """The cached objects, noting which were read."""

    def __init__(self, cache: Cache) -> None:
        self.reads: set[Hashable] = set()
        self._objects = cache.objects

    def readable(self, kind: Kind) -> bool:
        self.reads.add((kind, None))
        return self._objects.readable(kind)

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        self.reads.update([(kind, None), (kind, (namespace, name))])
        return self._objects.get(kind, namespace, name)


class Roster:
    """Also keeps the room's count of every scheduler's pods."""

    def __init__(self, cache: Cache, room: Room, settings: Settings) -> None:
        self.on_change: Callable[[GangKey], None] = lambda _: None
        self._cache, self._room, self._settings = cache, room, settings
        self._families: dict[GangKey, _Family] = {}
        self._entries: dict[str, _Entry] = {}
        self._readers: dict[Hashable, set[GangKey]] = {}
        self._intents: dict[Hashable, list[object]] = {}  # of owners, as of their last change
        for pod in cache.pods.values():
            self._on_pod((pod.namespace, pod.name), None, pod)
        cache.pods.listeners.append(self._on_pod)
        cache.objects.listeners.append(self._on_discovered)
        cache.holds.listeners.append(lambda key, *_: self._on_object(("hold", key)))
        cache.volume_claims.listeners.append(lambda key, *_: self._on_object(("claim", key)))
        cache.volumes.listeners.append(lambda *_: self._on_object(_ANY_SUPPLY))
        cache.storage_classes.listeners.append(lambda *_: self._on_object(_ANY_SUPPLY))
        cache.queues.listeners.append(lambda *_: self._on_object(_ANY_QUEUE))

    @property
    def families(self) -> Collection[GangKey]:
        return self._families.keys()

    def family_of_pod(self, uid: str) -> GangKey | None:
        return entry.family if (entry := self._entries.get(uid)) else None

    def pods(self, key: GangKey) -> list[Pod]:
        family = self._families.get(key)
        return [entry.member.pod for entry in family.entries.values()] if family else []

    def gang(self, key: GangKey) -> Gang:
        family = self._families.get(key)
        if family and family.unsure:
            family.unsure = False
            for entry in [entry for entry in family.entries.values() if not entry.member.pod.node]:
                self._file(entry.cached, entry.member.pod)
        if not family or not family.entries:
            return Gang(key, ())
        reader = _Reader(self._cache)
        members = (self._with_claims(entry.member, reader) for entry in family.entries.values())
        gang = Gang(key, tuple(sorted(members, key=lambda member: member.order)))
        try:
            group = self._group(key, family, reader)
            contract = self._contract(gang, group, reader)
        except Refusal as refusal:
            group, contract = Group(), refusal
        held = None
        if group.workload:
            reader.reads.add(("hold", (key.namespace, group.workload.ref.uid)))
            held = why_held(self._cache, key.namespace, group.workload)
        self._depend(key, family, reader.reads)
        return replace(gang, group=group, contract=contract, held=held)

    def assume(self, binding: Binding) -> None:
        """Count a pod as bound from before the call, so that no other decision takes its room."""
        if entry := self._entries.get(binding.pod.uid):
            annotations = {**entry.cached.annotations, **binding_annotations(binding.stamp)}
            bound = replace(entry.cached, node=binding.node, stamp=binding.stamp, annotations=annotations)
            self._file(entry.cached, bound)

    def unassume(self, pod: Pod) -> None:
        if (entry := self._entries.get(pod.uid)) and not entry.member.pod.gone:
            self._file(entry.cached, entry.cached)

    def prune(self, key: GangKey, open_jobs: Collection[int]) -> None:
        """Forget deleted pods, except the last of each seat of a job that has yet to end."""
        family = self._families.get(key)
        if not family or not (gone := [e for e in family.entries.values() if e.member.pod.gone]):
            return
        last = {(stamp.job_id, stamp.seat): entry for entry in gone if (stamp := entry.member.pod.stamp)}
        kept = {entry.cached.uid for (job_id, _), entry in last.items() if job_id in open_jobs}
        for entry in gone:
            if entry.cached.uid not in kept:
                self._unfile(entry)

    def _is_ours(self, pod: Pod) -> bool:
        if pod.scheduler not in self._settings.scheduler_names:
            return False
        # Under a borrowed name, a bound pod may be the work of the scheduler that had the name before.
        return not pod.node or pod.scheduler == names.SCHEDULER or names.STAMP in pod.annotations

    def _on_pod(self, _key: Key, old: Pod | None, new: Pod | None) -> None:
        entry = self._entries.get((old or new).uid)  # type: ignore[union-attr]
        known = entry.member.pod if entry else None
        if new and (self._is_ours(new) or (known and known.stamp and new.node)):
            ahead = known and known.node and not new.node
            if not entry:
                self._room.update_pod(old, None)
            self._file(new, replace(known, deadline=new.deadline) if known and ahead else new)
        elif entry and known and known.stamp and not new:
            self._file(entry.cached, replace(known, gone=True))
        else:
            if entry:
                self._unfile(entry)
            self._room.update_pod(None if entry else old, new)

    def _file(self, cached: Pod, pod: Pod) -> None:
        entry = self._entries.get(pod.uid)
        reader = _Reader(self._cache)
        if entry and pod.node:
            declared, member = entry.declared, replace(entry.member, pod=pod)
        else:
            place = _membership(pod, reader)
            declared, member = place.gang, Member(pod, place.role, place.rank)
        key = family_of(GangKey(pod.namespace, pod.stamp.gang if pod.stamp else declared))
        if entry and entry.family != key:
            self._unfile(entry)
            entry = None
        family = self._families.setdefault(key, _Family())
        self._entries[pod.uid] = family.entries[pod.uid] = _Entry(member, declared, key, cached)
        self._depend(key, family, reader.reads)
        if not entry or entry.member != member:
            self._room.update_pod(entry.member.pod if entry else None, pod)
            self.on_change(key)

    def _unfile(self, entry: _Entry) -> None:
        family = self._families[entry.family]
        del self._entries[entry.cached.uid], family.entries[entry.cached.uid]
        self._room.update_pod(entry.member.pod, None)
        if not family.entries:
            del self._families[entry.family]
            for read in family.reads:
                self._readers[read].discard(entry.family)
                if not self._readers[read]:
                    del self._readers[read]
                    self._intents.pop(read, None)
        self.on_change(entry.family)

    def _depend(self, key: GangKey, family: _Family, reads: Iterable[Hashable]) -> None:
        for read in reads:
            family.reads.add(read)
            self._readers.setdefault(read, set()).add(key)

    def _on_discovered(self, kind: Kind, key: Key | None) -> None:
        read = kind, key
        if kind in DRA_KINDS:
            self._on_object(read if kind == RESOURCE_CLAIM and key else _ANY_SUPPLY)
        elif key and read in self._readers:
            # An owner's status changes with each of its pods, and must not wake all the others.
            metadata = (self._cache.objects.get(kind, *key) or {}).get("metadata", {})
            intent = [metadata.get(name) for name in _INTENT]
            self._on_object(read, only_status=self._intents.get(read) == intent)
            self._intents[read] = intent
        else:
            self._on_object(read)

    def _on_object(self, read: Hashable, *, only_status: bool = False) -> None:
        for key in self._readers.get(read, ()):
            if not (only_status and self._families[key].is_lone):
                self._families[key].unsure = True
                self.on_change(key)

    def _with_claims(self, member: Member, reader: _Reader) -> Member:
        pod = member.pod
        if pod.node or not (pod.volume_claims or pod.resource_claims):
            return member
        reader.reads.update([_ANY_SUPPLY, *(("claim", (pod.namespace, name)) for name in pod.volume_claims)])
        reader.reads.update((RESOURCE_CLAIM, (pod.namespace, name)) for name in pod.resource_claims)
        return replace(member, claims=storage_of(pod, self._cache) + self._cache.devices.claims_of(pod))

    def _group(self, key: GangKey, family: _Family, reader: _Reader) -> Group:
        witnesses = (entry.member.pod for entry in family.entries.values() if entry.declared == key.name)
        witness = max(witnesses, key=lambda pod: (pod.live, pod.created), default=None)
        group = dialects.group(witness, reader) if witness else Group(missing=f"{key.name} no longer exists")
        family.is_lone = group.minimum == 1 and len(family.entries) == 1 and not group.missing
        if not group.missing:
            family.succeeded = group.succeeded
        return replace(group, succeeded=True) if family.succeeded else group

    def _contract(self, gang: Gang, group: Group, reader: _Reader) -> Contract | Refusal:
        pods = [member.pod for member in gang.members if member.pod.live] or [gang.members[0].pod]
        if not all(pod.node for pod in pods):
            reader.reads.add(_ANY_QUEUE)
        try:
            return contract_for(
                pods, group.annotations, self._cache.queues_by_name, self._settings.slurm_user
            )
        except Refusal as refusal:
            reader.reads.add(_ANY_QUEUE)
            return refusal


def _membership(pod: Pod, reader: _Reader) -> Membership:
    try:
        return dialects.membership(pod, reader)
    except Exception:  # this runs inside the watch, which one malformed owner must not stop
        log.exception("cannot tell the pod's gang", pod=f"{pod.namespace}/{pod.name}")
        return Membership(f"pod/{pod.name}")
