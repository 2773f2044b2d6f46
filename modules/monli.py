"""MoNLI's algorithm: find how the two words are related, and reverse that under negation."""

from typing import Annotated

import numpy as np

import nmn
from nmn.syntax.types import Slot

Relation = Annotated[list[str], nmn.Type("Relation")]
Verdict = Annotated[list[str], nmn.Type("Verdict")]
Context = Annotated[np.ndarray, Slot.WORD, nmn.OneOf(("positive", "negated"))]


@nmn.module_set("monli")
class MonliSet(nmn.ModuleSet):
    """The two steps that a model of MoNLI ought to take."""

    roots = (Verdict,)
    light = True


@nmn.module("lexical", set="monli")
class Lexical(nmn.Module):
    """Whether the first word is narrower or broader than the second."""

    def forward(self, known: Annotated[list[str], nmn.World()], first: nmn.Raw, second: nmn.Raw) -> Relation:
        return known


@nmn.module("judge", set="monli")
class Judge(nmn.Module):
    """A narrower word entails a broader one, and under negation the reverse."""

    def forward(self, negated: Context, relations: Relation) -> Verdict:
        pairs = zip(relations, negated.tolist(), strict=True)
        return ["entailment" if (relation == "narrower") != bool(no) else "neutral" for relation, no in pairs]
