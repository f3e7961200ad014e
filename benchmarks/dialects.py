"""Time each example, as it is and with many times the pods: `python -m benchmarks.dialects [EXAMPLE...]`."""

import argparse
import re
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.arena import arena
from benchmarks.load import WRITERS
from benchmarks.processes import cpu_seconds
from tests.support import eventually, foreign
from tests.support.operators import EXAMPLES, example

FACTORS = (1, 50, 500)
NODES = 2100  # the largest example then takes 2,000
_BARE_PODS = ("pod", "kueue-pod-group")  # they have no count to raise
_COUNT = re.compile(
    r"(min|max)?replicas|parallelism|completions|size|numNodes|minMember|minAvailable|.*/group-size",
    re.IGNORECASE,
)


def enlarged(body, factor):
    """Every count of pods that is above one, times `factor`."""
    if isinstance(body, list):
        return [enlarged(item, factor) for item in body]
    if not isinstance(body, dict):
        return body
    inner = {key: enlarged(value, factor) for key, value in body.items()}
    if "leaderWorkerTemplate" in body or "parallelism" in body.get("template", {}).get("spec", ()):
        return inner  # these count groups and Jobs, not pods
    counts = {key: value for key, value in body.items() if _COUNT.fullmatch(key) and int(value) > 1}
    return inner | {key: type(value)(int(value) * factor) for key, value in counts.items()}


def _count(cluster, fields):
    page = cluster.request("GET", f"{cluster.path('Pod')}?limit=1&fieldSelector={fields}")
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


def run(place, manifests):
    """The pods, the seconds until all are bound, and the bridge's CPU seconds."""
    cluster = place.cluster
    cluster.begin_test()
    cluster.patch("SlurmQueue", "physics", {"spec": {"namespaces": [cluster.namespace]}})

    def all_bound():
        if _count(cluster, "spec.nodeName%3D"):
            return False
        seats = sum(int(re.search(r"members=(\d+)", job.comment)[1]) for job in cluster.jobs())
        return seats == _count(cluster, "") and seats

    started, cpu = time.monotonic(), cpu_seconds(place.bridge.pid)
    foreign.run(cluster, manifests)
    pods = eventually(all_bound, timeout=300)
    figures = pods, time.monotonic() - started, cpu_seconds(place.bridge.pid) - cpu

    cluster.delete("Namespace", cluster.namespace)
    with ThreadPoolExecutor(WRITERS) as pool:  # one call for all would delete them one by one
        list(pool.map(lambda name: cluster.delete("Pod", name, grace=0), cluster.pods()))
    eventually(cluster.active_jobs, [], timeout=300)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", metavar="EXAMPLE")
    runnable = [path.stem for path in sorted(EXAMPLES.glob("*.yaml")) if "kubernetes-" not in path.stem]
    names = parser.parse_args().examples or runnable
    print("| Example" + " | Pods | Until bound | Bridge's CPU" * len(FACTORS) + " |")
    print("|---" * (1 + 3 * len(FACTORS)) + "|")
    with arena(nodes=NODES, simulate_kubelet=True) as place:
        place.cluster.queue(name="physics")
        for name in names:
            run(place, example(name))  # installs its CRDs
            factors = FACTORS[:1] if name in _BARE_PODS else FACTORS
            runs = [run(place, enlarged(example(name), factor)) for factor in factors]
            cells = [f"{pods:,} | {seconds:.2f} s | {cpu:.2f} s" for pods, seconds, cpu in runs]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
