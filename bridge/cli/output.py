"""Tables that fit a terminal and are plain when piped, and the same rows as JSON or YAML."""

import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from bridge.cli.options import Format

Row = Mapping[str, Any]

_GAP = 2
_NARROWEST = 16  # a column is not cut below this


@dataclass(frozen=True, slots=True)
class Column:
    header: str
    cell: str | Callable[[Row], object]  # a key of the row, or a function of it
    wide: bool = False  # shown only with -o wide
    numeric: bool = False  # aligned right
    elastic: bool = False  # may be cut to fit the terminal
    optional: bool = False  # may be dropped to fit the terminal, the last first
    usual: int = 0  # the width to expect of rows that are yet to come

    def text(self, row: Row) -> str:
        value = row[self.cell] if isinstance(self.cell, str) else self.cell(row)
        return "-" if value is None or value == "" else plain(str(value))


def plain(text: str) -> str:
    """Users' text on one line, with whatever a terminal would obey spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def notice(message: str) -> None:
    """For people, so it goes to stderr."""
    sys.stdout.flush()
    print(plain(message), file=sys.stderr)


def show(
    rows: Sequence[Row], columns: Sequence[Column], output: Format, *, empty: str = "", headers: bool = True
) -> None:
    """As with kubectl, JSON and YAML put the rows under `items`, and an empty table is only a notice."""
    if is_data(output):
        dump({"items": rows}, output)
    elif rows:
        print("\n".join(Table(rows, columns, output).lines(rows, headers=headers)))
    elif empty:
        notice(empty)


def is_data(output: Format) -> bool:
    return output in (Format.JSON, Format.YAML)


def dump(document: object, output: Format) -> None:
    """Both formats escape everything but ASCII, so that they too are safe on a terminal."""
    import json

    text = json.dumps(document, indent=2)
    if output is Format.YAML:
        import yaml

        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        text = yaml.dump(json.loads(text), Dumper=dumper, sort_keys=False).rstrip("\n")
    print(text)


def terminal_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


class Table:
    """Columns measured on the first rows, so that later ones line up with them."""

    def __init__(
        self, rows: Sequence[Row], columns: Sequence[Column], output: Format, *, growing: bool = False
    ) -> None:
        """With `growing`, room is left for the rows to come."""
        from rich.cells import cell_len

        self._widths = {
            column: max(column.usual * growing, *map(cell_len, (column.header, *map(column.text, rows))))
            for column in columns
            if output is Format.WIDE or not column.wide
        }
        self._room = None if output is Format.WIDE else terminal_width()
        if self._room:
            self._fit(self._room)

    def lines(self, rows: Sequence[Row], *, headers: bool = True) -> list[str]:
        texts = [[column.header for column in self._widths]] if headers else []
        texts += ([column.text(row) for column in self._widths] for row in rows)
        return [(" " * _GAP).join(map(self._cell, self._widths, line)).rstrip() for line in texts]

    def _cell(self, column: Column, text: str) -> str:
        from rich.cells import cell_len, set_cell_size

        width = self._widths[column]
        spare = width - cell_len(text)
        if spare < 0 and column.elastic and self._room:
            return set_cell_size(text, width - 1) + "…"
        return " " * spare + text if column.numeric else text + " " * spare

    def _fit(self, room: int) -> None:
        widths = self._widths

        def least(column: Column) -> int:
            return min(widths[column], _NARROWEST) if column.elastic else widths[column]

        for column in [column for column in reversed(widths) if column.optional]:
            if sum(least(other) + _GAP for other in widths) - _GAP > room:
                del widths[column]
        spare = room + _GAP - sum(width + _GAP for width in widths.values())
        while spare < 0 and (cuttable := [column for column in widths if widths[column] > least(column)]):
            widths[max(cuttable, key=widths.__getitem__)] -= 1
            spare += 1
        if (last := next(reversed(widths))).elastic and not last.numeric:
            widths[last] += max(spare, 0)


def paragraph(label: str, text: str) -> str:
    """`text` after `label`, wrapped under itself on a terminal."""
    if not (width := terminal_width()):
        return label + plain(text)
    return textwrap.fill(
        plain(text), width, initial_indent=label, subsequent_indent=" " * len(label), break_on_hyphens=False
    )


def since(moment: str | None) -> str | None:
    return age(time.time() - datetime.fromisoformat(moment).timestamp()) if moment else None


def age(seconds: float) -> str:
    """A span of time, as short as kubectl prints it: 45s, 5m10s, 3h, 2d4h."""
    seconds = max(int(seconds), 0)
    for unit, size, part, part_size in (("d", 86400, "h", 3600), ("h", 3600, "m", 60), ("m", 60, "s", 1)):
        count, rest = divmod(seconds, size)
        if count >= 2:
            return f"{count}{unit}" + (
                f"{rest // part_size}{part}" if count < 10 and rest >= part_size else ""
            )
    return f"{seconds}s"
