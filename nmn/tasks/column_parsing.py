"""Parsing a column into comparable numbers. A cell that can't be compared with the others gets an error message."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from .cell_parsing import DATE, ParsedCell, is_missing, parse_cell
from .dates import DateOrder
from .numbers import CURRENCY_SIGN

DecimalMark = Literal[".", ","]
_MAX_SPAN_WITHOUT_CENTURY = 50  # years; with more, swapping the centuries would give a shorter span
_OPTIONAL_UNIT = re.compile(rf"%|[a-zA-Z]{{0,3}}{CURRENCY_SIGN}")  # often written on only some cells
_NOT_A_NUMBER = "is not a number or a date; correct it, or leave it empty"
_TRAILING_ZERO = re.compile(r"[.,]\d\d0(?!\d)")


class CellFormat(NamedTuple):
    """How to read ambiguous cells. None means that it is inferred from the table."""

    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    has_semicolons: bool = False  # as the file's delimiter, which spreadsheets use where the decimal mark is a comma


DEFAULT_FORMAT = CellFormat()


class ParsedColumn(NamedTuple):
    """A number for each cell. It is NaN for a missing value, and for the rows in `errors`."""

    numbers: list[float]
    errors: dict[int, str]
    unit: str = ""
    decimal_mark: str | None = None
    date_order: str | None = None
    is_complete: bool = False  # whether every cell is known to have a number

    def parse_value(self, text: str) -> float:
        """Parse `text` by this column's conventions. Return NaN if it is ambiguous or has another unit."""
        cell = parse_cell(text)
        if cell is None or (cell.unit and self.unit and cell.unit != self.unit):
            return math.nan
        if cell.unit == DATE and self.date_order is None and len(set(cell.values.values())) == 1:
            return next(iter(cell.values.values()))
        return _choose_value(cell, self.decimal_mark or ".", self.date_order)


def parse_lone_value(text: str) -> float:
    """Parse a value that has no column, with a point as the decimal mark where it is ambiguous; or return NaN."""
    return ParsedColumn([], {}).parse_value(text)


def parse_columns(columns: Sequence[Sequence[str]], cell_format: CellFormat = DEFAULT_FORMAT) -> list[ParsedColumn]:
    """Parse the columns of a table. One that doesn't show its decimal mark takes that of the others."""
    parsed = [None if all(map(str.isdecimal, column)) else list(map(parse_cell, column)) for column in columns]
    table_marks = {cell.decimal_mark for cells in parsed for cell in cells or () if cell and cell.decimal_mark}
    return [
        ParsedColumn(list(map(float, column)), {}, "", None, None, True)
        if cells is None
        else _parse_column(column, cells, table_marks, cell_format)
        for column, cells in zip(columns, parsed, strict=True)
    ]


def _parse_column(
    texts: Sequence[str], cells: list[ParsedCell | None], table_marks: set[str], cell_format: CellFormat
) -> ParsedColumn:
    valid_cells = [cell for cell in cells if cell]
    if not valid_cells:  # a column of text
        errors = {row: _NOT_A_NUMBER for row, text in enumerate(texts) if not is_missing(text)}
        return ParsedColumn([math.nan] * len(texts), errors)
    unit = next(iter(Counter(cell.unit for cell in valid_cells if cell.unit).most_common(1)), ("", 0))[0]
    bare_count = sum(not cell.unit for cell in valid_cells)
    if 2 * bare_count > len(valid_cells) and unit != DATE and not _OPTIONAL_UNIT.fullmatch(unit):
        unit = ""
    mark = cell_format.decimal_mark or _infer_decimal_mark(texts, cells, table_marks, cell_format.has_semicolons)
    order = cell_format.date_order or _infer_date_order([cell for cell in valid_cells if cell.unit == DATE])
    numbers, errors = [math.nan] * len(texts), {}
    for row, (text, cell) in enumerate(zip(texts, cells, strict=True)):
        if cell is None:
            if not is_missing(text):
                errors[row] = _NOT_A_NUMBER
        elif math.isnan(value := _choose_value(cell, mark, order)):
            errors[row] = (
                "is a date whose day and month can't be told apart; write it as 2008-08-24, or set task.date_order to"
                " dmy, mdy or ymd"
                if cell.unit == DATE
                else "may have a decimal mark or a thousands separator; remove thousands separators, or set"
                " task.decimal_mark to '.' or ','"
            )
        elif not _fits_unit(cell.unit, value, unit):
            errors[row] = (
                f"has {_describe_unit(cell.unit)}, but other cells have {_describe_unit(unit)};"
                " convert them to one unit"
            )
        else:
            numbers[row] = value
    short_rows = [row for row, cell in enumerate(cells) if cell and not cell.has_century and row not in errors]
    years = [numbers[row] for row in short_rows]
    if years and min(years) < 2000 <= max(years) and max(years) - min(years) > _MAX_SPAN_WITHOUT_CENTURY:
        for row in short_rows:
            numbers[row], errors[row] = math.nan, "has a year whose century is ambiguous; write it with four digits"
    return ParsedColumn(numbers, errors, unit, mark, order)


def _choose_value(cell: ParsedCell, decimal_mark: str | None, date_order: str | None) -> float:
    if None in cell.values:
        return cell.values[None]
    if cell.unit != DATE:
        return cell.values.get(decimal_mark, math.nan)
    if date_order is None and cell.has_century and len(set(cell.values.values())) == 1 and len(cell.values) > 1:
        return next(iter(cell.values.values()))  # 5/5/2008
    return cell.values.get(date_order, math.nan)


def _infer_decimal_mark(
    texts: Sequence[str], cells: list[ParsedCell | None], table_marks: set[str], has_semicolons: bool
) -> str | None:
    """Return the mark by which to read cells such as 1.200 and 1,200, or None if the table doesn't determine it."""
    pairs = [(text, cell) for text, cell in zip(texts, cells, strict=True) if cell and cell.unit != DATE]
    if column_marks := {cell.decimal_mark for _, cell in pairs if cell.decimal_mark}:
        return column_marks.pop() if len(column_marks) == 1 else None
    ambiguous = [(text, cell) for text, cell in pairs if None not in cell.values]
    has_point = any(abs(cell.values["."]) < abs(cell.values[","]) for _, cell in ambiguous)
    has_comma = any(abs(cell.values["."]) > abs(cell.values[","]) for _, cell in ambiguous)
    has_integers = len(ambiguous) < len(pairs)
    # A number format that writes the decimal 1.200 with its zeros would also write 950 as 950.000.
    implied_mark = None
    if has_point != has_comma and has_integers and any(_TRAILING_ZERO.search(text) for text, _ in ambiguous):
        implied_mark = "," if has_point else "."
    if len(table_marks) == 1:
        [table_mark] = table_marks
        return table_mark if implied_mark in (None, table_mark) else None
    if has_semicolons:
        return implied_mark
    return None if has_point and has_integers else "."


def _infer_date_order(dates: Sequence[ParsedCell]) -> str | None:
    """Return the only order that every date allows. The year comes first only if nothing else is possible."""
    orders = {"dmy", "mdy", "ymd"}.intersection(*(date.values for date in dates if None not in date.values))
    orders = orders - {"ymd"} or orders
    return orders.pop() if len(orders) == 1 else None


def _fits_unit(cell_unit: str, value: float, column_unit: str) -> bool:
    if cell_unit or not column_unit:
        return cell_unit == column_unit
    if column_unit == DATE:
        return value.is_integer() and 0 < value < 10_000  # a year
    return value == 0 or _OPTIONAL_UNIT.fullmatch(column_unit) is not None


def _describe_unit(unit: str) -> str:
    return {"": "no unit", DATE: "a date"}.get(unit, f"the form {unit}" if ":" in unit else f"the unit '{unit}'")
