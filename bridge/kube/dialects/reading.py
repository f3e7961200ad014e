"""What the dialects say about one pod: the group that it names, and the shape that its owner implies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import quote

from bridge.kube.dialects import lws
from bridge.kube.dialects.base import Claim, GroupDialect, Shape
from bridge.kube.dialects.lineage import Lineage, Owner
from bridge.kube.dialects.registry import GROUPS, OWNERS
from bridge.kube.kinds import Kind, Objects
from bridge.model.errors import Refusal
from bridge.model.group import Membership
from bridge.model.pod import Pod

_LONGEST_NAME = 253


@contextmanager
def blaming(kind: str, name: str) -> Iterator[None]:
    """Name the object at fault. Under a CRD with a loose schema, any field can have any type."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"{kind} {name}: {refusal}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Refusal(f"{kind} {name} is malformed: {error!r}") from None


def lineage_of(pod: Pod, objects: Objects) -> Lineage:
    labelled = lws.owner_of(pod)
    return Lineage.trace(pod, objects, labelled or pod.owner)


def claim_of(lineage: Lineage) -> tuple[GroupDialect, Claim] | tuple[None, None]:
    for dialect in GROUPS:
        if claim := dialect.claim(lineage):
            return dialect, claim
    return None, None


def named_group(pod: Pod, objects: Objects) -> tuple[Kind, str] | None:
    """The group object that a pod names."""
    with suppress(Refusal), blaming("pod", pod.name):
        dialect, claim = claim_of(lineage_of(pod, objects))
        if dialect and dialect.kind and claim:
            return dialect.kind, claim.name
    return None


def _shape_of(lineage: Lineage) -> tuple[Owner, Shape] | tuple[None, None]:
    """The topmost owner knows best: a Job may be one part of a JobSet."""
    for owner in reversed(lineage.owners):
        with blaming(owner.ref.kind, owner.ref.name):
            if shape := OWNERS[owner.kind].shape(lineage, owner):
                return owner, shape
    return None, None


def alone(pod: Pod) -> Membership:
    return Membership(f"pod/{pod.name}")


def _name(*parts: str) -> str:
    return "/".join(quote(part[:_LONGEST_NAME], safe=":") for part in parts if part)


@dataclass(frozen=True, slots=True)
class Reading:
    lineage: Lineage
    dialect: GroupDialect | None
    claim: Claim | None
    owner: Owner | None
    shape: Shape | None

    @classmethod
    def of(cls, pod: Pod, objects: Objects) -> "Reading":
        lineage = lineage_of(pod, objects)
        with blaming("the group of pod", pod.name):
            named = claim_of(lineage)
        return cls(lineage, *named, *_shape_of(lineage))

    @property
    def in_gang(self) -> bool:
        return self.claim.gang if self.claim else bool(self.shape and self.shape.gang)

    @property
    def whole_owners(self) -> tuple[Owner, ...]:
        """The owners that speak for the whole gang, unlike one Job of a JobSet. The nearest first."""
        owners = self.lineage.owners
        return owners[next((n for n, owner in enumerate(owners) if owner is self.owner), 0) :]

    @property
    def membership(self) -> Membership:
        claim, shape = self.claim, self.shape or Shape(())
        if self.in_gang and self.dialect and claim:
            name = _name(self.dialect.prefix, claim.name, claim.subgroup, shape.part, shape.attempt)
            staged = any(role.later for role in shape.roles)
            role = shape.role if staged else claim.role or shape.role
            return Membership(name, role, shape.rank if claim.rank is None else claim.rank)
        if self.in_gang and self.owner:
            ref = self.owner.ref  # the uid tells it from a successor with the same name
            name = _name(
                ref.kind.lower(), f"{ref.name}:{ref.uid[:5]}", shape.part, shape.replica, shape.attempt
            )
            return Membership(name, shape.role, shape.rank)
        return alone(self.lineage.pod)
