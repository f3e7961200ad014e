"""Measure the scheduler beside its yardsticks, in one run: `python -m benchmarks [TRIAL...]`."""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path

import uvloop

from benchmarks import trials
from benchmarks.arena import LIFTED, NODES, SBRIDGE, SHIPPED, Contender, arena
from benchmarks.load import PATIENCE, load_on
from benchmarks.targets import RIVAL_FACTOR, table

# Each trial, with the yardsticks that it is also run on.
TRIALS = {
    "singles": [SHIPPED],
    "gangs": [LIFTED],
    "latency": [LIFTED],
    "large_gang": [],
    "stopping": [],
    "handover": [],
    "scale": [],
    "soak": [],
}
# Not the large gang: a bridge that gives each pod a node of its own cannot run it on 200.
AGAINST_RIVAL = ("singles", "gangs", "latency", "stopping")


def measure(trial, contender, patience=PATIENCE, **arguments):
    """A burst that outlasts `patience` counts as having taken that long, and says how far it got."""

    async def run():
        async with load_on(place) as load:
            load.patience = patience
            try:
                return await getattr(trials, trial)(place, load, **arguments)
            except TimeoutError:
                if not contender.command or trial not in ("singles", "gangs"):
                    raise
                return {trial: patience, f"{trial}_unfinished": len(load.bound) - 1}

    with arena(contender, 1000 if trial == "scale" else NODES) as place:
        figures = uvloop.run(run())
    print(f"{trial}, {contender.name}: {json.dumps(figures)}", file=sys.stderr, flush=True)
    return figures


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
        for contender in [SBRIDGE, *others]:
            figures[contender.name] |= measure(trial, contender)
        for rival in rivals if trial in AGAINST_RIVAL else ():
            enough = max(RIVAL_FACTOR * figures[SBRIDGE.name].get(trial, 0), 45)
            figures[rival.name] |= measure(trial, rival, enough)
    if arguments.json:
        arguments.json.write_text(json.dumps(figures, indent=2))
    print(table(figures))


if __name__ == "__main__":
    main()
