"""Bogin et al., "Latent Compositional Representations Improve Systematic Generalization" (2021).

Every span of the question has a vector h and a denotation d, a probability for each object. Both come from a soft
choice among the span's splits. The vectors see only words, so the tree doesn't depend on the image.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from ..errors import UsageError, shorten
from ..execution.trace import Chosen, Step
from ..execution.transfer import send
from ..execution.values import select
from ..recipe import Share
from ..syntax.layout import Address, Layout
from ..syntax.tokens import tokenize, words_of
from ..syntax.vocabulary import distinct
from ..tasks.clevr.scenes import Scenes
from .model import Batch, Model, Prediction, Vocabularies, model
from .objects import ObjectEncoder, waves
from .question_encoder import pad_numbers

_MODULES = ("left", "right", "and", "or", "visual", "relate")
SLOWLY = 0.1  # scales the logits of soft choices, which would otherwise harden before the words mean anything
_WORD_LIMIT = 100  # in a clause; the chart's cost is cubic in it
_WAVES = 32
_GROUP = 48  # sentences of like length that share a chart


class Spans(NamedTuple):
    """For each width from 1, tensors of [sentences, starts, ...]."""

    vectors: list[Tensor]
    splits: list[Tensor]  # the probability of each; empty for words


@model("latent-trees")
@dataclass(eq=False, repr=False)
class LatentTrees(Model):
    """Grounded Latent Trees: a soft CKY chart whose spans denote sets of objects, learned from answers alone."""

    hidden: PositiveInt = 400
    dropout: Share = 0.25
    max_words: PositiveInt | None = None  # words of a clause beyond this many are dropped
    skip: tuple[str, ...] = ("the", "there", "is", "a", "an", "as", "of", "are", "other", "on", "that", ",")
    context: bool = True  # whether objects first attend to each other

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        width, self.words, self.drop = self.hidden, vocabularies["questions"], nn.Dropout(self.dropout)
        self.objects = ObjectEncoder(sizes, width)
        heads = next(n for n in (8, 4, 2, 1) if width % n == 0)
        self.layer = (
            nn.TransformerEncoderLayer(width, heads, width, self.dropout, "gelu", batch_first=True)
            if self.context
            else None
        )
        self.embed = nn.Sequential(nn.Embedding(len(self.words), width, padding_idx=0), nn.LayerNorm(width), self.drop)
        self.ground, self.ground_bias = nn.Linear(width, width), nn.Parameter(-torch.ones(()))
        self.recall = nn.Linear(width, 1)  # how far a word stands for the first clause
        self.as_left, self.as_right = (nn.Linear(width, width + 1) for _ in "lr")  # the last is its weight
        self.inner, self.split_score = nn.Linear(width, width), nn.Linear(width, 1)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.choose, self.guide = nn.Linear(width, len(_MODULES)), nn.Linear(width, width)
        # `relate` is not in the paper: the left child's words say how objects should lie from the right child's.
        self.offset, self.where = nn.Linear(4, _WAVES), nn.Linear(width, _WAVES)
        nn.init.zeros_(self.where.weight)
        self.marks = nn.Parameter(torch.randn(2, width))
        self.of_object, self.of_anchor = (
            nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)) for _ in "ab"
        )
        self.head = nn.Sequential(
            nn.Linear(2 * width, width), nn.Tanh(), self.drop, nn.Linear(width, len(vocabularies["answers"]))
        )

    def forward(self, batch: Batch) -> Prediction:
        worlds, world_rows = batch.worlds
        vectors, boxes, present, _ = self.objects(worlds)
        if self.layer is not None:
            vectors = self.layer(vectors, src_key_padding_mask=~present)
        things = select((vectors * present[..., None], boxes, present), world_rows)
        vectors = things[0]
        firsts, lasts = zip(*map(self._clauses, batch.examples.questions), strict=True)
        prefaced, earlier = np.flatnonzero(list(map(len, firsts))), torch.zeros_like(vectors[..., 0])
        if len(prefaced):
            found = self._roots([firsts[row] for row in prefaced], *select((*things, earlier), prefaced))[1]
            earlier = earlier.index_copy(0, send(prefaced, earlier.device), found.to(earlier.dtype))
        meaning, denotation = self._roots(lasts, *things, earlier)
        logits = self.head(torch.cat([(denotation[..., None] * vectors).sum(1), meaning], 1))
        steps = None
        if batch.traced and len(lasts) == 1:
            steps = self._steps(lasts[0], (*things, earlier), None if isinstance(worlds, Scenes) else boxes[0])
        return Prediction.of(logits, steps=steps)

    def compose(self, words: Tensor) -> Spans:
        """The chart of word vectors [sentences, words, hidden]."""
        spans, lefts, rights = Spans([words], [words[..., :0]]), [self.as_left(words)], [self.as_right(words)]
        for width in range(2, words.shape[1] + 1):
            left, right = _children(lefts, rights, width)  # [sentences, starts, splits, hidden + 1]
            mixed = torch.lerp(right[..., :-1], left[..., :-1], (SLOWLY * (left[..., -1:] - right[..., -1:])).sigmoid())
            options = self.norms[0](mixed + self.drop(F.gelu(self.inner(mixed))))
            spans.splits.append((SLOWLY * self.split_score(options))[..., 0].softmax(2))
            spans.vectors.append(self.norms[1]((spans.splits[-1][..., None] * options).sum(2)))
            lefts.append(self.as_left(spans.vectors[-1]))
            rights.append(self.as_right(spans.vectors[-1]))
        return spans

    def denote(self, spans: Spans, objects: Tensor, places: Tensor, present: Tensor, earlier: Tensor) -> list[Tensor]:
        """For each width, [sentences, starts, objects]."""
        words, scale = spans.vectors[0], objects.shape[2] ** -0.5
        own = (self.ground(words) @ objects.transpose(1, 2) * scale + self.ground_bias).sigmoid()
        refers = self.recall(words).sigmoid() * (earlier.amax(1) > 0)[:, None, None]
        denotations = [(own + refers * (earlier[:, None] - own)) * present[:, None]]
        offsets = waves(self.offset, 4 * (places[:, None] - places[:, :, None])).flatten(1, 2).transpose(1, 2)
        said = self.where(words)
        # The first layer of `of_object` is linear, so it is applied to its three terms apart.
        first, _, second = cast(Sequence[nn.Linear], self.of_object)
        of_objects, of_marks = first(objects)[:, None], F.linear(self.marks, first.weight)
        for width, (vectors, splits) in enumerate(zip(spans.vectors[1:], spans.splits[1:], strict=True), 2):
            left, right = ((splits[..., None] * side).sum(2) for side in _children(denotations, denotations, width))
            wanted = (splits[..., None] * said.unfold(1, width, 1).cumsum(3)[..., :-1].transpose(2, 3)).sum(2)
            guide = self.guide(vectors)
            sides = torch.stack([left, right], 3).to(of_marks.dtype)
            hidden = F.gelu(of_objects + F.linear(guide, first.weight)[:, :, None] + sides @ of_marks)
            anchor = self.of_anchor(guide + right.to(objects.dtype) @ objects)
            visual = (hidden * (anchor @ second.weight)[:, :, None]).sum(3) + (anchor @ second.bias)[..., None]
            visual = visual * scale + self.ground_bias
            lying = (wanted.to(offsets.dtype) @ offsets).unflatten(2, (right.shape[2], -1))  # from each object to each
            related = (right[..., None] * (lying * _WAVES**-0.5 - 2).sigmoid()).amax(2)
            proposals = torch.stack(
                [left, right, left.minimum(right), left.maximum(right), visual.sigmoid(), related], 3
            )
            denotations.append(
                (proposals * (SLOWLY * self.choose(vectors)).softmax(2)[:, :, None]).sum(3) * present[:, None]
            )
        return denotations

    def _clauses(self, question: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The words before a semicolon, if there is one, and those after."""
        first, _, last = question.partition(";") if ";" in question else ("", "", question)
        before, after = (
            tuple(w for w in tokenize(part) if w not in self.skip)[: self.max_words] for part in (first, last)
        )
        if (word_count := max(len(before), len(after))) > _WORD_LIMIT:
            raise UsageError(
                f"the question '{shorten(question)}' has a clause of {word_count} words, but latent-trees takes at most"
                f" {_WORD_LIMIT}; shorten it, or set model.max_words to drop the later words"
            )
        return before, after or words_of(last)

    def _chart(self, sentences: Sequence[tuple[str, ...]]) -> Spans:
        own, places = distinct(sentences)
        numbers = send(pad_numbers(list(map(self.words.encode, own)), 0), self.marks.device)
        return Spans(*([select(table, places) for table in tables] for tables in self.compose(self.embed(numbers))))

    def _roots(self, sentences: Sequence[tuple[str, ...]], *worlds: Tensor) -> tuple[Tensor, Tensor]:
        """The vector and the denotation of each whole sentence."""
        lengths = np.array(list(map(len, sentences)))
        order, parts = np.argsort(lengths, kind="stable"), []
        for rows in np.array_split(order, -(-len(order) // _GROUP)):
            spans = self._chart([sentences[row] for row in rows.tolist()])
            tables = (spans.vectors, self.denote(spans, *select(worlds, rows)))
            wholes = (lengths[rows] - 1) * len(rows) + np.arange(len(rows))
            parts.append([select(torch.cat([table[:, 0] for table in own]), wholes) for own in tables])
        return select(tuple(map(torch.cat, zip(*parts, strict=True))), np.argsort(order))

    def _steps(self, words: tuple[str, ...], world: tuple[Tensor, ...], boxes: Tensor | None) -> list[Step]:
        """The tree of likeliest splits, with each span named for its likeliest module."""
        spans, steps = self._chart([words]), []
        denotations, drawn = (
            self.denote(spans, *world),
            None if boxes is None else boxes.cpu().numpy(),
        )

        def add(start: int, width: int, address: Address) -> Layout:
            node = Layout("word", (" ".join(words[start : start + width]),))
            if width > 1:
                cut = 1 + int(spans.splits[width - 1][0, start].argmax())
                children = add(start, cut, (*address, 0)), add(start + cut, width - cut, (*address, 1))
                node = Layout(
                    _MODULES[int(self.choose(spans.vectors[width - 1][0, start]).argmax())], node.literals, children
                )
            steps.append(
                Step(
                    address,
                    node,
                    "Objects",
                    Chosen(denotations[width - 1][0, start].detach().float().cpu().numpy(), drawn),
                )
            )
            return node

        add(0, len(words), ())
        return sorted(steps, key=lambda step: step.address)


def _children(lefts: list[Tensor], rights: list[Tensor], width: int) -> tuple[Tensor, Tensor]:
    """[sentences, starts, splits, ...] twice, for the spans of that width, from the tables of narrower ones."""
    starts = lefts[0].shape[1] - width + 1
    left = torch.stack([lefts[cut - 1][:, :starts] for cut in range(1, width)], 2)
    return left, torch.stack([rights[width - cut - 1][:, cut : cut + starts] for cut in range(1, width)], 2)
