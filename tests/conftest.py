"""Fixtures for tests on real Slurm and Kubernetes. A test that asks for none of them needs no cluster."""

import pytest

from bridge.lab import packages
from bridge.lab.certificates import self_signed
from bridge.lab.host import LabError, require_root
from bridge.lab.shape import Shape
from tests.support.bridge_process import BridgeProcess
from tests.support.cluster import Cluster
from tests.support.lab_site import LabSite
from tests.support.monitoring import INSTALLERS, _watched_exporters, browser_page, dcgm, promtool  # noqa: F401
from tests.support.roles import CHART_RULES


def pytest_addoption(parser):
    parser.addoption(
        "--slurm", choices=list(packages.DEBIAN_SUITES), default=Shape.release, help="Slurm's release"
    )


def pytest_collection_modifyitems(config, items):
    shape = Shape(config.getoption("slurm"))
    for item in items:
        if item.get_closest_marker("external") and not shape.has_external_nodes:
            item.add_marker(pytest.mark.skip(f"Slurm {shape.release} has no external nodes"))
        if item.get_closest_marker("one_release") and shape.release != Shape.release:
            item.add_marker(pytest.mark.skip(f"runs on Slurm {Shape.release} only"))


def pytest_collection_finish(session):
    """Download the lab's programs here, where progress shows and no test's time limit runs."""
    if not session.config.option.collectonly and any("lab" in item.fixturenames for item in session.items):
        try:
            require_root()
            packages.install(session.config.getoption("slurm"), print)
            for fixture in {name for item in session.items for name in item.fixturenames} & INSTALLERS.keys():
                INSTALLERS[fixture]()
        except LabError as error:
            pytest.exit(f"{error}; `make unit` runs the tests that need no cluster", 1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    fixtures = getattr(item, "funcargs", None) or {}
    if report.failed and "bridge" in item.fixturenames and "shared_bridge" in fixtures:
        report.sections.append(("bridge log", fixtures["shared_bridge"].log[-20000:]))
    if report.failed and report.when == "call" and "cluster" in fixtures:
        try:
            report.sections.append(("cluster", fixtures["cluster"].describe()))
        except Exception as error:
            report.sections.append(("cluster", f"cannot be described: {error}"))
    return report


@pytest.fixture(scope="session")
def lab(request):
    """The lab, with this process on its network and its settings in the environment."""
    site = LabSite(request.config.getoption("slurm"))
    try:
        site.open()
        yield site
    finally:
        site.close()


@pytest.fixture(scope="session")
def site(lab):
    """What `cluster` and `bridge` run on. Override it to run the same tests elsewhere."""
    return lab


@pytest.fixture
def cluster(site, shared_bridge, request):
    """Both systems, idle, with a fresh namespace. Whatever the test does to them is undone."""
    if "bridge" not in request.fixturenames:
        shared_bridge.retire()
    cluster = Cluster(site)
    cluster.begin_test()
    try:
        with cluster.undo:
            yield cluster
    finally:
        site.tidy(cluster)


@pytest.fixture(scope="session")
def shared_bridge(site, tmp_path_factory):
    process = BridgeProcess(site, tmp_path_factory.mktemp("bridge"))
    yield process
    process.retire()


@pytest.fixture
def bridge_rules():
    """The bridge's rights in every namespace: the chart's, unless overridden."""
    return CHART_RULES


@pytest.fixture
def bridge_env(request):
    """The bridge's settings beyond the site's: those of the `bridge_env` markers, unless overridden."""
    markers = reversed(list(request.node.iter_markers("bridge_env")))
    return {name: value for marker in markers for name, value in marker.kwargs.items()}


@pytest.fixture
def bridge(cluster, shared_bridge, bridge_rules, bridge_env):
    """A ready `sbridge serve`, which lives on into the next test that wants the same settings."""
    shared_bridge.begin_test(bridge_rules, bridge_env)
    yield shared_bridge
    assert not shared_bridge.has_crashed, f"the bridge exited with status {shared_bridge.wait_for_exit()}"


@pytest.fixture
def another_bridge(site, cluster, bridge_rules, tmp_path_factory):
    """A second bridge, not yet started."""
    process = BridgeProcess(site, tmp_path_factory.mktemp("bridge"), bridge_rules)
    yield process
    process.stop()


@pytest.fixture(scope="session")
def tls_settings(site, tmp_path_factory):
    """Settings that give the bridge a self-signed certificate for the site's address."""
    certificate, key = self_signed(tmp_path_factory.mktemp("tls") / "bridge", site.address)
    return {"SBRIDGE_TLS_CERT_FILE": str(certificate), "SBRIDGE_TLS_KEY_FILE": str(key)}
