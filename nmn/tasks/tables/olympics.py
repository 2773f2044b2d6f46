"""The Olympic games task of Yin et al., "Neural Enquirer" (2016): a new table of ten games for each question."""

import itertools
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from ...errors import UsageError, unknown_name
from ...syntax.layout import Layout
from ...writing import to_json, write_text
from ..edits import Edit
from ..examples import Examples
from ..name_sets import Names
from ..task import task
from . import Tables, about
from .contrast import edits_of
from .table import Table
from .wording import FIELDS, NUMERIC, question_for

TYPES = ("select-where", "superlative", "where-superlative", "nest")
_SPLITS = ("train", "val", "test", "unseen")
_ROWS, _VALUES = 10, 60
_OF_COUNTRY = ("gdp", "country size", "population")
_RANGES = {"year": (1896, 4), "participants": (2000, 150), "medals": (105, 10), "duration": (5, 1)}
_RANGES |= {"audience": (30_000, 1000), "gdp": (100, 50), "country size": (20, 20), "population": (3, 3)}
_NUMBERS = {field: [str(first + step * n) for n in range(_VALUES)] for field, (first, step) in _RANGES.items()}
# Made-up names. The first 60 of each are those of training.
_STEMS = list(map("".join, itertools.product("bdgklmnprstv", ("al", "en", "ir", "os", "um"), ("a", "o"))))
_NAMES = {"city": [stem + "pol" for stem in _STEMS], "country": [stem + "nia" for stem in _STEMS]}
_KNOWN, _UNSEEN = ({field: names[start::2] for field, names in _NAMES.items()} for start in (0, 1))
_ALL = Layout("rows")


class _Query(NamedTuple):
    layout: Layout  # of one row
    row: int
    used: str  # the field that finally picks it


@task("olympics")
class Olympics(Tables):
    """Four kinds of question about generated tables. In the split `unseen`, half of the names are new."""

    def __init__(
        self, train_examples: PositiveInt = 25_000, test_examples: PositiveInt = 4000, seed: NonNegativeInt = 0
    ) -> None:
        super().__init__()
        self.counts, self.seed = dict.fromkeys(_SPLITS, test_examples) | {"train": train_examples}, seed

    def read(self, data: Path | None, split: str) -> Examples:
        if data is not None:
            return super().read(data, split)
        if split not in _SPLITS:
            raise UsageError(unknown_name("split", split, _SPLITS))
        return _generated(split, self.counts[split], self.seed)

    def edits(self, layout: Layout, answer: Any, rng: random.Random) -> Iterable[Edit]:
        return edits_of(layout, answer, rng)

    def word(self, layout: Layout, rng: random.Random) -> str | None:
        try:
            return question_for(layout, rng)
        except KeyError:
            return None

    def write_contrast(self, out: Path, new: Examples) -> Path:
        write_questions(out / "questions.jsonl", new)
        return out / "questions.jsonl"

    def generate(self, out: Path, seed: int) -> dict[str, int]:
        for split, count in self.counts.items():
            write_questions(out / f"{split}.jsonl", _generated(split, count, seed))
        return self.counts


def write_questions(path: Path, examples: Examples) -> None:
    """Write examples about tables as JSON lines, each with its table in place."""
    lines = []
    for row, table in enumerate(examples.load_worlds(examples.world_ids)):
        columns: dict[str, Any] = {"id": examples.ids, "question": examples.questions, "answer": examples.answers}
        columns |= {"type": examples.types, "layout": examples.layouts}
        record = {name: str(column[row]) for name, column in columns.items() if column}
        cells = [dict(zip(table.columns, own, strict=True)) for own in zip(*table.columns.values(), strict=True)]
        lines.append(to_json(record | (examples.details[row] if examples.details else {}) | {"table": cells}) + "\n")
    write_text(path, "".join(lines))


def _generated(split: str, count: int, seed: int) -> Examples:
    rng, rows = random.Random(f"{seed} {split}"), []
    for kind in itertools.islice(itertools.cycle(TYPES), count):
        table = _table(rng, split == "unseen")
        while (query := _query(kind, table, rng)) is None:
            pass
        asked = rng.choice([field for field in FIELDS if field != query.used or kind != "select-where"])
        layout = Layout("select", (asked,), (query.layout,))
        rows.append((question_for(layout, rng), Names([table.columns[asked][query.row]]), layout, kind, table))
    questions, answers, layouts, kinds, tables = map(list, zip(*rows, strict=True))
    ids = list(map(str, range(count)))
    return about(Examples(split, ids, questions, np.arange(count), lambda _: None, answers, layouts, kinds), tables)


def _table(rng: random.Random, unseen: bool) -> Table:
    def names(field: str) -> list[str]:
        return rng.choices(_KNOWN[field] + _UNSEEN[field] if unseen else _KNOWN[field], k=_ROWS)

    columns = {field: rng.choices(values, k=_ROWS) for field, values in _NUMBERS.items()}
    columns |= {"year": rng.sample(_NUMBERS["year"], _ROWS), "city": names("city"), "country": names("country")}
    for field in _OF_COUNTRY:
        columns[field] = [columns[field][columns["country"].index(country)] for country in columns["country"]]
    return Table({field: columns[field] for field in rng.sample(list(FIELDS), len(FIELDS))})


def _query(kind: str, table: Table, rng: random.Random) -> _Query | None:
    """None where the draw gives a tie, several matches, or a filter that is idle or leaves one row."""
    row, field, compared = rng.randrange(_ROWS), rng.choice(list(FIELDS)), rng.choice(NUMERIC)
    cell = table.columns[field][row]
    found = Layout("where", (field,), (_ALL, Layout("value", (cell,))))
    if kind in ("select-where", "nest") and table.columns[field].count(cell) > 1:
        return None
    if kind == "select-where":
        return _Query(found, row, field)
    ranked, most, more = rng.choice(NUMERIC), rng.random() < 0.5, rng.random() < 0.5
    kept, among = list(range(_ROWS)), _ALL
    if kind != "superlative":
        cells = table.columns[compared]
        bound = Layout("select", (compared,), (found,)) if kind == "nest" else Layout("value", (cells[row],))
        kept = [n for n in kept if (int(cells[n]) - int(cells[row])) * (1 if more else -1) > 0]
        among = Layout("greater" if more else "less", (compared,), (_ALL, bound))
        if len(kept) < 2 or (compared == ranked and more == most):
            return None
    values = [int(table.columns[ranked][n]) for n in kept]
    best = max(values) if most else min(values)
    if values.count(best) > 1:
        return None
    return _Query(Layout("argmax" if most else "argmin", (ranked,), (among,)), kept[values.index(best)], ranked)
