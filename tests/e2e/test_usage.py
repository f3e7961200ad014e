"""`sbridge usage` and `sbridge advise`, against `sacct`."""

import csv
import io
import json
import random
import time

import pytest

from tests.support import eventually, gang
from tests.support.history import DAY, SETTINGS, add_history, iso, past_job, sacct_hours, tag, usage_hours

LONG_AGO = int(time.time()) - 40 * DAY


@pytest.fixture
def sbridge(cluster, another_bridge):
    """Runs a verb with no service, and returns what it printed."""

    def run(*argv, **variables):
        done = another_bridge.cli(*argv, **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "-ojson" in argv else done.stdout

    return run


def between(since, until):
    return f"--since={iso(since)}", f"--until={iso(until)}"


def next_second():
    now = int(time.time())
    eventually(lambda: int(time.time()) > now)
    return int(time.time())


def test_totals_equal_sacct_for_pods_and_batch_jobs_that_run_requeue_and_pause(cluster, bridge, sbridge):
    began = next_second()
    queue = cluster.queue("gpu", "alice")
    cluster.create(gang("train", 2, queue, cpu=3, gpus=2))
    requeued, paused = (
        cluster.sbatch("sleep 99", "-p", "hybrid", "-c4", "--requeue", user="bob") for _ in "ab"
    )
    cluster.wait_for_phase("Running", "train", count=2)
    eventually(lambda: len(cluster.jobs("RUNNING")), 3)
    pods = cluster.job(cluster.job_id("train-0"))
    cluster.sbatch("sleep 99", "-p", "hybrid", f"--comment={pods.comment}", "-J", pods.name, user="bob")
    eventually(lambda: len(cluster.jobs("RUNNING")), 4)
    cluster.slurm("scontrol", "suspend", paused)
    middle = next_second()
    next_second()
    cluster.slurm("scontrol", "requeue", requeued)
    cluster.slurm("scontrol", "resume", paused)
    ended = next_second()
    eventually(lambda: cluster.sacct(paused)["State"], "RUNNING")
    eventually(lambda: cluster.sacct(requeued)["State"] != "RUNNING")

    for period in ((began, middle), (middle, ended)):
        report = sbridge("usage", "--by=account", "-ojson", *between(*period))
        assert usage_hours(report) == sacct_hours(cluster, *period) != {}
    rows = sbridge("usage", "--by=kind,user,namespace,queue", "-ojson", *between(middle, ended))["items"]
    assert [(r["kind"], r["user"], r["namespace"], r["queue"], r["jobs"], r["requeued"]) for r in rows] == [
        ("batch", "bob", None, None, 3, 1),  # the copied tag gained nothing
        ("pods", "alice", cluster.namespace, queue, 1, 0),
    ]
    row = cluster.sacct(pods.id)
    assert (row["User"], row["Account"], row["QOS"]) == ("alice", "phys", "normal")
    assert row["JobName"] == f"{cluster.namespace}/group/train"
    assert {f"{name}={pods.tres[name]}" for name in ("cpu", "gres/gpu")} <= set(row["AllocTRES"].split(","))


@pytest.mark.one_release
def test_a_long_history_with_a_burst_is_counted_once_and_cut_at_the_edges(cluster, sbridge):
    dice = random.Random(1)
    since, until = LONG_AGO, LONG_AGO + DAY

    def job(start, seconds):
        state = dice.choice(["COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "PREEMPTED", "REQUEUED"])
        who = dice.choice(["alice", "bob"])
        return past_job(
            start, seconds, state=state, user=who, cpus=dice.randint(1, 64), gpus=dice.randint(0, 2)
        )

    spread = [job(since + dice.randint(-DAY, 2 * DAY), dice.randint(1, DAY)) for _ in range(600)]
    on_edges = [job(edge + shift, 600) for edge in (since, until) for shift in (-601, -600, -599, -1, 0, 1)]
    burst = [job(since + DAY // 2 + n // 100, 5) for n in range(8000)]  # more than one reply may hold
    add_history(cluster, [*spread, *on_edges, *burst, job(since - 9 * DAY, 20 * DAY)])

    report = sbridge("usage", "--by=account", "-ojson", *between(since, until))

    assert usage_hours(report) == sacct_hours(cluster, since, until)


@pytest.mark.one_release
def test_tenants_prices_waits_and_csv(cluster, sbridge):
    queue = cluster.queue("gpu", "alice", namespaces=["team"])
    at = LONG_AGO + 60
    add_history(
        cluster,
        [
            past_job(at, 3600, cpus=4, gpus=2, waited=50, pods=tag("team", "job/a", "deleted")),
            past_job(at, 3600, waited=10, state="PREEMPTED", comment=tag("team", "job/a", queue)),
            past_job(at, 3600, pods=tag("team", "job/a", cluster="there")),
            past_job(at, 3600, name="=1+1", user="bob", comment=tag("team", "job/a", queue)),
            past_job(at, 3600, name="=1+1", comment=tag("victim", "job/a", queue)),
        ],
    )
    arguments = (
        "usage",
        "--by",
        "Namespace, workload",
        "--price=cpu=0.5,GPU=3",
        *between(LONG_AGO, at + DAY),
    )

    rows = csv.DictReader(io.StringIO(sbridge(*arguments, "-ocsv", **SETTINGS)))
    table = sbridge(*arguments, **SETTINGS).splitlines()

    keys = ("namespace", "workload", "pod_jobs", "cpu_hours", "mean_wait_seconds", "preempted", "cost")
    assert [[row[key] for key in keys] for row in rows] == [
        ["team", "job/a", "2", "5.0", "30", "1", "8.5"],
        ["there:team", "job/a", "1", "1.0", "0", "0", "0.5"],
        ["", "'=1+1", "0", "2.0", "0", "0", "1.0"],
    ]
    assert table[-1].split() == ["TOTAL", "-", "5", "3", "8.00", "2.00", "28.00", "12s", "1", "10.00"]


@pytest.mark.one_release
def test_accounting_that_is_down_is_an_error_and_not_an_empty_report(cluster, lab, another_bridge):
    lab.stop("slurmdbd")

    done = another_bridge.cli("usage", "--since=1h", SBRIDGE_SLURM_TIMEOUT=0.5)

    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("error: ") and done.stderr.count("\n") == 1


@pytest.mark.one_release
def test_advice_for_a_recurring_workload(cluster, sbridge):
    minutes = [40, 44, 42, 41, 80, 43]
    nightly = [
        past_job(
            LONG_AGO + night * DAY, 60 * took, pods=tag("team", f"job/nightly-{29000000 + 1440 * night}")
        )
        for night, took in enumerate(minutes)
    ]
    crashed = past_job(LONG_AGO, DAY, state="FAILED", pods=tag("team", "job/nightly-1"))
    rare = past_job(LONG_AGO, 60, pods=tag("team", "job/once"))
    add_history(cluster, [*nightly, crashed, rare, *(past_job(LONG_AGO + n, 60) for n in range(9))])

    _, *lines = sbridge("advise", *between(LONG_AGO, LONG_AGO + 7 * DAY), **SETTINGS).splitlines()

    assert [line.split() for line in lines] == [
        ["team", "job/nightly", "6", "42m", "80m", "10h", "1h40m", "1/3", "25m"]
    ]
