"""Under a churning workload, each part fails in turn."""

import random
import re
import time

import pytest

from bridge.lab.running import SLURM_CONF
from tests.support import consistently, eventually, gang, pod


def test_fifty_sigkills_at_random_moments(churn, bridge):
    chance = random.Random(0)
    for _ in range(50):
        time.sleep(chance.random() ** 2 * 0.3)  # mostly in the first instants, when it has a backlog
        bridge.kill()
        logged = len(bridge.log)
        bridge.start(wait=False)
        while '"ready"' not in bridge.log[logged:]:
            assert bridge.is_running, bridge.log[logged:]
            time.sleep(0.005)
    churn.verify()


def test_slurms_daemons_are_frozen_restarted_and_reconfigured(cluster, lab, churn, bridge):
    lab.freeze("slurmctld")
    eventually(lambda: b"Slurm" in bridge.get("/readyz").data, timeout=30)
    lab.thaw("slurmctld")
    bridge.wait_until_ready()
    for fault in (lambda: lab.restart("slurmctld"), lambda: cluster.slurm("scontrol", "reconfigure")):
        churn.more_arrive()
        fault()
    for daemon in ("slurmrestd", "slurmdbd"):
        lab.kill(daemon)
        churn.more_arrive(4)
        lab.start(daemon)
    lab.restart("slurmctld")  # or it would be slow to find slurmdbd again
    churn.verify()


def test_slurm_limits_the_rate_of_calls(lab, churn):
    lab.add_slurm_conf("SlurmctldParameters=rl_enable,rl_bucket_size=2,rl_refill_rate=2,rl_log_freq=0")
    eventually(lambda: "RPC rate limit exceeded" in lab.log("slurmctld"), timeout=30)
    churn.more_arrive(4)
    churn.verify()


def test_the_token_expires_and_is_replaced(cluster, churn, bridge, tmp_path):
    file, tokens = tmp_path / "token", []

    def issue(seconds):
        tokens.append(cluster.slurm("scontrol", "token", "username=slurm", f"lifespan={seconds}"))
        file.write_text(tokens[-1] + "\n")

    issue(600)
    bridge.restart(SBRIDGE_SLURM_JWT_KEY_FILE=None, SBRIDGE_SLURM_TOKEN_FILE=file)
    issue(1)
    eventually(lambda: b"token" in bridge.get("/readyz").data.lower(), timeout=30)
    assert re.search(r"sbridge_slurm_errors_total{.*states.*} [1-9]", bridge.get("/metrics").data.decode())
    churn.more_arrive()
    issue(600)
    churn.verify()
    said = bridge.log + str(cluster.events()) + str(cluster.pods())
    assert not any(token.rpartition(".")[2] in said for token in tokens)


def test_the_api_server_and_a_kubelet_are_restarted(cluster, lab, churn):
    cluster.create(pod("real", cluster.queue("cpu")))
    cluster.wait_for_phase("Running", "real", timeout=30)
    kubelet = f"kubelet-{cluster.node_of('real')}"
    lab.kill(kubelet, "kube-apiserver")
    lab.start("kube-apiserver")
    eventually(cluster.is_ready, timeout=60)
    churn.more_arrive()
    assert (cluster.job(cluster.job_id("real")).state, cluster.is_stopping("real")) == ("RUNNING", False)
    lab.start(kubelet)
    cluster.delete("Pod", "real")
    churn.verify()


def test_the_way_to_kubernetes_fails(churn, bridge, to_kubernetes):
    proxy = to_kubernetes
    bridge.restart(**proxy.settings)
    chance = random.Random(0)
    faults = [
        lambda request: 410 if "watch" in request.query and chance.random() < 0.5 else None,
        lambda _: chance.choice([429, None]),
        lambda request: "lose" if request.path.endswith("/binding") else None,
        lambda _: "drop",
    ]
    for fault in faults:
        made, proxy.fault = proxy.faults_made, fault
        proxy.cut()
        eventually(lambda made=made: proxy.faults_made > made + 2, timeout=30)
    proxy.fault, proxy.stalled = lambda _: None, True
    churn.more_arrive(4)
    proxy.stalled = False
    churn.verify()


def test_the_way_to_slurm_fails(cluster, churn, bridge, to_slurm):
    bridge.restart(**to_slurm.settings)
    to_slurm.fault = lambda request: "lose" if request.path.endswith(("/submit", "/allocate")) else None
    eventually(lambda: to_slurm.faults_made > 5, timeout=30)
    to_slurm.fault = lambda _: None
    cluster.create(pod("deleted", cluster.queue()))
    cluster.wait_for_phase("Running", "deleted", timeout=30)
    job = cluster.job_id("deleted")

    to_slurm.fault = lambda _: "drop"
    eventually(lambda: not bridge.is_ready())
    cluster.delete("Pod", "deleted")
    cluster.create(pod("patient", cluster.queue()))
    cluster.wait_for_message("patient", "waiting for Slurm")
    cluster.delete("Pod", "patient")
    to_slurm.fault = lambda _: None
    churn.verify()
    assert cluster.job(job).state == "CANCELLED"
    names = [job.name for job in cluster.jobs() if job.state != "FAILED"]
    assert len(names) == len(set(names))  # a lost reply made no second job


def test_a_stalled_watch_does_not_hide_a_replacement(cluster, bridge, to_kubernetes):
    bridge.restart(**to_kubernetes.settings)
    members = gang("run", 2, cluster.queue(replacementWait="3s"))
    cluster.create(members)
    cluster.wait_for_phase("Running", "run", count=2)
    job = cluster.job_id("run-0")
    cluster.delete("Pod", "run-1", grace=0)
    eventually(lambda: "vacant=" in cluster.show("job", job)["AdminComment"])
    to_kubernetes.stalled = True
    cluster.create(members[1])
    eventually(lambda: cluster.job_id("run-1"), job)
    assert not cluster.is_stopping("run-0")


def test_after_a_downtime_longer_than_min_job_age_accounting_is_asked(cluster, lab, bridge):
    lab.add_slurm_conf("MinJobAge=2")
    queue = cluster.queue()
    cluster.create([pod("steady", queue), pod("cancelled", queue)])
    cluster.wait_for_phase("Running", count=2, timeout=30)
    job = cluster.job_id("cancelled")
    bridge.kill()
    cluster.slurm("scancel", job)
    eventually(lambda: cluster.sacct(job)["State"].startswith("CANCELLED"))
    eventually(lambda: job not in [known.id for known in cluster.jobs()], timeout=90)

    lab.stop("slurmdbd")
    bridge.start()
    eventually(lambda: "accounting cannot say" in bridge.log, timeout=40)
    assert not cluster.is_stopping("cancelled")
    lab.start("slurmdbd")
    eventually(lambda: list(cluster.pods()), ["steady"], timeout=40)


@pytest.mark.parametrize("many", [False, True], ids=["one-job", "many-jobs"])
def test_slurm_is_reset_and_its_job_ids_are_reused(cluster, lab, bridge, many):
    queue = cluster.queue()
    cluster.create([pod(f"lost-{n}", queue) for n in range(4 if many else 1)])
    first = min(map(cluster.job_id, cluster.wait_for_phase("Running", count=4 if many else 1)))
    eventually(lambda: len(cluster.sacct()), 4 if many else 1)
    time.sleep(1)  # Slurm's submit times are whole seconds

    lab.spoil()
    bridge.freeze()
    lab.kill("slurmctld")
    for state in lab.slurm_path("/var/spool/slurmctld").glob("job_state*"):
        state.unlink()
    lab.put(SLURM_CONF, lab.slurm_path(SLURM_CONF).read_text() + f"FirstJobId={first}\n")
    lab.start("slurmctld", "-i")
    stranger = cluster.sbatch("sleep 600", user="bob")
    assert stranger == first
    bridge.thaw()

    if many:
        eventually(lambda: "many jobs have vanished" in bridge.log, timeout=30)
        consistently(lambda: cluster.phases(), ["Running"] * 4, seconds=6)
        assert bridge.cli("reconcile", "-A").returncode == 2
        bridge.cli("reconcile", "-A", "--apply")
    eventually(cluster.pods, {}, timeout=30)
    assert cluster.job(stranger).state == "RUNNING"
