"""A pod with its owners, and ways to read the fields of objects that no schema may have checked."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from bridge.kube.kinds import Json, Kind, Objects, controller_of
from bridge.model.errors import Refusal
from bridge.model.pod import Pod, Ref

_DEEPEST = 8  # owner references can form a cycle


def at(body: Any, *path: str) -> Any:
    """The value at a path, or None."""
    for key in path:
        if body is None:
            return None
        body = body.get(key)
    return body


def count(body: Any, *path: str, default: int = 0) -> int:
    value = at(body, *path)
    if value is None:
        return default
    if (found := number(value)) is None:
        raise Refusal(f"{'.'.join(path)} must be a whole number that is not negative, not {value!r:.80}")
    return found


def number(value: object) -> int | None:
    text = str(value).strip()
    return int(text) if text.isdecimal() and len(text) < 19 else None


class Owner(NamedTuple):
    ref: Ref
    body: Json

    @property
    def kind(self) -> Kind:
        return Kind.of(self.ref)

    @property
    def spec(self) -> Json:
        return self.body.get("spec") or {}


@dataclass(frozen=True, slots=True)
class Lineage:
    pod: Pod
    objects: Objects
    owners: tuple[Owner, ...] = ()  # the nearest first
    beyond: Ref | None = None  # the controller above them, which is not in the cache

    @classmethod
    def trace(cls, pod: Pod, objects: Objects, start: Ref | None) -> "Lineage":
        """From `start` upwards. A reference with no uid stands for whatever has its name."""
        owners: list[Owner] = []
        ref = start
        while ref and len(owners) < _DEEPEST and objects.readable(kind := Kind.of(ref)):
            body = objects.get(kind, pod.namespace, ref.name)
            if body is None or ref.uid not in ("", body["metadata"]["uid"]):
                break
            owners.append(Owner(ref if ref.uid else ref._replace(uid=body["metadata"]["uid"]), body))
            ref = controller_of(body["metadata"])
        return cls(pod, objects, tuple(owners), ref)

    @property
    def missing(self) -> str | None:
        if self.beyond and self.objects.readable(Kind.of(self.beyond)):
            return f"its owner, {self.beyond.kind} {self.beyond.name}, is not found"
        return None

    def get(self, kind: Kind, name: str) -> Json | None:
        return self.objects.get(kind, self.pod.namespace, name)

    def marks(self) -> Iterator[tuple[Mapping[str, str], Mapping[str, str]]]:
        """The labels and annotations of the pod, then of each owner."""
        yield self.pod.labels, self.pod.annotations
        for owner in self.owners:
            metadata = owner.body["metadata"]
            yield metadata.get("labels") or {}, metadata.get("annotations") or {}

    def label(self, key: str) -> str | None:
        return next((labels[key] for labels, _ in self.marks() if labels.get(key)), None)

    def annotation(self, key: str) -> str | None:
        return next((notes[key] for _, notes in self.marks() if notes.get(key)), None)
