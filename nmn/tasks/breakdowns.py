"""Scores by kind of question."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..syntax.vocabulary import distinct


def by_group(scores: np.ndarray | None, groups: Sequence[Any] | None) -> dict[str, float]:
    """The mean score of each group but None, in percent."""
    if scores is None or groups is None:
        return {}
    names, places = distinct(groups)
    means = dict(zip(names, (100 * np.bincount(places, scores) / np.bincount(places)).tolist(), strict=True))
    return {str(name): means[name] for name in sorted(name for name in names if name is not None)}
