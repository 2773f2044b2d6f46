"""Which examples are held out, and which make each training batch. Both follow from the seed alone."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from ..errors import UsageError
from ..progress import note
from ..recipe import Phase, Train
from ..syntax.column import starts_of
from ..syntax.tokens import tokenize
from ..syntax.vocabulary import distinct
from ..tasks.examples import Examples

# With fewer examples, the standard error of an accuracy can exceed 7 points, and noise would choose the checkpoint.
MIN_HELD_OUT = 50


def hold_out(examples: Examples, settings: Train, seed: int) -> tuple[Examples, Examples | None]:
    """The examples to train on, and those that choose the checkpoint."""
    held = _held_out(examples, settings, seed)
    return examples.take(np.flatnonzero(~held)), examples.take(np.flatnonzero(held)) if held.any() else None


def withhold_gold(examples: Examples, settings: Train, seed: int) -> Examples:
    """Keep `gold_per_family` gold layouts, outside the held-out examples. The others don't affect which."""
    if settings.gold_per_family is None or (gold := examples.gold) is None:
        return examples
    order = np.random.default_rng([seed, 1]).permutation(len(examples))
    kept, counts = np.full(len(examples), -1), Counter[Hashable]()
    for row in order[(~_held_out(examples, settings, seed) & (gold.sizes > 0))[order]].tolist():
        counts[family := examples.families[row] if examples.families else None] += 1
        kept[row] = row if counts[family] <= settings.gold_per_family else -1
    note(f"{examples.name}: training has {(kept >= 0).sum():,} gold layouts, of {len(counts):,} families")
    return replace(examples, layouts=gold.take(kept), withheld=gold)


def _held_out(examples: Examples, settings: Train, seed: int) -> np.ndarray:
    """Whole worlds, or single examples if there are too few worlds; or none, if they are too few to choose."""
    wanted = min(int(settings.holdout * len(examples)), settings.holdout_limit)
    if wanted < MIN_HELD_OUT:
        return np.zeros(len(examples), dtype=bool)
    _, unit_of, sizes = np.unique(examples.world_ids, return_inverse=True, return_counts=True)
    if sizes.max() > wanted:
        unit_of, sizes = np.arange(len(examples)), np.ones(len(examples), dtype=np.int64)
    order = np.random.default_rng(seed).permutation(len(sizes))
    totals = sizes[order].cumsum()
    unit_count = max(np.searchsorted(totals, wanted, "right"), np.searchsorted(totals, MIN_HELD_OUT) + 1)
    return np.isin(unit_of, order[: min(unit_count, len(order) - 1)])


def phase_rows(examples: Examples, phase: Phase, seed: int, needs_gold: bool) -> np.ndarray:
    """The examples that a phase trains on."""
    rows = np.random.default_rng(seed).permutation(len(examples))
    if needs_gold and examples.gold:
        rows = rows[examples.gold.sizes[rows] > 0]
        if not len(rows):
            raise UsageError(f"{examples.name} has no gold layouts to clone outside its held-out part")
    if phase.longest:
        rows = rows[np.array([len(tokenize(text)) <= phase.longest for text in examples.questions])[rows]]
        if not len(rows):
            raise UsageError(f"a phase takes questions of at most {phase.longest} words, but there are none")
    if phase.without:
        if (gold := examples.gold) is None:
            raise UsageError(f"a phase picks examples by their gold layouts, but {examples.name} has none")
        barred = np.array([any(fnmatchcase(call.module, name) for name in phase.without) for call in gold.calls])
        uses = np.diff(starts_of(barred[gold.tokens])[gold.starts])
        rows = rows[((uses == 0) & (gold.sizes > 0))[rows]]
        if not len(rows):
            raise UsageError(f"a phase is without {', '.join(phase.without)}, which leaves it nothing to train on")
    return np.sort(rows[: phase.examples])


def batch_rows(examples: Examples, pool: np.ndarray, settings: Train, seed: int) -> Iterator[np.ndarray]:
    """Endless batches of the rows in `pool`. Each epoch shuffles runs of examples with one question or world."""
    keys = examples.world_ids if settings.per_question == 1 else distinct(examples.questions)[1]
    key_of, run_length = np.unique(keys[pool], return_inverse=True)[1], settings.per_question * settings.per_world
    starts = starts_of(np.bincount(key_of))
    runs_per_batch = max(1, settings.batch_size // run_length)
    for epoch in itertools.count():
        rng = np.random.default_rng([seed, epoch])
        rows = np.lexsort([rng.random(len(pool)), key_of])
        opens_run = (np.arange(len(rows)) - starts[key_of[rows]]) % run_length == 0
        batch_of = (rng.permutation(opens_run.sum()) // runs_per_batch)[opens_run.cumsum() - 1]
        yield from np.split(pool[rows[np.argsort(batch_of, kind="stable")]], np.bincount(batch_of).cumsum()[:-1])
