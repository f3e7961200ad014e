"""The alerts, the Grafana dashboard and the manual name only metrics and labels that exist."""

import json
import re
from pathlib import Path

import yaml
from prometheus_client import CollectorRegistry

from bridge.server.metrics import GAUGES, Metrics

ROOT = Path(__file__).parents[3]
SUFFIXES = {"counter": ["_total"], "histogram": ["_bucket", "_count", "_sum"]}


def exported():
    """Each series' name, and its labels."""
    series = {name: set(labels) for name, (labels, _) in GAUGES.items()}
    for metric in vars(Metrics(CollectorRegistry())).values():
        for family in metric.describe() if metric else ():
            series |= {family.name + suffix: {*metric._labelnames, "le"} for suffix in SUFFIXES[family.type]}
    return series


def queries():
    (group,) = yaml.safe_load((ROOT / "monitoring/alerts.yaml").read_text())["groups"]
    panels = json.loads((ROOT / "monitoring/grafana-dashboard.json").read_text())["panels"]
    return [item["expr"] for item in (*group["rules"], *(t for panel in panels for t in panel["targets"]))]


def test_queries_use_only_what_is_exported():
    series = exported()
    for query in queries():
        names = set(re.findall(r"sbridge_\w+", query))
        grouped = " ".join(re.findall(r"(?:by|without|ignoring) \(([^)]*)\)", query))
        labels = {*re.findall(r"\w+", grouped), *re.findall(r'(\w+)(?:=|!=|=~)"', query)} - {"job"}

        assert names and names <= series.keys(), query
        assert labels <= set().union(*(series[name] for name in names)), query


def test_the_manual_lists_every_metric():
    listed = set(re.findall(r"`(sbridge_\w+)`", (ROOT / "docs/reference.md").read_text()))

    assert listed == {re.sub(r"_(bucket|count|sum)$", "", name) for name in exported()}
