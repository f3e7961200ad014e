"""Idle reclamation, with a real Prometheus that scrapes a stand-in for the DCGM exporter."""

import asyncio
import json
import time

import pytest

from bridge.ledger.gpu_metrics import GpuMetrics
from bridge.settings import Settings
from tests.support import batch_job, consistently, eventually, gang, pod
from tests.support.monitoring import scrape

pytestmark = pytest.mark.one_release

IDLE = "sbridge.dev/Idle"


@pytest.fixture
def bridge_env(dcgm):
    return {
        "SBRIDGE_PROMETHEUS_URL": dcgm.prometheus_url,
        "SBRIDGE_IDLE_HOOK_URL": f"http://{dcgm.address}/hook",
        "SBRIDGE_IDLE_INTERVAL": 0.2,
        "SBRIDGE_GPU_SAMPLE_GAP": 2,
    }


def warning(cluster, name):
    conditions = cluster.pod(name)["status"]["conditions"]
    return next((condition for condition in conditions if condition["type"] == IDLE), {})


def reasons(cluster, name):
    return [event["reason"] for event in cluster.events(name) if event["reason"].startswith("Idle")]


def deployment(name, template):
    job = batch_job(name, template)["spec"]["template"]
    job["metadata"]["labels"], job["spec"]["restartPolicy"] = {"app": name}, "Always"
    spec = {"selector": {"matchLabels": {"app": name}}, "template": job}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def test_only_what_is_surely_idle_is_warned_and_then_stopped_for_good(cluster, bridge, dcgm):
    policy = {"after": "2s", "timeToSave": "1s"}
    queue = cluster.queue(idle=policy | {"exempt": [f"{cluster.namespace}/Pod/spared-exempt"]})
    no_policy = cluster.queue()
    cluster.create(batch_job("idle-job", pod("", queue, gpus=2)))
    cluster.create(deployment("idle-service", pod("", queue, gpus=2)))
    spared = {"busy": (0, 2), "half-measured": (0,), "unmeasured": (), "exempt": (0, 0), "nan": ("NaN", 0)}
    cluster.create([pod(f"spared-{name}", queue, gpus=2) for name in spared])
    cluster.create([*gang("spared-gang", 2, queue, gpus=2), pod("spared-off", no_policy, gpus=2)])
    cluster.create(
        [
            pod("idle-pod", queue, gpus=2),
            pod("spared-rehearsal", cluster.queue(idle=policy | {"dryRun": True}), gpus=2),
        ]
    )
    spared |= {"gang-0": (0, 0), "gang-1": (0, 90), "off": (0, 0), "rehearsal": (0, 0)}
    cluster.wait_for_phase("Running", count=12)
    # A tenant can change its pod's annotations, which must not take it out of the policy.
    cluster.patch("Pod", "idle-pod", {"metadata": {"annotations": {"sbridge.dev/queue": no_policy}}})
    jobs = {name: cluster.job_id(name) for name in cluster.pods("idle")}
    for name, percents in spared.items():
        dcgm.report(cluster.namespace, f"spared-{name}", *percents)
    for name in jobs:
        dcgm.report(cluster.namespace, name, 0, 1.9)

    eventually(lambda: {cluster.job(job).state for job in jobs.values()}, {"CANCELLED"})

    assert cluster.get("batch/v1/Job", "idle-job")["spec"]["suspend"]
    (successor,) = eventually(lambda: cluster.pods("idle"))
    eventually(
        lambda: "is held, because its GPUs stayed under 2% for 2s" in cluster.condition(successor)["message"]
    )
    eventually(lambda: reasons(cluster, "idle-pod"), ["IdleGpus", "IdleReclaimed"])
    assert reasons(cluster, "idle-service") == ["IdleGpus"]
    assert cluster.phases("spared") == ["Running"] * 9
    assert [name for name in cluster.pods("spared") if warning(cluster, name)] == ["spared-rehearsal"]
    assert reasons(cluster, "spared-rehearsal") == ["IdleGpus"]
    workloads = ("deployment/idle-service", "job/idle-job", "pod/idle-pod")
    expected = [(name, event) for name in workloads for event in ("stopped", "warned")]
    eventually(lambda: sorted((post["workload"], post["event"]) for post in dcgm.posts), expected)
    assert scrape(bridge)("idle_workloads_total", queue=queue, outcome="stopped") == 3


def test_a_warning_is_withdrawn_by_work_or_silence_and_outlives_a_restart(cluster, bridge, dcgm):
    queue = cluster.queue(idle={"after": "2s", "timeToSave": "1h"})
    names = ("wakes", "unplugged", "sleeps")
    cluster.create([pod(name, queue, gpus=1) for name in names])
    for name in names:
        dcgm.report(cluster.namespace, name, 0)
    eventually(lambda: [warning(cluster, name).get("status") for name in names], ["True"] * 3)
    first = warning(cluster, "sleeps")
    eventually(lambda: len(dcgm.posts), 3)

    dcgm.report(cluster.namespace, "wakes", 50)
    dcgm.report(cluster.namespace, "unplugged")
    bridge.kill()
    bridge.start()

    eventually(lambda: [warning(cluster, name)["status"] for name in names], ["False", "False", "True"])
    assert warning(cluster, "sleeps") == first
    cluster.patch("SlurmQueue", queue, {"spec": {"idle": {"timeToSave": "1s"}}})
    eventually(lambda: set(cluster.pods()), {"wakes", "unplugged"})
    eventually(lambda: [post["event"] for post in dcgm.posts], ["warned"] * 3 + ["stopped"])


def test_a_gap_in_the_measurements_is_not_idleness(dcgm):
    metrics = GpuMetrics(Settings(slurm_url="unused", prometheus_url=dcgm.prometheus_url, gpu_sample_gap=2))

    def idle(seconds):
        counts = asyncio.run(metrics.idle(2, seconds, time.time()))
        return {name: count.idle for (namespace, name), count in counts.items() if namespace == "gaps"}

    dcgm.report("gaps", "steady", 0)
    dcgm.report("gaps", "broken", 0)
    eventually(lambda: idle(2).keys(), {"steady", "broken"})
    began = time.time()
    consistently(lambda: idle(2).keys(), {"steady", "broken"})
    dcgm.report("gaps", "broken")
    eventually(lambda: idle(2).keys(), {"steady"})
    consistently(lambda: idle(2).keys(), {"steady"}, seconds=2)
    dcgm.report("gaps", "broken", 0)
    eventually(lambda: "broken" in idle(2))

    assert idle(int(time.time() - began)) == {"steady": 1, "broken": 0}


def test_used_gpu_hours_in_usage_and_on_the_page(cluster, bridge, dcgm, browser_page):
    cluster.create(pod("train", cluster.queue(), gpus=2))
    cluster.wait_for_phase("Running")
    began = time.time()
    dcgm.report(cluster.namespace, "train", 100, 50)
    consistently(lambda: cluster.phase("train"), "Running", seconds=3)

    done = bridge.cli("usage", "--by=namespace", "-n", cluster.namespace, "--since=5m", "-ojson")

    (row,) = json.loads(done.stdout)["items"]
    assert 0 < row["measured_gpu_hours"] <= 2 * (time.time() - began + 1) / 3600
    assert row["used_gpu_hours"] == pytest.approx(0.75 * row["measured_gpu_hours"], rel=0.01)

    away = bridge.cli("usage", "--since=5m", SBRIDGE_PROMETHEUS_URL=f"http://me:hunter2@{dcgm.address}")
    assert away.returncode == 0 and "used GPU hours are left out" in away.stderr
    assert "hunter2" not in away.stderr

    browser_page.goto(f"http://{bridge.listen}/")
    assert " of " in browser_page.locator("#gpu-hours .entry").inner_text()
