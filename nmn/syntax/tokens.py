"""Questions as lists of words. A preposition of several words, such as 'to the left of', counts as one."""

import re
import unicodedata
from functools import lru_cache

from ..errors import UsageError, shorten
from .vocabulary import UNKNOWN

MAX_QUESTION = 1000  # characters
# Words that a question means the same without. One that training never met is skipped, not taken for a new concept.
FILLERS = frozenset({"a", "an", "the", "any", "some", "there", "that", "which", "are", "please", "located", "just"})

_SIDE = r"(?:(?:to|on|at) the )?(left|right)(?:(?:[ -]hand)? side)? of"
_FIXED = "in front of|in back of|on top of|ahead of|next to|close to|far from|inside of|outside of|out of"
PREPOSITION_PHRASE = re.compile(rf"\b(?:{_SIDE}|{_FIXED})\b", re.IGNORECASE)
_WORD = re.compile(r"\w+(?:[-'.]\w+)*|[,;]")


def preposition_name(phrase: re.Match[str]) -> str:
    """The one word for a match of `PREPOSITION_PHRASE`: 'left_of', 'in_front_of'."""
    return (f"{phrase[1]} of" if phrase[1] else phrase[0]).lower().replace(" ", "_")


def plain(question: str) -> str:
    """With single spaces, straight apostrophes, and one spelling for each accented or full-width letter."""
    return " ".join(unicodedata.normalize("NFKC", question).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())


@lru_cache(maxsize=1 << 16)
def tokenize(question: str) -> tuple[str, ...]:
    """Lower-case words, commas and semicolons."""
    return tuple(_WORD.findall(PREPOSITION_PHRASE.sub(preposition_name, plain(question).lower())))


def words_of(question: str) -> tuple[str, ...]:
    """The same, with the unknown word for a question that has none, as a network needs something to read."""
    return tokenize(question) or (UNKNOWN,)


def check_question(question: str, place: str = "the question") -> str:
    """Refuse a question that has no words or is past the length limit."""
    if len(question) > MAX_QUESTION:
        raise UsageError(f"{place} is longer than the limit of {MAX_QUESTION:,} characters: '{shorten(question, 60)}'")
    if not any(character.isalnum() for character in question):
        raise UsageError(f"{place} is empty; write one, such as 'is a red shape above a circle?'")
    return question
