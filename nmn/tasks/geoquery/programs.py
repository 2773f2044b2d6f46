"""GeoQuery's programs as layouts."""

import re

from ...errors import LayoutError, shorten
from ...syntax.layout import Layout
from .funql import FUNCTIONS
from .geobase import Geobase


def layout_of(program: str, base: Geobase) -> Layout:
    """From `answer(population_1(cityid('austin', 'tx')))` to `population_1(in_state[texas](cityid[austin]))`."""
    text = re.sub(r"(\w+id)\s*\(\s*'([^']*)'\s*(?:,\s*(?:_|('[^']*'))\s*)?\)", r"\1['\2', \3]", program).replace(
        ", ]", "]"
    )
    root = Layout.parse(re.sub(r"\(\s*(-?[\d.]+)\s*\)", r"(number[\1])", text))
    states = {short: name for name, short in base.abbreviations.items()}

    def convert(node: Layout) -> Layout:
        children = tuple(map(convert, node.children))
        if len(node.literals) == 2:
            city, state = node.literals
            return Layout("in_state", (states.get(state, state),), (Layout("cityid", (city,)),))
        given = tuple(FUNCTIONS[child.module].output for child in children)
        name = {"largest": "maximum", "smallest": "minimum"}.get(node.module) if given == ("Measures",) else None
        function = FUNCTIONS.get(name := name or node.module)
        if function is None or function.inputs != given or function.takes_name != bool(node.literals):
            raise LayoutError(f"'{shorten(program)}' is not FunQL: {name} can't take ({', '.join(given)})")
        return Layout(name, node.literals, children)

    return convert(root.children[0] if root.module == "answer" and len(root.children) == 1 else root)
