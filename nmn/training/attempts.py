"""Judging a model's attempts at a batch: their rewards, likelihoods and penalties."""

import numpy as np
import torch
from torch import Tensor

from ..errors import UsageError
from ..execution.transfer import send
from ..execution.values import select
from ..models.model import Batch, Prediction
from ..models.network import Network
from ..models.question_encoder import pad_numbers
from ..models.strategy import INVALID, Proposal
from ..run import Run
from ..syntax.column import LayoutColumn
from ..syntax.vocabulary import distinct


def rewards_of(run: Run, batch: Batch, prediction: Prediction) -> np.ndarray:
    """[examples, attempts]: the task's score, or 0 where there is no answer."""
    answers = select(list(batch.examples.answers or []), prediction.answered.nonzero()[0])
    rewards = np.zeros(prediction.answered.shape)
    rewards[prediction.answered] = run.task.score(prediction.answers(run.vocabularies["answers"]), answers)
    return rewards


def search_figures(
    batch: Batch, layouts: LayoutColumn, choices: np.ndarray, rewards: np.ndarray | None, source: Proposal
) -> dict[str, Tensor | float]:
    """For the log. `choices` [examples, attempts] picks among `layouts`, and `source` is what the strategy proposed."""
    numbers = np.sort(np.append(distinct(layouts.keys())[1], INVALID)[choices], 1)
    changes = np.diff(numbers, prepend=INVALID) != 0
    figures: dict[str, Tensor | float] = {"distinct_layouts": float(changes.sum(1).mean())}
    if source.entropy is not None:
        firsts = source.choices[:, 0]
        figures["entropy"] = select(source.entropy.detach(), firsts[firsts != INVALID]).mean()
    if rewards is None:
        return figures
    figures["solved"] = float((rewards > 0).any(1).mean())
    if gold := batch.examples.withheld or batch.examples.gold:
        rows, places = ((rewards > 0) & (gold.sizes > 0)[:, None]).nonzero()
        if len(rows):
            figures["spurious"] = 1 - float(layouts.take(choices[rows, places]).equals(gold.take(rows)).mean())
    return figures


def log_likelihood(run: Run, batch: Batch, prediction: Prediction) -> Tensor:
    """[answered attempts]: log p(the true answer), or its mean over the annotators."""
    assert isinstance(prediction.output, Tensor)
    answers = run.vocabularies["answers"]
    if prediction.output.shape[1:] != (len(answers),):
        shape = list(prediction.output.shape)
        raise UsageError(f"answers must be logits of shape [rows, {len(answers)}], but the modules gave {shape}")
    targets = [run.task.targets(answer) for answer in batch.examples.answers or []]
    numbers = pad_numbers([answers.encode(target, -1) for target in targets], -1)  # [examples, words]
    weights = np.zeros(numbers.shape, dtype=np.float32)
    weights[np.arange(numbers.shape[1]) < [[len(target)] for target in targets]] = [
        weight for target in targets for weight in target.values()
    ]
    rows = prediction.answered.nonzero()[0]
    logs = prediction.output.log_softmax(1, torch.promote_types(prediction.output.dtype, torch.float32))
    known = send((weights * (numbers >= 0))[rows], batch.device)  # an answer outside the vocabulary teaches nothing
    return (logs.gather(1, send(numbers[rows].clip(0), batch.device)) * known).sum(1)


def spread(prediction: Prediction, values: Tensor, otherwise: float) -> Tensor:
    """Values of the answered attempts as [examples, attempts]."""
    places = send(np.flatnonzero(prediction.answered), values.device)
    return (
        values.new_full([prediction.answered.size], otherwise)
        .scatter(0, places, values)
        .view(prediction.answered.shape)
    )


def penalty_of(run: Run, prediction: Prediction) -> Tensor:
    """The sum of the modules' own losses.

    Raises:
        UsageError: If there is none and the answers are not logits, so that trainable modules would get no gradient.
    """
    if prediction.penalty is not None:
        return prediction.penalty.sum()
    modules = run.model.library if isinstance(run.model, Network) else run.model
    has_other_answers = prediction.answered.any() and not isinstance(prediction.output, Tensor)
    if has_other_answers and any(parameter.requires_grad for parameter in modules.parameters()):
        raise UsageError(
            f"the model's answers are a {type(prediction.output).__name__}, not logits [rows, answers], so this"
            " objective cannot train its weights; return logits from the head in training mode, write an objective"
            " for this root type, or add freeze: [modules] to the phase"
        )
    return torch.zeros((), device=run.device)
