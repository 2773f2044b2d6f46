"""A split's name, which may ask for a part of it.

val[0-80%]               that share of its worlds, or of its questions if it has one world
val[templates 80-100%]   that share of all templates: layouts without their words
val[sizes 12-99]         layouts with so many nodes
val[with red cube]       layouts that have both words; or `without`
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..cache import key_of
from ..errors import UsageError, shorten
from ..syntax.layout import Layout
from ..syntax.tokens import tokenize
from .examples import Examples

_FORMS = r"(?P<kind>templates |)(\d+)-(\d+)%|sizes (\d+)-(\d+)|(?:with|without) [\w-]+ [\w-]+"
_PART = re.compile(rf"([^\[]+)\[({_FORMS})\]")


class Split(NamedTuple):
    """The task's split `name`, or the `part` of it that is written in brackets."""

    name: str
    part: str = ""

    @staticmethod
    def parse(text: str) -> Split:
        """Read a name such as 'val' or 'val[80-100%]'."""
        if "[" not in text:
            return Split(text)
        found = _PART.fullmatch(text)
        if not found or (found[4] and not int(found[4]) < int(found[5]) <= 100):
            raise UsageError(
                f"split '{text}': write a part as NAME[0-80%], NAME[templates 0-80%], NAME[sizes 1-11],"
                " NAME[with WORD WORD] or NAME[without WORD WORD]"
            )
        return Split(found[1], found[2])

    def rows(self, whole: Examples) -> np.ndarray:
        """Its examples among those of the whole split."""
        if not len(rows := np.flatnonzero(self._holds(whole))):
            raise UsageError(f"{self} is empty: none of the {len(whole):,} questions of {self.name} is in that part")
        return rows

    def of(self, whole: Examples) -> Examples:
        """Cut it from the whole split."""
        return replace(whole.take(self.rows(whole)), name=str(self)) if self.part else whole

    def may_share(self, other: Split) -> bool:
        """Whether the names differ, and yet may stand for some of the same examples, as 'all' or 'train+dev' do."""
        ours, theirs = (set(split.name.split("+")) for split in (self, other))
        return (self != other or bool(self.part)) and bool(ours & theirs or "all" in ours | theirs)

    def check_unseen(self, scored: Examples, train: Examples) -> None:
        """Refuse training data that has this part's examples or, if it is chosen by layout, its layouts or words."""
        trained = Split.parse(train.name)
        if self.may_share(trained) and (shared := set(train.identities()).intersection(scored.identities())):
            raise UsageError(
                f"{self} leaks into {train.name}: they share {len(shared):,} questions; make them disjoint,"
                " with --set split=NAME"
            )
        if not (self.part[:1].isalpha() and trained.part):
            return
        asked = set(map(tokenize, scored.questions))
        leaks = np.flatnonzero(self._holds(train) | np.array([tokenize(text) in asked for text in train.questions]))
        if len(leaks):
            raise UsageError(
                f"{self} leaks into {train.name}: {len(leaks):,} training questions belong to it or are worded as its"
                f" own are, such as '{shorten(train.questions[leaks.item(0)], 80)}'; make the two parts disjoint"
            )

    def _holds(self, examples: Examples) -> np.ndarray:
        if not self.part[:1].isalpha():
            start, end = map(int, re.findall(r"\d+", self.part or "0-100"))
            units = examples.world_ids if np.ptp(examples.world_ids) else np.arange(len(examples))
            worlds, places = np.unique(units, return_inverse=True)
            return (places >= len(worlds) * start // 100) & (places < len(worlds) * end // 100)
        if (gold := examples.gold) is None:
            raise UsageError(f"{self} is chosen by gold layouts, but {examples.name} has none")
        literals = {word for call in gold.calls for word in call.literals}
        for word in set(self.part.split()[1:]) - literals if self.part.startswith("with") else ():
            raise UsageError(f"{self}: no layout of {examples.name} has the word '{word}'; spell it as layouts do")
        (trees, places), test = gold.distinct(), self._test()
        return np.array([tree is not None and test(tree) for tree in trees])[places]

    def _test(self) -> Callable[[Layout], bool]:
        kind, *words = self.part.split()
        if kind.startswith("with"):
            return lambda tree: (
                ({x for _, node in tree.walk() for x in node.literals} >= set(words)) == (kind == "with")
            )
        start, end = map(int, words[0].removesuffix("%").split("-"))
        if kind == "sizes":
            return lambda tree: start <= tree.size <= end
        # By a hash, so that a template falls on the same side in every split.
        return lambda tree: start <= int(key_of([node.module for _, node in tree.walk()]), 16) % 100 < end

    def __str__(self) -> str:
        return f"{self.name}[{self.part}]" if self.part else self.name
