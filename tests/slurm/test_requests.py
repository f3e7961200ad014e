import time
from dataclasses import replace

import pytest

from bridge.model.errors import Refusal
from bridge.model.job import JobState, Sharing
from bridge.model.marks import Record
from tests.slurm.jobs import CANCELLED, TAG, external, gone, job_when, part, placeholder, running, sizes, soon

HOSTILE = "x; touch /tmp/owned $(id) `id` 'é\" released=1"


async def test_a_job_is_the_users_own_and_carries_its_marks(slurm, cluster):
    job = await running(slurm, placeholder(name=HOSTILE, qos="low", time_limit=90, nice=7))

    assert (job.name, job.user, job.account, job.qos) == (HOSTILE, "alice", "phys", "low")
    assert (job.tag, job.record, job.external) == (TAG, Record(TAG), False)
    assert job.end - job.start == 90 * 60
    shown = cluster.show("job", job.id)
    assert (shown["UserId"], shown["GroupId"]) == (f"alice({job.uid})", f"alice({job.gid})")
    assert (shown["Nice"], shown["Requeue"], shown["StdOut"]) == ("7", "0", "/dev/null")
    assert (await slurm.states())[job.id] == "RUNNING"
    assert job in await slurm.jobs()

    await slurm.write_record(job, Record(TAG, done=5))
    assert (await slurm.job(job.id)).record.done == 5


async def test_requests_are_packed_and_allocations_are_read_for_each_node(slurm):
    cases = [
        (part(12, 2, 1000, gpus=1), Sharing.SHARED, [(16, 8000, 8), (8, 4000, 4)]),
        (part(40, 2, 100), Sharing.SHARED, [(64, 3200, 0), (16, 800, 0)]),
        (part(2, 2, 1001, gpus=2, max_per_node=1), Sharing.SHARED, [(2, 1001, 2)] * 2),
        (part(3, 2, 100, gpus=1, max_per_node=2), Sharing.SHARED, [(4, 200, 2)] * 2),
        # Memory per CPU would come to 64 times this on a whole node, and to twice this on a core.
        (part(1, 1, 30000, gpus=1), Sharing.PODS_ONLY, [(64, 30000, 8)]),
        (part(2, 1, 300000), Sharing.SHARED, [(2, 300000, 0)] * 2),
        (part(1, 2, 0), Sharing.SHARED, [(2, 1, 0)]),
    ]
    for wanted, sharing, expected in cases:
        job = await running(slurm, placeholder(wanted, partition="hybrid", sharing=sharing))
        assert sorted(sizes(job), reverse=True) == expected, wanted
        assert [share.node for share in job.allocation] == ["hyb1", "hyb2"][: len(expected)]
        for share in job.allocation:
            assert len(dict(share.devices).get("gpu", ())) == share.size.gpus
        await slurm.release(job, CANCELLED)
        await gone(slurm, job)


async def test_wrong_requests_are_refused_in_slurms_words(slurm, cluster):
    cases = [
        (placeholder(account="bio"), "Invalid account"),
        (placeholder(user="nobody-here", account=""), "Invalid account|know the user|resolve user"),
        (placeholder(qos="gold"), "Invalid qos"),
        (placeholder(partition="moon"), "Invalid partition"),
        (placeholder(reservation="none"), "reservation is invalid"),
        (placeholder(constraint="quantum"), "Invalid feature"),
        (placeholder(licenses="matlab:1"), "Invalid license"),
        (placeholder(part(cpus=3)), "not available|CPU count"),
        (placeholder(part(gpus=1)), "not available"),
        (placeholder(part(excluded=["atlantis"])), "Invalid node name"),
        (placeholder(nice=-5), "nice"),
    ]
    for request, words in cases:
        with pytest.raises(Refusal, match=words):
            await slurm.submit(request)
    assert cluster.active_jobs() == []


async def test_exclusions_of_a_waiting_job_can_be_replaced(slurm):
    await running(slurm, placeholder(part(cpus=2, excluded=["node2"])))
    job_id = await slurm.submit(placeholder(part(excluded=["node2", "hyb1"])))
    job = await job_when(slurm, job_id, lambda job: job.reason)
    assert (job.state, job.allocation) == (JobState.PENDING, ())
    assert job.excluded == (frozenset({"node2", "hyb1"}),)

    await slurm.exclude(job, [frozenset()])
    job = await job_when(slurm, job_id, lambda job: job.allocation)
    assert (job.allocation[0].node, job.excluded) == ("node2", (frozenset(),))
    with pytest.raises(Refusal, match="no longer pending"):
        await slurm.exclude(job, [frozenset({"node1"})])


async def test_states_are_the_same_object_until_they_change(slurm, cluster):
    task = cluster.sbatch("sleep 100", "--array=7", "--output=/dev/null")
    await job_when(slurm, task, lambda job: job.allocation)
    before = await slurm.states()
    assert before[task] == "RUNNING"
    assert await slurm.states() is before

    held = cluster.sbatch("true", "--hold")
    assert (await slurm.states())[held] == "PENDING"
    assert held not in before
    assert (await slurm.job(held)).reason == "JobHeldUser"
    assert await slurm.job(held + 1000) is None


async def test_a_requeue_changes_the_submit_time_and_accounting_keeps_both_runs(rest, cluster):
    first = await job_when(rest, cluster.sbatch("sleep 100", "--requeue"), lambda job: job.allocation)
    await soon(lambda: time.time() > first.submitted + 1)
    cluster.slurm("scontrol", "requeuehold", first.id)

    job = await job_when(rest, first.id, lambda job: job.submitted > first.submitted)
    assert (job.state, job.restarts, job.allocation) == (JobState.PENDING, 1, ())
    await soon(lambda: cluster.sacct(job.id)["State"], "PENDING")
    runs = {run.submitted: run.state for run in await rest.accounted(job.id)}
    assert runs == {first.submitted: JobState.PREEMPTED, job.submitted: JobState.PENDING}


async def test_a_name_that_is_not_utf8_hides_no_job(slurm, cluster):
    script = r"sbatch --parsable --hold --job-name=$(printf 'caf\351') --wrap=true"
    job_id = int(cluster.slurm("sh", "-c", script, user="alice"))
    try:
        assert (await slurm.job(job_id)).user == "alice"
        assert job_id in [job.id for job in await slurm.jobs()]
    finally:
        cluster.slurm("scontrol", "update", f"job={job_id}", "name=cafe")


@pytest.mark.external
async def test_allocate_starts_a_job_at_once_or_not_at_all(rest, cluster):
    everything = external(part(32, gpus=1))
    job = await rest.job(await rest.allocate(everything))
    assert (job.state, job.external, job.user, job.tag) == (JobState.RUNNING, True, "alice", TAG)
    assert [(share.node, share.size.gpus) for share in job.allocation] == [
        (f"sim{i}", 8) for i in range(1, 5)
    ]

    assert await rest.allocate(everything) is None
    assert await rest.allocate(placeholder()) is None
    with pytest.raises(Refusal, match="Invalid qos"):
        await rest.allocate(replace(everything, qos="gold"))
    assert [active.id for active in cluster.active_jobs()] == [job.id]


@pytest.mark.external
async def test_the_remaining_options_reach_slurm(client, cluster, lab):
    lab.add_slurm_conf("Licenses=matlab:2", "MCSPlugin=mcs/label", "MCSParameters=ondemand,ondemandselect")
    cluster.slurm("scontrol", "update", "node=sim3", "AvailableFeatures=fast", "ActiveFeatures=fast")
    reservation = ["reservation=mine", "users=alice", "nodes=sim[2-3]", "starttime=now", "duration=60"]
    cluster.slurm("scontrol", "create", *reservation)
    options = {"reservation": "mine", "constraint": "fast", "licenses": "matlab:1", "wckey": "grant"}
    request = external(sharing=Sharing.PODS_ONLY, switches=1, switch_wait=60, **options)

    job = await running(client(slurm_mcs_label="pods"), request)

    assert ([share.node for share in job.allocation], sizes(job)) == (["sim3"], [(1, 100, 0)])
    shown = cluster.show("job", job.id)
    assert (shown["MCS_label"], shown["Reservation"], shown["Licenses"]) == ("pods", "mine", "matlab:1")
    assert shown["Switches"] == "1@00:01:00"
