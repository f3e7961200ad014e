"""The fence, the notifier and job_submit.lua, installed in real Slurm."""

import re

import pytest

from tests.support.objects import pod
from tests.support.spod import install
from tests.support.waiting import consistently, eventually

ON_HYB1 = {"kubernetes.io/hostname": "hyb1"}
BATCH = ("--partition=hybrid", "--nodelist=hyb1")


@pytest.fixture
def hooks(lab, cluster, bridge):
    """Installs the script under these keys of slurm.conf. Returns a function that writes its settings."""

    def configure(**settings):
        lines = [f"{name} = {value}" for name, value in settings.items()]
        text = "\r\n".join([f"\ufeffSBRIDGE_URL=http://{bridge.listen}/", *lines, ""])
        lab.put("/etc/slurm/sbridge.conf", text)

    def add(*keys):
        script = install(lab, "sbridge-hook", "/usr/local/sbin")
        configure()
        lab.add_slurm_conf(
            *(f"{key}={script}" for key in keys), "KillWait=1", "PrologFlags=Alloc", restart=True
        )
        eventually(lambda: cluster.node_states()["hyb1"], "idle")
        bridge.wait_until_ready()
        return configure

    return add


def start_stubborn_pod(cluster, name):
    """A pod that cannot stop until its kubelet is back, whose job Slurm has ended."""
    cluster.create(pod(name, cluster.queue("hybrid"), nodeSelector=ON_HYB1))
    cluster.wait_for_phase("Running", name)
    cluster.undo.callback(cluster.set_kubelet, "hyb1", alive=True)
    cluster.set_kubelet("hyb1", alive=False)
    job = cluster.job_id(name)
    cluster.slurm("scancel", job)
    eventually(lambda: cluster.is_stopping(name))
    return job


def test_the_fence_holds_a_node_past_kill_wait_until_its_pod_has_stopped(cluster, bridge, hooks):
    hooks("Prolog", "Epilog")
    start_stubborn_pod(cluster, "stubborn")
    batch = cluster.sbatch("true", *BATCH, "--exclusive")

    eventually(lambda: cluster.slurm("pgrep", "-x", "slurm_script", check=False).returncode, 1)  # KillWait
    consistently(lambda: cluster.job(batch).state, "PENDING", seconds=2)
    assert cluster.slurm("pgrep", "-x", "sbridge-hook")
    assert cluster.node_states()["hyb1"] == "completing"
    cluster.set_kubelet("hyb1", alive=True)
    eventually(lambda: cluster.job(batch).state, "COMPLETED")

    bridge.kill()
    assert cluster.slurm("srun", *BATCH, "echo", "ran", user="alice") == "ran"
    eventually(lambda: cluster.node_states()["hyb1"], "idle")


@pytest.mark.one_release
def test_the_fence_drains_a_node_whose_pod_never_stops(cluster, hooks):
    hooks("Prolog")(SBRIDGE_FENCE_SECONDS=1)
    job = start_stubborn_pod(cluster, "stubborn")
    eventually(lambda: cluster.job(job).state, "CANCELLED")

    cluster.undo.callback(cluster.slurm, "scontrol", "update", "NodeName=hyb1", "State=RESUME", check=False)
    done = cluster.slurm("srun", *BATCH, "echo", "ran", user="alice", check=False)
    assert done.returncode != 0 and "ran" not in done.stdout
    assert cluster.show("node", "hyb1")["Reason"].startswith(f"sbridge fence: pods of job {job} did not stop")


@pytest.mark.one_release
def test_the_notifier_brings_starts_and_ends_without_a_poll(cluster, bridge, hooks):
    hooks("PrologSlurmctld", "EpilogSlurmctld")
    queue = cluster.queue("gpu")
    bridge.restart(SBRIDGE_POLL_INTERVAL=1000)
    cluster.create(pod("first", queue))
    cluster.wait_for_phase("Running", "first")

    job = cluster.job_id("first")
    bridge.get(f"/hooks/v1/jobs/{job}/epilog/sim1")  # a hint that is wrong changes nothing
    consistently(lambda: not cluster.is_stopping("first"), seconds=0.3)
    cluster.slurm("scancel", job)
    eventually(cluster.pods, {})

    def polls():
        return int(re.search(r"REQUEST_JOB_STATE .*?count:(\d+)", cluster.slurm("sdiag"))[1])

    before = polls()
    cluster.slurm("srun", "true", user="alice")
    eventually(lambda: polls() > before)

    bridge.kill()
    assert cluster.slurm("srun", "echo", "ran", user="alice") == "ran"


@pytest.mark.one_release
def test_job_submit_turns_plain_jobs_away_from_pod_partitions(lab, cluster, bridge):
    install(lab, "job_submit.lua", "/etc/slurm")
    lab.put("/etc/slurm/sbridge.conf", "\ufeffSBRIDGE_POD_PARTITIONS = gpu, cpu\r\n")
    lab.add_slurm_conf("JobSubmitPlugins=lua")

    for options in ["--partition=hybrid,gpu"], []:
        done = cluster.slurm("sbatch", *options, "--wrap=true", user="alice", check=False)
        assert done.returncode == 1 and "runs only Kubernetes pods" in done.stderr
    held = cluster.sbatch("true", "--partition=hybrid", "--hold")
    assert cluster.slurm("scontrol", "update", f"JobId={held}", "Partition=gpu", check=False).returncode == 1
    cluster.create(pod("welcome", cluster.queue("gpu")))
    cluster.wait_for_phase("Running", "welcome")
