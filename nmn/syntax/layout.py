"""Layout trees and their text form, `module[literal, ...](child, ...)`."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, NoReturn, Self

from ..errors import LayoutError, shorten

MAX_DEPTH = 100
MAX_TEXT = 20_000
MAX_NODES = 1000  # in a dataset's program, once shared steps are written out

Address = tuple[int, ...]  # the child taken at each level, from 0; the root is ()

MODULE_NAME = re.compile(r"[^\W\d][\w-]*")
_PLAIN = r"""[^\s,\[\]()"'][^\s,\[\]()"]*"""
_PLAIN_LITERAL = re.compile(_PLAIN)
_LITERAL = re.compile(rf""""(?:[^"\\]|\\.)*"|'[^']*'|{_PLAIN}(?: +{_PLAIN})*""")
_SPACE = re.compile(r"\s*")


class _LayoutFields(NamedTuple):
    module: str
    literals: tuple[str, ...]
    children: tuple[Layout, ...]


class Layout(_LayoutFields):
    """An immutable tree of module calls. `str(layout)` and `Layout.parse` are inverses.

    `literals` and `children` are each one item or an iterable of items, and are stored as tuples.
    """

    __slots__ = ()

    def __new__(cls, module: str, literals: str | Iterable[str] = (), children: Layout | Iterable[Layout] = ()) -> Self:
        if type(literals) is not tuple:
            literals = _to_tuple(literals, str, f"the literals of {module}")
        if type(children) is not tuple:
            children = _to_tuple(children, Layout, f"the children of {module}")
        return tuple.__new__(cls, (module, literals, children))

    @classmethod
    def _make(cls, iterable: Iterable[Any]) -> Self:  # type: ignore[override]
        """`_replace` calls this; the inherited method would bypass `__new__`."""
        return cls(*iterable)

    @staticmethod
    def parse(text: str) -> Layout:
        """Read the text form."""
        return _Reader(text).whole()

    @property
    def call(self) -> str:
        """This node without its children, such as `attend[red]`."""
        spelled = (x if _PLAIN_LITERAL.fullmatch(x) else json.dumps(x, ensure_ascii=False) for x in self.literals)
        return f"{self.module}[{', '.join(spelled)}]" if self.literals else self.module

    @property
    def size(self) -> int:
        """The number of nodes."""
        return 1 + sum(child.size for child in self.children)

    def walk(self, address: Address = ()) -> Iterator[tuple[Address, Layout]]:
        """Every node with its address, parents first and left to right."""
        yield address, self
        for position, child in enumerate(self.children):
            yield from child.walk((*address, position))

    def __str__(self) -> str:
        return f"{self.call}({', '.join(map(str, self.children))})" if self.children else self.call

    def __repr__(self) -> str:
        return f"Layout.parse({str(self)!r})"


def _to_tuple(value: object, item_type: type, description: str) -> tuple[Any, ...]:
    # A str and a Layout are iterable, but each is a single item.
    items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | Layout) else (value,)
    for item in items:
        if not isinstance(item, item_type):
            raise LayoutError(f"{description} must be of type {item_type.__name__}, not {shorten(repr(item))}")
    return items


def as_layout(layout: Layout | str) -> Layout:
    """Accept a layout as a tree or as text."""
    if not isinstance(layout, Layout | str):
        raise not_a_layout(layout)
    return Layout.parse(layout) if isinstance(layout, str) else layout


def not_a_layout(given: object) -> LayoutError:
    """The error for anything else."""
    return LayoutError(f"a layout is text or an nmn.Layout, not {shorten(repr(given))}")


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0

    def whole(self) -> Layout:
        if len(self.text) > MAX_TEXT:
            raise LayoutError(f"layout '{shorten(self.text)}' is longer than the limit of {MAX_TEXT:,} characters")
        layout = self.node(1)
        if self.peek():
            self.fail("the end of the layout")
        return layout

    def node(self, depth: int) -> Layout:
        if depth > MAX_DEPTH:
            raise LayoutError(f"layout '{shorten(self.text)}' is nested deeper than the limit of {MAX_DEPTH}")
        module = self.match(MODULE_NAME, "a module name")
        literals = tuple(self.literal() for _ in self.items("[", "]"))
        return Layout(module, literals, tuple(self.node(depth + 1) for _ in self.items("(", ")")))

    def literal(self) -> str:
        text = self.match(_LITERAL, "a word, or text in quotes")
        if text[0] != '"':
            return text[1:-1] if text[0] == "'" else text
        try:
            return json.loads(text, strict=False)
        except json.JSONDecodeError:
            self.at -= len(text)
            self.fail("quoted text with JSON escapes")

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Yield once for each item of an optional bracketed list, for the caller to read it."""
        if not self.accept(opening) or self.accept(closing):
            return
        yield
        while not self.accept(closing):
            if not self.accept(","):
                self.fail(f"',' or '{closing}'")
            yield

    def peek(self) -> str:
        space = _SPACE.match(self.text, self.at)
        self.at = space.end() if space else self.at
        return self.text[self.at : self.at + 1]

    def accept(self, mark: str) -> bool:
        found = self.peek() == mark
        self.at += found
        return found

    def match(self, pattern: re.Pattern[str], expected: str) -> str:
        self.peek()
        found = pattern.match(self.text, self.at)
        if not found:
            self.fail(expected)
        self.at = found.end()
        return found.group()

    def fail(self, expected: str) -> NoReturn:
        found = repr(self.peek()) if self.peek() else "nothing more"
        raise LayoutError(
            f"layout '{shorten(self.text)}': expected {expected} at character {self.at + 1}, but found {found}"
        )
