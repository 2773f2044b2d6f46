"""Writing tables so that text stays text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .errors import UsageError
from .spreadsheets import is_json_lines
from .writing import replacing, to_json, write_text

_FORMULA = re.compile(r"'*\s*(?:[=@]|[+-](?![\d.]*$))|'*[\t\r]")  # a signed number is not one
_XLSX_ROWS, _XLSX_CHARACTERS = 1_048_576, 32_767


def write_table(path: Path, rows: Iterable[Sequence[str | float]]) -> None:
    """Write .xlsx, with each string a text cell; .jsonl; or else CSV, with an apostrophe before would-be formulas."""
    if path.suffix.lower() == ".xlsx":
        return _write_workbook(path, list(rows))
    if is_json_lines(path):
        headings, *body = rows
        return write_text(
            path, "".join(to_json(dict(zip(map(str, headings), row, strict=True))) + "\n" for row in body)
        )
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n")
    writer.writerows(["'" + x if isinstance(x, str) and _FORMULA.match(x) else x for x in row] for row in rows)
    write_text(path, "\N{BYTE ORDER MARK}" + text.getvalue())  # without it, Excel garbles accents


def unguarded(cell: str) -> str:
    """A cell of a CSV file from `write_table`, as it was given."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _write_workbook(path: Path, rows: list[Sequence[str | float]]) -> None:
    from xlsxwriter import Workbook

    if len(rows) > _XLSX_ROWS or any(len(str(cell)) > _XLSX_CHARACTERS for row in rows for cell in row):
        raise UsageError(f"{path} would have more rows, or longer cells, than a workbook can hold; write a .csv file")
    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            for column, cell in enumerate(row):
                (sheet.write_string if isinstance(cell, str) else sheet.write_number)(number, column, cell)
        sheet.freeze_panes(1, 0)
        sheet.autofit()
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())
