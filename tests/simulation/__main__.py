"""The long mode: `python -m tests.simulation FIRST LAST`. With one seed, it prints the bridge's log."""

import sys
from collections import Counter

from tests.simulation.history import play

first, last = int(sys.argv[1]), int(sys.argv[-1])
counts, violations = Counter(), 0
for seed in range(first, last + 1):
    history = play(seed, log=print if first == last else lambda _: None)
    counts += history.counts
    violations += len(history.referee.violations)
    for violation in history.referee.violations[:3]:
        print(f"seed {seed}: {violation}", flush=True)
print(f"{last - first + 1} histories, {violations} violations: {dict(counts.most_common())}")
sys.exit(bool(violations))
