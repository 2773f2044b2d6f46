"""SHAPES, run exactly on true scenes: what the classic modules ought to learn. A value has a flag for each cell."""

from typing import Annotated, Any, NamedTuple

import numpy as np

import nmn
from nmn.execution.values import HostWord
from nmn.tasks.shapes.language import COLORS, MOVES, SHAPES, moved
from nmn.tasks.shapes.seeing import scenes_of

Cells = Annotated[np.ndarray, nmn.Type("Cells")]  # [rows, 3, 3]
Truth = Annotated[np.ndarray, nmn.Type("Truth")]  # [rows]


class Scene(NamedTuple):
    """Where each colour and shape is."""

    flags: np.ndarray  # [rows, colours + shapes, 3, 3]


@nmn.module_set("shapes-symbolic")
class ShapesSet(nmn.ModuleSet):
    """The classic layouts of SHAPES, exactly."""

    roots = (Truth,)
    light = True

    def stem(self, worlds: Any) -> Scene:
        return Scene(scenes_of(worlds.cpu().numpy()))

    def head(self, values: np.ndarray, kind: str) -> list[str]:
        return np.array(["no", "yes"], dtype=object)[values.astype(int)].tolist()

    def readable(self, values: np.ndarray, kind: str, world: Scene) -> list[Any]:
        return [np.flatnonzero(values[0]).tolist()] if kind == "Cells" else self.head(values, kind)


@nmn.module("attend", set="shapes-symbolic")
class Attend(nmn.Module):
    """The cells of that colour or shape."""

    def forward(
        self, scene: Annotated[Scene, nmn.World()], word: Annotated[HostWord, nmn.OneOf(COLORS + SHAPES)]
    ) -> Cells:
        return scene.flags[np.arange(len(word)), word]


@nmn.module("re-attend", set="shapes-symbolic")
class ReAttend(nmn.Module):
    """The cells one step that way."""

    def forward(self, word: Annotated[HostWord, nmn.OneOf(tuple(MOVES))], cells: Cells) -> Cells:
        return np.stack([moved(cells, relation) for relation in MOVES])[word, np.arange(len(word))]


@nmn.module("combine", set="shapes-symbolic")
class Combine(nmn.Module):
    """The cells in both."""

    def forward(self, word: Annotated[HostWord, nmn.OneOf(("and",))], a: Cells, b: Cells) -> Cells:
        return a & b


@nmn.module("measure", set="shapes-symbolic")
class Measure(nmn.Module):
    """Whether there is a cell."""

    def forward(self, word: Annotated[HostWord, nmn.OneOf(("is",))], cells: Cells) -> Truth:
        return np.asarray(cells.any((1, 2)))
