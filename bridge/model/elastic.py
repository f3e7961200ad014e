"""Members beyond a running gang's seats each become a gang of one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bridge.model.attempt import attempts_of, current_of
from bridge.model.gang import Contract, Gang, Member
from bridge.model.group import Group
from bridge.model.job import Job, JobState
from bridge.model.marks import GangKey
from bridge.model.placement import spare
from bridge.model.resources import charge
from bridge.model.room import Room
from bridge.model.seats import seat_for

_SEPARATOR = "+"


def family_of(gang: GangKey) -> GangKey:
    """The gang that was declared, of which `gang` may be an elastic member."""
    return GangKey(gang.namespace, gang.name.partition(_SEPARATOR)[0])


def split(family: Gang, jobs: Sequence[tuple[GangKey, Job]], room: Room) -> list[tuple[Gang, list[Job]]]:
    """The declared gang first, then its elastic members, each with its jobs."""
    jobs_of: defaultdict[GangKey, list[Job]] = defaultdict(list)
    for key, job in jobs:
        jobs_of[key].append(job)
    members_of: defaultdict[GangKey, list[Member]] = defaultdict(list)
    for member in family.members:
        stamp = member.pod.stamp
        members_of[GangKey(family.key.namespace, stamp.gang) if stamp else family.key].append(member)

    core = (
        family if members_of.keys() <= {family.key} else replace(family, members=(*members_of[family.key],))
    )
    members_of.pop(family.key, None)
    core_jobs = jobs_of.pop(family.key, [])
    if surplus := _surplus(core, core_jobs, room):
        for member in surplus:
            members_of[family.key._replace(name=family.key.name + _SEPARATOR + member.pod.name)].append(
                member
            )
        uids = {member.pod.uid for member in surplus}
        core = replace(core, members=tuple(m for m in core.members if m.pod.uid not in uids))
    if members_of:
        core = replace(
            core, elastic=tuple(m for members in members_of.values() for m in members if m.pod.node)
        )

    workload = family.group.workload and replace(family.group.workload, whole=False)
    alone = Group(workload=workload, succeeded=family.group.succeeded, missing=family.group.missing)
    return [
        (core, core_jobs),
        *(
            (replace(family, key=key, members=tuple(members_of[key]), group=alone), jobs_of[key])
            for key in dict.fromkeys([*members_of, *jobs_of])
        ),
    ]


def _surplus(gang: Gang, jobs: Sequence[Job], room: Room) -> list[Member]:
    """The waiting members for which the gang's running job has no seat."""
    if not jobs or not (waiting := gang.waiting):
        return []
    attempt = current_of(attempts_of(gang, jobs, room)[0])
    if not attempt or attempt.over or not attempt.goes_on(len(waiting)):
        return []
    vacant = attempt.record.tag.members - len(attempt.live)
    if attempt.job.state is JobState.UNKNOWN:
        return []  # its seats are unknown too, and these may be replacements
    if not isinstance(gang.contract, Contract):
        return waiting[max(vacant, 0) :]
    if attempt.job.user not in (gang.contract.grant.user, ""):  # empty if slurmrestd's host lacks the user
        return waiting
    taken = ((room.slurm_name(pod.node or ""), charge(pod.demand.requests)) for pod in attempt.live)
    left = spare(attempt.job, taken)
    surplus = []
    for member in waiting:
        size = seat_for(member, gang.contract).size
        if vacant > 0 and (node := next((node for node in left if left[node].holds(size)), None)):
            left[node] -= size
            vacant -= 1
        else:
            surplus.append(member)
    return surplus
