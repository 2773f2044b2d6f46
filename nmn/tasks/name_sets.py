"""Tasks whose answers are sets: of entities, or of cells."""

import ast
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..errors import UsageError
from ..files import read_text
from ..spreadsheets import as_cell, read_table
from ..writing import to_json, write_text
from .answer_keys import get_answer_key
from .examples import Examples
from .prediction_tables import Columns, read_prediction_table, write_prediction_table
from .task import Task

_NOTHING = "(nothing)"


class Names(frozenset[str]):
    """An answer that is a set. It may be empty."""

    @staticmethod
    def parse(text: str) -> Names:
        """Read names that are parted by |, or a list as JSON or Python spells it."""
        if text.startswith("[") and text.endswith("]"):
            with suppress(msgspec.DecodeError, RecursionError):
                return Names(map(as_cell, msgspec.json.decode(text)))
            with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
                return Names(map(str, ast.literal_eval(text)))
        if text == _NOTHING:
            return Names()
        return Names(filter(None, map(str.strip, text.split("|"))))

    def __str__(self) -> str:
        return " | ".join(sorted(self)) or _NOTHING


class SetTask(Task):
    """An answer is right if it has the same names or numbers, however they are spelled. A lone word is a set of one."""

    def agreement(self, shared: int, given: int, wanted: int) -> float:
        """The score of an answer with `given` names, of which `shared` are among the `wanted`."""
        return float(shared == given == wanted)

    def key(self, name: str) -> Hashable:
        """What is equal for names that count as the same."""
        return get_answer_key(name)

    def _keys(self, answer: Iterable[str]) -> set[Hashable]:
        return set(map(self.key, [answer] if isinstance(answer, str) else answer))

    def score(self, predicted: Sequence[Any], answers: Sequence[Any]) -> np.ndarray:
        pairs = zip(map(self._keys, predicted), map(self._keys, answers), strict=True)
        return np.array([self.agreement(len(ours & theirs), len(ours), len(theirs)) for ours, theirs in pairs])

    def targets(self, answer: Any) -> Mapping[str, float]:
        return {name: 1 / len(answer) for name in sorted(answer)}

    def best_scores(self, labels: Collection[str], answers: Sequence[Any]) -> np.ndarray:
        keys = self._keys(labels)
        return np.array([self.agreement(int(bool(own & keys)), 1, len(own)) for own in map(self._keys, answers)])

    def get_world_columns(self, examples: Examples) -> Columns:
        """Return the columns that name each example's world in a table of predictions."""
        return {}

    def write_predictions(self, path: Path, examples: Examples, predicted: Sequence[Any]) -> None:
        """Write a table that names each question if `path` is a spreadsheet, and otherwise a JSON list on each line."""
        lines = [to_json([x] if isinstance(x, str) else x) for x in predicted]
        if path.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
            return write_text(path, "".join(line + "\n" for line in lines))
        scores = None
        if examples.answers is not None:
            pairs = zip(predicted, examples.answers, strict=True)
            scores = [0.0 if x is None else float(self.score([x], [answer])[0]) for x, answer in pairs]
        write_prediction_table(path, examples, self.get_world_columns(examples), lines, scores)

    def read_predictions(self, path: Path, examples: Examples) -> list[Any]:
        if read_text(path).lstrip().startswith("{") or read_table(path, "prediction") is not None:
            cells = read_prediction_table(path, examples, self.get_world_columns(examples))
            return [
                _answer(cell or None, f"{path}, question {id_}") for id_, cell in zip(examples.ids, cells, strict=True)
            ]
        answers = super().read_predictions(path, examples)
        return [_answer(line, f"{path}, line {number}") for number, line in enumerate(answers, 1)]


def _answer(line: str | None, place: str) -> Names | None:
    """A JSON list, or names parted by |."""
    if line is None or line == "null":
        return None
    if line.startswith("[") and not line.endswith("]"):
        raise UsageError(f'{place}: write an answer as a JSON list, as in ["paris", "lyon"]')
    return Names.parse(line)
