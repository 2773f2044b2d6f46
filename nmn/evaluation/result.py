"""The outcome of answering a split. Nothing here needs torch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UsageError
from ..files import PathLike
from ..options import construct
from ..outputs import guard_output
from ..plugins import load_plugins
from ..registry import TASKS
from ..syntax.column import LayoutColumn
from ..syntax.vocabulary import Vocabulary
from ..tasks.breakdowns import by_group
from ..tasks.examples import Examples
from ..tasks.overlap import check_submission_split
from ..tasks.task import Task
from ..writing import to_json, write_text


@dataclass(repr=False)
class Result:
    """An answer for each example, with the layouts that gave them where there were any."""

    task: Task
    examples: Examples
    answers: list[Any]  # None where there is none
    layouts: LayoutColumn | None = None  # None where invalid
    gold: LayoutColumn | None = None  # the examples' own, in the terms of the modules that ran
    reasons: dict[int, str] | None = None  # why a layout is invalid, by example
    seconds: float | None = None
    run: str | None = None
    labels: Vocabulary | None = None  # that the model chose its answers from

    def __repr__(self) -> str:
        return f"Result({self.summary()})"

    @cached_property
    def scores(self) -> np.ndarray | None:
        """From 0 to 1 for each example, if the split has answers. Giving no answer scores 0."""
        if self.examples.answers is None:
            return None
        rows = [row for row, answer in enumerate(self.answers) if answer is not None]
        scores = np.zeros(len(self.answers))
        scores[rows] = self.task.score([self.answers[r] for r in rows], [self.examples.answers[r] for r in rows])
        return scores

    @property
    def accuracy(self) -> float | None:
        """The mean score, in percent."""
        scores = self.scores
        return None if scores is None else 100 * float(scores[self.task.counted(self.examples)].mean())

    @property
    def answer_ceiling(self) -> float | None:
        """The accuracy of always picking the best answer that the model knows."""
        if self.labels is None or self.examples.answers is None:
            return None
        best = self.task.best_scores(set(self.labels), self.examples.answers)
        return 100 * float(best[self.task.counted(self.examples)].mean())

    @property
    def exact_match(self) -> float | None:
        """Percent of the gold layouts that were reproduced exactly."""
        if self.layouts is None or self.gold is None or not self.gold.sizes.any():
            return None
        return 100 * float(self.layouts.equals(self.gold)[self.gold.sizes > 0].mean())

    def summary(self) -> dict[str, Any]:
        """The figures, as `--json` prints them."""
        scores = self.scores
        figures: dict[str, Any] = {
            "split": self.examples.name,
            "accuracy": self.accuracy,
            "questions": len(self.examples if scores is None else self.task.counted(self.examples)),
            "by_type": by_group(scores, self.examples.types),
            **({} if scores is None else self.task.figures(self.examples, self.answers, scores)),
        }
        if self.seconds is None:
            return figures
        invalid = len(self.reasons or {})
        return {
            "run": self.run,
            **figures,
            "by_layout_size": self._by_layout_size(),
            "answer_ceiling": self.answer_ceiling,
            "exact_match": self.exact_match,
            "invalid_layouts": invalid,
            "failed_layouts": sum(answer is None for answer in self.answers) - invalid,
            "questions_per_second": len(self.examples) / self.seconds,
        }

    def _by_layout_size(self) -> dict[str, float]:
        if self.scores is None or (gold := self.examples.gold) is None:
            return {}
        rows = self.task.counted(self.examples)
        return by_group(self.scores[rows], [size or None for size in gold.sizes[rows].tolist()])

    def records(self) -> Iterator[dict[str, Any]]:
        """One record an example."""
        examples, scores = self.examples, self.scores
        for row, answer in enumerate(self.answers):
            layout = self.layouts[row] if self.layouts else None
            yield {
                "id": examples.ids[row],
                "question": examples.questions[row],
                "layout": layout and str(layout),
                "answer": answer,
                "score": None if scores is None else float(scores[row]),
                **({"invalid": self.reasons[row]} if self.reasons and row in self.reasons else {}),
            }

    def write_records(self, path: PathLike) -> None:
        """Write the records as JSON lines."""
        with guard_output(Path(path), self.examples.files, self.examples.protected_paths):
            write_text(Path(path), "".join(to_json(record) + "\n" for record in self.records()))

    def write_predictions(self, path: PathLike) -> None:
        """Write the benchmark's submission file."""
        with guard_output(Path(path), self.examples.files, self.examples.protected_paths):
            self.task.write_predictions(Path(path), self.examples, self.answers)


def score(
    task: str,
    predictions: PathLike,
    data: PathLike | None = None,
    split: str = "val",
    plugins: Sequence[PathLike] = (),
    options: Mapping[str, Any] | None = None,
) -> Result:
    """Score anyone's submission file. For a split without answers, only check that it answers each question once."""
    load_plugins(plugins)
    scorer = construct(TASKS[task], options or {}, "task")
    if data is None and scorer.has_stand_in:
        raise UsageError(f"name the dataset with --data DIR; 'nmn generate {task} --out DIR' writes the generated one")
    examples, answers = scorer.read_submission(Path(predictions), None if data is None else Path(data), split)
    check_submission_split(scorer, None if data is None else Path(data), examples)
    protected_paths = [Path(path).absolute() for path in (predictions, data, *plugins) if path is not None]
    return Result(scorer, replace(examples, protected_paths=protected_paths), answers)
