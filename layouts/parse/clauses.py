"""Cutting a long question into pieces that a dependency parser gets right.

A parser attaches the third "left of" of a sentence almost at random, and has no notion of a comparison's two sides. So
these constructions of general English are undone first, and each piece is parsed alone.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from nmn.syntax.tokens import PREPOSITION_PHRASE, plain, preposition_name

from .sentences import extract_question
from .tree import RELATION

_BE, _HAS = r"(?:is|are)", r"(?:(?:is|are)(?: there)?(?: made)?(?: of)?|has|have|made of)"
_MAIN = r"(?<! that)(?<! which)(?<! that is)(?<! that are)(?<! and is)(?<! and)"  # not within a relative clause
# One or more relations, with the words that lead up to them.
_LINK = re.compile(
    rf" (?P<joined>and )?(?:(?:that|which) )?(?:{_HAS} )?(?:both )?"
    rf"(?:(?P<places>(?:{RELATION} )+)|the same (?P<property>\w+) as )"
)
_REWRITES = [
    (r"there is (?:an?|another) (.+?); (.*)\bits (\w+)(.*)", r"\2the \3 of the \1\4"),
    (r"there is (?:an?|another) (.+?); (.*)\bit\b(.*)", r"\2the \1\3"),
    (r"(the .+) (?:is made of|is|has) (what \w+)", r"\2 is \1"),
    (rf"what (?:material )?({_BE} .+) made of", r"what material \1"),
    (rf"how (?:big|large|small) ({_BE} .+)", r"what size \1"),
    (r"what number of (.+)", r"how many \1"),
    (r"(how many .+) (?:are there|are visible|can be seen)", r"\1"),
    (r"(?:is|are) (?:an?|any) (.+) visible", r"is there a \1"),
]
_NUMBER = "the number of "
_COMPARISONS = [
    (rf"{_BE} there more (?P<a>.+) than (?P<b>.+)", "more"),
    (rf"{_BE} there (?:fewer|less) (?P<a>.+) than (?P<b>.+)", "fewer"),
    (rf"is {_NUMBER}(?P<a>.+) (?:greater|larger|higher|more) than {_NUMBER}(?P<b>.+)", "more"),
    (rf"is {_NUMBER}(?P<a>.+) (?:less|smaller|lower|fewer) than {_NUMBER}(?P<b>.+)", "fewer"),
    (rf"is {_NUMBER}(?P<a>.+) (?:the same as|equal to) {_NUMBER}(?P<b>.+)", "as_many"),
    (rf"{_BE} there (?:the same|an equal) number of (?P<a>.+) (?:and|as) (?P<b>.+)", "as_many"),
    (rf"{_BE} there as many (?P<a>.+) as (?P<b>.+)", "as_many"),
    (r"is the (?P<property>\w+) of (?P<a>.+) the same as (?:that of |the (?P=property) of )?(?P<b>.+)", ""),
    (r"(?:do|are) (?P<a>the .+) and (?P<b>the .+?)(?: have| made of)? the same (?P<property>\w+)", ""),
    (rf"does (?P<a>.+?){_MAIN} have the same (?P<property>\w+) as (?P<b>.+)", ""),
    (rf"is (?P<a>the .+?){_MAIN}(?<! has)(?<! of)(?: made of)? the same (?P<property>\w+) as (?P<b>.+)", ""),
]
_ENDS_WITH_ITS_NOUN = re.compile(r"how many |what (?:\w+ )?(?:is|are) (?:the|an?) |(?:is|are) there ")
_EITHER = re.compile(r"(?P<head>how many [^ ]+(?: [^ ]+){0,4}?) are (?:either )?(?P<a>.+?) or (?P<b>.+)")


@dataclass
class Piece:
    """Text for the parser, and what else is said of the thing that it names."""

    text: str
    links: list[tuple[tuple[str, ...], Piece]] = field(default_factory=list)  # relations, outermost first; their object
    alternatives: list[Piece] = field(default_factory=list)

    def texts(self) -> Iterator[str]:
        """All that must be parsed."""
        yield self.text
        for piece in [*(piece for _, piece in self.links), *self.alternatives]:
            yield from piece.texts()


@dataclass
class Comparison:
    """Two noun phrases, compared by number ('more', 'fewer', 'as_many') or by a property ('same_color')."""

    word: str
    sides: list[Piece]

    def texts(self) -> Iterator[str]:
        """All that must be parsed."""
        return (text for side in self.sides for text in side.texts())


def cut(question: str) -> Piece | Comparison:
    """A question in any case, with or without a question mark. Other sentences around it are ignored."""
    text = plain(extract_question(question)).lower().rstrip("?.! ")
    for pattern, replacement in _REWRITES:
        if found := re.fullmatch(pattern, text):
            text = found.expand(replacement)
    for pattern, word in _COMPARISONS:
        if found := re.fullmatch(pattern, text):
            return Comparison(word or f"same_{found['property']}", [_noun_phrase(found[side]) for side in "ab"])
    if (found := _EITHER.fullmatch(text)) and not _LINK.match(f" {found['a']}"):
        return Piece(f"{found['head']} are there", alternatives=[_noun_phrase(found[side]) for side in "ab"])
    links = list(_LINK.finditer(text))
    # With one relation, a predicate may follow it, as in "is the man behind the car happy". That is the parser's job.
    if not links or (len(links) == 1 and links[0]["places"] and not _ENDS_WITH_ITS_NOUN.match(text)):
        return Piece(text)
    head, rest = _split(text)
    return Piece(head + " are there" * (head.startswith("how many") and " are " not in head), rest)


def _noun_phrase(text: str) -> Piece:
    head, links = _split(text)
    return Piece(f"is there {head}" if re.match("(?:the|an?) ", head) else f"are there any {head}", links)


def _split(text: str) -> tuple[str, list[tuple[tuple[str, ...], Piece]]]:
    """The words before the first link, and the links. Each is said of the noun before it, unless "and" joins it."""
    found = list(_LINK.finditer(text))
    own = [link for number, link in enumerate(found) if not number or link["joined"]]
    ends = [*(link.start() for link in own), len(text)]
    links = []
    for link, end in zip(own, ends[1:], strict=True):
        words = PREPOSITION_PHRASE.sub(preposition_name, link["places"] or f"same_{link['property']}")
        links.append((tuple(words.split()), _noun_phrase(text[link.end() : end])))
    return text[: ends[0]], links
