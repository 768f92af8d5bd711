"""The one reader and the one writer of text tables."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import charset_normalizer

from ._errors import InputError

# A spreadsheet runs a cell that starts like this, and takes a leading ' to mean "text follows".
_FORMULA = r"'*[=+\-@\t\r]"


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> dict[int, dict[str, str]]:
    """The named columns of a CSV file as text, by line number.

    The header is the first line that holds the required names, in any case, between commas, semicolons or tabs.
    """
    text = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise InputError(f"{path}: not a text table; save it as CSV in UTF-8")
    try:
        readings = [_rows(str(text), delimiter) for delimiter in ",;\t"]
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV table ({error})") from error
    headers = [
        (-len({*required, *optional} & set(names)), line, names, rows)
        for rows in readings
        for line, cells in rows.items()
        if set(required) <= set(names := [cell.lower() for cell in cells])
    ]
    if not headers:
        raise InputError(f"{path}: no header line with the column {' and '.join(map(repr, required))}")
    _, header, names, rows = min(headers, key=lambda found: found[:2])
    columns = {name: names.index(name) for name in (*required, *optional) if name in names}
    if repeated := [name for name in columns if names.count(name) > 1]:
        raise InputError(f"{path}: the column {repeated[0]!r} appears twice")

    table = {}
    for line, cells in rows.items():
        if line <= header or [cell.lower() for cell in cells] == names:
            continue
        if any(cells[len(names) :]):
            raise InputError(f"{path}, line {line}: more cells than the header has; quote text that holds a separator")
        table[line] = {name: _unescape(cells[at]) if at < len(cells) else "" for name, at in columns.items()}
        if empty := [name for name, cell in table[line].items() if not cell]:
            raise InputError(f"{path}, line {line}: the {empty[0]!r} cell is empty")
    return table


def write_csv(path: Path, frame: Any) -> None:
    """Writes a pandas frame, with `'` before any text that a spreadsheet would run as a formula."""
    text = frame.select_dtypes(exclude=["number", "bool"]).columns
    escaped = frame.assign(**{column: frame[column].map(_escape) for column in text})
    # Excel reads UTF-8 only after a byte-order mark; plain ASCII is left without one.
    content = escaped.to_csv(index=False, lineterminator="\n", float_format="%.9g")
    path.write_text(content, encoding="ascii" if content.isascii() else "utf-8-sig", newline="")


def _rows(text: str, delimiter: str) -> dict[int, list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    lines = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return {line: cells for line, cells in lines if any(cells)}


def _escape(cell: str) -> str:
    return f"'{cell}" if re.match(_FORMULA, cell) else cell


def _unescape(cell: str) -> str:
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell
