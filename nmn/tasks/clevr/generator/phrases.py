"""Noun phrases that pick out objects of a scene, each with its program and the set that it means."""

import random
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ....syntax.layout import Layout
from ..functions import ATTRIBUTE_OF, ATTRIBUTES, RELATIONS
from ..scenes import Scene

_IDLE_SHARE = 0.1  # of relations that may be needless, because the words before them already pick the object


class DeadEndError(Exception):
    """These choices make no well-posed question."""


class Link(NamedTuple):
    """'left of the cube', or 'the same color as the cube'."""

    word: str  # a relation or an attribute
    anchor: Phrase
    members: frozenset[int]

    @property
    def program(self) -> Layout:
        """The steps that give its members."""
        anchor = (Layout("unique", (), (self.anchor.program,)),)
        return (
            Layout("relate", (self.word,), anchor)
            if self.word in RELATIONS
            else Layout(f"same_{self.word}", (), anchor)
        )


class Phrase(NamedTuple):
    """The objects that have all the `values`, satisfy all the `links`, and are in either of the `alternatives`."""

    values: tuple[str, ...]
    members: frozenset[int]
    links: tuple[Link, ...] = ()
    alternatives: tuple[Phrase, ...] = ()

    @property
    def program(self) -> Layout:
        """The steps that give its members."""
        sources = tuple(source.program for source in self.alternatives or self.links) or (Layout("scene"),)
        program = Layout("union" if self.alternatives else "intersect", (), sources) if sources[1:] else sources[0]
        for value in self.values:
            program = Layout(f"filter_{ATTRIBUTE_OF[value]}", (value,), (program,))
        return program


class Phrases:
    """Draws phrases about one scene. None states an attribute in `hide`, which a question would give away."""

    def __init__(self, scene: Scene, rng: random.Random) -> None:
        self.rng = rng
        self.things = [{attribute: getattr(thing, attribute) for attribute in ATTRIBUTES} for thing in scene.objects]
        self.everything = frozenset(range(len(self.things)))
        self.related = scene.relationships or {}
        self.having = {
            value: frozenset(n for n, thing in enumerate(self.things) if thing[attribute] == value)
            for value, attribute in ATTRIBUTE_OF.items()
        }

    def value(self, one: Phrase, attribute: str) -> str:
        """An attribute of the object that `one` picks out."""
        return self.things[min(one.members)][attribute]

    def hops(self, count: int) -> tuple[Link, ...]:
        """No link, or a spatial one whose anchor is found through `count` - 1 more."""
        if not count:
            return ()
        if len(self.things) < 2:
            raise DeadEndError
        anchor = self.one(self.hops(count - 1))
        sides = {relation: self.related[relation][min(anchor.members)] for relation in RELATIONS}
        relation = self.rng.choice([relation for relation in RELATIONS if sides[relation]])
        return (Link(relation, anchor, frozenset(sides[relation])),)

    def same(self, attribute: str) -> tuple[Link, ...]:
        """A link to the others that share an object's `attribute`."""
        anchor = self.one((), [attribute])
        return (Link(attribute, anchor, self.having[self.value(anchor, attribute)] - anchor.members),)

    def both(self) -> tuple[Link, ...]:
        """Two spatial links, to different objects."""
        first, second = self.hops(1) + self.hops(1)
        if first.anchor.members == second.anchor.members:
            raise DeadEndError
        return first, second

    def one(self, links: Sequence[Link], hide: Collection[str] = ()) -> Phrase:
        """A phrase that means exactly one object."""
        for _ in range(8):
            phrase = self._about(links, self._member(links), hide)
            if len(phrase.members) == 1 and self._needs_its_links(phrase):
                return phrase
        raise DeadEndError

    def some(self, links: Sequence[Link], hide: Collection[str] = ()) -> Phrase:
        """A phrase that says something, and means any number of objects."""
        for _ in range(8):
            made_up = {attribute: self.rng.choice(values) for attribute, values in ATTRIBUTES.items()}
            real = self.things[self.rng.choice(sorted(self.everything))]
            phrase = self._about(links, self.rng.choice([made_up, real, real]), hide)
            if (phrase.values or links) and self._needs_its_links(phrase):
                return phrase
        raise DeadEndError

    def narrowed(self, links: Sequence[Link], values: Sequence[str] = ()) -> Phrase:
        """The phrase of exactly these links and values."""
        sets = [*(link.members for link in links), *(self.having[value] for value in values)]
        return Phrase(tuple(values), self.everything.intersection(*sets), tuple(links))

    def _member(self, links: Sequence[Link]) -> dict[str, str]:
        members = self.narrowed(links).members
        if not members:
            raise DeadEndError
        return self.things[self.rng.choice(sorted(members))]

    def _about(self, links: Sequence[Link], thing: dict[str, str], hide: Collection[str]) -> Phrase:
        return self.narrowed(links, [v for a, v in thing.items() if a not in hide and self.rng.random() < 0.55])

    def _needs_its_links(self, phrase: Phrase) -> bool:
        links = phrase.links
        idle = any(
            self.narrowed(links[:n] + links[n + 1 :], phrase.values).members == phrase.members
            for n in range(len(links))
        )
        return not idle or (len(links) == 1 and self.rng.random() < _IDLE_SHARE)
