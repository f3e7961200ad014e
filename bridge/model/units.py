"""Quantities and durations as Kubernetes and Slurm users spell them."""

import math
import re
from decimal import Decimal
from functools import lru_cache

from bridge.model.errors import Refusal

MIB = 2**20

_MULTIPLES: dict[str, Decimal] = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(r"\+?((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)([a-zA-Z]*)")
_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
    **dict.fromkeys(["w", "week", "weeks"], 7 * 86400),
}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) *([a-z]+) *")
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+(?::\d+){0,2})")


# The client library has such a parser, but importing it would slow every command.
@lru_cache(maxsize=4096)
def quantity(text: str, scale: int = 1) -> int:
    """A Kubernetes quantity such as `500m` or `2Gi`, times `scale`, rounded up."""
    match = _QUANTITY.fullmatch(text.strip())
    if not match or match[2] not in _MULTIPLES:
        raise Refusal(f"{text!r} is not a quantity such as 2, 500m or 4Gi")
    return math.ceil(Decimal(match[1]) * _MULTIPLES[match[2]] * scale)


def seconds(text: str) -> int:
    """A duration such as `90s` or `1h30m`, or in Slurm's spellings, where a bare number is minutes."""
    spelling = text.strip().lower()
    if clock := _CLOCK.fullmatch(spelling):
        fields = [int(field) for field in clock[2].split(":")]
        scales = (3600, 60, 1) if clock[1] or len(fields) == 3 else (60, 1)
        return int(clock[1] or 0) * 86400 + sum(f * s for f, s in zip(fields, scales, strict=False))
    amounts = _AMOUNT.findall(spelling)
    if not amounts or _AMOUNT.sub("", spelling) or any(unit not in _UNITS for _, unit in amounts):
        raise Refusal(f"{text!r} is not a duration such as 90m, 2h, 1:30:00 or 2-12")
    return math.ceil(sum(Decimal(amount) * _UNITS[unit] for amount, unit in amounts))
