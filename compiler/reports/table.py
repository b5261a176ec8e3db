"""Tables as aligned text, Markdown and CSV. In each, a user's text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from rowcast.support.terminal import printable

Rows = Iterable[Sequence[object]]

_NUMBER = re.compile(r"[-+]?[\d,.]*(e[-+]?\d+)? ?(%|x|s|ms|[KMG]i?B|dB)?")
_FORMULA_STARTS = ("=", "+", "-", "@")


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def format_table(header: Sequence[str], rows: Rows) -> str:
    """Columns parted by two spaces, with numbers set to the right."""
    cells = [list(header), *([cell_text(value) for value in row] for row in rows)]
    columns = []
    for column in zip(*cells, strict=True):
        justify = str.rjust if _is_numeric(column[1:]) else str.ljust
        width = max(map(len, column))
        columns.append([justify(cell, width) for cell in column])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def markdown_table(header: Sequence[str], rows: Rows) -> str:
    cells = [[cell_text(value).replace("|", r"\|") for value in row] for row in rows]
    columns = ([row[at] for row in cells] for at in range(len(header)))
    rule = ["---:" if _is_numeric(column) else "---" for column in columns]
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *cells])


def csv_table(header: Sequence[str], rows: Rows) -> str:
    """CSV in which text that a spreadsheet would take for a formula starts with an apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(_csv_cell, row) for row in [header, *rows])
    return text.getvalue()


def _csv_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return printable(f"'{value}" if value.startswith(_FORMULA_STARTS) else value)


def cell_text(value: object) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def _is_numeric(cells: Sequence[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells)
