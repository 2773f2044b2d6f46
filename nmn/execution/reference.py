"""The reference executor: one layout and one node at a time. It is the oracle for the batched one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from ..syntax.layout import Address, Layout
from ..syntax.types import Slot
from .library import Library
from .trace import Step


@dataclass(frozen=True)
class ReferenceResult:
    """One layout's root value (a batch of one row, or None if it failed), its modules' own losses, and its steps."""

    value: Any
    penalty: Tensor | float
    trace: list[Step]


def run_reference(
    library: Library,
    world: Any,
    layout: Layout,
    text: Mapping[Address, Tensor] | None = None,
    patches: Mapping[Address, Any] | None = None,
) -> ReferenceResult:
    """Run `layout` on `world`. The world, each text vector and each patch is a batch of one row."""
    grammar = library.grammar
    vectors, replaced = text or {}, patches or {}
    steps: list[Step] = []
    penalties: list[Tensor] = []

    def call(address: Address, node: Layout, inputs: list[Any]) -> Any:
        module = grammar.numbers[node.module]
        literals = np.array([[grammar.symbols.add(literal) for literal in node.literals]], dtype=np.int64)
        arguments, signature = library.literal_arguments(module, literals), grammar.signatures[module]
        word = arguments[signature.literals.index(Slot.WORD)][0] if library.one_per_word[module] else 0
        built = library.instance(module, word)
        seen = built.prepare(world) if signature.reads_world else None
        value, failed = library.invoke(module, built, 1, seen, arguments, vectors.get(address), inputs)
        if failed is not None and failed[0]:
            return None
        if (penalty := built.penalty(value)) is not None:
            penalties.append(penalty[0])
        return value

    def visit(address: Address, node: Layout) -> Any:
        inputs = [visit((*address, position), child) for position, child in enumerate(node.children)]
        if address in replaced:
            value = replaced[address]
        else:
            value = None if any(x is None for x in inputs) else call(address, node, inputs)
        steps.append(Step(address, node, str(grammar.signature(node.module).output), value))
        return value

    value = visit((), layout)
    return ReferenceResult(value, sum(penalties, 0.0), sorted(steps, key=lambda step: step.address))
