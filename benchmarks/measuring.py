"""One trial, on a fresh arena."""

import json
import sys

import uvloop

from benchmarks.arena import NODES, SBRIDGE, arena
from benchmarks.load import PATIENCE, load_on


def measure(trial, contender=SBRIDGE, nodes=NODES, patience=PATIENCE, **arguments):
    async def run():
        async with load_on(place) as load:
            load.patience = patience
            return await trial(place, load, **arguments)

    with arena(contender, nodes) as place:
        figures = uvloop.run(run())
    shown = {name: value for name, value in figures.items() if not isinstance(value, dict)}
    print(f"{trial.__name__}, {contender.name}: {json.dumps(shown)}", file=sys.stderr, flush=True)
    return figures
