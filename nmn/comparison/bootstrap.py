"""Intervals by resampling whole groups of examples, as those with one question or world are not independent."""

import numpy as np

CONFIDENCE = 95
RESAMPLES = 2000


def intervals(scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[series, 2]: a percentile interval for the mean of each row of `scores` [series, examples].

    `groups` [examples] numbers the groups from 0. Every row sees the same resamples.
    """
    sizes = np.bincount(groups)
    sums = np.stack([np.bincount(groups, row) for row in scores])
    rng = np.random.default_rng(0)
    draws = (np.bincount(rng.integers(len(sizes), size=len(sizes)), minlength=len(sizes)) for _ in range(RESAMPLES))
    means = np.stack([sums @ counts / (sizes @ counts) for counts in draws])
    tail = (100 - CONFIDENCE) / 2
    return np.percentile(means, [tail, 100 - tail], axis=0).T
