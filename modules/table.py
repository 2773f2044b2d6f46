"""Exact steps over a table.

    how long was the last game before the one in athens?
    select[duration](argmax[year](less[year](rows, select[year](where[city](rows, value[athens])))))

A module fails on a column that the table lacks. A comparison or superlative fails if one of its rows has a cell that
can't be compared; only missing values are left out.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import nmn
from nmn import Fallible, Raw, UsageError
from nmn.tasks.cell_parsing import parse_cell
from nmn.tasks.column_parsing import ParsedColumn, parse_lone_value
from nmn.tasks.mentions import fold
from nmn.tasks.name_sets import Names
from nmn.tasks.tables.table import Table


class Content(NamedTuple):
    """Some texts; their number, or NaN unless they have just one; and the column that they came from."""

    texts: Names
    number: float = math.nan
    column: str | None = None
    parsed_column: ParsedColumn | None = None  # by whose conventions a value that is compared with it is read


Tables = Annotated[list[Table], nmn.World()]
Rows = Annotated[list[Sequence[int]], nmn.Type("Rows")]
Value = Annotated[list[Content], nmn.Type("Value")]
Cells = Annotated[Value, nmn.Type("Cells")]  # found in the table, and not in the question
Truth = Annotated[list[Content], nmn.Type("Truth")]
Offers = list[Sequence[str]]


@nmn.module_set("table")
class TableSet(nmn.ModuleSet):
    """Selecting, comparing and counting the rows of a table."""

    roots = (Cells, Truth)
    light = True

    def stem(self, worlds: Any) -> list[Table]:
        if not (isinstance(worlds, list) and isinstance(worlds[0], Table)):
            raise UsageError("the table modules run on tables; use task: tables or olympics")
        return worlds

    def head(self, values: list[Content], kind: str) -> list[Names]:
        return [own.texts for own in values]

    def readable(self, values: list[Any], kind: str, world: list[Table]) -> list[Any]:
        return [[row + 1 for row in values[0]]] if kind == "Rows" else self.head(values, kind)


def _by_row(step: Callable[..., Any], tables: list[Table], columns: list[str], *inputs: list[Any]) -> Fallible[Any]:
    """Take `step` in each table that has the column. It gives None where it fails."""
    rows = zip(tables, map(fold, columns), *inputs, strict=True)
    values = [step(table, column, *own) if column in table.columns else None for table, column, *own in rows]
    return Fallible(values, [value is None for value in values])


@nmn.module("rows", set="table")
class AllRows(nmn.Module):
    """Every row."""

    def forward(self, tables: Tables) -> Rows:
        return [range(table.height) for table in tables]


@nmn.module("value", set="table")
class Given(nmn.Module):
    """A text or number from the question."""

    def forward(self, text: Raw) -> Value:
        return [Content(Names([own]), parse_lone_value(own)) for own in text]


@nmn.module("where", set="table")
class Where(nmn.Module):
    """The rows that have the value in that column."""

    def forward(self, tables: Tables, column: Raw, rows: Rows, value: Value) -> Fallible[Rows]:
        return _by_row(self.step, tables, column, rows, value)

    def step(self, table: Table, column: str, rows: Sequence[int], value: Content) -> list[int]:
        return sorted({row for text in value.texts for row in table.matching(column, text)}.intersection(rows))

    def offer(self, tables: Tables, rows: Rows, value: Value) -> Offers:
        """The columns where it matches: more than the row that it came from, if it is from the table."""
        return [
            [
                column
                for column in _columns_for(own, table.literals)
                if len(self.step(table, column, among, own)) > bool(own.column)
            ]
            if len(among) > 1 and len(own.texts) == 1
            else ()
            for table, among, own in zip(tables, rows, value, strict=True)
        ]


@nmn.module("greater", set="table")
class Greater(nmn.Module):
    """The rows with a larger number in that column. It fails unless the value is one number."""

    holds: ClassVar[Any] = operator.gt

    def forward(self, tables: Tables, column: Raw, rows: Rows, value: Value) -> Fallible[Rows]:
        return _by_row(self.step, tables, column, rows, value)

    def step(self, table: Table, column: str, rows: Sequence[int], value: Content) -> list[int] | None:
        if not table.check_comparable(column, rows):
            return None
        holds, parsed = self.holds, table.parse_column(column)
        if math.isnan(bound := _convert_value(value, parsed)):
            table.comparison_error = _describe_mismatch(value, column, parsed)
            return None
        return [row for row in rows if holds(parsed.numbers[row], bound)]

    def offer(self, tables: Tables, rows: Rows, value: Value) -> Offers:
        """The columns where it keeps some of the rows, but not all."""
        return [
            [
                column
                for column in _columns_for(own, list(table.numbers))
                if 0 < len(self.step(table, column, among, own) or ()) < len(among)
            ]
            if len(among) > 1
            else ()
            for table, among, own in zip(tables, rows, value, strict=True)
        ]


@nmn.module("less", set="table")
class Less(Greater):
    """The rows with a smaller number in that column."""

    holds = operator.lt


@nmn.module("argmax", set="table")
class Argmax(nmn.Module):
    """The rows with the largest number in that column: all that tie."""

    best: ClassVar[Any] = max

    def forward(self, tables: Tables, column: Raw, rows: Rows) -> Fallible[Rows]:
        return _by_row(self.step, tables, column, rows)

    def step(self, table: Table, column: str, rows: Sequence[int]) -> list[int] | None:
        if not table.check_comparable(column, rows):
            return None
        numbers = table.parse_column(column).numbers
        rows = [row for row in rows if not math.isnan(numbers[row])]
        best = self.best((numbers[row] for row in rows), default=None)
        return [row for row in rows if numbers[row] == best]

    def offer(self, tables: Tables, rows: Rows) -> Offers:
        """For several rows, the columns of numbers."""
        return [list(table.numbers) if len(own) > 1 else () for table, own in zip(tables, rows, strict=True)]


@nmn.module("argmin", set="table")
class Argmin(Argmax):
    """The rows with the smallest number in that column."""

    best = min


@nmn.module("select", set="table")
class Select(nmn.Module):
    """The rows' cells in that column, leaving out blank ones."""

    def forward(self, tables: Tables, column: Raw, rows: Rows) -> Fallible[Cells]:
        return _by_row(self.step, tables, column, rows)

    def step(self, table: Table, column: str, rows: Sequence[int]) -> Content:
        cells, parsed = table.columns[column], table.parse_column(column)
        found = {cells[row]: row for row in rows if cells[row]}
        return Content(
            Names(found), parsed.numbers[min(found.values())] if len(found) == 1 else math.nan, column, parsed
        )

    def offer(self, tables: Tables, rows: Rows) -> Offers:
        """Every column."""
        return [table.literals for table in tables]


@nmn.module("count", set="table")
class Count(nmn.Module):
    """The number of rows."""

    def forward(self, rows: Rows) -> Cells:
        return [Content(Names([str(len(own))]), len(own), "") for own in rows]


@nmn.module("above", set="table")
class Above(nmn.Module):
    """Whether the first is more than the second. It fails unless each is one number."""

    holds: ClassVar[Any] = operator.gt

    def forward(self, first: Cells, second: Value) -> Fallible[Truth]:
        pairs = [(a.number, _convert_value(b, a.parsed_column)) for a, b in zip(first, second, strict=True)]
        truths = [Content(Names(["yes" if self.holds(a, b) else "no"])) for a, b in pairs]
        return Fallible(truths, [math.isnan(a + b) for a, b in pairs])


@nmn.module("below", set="table")
class Below(Above):
    """Whether the first is less than the second."""

    holds = operator.lt


@nmn.module("equals", set="table")
class Equals(nmn.Module):
    """Whether the two are the same number or text."""

    def forward(self, first: Cells, second: Value) -> Truth:
        same = (
            a.number == _convert_value(b, a.parsed_column) or {*map(fold, a.texts)} == {*map(fold, b.texts)}
            for a, b in zip(first, second, strict=True)
        )
        return [Content(Names(["yes" if own else "no"])) for own in same]


def _convert_value(value: Content, target: ParsedColumn | None) -> float:
    """Return the number of `value` for a comparison with the column `target`, or NaN if their units differ."""
    if target is None:
        return value.number
    if value.column is None:  # from the question
        return target.parse_value(next(iter(value.texts)))
    unit = value.parsed_column.unit if value.parsed_column else ""
    return math.nan if unit and target.unit and unit != target.unit else value.number


def _describe_mismatch(value: Content, column: str, target: ParsedColumn) -> str | None:
    """Return an error if `value` is a number or a date that doesn't fit `target`."""
    if len(value.texts) != 1 or parse_cell(str(value.texts)) is None:
        return None
    unit = f" ({target.unit})" if target.unit else ""
    return (
        f"column '{column}'{unit} with '{value.texts}', which is ambiguous or has another unit; write it as the"
        " column's cells are written, and a date as 2008-08-24"
    )


def _columns_for(value: Content, columns: Sequence[str]) -> Sequence[str]:
    """A value from the table is compared only with its own column."""
    return columns if value.column is None else [value.column] * (value.column in columns)
