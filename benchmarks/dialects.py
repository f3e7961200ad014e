"""Time each example, as it is and with fifty times the pods: `python -m benchmarks.dialects`."""

import re
import time

from benchmarks.arena import arena
from benchmarks.trials import cpu_seconds
from tests.support import eventually, foreign
from tests.support.operators import EXAMPLES, example

FACTOR = 50
_BARE_PODS = ("pod", "kueue-pod-group")
_COUNT = re.compile(
    r"(min|max)?replicas|parallelism|completions|size|numNodes|minMember|.*/group-size", re.IGNORECASE
)


def enlarged(body):
    """Every count of pods that is above one, times FACTOR."""
    if isinstance(body, list):
        return [enlarged(item) for item in body]
    if not isinstance(body, dict):
        return body
    inner = {key: enlarged(value) for key, value in body.items() if key != "minAvailable"}
    if "leaderWorkerTemplate" in body or "parallelism" in body.get("template", {}).get("spec", ()):
        return inner  # these count groups and Jobs, not pods
    counts = {key: value for key, value in body.items() if _COUNT.fullmatch(key) and int(value) > 1}
    return inner | {key: type(value)(int(value) * FACTOR) for key, value in counts.items()}


def run(place, manifests):
    cluster = place.cluster
    cluster.begin_test()
    cluster.patch("SlurmQueue", "physics", {"spec": {"namespaces": [cluster.namespace]}})

    def all_bound():
        wanted = sum(int(re.search(r"members=(\d+)", job.comment)[1]) for job in cluster.jobs())
        nodes = [pod["spec"].get("nodeName") for pod in cluster.list("Pod")]
        return all(nodes) and len(nodes) == wanted and wanted

    started, cpu = time.monotonic(), cpu_seconds(place.bridge.pid)
    foreign.run(cluster, manifests)
    pods = eventually(all_bound, timeout=60)
    return f"{pods} | {time.monotonic() - started:.2f} s | {cpu_seconds(place.bridge.pid) - cpu:.2f} s"


def main():
    names = [path.stem for path in sorted(EXAMPLES.glob("*.yaml")) if not path.stem.startswith("kubernetes-")]
    print(
        "| Example | Pods | Until bound | Bridge's CPU | Pods | Until bound | Bridge's CPU |\n"
        + "|---" * 7
        + "|"
    )
    with arena(nodes=1400, simulate_kubelet=True) as place:
        place.cluster.queue(name="physics")
        for name in names:
            small, large = example(name), enlarged(example(name))
            run(place, example(name))  # installs its CRDs
            figures = run(place, small), run(place, large) if name not in _BARE_PODS else " | | "
            print(f"| {name} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
