"""CLEVR's programs, run exactly on scenes. It has no weights, and runs on the host whatever the device.

Every value is one integer. A set has a bit for each object, an object is its number, a count is itself, and the other
answers follow the counts in `_SPELLINGS`.
"""

from typing import Annotated, Any

import numpy as np

import nmn
from nmn import Fallible, UsageError
from nmn.execution.values import HostWord
from nmn.tasks.clevr.functions import ATTRIBUTES, VALUES
from nmn.tasks.clevr.scenes import MAX_OBJECTS, Scenes

from .catalogue import Function, ProgramSet, answer_types, register

Scene = Annotated[Scenes, nmn.World()]
Value = Annotated[np.ndarray, nmn.Type("Value")]  # [rows]

_SPELLINGS = np.array([*map(str, range(MAX_OBJECTS + 1)), "no", "yes", *VALUES], dtype=object)
_NO, _FIRST_VALUE = MAX_OBJECTS + 1, MAX_OBJECTS + 3
_COLUMNS = {attribute: column for column, attribute in enumerate(ATTRIBUTES)}


@nmn.module_set("symbolic")
class Symbolic(ProgramSet):
    """CLEVR's functions, exactly, over scenes."""

    roots = answer_types(Value)
    light = True

    def stem(self, worlds: Any) -> Scenes:
        if not isinstance(worlds, Scenes):
            raise UsageError("the symbolic modules run on CLEVR scenes; use task: {name: clevr, world: scenes}")
        return worlds

    def head(self, values: np.ndarray, kind: str) -> list[str]:
        return _SPELLINGS[values].tolist()

    def readable(self, values: np.ndarray, kind: str, world: Scenes) -> list[Any]:
        if kind == "Objects":
            return [[n for n in range(MAX_OBJECTS) if members >> n & 1] for members in values.tolist()]
        return values.tolist() if kind in ("Object", "Integer") else self.head(values, kind)


class Everything(Function):
    """Every object."""

    def forward(self, scene: Scene) -> Value:
        return _having(scene, VALUES.index("large")) | _having(scene, VALUES.index("small"))


class Filter(Function):
    """The members that have the value."""

    def forward(self, scene: Scene, word: HostWord, objects: Value) -> Value:
        return objects & _having(scene, VALUES.index(ATTRIBUTES[self.attribute][0]) + word)


class Unique(Function):
    """The only member. It fails on none, or on several."""

    def forward(self, objects: Value) -> Fallible[Value]:
        return Fallible(np.bitwise_count(objects - 1).astype(np.int64), np.bitwise_count(objects) != 1)


class Relate(Function):
    """The objects in that direction."""

    def forward(self, scene: Scene, word: HostWord, thing: Value) -> Value:
        return _look_up(scene.related, scene.rows, thing, word)


class Same(Function):
    """The other objects with the same value."""

    def forward(self, scene: Scene, thing: Value) -> Value:
        return _having(scene, _look_up(scene.values, scene.rows, thing, _COLUMNS[self.attribute])) & ~(1 << thing)


class Intersect(Function):
    """The members of both."""

    def forward(self, a: Value, b: Value) -> Value:
        return a & b


class Union(Function):
    """The members of either."""

    def forward(self, a: Value, b: Value) -> Value:
        return a | b


class Count(Function):
    """The number of members."""

    def forward(self, objects: Value) -> Value:
        return np.bitwise_count(objects).astype(np.int64)


class Exist(Function):
    """Whether there is a member."""

    def forward(self, objects: Value) -> Value:
        return _NO + (objects != 0)


class Query(Function):
    """The object's value."""

    def forward(self, scene: Scene, thing: Value) -> Value:
        return _FIRST_VALUE + _look_up(scene.values, scene.rows, thing, _COLUMNS[self.attribute]).astype(np.int64)


class Compare(Function):
    """Compare the first with the second."""

    def forward(self, a: Value, b: Value) -> Value:
        return _NO + {"less_than": np.less, "greater_than": np.greater}.get(self.function, np.equal)(a, b)


def _having(scene: Scenes, value: np.ndarray | int) -> np.ndarray:
    return scene.having.take(scene.rows * len(VALUES) + value)


def _look_up(table: np.ndarray, rows: np.ndarray, thing: np.ndarray, column: np.ndarray | int) -> np.ndarray:
    return table.take((rows * table.shape[1] + thing) * table.shape[2] + column)


register(
    "symbolic",
    {"scene": Everything, "filter": Filter, "unique": Unique, "relate": Relate, "same": Same, "query": Query}
    | {"intersect": Intersect, "union": Union, "count": Count, "exist": Exist}
    | dict.fromkeys(["equal", "equal_integer", "less_than", "greater_than"], Compare),
)
