"""From the outcomes of a comparison's runs to its figures."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..syntax.tokens import tokenize
from ..syntax.vocabulary import distinct
from ..tasks.examples import Examples
from .arms import CEILING, FLOOR
from .bootstrap import CONFIDENCE, RESAMPLES, intervals
from .outcome import Outcome

Outcomes = Mapping[str, Mapping[int, Outcome]]  # by arm and seed

_AVERAGED = (
    "exact_match",
    "invalid_layouts",
    "failed_layouts",
    "answer_ceiling",
    "train_seconds",
    "questions_per_second",
    "parameters",
)
_ROLES = {CEILING: "ceiling", FLOOR: "floor"}


def summarise(outcomes: Outcomes, examples: Examples, unit: str, counted: np.ndarray) -> dict[str, Any]:
    """Each arm's figures as means over its seeds, and the difference of each pair on the seeds that both have."""
    groups = distinct(map(tokenize, examples.questions) if unit == "question" else examples.world_ids.tolist())[1]

    groups = np.unique(groups[counted], return_inverse=True)[1]

    def mean_scores(arm: str, seeds: Sequence[int]) -> np.ndarray:
        return 100 * np.mean([outcomes[arm][seed].scores for seed in seeds], axis=0)[counted]

    pairs = [(b, a, sorted({*outcomes[a]} & {*outcomes[b]})) for a, b in itertools.combinations(outcomes, 2)]
    pairs = [(b, a, seeds) if b != FLOOR else (a, b, seeds) for b, a, seeds in pairs if seeds]
    series = [mean_scores(arm, list(runs)) for arm, runs in outcomes.items()]
    series += [mean_scores(arm, seeds) - mean_scores(other, seeds) for arm, other, seeds in pairs]
    bounds = intervals(np.stack(series), groups).tolist()
    return {
        "split": examples.name,
        "questions": len(counted),
        "interval": {"percent": CONFIDENCE, "resamples": RESAMPLES, "unit": unit, "units": int(groups.max()) + 1},
        "arms": {
            arm: {"role": _ROLES.get(arm), **_arm(runs, bounds[row])}
            for row, (arm, runs) in enumerate(outcomes.items())
        },
        "differences": [
            {"arm": arm, "minus": other, "difference": series[row].mean(), "interval": bounds[row], "seeds": seeds}
            for row, (arm, other, seeds) in enumerate(pairs, len(outcomes))
        ],
    }


def _arm(runs: Mapping[int, Outcome], interval: list[float]) -> dict[str, Any]:
    figures = [outcome.figures for outcome in runs.values()]
    accuracies = [own["accuracy"] for own in figures]

    def mean(values: list[Any]) -> float | None:
        return None if None in values else float(np.mean(values))

    return {
        "accuracy": mean(accuracies),
        "interval": interval,
        "seeds": list(runs),
        "accuracy_by_seed": accuracies,
        "seed_deviation": float(np.std(accuracies, ddof=1)) if len(runs) > 1 else None,
        **{
            key: {group: mean([own[key][group] for own in figures]) for group in figures[0][key]}
            for key in ("by_type", "by_layout_size")
        },
        **{key: mean([own[key] for own in figures]) for key in _AVERAGED},
        "curves": [outcome.curve for outcome in runs.values()],
    }
