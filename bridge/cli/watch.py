"""`--watch`: print every row, and then each one that changes."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence

from bridge.admin.snapshot import following
from bridge.cli.options import Format
from bridge.cli.output import Column, Row, Table, dump, is_data, notice
from bridge.model.errors import BridgeError
from bridge.scheduler.view import View

_INTERVAL = 0.5
_REST_PER_WORK = 4


async def watch_rows(
    view: View,
    read: Callable[[], Awaitable[Sequence[Row]]],
    columns: Sequence[Column],
    output: Format,
    *,
    key: Callable[[Row], Hashable],
    gone: Row,
    headers: bool,
) -> None:
    """A row that disappears is printed once more, with the fields of `gone`."""
    shown: dict[Hashable, Row] = {}
    table, trouble = None, None
    async with following(view):
        while True:
            started = time.monotonic()
            try:
                problem = view.tracker.error or view.cache.error
                rows = shown if problem else {key(row): row for row in await read()}
            except BridgeError as error:
                problem, rows = str(error), shown
            if problem and not trouble:
                notice(f"waiting: {problem}")
            changed = [row for name, row in rows.items() if shown.get(name) != row]
            changed += ({**row, **gone} for name, row in shown.items() if name not in rows)
            shown, trouble = rows, problem
            if is_data(output):
                for row in changed:
                    print("---\n" if output is Format.YAML else "", end="")
                    dump(row, output)
            elif changed:
                first = table is None
                table = table or Table(changed, columns, output, growing=True)
                print("\n".join(table.lines(changed, headers=headers and first)))
            sys.stdout.flush()
            await asyncio.sleep(max(_INTERVAL, _REST_PER_WORK * (time.monotonic() - started)))
