"""The parse heuristic's layouts as GQA's programs."""

from nmn import Layout, LayoutError
from nmn.errors import shorten
from nmn.syntax.classic import conjuncts, is_classic
from nmn.tasks.gqa.programs import ANY

_NAMING = ("what", "which", "who", "kind", "type", "name")
_SPELLED_OUT = {"left_of": "to the left of", "right_of": "to the right of"}


def classic_to_gqa(layout: Layout) -> Layout:
    """A layout of the classic modules as a program. The last word of a phrase is taken for its noun."""
    if not is_classic(layout) or layout.module not in ("classify", "measure"):
        return layout
    [word], [region] = layout.literals, layout.children
    if word.startswith("same_") and region.module == "combine":
        return Layout("same", (word.removeprefix("same_"),), tuple(map(_objects, region.children)))
    if layout.module == "classify":
        return Layout("query", ("name" if word in _NAMING else word,), (_objects(region),))
    if word != "is":
        raise LayoutError(f"layout '{shorten(str(layout))}': {layout.call} has no counterpart in GQA's functions")
    return _exists(region)


def _exists(region: Layout) -> Layout:
    if region.call == "combine[or]":
        return Layout("or", (), tuple(map(_exists, region.children)))
    return Layout("exist", (), (_objects(region),))


def _objects(region: Layout) -> Layout:
    parts = conjuncts(region)
    words = [part.literals[0] for part in parts if part.module == "attend"]
    name = words.pop() if words else ANY
    objects = Layout("select", (name,))
    for part in [part for part in parts if part.module == "re-attend" and part.literals != ("not",)][:1]:
        relation = _SPELLED_OUT.get(part.literals[0], part.literals[0].replace("_", " "))
        module = "relate_object" if relation.endswith(" by") else "relate_subject"
        objects = Layout(module, (relation.removesuffix(" by"), name), (_objects(part.children[0]),))
    for word in words:
        objects = Layout("filter", (ANY, word), (objects,))
    for part in parts:
        if part.call == "re-attend[not]" and part.children[0].module == "attend":
            objects = Layout("exclude", (ANY, *part.children[0].literals), (objects,))
    return objects
