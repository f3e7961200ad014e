"""Slurm's replies, turned into the model."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from hostlist import expand_hostlist

from bridge.model.job import Allotment, Job, JobState
from bridge.model.marks import Record, Tag
from bridge.model.site import SlurmNode
from bridge.model.size import Size
from bridge.slurm import wire
from bridge.slurm.gres import parse_gres

_NO_VAL = 0xFFFFFFFE
_BASE_STATES = {state.value: state for state in JobState}
_LIVELINESS = {JobState.RUNNING: 3, JobState.PENDING: 2, JobState.SUSPENDED: 1}


def _state(words: Iterable[str]) -> JobState:
    """The base state; among the components of one job, the least lively."""
    states = (_BASE_STATES[word] for word in words if word in _BASE_STATES)
    return min(states, key=lambda state: _LIVELINESS.get(state, 0), default=JobState.UNKNOWN)


def states_of(reply: wire.States) -> dict[int, str]:
    states: dict[int, str] = {}
    components = []
    for entry in reply.jobs or ():
        number, _, offset = entry.job_id.partition("+")
        number, _, task = number.partition("_")  # an array task has its own id here, not the array's
        if not number.isdigit() or (task and not task.isdigit()):
            continue  # the tasks of an array that are not yet jobs
        if offset in ("", "0"):
            states[int(number)] = ",".join(entry.state)
        else:
            # Slurm prints the component's own id here, not its leader's.
            components.append((int(number) - int(offset), entry.state))
    for leader, state in components:
        if leader in states:
            words = [*states[leader].split(","), *state]
            flags = dict.fromkeys(word for word in words if word not in _BASE_STATES)
            states[leader] = ",".join([_state(words), *flags])
    return states


def _allotments(component: wire.Job) -> Iterator[Allotment]:
    nodes = component.job_resources and component.job_resources.nodes
    shares = nodes.allocation if nodes else []
    for share, detail in zip_longest(shares, component.gres_detail[: len(shares)]):
        gres, devices = parse_gres(detail or "")
        yield Allotment(share.name, Size(share.cpus.count, share.memory.allocated, gres), devices)


def _allocation(components: Sequence[wire.Job]) -> tuple[Allotment, ...]:
    by_node: dict[str, Allotment] = {}
    for component in components:
        for new in _allotments(component):
            if old := by_node.get(new.node):
                indexes = dict(old.devices)
                indexes |= {name: tuple(sorted(indexes.get(name, ()) + more)) for name, more in new.devices}
                new = Allotment(new.node, old.size + new.size, tuple(sorted(indexes.items())))
            by_node[new.node] = new
    return tuple(by_node.values())


def job_of(components: Sequence[wire.Job]) -> Job:
    """The leader comes first."""
    leader = components[0]
    words = [word for component in components for word in component.job_state]
    state = _state(words)
    waiting = next((c for c in components if c.state_reason not in ("", "None")), None)
    return Job(
        id=leader.job_id,
        state=state,
        submitted=leader.submit_time.value,
        name=leader.name,
        user=leader.user_name,
        uid=leader.user_id,
        gid=leader.group_id,
        account=leader.account,
        partition=leader.partition,
        qos=leader.qos,
        priority=leader.priority.value,
        tag=Tag.parse(leader.comment),
        record=Record.parse(leader.admin_comment),
        external="EXTERNAL_JOB" in leader.flags,
        configuring="CONFIGURING" in words,
        completing="COMPLETING" in words,
        preempted=state is JobState.PREEMPTED or any(c.preempt_time.value for c in components),
        restarts=leader.restart_cnt,
        reason=waiting.state_reason if waiting else "",
        detail=waiting.state_description if waiting else "",
        start=leader.start_time.value or None,
        end=leader.end_time.value or None,
        allocation=_allocation(components) if state is JobState.RUNNING else (),
        excluded=tuple(frozenset(expand_hostlist(c.excluded_nodes)) for c in components),
    )


def grouped(rows: Iterable[wire.Job]) -> dict[int, list[wire.Job]]:
    """The components of each job, in order, under the leader's id."""
    groups: dict[int, list[wire.Job]] = {}
    for row in sorted(rows, key=lambda row: row.het_job_offset.value):
        groups.setdefault(row.het_job_id.value or row.job_id, []).append(row)
    return groups


def accounted_job_of(row: wire.AccountedJob) -> Job:
    # Each run that was requeued leaves a row of its own, whose base state says PENDING.
    state = JobState.PREEMPTED if "REQUEUED" in row.state.current else _state(row.state.current)
    return Job(
        id=row.job_id,
        state=state,
        submitted=row.time.submission,
        name=row.name,
        user=row.user,
        account=row.account,
        partition=row.partition,
        qos=row.qos,
        tag=Tag.parse(row.comment.job),
        record=Record.parse(row.comment.administrator),
        preempted=state is JobState.PREEMPTED,
        restarts=row.restart_cnt,
        start=row.time.start if 0 < row.time.start < _NO_VAL else None,
        end=row.time.end or None,
    )


def node_of(row: wire.Node) -> SlurmNode:
    return SlurmNode(
        name=row.name,
        size=Size(row.effective_cpus, row.real_memory - row.specialized_memory, parse_gres(row.gres)[0]),
        used=Size(row.alloc_cpus, row.alloc_memory, parse_gres(row.gres_used)[0]),
        partitions=frozenset(row.partitions),
        states=frozenset(row.state),
        features=frozenset(row.features),
        reason=row.reason,
        comment=row.comment,
        address=row.address,
        threads_per_core=row.threads,
    )
