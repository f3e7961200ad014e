"""Work that the targets do not cover, each at three sizes: `python -m benchmarks.wide [TRIAL...]`."""

import argparse
import asyncio
import random
import time
from statistics import median

from benchmarks import trials
from benchmarks.arena import NAMESPACE, NODES
from benchmarks.load import for_each
from benchmarks.measuring import measure
from bridge.kube.kinds import PODS
from tests.support import eventually, gang, pod

_ADMISSIONS = 200


def _as_people_write_it(name, size, dice):
    """A gang that leaves `schedulerName` to the webhook."""
    options = {"queue": "bench", "time-limit": f"{dice.randint(1, 48)}h", "qos": dice.choice(["low", ""])}
    sizes = {"cpu": dice.choice(["500m", 1, 2, 4]), "memory": f"{dice.randint(1, 16)}Gi"}
    pods = gang(name, size, options=options, gpus=int(dice.random() < 0.3), **sizes)
    for body in pods:
        spec = body["spec"]
        spec["containers"][0]["env"] = [{"name": f"SETTING_{n}", "value": name} for n in range(20)]
        spec["containers"].append(
            {"name": "logs", "image": "logs", "resources": {"requests": {"cpu": "100m"}}}
        )
        spec["volumes"] = [{"name": "scratch", "emptyDir": {}}]
        spec["nodeSelector"] = {"kubernetes.io/os": "linux"}
    return pods


async def varied(arena, load, size):
    dice, pods = random.Random(size), []
    while left := size - len(pods):
        pods += _as_people_write_it(f"g{len(pods)}", min(dice.choice([1, 1, 2, 4, 8, 16, 64]), left), dice)
    return {"Pods of many shapes, through the webhook, until bound": await load.run(pods)}


async def one_gang(arena, load, size):
    return {"One gang, after its last pod": (await trials.large_gang(arena, load, size))["large_gang"]}


async def backlog(arena, load, size):
    """Gangs that each need one node, of which only one is allowed."""
    place = {"gpus": 1, "nodeSelector": {"kubernetes.io/hostname": "sim1"}}
    started = time.monotonic()
    await load.create(body for n in range(size // 8) for body in arena.gang(f"g{n}", 8, **place))
    await _until_jobs(arena, "PENDING", size // 8 - 1)
    queued = time.monotonic() - started
    return {
        "Pods in gangs of 8 that must wait, until all are queued in Slurm": queued,
        "The same, CPU seconds for each second of waiting": (await trials.at_rest(arena))[0],
    }


async def finishing(arena, load, size):
    await trials.gangs(arena, load, size // 8)
    started = time.monotonic()
    await for_each(list(load.bound), load.finish)
    await _until_jobs(arena, "RUNNING", 0)
    return {"Pods in gangs of 8 succeed, until their jobs have ended": time.monotonic() - started}


async def _until_jobs(arena, state, count):
    def jobs():
        return len(arena.cluster.slurm("squeue", "--noheader", f"--states={state}", "--format=%i").split())

    await asyncio.to_thread(eventually, jobs, count, timeout=600)


async def webhook(arena, load, size):
    async def admit(**arguments):
        body, samples = pod("p", **arguments), []
        body["spec"]["containers"][0]["env"] = [{"name": f"V{n}", "value": "x" * 20} for n in range(size)]
        for _ in range(_ADMISSIONS):
            started = time.monotonic()
            await load.kube.call("POST", PODS.path(NAMESPACE), body, params={"dryRun": "All"})
            samples.append(time.monotonic() - started)
        return median(samples)

    return {
        "Admitting a pod with so many variables, with no call to the webhook": await admit(),
        "The same, through the webhook": await admit(options={"queue": "bench"}),
    }


# The sizes, and how many of that a node can take.
TRIALS = {
    varied: ((200, 2000, 20_000), 10),
    one_gang: ((51, 512, 5120), 50),
    backlog: ((200, 2000, 20_000), 20_000),
    finishing: ((200, 2000, 20_000), 50),
    webhook: ((10, 100, 1000), 1000),
}


def main():
    by_name = {trial.__name__: trial for trial in TRIALS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"of {', '.join(by_name)}")
    names = parser.parse_args().trials or list(by_name)
    if unknown := set(names) - by_name.keys():
        parser.error(f"no trial {', '.join(unknown)}")
    print("| Work | Small | Usual | Ten times |\n|---|---|---|---|")
    for trial in map(by_name.get, names):
        sizes, per_node = TRIALS[trial]
        runs = {size: measure(trial, nodes=max(NODES, size // per_node), size=size) for size in sizes}
        for work in runs[sizes[0]]:
            cells = (f"{size:,}: {figures[work]:.3g} s" for size, figures in runs.items())
            print(f"| {work} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
