"""Time each command, and the page, as a person uses them: `python -m benchmarks.cli [--pods N...]`."""

import argparse
import shutil
import statistics
import subprocess
import time

import uvloop
from playwright.sync_api import sync_playwright

from benchmarks import trials
from benchmarks.arena import arena
from benchmarks.load import load_on
from benchmarks.processes import peak_megabytes
from tests.support.bridge_process import SBRIDGE
from tests.support.monitoring import install_chromium

RUNS = 3
PODS_PER_NODE = 50
GANG = 8
VERBS = (
    "--help",
    "queue -A",
    "queue -A -o json",
    "queue -A -o yaml",
    "reconcile",
    "explain -n bench gang-0-0",
    "cancel -n bench --dry-run gang-0-0",
    "resume -n bench gang-0-0",
    "nodes",
    "doctor",
    "share",
    "usage",
    "advise",
)
_FILLING_SECONDS = 1800


def seconds(work):
    times = []
    for _ in trials.turns(RUNS, least=1):
        started = time.monotonic()
        work()
        times.append(time.monotonic() - started)
    return f"{statistics.median(times):.3g} s"


def command(*argv, check=True):
    return seconds(lambda: subprocess.run(argv, check=check, capture_output=True))


def served(bridge):
    def get(path):
        assert bridge.get(path).status == 200

    def draw():
        page.goto(f"http://{bridge.listen}/")
        page.locator("#queue tr").first.wait_for()

    figures = {f"`GET {path}`": seconds(lambda path=path: get(path)) for path in ("/metrics", "/status.json")}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page()
        return figures | {"The page, until Chromium has drawn it": seconds(draw)}


async def fill(place, pods):
    async with load_on(place) as load:
        load.patience = _FILLING_SECONDS
        await trials.gangs(place, load, pods // GANG)


def figures_with(pods):
    with arena(nodes=pods // PODS_PER_NODE + 1) as place:
        uvloop.run(fill(place, pods))
        figures = served(place.bridge)
        figures["The service's peak memory"] = f"{peak_megabytes(place.bridge.pid):.0f} MB"
        place.bridge.stop()  # it would still be writing events
        for words in VERBS:
            # doctor fails, since the bridge is stopped.
            figures[f"`{words}`"] = command(*SBRIDGE, *words.split(), check=words != "doctor")
        figures["`kubectl get pods -A`, for comparison"] = command("kubectl", "get", "pods", "-A")
        started = time.monotonic()
        place.bridge.start()
        return figures | {"`serve`, until ready": f"{time.monotonic() - started:.3g} s"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, nargs="+", default=[200, 10_000, 20_000], help="how many run")
    sizes = parser.parse_args().pods
    install_chromium()
    columns = [figures_with(pods) for pods in sizes]
    print(f"| Work | {' | '.join(f'{pods:,} pods' for pods in sizes)} |\n{'|---' * (len(sizes) + 1)}|")
    for work in columns[0]:
        print(f"| {work} | {' | '.join(column[work] for column in columns)} |")


if __name__ == "__main__":
    main()
