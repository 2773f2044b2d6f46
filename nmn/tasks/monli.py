"""MoNLI (Geiger et al., 2020): does a sentence entail the same sentence with one word made broader or narrower?"""

from pathlib import Path

import numpy as np

from ..errors import UsageError, unknown_name
from ..spreadsheets import read_json_rows
from ..syntax.layout import Layout
from ..syntax.tokens import check_question
from .examples import Examples
from .task import Task, Truth, task

BETWEEN = " => "  # the premise and the hypothesis, in a question
_FILES = {"train": ("pmonli", "nmonli_train"), "positive": ("pmonli",), "negated": ("nmonli_train",)}
_FILES |= {"test": ("nmonli_test",), "all": ("pmonli", "nmonli_train", "nmonli_test")}
_LABELS = ("entailment", "neutral")
_KEYS = ("sentence1", "sentence2", "gold_label", "sentence1_lex", "sentence2_lex")


@task("monli")
class Monli(Task):
    """Entailment under negation. No substituted word of `test` is in `train`, `positive` or `negated`."""

    def read(self, data: Path | None, split: str) -> Examples:
        if data is None or not data.is_dir():
            raise UsageError("name MoNLI's folder with --data DIR")
        if split not in _FILES:
            raise UsageError(unknown_name("split", split, _FILES))
        unseen = set() if "nmonli_test" in _FILES[split] else set(map(str, _words(_read(data, "nmonli_test"))))
        rows = [row for name in _FILES[split] for row in _read(data, name) if unseen.isdisjoint(_words([row]))]
        questions = [check_question(f"{row['sentence1']}{BETWEEN}{row['sentence2']}", row["id"]) for row in rows]
        kinds, answers = [row["context"] for row in rows], [row["gold_label"] for row in rows]
        layouts = [Layout("judge", (row["context"],), (Layout("lexical", tuple(_words([row]))),)) for row in rows]
        # A world is what only the algorithm knows: how the first word stands to the second.
        worlds = [
            "narrower" if (a == "entailment") == (k == "positive") else "broader"
            for a, k in zip(answers, kinds, strict=True)
        ]
        return Examples(
            split,
            [row["id"] for row in rows],
            questions,
            np.arange(len(rows)),
            lambda numbers: [worlds[number] for number in numbers.tolist()],
            answers,
            layouts,
            kinds,
            files=sorted(data.glob("*.jsonl")),
        )

    def includes_training_data(self, split: str) -> bool:
        return split.partition("[")[0] != "test"

    def truth(self, examples: Examples) -> Truth:
        return Truth("monli", examples.load_worlds, values_travel=True)


def _read(data: Path, name: str) -> list[dict[str, str]]:
    context = "positive" if name == "pmonli" else "negated"
    rows = read_json_rows(data / f"{name}.jsonl", *_KEYS)
    for line, row in rows.items():
        if row["gold_label"] not in _LABELS:
            raise UsageError(f"{data / name}.jsonl, line {line}: {unknown_name('label', row['gold_label'], _LABELS)}")
    return [row | {"id": f"{name}:{line}", "context": context} for line, row in rows.items()]


def _words(rows: list[dict[str, str]]) -> list[str]:
    return [row[key].lower() for row in rows for key in _KEYS[3:]]
