"""CKY over a batch of sentences, each with its own rules or all with the same.

A derivation uses some of the words, in order. It scores the sum of
    leaf[i, c]                                         for each word i that it uses, as leaf c, and
    join[i, j, label] + split[k, label]                for each join from word i to word j whose right part starts at k.
Words that it skips score 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from .composition import Derivation, Rules

NEVER = -1e9
_AT_ONCE = 1 << 22  # entries of the largest table


class Scores(NamedTuple):
    """Of one sentence."""

    leaf: np.ndarray  # [words, leaves]
    join: np.ndarray  # [words, words, labels]
    split: np.ndarray  # [words, labels]

    def of(self, derivation: Derivation) -> float:
        """A derivation's score."""
        return sum(
            float(
                self.join[first, last, label] + self.split[parts[1].first, label] if parts else self.leaf[first, label]
            )
            for first, last, label, parts in derivation.walk()
        )


def best_derivations(scores: Sequence[Scores], rules: Sequence[Rules]) -> list[Derivation | None]:
    """The best derivation of each sentence, or None. Sentences of like size share a chart."""
    costs = [
        (len(own.leaf) ** 2 // 4 + 1) * (grammar.table.shape[1] + 1) for own, grammar in zip(scores, rules, strict=True)
    ]
    found: list[Derivation | None] = [None] * len(scores)
    order = sorted(range(len(scores)), key=costs.__getitem__, reverse=True)
    while order:
        largest = costs[order[0]]
        group = [n for n in order[: _AT_ONCE // largest + 1] if 2 * costs[n] + 2000 > largest]
        charts = _fill([scores[n] for n in group], [rules[n] for n in group])
        for n, chart in zip(group, charts, strict=True):
            words, states = len(scores[n].leaf), len(rules[n].finals)
            found[n] = _read(chart[:words, :words, :states], scores[n], rules[n])
        order = order[len(group) :]
    return found


def _padded(arrays: Sequence[np.ndarray], fill: float) -> torch.Tensor:
    table = np.full((len(arrays), *np.max([array.shape for array in arrays], 0)), fill, arrays[0].dtype)
    for row, array in zip(table, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(table)


def _fill(scores: Sequence[Scores], rules: Sequence[Rules]) -> np.ndarray:
    """[sentences, first word, last word, states]: the best score of each state."""
    leaf, join, split = (_padded(own, NEVER) for own in zip(*scores, strict=True))
    count, words = leaf.shape[:2]
    scrap = max(len(own.finals) for own in rules)  # a state for padding
    parent, left, right, label = _padded([own.table for own in rules], scrap).unbind(1)  # [sentences, rules]
    label = label * (parent < scrap)
    rows = torch.arange(count)[:, None]

    # States come before words, so that a rule reads whole rows. chart[..., i, w] starts at i and ends w words later.
    chart = leaf.new_full((count, scrap + 1, words, words), NEVER)
    states = _padded([own.leaves for own in rules], scrap)[..., None].expand(-1, -1, words)
    chart[..., 0] = chart[..., 0].scatter_reduce(1, states, leaf.transpose(1, 2), "amax")
    within = chart.clone()  # the same, but ending at most w words later
    split = split.transpose(1, 2)[rows, label]  # [sentences, rules, words]
    for width in range(1, words):
        starts = torch.arange(words - width)[:, None]
        middles = starts + 1 + torch.arange(width)  # [starts, width]: where the right part begins
        totals = within[:, :, : words - width, :width][rows, left]
        totals += chart[:, :, middles, starts + width - middles][rows, right]
        totals += split[:, :, 1:].unfold(2, width, 1)
        best = totals.amax(3) + join.diagonal(width, 1, 2)[rows, label]  # [sentences, rules, starts]
        own = chart[:, :, : words - width, width].scatter_reduce(1, parent[..., None].expand_as(best), best, "amax")
        chart[:, :, : words - width, width] = own
        within[..., width] = torch.maximum(within[..., width - 1], chart[..., width])
    first, last = np.indices((words, words))
    return np.where((first <= last)[..., None], chart.permute(0, 2, 3, 1).numpy()[:, first, last - first], NEVER)


def _read(chart: np.ndarray, scores: Scores, rules: Rules) -> Derivation | None:
    def below(first: int, last: int, state: int) -> Derivation:
        if first == last:
            return Derivation(first, last, int(np.where(rules.leaves == state, scores.leaf[first], -np.inf).argmax()))
        _, left, right, label = rules.table[:, rules.table[0] == state]
        lefts = chart[first, first:last][:, left]  # [ends, rules]
        totals = np.maximum.accumulate(lefts) + chart[first + 1 : last + 1, last][:, right]
        totals += scores.split[first + 1 : last + 1][:, label] + scores.join[first, last, label]
        gap, rule = divmod(int(totals.argmax()), len(label))
        end = first + int(lefts[: gap + 1, rule].argmax())
        parts = below(first, end, left[rule]), below(first + gap + 1, last, right[rule])
        return Derivation(first, last, int(label[rule]), parts)

    roots = np.where(rules.finals, chart, NEVER)
    return below(*map(int, np.unravel_index(roots.argmax(), roots.shape))) if roots.max() > NEVER / 2 else None
