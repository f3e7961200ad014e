"""What the bridge stores on jobs and pods. There is no other database.

Each mark is one line of `key=value` words that starts with its format version, so that it
reads well in `sacct` and a shell script can match it. Readers skip words they do not know.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import quote, unquote

from bridge.model import names

VERSION = "sbridge=1"
_MOST_SEATS = 2**16  # far above any gang; it keeps a forged mark from costing memory


def _write(**words: object) -> str:
    pairs = (f"{key}={quote(str(value), safe='/+:')}" for key, value in words.items() if value is not None)
    return " ".join([VERSION, *pairs])


def _read(text: str) -> dict[str, str]:
    version, *words = text.split(" ")
    if version != VERSION:
        return {}
    return {key: unquote(value) for key, _, value in (word.partition("=") for word in words)}


class GangKey(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Tag:
    """Whose job this is. It travels in the job's comment, which the job's user can edit."""

    cluster: str
    queue: str
    gang: GangKey
    members: int
    shape: str  # a digest of the members' sizes and options
    anchor: str  # the start of one member's uid, which tells this attempt from the next
    scheduler: str = names.SCHEDULER  # that its pods name

    def words(self) -> dict[str, object]:
        return {
            "cluster": self.cluster,
            "queue": self.queue,
            "namespace": self.gang.namespace,
            "gang": self.gang.name,
            "members": self.members,
            "shape": self.shape,
            "anchor": self.anchor,
            "scheduler": None if self.scheduler == names.SCHEDULER else self.scheduler,
        }

    def __str__(self) -> str:
        return _write(**self.words())

    @classmethod
    def parse(cls, text: str) -> Tag | None:
        words = _read(text)
        try:
            gang = GangKey(words["namespace"], words["gang"])
            members = int(words["members"])
            tag = cls(words["cluster"], words["queue"], gang, members, words["shape"], words["anchor"])
        except (KeyError, ValueError):
            return None
        tag = replace(tag, scheduler=words.get("scheduler", tag.scheduler))
        return tag if 0 <= members < _MOST_SEATS else None


class Outcome(StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True)
class Ending:
    outcome: Outcome
    exit_code: int = 0


@dataclass(frozen=True, slots=True)
class Record:
    """What neither the job nor its pods show. It lives in `admin_comment`, which users cannot write."""

    tag: Tag
    done: int = 0  # a bit for each seat whose pod succeeded
    vacant_since: int | None = None
    ending: Ending | None = None  # the bridge has decided to end the job, and how
    released: bool = False  # no container runs on the allocation any more

    def __str__(self) -> str:
        return _write(
            **self.tag.words(),
            done=f"{self.done:x}" if self.done else None,
            vacant=self.vacant_since,
            end=self.ending and self.ending.outcome,
            code=self.ending and self.ending.exit_code,
            released=1 if self.released else None,
        )

    @classmethod
    def parse(cls, text: str) -> Record | None:
        tag, words = Tag.parse(text), _read(text)
        if tag is None:
            return None
        try:
            return cls(
                tag,
                done=int(words.get("done", "0"), 16),
                vacant_since=int(words["vacant"]) if "vacant" in words else None,
                ending=Ending(Outcome(words["end"]), int(words["code"])) if "end" in words else None,
                released="released" in words,
            )
        except (KeyError, ValueError):
            return None


@dataclass(frozen=True, slots=True)
class Stamp:
    """The allocation that a pod was bound to. The binding itself writes it on the pod."""

    gang: str
    job_id: int
    submitted: int
    restarts: int
    seat: int

    def __str__(self) -> str:
        return _write(
            gang=self.gang, job=self.job_id, submitted=self.submitted, restarts=self.restarts, seat=self.seat
        )

    @classmethod
    def parse(cls, text: str) -> Stamp | None:
        words = _read(text)
        try:
            numbers = [int(words[key]) for key in ("job", "submitted", "restarts", "seat")]
            gang = words["gang"]
        except (KeyError, ValueError):
            return None
        plausible = all(0 <= number < 2**32 for number in numbers) and numbers[-1] < _MOST_SEATS
        return cls(gang, *numbers) if plausible else None


@dataclass(frozen=True, slots=True)
class StepMark:
    """The run of a batch job for which spod made a pod, and what the pod takes of its allocation."""

    user: str
    step: str
    nodes: str  # the step's, as a host list; empty if it has an allocation of its own
    job: int
    submitted: int
    restarts: int
    rank: int
    tasks: int
    cpus: int
    memory: int
    gpus: int

    def __str__(self) -> str:
        return _write(**asdict(self))

    @classmethod
    def among(cls, annotations: Mapping[str, str]) -> StepMark | None:
        if names.SPOD_STEP not in annotations:
            return None
        words = _read(annotations[names.SPOD_STEP])
        try:
            keys = ("job", "submitted", "restarts", "rank", "tasks", "cpus", "memory", "gpus")
            numbers = [int(words[key]) for key in keys]
            mark = cls(words["user"], words["step"], words["nodes"], *numbers)
        except (KeyError, ValueError):
            return None
        plausible = all(0 <= number < 2**32 for number in numbers) and mark.rank < mark.tasks < _MOST_SEATS
        return mark if plausible else None
