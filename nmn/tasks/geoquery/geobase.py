"""GeoQuery's database of United States geography, read from geobase.pl."""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ...cache import key_of
from ...errors import UsageError, shorten
from ...files import read_lines
from ..mentions import Linked, Named, link

_FACT = re.compile(r"(\w+)\((.*)\)\s*\.")
_MAJOR = {"city": 150_000, "river": 750, "lake": 5000}  # the size above which one is major
_LONGEST_FACT = 2000


class Thing(NamedTuple):
    """Cities in different states may share a name."""

    kind: str
    name: str
    state: str = ""

    def __str__(self) -> str:
        return f"{self.name}, {self.state}" if self.state else self.name


USA = Thing("country", "usa")


class Geobase:
    """Things, the relations between them, and their measures."""

    def __init__(self, path: Path) -> None:
        self.things: dict[Thing, None] = {USA: None}
        self.pairs: dict[str, set[tuple[Thing, Thing]]] = defaultdict(set)
        self.measures: dict[str, dict[Thing, float]] = defaultdict(dict)
        self.abbreviations: dict[str, str] = {}  # of states, by name
        lines = read_lines(path)
        facts = sorted(((n, line) for n, line in enumerate(lines, 1) if _FACT.fullmatch(line)), key=_states_first)
        for number, line in facts:
            name, arguments = _FACT.findall(line)[0]
            try:
                if hasattr(self, f"_add_{name}"):
                    getattr(self, f"_add_{name}")(*ast.literal_eval(f"[{arguments[:_LONGEST_FACT]}]"))
            except SyntaxError, ValueError, TypeError, KeyError, ZeroDivisionError:
                raise UsageError(f"{path}, line {number}: '{shorten(line, 80)}' is not a {name} fact") from None
        if not self.abbreviations:
            raise UsageError(f"{path} has no state(...) facts; is it geobase.pl?")
        self._complete()
        self.digest, self.link = key_of(facts), lru_cache(1 << 12)(self._link)

    def _add_state(self, name: str, short: str, capital: str, people: float, area: float, *_: Any) -> None:
        self.abbreviations[name] = short
        state = self._add(Thing("state", name), [], population=people, area=area, density=people / area, size=area)
        self.pairs["capital"].add((state, self._add(Thing("city", capital, short), [name])))

    def _add_city(self, state: str, short: str, name: str, people: float) -> None:
        self._add(Thing("city", name, short), [state], population=people, size=people)

    def _add_river(self, name: str, length: float, states: list[str]) -> None:
        river = self._add(Thing("river", name), states, len=length, size=length)
        self.pairs["traverse"] |= {(river, USA), *((river, Thing("state", state)) for state in states)}

    def _add_border(self, state: str, _: str, others: list[str]) -> None:
        self.pairs["next_to"] |= {(Thing("state", state), Thing("state", other)) for other in others}

    def _add_highlow(self, state: str, _: str, high: str, top: float, low: str, bottom: float) -> None:
        for relation, name, height in (("high_point", high, top), ("low_point", low, bottom)):
            # A river is the low point of several states, at another height in each.
            place = self._add(Thing("place", name, self.abbreviations[state]), [state], elevation=height, size=height)
            self.pairs[relation].add((Thing("state", state), place))

    def _add_mountain(self, state: str, _: str, name: str, height: float) -> None:
        self._add(Thing("mountain", name), [state], elevation=height, size=height)

    def _add_lake(self, name: str, area: float, states: list[str]) -> None:
        self._add(Thing("lake", name), states, area=area, size=area)

    def _add(self, thing: Thing, states: Sequence[str], **measures: float) -> Thing:
        self.things[thing] = None
        self.pairs["loc"] |= {(thing, USA), *((thing, Thing("state", state)) for state in states)}
        for name, value in measures.items():
            self.measures[name][thing] = float(value)
        return thing

    def _complete(self) -> None:
        """What follows from the facts."""
        measures, states = self.measures, [Thing("state", name) for name in self.abbreviations]
        people, area = (sum(measures[name][state] for state in states) for name in ("population", "area"))
        for name, value in {"population": people, "area": area, "density": people / area, "size": area}.items():
            measures[name][USA] = value
        self.pairs["next_to"] |= {(state, river) for river, state in self.pairs["traverse"] if state != USA}
        self.capitals = {city for _, city in self.pairs["capital"]}
        self.major = {thing for thing, size in measures["size"].items() if size > _MAJOR.get(thing.kind, size)}
        self.related: dict[str, dict[Thing, list[Thing]]] = defaultdict(lambda: defaultdict(list))
        for name, pairs in self.pairs.items():
            for first, second in pairs:
                self.related[f"{name}_1"][first].append(second)
                self.related[f"{name}_2"][second].append(first)
        self.named: dict[str, list[Thing]] = defaultdict(list)
        for thing in self.things:
            self.named[thing.name].append(thing)

    def _link(self, question: str) -> Linked:
        return link(question, lambda phrases: {text: named for text in phrases if (named := self._named(text))})

    def _named(self, text: str) -> Named | None:
        kinds = sorted({thing.kind for thing in self.named.get(text, ())} & {"state", "city", "river", "place"})
        if text == "dc":
            return Named("state", "district of columbia", ("stateid",))
        if not kinds or text.endswith(" river"):  # which questions use for the river, and not for a low point
            return None
        return Named("_".join(kinds), text, tuple(f"{kind}id" for kind in kinds))


def _states_first(fact: tuple[int, str]) -> bool:
    return not fact[1].startswith("state(")
