"""Time limits for recurring workloads, from how long their earlier runs took."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

from bridge.ledger.tenants import Tenants
from bridge.model.accounts import Run
from bridge.model.elastic import family_of
from bridge.model.job import JobState
from bridge.model.marks import Outcome

FEWEST_RUNS = 5
_LEARN_FROM = 3  # runs before the first suggestion that is scored
_RECENT = 50
_YEAR = 365 * 24 * 60  # minutes; Slurm's limit for a job that has none
# A counter or date, Kubernetes' random suffix (which has no vowels), or a hash or part of a UUID.
_GENERATED = re.compile(r"[-.](\d+|[bcdfghjklmnpqrstvwxz2456789]{5,10}|(?=[a-f]*\d)[0-9a-f]{4,})$")


class _Past(NamedTuple):
    end: int
    seconds: int
    timed_out: bool
    limit: int | None


def recurring_name(gang: str) -> str:
    """`job/nightly-29123456` and `job/nightly-29124896` are two runs of `job/nightly`."""
    stem = _GENERATED.sub("", gang)
    return gang if stem == gang else recurring_name(stem)


def suggest(seconds: Sequence[int], margin: float) -> int:
    """In minutes. A limit that is too short loses a run, so it starts from the longest."""
    return max(math.ceil(max(seconds[-_RECENT:]) * (1 + margin) / 60), 1)


class Advice:
    def __init__(self, tenants: Tenants, until: int, namespace: str | None = None) -> None:
        self._tenants, self._until, self._only = tenants, until, namespace
        self._history: defaultdict[tuple[str, str], list[_Past]] = defaultdict(list)

    def add(self, run: Run) -> None:
        job = run.job
        tag = self._tenants.tag_of(job)
        if not tag or run.waited is None or not job.end or job.end > self._until:
            return  # a batch job, or only a part of the run is in the period
        # Without libslurm, accounting shows a success as CANCELLED, and only the record tells.
        recorded = job.record and job.record.ending and job.record.ending.outcome
        timed_out = job.state is JobState.TIMEOUT
        namespace = self._tenants.namespace(tag)
        finished = job.state is JobState.COMPLETED or recorded is Outcome.COMPLETED
        if (finished or timed_out) and self._only in (None, namespace):
            past = _Past(job.end, run.seconds, timed_out, run.limit)
            self._history[namespace, recurring_name(family_of(tag.gang).name)].append(past)

    def report(self, margin: float) -> list[dict[str, Any]]:
        return [
            {"namespace": namespace, "workload": name, **_advice(sorted(runs, key=lambda r: r.end), margin)}
            for (namespace, name), runs in sorted(self._history.items())
            if sum(not run.timed_out for run in runs) >= FEWEST_RUNS
        ]


def _advice(runs: Sequence[_Past], margin: float) -> dict[str, Any]:
    seconds = [run.seconds for run in runs]  # one that timed out needed at least this
    # Each finished run is set against the suggestion made from those before it.
    trials = [
        (60 * suggest(seconds[max(index - _RECENT, 0) : index], margin), run.seconds)
        for index, run in enumerate(runs)
        if index >= _LEARN_FROM and not run.timed_out
    ]
    limit = runs[-1].limit
    return {
        "runs": len(runs),
        "timed_out": sum(run.timed_out for run in runs),
        "median_seconds": round(median(seconds)),
        "longest_seconds": max(seconds),
        "current_limit_minutes": limit if limit and limit < _YEAR else None,
        "suggested_limit_minutes": suggest(seconds, margin),
        "unseen_runs": len(trials),
        "unseen_cut_short": sum(took > allowed for allowed, took in trials),
        "unseen_median_error_seconds": round(median(abs(allowed - took) for allowed, took in trials)),
    }
