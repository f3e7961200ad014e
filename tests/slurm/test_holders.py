import asyncio
import os
import shlex

import pytest

from bridge.lab.daemons import SLURM_ROOT
from bridge.model.job import JobState
from bridge.model.marks import Record
from tests.slurm.jobs import (
    CANCELLED,
    COMPLETED,
    FAILED,
    TAG,
    external,
    gone,
    job_when,
    outcome,
    part,
    placeholder,
    running,
    soon,
)
from tests.support import consistently

OUTCOMES = {COMPLETED: ("COMPLETED", "0:0"), FAILED: ("FAILED", "3:0"), CANCELLED: ("CANCELLED", "0:0")}
BOTH_NODES = part(2, cpus=2)


async def occupied(cluster, job):
    """Wait until the placeholder's process on each node is ready for a signal."""
    probe = """scontrol listpids $0 | awk '$3 ~ /^[0-9]+$/ {system("grep SigIgn /proc/" $1 "/status")}'"""
    for offset, _ in enumerate(job.excluded):
        for node in cluster.job(job.id + offset).nodes:

            def ignores_term(node=node, job_id=job.id + offset):
                masks = cluster.slurm("sh", "-c", probe, job_id, node=node, check=False).stdout.split()[1::2]
                return any(int(mask, 16) & 1 << 14 for mask in masks)

            await soon(ignores_term, timeout=8)


def cpu_nodes(cluster):
    return [state for name, state in cluster.node_states().items() if name.startswith("node")]


async def test_placeholders_end_as_told_even_before_their_script_runs(slurm, cluster):
    # carol has no home directory, and these nodes have two threads a core.
    requests = [placeholder(part(n, max_per_node=1), partition="hybrid", user="carol") for n in (1, 2, 2)]

    async def run(request, ending):
        job = await running(slurm, request)
        await slurm.release(job, ending)
        await slurm.release(await gone(slurm, job), FAILED)
        assert await outcome(cluster, job) == OUTCOMES[ending]
        [row] = await slurm.accounted(job.id)
        assert (row.state, row.submitted, row.tag) == (OUTCOMES[ending][0], job.submitted, TAG)

    await asyncio.gather(*map(run, requests, OUTCOMES))
    assert await slurm.accounted(10_000_000) == []


async def test_a_waiting_or_suspended_job_is_cancelled(slurm, cluster):
    first = await running(slurm, placeholder(BOTH_NODES))
    second = await slurm.job(await slurm.submit(placeholder(BOTH_NODES)))
    await slurm.release(second, COMPLETED)
    assert (await gone(slurm, second)).state is JobState.CANCELLED

    await occupied(cluster, first)
    cluster.slurm("scontrol", "suspend", first.id)
    assert (await slurm.job(first.id)).state is JobState.SUSPENDED
    await slurm.release(first, CANCELLED)
    assert (await gone(slurm, first)).state is JobState.CANCELLED


async def test_a_preempted_placeholder_keeps_both_nodes_until_it_is_released(slurm, cluster):
    cluster.slurm("scontrol", "update", "node=node1", "comment=rack 4")
    cluster.undo.callback(cluster.slurm, "scontrol", "update", "node=node1", "comment=")
    job = await running(slurm, placeholder(BOTH_NODES, qos="low"))
    await occupied(cluster, job)
    successor = cluster.sbatch("true", "--qos=high", "--output=/dev/null")

    job = await job_when(slurm, job.id, lambda job: job.completing)
    assert (job.state, job.preempted) == (JobState.PREEMPTED, True)
    assert (await slurm.states())[job.id] == "PREEMPTED,COMPLETING"
    await slurm.write_record(job, Record(TAG, released=True))  # too late: Slurm takes no update
    consistently(lambda: (cpu_nodes(cluster), cluster.job(successor).state), (["completing"] * 2, "PENDING"))

    await slurm.release(job, CANCELLED)
    await soon(lambda: cluster.job(successor).state, "COMPLETED", timeout=15)  # less than KillWait
    assert (await outcome(cluster, job))[0] == "PREEMPTED"
    await soon(lambda: cluster.show("node", "node1")["Comment"], "rack 4")


async def test_a_placeholder_that_an_admin_requeues_keeps_its_nodes_until_it_is_released(slurm, cluster):
    job = await running(slurm, placeholder(BOTH_NODES))
    await occupied(cluster, job)
    cluster.slurm("scontrol", "update", f"job={job.id}", "requeue=1")
    cluster.slurm("scontrol", "requeue", job.id)
    consistently(lambda: cpu_nodes(cluster), ["completing"] * 2, seconds=0.5)
    job = await slurm.job(job.id)
    assert (job.state, job.completing, job.restarts) == (JobState.PENDING, True, 1)

    await slurm.release(job, CANCELLED)
    assert (await gone(slurm, job)).state is JobState.CANCELLED


async def test_a_placeholder_outlasts_the_start_of_its_grace_time(slurm, cluster):
    job = await running(slurm, placeholder(BOTH_NODES, qos="polite"))
    await occupied(cluster, job)
    cluster.sbatch("true", "--qos=high", "--output=/dev/null")

    job = await job_when(slurm, job.id, lambda job: job.preempted)
    assert job.state is JobState.RUNNING
    assert job.end - job.start < 60
    consistently(lambda: cluster.slurm("squeue", "-h", "-s", "-j", job.id, "-o", "%j").count("hold"), 1)

    await slurm.release(job, CANCELLED)
    assert (await gone(slurm, job)).end < job.end
    assert (await outcome(cluster, job))[0] == "PREEMPTED"


async def test_a_heterogeneous_placeholder_is_one_job_and_holds_every_node(rest, cluster):
    job = await running(rest, placeholder(part(cpus=2, excluded=["node1"]), part(memory=50)))
    assert [(share.node, share.size.cpus) for share in job.allocation] == [("node2", 2), ("node1", 1)]
    assert job.excluded == (frozenset({"node1"}), frozenset())
    assert job in await rest.jobs()
    await occupied(cluster, job)

    cluster.slurm("scancel", job.id)
    consistently(lambda: cpu_nodes(cluster), ["completing"] * 2)
    states = await rest.states()
    assert (states[job.id], job.id + 1 in states) == ("CANCELLED,COMPLETING", False)

    await rest.release(job, CANCELLED)
    await gone(rest, job)


async def test_placeholders_work_with_contained_prologs(rest, cluster, lab):
    lab.add_slurm_conf("PrologFlags=Contain", restart=True)
    job = await running(rest, placeholder(BOTH_NODES))
    await occupied(cluster, job)
    await rest.release(job, FAILED)
    await gone(rest, job)
    assert await outcome(cluster, job) == OUTCOMES[FAILED]


@pytest.mark.external
async def test_external_jobs_end_as_told(rest, cluster):
    assert await rest.outcome_problem() is None
    jobs = {ending: await running(rest, external()) for ending in OUTCOMES}
    for ending, job in jobs.items():
        await rest.release(job, ending)
        await rest.release(job, COMPLETED)
    assert {ending: await outcome(cluster, job) for ending, job in jobs.items()} == OUTCOMES


@pytest.mark.external
async def test_a_heterogeneous_external_job_ends_whole(rest, cluster):
    blocker = await running(rest, external(part(4, gpus=8)))
    job = await rest.job(await rest.submit(external(part(2, gpus=8), part(gpus=1))))
    await rest.exclude(job, [frozenset({"sim1"}), frozenset({"sim2", "sim3"})])
    assert (await rest.job(job.id)).excluded == (frozenset({"sim1"}), frozenset({"sim2", "sim3"}))
    await rest.release(blocker, COMPLETED)

    job = await job_when(rest, job.id, lambda job: job.allocation)
    assert [share.size.gpus for share in job.allocation] == [8, 8, 1]
    await rest.release(job, FAILED)
    assert [cluster.job(job.id + offset).state for offset in (0, 1)] == ["FAILED"] * 2


@pytest.mark.external
async def test_an_external_job_released_in_its_grace_time_stays_preempted(rest, cluster, lab):
    lab.add_slurm_conf("PreemptParameters=send_user_signal")
    job = await running(rest, external(part(4, gpus=8), qos="polite"))
    successor = await rest.submit(external(part(gpus=1), qos="high"))

    await rest.release(await job_when(rest, job.id, lambda job: job.preempted), CANCELLED)

    await job_when(rest, successor, lambda job: job.state is JobState.RUNNING)
    assert (await outcome(cluster, job))[0] == "PREEMPTED"


@pytest.mark.external
async def test_libslurm_needs_no_slurm_conf_and_no_munge(client, cluster, lab):
    hide = f'for d in etc/slurm run/munge; do mount -t tmpfs none {SLURM_ROOT}/$d; done; exec "$@"'
    bare = [
        *lab.sandbox.enter,
        "unshare",
        "--mount",
        "sh",
        "-ec",
        hide,
        "-",
        "chroot",
        str(SLURM_ROOT),
        "python3",
    ]
    slurm = client(slurm_helper_python=shlex.join(bare))
    job = await running(slurm, external())
    await slurm.release(job, FAILED)
    assert await outcome(cluster, job) == OUTCOMES[FAILED]


@pytest.mark.external
async def test_without_libslurm_the_exit_code_goes_to_accounting(client, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("bridge.slurm.libslurm.RETRY_AFTER", 0.1)
    python = tmp_path / "python"
    slurm = client(slurm_helper_python=str(python))
    assert f"cannot start {python}" in await slurm.outcome_problem()
    job = await running(slurm, external())

    await slurm.release(job, FAILED)

    await soon(lambda: cluster.sacct(job.id)["DerivedExitCode"], "3:0")
    assert await outcome(cluster, job) == OUTCOMES[CANCELLED]

    python.symlink_to(os.environ["SBRIDGE_SLURM_HELPER_PYTHON"])
    async with asyncio.timeout(10):
        while await slurm.outcome_problem():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
