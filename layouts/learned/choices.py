"""A decoder's choices, and what they add up to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nmn import Packed
from nmn.execution.graph_cache import GraphCache
from nmn.execution.values import concat, select

BARRED = -1e9  # a logit that is never chosen
_TINY = 1e-30


class Decoded(NamedTuple):
    """Layouts, each with its log-probability and summed step entropy, and the text vectors that they read."""

    layouts: Packed
    log_prob: Tensor
    entropy: Tensor
    text: Tensor | None

    @staticmethod
    def of(layouts: Packed, log_prob: Tensor, entropy: Tensor, texts: Tensor | None = None) -> Decoded:
        """What a decoder wrote, with `texts` [layouts, steps, text_size] if it gives any. Padding rows are dropped."""
        count = len(layouts)
        firsts = np.arange(count) * (0 if texts is None else texts.shape[1]) - layouts.starts[:-1]
        steps = np.arange(len(layouts.modules)) + np.repeat(firsts, layouts.sizes)
        layouts = layouts.with_text_rows(np.where(layouts.grammar.reads_text[layouts.modules], steps, -1))
        text = None if texts is None else texts[:count].flatten(0, 1)
        return Decoded(layouts, log_prob[:count], entropy[:count], text)

    def take(self, indices: np.ndarray) -> Decoded:
        """Some of the layouts, with only their own text vectors."""
        layouts = self.layouts.take(indices)
        reads = layouts.text_rows >= 0
        text = select(self.text, layouts.text_rows[reads])
        layouts = layouts.with_text_rows(np.where(reads, reads.cumsum() - 1, -1))
        return Decoded(layouts, select(self.log_prob, indices), select(self.entropy, indices), text)

    def followed_by(self, other: Decoded) -> Decoded:
        """These layouts and then the others."""
        rows = other.layouts.text_rows
        moved = other.layouts.with_text_rows(
            np.where(rows >= 0, rows + (0 if self.text is None else len(self.text)), -1)
        )
        text = None if self.text is None else concat(self.text, other.text)
        log_prob, entropy = concat(self.log_prob, other.log_prob), concat(self.entropy, other.entropy)
        return Decoded(self.layouts.followed_by(moved), log_prob, entropy, text)


class Chooser:
    """Makes a decoder's choices for `each` layouts a question, and adds up their log-probabilities and entropies.

    It takes the likeliest option, or samples one: with the chance `explore`, uniformly. In a beam search,
    each question's rows become its likeliest
    continuations, and the decoder passes its state through `follow` after every pick.
    """

    def __init__(
        self, mode: Literal["greedy", "sample", "beam"] = "greedy", each: int = 1, explore: float = 0.0
    ) -> None:
        self.mode, self.each, self.explore = mode, each, explore
        self.log_prob: Any = 0.0
        self.entropy: Any = 0.0
        self._parents: Tensor | None = None

    @property
    def settings(self) -> tuple[Any, ...]:
        """The constructor's arguments."""
        return self.mode, self.each, self.explore

    def pick(self, probabilities: Tensor, counted: Tensor, forced: Tensor | None) -> Tensor:
        """One choice a row of [count, options]. Only the `counted` rows add to the totals."""
        logs = (probabilities + _TINY).log()
        self.entropy = self.entropy - (probabilities * logs).sum(1) * counted
        if self.mode == "beam":
            return self._extend(logs.masked_fill(probabilities == 0, BARRED), counted)
        if forced is not None:
            choice = forced
        elif self.mode == "sample":
            chances = probabilities.detach()
            if self.explore:
                chances = chances.lerp((chances > 0) / (chances > 0).sum(1, keepdim=True).clamp(min=1), self.explore)
            choice = (chances / -torch.rand_like(chances).log()).argmax(1)  # an exponential race
        else:
            choice = probabilities.argmax(1)
        self.log_prob = self.log_prob + logs.gather(1, choice[:, None])[:, 0] * counted
        return choice

    def follow(self, *states: Any) -> Any:
        """Tensors with a row for each layout, tuples of those and the like, in the order of the last pick."""
        if self._parents is None:
            return states
        return tuple(
            self.follow(*own) if type(own) is tuple else own if own is None else own.index_select(0, self._parents)
            for own in states
        )

    def _extend(self, logs: Tensor, counted: Tensor) -> Tensor:
        rows, options = (torch.arange(size, device=logs.device) for size in logs.shape)
        if self._parents is None:  # a question's rows start alike, so only the first is live
            self.log_prob = BARRED * (rows % self.each > 0)
        totals = self.log_prob[:, None] + torch.where(counted[:, None], logs, BARRED * (options > 0))
        best, places = (own.flatten() for own in totals.view(-1, self.each * len(options)).topk(self.each))
        # A row that has no continuation of its own copies the best one, which keeps it well typed.
        places = torch.where(best > BARRED / 2, places, places[rows - rows % self.each])
        self._parents = rows - rows % self.each + places // len(options)
        self.log_prob, self.entropy = best.clamp(min=BARRED), self.entropy[self._parents]
        return places % len(options)


def can_stop_early(graphs: GraphCache, device: torch.device) -> bool:
    """Whether a decoder may test if all layouts are finished. That would stall a GPU, and cannot be captured."""
    return device.type == "cpu" and not graphs.is_enabled(device)


def pad_batch(
    questions: Sequence[Sequence[str]], given: Packed | None, count: int
) -> tuple[list[Sequence[str]], Packed | None]:
    """Repeat the last question, and its layout if `given`, until there are `count`."""
    indices = np.arange(count).clip(max=len(questions) - 1)
    return [questions[index] for index in indices.tolist()], None if given is None else given.take(indices)


@contextmanager
def without_dropout(network: nn.Module) -> Iterator[None]:
    """For a search, which compares the scores of its rows."""
    training = network.training
    network.eval()
    try:
        yield
    finally:
        network.train(training)
