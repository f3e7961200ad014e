"""What has to change for the two sides' nodes to agree. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from bridge.model import names
from bridge.model.ending import DRAIN_PREFIX
from bridge.model.errors import Refusal
from bridge.model.node import Node
from bridge.model.pod import Pod
from bridge.model.site import Partition, Site, SlurmNode
from bridge.operator.nodes import fixes, registration
from bridge.operator.nodes.fixes import Fix, is_out, is_static_external

_SHOWN = ("DOWN", "DRAIN", "FAIL", "INVALID_REG", "MAINTENANCE", "NOT_RESPONDING")
_BUSY = ("ALLOCATED", "MIXED", "COMPLETING", "RESERVED")
_PREVENTION = "PreemptParameters=send_user_signal prevents this"


@dataclass(frozen=True)
class Survey:
    """Both sides at one moment."""

    cluster: str
    site: Site
    nodes: Collection[Node]
    pods: Collection[Pod]
    slurm_nodes: Mapping[str, SlurmNode]
    partitions: Mapping[str, Partition]
    now: float
    default_partition: str | None = None
    may_register: bool = True
    may_reconfigure: bool = True
    failures: Mapping[str, str] = field(default_factory=dict)  # why the last fix failed, by Slurm node


def taint_fixes(nodes: Iterable[Node]) -> list[Fix]:
    """The part of the plan that needs nothing from Slurm."""
    return [
        fixes.SetTaint(node.name, node.managed)
        for node in nodes
        if node.managed != any((t.key, t.effect) == (names.MANAGED, fixes.TAINT_EFFECT) for t in node.taints)
    ]


def plan(survey: Survey) -> list[Fix]:
    """Fixes for the same node are in the order in which to apply them."""
    planner = _Planner(survey)
    planned = [*taint_fixes(survey.nodes), *planner.slurm_fixes()]
    for node in survey.nodes:
        state = planner.state(node) if node.managed else None
        if state != node.annotations.get(fixes.STATE):
            planned.append(fixes.ShowState(node.name, state))
    return planned


class _Planner:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.overheads = registration.overheads(survey.pods)
        self.stuck = {
            pod.node for pod in survey.pods if pod.deadline and pod.deadline <= survey.now and not pod.stopped
        }
        self.notes: dict[str, list[str]] = defaultdict(list)  # by Slurm node
        # Other clusters' bridges may drain nodes in the same Slurm.
        self.reason_prefix = f"sbridge: Kubernetes cluster {survey.cluster}: "

    def slurm_fixes(self) -> Iterator[Fix]:
        claims: dict[str, list[Node]] = defaultdict(list)
        for node in self.survey.nodes:
            if node.managed:
                claims[node.slurm_name].append(node)
        stranded = []
        for name, nodes in claims.items():
            known = self.survey.slurm_nodes.get(name)
            try:
                if len(nodes) > 1:
                    raise Refusal(f"nodes {', '.join(sorted(n.name for n in nodes))} share one Slurm name")
                yield from self._keep(nodes[0], known) if known else self._register(nodes[0])
                if known and is_static_external(known) and "NOT_RESPONDING" in known.states:
                    self._check_reconfigure()
                    stranded.append(name)
            except Refusal as refusal:
                self.notes[name].append(str(refusal) if known else f"not registered: {refusal}")
        for name, known in self.survey.slurm_nodes.items():
            if name not in claims:
                yield from self._let_go(known)
        if stranded:
            yield fixes.Reconfigure(min(stranded))

    def state(self, node: Node) -> str | None:
        parts = list(self.notes.get(node.slurm_name, ()))
        known = self.survey.slurm_nodes.get(node.slurm_name)
        if known and (flags := "+".join(flag for flag in _SHOWN if flag in known.states)):
            parts.insert(0, f"{flags}: {known.reason[:500]}" if known.reason else flags)
        if failure := self.survey.failures.get(node.slurm_name):
            parts.append(failure)
        return "; ".join(parts) or None

    def _register(self, node: Node) -> Iterator[Fix]:
        if not self.survey.site.external_jobs:
            raise Refusal(
                f"Slurm {self.survey.site.release} has no external nodes; "
                "run slurmd on this node, or upgrade to Slurm 25.05 or later"
            )
        if not self.survey.may_register:
            raise Refusal("Slurm has no such node, and SBRIDGE_REGISTER_NODES is off")
        yield fixes.Register(
            node.slurm_name,
            self._describe(node),
            self._drain_reason(node),
            self._existing(node, registration.partitions_of(node)),
        )

    def _keep(self, node: Node, known: SlurmNode) -> Iterator[Fix]:
        registrar = registration.registered_by(known, self.survey.cluster)
        if registrar not in (None, self.survey.cluster):
            raise Refusal(f"the bridge of cluster {registrar} registered this name; set {names.SLURM_NAME}")
        yield from self._drain(node, known)
        if registrar:
            yield from self._update(node, known)
        elif known.external and not is_static_external(known) and "NOT_RESPONDING" in known.states:
            raise Refusal(f"whoever created it in Slurm must delete it and create it again; {_PREVENTION}")

    def _drain(self, node: Node, known: SlurmNode) -> Iterator[Fix]:
        reason = self._drain_reason(node)
        if not is_out(known):
            if reason:
                yield fixes.Drain(known.name, reason)
            return
        unstuck = known.reason.startswith(DRAIN_PREFIX) and node.ready and node.name not in self.stuck
        if "DRAIN" in known.states and (unstuck or self._drained_by_us(known)) and reason != known.reason:
            yield fixes.Drain(known.name, reason) if reason else fixes.Undrain(known.name)

    def _update(self, node: Node, known: SlurmNode) -> Iterator[Fix]:
        wanted, named = self._describe(node), registration.partitions_of(node)
        stranded = "NOT_RESPONDING" in known.states
        described, _, joined = known.comment.partition(registration.JOINED)
        if stranded or wanted.comment != described:
            # A new node would take jobs, so one that is out of service waits too.
            if not _is_busy(known) and not is_out(known) and not self._drain_reason(node):
                kind = fixes.Revive if stranded else fixes.Update
                partitions = self._existing(node, named or known.partitions)
                comment = wanted.comment + known.comment.removeprefix(described)
                yield kind(known.name, replace(wanted, comment=comment), partitions=partitions)
                return
            why = _PREVENTION if stranded else f"it now has {wanted.size}"
            self.notes[known.name].append(f"to be registered again once it is idle and in service; {why}")
        comment = known.comment
        if not named and not known.partitions:  # a NodeSet may have placed it
            default = joined if joined in self.survey.partitions else self.survey.default_partition
            if not default:
                raise Refusal(f"it is in no partition; set {registration.PARTITION}")
            named = frozenset([default])
            comment = (described or wanted.comment) + registration.JOINED + default
        if missing := self._existing(node, named) - known.partitions:
            yield fixes.Join(known.name, replace(wanted, comment=comment), partitions=missing)

    def _let_go(self, known: SlurmNode) -> Iterator[Fix]:
        """A Slurm node that no managed node stands for."""
        if registration.registered_by(known, self.survey.cluster) != self.survey.cluster:
            if self._drained_by_us(known):
                yield fixes.Undrain(known.name)
        elif not _is_busy(known):
            yield fixes.Remove(known.name)
        elif not is_out(known):
            yield fixes.Drain(known.name, self.reason_prefix + "the node is being removed")

    def _check_reconfigure(self) -> None:
        closed = sorted(name for name, partition in self.survey.partitions.items() if not partition.up)
        if closed or not self.survey.may_reconfigure:
            why = f"that could open partition {closed[0]}" if closed else "SBRIDGE_RECONFIGURE_SLURM is off"
            raise Refusal(f"run scontrol reconfigure (the bridge does not, as {why}); {_PREVENTION}")

    def _describe(self, node: Node) -> SlurmNode:
        return registration.describe(node, self.overheads.get(node.name, {}), self.survey.cluster)

    def _existing(self, node: Node, partitions: frozenset[str]) -> frozenset[str]:
        missing = {name for name in partitions if name not in self.survey.partitions}
        self.notes[node.slurm_name] += [f"Slurm has no partition {name}" for name in sorted(missing)]
        return partitions - missing

    def _drain_reason(self, node: Node) -> str | None:
        if node.cordoned or not node.ready:
            return self.reason_prefix + ("the node is cordoned" if node.cordoned else "the node is not Ready")
        return None

    def _drained_by_us(self, known: SlurmNode) -> bool:
        return "DRAIN" in known.states and known.reason.startswith(self.reason_prefix)


def _is_busy(known: SlurmNode) -> bool:
    return bool(known.used.cpus) or not known.states.isdisjoint(_BUSY)
