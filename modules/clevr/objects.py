"""CLEVR's functions over uncertain objects: differentiable, and on true scenes equal to the symbolic set.

A set is each object's probability of being a member, taken to be independent. One object is a distribution over the
objects. An answer is a distribution over `_WORDS` and then the counts from 0.
"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

import nmn
from nmn import Chosen, Fallible, UsageError, Vocabulary, Word
from nmn.execution.transfer import send
from nmn.tasks.clevr.functions import ATTRIBUTES, VALUES
from nmn.tasks.clevr.scenes import Scenes
from nmn.vision.scene_parser import SceneParser

from .beliefs import Beliefs, by_attribute, known, seen
from .catalogue import Function, ProgramSet, answer_types, register

Scene = Annotated[Beliefs, nmn.World()]
Members = Annotated[Tensor, nmn.Type("Members")]  # [rows, objects]
Answer = Annotated[Tensor, nmn.Type("Answer")]  # [rows, words + objects + 1]

_WORDS = (*VALUES, "no", "yes")
_IMPOSSIBLE = 1e-30
_WORTH_SHOWING = 0.05


@nmn.module_set("objects")
class ObjectSet(ProgramSet):
    """CLEVR's functions on probabilities, over true scenes or those that a scene parser sees in pixels."""

    roots = answer_types(Answer)
    reads_true_worlds = True

    def __init__(
        self,
        labels: Vocabulary,
        world_shape: list[int] | None = None,
        backbone: str = "resnet18.a1_in1k",
        pretrained: bool = True,
        weights: Path | None = None,
        objects: PositiveInt = 14,
        learn_concepts: bool = False,
    ) -> None:
        super().__init__()
        if world_shape and (world_shape[2] != 3 or world_shape[0] % 16 or world_shape[1] % 16):
            raise UsageError("the objects modules take scenes, or pixels whose task.size is in multiples of 16")
        self.parser = SceneParser(backbone, len(VALUES)) if world_shape else None
        self.concepts = nn.Linear(len(VALUES), len(VALUES)) if learn_concepts else None
        self._pretrained, self._weights, self._objects, self._labels = pretrained, weights, objects, labels
        self._anchor: Tensor
        self.register_buffer("_anchor", torch.empty(0), persistent=False)

    def load_pretrained(self) -> None:
        if self.parser is not None and self._pretrained:
            self.parser.load_pretrained(self._weights)

    def stem(self, worlds: Scenes | Tensor) -> Beliefs:
        if isinstance(worlds, Scenes):
            beliefs = known(worlds, self._anchor.device)
        else:
            assert self.parser is not None
            sightings = self.parser(worlds, self._objects)
            with torch.autocast("cuda" if worlds.is_cuda else "cpu", enabled=False):  # geometry needs float32
                beliefs = seen(sightings, (worlds.shape[1], worlds.shape[2]))
        if self.concepts is None:
            return beliefs
        return beliefs._replace(values=by_attribute(self.concepts(beliefs.values).float()))

    def head(self, values: Tensor, kind: str) -> Any:
        """In training, logits of the training answers. Otherwise the likeliest answer, be it a count never met."""
        spellings = _spellings(values)
        if not self.training:
            return [spellings[place] for place in values.argmax(1).tolist()]
        places = send(Vocabulary(spellings).encode(self._labels, len(spellings)), values.device)
        return (F.pad(values, (0, 1))[:, places] + 1e-9).log()

    def readable(self, values: Tensor, kind: str, world: Beliefs) -> Any:
        if kind not in ("Objects", "Object"):
            shares, places = values[0].sort(descending=True)
            top = zip(shares.tolist()[:3], places.tolist(), strict=False)
            return [", ".join(f"{_spellings(values)[n]} {share:.0%}" for share, n in top if share >= 0.005)]
        weights = (values[0] * (world.present[0] if kind == "Objects" else 1)).cpu().numpy()
        shown = (world.present[0] > _WORTH_SHOWING).cpu().numpy() | (weights > _WORTH_SHOWING)
        boxes = None if world.boxes is None else world.boxes[0].cpu().numpy()[shown]
        return Chosen(weights[shown], boxes, list(map(str, np.flatnonzero(shown))))

    def describe(self, world: Beliefs) -> list[str]:
        lines = []
        for number in (
            np.flatnonzero(world.present[0].cpu().numpy() > _WORTH_SHOWING) if world.boxes is not None else ()
        ):
            best = [world.values[0, number, _columns(attribute)].max(0) for attribute in ATTRIBUTES]
            words = [own[int(place)] for own, (_, place) in zip(ATTRIBUTES.values(), best, strict=True)]
            sure = float(world.present[0, number]) * np.prod([float(share) for share, _ in best])
            lines.append(f"{number}: {' '.join(words)} ({sure:.0%})")
        return lines


def _spellings(answers: Tensor) -> list[str]:
    return [*_WORDS, *map(str, range(answers.shape[1] - len(_WORDS)))]


def _columns(attribute: str) -> slice:
    first = VALUES.index(ATTRIBUTES[attribute][0])
    return slice(first, first + len(ATTRIBUTES[attribute]))


def _answer(shares: Tensor, first: int, objects: int) -> Tensor:
    """An answer whose probabilities from place `first` on are `shares`."""
    return F.pad(shares, (first, len(_WORDS) + objects + 1 - first - shares.shape[1]))


def _truth(yes: Tensor, objects: int) -> Tensor:
    return _answer(torch.stack([1 - yes, yes], 1).clamp(min=0), _WORDS.index("no"), objects)


def _expected(thing: Tensor, table: Tensor) -> Tensor:
    """[rows, columns]: the mean of `table` [rows, objects, columns] under a distribution over the objects."""
    return (thing[:, :, None] * table).sum(1)


class Everything(Function):
    """Every object."""

    def forward(self, scene: Scene) -> Members:
        return torch.ones_like(scene.present)


class Filter(Function):
    """The members that have the value."""

    def forward(self, scene: Scene, word: Word, objects: Members) -> Members:
        return (
            objects
            * scene.values[torch.arange(len(word), device=word.device), :, _columns(self.attribute).start + word]
        )


class Unique(Function):
    """Which one is the member, given that there is just one. It fails only where that is impossible."""

    def forward(self, scene: Scene, objects: Members) -> Fallible[Members]:
        members = objects * scene.present
        itself = torch.eye(members.shape[1], dtype=torch.bool, device=members.device)
        alone = torch.where(itself, members[:, None], 1 - members[:, None]).prod(2)
        total = alone.sum(1, keepdim=True)
        return Fallible(alone / total, total[:, 0] < _IMPOSSIBLE)


class Relate(Function):
    """The objects in that direction."""

    def forward(self, scene: Scene, word: Word, thing: Members) -> Members:
        return _expected(thing, scene.related[torch.arange(len(word), device=word.device), word])


class Same(Function):
    """The other objects with the same value."""

    def forward(self, scene: Scene, thing: Members) -> Members:
        values = scene.values[:, :, _columns(self.attribute)]
        return ((_expected(thing, values)[:, None] - thing[:, :, None] * values) * values).sum(2).clamp(0, 1)


class Intersect(Function):
    """The members of both."""

    def forward(self, a: Members, b: Members) -> Members:
        return a * b


class Union(Function):
    """The members of either."""

    def forward(self, a: Members, b: Members) -> Members:
        return a + b - a * b


class Count(Function):
    """The distribution of the number of members."""

    def forward(self, scene: Scene, objects: Members) -> Answer:
        counts = objects.new_ones(len(objects), 1)
        for member in (objects * scene.present).split(1, 1):
            counts = F.pad(counts * (1 - member), (0, 1)) + F.pad(counts * member, (1, 0))
        return _answer(counts, len(_WORDS), objects.shape[1])


class Exist(Function):
    """Whether there is a member."""

    def forward(self, scene: Scene, objects: Members) -> Answer:
        return _truth(1 - (1 - objects * scene.present).prod(1), objects.shape[1])


class Query(Function):
    """The object's value."""

    def forward(self, scene: Scene, thing: Members) -> Answer:
        columns = _columns(self.attribute)
        return _answer(_expected(thing, scene.values[:, :, columns]), columns.start, thing.shape[1])


class Compare(Function):
    """Compare the first with the second."""

    def forward(self, a: Answer, b: Answer) -> Answer:
        if self.function in ("less_than", "greater_than"):
            a, b = (a, b) if self.function == "less_than" else (b, a)
            a = a.cumsum(1) - a  # that it is less than each number
        return _truth((a * b).sum(1), a.shape[1] - len(_WORDS) - 1)


register(
    "objects",
    {"scene": Everything, "filter": Filter, "unique": Unique, "relate": Relate, "same": Same, "query": Query}
    | {"intersect": Intersect, "union": Union, "count": Count, "exist": Exist}
    | dict.fromkeys(["equal", "equal_integer", "less_than", "greater_than"], Compare),
)
