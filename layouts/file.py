"""Layouts written elsewhere: by a language model, another parser or a person."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nmn
from nmn import Examples, Layout, LayoutError, UsageError
from nmn.files import read_json, read_lines
from nmn.models.strategy import Written
from nmn.spreadsheets import json_line, read_table
from nmn.tasks.splits import Split

from . import nmn2

_Key = tuple[str | None, tuple[str, ...] | None]  # an id and a question's words, where given
_Table = dict[_Key, Layout | LayoutError]
_ALONE: _Key = (None, None)


class _Entry(NamedTuple):
    place: str
    key: _Key
    layout: Any


@nmn.strategy("file")
class File(nmn.FixedStrategy):
    """Layouts from a file, matched to examples by id, by question or by line. Write it as file:PATH.

    `{split}` in the path stands for the name of the split.
    """

    answers_new_questions = False

    def __init__(self, grammar: nmn.Grammar, path: Path) -> None:
        super().__init__(grammar)
        self.path = path
        self._tables: dict[str, _Table] = {}  # by split
        self._candidates: dict[str, dict[str, list[Layout]]] = {}  # by split and id, where a file gives several

    def prepare(self, examples: Examples) -> None:
        self._tables[examples.name] = self._read(examples)
        super().prepare(examples)

    def write(self, examples: Examples) -> Sequence[Layout | LayoutError]:
        table = self._tables[examples.name]
        absent = LayoutError(f"{self._path(examples)} has no layout for this question; add one")
        keys = zip(examples.ids, map(nmn.tokenize, examples.questions), strict=True)
        return [table.get((i, words)) or table.get((i, None)) or table.get((None, words), absent) for i, words in keys]

    def candidates(self, examples: Examples) -> Sequence[Sequence[Written]]:
        if (several := self._candidates.get(examples.name)) is None:
            return super().candidates(examples)
        return [several[id_] for id_ in examples.ids]

    def _path(self, examples: Examples) -> Path:
        return Path(str(self.path).replace("{split}", Split.parse(examples.name).name))

    def _read(self, examples: Examples) -> _Table:
        path = self._path(examples)
        entries = list(_entries(path))
        if all(entry.key == _ALONE for entry in entries):
            if len(entries) != len(examples) and Split.parse(examples.name).name != examples.name:
                raise UsageError(f"{path} is matched by line, so it serves a whole split, and not {examples.name}")
            if len(entries) != len(examples):
                raise UsageError(
                    f"{path} has {len(entries):,} lines for the {len(examples):,} questions of {examples.name};"
                    " give one layout a line in their order, or put each question and a tab before its layout"
                )
            entries = [entry._replace(key=(id_, None)) for entry, id_ in zip(entries, examples.ids, strict=True)]
        if path.suffix in nmn2.SUFFIXES:
            self._candidates[examples.name] = {str(entry.key[0]): entry.layout for entry in entries}
            entries = [entry._replace(layout=entry.layout[0]) for entry in entries]
        checked = functools.cache(self.checked)
        table: _Table = {}
        first: dict[_Key, tuple[str, Layout | None]] = {}
        for place, key, text in entries:
            if key == _ALONE and text:
                raise UsageError(f"{path}, {place}: put the question and a tab before the layout, as other lines do")
            if not isinstance(text, str | Layout | None):
                raise UsageError(f"{path}, {place}: a layout is text, or null where there is none")
            layout = checked(text) if text not in (None, "", "-") else LayoutError("no layout is given")
            valid = layout if isinstance(layout, Layout) else None
            earlier, other = first.setdefault(key, (place, valid))
            if other != valid:
                raise UsageError(f"{path}, {place}: {earlier} gives this question another layout; keep one")
            table.setdefault(key, valid or LayoutError(f"{path}, {place}: {layout}"))
            fallback = table.setdefault((None, key[1]), table[key])  # for an example whose id the file lacks
            if key[1] and valid and isinstance(fallback, Layout) and fallback != valid and (None, key[1]) not in first:
                table[None, key[1]] = LayoutError(
                    f"{path}, {place}: this question has different layouts under other ids, and none under its own;"
                    " write the file again for the present ids"
                )
        return table


def _entries(path: Path) -> Iterator[_Entry]:
    lines = read_lines(path)
    if path.suffix in nmn2.SUFFIXES:
        for number, line in enumerate(lines, 1):
            try:
                yield _Entry(f"line {number}", _ALONE, nmn2.read_candidates(line))
            except LayoutError as error:
                raise UsageError(f"{path}, line {number}: {error}") from None
        return
    if path.suffix.lower() == ".json":
        document = read_json(path)
        if isinstance(document, dict):
            document = document.get("layouts") or [{"question": q, "layout": text} for q, text in document.items()]
        for number, record in enumerate(document if isinstance(document, list) else [document], 1):
            yield _from_record(path, f"record {number}", record)
        return
    if (table := read_table(path, "layout")) is not None:
        yield from (_from_record(path, f"line {number}", record) for number, record in table.items())
        return
    for number, line in enumerate(lines, 1):
        if line.startswith("```"):  # a language model's reply, saved whole
            continue
        if line.startswith("{"):
            yield _from_record(path, f"line {number}", json_line(path, number, line))
        else:
            question, tab, layout = line.rpartition("\t")
            yield _Entry(f"line {number}", (None, nmn.tokenize(question)) if tab else _ALONE, layout.strip())


def _from_record(path: Path, place: str, record: Any) -> _Entry:
    if isinstance(record, str | None):
        return _Entry(place, _ALONE, record)
    if not (isinstance(record, dict) and "layout" in record and ("id" in record or "question" in record)):
        raise UsageError(f'{path}, {place}: a record needs "layout", and "question" or "id"')
    words = nmn.tokenize(str(record["question"])) if "question" in record else None
    return _Entry(place, (str(record["id"]) if "id" in record else None, words), record["layout"])
