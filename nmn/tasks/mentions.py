"""Finding a world's names in a question."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..syntax.layout import Layout
from ..syntax.tokens import plain, tokenize, words_of
from .examples import Examples

_PIECE = re.compile(r"(?<!\w)-?\d+(?:[.,-]\d+)*(?!\w)|\w+|[^\w\s]")
_LONGEST_NAME = 30  # pieces
_MOST_MENTIONS = 4  # in a large graph nearly every word names something, so only the longest names count
_GRAMMAR_WORDS = frozenset(
    "a an and are as at be by did do does for from has have how in is it of on or s that the to was were what when"  # noqa: SIM905
    " where which who with".split()
)


class Named(NamedTuple):
    """What a phrase names: its `kind`, as one word; the world's own spelling; and the leaf modules that take it."""

    kind: str
    name: str
    modules: tuple[str, ...]


class Mention(NamedTuple):
    """A name at a `place` among a question's words."""

    place: int
    named: Named

    @property
    def calls(self) -> list[Layout]:
        """The leaves that it may stand for."""
        return [Layout(module, (self.named.name,)) for module in self.named.modules]


class Linked(NamedTuple):
    """A question's words, with one placeholder such as `_state` or `_state2` for each name."""

    words: tuple[str, ...]
    mentions: tuple[Mention, ...] = ()


@lru_cache(1 << 16)
def fold(name: str) -> str:
    """A name without what doesn't tell names apart: case, underscores for spaces, and spacing."""
    if name.isascii():
        return " ".join(name.lower().replace("_", " ").split())
    return plain(unicodedata.normalize("NFKC", name).casefold().replace("_", " "))


def link(question: str, look_up: Callable[[Sequence[str]], Mapping[str, Named]]) -> Linked:
    """Find the longest names that don't overlap. `look_up` says which of some folded phrases are names."""
    text = fold(question)
    pieces = [found.span() for found in _PIECE.finditer(text)]
    spans = [(start, end) for n, (start, _) in enumerate(pieces) for _, end in pieces[n : n + _LONGEST_NAME]]
    known = look_up([text[start:end] for start, end in spans])
    found = [(start, end) for start, end in spans if text[start:end] in known and tokenize(text[start:end])]
    skipped = _GRAMMAR_WORDS - {
        word.lower() for word in re.findall(r"(?<=\s)[A-Z]+\b", question) if not question.isupper()
    }
    chosen: list[tuple[int, int]] = []
    for start, end in sorted(found, key=lambda span: span[0] - span[1]):
        if text[start:end] not in skipped and all(end <= first or last <= start for first, last in chosen):
            chosen.append((start, end))
    words, mentions, done = list[str](), [], 0
    placeholders, counts = dict[Named, str](), Counter[str]()
    for start, end in sorted(chosen[:_MOST_MENTIONS]):
        named = known[text[start:end]]
        if named not in placeholders:
            counts[named.kind] += 1
            placeholders[named] = f"_{named.kind}{counts[named.kind] if counts[named.kind] > 1 else ''}"
        words += tokenize(text[done:start])
        mentions.append(Mention(len(words), named))
        words.append(placeholders[named])
        done = end
    return Linked((*words, *tokenize(text[done:])) or words_of(question), tuple(mentions))


def linked(examples: Examples) -> list[Linked]:
    """Each question as its world reads it. Only a world with a method `link` has names."""
    worlds, rows = examples.distinct_worlds()
    if not (isinstance(worlds, list) and hasattr(worlds[0], "link")):
        return [Linked(words_of(question)) for question in examples.questions]
    return [worlds[row].link(question) for row, question in zip(rows.tolist(), examples.questions, strict=True)]
