"""What each node of a classic layout means, as a node of a CLEVR program."""

from nmn import Layout
from nmn.execution.module_set import Meaning
from nmn.syntax.classic import is_classic
from nmn.syntax.layout import Address

from .translate import classic_to_program


def classic_meaning(layout: Layout) -> Meaning | None:
    """Unlike the usual translation, it keeps each conjunct as a set of its own."""
    if not is_classic(layout):
        return None
    places: dict[Address, Address] = {(): ()}

    def objects(node: Layout, here: Address, there: Address) -> Layout:
        places[here] = there
        if node.module == "combine":
            name = "union" if node.literals == ("or",) else "intersect"
            return Layout(name, (), tuple(objects(x, (*here, n), (*there, n)) for n, x in enumerate(node.children)))
        [step] = classic_to_program(Layout("measure", ("count",), (node,))).children
        return (
            step._replace(children=(inside(step.children[0], node.children[0], (*here, 0), (*there, 0)),))
            if node.children
            else step
        )

    def inside(step: Layout, node: Layout, here: Address, there: Address) -> Layout:
        """`step`, with the set that it counts or picks from spelled as `node`."""
        if step.module in ("unique", "count", "exist") or step.module.startswith("query_"):
            return step._replace(children=(inside(step.children[0], node, here, (*there, 0)),))
        return objects(node, here, there)

    root, [region] = classic_to_program(layout), layout.children
    if len(root.children) == 1:
        return Meaning(inside(root, region, (0,), ()), places)
    sides = tuple(inside(side, region.children[n], (0, n), (n,)) for n, side in enumerate(root.children))
    return Meaning(root._replace(children=sides), places)
