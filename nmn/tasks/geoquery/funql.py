"""FunQL (Kate et al., 2005): what its functions mean.

A value holds each member with its origin: the thing that the last relation or measure led to it from. That is what
`most` counts and `largest_one` returns. It also knows the kinds that its members could have, so that asking for the
population of a river fails, where a question that merely has no answer gives the empty set.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from ...syntax.layout import Layout
from ..name_sets import Names
from .geobase import Geobase


class Found(NamedTuple):
    """Pairs of a member and its origin, and the kinds that members could have."""

    pairs: frozenset[tuple[Any, Any]]
    kinds: frozenset[str]

    @property
    def members(self) -> set[Any]:
        """Things or numbers."""
        return {member for member, _ in self.pairs}

    def answer(self) -> Names:
        """As people would write it."""
        return Names(
            f"{x:.10g}" if isinstance(x, float) else x.name if x.kind == "place" else str(x) for x in self.members
        )


class Function(NamedTuple):
    """`run` takes the database, the literal if there is one, and the inputs."""

    inputs: tuple[str, ...]
    output: str
    run: Callable[..., Found]
    summary: str
    takes_name: bool = False


_HIGH = frozenset({"place", "mountain"})
_PLACED = frozenset({"city", "river", "lake"}) | _HIGH
_ANY, _NUMBER = _PLACED | {"state", "country"}, frozenset({"number"})
_LEADS: dict[str, dict[str, Iterable[str]]] = {  # from which kinds to which
    "loc": dict.fromkeys(_PLACED, ("state", "country")) | {"state": ["country"], "place": ["city", "state", "country"]},
    "traverse": {"river": ["state", "country", "city"]},
    "next_to": {"state": ["state", "river"]},
    "capital": {"state": ["city"]},
    "high_point": {"state": ["place"]},
    "low_point": {"state": ["place"]},
}
_MEASURED = {"population": {"state", "city", "country"}, "density": {"state", "city", "country"}, "size": _ANY}
_MEASURED |= {"area": {"state", "city", "country", "lake"}, "len": {"river"}, "elevation": _HIGH}


def _alone(members: Iterable[Any], kinds: Iterable[str]) -> Found:
    return Found(frozenset((member, member) for member in members), frozenset(kinds))


def _named(kind: str, base: Geobase, name: str) -> Found:
    things = [thing for thing in base.named.get(name, ()) if thing.kind == kind]
    return _alone(things, [kind] if things else [])


def _kept(found: Found, keeps: Callable[[Any], bool], kinds: Iterable[str]) -> Found:
    return Found(frozenset(pair for pair in found.pairs if keeps(pair[0])), found.kinds.intersection(kinds))


def _of_kind(kinds: set[str], base: Geobase, found: Found) -> Found:
    return _kept(found, lambda thing: thing.kind in kinds, kinds)


def _related(name: str, base: Geobase, found: Found) -> Found:
    leads = [(a, b) if name[-1] == "1" else (b, a) for a, ends in _LEADS[name[:-2]].items() for b in ends]
    pairs = frozenset((end, start) for start in found.members for end in base.related[name].get(start, ()))
    return Found(pairs, frozenset(end for start, end in leads if start in found.kinds))


def _measured(name: str, base: Geobase, found: Found) -> Found:
    values = base.measures[name]
    pairs = frozenset((values[thing], thing) for thing in found.members if thing in values)
    is_mixed = {"city", "river"} <= found.kinds  # such as all that is in a state, which has no common measure
    return Found(pairs, found.kinds.intersection(() if is_mixed else _MEASURED[name]))


def _best(sign: int, scored: Iterable[tuple[float, Any]], kinds: Iterable[str]) -> Found:
    pairs = list(scored)
    best = max((sign * score for score, _ in pairs), default=None)
    return _alone((thing for score, thing in pairs if sign * score == best), kinds)


def _extreme(name: str, sign: int, base: Geobase, found: Found) -> Found:
    return _best(sign, *_measured(name, base, found))


def _commonest(sign: int, base: Geobase, found: Found) -> Found:
    counts = Counter(member for member, _ in found.pairs)
    return _best(sign, ((count, member) for member, count in counts.items()), found.kinds)


def _beyond(name: str, sign: int, base: Geobase, found: Found) -> Found:
    bounds, kinds = _measured(name, base, found)
    pairs = (
        (x, origin) for bound, origin in bounds for x, own in base.measures[name].items() if sign * own > sign * bound
    )
    return Found(frozenset(pairs), frozenset(_MEASURED[name] if kinds else ()))


def _at_height(base: Geobase, found: Found) -> Found:
    heights = found.members
    return _alone((thing for thing, height in base.measures["elevation"].items() if height in heights), _HIGH)


def _in_state(base: Geobase, state: str, found: Found) -> Found:
    kept = _kept(found, lambda thing: thing.state == base.abbreviations.get(state), ["city"])
    return kept if state in base.abbreviations else _alone([], [])


def _number(base: Geobase, text: str) -> Found:
    return _alone([float(text)], _NUMBER) if re.fullmatch(r"-?\d+(\.\d+)?", text) else _alone([], [])


def _unary(run: Callable[..., Found], summary: str, takes: str = "Things", gives: str = "Things") -> Function:
    return Function((takes,), gives, run, summary)


FUNCTIONS: dict[str, Function] = {
    "all": Function((), "Things", lambda base: _alone(base.things, _ANY), "Everything."),
    "number": Function((), "Number", _number, "That number.", True),
    "in_state": Function(("Things",), "Things", _in_state, "The cities that are in that state.", True),
    "capital": _unary(
        lambda base, x: _kept(x, base.capitals.__contains__, _HIGH | {"city"}), "The capitals among them."
    ),
    "major": _unary(lambda base, x: _kept(x, base.major.__contains__, ["city", "river", "lake"]), "The major ones."),
    "elevation_2": _unary(_at_height, "The places at that height.", "Number"),
    "count": _unary(lambda _, x: _alone([float(len(x.members))], _NUMBER), "How many there are.", gives="Total"),
    "sum": _unary(
        lambda _, x: _alone([sum(sorted(n for n, _ in x.pairs), 0.0)], _NUMBER), "Their sum.", "Measures", "Total"
    ),
    "exclude": Function(
        ("Things", "Things"),
        "Things",
        lambda _, a, b: _kept(a, (a.members - b.members).__contains__, a.kinds if a.kinds & b.kinds else ()),
        "Those of the first that are not in the second.",
    ),
    "intersection": Function(
        ("Things", "Things"), "Things", lambda _, a, b: _kept(a, b.members.__contains__, b.kinds), "Those in both."
    ),
}
for _kind in ("state", "city", "river", "place", "country"):
    FUNCTIONS[f"{_kind}id"] = Function((), "Things", partial(_named, _kind), f"The {_kind} of that name.", True)
for _kind in ("state", "city", "river", "place", "lake", "mountain"):
    FUNCTIONS[_kind] = _unary(partial(_of_kind, {_kind}), f"Each {_kind} among them.")
for _name in _LEADS:
    FUNCTIONS[f"{_name}_1"] = _unary(partial(_related, f"{_name}_1"), f"Each y with {_name}(x, y) for a given x.")
    FUNCTIONS[f"{_name}_2"] = _unary(partial(_related, f"{_name}_2"), f"Each x with {_name}(x, y) for a given y.")
for _name in _MEASURED:
    _spelled = _name if _name in ("len", "size") else f"{_name}_1"
    FUNCTIONS[_spelled] = _unary(partial(_measured, _name), f"The {_name} of each.", gives="Measures")
for _sign, _end, _names in (
    (1, "greatest", ("largest", "highest", "longest", "largest_one", "maximum", "most", "higher_2", "longer")),
    (-1, "least", ("smallest", "lowest", "shortest", "smallest_one", "minimum", "fewest", "lower_2", "shorter")),
):
    _functions = [
        *(_unary(partial(_extreme, m, _sign), f"Those of the {_end} {m}.") for m in ("size", "elevation", "len")),
        _unary(partial(lambda sign, _, x: _best(sign, *x), _sign), f"Those with the {_end} measure.", "Measures"),
        _unary(
            partial(lambda sign, _, x: _best(sign, ((n, n) for n in x.members), _NUMBER), _sign),
            f"The {_end} measure.",
            "Measures",
            "Total",
        ),
        _unary(partial(_commonest, _sign), f"Those that were reached from the {_end} number of things."),
        *(_unary(partial(_beyond, m, _sign), f"All that go beyond one of them in {m}.") for m in ("elevation", "len")),
    ]
    FUNCTIONS |= dict(zip(_names, _functions, strict=True))


def run(layout: Layout, base: Geobase) -> Found:
    """What a program denotes."""
    return FUNCTIONS[layout.module].run(base, *layout.literals, *(run(child, base) for child in layout.children))
