"""What `usage` and `advise` share: their period, and reading it with progress."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from bridge.model.accounts import Run
    from bridge.slurm.api import Slurm

Since = Annotated[
    str,
    typer.Option(metavar="WHEN", help="The start: an age such as 7d, or a time such as 2026-03-01T09:00."),
]
Until = Annotated[str, typer.Option(metavar="WHEN", help="The end, in the same form.")]

_QUIET_AT_FIRST = 1
_LOG_INTERVAL = 5


async def read_runs(slurm: Slurm, since: int, until: int, take: Callable[[Run], None]) -> None:
    """Progress goes to stderr: one line that changes on a terminal, else a line now and then."""
    on_terminal = sys.stderr.isatty()
    count, due = 0, time.monotonic() + (_QUIET_AT_FIRST if on_terminal else _LOG_INTERVAL)
    erase = "\r\x1b[K" if on_terminal else ""
    try:
        async for runs, fraction in slurm.runs(since, until):
            for run in runs:
                take(run)
            count += len(runs)
            if time.monotonic() >= due:
                line = f"{erase}Read {count:,} jobs, {fraction:.0%} of the period"
                print(line, end="" if on_terminal else "\n", file=sys.stderr, flush=True)
                due = time.monotonic() + (0 if on_terminal else _LOG_INTERVAL)
    finally:
        print(erase, end="", file=sys.stderr, flush=True)
