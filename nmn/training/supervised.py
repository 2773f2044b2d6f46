"""Learning from what is given: answers, or a teacher's layouts."""

import random
from dataclasses import replace

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from ..execution.values import select
from ..models.model import Batch, Prediction
from ..models.network import Network
from ..models.strategy import Proposal
from ..run import Run
from ..seeding import step_seed
from ..syntax.column import LayoutColumn
from ..syntax.tokens import tokenize
from .attempts import log_likelihood, penalty_of
from .objective import Loss, Objective, objective
from .recombination import Pair, recombined


@objective("answers")
class Answers(Objective):
    """Cross-entropy of the answer, on the model's best layout."""

    def __call__(self, run: Run, batch: Batch, progress: float) -> Loss:
        return Loss(_answer_loss(run, batch, run.model(batch.blind(run.model.reads_gold))))


@objective("clone")
class Clone(Objective):
    """-log p(the teacher's layout), plus the cross-entropy of the answer on that layout.

    With `recombine`, it also learns that many new pairs for each real one, made from the parts of those in the batch.
    """

    def __init__(self, recombine: NonNegativeFloat = 0.0) -> None:
        self.recombine = recombine

    def __call__(self, run: Run, batch: Batch, progress: float) -> Loss:
        network = run.network("the objective 'clone'")
        proposal = network.strategy.imitate(batch)
        answer_loss = torch.zeros((), device=batch.device)
        if proposal.text is not None or any(weight.requires_grad for weight in network.library.parameters()):
            answer_loss = _answer_loss(run, batch, network.execute(batch, proposal))
        if proposal.log_prob is None:
            return Loss(answer_loss)
        layout_loss = -select(proposal.log_prob, proposal.choices[proposal.choices >= 0]).sum()
        if self.recombine:
            layout_loss = layout_loss + _recombined_loss(network, batch, proposal, self.recombine)
        return Loss(answer_loss + layout_loss, {"layout_loss": layout_loss.detach() / len(batch.examples)})


def _recombined_loss(network: Network, batch: Batch, taught: Proposal, share: float) -> Tensor | float:
    examples = batch.examples
    pairs = [Pair(tokenize(text), z) for text, z in zip(examples.questions, taught.first_layouts(), strict=True) if z]
    made = recombined(network.grammar, pairs, round(share * len(pairs)), random.Random(step_seed(batch.device)))
    made = [pair for pair in made if pair.layout.size <= network.strategy.max_size]
    lessons = replace(examples.take([0] * len(made)), questions=[" ".join(pair.words) for pair in made])
    log_prob = network.strategy.score(lessons, LayoutColumn.of(pair.layout for pair in made)).log_prob
    return 0.0 if log_prob is None else -log_prob.sum()


def _answer_loss(run: Run, batch: Batch, prediction: Prediction) -> Tensor:
    """Nothing is learned from answers that are not logits."""
    penalty = penalty_of(run, prediction)
    return penalty - log_likelihood(run, batch, prediction).sum() if isinstance(prediction.output, Tensor) else penalty
