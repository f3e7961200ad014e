"""`sbridge usage` against `sacct`, over many jobs: python -m benchmarks.usage [--jobs N]"""

import argparse
import json
import os
import random
import subprocess
import time

from benchmarks.arena import SHIPPED, arena
from tests.support.bridge_process import SBRIDGE
from tests.support.history import DAY, SETTINGS, add_history, iso, past_job, sacct_hours, tag, usage_hours

PERIOD = 30 * DAY


def history(count, since):
    dice = random.Random(count)
    for number in range(count):
        pods = tag(f"team-{number % 20}", f"job/train-{number}") if number % 2 else None
        start, seconds = since + dice.randrange(-DAY, PERIOD), dice.randrange(60, DAY // 4)
        user = dice.choice(["alice", "bob"])
        yield past_job(
            start, seconds, user=user, cpus=dice.randint(1, 64), gpus=dice.randint(0, 8), pods=pods
        )


def run_usage(since, until):
    """Its report, its seconds, and its peak memory in MiB."""
    command = [*SBRIDGE, "usage", "--by=account", "-ojson", f"--since={iso(since)}", f"--until={iso(until)}"]
    started = time.monotonic()
    with subprocess.Popen(command, env=os.environ | SETTINGS, stdout=subprocess.PIPE) as process:
        peak = 0
        while process.poll() is None:
            with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
                peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("VmHWM"))])
            time.sleep(0.05)
        return json.load(process.stdout), time.monotonic() - started, peak / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    most = parser.parse_args().jobs
    with arena(SHIPPED, nodes=4) as lab:
        for count in (most // 100, most):
            until = int(time.time()) - 2 * DAY
            since = until - PERIOD
            with lab.cluster.undo:
                add_history(lab.cluster, list(history(count, since)))
                report, seconds, memory = run_usage(since, until)
                started = time.monotonic()
                expected = sacct_hours(lab.cluster, since, until)
                sacct_seconds = time.monotonic() - started
            assert usage_hours(report) == expected, "the totals differ from sacct's"
            print(f"{count:>8,} jobs: usage {seconds:.1f} s in {memory:.0f} MiB, sacct {sacct_seconds:.1f} s")


if __name__ == "__main__":
    main()
