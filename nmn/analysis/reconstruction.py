"""Tree reconstruction error (Andreas, 2019): how far vectors are from being sums of vectors for their trees' calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..devices import without_tf32
from ..errors import UsageError
from ..evaluation.evaluate import evaluate_examples
from ..files import PathLike
from ..run import Run, open_run
from ..seeding import seeded
from ..syntax.column import LayoutColumn
from ..syntax.layout import Layout
from ..tasks.examples import Examples
from .activations import parts_of, record, site_names
from .findings import Findings, table_of
from .fitting import minimise
from .samples import sample

_STEPS, _RATE = 400, 0.01
_CAPTION = (
    "Mean cosine distance: 0 is exactly compositional. A constant scores 0 too, so read it against the same fit to"
    " shuffled layouts, and beside the run's accuracy"
)


@without_tf32()
def tre(run: Run | PathLike, examples: Examples | None = None, *, sites: Sequence[str], count: int = 1000) -> Findings:
    """Fit each of `sites` to the gold layouts of `count` examples."""
    run = open_run(run)
    examples = sample(run, examples, count)
    if examples.gold is None or not examples.gold.sizes.any() or not sites:
        raise UsageError("tre needs examples with gold layouts, and a --site")
    examples = examples.take(np.flatnonzero(examples.gold.sizes))
    vectors, layouts = (
        record(run, parts_of(run, examples), site_names(run, sites)),
        list(filter(None, examples.layouts or ())),
    )
    found, accuracy = (
        {name: tre_of_vectors(own, layouts) for name, own in vectors.items()},
        evaluate_examples(run, examples).accuracy,
    )
    results = {"run": str(run.folder), "split": examples.name, "examples": len(examples), "accuracy": accuracy}
    title = f"Tree reconstruction error on {len(examples):,} examples of {examples.name}"
    caption = _CAPTION + ("." if accuracy is None else f" of {accuracy:.1f}%.")
    return Findings("tre", results | {"by_site": found}, [table_of(title, "site", found, caption)])


def tre_of_vectors(vectors: Tensor, layouts: Sequence[Layout]) -> dict[str, Any]:
    """The error of `vectors` [examples, ...], and the error when they are dealt to the layouts at random."""
    column = LayoutColumn.of(layouts)
    if len(column) != len(vectors):
        raise UsageError(f"there are {len(vectors):,} vectors, but {len(column):,} layouts")
    counts = np.zeros((len(column), len(column.calls)), np.float32)
    np.add.at(counts, (np.repeat(np.arange(len(column)), column.sizes), column.tokens), 1)
    targets = F.normalize(vectors.detach().reshape(len(vectors), -1).float().cpu())
    shuffled = counts[np.random.default_rng(0).permutation(len(counts))]
    return {
        "error": _fitted(torch.from_numpy(counts), targets),
        "shuffled": _fitted(torch.from_numpy(shuffled), targets),
    }


def _fitted(counts: Tensor, targets: Tensor) -> float:
    with seeded("tre"):
        parts = (0.01 * torch.randn(counts.shape[1], targets.shape[1])).requires_grad_()  # cosine is singular at 0
    optimizer = torch.optim.RMSprop([parts], _RATE)
    return max(minimise(optimizer, lambda: 1 - (F.normalize(counts @ parts) * targets).sum(1).mean(), _STEPS), 0.0)
