"""Measure the scheduler beside its yardsticks, in one run: `python -m benchmarks [TRIAL...]`."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from benchmarks import trials
from benchmarks.arena import BARE, LIFTED, NODES, SBRIDGE, SHIPPED, Contender
from benchmarks.measuring import measure
from benchmarks.targets import RIVAL_FACTOR, cpu_table, table

# Each trial, with the yardsticks that it is also run on.
TRIALS = {
    "singles": [SHIPPED, LIFTED],
    "gangs": [LIFTED, BARE],
    "latency": [LIFTED],
    "large_gang": [],
    "stopping": [],
    "handover": [],
    "scale": [],
    "soak": [],
}
AGAINST_RIVAL = ("singles", "gangs", "latency", "large_gang", "stopping")
_LEAST_PATIENCE = 60  # with a rival


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "trials", nargs="*", metavar="TRIAL", help=f"of {', '.join(TRIALS)}; by default all but soak"
    )
    parser.add_argument("--alone", action="store_true", help="leave out the yardsticks")
    parser.add_argument("--rival", nargs=2, metavar=("SCHEDULER", "COMMAND"), help=Contender.__doc__)
    parser.add_argument("--rival-annotation", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.trials) - TRIALS.keys():
        parser.error(f"no trial {', '.join(unknown)}")
    rivals = []
    if arguments.rival:
        annotations = dict(pair.split("=", 1) for pair in arguments.rival_annotation)
        rivals = [Contender("rival", arguments.rival[0], annotations, arguments.rival[1])]

    figures = defaultdict(dict)
    for trial in arguments.trials or [name for name in TRIALS if name != "soak"]:
        others = [] if arguments.alone else TRIALS[trial]
        run, nodes = getattr(trials, trial), 1000 if trial == "scale" else NODES
        for contender in [SBRIDGE, *others]:
            figures[contender.name] |= measure(run, contender, nodes)
        for rival in rivals if trial in AGAINST_RIVAL else ():
            enough = max(RIVAL_FACTOR * figures[SBRIDGE.name].get(trial, 0), _LEAST_PATIENCE)
            # A bridge that gives each pod of a gang its own node cannot run 512 on 200.
            nodes = trials.LARGE_GANG if trial == "large_gang" else nodes
            figures[rival.name] |= measure(run, rival, nodes, enough)
    if arguments.json:
        arguments.json.write_text(json.dumps(figures, indent=2))
    print(table(figures), cpu_table(figures), sep="\n\n")


if __name__ == "__main__":
    main()
