"""Debian's Prometheus and Chromium, fetched on first use, and an exporter that stands in for DCGM's."""

import contextlib
import functools
import json
import shutil
import socket
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from bridge.lab import packages
from bridge.lab.host import CACHE, locked
from tests.support.waiting import eventually

_PROMETHEUS = CACHE / "prometheus"
PROMTOOL = _PROMETHEUS / "usr/bin/promtool"


def install_prometheus():
    with locked(CACHE):
        if not (_PROMETHEUS / ".complete").exists():
            print("Fetching Prometheus from Debian (first run only)")
            _PROMETHEUS.mkdir(exist_ok=True)
            packages.apt("update")
            packages.apt_unpack(["prometheus"], _PROMETHEUS)
            # Later Debian releases have promtool in a package of its own.
            if not PROMTOOL.exists():
                packages.apt_unpack(["promtool"], _PROMETHEUS)
            (_PROMETHEUS / ".complete").touch()


def install_chromium():
    if not shutil.which("chromium"):
        print("Installing Chromium from Debian (first run only)")
        packages.apt("update")
        packages.apt("install", "--no-install-recommends", "chromium", "fonts-dejavu-core")


INSTALLERS = {"promtool": install_prometheus, "dcgm": install_prometheus, "browser_page": install_chromium}
"""What each fixture needs."""


@pytest.fixture
def promtool(lab):
    def run(*argv):
        done = subprocess.run([PROMTOOL, *argv], capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def browser_page(cluster):
    """A page in Chromium, on the site's network."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        yield browser.new_page(viewport={"width": 1200, "height": 700})
        browser.close()


@pytest.fixture(scope="session")
def _watched_exporters():
    """One for each generation of the site, whose network it lives on. Prometheus is slow to begin."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda _: stack.enter_context(_watched_exporter()))


@pytest.fixture
def dcgm(site, cluster, _watched_exporters):
    """An `Exporter` with no GPUs yet, which a real Prometheus scrapes."""
    exporter = _watched_exporters(site.generation)
    exporter.gpus, exporter.posts = {}, []
    return exporter


def scrape(bridge):
    """The bridge's metrics, as a function of a name and some labels that adds up the matching samples."""
    families = text_string_to_metric_families(bridge.get("/metrics").data.decode())
    samples = [sample for family in families for sample in family.samples]
    return lambda name, **labels: sum(
        s.value for s in samples if s.name == f"sbridge_{name}" and labels.items() <= s.labels.items()
    )


class Exporter:
    """It serves `gpus` at /metrics, and keeps in `posts` what a hook sends it."""

    def __init__(self):
        self.gpus, self.posts, self.prometheus_url = {}, [], None
        exporter = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self._answer("".join(exporter._lines()))

            def do_POST(self):
                exporter.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self._answer("")

            def _answer(self, text):
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server.server_port}"

    def report(self, namespace, pod, *percents):
        """One figure for each of the pod's GPUs."""
        self.gpus = self.gpus | {(namespace, pod): percents}

    def _lines(self):
        for (namespace, pod), percents in self.gpus.items():
            for index, percent in enumerate(percents):
                labels = f'gpu="{index}",UUID="GPU-{pod}-{index}",namespace="{namespace}",pod="{pod}"'
                yield f"DCGM_FI_DEV_GPU_UTIL{{{labels}}} {percent}\n"


@contextlib.contextmanager
def _watched_exporter():
    """Prometheus scrapes it as a pod, and so renames its `namespace` and `pod`, as in a real cluster."""
    exporter = Exporter()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        listen = f"127.0.0.1:{probe.getsockname()[1]}"
    target = {"targets": [exporter.address], "labels": {"namespace": "gpu-operator", "pod": "dcgm-exporter"}}
    job = {"job_name": "dcgm", "scrape_interval": "200ms", "static_configs": [target]}
    exporter.prometheus_url = f"http://{listen}"
    options = ("--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={listen}")

    def is_scraping():
        with contextlib.suppress(urllib3.exceptions.HTTPError, ValueError):
            reply = urllib3.request("GET", f"http://{listen}/api/v1/query?query=up", retries=False)
            return reply.json()["data"]["result"]

    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (directory / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        threading.Thread(target=exporter.server.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(exporter.server.server_close)
        stack.callback(exporter.server.shutdown)
        log = stack.enter_context((directory / "log").open("w"))
        command = ["setpriv", "--pdeathsig=KILL", _PROMETHEUS / "usr/bin/prometheus", *options]
        process = stack.enter_context(subprocess.Popen(command, cwd=directory, stderr=log))
        stack.callback(process.kill)
        eventually(is_scraping)
        yield exporter
