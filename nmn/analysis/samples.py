"""The examples that an instrument looks at, made ready for the model."""

import numpy as np

from ..errors import UsageError
from ..run import Run
from ..tasks.examples import Examples


def sample(run: Run, examples: Examples | None, count: int, whole_worlds: bool = False) -> Examples:
    """Up to `count` of the examples, or of the run's own split. They are always the same ones."""
    examples = run.read() if examples is None else examples
    if count < 1:
        raise UsageError(f"the number of examples must be 1 or more, not {count}")
    if not run.model.answers_new_questions:
        run.model.prepare(examples)  # a file of layouts is matched with the whole split
    units = np.unique(examples.world_ids, return_inverse=True)[1] if whole_worlds else np.arange(len(examples))
    lots = np.random.default_rng(0).random(len(examples))[units]
    return examples.take(np.sort(np.argsort(lots, kind="stable")[:count]))


def made_ready(run: Run, sampled: Examples) -> Examples:
    """A sample, for the model. A strategy that looks its layouts up has already seen the whole split."""
    if not run.model.answers_new_questions:
        return run.network().translated(sampled)
    return run.model.prepare(sampled)
