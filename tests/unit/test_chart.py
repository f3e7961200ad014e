"""The chart as Helm renders it. tests/kind installs it."""

import json
import os
import shutil
import subprocess
import tomllib

import pytest
import yaml

from bridge.operator import permissions
from bridge.settings import Settings
from tests.kind import downloads
from tests.support.bridge_process import CHECKOUT

CHART = CHECKOUT / "chart"


@pytest.fixture(scope="module")
def template():
    if not (helm := shutil.which("helm")):
        if os.geteuid():
            pytest.skip("needs helm on PATH, or root to fetch it")
        downloads.install_clients()
        helm = downloads.CLIENTS / "bin/helm"

    def run(values):
        values = values | {"slurm": {"url": "http://slurm:6820"} | values.get("slurm", {})}
        argv = [helm, "template", "any", CHART, "--namespace=home", "--kube-version=1.32.0", "--values=-"]
        return subprocess.run(argv, input=json.dumps(values), capture_output=True, text=True)

    return run


@pytest.fixture
def render(template):
    def objects(**values):
        done = template(values)
        assert done.returncode == 0, done.stderr
        found = filter(None, yaml.safe_load_all(done.stdout))
        return {(obj["kind"], obj["metadata"]["name"]): obj for obj in found}

    return objects


def settings(objects):
    (container,) = objects["Deployment", "sbridge"]["spec"]["template"]["spec"]["containers"]
    return {item["name"]: item["value"] for item in container["env"]}


def test_the_charts_rules_are_current():
    assert (CHART / "files/rules.yaml").read_text() == permissions.chart_file(), "run: make crds"


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    assert chart["version"] == chart["appVersion"] == version


def test_the_bridge_gets_its_listed_rights_and_no_others(render):
    objects = render(spod={"namespaces": ["jobs"]})
    granted = {
        binding["metadata"].get("namespace"): objects[binding["roleRef"]["kind"], name]["rules"]
        for (kind, name), binding in objects.items()
        if kind.endswith("RoleBinding") and binding["subjects"][0]["name"] == "sbridge"
    }
    assert granted == {
        None: permissions.rules((*permissions.CLUSTER, *permissions.ADMISSION)),
        "home": permissions.rules(permissions.OWN_NAMESPACE),
        "jobs": permissions.rules(permissions.SPOD_NAMESPACE),
    }


def test_the_chart_sets_only_settings_that_exist(render):
    chosen = settings(render(slurm={"credential": "token", "privateAuthority": True, "controller": "head"}))
    assert {name.removeprefix("SBRIDGE_").lower() for name in chosen} <= Settings.model_fields.keys()
    assert chosen["SBRIDGE_SLURM_TOKEN_FILE"] == "/etc/sbridge/slurm/token"
    assert "SBRIDGE_SLURM_JWT_KEY_FILE" not in chosen


@pytest.mark.parametrize(
    ("value", "text"),
    [(False, "false"), (0, "0"), (2_000_000, "2000000"), (["a", "b"], "a,b"), ('$(A): "b"', '$$(A): "b"')],
)
def test_any_setting_passes_through_as_text(render, value, text):
    assert settings(render(settings={"SBRIDGE_X": value}))["SBRIDGE_X"] == text


def test_rendering_without_a_cluster_never_includes_a_pod_group_crd(render):
    crds = {name: obj for (kind, name), obj in render().items() if kind == "CustomResourceDefinition"}
    assert crds.keys() == {"slurmqueues.sbridge.dev", "slurmholds.sbridge.dev"}
    assert {crd["metadata"]["annotations"]["helm.sh/resource-policy"] for crd in crds.values()} == {"keep"}


def test_optional_parts(render):
    usual = render()
    chosen = render(
        serviceMonitor={"enabled": True, "labels": {"release": "prometheus"}},
        networkPolicy={"enabled": True},
        tls={"existingSecret": "mine"},
        settingsSecret="passwords",
    )
    assert {kind for kind, _ in chosen.keys() - usual.keys()} == {"ServiceMonitor", "NetworkPolicy"}
    assert chosen["ServiceMonitor", "sbridge"]["metadata"]["labels"]["release"] == "prometheus"
    (container,) = chosen["Deployment", "sbridge"]["spec"]["template"]["spec"]["containers"]
    assert container["envFrom"] == [{"secretRef": {"name": "passwords"}}]
    assert ("CronJob", "sbridge-tls") in usual
    assert "sbridge-tls" not in json.dumps(list(chosen.values()))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"slurm": {"url": ""}}, "set slurm.url"),
        ({"slurm": {"url": "slurm:6820"}}, "url"),
        ({"replica": 3}, "replica"),
        ({"settings": {"LOG_LEVEL": "debug"}}, "LOG_LEVEL"),
        ({"settings": {"SBRIDGE_LISTEN": ":1"}}, "the chart sets this itself"),
        ({"spod": {"namespaces": ["home"]}}, "holds Slurm's key"),
    ],
)
def test_bad_values_are_refused_by_name(template, values, cause):
    done = template(values)
    assert done.returncode
    assert cause in done.stderr
