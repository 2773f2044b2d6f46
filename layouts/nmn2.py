"""The parses that nmn2 ships: a line of S-expressions for each question, as in (what (and bird red));(what bird)."""

import re

from nmn import Layout, LayoutError
from nmn.errors import shorten
from nmn.syntax.classic import ANYTHING, join
from nmn.syntax.layout import MAX_DEPTH, MAX_TEXT

SUFFIXES = (".sps2", ".sps")
_FALLBACK = Layout("classify", ("what",), (ANYTHING,))
_TOKEN = re.compile(r"[()]|[^\s()]+")


def read_candidates(line: str) -> list[Layout]:
    """A line's candidates in the classic modules. The one that the 2016 model uses comes first."""
    if len(line) > MAX_TEXT:
        raise LayoutError(f"the line is longer than the limit of {MAX_TEXT:,} characters")
    candidates = [_candidate(text.strip()) for text in line.split(";") if text.strip()] or [_FALLBACK]
    return candidates[::-1] if candidates[0].call == "classify[is]" else candidates


def _candidate(text: str) -> Layout:
    if "'" in text or text == "none":
        return _FALLBACK
    head, *arguments = term = _term(text)
    if head == "and" or not arguments:
        return _FALLBACK._replace(children=(_region(term),))
    module, word = ("measure", "is") if head == "exists" else ("classify", head)
    return Layout(module, (word,), (_region(["and", *arguments]),))


def _term(text: str) -> list:
    """[head, *arguments], each argument of the same form."""
    stack: list[list] = [[]]
    for token in _TOKEN.findall(text):
        if token == "(":
            stack.append([])
        elif token != ")":
            word = token.lstrip("_") or token
            stack[-1].append([word] if stack[-1] or len(stack) == 1 else word)
        elif len(stack) > 1 and stack[-1] and isinstance(stack[-1][0], str):
            stack[-2].append(stack.pop())
        else:
            stack = []
        if not 0 < len(stack) < MAX_DEPTH // 2 or len(stack[-1]) > MAX_DEPTH // 2:
            break
    if len(stack) != 1 or len(stack[0]) != 1:
        raise LayoutError(f"'{shorten(text, 80)}' is no S-expression like (color (and bird small))")
    return stack[0][0]


def _region(term: list) -> Layout:
    head, *arguments = term
    if not arguments:
        return Layout("attend", (head,))
    joined = join("and", list(map(_region, arguments))) or ANYTHING
    return joined if head == "and" else Layout("re-attend", (head,), (joined,))
