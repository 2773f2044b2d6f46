"""The executor's loop for module sets whose values are all NumPy arrays.

Such a call takes a few microseconds, less than routing it would. So all indices are gathered once, in running order,
and each call takes slices of them.
"""

import functools
from typing import Any

import numpy as np

from .groups import bind_call
from .library import Library
from .plan import Plan
from .prepared import PreparedWorlds
from .store import ABSENT, Store


def run_array_steps(library: Library, plan: Plan, worlds: PreparedWorlds, store: Store) -> list[np.ndarray]:
    """Run the steps of `plan` into `store`. Returns the remaining steps, which are none unless a module raised."""
    if not plan.steps:
        return []
    order = np.concatenate(plan.steps)
    children, world_rows = plan.children.take(order, axis=1), plan.worlds.take(order)
    words = library.find_words(plan.modules.take(order), plan.layouts.literals.take(plan.first_row.take(order), axis=0))
    is_valid = np.append((store.block_of != ABSENT) | ~plan.is_given, True)  # the last entry is the absent child
    get_call = functools.cache(functools.partial(bind_call, library))
    has_failures, end, remaining = not is_valid.all(), 0, []
    for index, nodes in enumerate(plan.steps):
        rows: Any = slice(end, end + len(nodes))
        end += len(nodes)
        if has_failures:
            has_inputs = is_valid[nodes] = is_valid.take(children[:, rows]).all(0)
            rows, nodes = rows.start + np.flatnonzero(has_inputs), nodes[has_inputs]
            if not len(nodes):
                continue
        instance = plan.instances.item(nodes.item(0))
        module = library.module_of_instance.item(instance)
        signature, call = library.grammar.signatures[module], get_call(instance)
        try:
            world = worlds.take(call.prepare, world_rows[rows]) if signature.reads_world else None
            literals = [words[slot, rows] for slot in range(len(signature.literals))]
            inputs = [
                store.pools[value_type.lineage[0]].take(children[position, rows], axis=0)
                for position, value_type in enumerate(signature.inputs)
            ]
            values, failed = library.invoke(module, call.forward, len(nodes), world, literals, None, inputs)
        except Exception:
            remaining, end = plan.steps[index:], sum(map(len, plan.steps[:index]))
            break
        store.write_arrays(nodes, signature.output, values)
        if failed is not None and failed.any():
            is_valid[nodes[failed]], has_failures = False, True
    store.reserve(order[:end][is_valid.take(order[:end])])
    return remaining
