"""The figures of GQA's official scorer, but for grounding. All are over the balanced questions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...errors import UsageError
from ...files import read_typed
from ..breakdowns import by_group
from ..examples import Examples
from .questions import Details

_IN_COMMON = ("color", "material", "shape")


class _Choices(msgspec.Struct, gc=False):
    valid: tuple[str, ...] = ()
    plausible: tuple[str, ...] = ()


def balanced_rows(examples: Examples) -> np.ndarray:
    """The examples that count."""
    return np.flatnonzero([details.balanced for details in examples.details or ()])


def official_figures(
    whole: Examples, given: Sequence[Any], all_scores: np.ndarray, choices: Path | None
) -> dict[str, Any]:
    """A metric is None where what it needs is not at hand."""
    rows = balanced_rows(whole)
    examples, predicted, scores = whole.take(rows), [given[row] for row in rows.tolist()], all_scores[rows]
    details: Sequence[Details] = examples.details or []
    by_form = by_group(scores, ["open" if kind == "query" else "binary" for kind in examples.types or []])
    metrics: dict[str, float | None] = {form: by_form.get(form, 0.0) for form in ("binary", "open")}
    metrics["consistency"] = _consistency(whole, all_scores)
    metrics |= _scope(examples, predicted, choices) if choices else {"validity": None, "plausibility": None}
    metrics["distribution"] = _distribution([own.group for own in details], examples.answers or [], predicted)
    return {
        "by_type": by_group(scores, examples.types),
        "metrics": metrics,
        "by_semantic_type": by_group(scores, [own.semantic_type for own in details]),
        "by_steps": by_group(scores, [own.steps for own in details]),
        "by_words": by_group(scores, [len(question.split()) for question in examples.questions]),
    }


def _percent(values: Sequence[float]) -> float:
    return 100 * sum(values) / len(values) if values else 0.0


def _consistency(examples: Examples, scores: np.ndarray) -> float | None:
    """Of what a right answer entails, the share that is answered right too."""
    score_of = dict(zip(examples.ids, scores.tolist(), strict=True))
    shares, entails_any = [], False
    for id_, details in zip(examples.ids, examples.details or (), strict=True):
        entailed = [score_of.get(other) for other in details.entailed.split() if other != id_]
        if details.balanced and entailed:
            if None in entailed:
                return None
            entails_any = True
            shares += [sum(filter(None, entailed)) / len(entailed)] if score_of[id_] else []
    return _percent(shares) if entails_any else None


def _scope(examples: Examples, predicted: Sequence[Any], path: Path) -> dict[str, float | None]:
    listed: Mapping[str, _Choices] = read_typed(path, dict[str, _Choices], "GQA's choices")
    try:
        choices = [
            _Choices(_IN_COMMON, _IN_COMMON) if "Common" in (details.detailed_type or "") else listed[id_]
            for id_, details in zip(examples.ids, examples.details or (), strict=True)
        ]
    except KeyError as error:
        raise UsageError(f"{path} has no choices for question {error}; is it of another split?") from None
    return {
        "validity": _percent([answer in own.valid for answer, own in zip(predicted, choices, strict=True)]),
        "plausibility": _percent([answer in own.plausible for answer, own in zip(predicted, choices, strict=True)]),
    }


def _distribution(groups: Sequence[str | None], answers: Sequence[str], predicted: Sequence[Any]) -> float:
    """Chi-squared between the predicted and the true answers of each group, weighted by size. Lower is better."""
    sizes = Counter(group for group in groups if group is not None)
    true, given = (Counter(zip(groups, column, strict=True)) for column in (answers, predicted))
    total = sum(sizes[key[0] or ""] * (given[key] - n) ** 2 / n for key, n in true.items() if key[0] is not None)
    return total / sizes.total() / 100 if sizes else 0.0
