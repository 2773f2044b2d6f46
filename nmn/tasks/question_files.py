"""A user's own questions, a row each, in a CSV or JSON Lines file: finding the file, and a split's rows in it."""

import difflib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ..errors import LayoutError, UsageError, shorten, unknown_name
from ..progress import note
from ..spreadsheets import Rows, read_rows
from ..syntax.layout import Layout
from ..syntax.tokens import check_question
from ..syntax.vocabulary import distinct
from .auto_split import AutoSplit
from .examples import Examples
from .submissions import check_ids

ValShare = Annotated[float, Field(gt=0, lt=1)]
DEFAULT_VAL_SHARE = 0.2
_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson")
_SPLITS = {"training": "train", "validation": "val", "valid": "val", "dev": "val", "testing": "test"}
_ALL, _SCORED = "all", ("val", "test")
_VARIANT_SUFFIX = re.compile(r"(?:[ _.-]?\d+|[ _.-]?[ab]|[ _.-](?!set$|data$|split$).+)$")  # test2, valB, test-hard


def read_questions(path: Path, world: str | None) -> Rows:
    """All the rows, each with an id. `world` is the heading of the column that says what a question is about."""
    rows = read_rows(path, *filter(None, [world, "question"]), nested=() if world == "image" else ("answer", "table"))
    rows = {line: {key: composed(cell) for key, cell in row.items()} for line, row in rows.items()}
    if world:
        _require(path, rows, world)
    if has_ids := any(row.get("id") for row in rows.values()):
        _require(path, rows, "id")
    for number, (line, row) in enumerate(rows.items(), 1):
        check_question(row["question"], f"{path}, line {line}: the question")
        row["id"] = row["id"] if has_ids else str(number)
    check_ids(path, [row["id"] for row in rows.values()])
    return rows


def read_split_of(data: Path, split: str, auto_split: AutoSplit, others: Collection[Path] = ()) -> tuple[Path, Rows]:
    """The file that holds a split, and the split's rows. `data` is that file, or a folder that has it and `others`.

    Without a column or a file for the split, `auto_split` decides.
    """
    path, is_one_split = _file_for(data, split, others) if data.is_dir() else (data, False)
    rows, wanted = read_questions(path, auto_split.world_column), split_name(split)
    is_marked = any(row.get("split") for row in rows.values())
    if not (is_one_split or is_marked or split == _ALL) and split_name(path.stem) in _SCORED:
        if wanted not in _SCORED:
            raise UsageError(
                f"{path} is named as a split to score, so it has no split '{split}'; to divide it, rename it or add a"
                " split column"
            )
        is_one_split = True
    if split == _ALL or (is_one_split and not is_marked):
        return path, rows
    if is_marked:
        _require(path, rows, "split")
        parts = {line: split_name(row["split"]) for line, row in rows.items()}
        _check_split_values(path, parts)
    else:
        for other in _list_tables(data, others) if data.is_dir() else ():
            if other != path and split_name(other.stem) == wanted:
                raise UsageError(
                    f"{data} holds {other.name}, but {wanted} would be a part of {path.name}; rename that to"
                    f" train{path.suffix}, or name one of them with --data FILE"
                )
        sides = zip(rows, auto_split.assign_rows(path, rows), strict=True)
        parts = {line: "val" if is_val else "train" for line, is_val in sides}
        if wanted in ("train", "val") and wanted not in parts.values():
            raise UsageError(
                f"{path} has too few {auto_split.world_column or 'question'}s to divide: none is assigned to {wanted};"
                " add a split column or more rows, or change task.val_share"
            )
    if wanted not in parts.values():
        raise UsageError(
            f"{path} has no split '{split}', only {', '.join(sorted(set(parts.values())))};"
            " choose one with --split NAME, or in a recipe with --set split=NAME"
        )
    rows = {line: row for line, row in rows.items() if parts[line] == wanted}
    if not is_marked:
        note(f"{path} has no split column, so {split} is {len(rows):,} of all its {len(parts):,} rows")
    elif wanted == "train" and (unused := Counter(x for x in parts.values() if x not in ("train", *_SCORED))):
        note(f"{path}: not in train, val or test: " + ", ".join(f"{n:,} rows of '{x}'" for x, n in unused.items()))
    return path, rows


def examples_of(name: str, path: Path, rows: Rows, world: str | None) -> tuple[Examples, list[str]]:
    """Examples that can't yet load their worlds, and the name of each world."""

    def column(heading: str) -> list[str] | None:
        cells = [row.get(heading, "") for row in rows.values()]
        return cells if any(cells) else None

    if answers := column("answer"):
        _require(path, rows, "answer")
    elif "answer" not in (first := next(iter(rows.values()))):
        headings = ", ".join(name for name in first if name != "id")
        note(f"{path} has no answers, as none of its columns ({headings}) is headed 'answer'")
    worlds, world_ids = distinct(row[world] if world else "" for row in rows.values())
    layouts = [_layout(path, line, row.get("layout")) for line, row in rows.items()] if column("layout") else None
    ids, questions = column("id") or [], column("question") or []
    return Examples(
        name, ids, questions, world_ids, lambda _: None, answers, layouts, column("type"), files=[path]
    ), worlds


def split_name(text: str) -> str:
    """One spelling for each of train, val and test."""
    name = unicodedata.normalize("NFKC", text).lower().rstrip(".")
    return _SPLITS.get(name, name)


def composed(text: str) -> str:
    """With one spelling for each accented letter, and plain spaces."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def _list_tables(directory: Path, excluded: Collection[Path]) -> list[Path]:
    """Names are filtered as strings, because the directory may also hold 100,000 images."""
    names = [name for name in os.listdir(directory) if name.lower().endswith(_TABLES)]  # noqa: PTH208
    paths = [directory / name for name in sorted(names) if not name.startswith((".", "~"))]
    return [path for path in paths if path not in excluded]


def _file_for(folder: Path, split: str, others: Collection[Path]) -> tuple[Path, bool]:
    """The dataset's file in `folder`, and whether that is named for the split."""
    tables = _list_tables(folder, others)
    named = [path for path in tables if split_name(path.stem) == split_name(split)]
    if is_divided := len(tables) > 1 and any(split_name(path.stem) == "train" for path in tables):
        if not named:
            raise UsageError(f"{folder}: {unknown_name('split', split, [path.stem for path in tables])}")
        tables = named
    tables = [path for path in tables if path.stem.lower() == "questions"] or tables
    if len(tables) != 1:
        found = f"several tables ({', '.join(path.name for path in tables)})" if tables else "no .csv, .tsv or .jsonl"
        raise UsageError(f"{folder} holds {found}; name the dataset's file with --data FILE")
    return tables[0], is_divided


def _check_split_values(path: Path, splits: Mapping[int, str]) -> None:
    """Raise a UsageError for a misspelled train, val or test, whose rows would be left out of that split."""
    standard_names = {name: name for name in ("train", *_SCORED)} | _SPLITS
    first_lines = {value: line for line, value in reversed(list(splits.items()))}
    for value in sorted(first_lines.keys() - standard_names.keys()):
        for name in standard_names:
            if _is_misspelling(value, name):
                raise UsageError(
                    f"{path}, line {first_lines[value]}: the split '{shorten(value, 40)}' looks like a misspelling of"
                    f" '{name}'; correct it, or give a separate split a distinct name, such as '{name}-2'"
                )


def _is_misspelling(value: str, name: str) -> bool:
    if value == "eval" or _VARIANT_SUFFIX.sub("", value) in ("train", *_SCORED, *_SPLITS):
        return False
    letters = re.sub(r"[\W_]|(?:set|data|split)$", "", value)
    if sorted(letters) == sorted(name) or (len(letters) > 1 and name.startswith(letters)):
        return True
    blocks = difflib.SequenceMatcher(None, letters, name).get_matching_blocks()
    edit_count = max(len(letters), len(name)) - sum(block.size for block in blocks)
    if len(name) <= 4:  # one edit turns a short name into other words, such as 'rest' and 'cal'
        return edit_count <= 1 and (letters[:1] == name[0] or len(letters) != len(name))
    return edit_count <= (2 if letters[:2] == name[:2] and len(letters) <= len(name) else 1)


def _require(path: Path, rows: Rows, column: str) -> None:
    for line in (line for line, row in rows.items() if not row.get(column)):
        raise UsageError(f"{path}, line {line} has no {column}; fill it in, or remove the row")


def _layout(path: Path, line: int, text: str | None) -> Layout | None:
    try:
        return Layout.parse(text) if text else None
    except LayoutError as error:
        raise UsageError(f"{path}, line {line}: {error}") from None
