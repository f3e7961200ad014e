"""Plot what a burst costs against its size: `python -m benchmarks.growth FILE.svg`."""

import argparse

import matplotlib
from matplotlib.figure import Figure

from benchmarks import trials
from benchmarks.arena import LIFTED, SBRIDGE
from benchmarks.measuring import measure

SIZES = (80, 400, 2000, 10_000)
# The trial, the scheduler, and the pods in each of the trial's units.
LINES = {
    "sbridge, single pods": (trials.singles, SBRIDGE, 1),
    "sbridge, gangs of 8": (trials.gangs, SBRIDGE, 8),
    "kube-scheduler, rate limit lifted": (trials.singles, LIFTED, 1),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    file = parser.parse_args().file
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    clock, cpu = figure.subplots(1, 2, sharey=True)
    for label, (trial, contender, size) in LINES.items():
        runs = [measure(trial, contender, count=pods // size) for pods in SIZES]
        program = "sbridge" if contender is SBRIDGE else "kube-scheduler"
        clock.loglog(SIZES, [run[trial.__name__] for run in runs], "o-", label=label)
        cpu.loglog(SIZES, [run[f"{trial.__name__}_cpu"][program] for run in runs], "o-")
    for axes, title in ((clock, "First creation to last binding"), (cpu, "The scheduler's own CPU time")):
        axes.set(title=title, xlabel="Pods")
        axes.set_xticks(SIZES, [f"{pods:,}" for pods in SIZES])
        axes.yaxis.set_major_formatter("{x:g} s")
        axes.grid(alpha=0.3)
    clock.legend(fontsize="small")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
