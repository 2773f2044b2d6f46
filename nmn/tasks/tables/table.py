"""A table as a world."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from ...errors import UsageError, shorten
from ...progress import note
from ...spreadsheets import Rows, detect_delimiter, is_json_lines, read_rows
from ..cell_parsing import MAGNITUDES, parse_cell
from ..column_parsing import DEFAULT_FORMAT, CellFormat, ParsedColumn, parse_columns
from ..mentions import Linked, Named, fold, link
from ..numbers import is_code, lone_number
from ..question_files import composed

MAX_CELLS = 1_000_000
_DESCRIBED = _SNIFFED = 30  # rows
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average):?", re.IGNORECASE)
_ROUNDING = 0.02
_FOOTNOTE = re.compile(r"[*#†`]|\w+:")


class Table:
    """Columns of text, by their folded headings."""

    def __init__(self, columns: Mapping[str, Sequence[str]], cell_format: CellFormat = DEFAULT_FORMAT) -> None:
        self.columns, self.cell_format = columns, cell_format
        self.comparison_error: str | None = None  # why the latest failed comparison failed
        self._parsed_columns: dict[str, ParsedColumn] = {}
        self._reported_columns: set[str] = set()
        self.literals = tuple(columns)
        self.height = len(columns[self.literals[0]])
        self._linked: dict[str, Linked] = {}
        self._masks: dict[str, np.ndarray] = {}

    @staticmethod
    def of(records: Sequence[Mapping[str, str]], place: str, cell_format: CellFormat = DEFAULT_FORMAT) -> Table:
        """From a record for each row."""
        headings = list(dict.fromkeys(heading for record in records for heading in record))
        if not 0 < len(records) * len(headings) <= MAX_CELLS:
            raise UsageError(f"{place} has {len(records) * len(headings):,} cells; a table has 1 to {MAX_CELLS:,}")
        columns = {fold(name) or "unnamed": [composed(row.get(name, "")) for row in records] for name in headings}
        if len(columns) < len(headings):
            raise UsageError(f"{place}: two of the headings {shorten(', '.join(headings))} mean the same; rename one")
        return Table(columns, cell_format)

    @staticmethod
    def read(path: Path, cell_format: CellFormat = DEFAULT_FORMAT) -> Table:
        """From a CSV, TSV or JSON Lines file."""
        rows = read_rows(path)
        has_semicolons = not is_json_lines(path) and detect_delimiter(path) == ";"
        cell_format = cell_format._replace(has_semicolons=has_semicolons)
        while len(rows) > 1 and _is_footer(rows, cell_format):
            note(f"{path}, line {rows.popitem()[0]} is a total or a footnote, so it is left out")
        for line in _find_inner_totals(rows, cell_format):
            note(f"{path}, line {line} is a total, so it is left out")
            del rows[line]
        if _has_units(list(rows.values())):
            note(f"{path}, line {min(rows)} gives units, so it is left out")
            del rows[min(rows)]
        return Table.of(list(rows.values()), str(path), cell_format)

    def parse_column(self, name: str) -> ParsedColumn:
        """Return a column as comparable numbers. The others are parsed only if they may decide its decimal mark."""
        if name not in self._parsed_columns:
            text = "".join(self.columns[name])
            names = self.literals if "." in text or "," in text else (name,)
            parsed = parse_columns([self.columns[heading] for heading in names], self.cell_format)
            self._parsed_columns.update(zip(names, parsed, strict=True))
        return self._parsed_columns[name]

    @cached_property
    def numbers(self) -> dict[str, list[float]]:
        """Of the columns that have any. A cell that is no number is NaN."""
        columns = zip(self.literals, parse_columns(list(self.columns.values()), self.cell_format), strict=True)
        return {name: column.numbers for name, column in columns if not all(map(math.isnan, column.numbers))}

    def find_cell_error(self, column: str, rows: Iterable[int]) -> str | None:
        """Return why the first of `rows` that can't be compared can't be, or None if all can."""
        errors = self.parse_column(column).errors
        row = next((row for row in rows if row in errors), None) if errors else None
        if row is None:
            return None
        return f"column '{column}', row {row + 1}: '{shorten(self.columns[column][row], 40)}' {errors[row]}"

    def list_cell_errors(self) -> list[str]:
        """Return the first error of each column in which most cells look like numbers or dates."""
        errors = []
        for name, cells in self.columns.items():
            if 2 * sum(parse_cell(cell) is not None for cell in cells) >= sum(map(bool, cells)):
                errors.append(self.find_cell_error(name, range(self.height)))
        return [error for error in errors if error]

    def check_comparable(self, column: str, rows: Sequence[int]) -> bool:
        """Return whether `rows` of `column` can be compared. Records the error, or reports skipped cells once."""
        if self.parse_column(column).is_complete:
            return True
        if error := self.find_cell_error(column, rows):
            self.comparison_error = error
            return False
        if column not in self._reported_columns:
            self._reported_columns.add(column)
            parsed = self.parse_column(column)
            cells = enumerate(zip(self.columns[column], parsed.numbers, strict=True))
            markers = {
                cell for row, (cell, number) in cells if cell and math.isnan(number) and row not in parsed.errors
            }
            if markers:
                note(f"column '{column}': comparisons treat {', '.join(map(repr, sorted(markers)))} as an empty cell")
        return True

    @cached_property
    def folded(self) -> dict[str, list[str]]:
        """The cells as they are compared."""
        return {name: list(map(fold, cells)) for name, cells in self.columns.items()}

    @cached_property
    def ranked(self) -> np.ndarray:
        """[3, rows, columns]: each cell's number, and how many in its column are smaller, and larger."""
        found = np.zeros((3, len(self.literals), self.height))
        found[0] = [self.numbers.get(name, [math.nan] * self.height) for name in self.literals]
        for numbers, smaller, larger in found.transpose(1, 0, 2):
            ordered = np.sort(numbers[known := ~np.isnan(numbers)])
            smaller[known] = np.searchsorted(ordered, numbers[known])
            larger[known] = len(ordered) - np.searchsorted(ordered, numbers[known], "right")
        return found.transpose(0, 2, 1)

    @cached_property
    def commonest(self) -> np.ndarray:
        """[rows, columns]: whether a cell is its column's most frequent, and occurs more than once."""
        counts = np.array([list(map(Counter(cells).__getitem__, cells)) for cells in self.folded.values()]).T
        return (counts == counts.max(0)) & (counts > 1)

    def mask(self, text: str) -> np.ndarray:
        """[rows, columns]: the cells that are that text or number."""
        if text not in self._masks:
            self._masks[text] = np.zeros((self.height, len(self.literals)), dtype=bool)
            for number, name in enumerate(self.literals):
                self._masks[text][self.matching(name, text), number] = True
        return self._masks[text]

    def matching(self, column: str, text: str) -> list[int]:
        """The rows whose cell is that text or, however it is written, that number."""
        folded, cells, number = fold(text), self.folded[column], math.nan
        if parse_cell(text) is not None and not is_code(text):
            number = self.parse_column(column).parse_value(text)
        if math.isnan(number):
            return [row for row, cell in enumerate(cells) if cell == folded]
        pairs = enumerate(zip(cells, self.parse_column(column).numbers, strict=True))
        return [row for row, (cell, own) in pairs if cell == folded or (own == number and not is_code(cell))]

    def link(self, question: str) -> Linked:
        """Its cells in a question, and all numbers."""
        if question not in self._linked:
            self._linked[question] = link(question, self._look_up)
        return self._linked[question]

    def lines(self) -> list[str]:
        """The first rows, numbered from 1."""
        rows = [self.literals, *zip(*(cells[:_DESCRIBED] for cells in self.columns.values()), strict=True)]
        lines = [f"{number or 'row':>3}  " + " | ".join(shorten(x, 40) for x in row) for number, row in enumerate(rows)]
        return lines + [f"and {self.height - _DESCRIBED:,} more"] * (self.height > _DESCRIBED)

    def _look_up(self, phrases: Sequence[str]) -> dict[str, Named]:
        wanted = set(phrases)
        found = {
            text: Named("text", text, ("value",)) for own in self.folded.values() for text in wanted.intersection(own)
        }
        accented = {_unaccented(x): x for own in self.folded.values() for x in own if not x.isascii()}
        found = {text: Named("text", accented[text], ("value",)) for text in wanted.intersection(accented)} | found
        numbers = [text for text in wanted if _is_number_phrase(text)]
        return found | {text: Named("number", text, ("value",)) for text in numbers}


def _is_number_phrase(text: str) -> bool:
    """Whether a phrase of a question is a number or a date, or a number with a magnitude, such as '2 million'."""
    number, _, last_word = text.rpartition(" ")
    number = number if last_word in MAGNITUDES else text
    return number[-1:].isdigit() and not math.isnan(lone_number(number))


def _parse_numbers(columns: Sequence[Sequence[str]], cell_format: CellFormat = DEFAULT_FORMAT) -> list[list[float]]:
    """Each cell's number, or NaN. Unlike in a comparison, an ambiguous cell takes its first reading."""
    return [
        [
            next(iter(cell.values.values())) if math.isnan(number) and (cell := parse_cell(text)) else number
            for text, number in zip(texts, column.numbers, strict=True)
        ]
        for texts, column in zip(columns, parse_columns(columns, cell_format), strict=True)
    ]


def _unaccented(text: str) -> str:
    return "".join(x for x in unicodedata.normalize("NFD", text) if not unicodedata.combining(x))


def _has_units(records: Sequence[Mapping[str, str]]) -> bool:
    """Whether the first row is blank in its first column, and has only words, over columns of only numbers."""
    first, below = records[0], records[1:_SNIFFED]
    filled = [name for name, cell in first.items() if cell]
    if len(below) < 2 or not filled or next(iter(first.values())):
        return False
    if not all(math.isnan(lone_number(first[name])) for name in filled):
        return False
    columns = _parse_numbers([[row[name] for row in below if row.get(name)] for name in filled])
    # A cell such as '950 km' or '12*' is a value, but '(1000 t)' is a unit.
    has_values = any(parse_cell(first[name]) and not first[name].startswith("(") for name in filled)
    return not has_values and all(column and not any(map(math.isnan, column)) for column in columns)


def _find_inner_totals(rows: Rows, cell_format: CellFormat) -> list[int]:
    """Return the lines of totals that are not at the end: a subtotal, or the sum of its group or of all other rows."""
    labels = {line: next(filter(None, row.values()), "") for line, row in rows.items()}
    data_rows = {line: rows[line] for line, label in labels.items() if not _TOTAL.fullmatch(label)}
    totals, group = [], list[Mapping[str, str]]()
    for line, row in rows.items():
        if line in data_rows:
            group.append(row)
            continue
        parts = [part for part in (group, list(data_rows.values())) if len(part) > 1]
        if any(_is_exact_sum(row, part, cell_format) for part in parts) or (
            data_rows and labels[line].lower().startswith(("subtotal", "grand"))
        ):
            totals.append(line)
        group = []
    return totals


def _is_exact_sum(total: Mapping[str, str], records: Sequence[Mapping[str, str]], cell_format: CellFormat) -> bool:
    """Whether `total` has numbers, and each is the sum of its column in `records`."""
    columns = _parse_numbers([[row.get(name, "") for row in (total, *records)] for name in total], cell_format)
    sums = [(column[0], float(np.nansum(column[1:]))) for column in columns if not math.isnan(column[0])]
    return bool(sums) and all(math.isclose(stated, computed, rel_tol=1e-3) for stated, computed in sums)


def _is_footer(rows: Rows, cell_format: CellFormat) -> bool:
    """Whether the last row is a total; or is one cell that is marked as a note, or stands after a gap."""
    lines = reversed(rows)
    last, before = next(lines), next(lines)
    first, *others = [cell for cell in rows[last].values() if cell] or [""]
    is_apart = last > before + 1 and not any("\n" in cell for cell in rows[before].values())
    if _TOTAL.fullmatch(first):
        return (
            first.lower() not in ("total", "sum", "average") or is_apart or _sums_up(list(rows.values()), cell_format)
        )
    return bool(not others and (is_apart or _FOOTNOTE.match(first)))


def _sums_up(records: Sequence[Mapping[str, str]], cell_format: CellFormat) -> bool:
    """Whether the last row has no number, or one that is about its column's sum or mean. If not, Total is a name."""
    body = [row for row in records[:-1] if not any(map(_TOTAL.fullmatch, row.values()))]
    columns = _parse_numbers([[row.get(name, "") for row in (*body, records[-1])] for name in records[-1]], cell_format)
    pairs = [(own[-1], [x for x in own[:-1] if not math.isnan(x)]) for own in columns if not math.isnan(own[-1])]
    return not pairs or any(
        math.isclose(last, sum(above) / count, rel_tol=_ROUNDING)
        for last, above in pairs
        for count in (1, len(above) or 1)
    )
