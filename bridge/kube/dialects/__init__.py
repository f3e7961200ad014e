"""Every way of declaring a gang, read into one model. Nothing here does I/O."""

from dataclasses import replace

from bridge.kube.dialects import kueue
from bridge.kube.dialects.base import Declared, Stated
from bridge.kube.dialects.lineage import at
from bridge.kube.dialects.reading import Reading, alone, blaming
from bridge.kube.dialects.registry import FOREIGN_OPTIONS, KINDS, OWNERS
from bridge.kube.dialects.sizing import sized
from bridge.kube.kinds import Json, Kind, Objects
from bridge.model import names
from bridge.model.errors import Refusal
from bridge.model.group import MAX_GANG, Group, Membership, Workload
from bridge.model.options import stated
from bridge.model.pod import Pod

__all__ = ["KINDS", "group", "membership", "suspension"]


def membership(pod: Pod, objects: Objects) -> Membership:
    """Never fails: a pod whose gang cannot be read stands alone, and `group` says why."""
    try:
        return Reading.of(pod, objects).membership
    except Refusal:
        return alone(pod)


def group(pod: Pod, objects: Objects) -> Group:
    """The gang of one of its pods. Raises `Refusal`."""
    reading = Reading.of(pod, objects)
    lineage, dialect, claim = reading.lineage, reading.dialect, reading.claim
    missing, declared = lineage.missing, None
    body: Json = {}
    if dialect and claim and dialect.kind:
        kind = dialect.kind
        if not objects.readable(kind):
            missing = f"the bridge is not allowed to read {kind.kind}s of {kind.group}"
        elif not (body := lineage.get(kind, claim.name) or {}):
            missing = f"{kind.kind} {claim.name:.253} of {kind.group} does not exist"
        else:
            with blaming(kind.kind, claim.name):
                declared = dialect.declared(lineage, claim, body)
    elif dialect and claim:
        declared = dialect.declared(lineage, claim, body)

    culprit = reading.owner.ref[1:3] if reading.owner else ("pod", pod.name)
    with blaming(*culprit):
        found = replace(sized(reading, declared), missing=missing)
        annotations, workload = _inherited(reading, declared, body), _workload(reading, found.minimum)
    if found.minimum > MAX_GANG:
        raise Refusal(f"the gang needs {found.minimum} pods, and the most is {MAX_GANG}")
    return replace(found, minimum=max(found.minimum, 1), annotations=annotations, workload=workload)


def suspension(kind: Kind, suspended: bool) -> Json:
    """The merge patch that suspends or resumes an owner that is `suspendable`."""
    *parents, field = OWNERS[kind].suspend
    patch: Json = {field: suspended}
    for parent in reversed(parents):
        patch = {parent: patch}
    return patch


def _inherited(reading: Reading, declared: Declared | None, body: Json) -> dict[str, str]:
    """An annotation of ours wins over another system's way to say the same, and a near one over a far one."""
    lineage = reading.lineage
    layers: list[Stated] = [options(lineage) for options in FOREIGN_OPTIONS]
    layers += (OWNERS[owner.kind].options(owner) for owner in reversed(reading.whole_owners))
    if declared:
        layers.append(declared.options)
    if lineage.pod.active_deadline:  # it is nearer than any of those
        layers = [{**layer, "time-limit": None} for layer in layers]
    for holder in (*(owner.body for owner in reversed(lineage.owners)), body):
        layers.append(stated(at(holder, "metadata", "annotations") or {}))
    merged = {names.PREFIX + name: str(value) for layer in layers for name, value in layer.items() if value}
    return {key: value for key, value in merged.items() if key not in (names.GANG, names.GANG_SIZE)}


def _workload(reading: Reading, minimum: int) -> Workload | None:
    lineage, shape = reading.lineage, reading.shape
    owners = [owner for owner in lineage.owners if not OWNERS[owner.kind].recurring]
    if not owners:
        return Workload(lineage.pod.owner) if lineage.pod.owner else None
    top = owners[-1]
    dialect = OWNERS[top.kind]
    whole = False
    if dialect.finite and shape and not shape.waves:
        whole = (reading.in_gang and shape.gang) or sum(role.size for role in shape.roles) <= minimum
    # A controller above it would set the field back.
    free = not lineage.beyond and not kueue.manages(lineage)
    suspended = bool(dialect.suspend and at(top.body, *dialect.suspend))
    return Workload(top.ref, whole, free and dialect.suspendable(top), suspended)
