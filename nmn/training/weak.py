"""Learning layouts from answers by search, with a memory of the layouts that each question has been rewarded for.

Each objective weighs the layouts z that it tries, and ascends  sum_z weight(z) log p(z).
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from ..errors import UsageError
from ..execution.transfer import send
from ..models.model import BARRED, Batch
from ..models.network import Network
from ..models.strategy import INVALID, Proposal, numbered
from ..run import Run
from ..syntax.column import LayoutColumn
from ..syntax.layout import Layout
from ..syntax.packed import Packed
from .attempts import log_likelihood, penalty_of, rewards_of, search_figures, spread
from .objective import Loss, Objective, objective

Weight = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Trials:
    """The distinct layouts tried on each example, as tables of [examples, trials]."""

    reward: np.ndarray
    sizes: np.ndarray  # 0 where an example has fewer trials
    in_beam: np.ndarray
    remembered: np.ndarray  # before this step
    drawn: np.ndarray  # the share of the samples that were this layout

    def best(self, log_prob: np.ndarray, prefer: str) -> np.ndarray:
        """1 for each example's best layout, if any is rewarded."""
        keys = [-log_prob, self.sizes * (prefer == "shortest"), -self.reward]
        return (np.arange(self.reward.shape[1]) == np.lexsort(keys)[:, :1]) & (self.reward > 0)


class Search(Objective):
    """Tries a `beam`, so many `samples`, and up to `memory` layouts that were rewarded before, in one execution.

    Modules that give logits ascend the log of the answer's likelihood, averaged over the trials by their probability.
    """

    def __init__(self, beam: NonNegativeInt = 8, samples: NonNegativeInt = 0, memory: NonNegativeInt = 4) -> None:
        self.beam, self.samples, self.memory = beam, samples, memory
        self._buffers: dict[tuple[str, int], list[Layout]] = {}  # by question and world

    def needed(self, trials: Trials) -> np.ndarray:
        """The trials whose probability matters."""
        return trials.reward > 0

    def weights(self, trials: Trials, log_prob: np.ndarray) -> np.ndarray:
        """The weight of each trial."""
        raise NotImplementedError

    def __call__(self, run: Run, batch: Batch, progress: float) -> Loss:
        network, blind = run.network("a search for layouts"), batch.blind()
        if not network.strategy.gives_probabilities:
            raise UsageError("this strategy gives no probabilities to search by; train it with the objective 'clone'")
        keys = list(zip(batch.examples.questions, batch.examples.world_ids.tolist(), strict=True))
        with torch.no_grad():
            beam = network.strategy.search(blind, self.beam) if self.beam else None
            drawn = network.strategy(blind, self.samples) if self.samples else None
        sources = [_listed(beam, len(keys)), [self._buffers.get(key, []) for key in keys], _listed(drawn, len(keys))]
        tried = [list(dict.fromkeys(a + b + c)) for a, b, c in zip(*sources, strict=True)]
        column, choices = LayoutColumn.of(z for own in tried for z in own), numbered(list(map(len, tried)))

        teaches_modules = network.grammar.reads_text.any() or any(p.requires_grad for p in network.library.parameters())
        proposal = Proposal(Packed.of_checked(network.grammar, column), choices)
        if teaches_modules:
            proposal = _scored(network, blind, column, choices)
        prediction = network.execute(batch, proposal)
        counts = np.zeros((len(sources), *choices.shape), dtype=np.int64)
        counts[:, choices != INVALID] = [
            [own.count(z) for own, row in zip(source, tried, strict=True) for z in row] for source in sources
        ]
        sizes = np.append(column.sizes, 0)[choices]
        trials = Trials(
            rewards_of(run, batch, prediction), sizes, counts[0] > 0, counts[1] > 0, counts[2] / (self.samples or 1)
        )
        if not teaches_modules:  # most trials earn nothing, and needn't be decoded again
            proposal = _scored(network, blind, column, np.where(self.needed(trials), choices, INVALID))

        log_prob = proposal.log_prob_of(proposal.choices, torch.full([1], BARRED, device=batch.device))
        known = log_prob.detach().double().cpu().numpy()
        weights = send(self.weights(trials, known) * (proposal.choices != INVALID), batch.device).to(log_prob.dtype)
        loss = -(weights * log_prob).sum()
        if teaches_modules:
            loss = loss + penalty_of(run, prediction) / choices.shape[1]
        if isinstance(prediction.output, Tensor) and teaches_modules:
            fit = spread(prediction, log_likelihood(run, batch, prediction), BARRED) + log_prob.detach().log_softmax(1)
            answered = send(prediction.answered, batch.device).any(1)
            loss = loss - (fit.logsumexp(1) * answered).sum()
        for key, own, reward, order in zip(
            keys, tried, trials.reward, np.lexsort([-known, -trials.reward]), strict=True
        ):
            self._buffers[key] = [own[n] for n in order[: self.memory].tolist() if reward[n] > 0]

        first = beam or drawn
        figures = search_figures(batch, column, choices, trials.reward, first) if first else {}
        return Loss(loss, figures | {"reward": float(trials.reward[:, 0].mean())})

    def state(self) -> dict[Any, Any]:
        return {key: list(map(str, layouts)) for key, layouts in self._buffers.items() if layouts}

    def restore(self, state: dict[Any, Any]) -> None:
        self._buffers = {key: list(map(Layout.parse, texts)) for key, texts in state.items()}


@objective("mml")
class MarginalLikelihood(Search):
    """Maximum marginal likelihood: ascend log sum_z p(z) R(z).

    With `merit` below 1, rewarded layouts weigh as p to that power, so that an early favourite doesn't shut out the
    others (Guu et al., 2017).
    """

    def __init__(self, merit: Weight = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.merit = merit

    def weights(self, trials: Trials, log_prob: np.ndarray) -> np.ndarray:
        return _normalised(self.merit * log_prob, trials.reward)


@objective("iml")
class IterativeLikelihood(Search):
    """Iterative maximum likelihood: ascend log p of the best layout so far, by reward and then by `prefer`."""

    def __init__(self, prefer: Literal["shortest", "likeliest"] = "likeliest", **options: Any) -> None:
        super().__init__(**options)
        self.prefer = prefer

    def weights(self, trials: Trials, log_prob: np.ndarray) -> np.ndarray:
        return trials.best(log_prob, self.prefer).astype(float)


@objective("augmented")
class AugmentedReinforce(IterativeLikelihood):
    """Augmented REINFORCE (Liang et al., 2017): over the beam, with a share `alpha` for the best layout so far."""

    def __init__(self, alpha: Weight = 0.1, **options: Any) -> None:
        super().__init__(**options)
        self.alpha = alpha

    def needed(self, trials: Trials) -> np.ndarray:
        return (trials.in_beam | (trials.reward > 0)) & trials.reward.any(1, keepdims=True)

    def weights(self, trials: Trials, log_prob: np.ndarray) -> np.ndarray:
        shares = (1 - self.alpha) * _normalised(log_prob, trials.in_beam) + self.alpha * trials.best(
            log_prob, self.prefer
        )
        return shares * (trials.reward - (shares * trials.reward).sum(1, keepdims=True))


@objective("mapo")
class Mapo(Search):
    """MAPO (Liang et al., 2018): expected reward, summed exactly inside the buffer and sampled outside it.

    The buffer weighs as much as its probability, but at least `floor`. The beam serves to fill it. The baseline
    is the same estimate of the expected reward, less the sample's own part.
    """

    def __init__(
        self,
        floor: Weight = 0.1,
        samples: Annotated[int, Field(ge=2)] = 4,
        negligible: Weight = 0.00674,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.floor, self.samples, self.negligible = floor, samples, negligible

    def needed(self, trials: Trials) -> np.ndarray:
        return (trials.reward > 0) | (trials.drawn > 0)

    def weights(self, trials: Trials, log_prob: np.ndarray) -> np.ndarray:
        inside = (trials.remembered | trials.in_beam) & (trials.reward > 0)
        mass = (np.exp(log_prob) * inside).sum(1, keepdims=True)
        share = np.maximum(mass, self.floor) * inside.any(1, keepdims=True)
        scale = np.where(share > mass, (1 - share) / np.maximum(1 - mass, 1e-9), 1)
        within, outside = share * _normalised(log_prob, inside), trials.drawn * ~inside * scale
        known, guessed = ((own * trials.reward).sum(1, keepdims=True) for own in (within, outside))
        by_others = (self.samples * guessed - scale * trials.reward) / (self.samples - 1)
        weights = within * (trials.reward - known - guessed) + outside * (trials.reward - known - by_others)
        # Under other dropout a sample may be all but impossible, and pushing it further down would never end.
        return np.where((weights < 0) & (np.exp(log_prob) < self.negligible), 0, weights)


def _normalised(log_prob: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Each row of p * factors, scaled to add up to 1; or zeros."""
    logs = np.where(factors > 0, log_prob, -1e30)
    shares = np.exp(logs - logs.max(1, keepdims=True)) * factors
    return shares / np.maximum(shares.sum(1, keepdims=True), 1e-300)


def _listed(proposal: Proposal | None, examples: int) -> list[list[Layout]]:
    if proposal is None:
        return [[]] * examples
    trees = list(proposal.layouts.to_column())
    return [[tree for n in row if n != INVALID and (tree := trees[n])] for row in proposal.choices.tolist()]


def _scored(network: Network, batch: Batch, column: LayoutColumn, choices: np.ndarray) -> Proposal:
    """The layouts of `column` that `choices` [examples, trials] picks, as the strategy would write them."""
    picked = choices != INVALID
    scored = network.strategy.score(batch.examples.take(picked.nonzero()[0]), column.take(choices[picked]))
    places = np.full_like(choices, INVALID)
    places[picked] = scored.choices[:, 0]
    return replace(scored, choices=places)
