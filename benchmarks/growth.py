"""Plot the time to bind against the number of pods: `python -m benchmarks.growth FILE.svg`."""

import sys

from matplotlib.figure import Figure

from benchmarks.__main__ import measure
from benchmarks.arena import LIFTED, SBRIDGE

SIZES = (80, 400, 2000, 6000)
LINES = {
    "sbridge, single pods": ("singles", SBRIDGE, 1),
    "sbridge, gangs of 8": ("gangs", SBRIDGE, 8),
    "kube-scheduler, rate limit lifted": ("singles", LIFTED, 1),
}

if __name__ == "__main__":
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for label, (trial, contender, size) in LINES.items():
        seconds = [measure(trial, contender, count=pods // size)[trial] for pods in SIZES]
        axes.loglog(SIZES, seconds, "o-", label=label)
    axes.set(xlabel="Pods", ylabel="Seconds from first creation to last binding")
    axes.legend()
    axes.grid(alpha=0.3)
    figure.savefig(sys.argv[1], metadata={"Date": None})
