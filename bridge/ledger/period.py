"""The period that `--since` and `--until` name."""

from contextlib import suppress
from datetime import datetime

from bridge.model import units
from bridge.model.errors import Refusal


def _moment(option: str, text: str, now: int) -> int:
    spelling = text.strip().lower()
    if spelling == "now":
        return now
    if spelling[-1:].isalpha():  # a bare number could be a year, minutes or a Unix time
        with suppress(Refusal):
            return now - units.seconds(spelling.removeprefix("now-"))
    with suppress(ValueError, OverflowError):
        return int(datetime.fromisoformat(spelling.upper()).timestamp())
    raise Refusal(f"{option}: {text!r} is neither a time such as 2026-03-01T09:00 nor an age such as 7d")


def period(since: str, until: str, now: int) -> tuple[int, int]:
    """A time with no zone is local, as it is to `sacct`."""
    start, end = max(_moment("--since", since, now), 1), min(_moment("--until", until, now), now)
    if start >= end:
        raise Refusal("--since must be in the past, and before --until")
    return start, end
