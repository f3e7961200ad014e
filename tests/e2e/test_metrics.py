"""Metrics, logs, alert rules and the Grafana dashboard."""

import json
from pathlib import Path

import pytest

from tests.support import eventually, gang, pod
from tests.support.monitoring import scrape

pytestmark = pytest.mark.one_release

MONITORING = Path(__file__).parents[2] / "monitoring"


def test_metrics_follow_gangs_through_waiting_preemption_and_refusal(cluster, bridge):
    queue = cluster.queue("gpu", "alice", allowedQos=["low", "high"])
    unknown = cluster.queue("gpu", "alice", account="nosuch")
    cluster.sbatch("sleep 99", "-p", "hybrid", "-c64", "--gres=gpu:1")
    cluster.create(gang("victim", 4, queue, gpus=8, options={"qos": "low"}))
    cluster.wait_for_phase("Running", "victim", count=4)
    cluster.create(pod("behind", queue, gpus=1, options={"qos": "low"}))
    cluster.create([gang("short", 2, queue)[0], pod("refused", unknown), pod("lost", "secret-queue")])

    def settled():
        metric = scrape(bridge)
        assert metric("gangs", queue=queue, phase="Running") == 1
        assert metric("pending_gangs", queue=queue, reason="Resources") == 1
        assert metric("pending_gangs", queue=queue, reason="MembersMissing") == 1
        assert metric("pending_gangs", queue="", reason="Refused") == 1
        assert metric("failed_launches_total", queue=unknown, step="submit") >= 1
        assert [metric("gpus", state=s) for s in ("pods", "batch", "stranded", "free")] == [32, 1, 7, 8]
        return metric

    metric = eventually(settled)
    assert metric("queue_gpus", queue=queue) == 32
    assert metric("wait_seconds_count", queue=queue) == 1
    assert metric("oldest_wait_seconds", queue=queue) > 0
    assert metric("binding_seconds_count") >= 1 <= metric("slurm_errors_total", kind="refused")
    assert (metric("leader"), metric("drift"), metric("preemptions_total", queue=queue)) == (1, 0, 0)
    text = bridge.get("/metrics").data.decode()
    assert not any(word in text for word in (cluster.namespace, "victim", "secret-queue"))
    whose = (f"{cluster.namespace}/group/victim", cluster.job_id("victim-0"))
    assert whose in [(line.get("gang"), line.get("job")) for line in map(json.loads, bridge.log.splitlines())]

    cluster.create(pod("urgent", queue, gpus=8, options={"qos": "high"}))
    eventually(lambda: scrape(bridge)("preemptions_total", queue=queue), 1)


def test_metrics_show_that_slurm_is_away(cluster, bridge, lab):
    before = scrape(bridge)("slurm_errors_total", request="states", kind="unavailable")
    lab.stop("slurmrestd")

    eventually(lambda: scrape(bridge)("slurm_errors_total", request="states", kind="unavailable") > before)
    eventually(lambda: scrape(bridge)("slurm_poll_age_seconds") > 1)

    lab.start("slurmrestd")
    eventually(bridge.is_ready)


def test_alerts_fire_when_they_should(promtool):
    assert "SUCCESS" in promtool("check", "rules", MONITORING / "alerts.yaml")
    assert "SUCCESS" in promtool("test", "rules", MONITORING / "alerts.test.yaml")


def test_every_query_of_the_grafana_dashboard_parses(promtool, tmp_path):
    panels = json.loads((MONITORING / "grafana-dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "5m") for p in panels for target in p["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "grafana", "rules": rules}]}))

    assert f"{len(queries)} rules found" in promtool("check", "rules", tmp_path / "rules.json")
