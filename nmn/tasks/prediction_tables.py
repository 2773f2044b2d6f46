"""Predictions for a user's own questions, as a table that names each question, so that row order doesn't matter."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import UsageError, shorten
from ..spreadsheet_writing import unguarded, write_table
from ..spreadsheets import is_json_lines, read_rows
from .auto_split import normalize_image_name
from .examples import Examples
from .mentions import fold
from .question_files import composed
from .submissions import in_order

Columns = Mapping[str, Sequence[str]]  # by heading, the cells that identify each example
_NORMALIZERS: dict[str, Callable[[str], str]] = {
    "image": normalize_image_name,
    "table": normalize_image_name,
    "question": fold,
}


def write_prediction_table(
    path: Path, examples: Examples, world_columns: Columns, predictions: Sequence[str], scores: Sequence[float] | None
) -> None:
    """Write each example's id, world, question and prediction, with its answer and score if it has them."""
    columns: dict[str, Sequence[Any]] = {"id": examples.ids, **world_columns}
    columns |= {"question": examples.questions, "prediction": predictions}
    if examples.answers is not None and scores is not None:
        columns["answer"] = list(map(str, examples.answers))
        columns["correct"] = [int(score) if score in (0, 1) else score for score in scores]
    write_table(path, [list(columns), *zip(*columns.values(), strict=True)])


def read_prediction_table(path: Path, examples: Examples, world_columns: Columns) -> list[str]:
    """Return the prediction for each example, matched by world and question where the file has those columns.

    An id may be only a row number, which changes when the dataset is sorted, so it just separates repeated questions.
    """
    unguard = str if is_json_lines(path) else unguarded
    rows = {
        line: {heading: composed(unguard(cell)) for heading, cell in row.items()}
        for line, row in read_rows(path, "prediction", nested=["answer", "prediction"]).items()
    }
    columns = {**world_columns, "question": examples.questions}
    headings = [heading for heading in columns if any(row.get(heading) for row in rows.values())]
    if not headings:
        if not all(row.get("id") for row in rows.values()):
            raise UsageError(f"{path} doesn't identify its questions; add the columns {' and '.join(columns)}, or id")
        return in_order(path, ((row["id"], row["prediction"]) for row in rows.values()), examples)

    ids_by_key, lines_by_key = defaultdict(list), defaultdict(list)
    for index, id_ in enumerate(examples.ids):
        ids_by_key[tuple(_NORMALIZERS[heading](columns[heading][index]) for heading in headings)].append(id_)
    for line, row in rows.items():
        lines_by_key[tuple(_NORMALIZERS[heading](row.get(heading, "")) for heading in headings)].append(line)
    pairs: list[tuple[str, str]] = []
    for key, lines in lines_by_key.items():
        ids, predictions = ids_by_key.get(key, []), [rows[line]["prediction"] for line in lines]
        cells = ", ".join(rows[lines[0]].get(heading, "") for heading in headings)
        subject = f"{path}, line {lines[0]}: '{shorten(cells, 80)}'"
        if not ids:
            raise UsageError(f"{subject} is not in {examples.name}; remove it, or name the split that it was made for")
        if len(lines) > len(ids):
            raise UsageError(f"{subject} has a duplicate in line {lines[-1]}; keep one answer")
        if len(set(predictions)) > 1:
            given_ids = [rows[line].get("id", "") for line in lines]
            if not set(given_ids) <= set(ids):
                raise UsageError(
                    f"{subject} matches {len(ids)} questions of {examples.name} and has different predictions; add the"
                    f" columns {' and '.join(columns)}, or give the dataset and the predictions an id column"
                )
            ids = given_ids
        pairs += zip(ids, predictions, strict=False)  # `in_order` reports the missing ones
    return in_order(path, pairs, examples)
