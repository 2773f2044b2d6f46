"""Reading and making layouts of the classic modules, which the parse writes and other sets translate."""

from functools import reduce

from .layout import Layout

_ARITY = {"attend": 0, "re-attend": 1, "combine": 2, "classify": 1, "measure": 1}


def is_classic(layout: Layout) -> bool:
    """Whether every node is one of the five, with one word and the right number of inputs."""
    return all(len(node.children) == _ARITY.get(node.module) and len(node.literals) == 1 for _, node in layout.walk())


def conjuncts(region: Layout) -> list[Layout]:
    """What combine[and] joins, from left to right."""
    if region.call != "combine[and]":
        return [region]
    return [part for child in region.children for part in conjuncts(child)]


ANYTHING = Layout("attend", ("thing",))


def join(word: str, parts: list[Layout]) -> Layout | None:
    """Combine parts from left to right."""
    return reduce(lambda left, right: Layout("combine", (word,), (left, right)), parts) if parts else None
