"""Editing CLEVR's programs, and wording the results."""

import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from ...syntax.layout import Layout
from ...writing import replacing
from ..edits import APPEND, BOOLEAN, CHANGE, KINDS, NUMBER, PRUNE, REPLACE, Constraint, Edit, surroundings
from ..examples import Examples
from .functions import ATTRIBUTE_OF, ATTRIBUTES, FUNCTIONS, attribute_in, call, in_spoken_order
from .generator import program_steps
from .generator.families import FAMILIES
from .generator.phrases import DeadEndError, Link, Phrase
from .generator.wording import Wording

_COMPARISONS = ("less_than", "greater_than", "equal_integer")
_OPPOSITES = {"left": "right", "right": "left", "front": "behind", "behind": "front"}
_GUESSES = 10  # at a phrase that picks out one object
_NONE: frozenset[int] = frozenset()


def edits_of(program: Layout, answer: str | None, rng: random.Random) -> Iterator[Edit]:
    """CLEVR has no constants, so an appended boolean compares with another set or object of the scene."""
    name, (first, *_) = program.module, program.children
    kind, attribute = FUNCTIONS[name].kind, attribute_in(name)
    if kind == "count" and not _has_union(first):
        other = call("count", _described(rng, 1))
        yield from [Edit(APPEND, call(rng.choice(_COMPARISONS), program, other), BOOLEAN, True)] * (other != program)
        yield Edit(CHANGE, call("exist", first), BOOLEAN, True)
    elif kind == "exist":
        yield Edit(
            CHANGE,
            call("count", first),
            NUMBER._replace(bounds=(answer == "yes", 0 if answer == "no" else math.inf)),
            True,
        )
    elif kind == "query":
        for _ in range(_GUESSES):
            other = call(name, call("unique", _described(rng, rng.choice([1, 2, 2]), attribute)))
            yield from [Edit(APPEND, call(f"equal_{attribute}", program, other), BOOLEAN)] * (other != program)
        for asked in _unsaid(first):
            yield Edit(CHANGE, call(f"query_{asked}", first), Constraint(ATTRIBUTES[asked]), True)
    elif kind == "equal":
        things = [side.children[0] for side in program.children]
        for asked in (own for own in _unsaid(things[0]) if own in _unsaid(things[1])):
            yield Edit(CHANGE, call(f"equal_{asked}", *(call(f"query_{asked}", x) for x in things)), BOOLEAN, True)
        yield from (Edit(PRUNE, side, Constraint(ATTRIBUTES[attribute]), True) for side in program.children)
    elif name in _COMPARISONS:
        yield Edit(CHANGE, call("count", call("union", *(side.children[0] for side in program.children))), NUMBER, True)
        yield from (Edit(REPLACE, program._replace(module=other), BOOLEAN, True) for other in _COMPARISONS)
        yield from (Edit(PRUNE, side, NUMBER, True) for side in program.children)
    same = {"count": NUMBER, "query": Constraint(ATTRIBUTES.get(attribute, ()))}.get(kind, BOOLEAN)
    wider = Constraint(bounds=(int(answer), math.inf)) if kind == "count" and answer and answer.isdecimal() else same
    for above, node, put in surroundings(program):
        is_safe = all(own.module != "unique" for own in above)
        if node.module == "relate":
            yield Edit(REPLACE, put(node._replace(literals=(_OPPOSITES[node.literals[0]],))), same, is_safe)
            yield from [Edit(PRUNE, put(Layout("scene")), wider if is_safe else same, is_safe)] * (
                above[-1].module != "intersect"
            )
        elif FUNCTIONS[node.module].kind == "filter":
            yield Edit(PRUNE, put(node.children[0]), wider if is_safe else same, is_safe)


def worded(program: Layout, rng: random.Random) -> str | None:
    """A question for the program, unless it is one that the generator has no clear way to say."""
    say, kind, attribute = Wording(rng), FUNCTIONS[program.module].kind, attribute_in(program.module)
    try:
        if len(program.children) == 1:
            phrase = _phrase(program.children[0], may_branch=kind == "count")
            return say.query(phrase, attribute) if kind == "query" else getattr(say, kind)(phrase)
        first, second = (_phrase(side.children[0]) for side in program.children)
        if first == second:
            return None
        return say.same(first, second, attribute) if kind == "equal" else say.compare(first, second, program.module)
    except DeadEndError:
        return None


def write_questions(path: Path, contrast: Examples) -> None:
    """In the released spelling, with three more keys: `original`, `perturbation` and `constraint`."""
    records = []
    for row, image in enumerate(contrast.world_ids.tolist()):
        program = contrast.layouts[row] if contrast.layouts else None
        assert program and contrast.types and contrast.details
        record = {**contrast.name_world(image), "question_index": row}
        family = len(FAMILIES) + KINDS.index(contrast.types[row])
        record |= {"question_family_index": family, "question": contrast.questions[row]}
        record |= {"answer": contrast.answers[row]} if contrast.answers else {}
        records.append(
            record | {"program": program_steps(program), "perturbation": contrast.types[row]} | contrast.details[row]
        )
    with replacing(path) as scratch:
        info = {"split": records[0]["split"], "version": "perturbed by nmn"}
        scratch.write_bytes(msgspec.json.encode({"info": info, "questions": records}))


def _has_union(node: Layout) -> bool:
    return any(own.module == "union" for _, own in node.walk())


def _described(rng: random.Random, count: int, without: str = "") -> Layout:
    """The objects that have `count` random values."""
    chosen = rng.sample([attribute for attribute in ATTRIBUTES if attribute != without], count)
    return Phrase(tuple(rng.choice(values) for name, values in ATTRIBUTES.items() if name in chosen), _NONE).program


def _unsaid(node: Layout) -> Sequence[str]:
    """The attributes that a phrase doesn't give away."""
    said = set()
    while node.module not in ("scene", "relate", "intersect", "union"):
        said.add(attribute_in(node.module))
        node = Layout("scene") if node.module.startswith("same_") else node.children[0]
    return [attribute for attribute in ATTRIBUTES if attribute not in said]


def _phrase(node: Layout, may_branch: bool = False) -> Phrase:
    values: list[str] = []
    while FUNCTIONS[node.module].kind in ("filter", "unique"):
        values += node.literals
        node = node.children[0]
    if len({ATTRIBUTE_OF[value] for value in values}) < len(values):
        raise DeadEndError
    said = tuple(in_spoken_order(values))
    if node.module == "union":
        sides = tuple(map(_phrase, node.children))
        if not (may_branch and all(side.values or side.links for side in sides)) or sides[0] == sides[1]:
            raise DeadEndError
        return Phrase(said, _NONE, alternatives=sides)
    links = [] if node.module == "scene" else node.children if node.module == "intersect" else [node]
    if not all(own.module == "relate" or (own.module.startswith("same_") and len(links) == 1) for own in links):
        raise DeadEndError
    words = [own.literals[0] if own.literals else own.module.removeprefix("same_") for own in links]
    anchors = [_phrase(own.children[0]) for own in links]
    return Phrase(said, _NONE, tuple(Link(word, anchor, _NONE) for word, anchor in zip(words, anchors, strict=True)))
