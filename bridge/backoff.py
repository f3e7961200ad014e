"""How long to wait before trying again."""

import random


def backoff(failures: int, first: float = 0.1, longest: float = 10) -> float:
    """Doubles with each failure in a row, with jitter so that many waiters do not return together."""
    return min(first * 2.0 ** min(failures - 1, 30), longest) * random.uniform(0.5, 1)
