"""The 90 families of question, and drawing from them so that families and answers are balanced."""

import itertools
import random
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ....syntax.layout import Layout
from ..functions import ATTRIBUTES, call
from ..scenes import Scene
from .phrases import DeadEndError, Link, Phrase, Phrases
from .wording import Wording

_TRIES = 12  # for one family on one scene
Linker = Callable[[Phrases], tuple[Link, ...]]


class Drawn(NamedTuple):
    """A question whose text and program are made only if it is kept."""

    answer: str
    text: Callable[[Wording], str]
    program: Callable[[], Layout]


def _yes(truth: bool) -> str:
    return "yes" if truth else "no"


def _value_program(one: Phrase, attribute: str) -> Layout:
    return call(f"query_{attribute}", call("unique", one.program))


def _counted(phrase: Phrase) -> Drawn:
    return Drawn(str(len(phrase.members)), lambda say: say.count(phrase), lambda: call("count", phrase.program))


def _about_set(function: str, linker: Linker, hide: list[str], bare: bool, draw: Phrases) -> Drawn:
    links = linker(draw)
    phrase = draw.narrowed(links) if bare else draw.some(links, hide)
    if function == "count":
        return _counted(phrase)
    return Drawn(_yes(bool(phrase.members)), lambda say: say.exist(phrase), lambda: call("exist", phrase.program))


def _query(attribute: str, linker: Linker, hide: list[str], draw: Phrases) -> Drawn:
    one = draw.one(linker(draw), [attribute, *hide])
    return Drawn(
        draw.value(one, attribute), lambda say: say.query(one, attribute), lambda: _value_program(one, attribute)
    )


def _compare_attribute(attribute: str, hops: tuple[int, int], draw: Phrases) -> Drawn:
    a, b = (draw.one(draw.hops(count), [attribute]) for count in hops)
    if a.members == b.members:
        raise DeadEndError
    return Drawn(
        _yes(draw.value(a, attribute) == draw.value(b, attribute)),
        lambda say: say.same(a, b, attribute),
        lambda: call(f"equal_{attribute}", _value_program(a, attribute), _value_program(b, attribute)),
    )


def _compare_numbers(function: str, hops: tuple[int, int], draw: Phrases) -> Drawn:
    a, b = (draw.some(draw.hops(count)) for count in hops)
    if a.members == b.members:
        raise DeadEndError
    lead = len(a.members) - len(b.members)
    return Drawn(
        _yes({"equal_integer": lead == 0, "less_than": lead < 0, "greater_than": lead > 0}[function]),
        lambda say: say.compare(a, b, function),
        lambda: call(function, call("count", a.program), call("count", b.program)),
    )


def _either(hops: tuple[int, int], shared: list[str], draw: Phrases) -> Drawn:
    a, b = (draw.some(draw.hops(count), shared) for count in hops)
    if a.members == b.members and (a.members or a == b):
        raise DeadEndError
    among = draw.narrowed((), [draw.rng.choice(ATTRIBUTES[attribute]) for attribute in shared])
    return _counted(Phrase(among.values, among.members & (a.members | b.members), (), (a, b)))


def _families() -> Iterator[Callable[[Phrases], Drawn]]:
    pairs = [(0, 0), (1, 0), (0, 1), (1, 1)]
    for count in range(4):
        hop: Linker = partial(Phrases.hops, count=count)
        yield from (partial(_about_set, function, hop, [], False) for function in ("count", "exist"))
        yield from (partial(_query, attribute, hop, []) for attribute in ATTRIBUTES)
    for shared in ATTRIBUTES:
        same: Linker = partial(Phrases.same, attribute=shared)
        for function, bare in itertools.product(("count", "exist"), (False, True)):
            yield partial(_about_set, function, same, [shared], bare)
        yield from (partial(_query, asked, same, [shared]) for asked in ATTRIBUTES if asked != shared)
    yield from (partial(_compare_attribute, attribute, hops) for attribute in ATTRIBUTES for hops in pairs)
    for function in ("equal_integer", "less_than", "greater_than"):
        yield from (partial(_compare_numbers, function, hops) for hops in pairs if hops != (0, 1))
    yield partial(_about_set, "count", Phrases.both, [], False)
    yield from (partial(_query, attribute, Phrases.both, []) for attribute in ATTRIBUTES)
    yield from (partial(_either, hops, []) for hops in pairs)
    yield from (partial(_either, (0, 0), [attribute]) for attribute in ATTRIBUTES)


FAMILIES = list(_families())


class Questioner:
    """Asks about one scene after another. The least-used family goes first, and too common an answer is refused."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.wording = rng, Wording(rng)
        self.answers = [Counter[str]() for _ in FAMILIES]

    def ask(self, scene: Scene, count: int) -> list[tuple[int, str, Layout, str]]:
        """Up to `count` different questions, each as its family, text, program and answer."""
        draw = Phrases(scene, self.rng)
        order = sorted(range(len(FAMILIES)), key=lambda family: self.answers[family].total() + self.rng.random())
        asked: dict[Layout, tuple[int, str, Layout, str]] = {}
        for family in order * (1 + count // len(order)):
            if len(asked) == count:
                break
            drawn = self._draw(family, draw)
            if drawn and (program := drawn.program()) not in asked:
                self.answers[family][drawn.answer] += 1
                asked[program] = family, drawn.text(self.wording), program, drawn.answer
        return list(asked.values())

    def _draw(self, family: int, draw: Phrases) -> Drawn | None:
        seen = self.answers[family]
        counts = sorted([*seen.values(), 0, 0], reverse=True)
        most = min(1.1 * counts[1], 5 * max(statistics.median(counts), 5))
        for _ in range(_TRIES):
            try:
                drawn = FAMILIES[family](draw)
            except DeadEndError:
                continue
            if seen[drawn.answer] <= most:
                return drawn
        return None
