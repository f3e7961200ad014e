"""How many members a gang needs, from its group and its owner together."""

from dataclasses import replace

from bridge.kube.demands import demand_of
from bridge.kube.dialects.base import Declared, Role, Shape
from bridge.kube.dialects.lineage import Lineage, at
from bridge.kube.dialects.reading import Reading, claim_of
from bridge.kube.dialects.registry import OWNERS
from bridge.model import names
from bridge.model.group import Group, Stage
from bridge.model.pod import Pod


def sized(reading: Reading, declared: Declared | None) -> Group:
    if reading.claim and not declared:  # Volcano deletes the group of a Job that has finished
        known = reading.shape or Shape((), gang=False)
        return Group(succeeded=known.gang and _succeeded(reading), deciding=_deciding(known))
    if not reading.in_gang:
        return Group(succeeded=_succeeded(reading))
    shape, owner = reading.shape, reading.owner
    if not (shape and owner):
        assert declared
        return Group(declared.minimum, declared.role_minimums)

    roles = _fellows(reading, shape)
    ended = OWNERS[owner.kind].done(reading.lineage, owner)
    done = {role.name: min(ended.get(role.name, 0), role.size) for role in roles}
    minimum, role_minimums = _minimums(shape, roles, declared)

    stages = []
    room = minimum - sum(role.minimum for role in roles if not role.later)
    for role in roles:
        if role.later and (size := min(role.minimum, room)) > 0:
            room -= size
            spec = at(role.template, "spec")
            demand = demand_of(spec, reading.lineage.pod.namespace) if spec else None
            if size > done[role.name]:
                stages.append(Stage(role.name, size, demand))
    return Group(
        minimum,
        {name: left for name, least in role_minimums.items() if (left := least - done.get(name, 0)) > 0},
        tuple(stages),
        min(sum(done.values()), minimum),
        # A larger group has other owners too, which may still be at work.
        succeeded=minimum <= sum(role.size for role in roles) and _succeeded(reading),
        deciding=_deciding(shape),
    )


def _succeeded(reading: Reading) -> bool:
    return any(OWNERS[owner.kind].succeeded(owner) for owner in reading.whole_owners)


def _deciding(shape: Shape) -> dict[str, int]:
    return {role.name: role.size for role in shape.roles if role.deciding and role.size}


def _minimums(shape: Shape, roles: list[Role], declared: Declared | None) -> tuple[int, dict[str, int]]:
    size, needed = sum(role.size for role in roles), sum(role.minimum for role in roles)
    staged = any(role.later for role in roles)
    if staged and shape.gang:
        # Operators lower a group's minimum to get past their stages. Here that would split the gang.
        minimum = max(needed, declared.minimum if declared else 0)
    elif declared:
        minimum = declared.minimum
    else:
        minimum = min(shape.least or needed, size)
    if shape.part:
        minimum = min(minimum, size)  # the group may count the other parts too

    if declared and declared.role_minimums and not staged and not shape.part:
        return minimum, dict(declared.role_minimums)
    # Where any pods would not do: the spare ones of one role must not stand in for another's.
    by_role = not declared and (shape.elastic or needed < size) and needed <= minimum
    return minimum, {role.name: role.minimum for role in roles if by_role and not role.later}


def _fellows(reading: Reading, shape: Shape) -> list[Role]:
    """The roles that join the pod's gang. Another may be left to another scheduler, or name another group."""
    roles = [role for role in shape.roles if role.size]
    own = next((role for role in shape.roles if role.name == shape.role), None)
    if own and len(roles) > 1:
        destination = _destination(reading.lineage, own)
        # An operator that adds the group to its pods does so for all of them, and sets their scheduler.
        if destination[0] or not reading.claim:
            roles = [role for role in roles if _destination(reading.lineage, role) == destination]
    if roles and all(role.later for role in roles):
        roles[0] = roles[0]._replace(later=False)
    return roles


def _destination(lineage: Lineage, role: Role) -> tuple[tuple[str, str] | None, bool]:
    """The group that a role's template names, and whether it takes its pods from the default scheduler."""
    spec = at(role.template, "spec") or {}
    pod = Pod(
        lineage.pod.namespace,
        name="",
        uid="",
        labels=at(role.template, "metadata", "labels") or {},
        annotations=at(role.template, "metadata", "annotations") or {},
        group_ref=spec.get("schedulingGroup") or spec.get("workloadRef"),
    )
    _, claim = claim_of(replace(lineage, pod=pod))
    taken = names.QUEUE in pod.annotations or spec.get("schedulerName") not in (None, "", "default-scheduler")
    return (claim.name, claim.subgroup) if claim else None, taken
