"""SCAN's executor. It has no weights.

jump around right twice    twice(act[jump](manner[around](side[right])))
"""

from typing import Annotated

import nmn
from nmn.execution.values import HostWord
from nmn.tasks.scan import MANNERS, SIDES, VERBS

Actions = Annotated[list[list[str]], nmn.Type("Actions")]
Way = Annotated[list[list[str]], nmn.Type("Way")]  # actions, with _HERE for the verb's own
Side = Annotated[Way, nmn.Type("Side")]
_HERE = "(act)"


@nmn.module_set("scan")
class ScanSet(nmn.ModuleSet):
    """The meaning of SCAN's commands."""

    roots = (Actions,)
    light = True

    def head(self, values: list[list[str]], kind: str) -> list[str]:
        return list(map(" ".join, values))


@nmn.module("ahead", set="scan")
class Ahead(nmn.Module):
    """With no turn."""

    def forward(self, nothing: Annotated[list[None], nmn.World()]) -> Way:
        return [[_HERE]] * len(nothing)


@nmn.module("side", set="scan")
class Turning(nmn.Module):
    """After a turn."""

    def forward(self, side: Annotated[HostWord, nmn.OneOf(SIDES)]) -> Side:
        return [[f"I_TURN_{SIDES[number].upper()}", _HERE] for number in side]


@nmn.module("manner", set="scan")
class Manner(nmn.Module):
    """After two turns, or after each of four."""

    def forward(self, manner: Annotated[HostWord, nmn.OneOf(MANNERS)], sides: Side) -> Way:
        return [way * 4 if MANNERS[n] == "around" else [way[0], *way] for n, way in zip(manner, sides, strict=True)]


@nmn.module("act", set="scan")
class Act(nmn.Module):
    """Do it that way. "turn" adds no action of its own."""

    def forward(self, verb: Annotated[HostWord, nmn.OneOf(VERBS)], ways: Way) -> Actions:
        own = [[] if VERBS[number] == "turn" else [f"I_{VERBS[number].upper()}"] for number in verb]
        return [
            [x for step in way for x in (act if step == _HERE else [step])] for act, way in zip(own, ways, strict=True)
        ]


@nmn.module("twice", set="scan")
class Twice(nmn.Module):
    """Two times."""

    def forward(self, x: Actions) -> Actions:
        return [actions * 2 for actions in x]


@nmn.module("thrice", set="scan")
class Thrice(nmn.Module):
    """Three times."""

    def forward(self, x: Actions) -> Actions:
        return [actions * 3 for actions in x]


@nmn.module("and", set="scan")
class And(nmn.Module):
    """The first, and then the second."""

    def forward(self, a: Actions, b: Actions) -> Actions:
        return [first + second for first, second in zip(a, b, strict=True)]


@nmn.module("after", set="scan")
class After(And):
    """The second, and then the first."""

    def forward(self, a: Actions, b: Actions) -> Actions:
        return super().forward(b, a)
