"""Learning layouts from answers by sampling them."""

from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from ..errors import UsageError
from ..execution.transfer import send
from ..models.model import Batch
from ..run import Run
from .attempts import log_likelihood, penalty_of, rewards_of, search_figures, spread
from .objective import Loss, Objective, objective


@objective("reinforce")
class Reinforce(Objective):
    """REINFORCE on sampled layouts, with a leave-one-out baseline and a decaying entropy term.

    The policy ascends  sum_k (R_k - mean of the other R) log p(z_k) / samples,  where R_k is the reward of layout z_k
    summed over the examples that share it, less  temperature * log p(z_k). That last term is, in expectation, the
    entropy of the whole distribution over layouts. `node_cost` is taken off for each node, against idle ones.

    `reward` is the answer's log-likelihood (where modules give logits) or the task's score. The modules ascend the
    samples' mean log-likelihood or, with `modules: marginal`, the log of their mean likelihood, which leaves them
    almost untouched by layouts that don't fit.
    """

    def __init__(
        self,
        samples: Annotated[int, Field(ge=2)] = 32,
        reward: Literal["likelihood", "score"] = "likelihood",
        modules: Literal["marginal", "mean"] = "marginal",
        entropy: NonNegativeFloat = 1.0,
        final_entropy: NonNegativeFloat = 0.0,
        node_cost: NonNegativeFloat = 0.0,
    ) -> None:
        self.samples, self.reward, self.modules, self.node_cost = samples, reward, modules, node_cost
        self.entropy, self.final_entropy = entropy, final_entropy

    def __call__(self, run: Run, batch: Batch, progress: float) -> Loss:
        network = run.network("the objective 'reinforce'")
        proposal = network.strategy(batch.blind(), self.samples)
        if proposal.log_prob is None:
            raise UsageError("the objective 'reinforce' needs a strategy that samples, such as policy")
        prediction = network.execute(batch, proposal)
        # Examples that share their samples form a group: usually the images of one question.
        _, first, group_of = np.unique(proposal.choices, return_index=True, return_inverse=True, axis=0)
        groups = send(group_of, batch.device)

        def by_group(values: Tensor) -> Tensor:
            return values.new_zeros(len(first), self.samples).index_add(0, groups, values)

        loss = penalty_of(run, prediction) / self.samples
        reward = None
        if isinstance(prediction.output, Tensor):
            # A layout that fails has the likelihood of a blind guess, or less than any of its rivals.
            fit = spread(prediction, log_likelihood(run, batch, prediction), -np.log(prediction.output.shape[1]))
            answered = send(prediction.answered, batch.device)
            fit = by_group(torch.where(answered, fit, fit.detach().amin(1, keepdim=True)))
            marginal = fit.logsumexp(1) - np.log(self.samples)
            loss = loss - (marginal if self.modules == "marginal" else fit.mean(1)).sum()
            reward = fit.detach() if self.reward == "likelihood" else None
        scores = rewards_of(run, batch, prediction) if reward is None else None
        if reward is None:
            reward = by_group(send(np.asarray(scores), batch.device).to(proposal.log_prob.dtype))

        drawn = proposal.choices[first]  # [groups, samples]
        # A sample that gave no layout counts in the others' baseline, and has no gradient of its own.
        log_prob = proposal.log_prob_of(drawn, proposal.log_prob.new_zeros(1))
        sizes = send(np.append(proposal.layouts.sizes, 0)[drawn], batch.device)
        temperature = self.entropy + progress * (self.final_entropy - self.entropy)
        gain = reward - self.node_cost * sizes - temperature * log_prob.detach()
        advantage = (gain - gain.mean(1, keepdim=True)) * self.samples / (self.samples - 1)
        surrogate = -(advantage * log_prob).mean(1).sum()
        figures: dict[str, Tensor | float] = {
            "reward": reward.mean(1).sum() / len(batch.examples),
            **search_figures(batch, proposal.layouts.to_column(), proposal.choices, scores, proposal),
            "failed": 1 - prediction.answered.mean(),
        }
        return Loss(loss + surrogate - surrogate.detach(), figures)  # the surrogate has a gradient, but no meaning
