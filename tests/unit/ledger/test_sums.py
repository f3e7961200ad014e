"""Sums and advice, on runs made up for the purpose."""

import pytest

from bridge.ledger.advice import Advice, recurring_name
from bridge.ledger.gpu_metrics import GpuHours
from bridge.ledger.tenants import Tenants
from bridge.ledger.usage import Usage
from bridge.model.accounts import Run
from bridge.model.job import Job, JobState
from bridge.model.marks import Ending, GangKey, Outcome, Record, Tag

TENANTS = Tenants("here", {})
UNTIL = 10**6


def run(namespace="a", *, user="alice", seconds=3600, state=JobState.COMPLETED, end=1, ending=None, waited=0):
    record = Record(Tag("here", "q", GangKey(namespace, "job/x"), 1, "", ""), ending=ending)
    job = Job(1, state, 0, user=user, record=record, end=end)
    return Run(job, state, seconds, {"cpu": 1, "gres/gpu:a100": 2}, waited)


def advice_on(runs):
    advice = Advice(TENANTS, UNTIL)
    for each in runs:
        advice.add(each)
    return advice.report(margin=0)


def test_used_gpu_hours_are_left_blank_where_a_namespace_spans_rows():
    usage = Usage(["user"], TENANTS, UNTIL)
    for each in (run("a"), run("a", user="bob"), run("b", user="carol"), run("c", user="dave")):
        usage.add(each)

    rows, total = usage.report({}, {"a": GpuHours(4, 1), "b": GpuHours(2, 0.5), "stranger": GpuHours(9, 9)})

    assert [row["used_gpu_hours"] for row in rows] == [None, None, 0.5, None]
    assert (total["gpu_hours"], total["measured_gpu_hours"], total["used_gpu_hours"]) == (8, 6, 1.5)


@pytest.mark.parametrize(
    ("gang", "name"),
    [
        ("job/nightly-29123456", "job/nightly"),
        ("pod/etl-29123456-x7k2p", "pod/etl"),
        ("job/report-2027-01-02", "job/report"),
        ("job/run-3f2a9c1e-77aa-4b1c-9e0d-5a6b7c8d9e0f", "job/run"),
        ("job/train-resnet50", "job/train-resnet50"),
        ("job/web-facade", "job/web-facade"),
    ],
)
def test_generated_suffixes_do_not_make_a_new_workload(gang, name):
    assert recurring_name(gang) == name


def test_a_suggestion_is_scored_only_on_later_runs():
    growing = [run(seconds=600 * n, end=n) for n in range(1, 7)]

    (row,) = advice_on(reversed(growing))

    assert (row["unseen_runs"], row["unseen_cut_short"], row["unseen_median_error_seconds"]) == (3, 3, 600)
    assert row["suggested_limit_minutes"] == 60


def test_only_whole_finished_runs_count_and_a_timeout_is_a_lower_bound():
    cancelled = {"state": JobState.CANCELLED}
    finished = [run(seconds=60, end=n, ending=Ending(Outcome.COMPLETED), **cancelled) for n in range(1, 6)]
    ignored = [run(**cancelled), run(waited=None), run(end=UNTIL + 1)]

    (row,) = advice_on([*finished, *ignored, run(seconds=300, end=9, state=JobState.TIMEOUT)])

    assert (row["runs"], row["timed_out"], row["suggested_limit_minutes"]) == (6, 1, 5)
    assert advice_on([*finished[:4], *ignored]) == []
