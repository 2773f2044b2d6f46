"""Questions about tables: a file of questions, each with its table's file name or with the table itself."""

import json
import math
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ...cache import key_of
from ...errors import UsageError
from ...progress import note
from ...spreadsheets import Rows, as_cell
from ..auto_split import AutoSplit
from ..column_parsing import CellFormat, DecimalMark
from ..dates import DateOrder
from ..examples import Examples
from ..mentions import fold
from ..name_sets import Names, SetTask
from ..numbers import quantity_of
from ..prediction_tables import Columns
from ..question_files import DEFAULT_VAL_SHARE, ValShare, examples_of, read_questions, read_split_of
from ..task import Files, WorldKey, task
from .table import Table


@task("tables")
class Tables(SetTask):
    """Your own tables, with a CSV or JSON Lines file of table, question and answer."""

    exact_modules = "table"
    companions = ()

    def __init__(
        self,
        val_share: ValShare = DEFAULT_VAL_SHARE,
        decimal_mark: DecimalMark | None = None,
        date_order: DateOrder | None = None,
    ) -> None:
        self.cell_format = CellFormat(decimal_mark, date_order)
        self.auto_split: AutoSplit = AutoSplit("table", val_share, self._matches_digest)

    def read(self, data: Path | None, split: str) -> Examples:
        if data is None:
            raise UsageError("name the file of questions, or its folder, with --data")
        return _examples(split, *read_split_of(data, split, self.auto_split), self.cell_format)

    def read_files(self, files: Files) -> Examples:
        return _examples(
            files.questions.stem, files.questions, read_questions(files.questions, "table"), self.cell_format
        )

    def get_world_keys(self, examples: Examples, world_ids: np.ndarray) -> list[WorldKey]:
        return [WorldKey(key_of(sorted(table.columns.items()))) for table in examples.load_worlds(world_ids)]

    def get_world_columns(self, examples: Examples) -> Columns:
        names = [examples.name_world(index).get("table", "") for index in examples.world_ids.tolist()]
        return {"table": names} if all(names) else {}

    def read_table(self, path: Path) -> list[Table]:
        """A batch of one world."""
        table = Table.read(path, self.cell_format)
        for error in table.list_cell_errors():
            note(f"{path}, {error}")
        return [table]

    def pop_failure_reason(self, example: Examples) -> str | None:
        [world] = example.load_worlds(example.world_ids)
        reason, world.comparison_error = world.comparison_error, None
        return reason and f"can't compare {reason}"

    def key(self, name: str) -> Hashable:
        return fold(name) if math.isnan(number := quantity_of(name)) else number

    def describe(self, world: Any) -> list[str]:
        return world[0].lines()

    def _matches_digest(self, path: Path, rows: Rows, digest: str) -> bool:
        return _examples("train", path, rows, self.cell_format).matches_digest(digest)


def about(examples: Examples, tables: list[Table]) -> Examples:
    """The same examples, able to load these tables."""
    digest = key_of(*(key_of(table.columns) for table in tables))
    return replace(examples, load_worlds=lambda numbers: [tables[n] for n in numbers.tolist()], worlds_digest=digest)


def _examples(name: str, path: Path, rows: Rows, cell_format: CellFormat) -> Examples:
    examples, worlds = examples_of(name, path, rows, "table")
    lines = {row["table"]: line for line, row in reversed(rows.items())}
    files = {own: path.parent / PureWindowsPath(own).as_posix() for own in worlds if not own.startswith(("[", "{"))}
    tables = [
        Table.read(files[own], cell_format)
        if own in files
        else _in_place(own, f"{path}, line {lines[own]}", cell_format)
        for own in worlds
    ]
    answers = examples.answers and list(map(Names.parse, examples.answers))
    examples = replace(examples, name_world=lambda index: {"table": worlds[index]} if worlds[index] in files else {})
    return about(replace(examples, answers=answers, files=[path, *files.values()]), tables)


def _in_place(text: str, place: str, cell_format: CellFormat) -> Table:
    try:
        records = [{key: as_cell(cell) for key, cell in record.items()} for record in json.loads(text)]
    except ValueError, AttributeError, RecursionError:
        raise UsageError(f"{place}: a table is a file's name, or a list of objects from headings to cells") from None
    return Table.of(records, f"{place}: the table", cell_format)
