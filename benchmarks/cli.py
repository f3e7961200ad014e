"""Time the admin's commands as a person runs them: `python -m benchmarks.cli [--pods N]`."""

import argparse
import statistics
import subprocess
import sys
import time

import uvloop

from benchmarks.arena import arena
from benchmarks.load import Load
from bridge.kube.client import Kube
from tests.support import eventually

RUNS = 3
PODS_PER_NODE = 50
HELP_TARGET = 0.2
LISTING_TARGET = 3
OTHER_VERBS = ("explain -n bench g0-0", "cancel -n bench --dry-run g0-0", "nodes", "share", "usage", "advise")


def seconds(*argv):
    times = []
    for _ in range(RUNS):
        started = time.monotonic()
        subprocess.run(argv, check=True, capture_output=True)
        times.append(time.monotonic() - started)
    return statistics.median(times)


def report(words, target=None):
    figure = seconds(sys.executable, "-m", "bridge", *words.split())
    verdict = f"{target} s | {'yes' if figure <= target else 'MISSED'}" if target else " | "
    print(f"| sbridge {words} | {figure:.2f} s | {verdict} |", flush=True)


def report_page(bridge, path):
    started = time.monotonic()
    assert bridge.get(path).status == 200
    print(f"| GET {path} | {time.monotonic() - started:.3f} s | | |")


async def create(place, pods, size):
    kube = await Kube.connect()
    try:
        await Load(kube).create(body for n in range(pods // size) for body in place.gang(f"g{n}", size))
    finally:
        await kube.close()


def first_unbound(cluster):
    found = cluster.request("GET", f"{cluster.path('Pod')}?fieldSelector=spec.nodeName%3D&limit=1")["items"]
    return [pod["status"] for pod in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=10_000, help="how many run; 0 times only --help")
    parser.add_argument("--gang-size", type=int, default=8, help="each gang is one Slurm job")
    options = parser.parse_args()
    print("| Command | Median | Target | Met |\n|---|---|---|---|")
    report("--help", HELP_TARGET)
    if not options.pods:
        return
    with arena(nodes=options.pods // PODS_PER_NODE + 1) as place:
        uvloop.run(create(place, options.pods, options.gang_size))
        eventually(lambda: first_unbound(place.cluster), [], timeout=15 + options.pods / 50)
        report_page(place.bridge, "/metrics")
        report_page(place.bridge, "/status.json")
        place.bridge.stop()  # it would still be writing events
        report("queue -A", LISTING_TARGET)
        report("reconcile", LISTING_TARGET)
        for words in OTHER_VERBS:
            report(words)
        yardstick = seconds("kubectl", "get", "pods", "--all-namespaces")
        print(f"| kubectl get pods -A, for comparison | {yardstick:.2f} s | | |")


if __name__ == "__main__":
    main()
