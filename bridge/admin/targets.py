"""From what a person types to the gangs that it names."""

from collections.abc import Callable, Sequence

from bridge.admin.scope import Scope
from bridge.admin.snapshot import Standing
from bridge.model.elastic import family_of
from bridge.model.errors import Refusal
from bridge.scheduler.view import View

_SHORT_KINDS = {"po": "pod", "pg": "podgroup", "sts": "statefulset", "deploy": "deployment"}


class Target:
    """`JOBID`, `NAME`, `KIND/NAME`, or `NAMESPACE/KIND/NAME` as in a job's name."""

    def __init__(self, text: str, scope: Scope) -> None:
        self.text = text.strip()
        *outer, self.name = self.text.split("/", 2)
        if not self.name or not all(outer):
            raise Refusal(f"{text!r:.80} names nothing; give a pod, a gang such as job/train, or a job id")
        self.job_id = int(self.name) if not outer and self.name.isdecimal() and len(self.name) < 10 else None
        kind = outer[-1].lower().partition(".")[0] if outer else ""  # kubectl prints job.batch/train
        self.kind = _SHORT_KINDS.get(kind, kind)
        namespace = outer[0] if len(outer) == 2 else scope.namespace
        self.scope = Scope(namespace if self.job_id is None else None)

    def names(self, namespace: str, kind: str, name: str) -> bool:
        is_kind = self.kind in ("", kind.lower(), kind.lower() + "s")
        return name == self.name and is_kind and self.scope.covers(namespace, ())

    def not_found(self) -> Refusal:
        if self.job_id is not None:
            return Refusal(f"Slurm has no job {self.job_id}; see `sbridge queue -A`")
        return Refusal(f"no pod or gang {self.text:.300} is in {self.scope}; see `sbridge queue -A`")

    def ambiguous(self, choices: Sequence[str]) -> Refusal:
        return Refusal(f"{self.text} could be {' or '.join(sorted(choices)[:5])}; name one of them")


def find(view: View, standings: Sequence[Standing], target: Target) -> list[Standing]:
    """A job id means the same in every namespace. A name that fits two different things is refused."""
    if target.job_id is not None:
        return [standing for standing in standings if _has_job(view, standing, target.job_id)]
    meanings: dict[str, list[Standing]] = {}
    for standing in standings:
        for meaning in _meanings(standing, target.names):
            meanings.setdefault(meaning, []).append(standing)
    if len({tuple(standing.gang.key for standing in found) for found in meanings.values()}) > 1:
        raise target.ambiguous(list(meanings))
    return next(iter(meanings.values()), [])


def _has_job(view: View, standing: Standing, job_id: int) -> bool:
    shown, own = standing.decision.job, view.tracker.own.get(job_id)
    if shown and shown.id == job_id and job_id not in view.tracker.others:
        return True
    # A job that has ended says nothing of the gang's next one.
    return bool(own and own.state.alive and own.mark and own.mark.gang == standing.gang.key)


def _meanings(standing: Standing, names: Callable[[str, str, str], bool]) -> set[str]:
    gang = standing.gang
    candidates = [("pod", pod.name) for pod in standing.report.pods]
    candidates += (
        _kind_and_name(key) for key in (gang.key.name, family_of(gang.key).name, owner_in(gang.key.name))
    )
    if workload := gang.group.workload:
        candidates.append((workload.ref.kind.lower(), workload.ref.name))
    namespace = gang.key.namespace
    return {f"{namespace}/{kind}/{name}" for kind, name in candidates if names(namespace, kind, name)}


def owner_in(gang: str) -> str:
    """`job/train` of `job/train:74470`."""
    return gang.partition(":")[0]


def _kind_and_name(gang: str) -> tuple[str, str]:
    kind, _, name = gang.partition("/")
    return kind, name
