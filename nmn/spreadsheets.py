"""Reading the tables that people keep, as they are saved."""

import csv
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .errors import UsageError, shorten
from .files import open_text, read_lines, read_text

Rows = dict[int, dict[str, str]]  # by line, and then by heading

_LINES_ABOVE_HEADINGS = 20
_HALF_A_CHARACTER = re.compile("[\\ud800-\\udfff]")


def is_json_lines(path: Path) -> bool:
    """Whether the file's name says that it has a JSON object on each line."""
    return not {".jsonl", ".ndjson"}.isdisjoint(suffix.lower() for suffix in path.suffixes)


def read_rows(path: Path, *columns: str, nested: Collection[str] = ()) -> Rows:
    """The rows of a table, or the records of a .jsonl file, which must have these `columns`.

    Those that may be `nested` come as JSON text.
    """
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UsageError(f"{path} is a workbook, whose numbers may not be as they were typed; save it as CSV in UTF-8")
    if is_json_lines(path):
        return read_json_rows(path, *columns, nested=nested)
    if (rows := read_table(path, *columns)) is None:
        start = shorten(next(filter(None, read_lines(path)), ""), 80)
        wanted = ", ".join(columns) or "two columns or more"
        raise UsageError(f"{path} has no row of headings with {wanted}; it starts '{start}'")
    if not rows:
        raise UsageError(f"{path} has no rows")
    return rows


def read_table(path: Path, *columns: str) -> Rows | None:
    """A table's rows; or None if no early line has `columns` among its headings, whatever their case.

    Tabs, semicolons or commas may part the cells. Titles above the headings, and blank rows, are skipped.
    """
    lines = io.StringIO(read_text(path)).readlines()
    if not columns:
        dialect = _detect_dialect(lines)
        return dict(_table_rows(path, lines, *dialect)) if dialect else None
    for (first, line), delimiter in itertools.product(enumerate(lines[:_LINES_ABOVE_HEADINGS]), "\t;,"):
        headings = [_heading(cell.strip().strip('"')) for cell in line.split(delimiter)]
        if len(headings) > 1 and set(columns) <= set(headings):
            return dict(_table_rows(path, lines, first, delimiter))
    return None


def detect_delimiter(path: Path) -> str | None:
    """Return the delimiter that `read_table` finds when it is given no columns, or None."""
    with open_text(path) as file:
        dialect = _detect_dialect(list(itertools.islice(file, 2 * _LINES_ABOVE_HEADINGS)))
    return dialect[1] if dialect else None


def _detect_dialect(lines: list[str]) -> tuple[int, str] | None:
    """Return the index of the header line, and the delimiter.

    The delimiter is the one that gives the most early rows one width, unless its headings hold a likelier one.
    """
    found: list[tuple[int, int, str]] = []
    for delimiter in "\t;,":
        reader, rows = csv.reader(lines[: 2 * _LINES_ABOVE_HEADINGS], delimiter=delimiter), dict[int, list[str]]()
        with suppress(csv.Error):
            first = 0
            for cells in reader:
                rows[first], first = [cell.strip() for cell in cells], reader.line_num
        widths = Counter(len(cells) for cells in rows.values() if len(cells) > 1 and any(cells))
        for width, count in sorted(widths.items(), key=lambda pair: pair[::-1])[-1:]:
            reach = max(_reach(cells) for cells in rows.values() if len(cells) == width)
            full = next(line for line, cells in rows.items() if _reach(cells) >= reach)
            gap = max((line for line, cells in rows.items() if line < full and not any(cells)), default=-1)
            first = next((line for line, cells in rows.items() if line > gap and not _is_title(cells, reach)), -1)
            if first >= 0 and reach > 1 and not any(earlier in lines[first] for _, _, earlier in found):
                found.append((count, first, delimiter))
    if not found:
        return None
    _, first, delimiter = max(found, key=lambda own: own[0])
    return first, delimiter


def _reach(cells: list[str]) -> int:
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)


def _is_title(cells: list[str], reach: int) -> bool:
    """Whether a line is a lone cell, as no row of headings is, or starts with a label and its value, as in 'Date:'."""
    filled = [cell for cell in cells if cell]
    if len(filled) < 2:
        return not _reach(cells) == reach <= 3
    return filled[0].endswith(":") and not filled[1].endswith(":")


def _holds_rows(cell: str, delimiter: str, columns: int) -> bool:
    return any(line.count(delimiter) >= columns - 1 for line in cell.split("\n")[1:])


def _heading(cell: str) -> str:
    return " ".join(cell.lower().split())


def _table_rows(path: Path, lines: list[str], first: int, delimiter: str) -> Iterator[tuple[int, dict[str, str]]]:
    reader = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line, headings, typed = first + 1, list[str](), list[str]()
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if not headings:
                headings = [_heading(cell) or f"column {n}" for n, cell in enumerate(cells[: _reach(cells)], 1)]
                typed = list(map(_heading, cells[: len(headings)]))
                for twice in (name for name in headings if name and headings.count(name) > 1):
                    raise UsageError(f"{path}, line {line}: two columns are headed '{twice}'; rename one")
            elif any(_holds_rows(cell, delimiter, len(headings)) for cell in cells if "\n" in cell):
                raise csv.Error("it runs on over the next rows")
            elif any(cells[len(headings) :]):
                raise UsageError(
                    f"{path}, line {line} has {len(cells)} cells under {len(headings)} headings;"
                    f" head each column in line {first + 1}, or quote a cell that holds {delimiter!r}"
                )
            elif any(cells) and (
                _heading(cells[0]) != typed[0] or list(map(_heading, cells[: len(headings)])) != typed
            ):
                yield line, dict(itertools.zip_longest(headings, cells[: len(headings)], fillvalue=""))
            line = first + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {line}: a quotation mark is left open or misplaced ({error})") from None


def read_json_rows(path: Path, *columns: str, nested: Collection[str] = ()) -> Rows:
    """The records of a file of JSON lines, which must have these `columns`."""
    rows: Rows = {}
    for number, line in enumerate(read_lines(path), 1):
        if not line:
            continue
        record = json_line(path, number, line)
        row = {_heading(key): as_cell(value) for key, value in record.items()} if isinstance(record, dict) else {}
        if not set(columns) <= set(row):
            raise UsageError(f"{path}, line {number}: each line is an object with the keys {', '.join(columns)}")
        single = {*columns, "answer"} - set(nested)
        if any(isinstance(value, list | dict) for key, value in record.items() if _heading(key) in single):
            raise UsageError(
                f"{path}, line {number}: give one text or number for each of {', '.join(columns)} and answer"
            )
        if "\\u" in line and _HALF_A_CHARACTER.search("".join(row.values())):
            raise UsageError(f"{path}, line {number} has half of an escaped character, such as an emoji; remove it")
        rows[number] = row
    if not rows:
        raise UsageError(f"{path} has no rows")
    return rows


def json_line(path: Path, number: int, line: str) -> Any:
    """The value on a line of a file. Numbers come as text, so that 1.50 stays as typed."""
    try:
        return json.loads(line, parse_int=str, parse_float=str, parse_constant=str)
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"{path}, line {number}: not valid JSON ({getattr(error, 'msg', error)})") from None


def as_cell(value: object) -> str:
    """A JSON value as text."""
    return "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
