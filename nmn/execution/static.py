"""The static executor: a Schedule run on tensors of fixed shapes, so that it can be captured as a CUDA graph.

A batch reaches it as one tensor of indices. The schedule's filler gives each step at least one node, and unused slots
repeat a node of their step. So padding holds the values of real layouts, and as nothing reads it, its gradient is zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..syntax.column import starts_of
from ..syntax.signature import Signature
from ..syntax.types import Slot
from .batched import sum_penalties
from .capture import CapturedFunction, CaptureError, find_leaves
from .gradient_buffer import ValuePool
from .groups import ModuleGroups, bind_call
from .plan import Plan
from .prepared import PreparedWorlds
from .schedule import Schedule
from .transfer import send, sent_together
from .values import flatten_tensors, replace_tensors, select

_MEMBER, _WORLD, _FIRST_WORD = range(3)  # rows of the index table; the children's positions follow the words


@dataclass(frozen=True)
class StaticExecution:
    """The results of one batch. It has the methods of Execution that need only the roots' values."""

    plan: Plan
    root_values: dict[str, Tensor]  # by most general type: [layout_capacity, ...]
    slot_penalties: Tensor | None  # [slots]
    slot_of_node: np.ndarray

    @property
    def failed(self) -> np.ndarray:
        """[layouts]: all False, as modules that can fail are never scheduled."""
        return np.zeros(len(self.plan.layouts), dtype=bool)

    def values(self, layouts: np.ndarray) -> Tensor:
        """The root values of `layouts`, which must be of one type."""
        root_module = self.plan.modules.item(self.plan.roots.item(layouts[0]))
        return select(self.root_values[self.plan.layouts.grammar.signatures[root_module].output.lineage[0]], layouts)

    def penalties(self) -> Tensor | None:
        """[layouts]: the sum of modules' own losses over each layout's nodes, or None if no module has one."""
        if self.slot_penalties is None:
            return None
        return sum_penalties(self.plan, self.slot_penalties, self.slot_of_node)


def find_obstacle(signature: Signature, is_stochastic: bool) -> str | None:
    """Why a module cannot be part of a static schedule, if it cannot."""
    if signature.can_fail:
        return "can fail, which decides the rows of later calls"
    if signature.host_words or Slot.RAW in signature.literals:
        return "reads its literals on the host"
    if is_stochastic:
        return "is stochastic, and may draw random numbers on the host"
    for value_type in (*signature.inputs, signature.output):
        if value_type.holder is not Tensor:
            return f"has values of type {value_type}, which are not held in a tensor"
    return None


class StaticProgram:
    """`schedule`, captured for inputs like `worlds` and `text`. `plan` is an example of a batch that fits.

    Raises:
        CaptureError: If the modules cannot be captured.
    """

    def __init__(self, groups: ModuleGroups, schedule: Schedule, plan: Plan, worlds: Any, text: Tensor | None) -> None:
        self.schedule, self._groups, self._library = schedule, groups, groups.library
        grammar = self._library.grammar
        self._instances = [groups.instances_of_group[group] for group in schedule.groups]  # of each step
        self._modules = [int(self._library.module_of_instance[instances[0]]) for instances in self._instances]
        self._signatures = [grammar.signatures[module] for module in self._modules]
        self._first_child = _FIRST_WORD + grammar.max_literals
        self._member_of_instance = np.zeros(len(self._library.instances), dtype=np.int64)
        for instances in self._instances:
            self._member_of_instance[instances] = np.arange(len(instances))

        # Each most general type has a pool of values, in which each step that gives the type has a range of positions.
        self._pool_sizes: dict[str, int] = {}
        self._pool_starts = []
        for signature, capacity in zip(self._signatures, schedule.capacities, strict=True):
            self._pool_starts.append(self._pool_sizes.get(signature.output.lineage[0], 0))
            self._pool_sizes[signature.output.lineage[0]] = self._pool_starts[-1] + capacity
        self._step_of_slot = np.repeat(np.arange(len(schedule.groups)), schedule.capacities)
        self._row_of_slot = np.arange(schedule.starts[-1]) - np.repeat(schedule.starts[:-1], schedule.capacities)
        self._position_of_slot = self._row_of_slot + np.repeat(self._pool_starts, schedule.capacities)
        self._root_types = sorted({root.lineage[0] for root in grammar.roots}.intersection(self._pool_sizes))

        self._world_structure = replace_tensors(worlds, [torch.empty(0)] * len(flatten_tensors(worlds)))
        self._reads_text = any(signature.reads_text for signature in self._signatures)
        self._leaves_of_step: list[set[Tensor]] = []
        steps = schedule.assign_nodes(plan)
        if steps is None:
            raise CaptureError("the example batch does not fit the schedule")
        inputs, _ = self._build_inputs(plan, steps, worlds, text)
        self.captured = CapturedFunction(self._run_schedule, inputs, self._library)
        self._index_leaves(len(inputs))

    def run(self, plan: Plan, steps: list[np.ndarray], worlds: Any, text: Tensor | None) -> StaticExecution:
        """Execute a batch. `steps` comes from the schedule's `assign_nodes`."""
        inputs, slot_of_node = self._build_inputs(plan, steps, worlds, text)
        outputs = self.captured(inputs, self._find_used_leaves(plan, steps) if torch.is_grad_enabled() else None)
        root_values = dict(zip(self._root_types, outputs, strict=False))
        return StaticExecution(
            plan, root_values, outputs[-1] if len(outputs) > len(root_values) else None, slot_of_node
        )

    def _build_inputs(
        self, plan: Plan, steps: list[np.ndarray], worlds: Any, text: Tensor | None
    ) -> tuple[list[Tensor], np.ndarray]:
        """The arguments of `_run_schedule`, and the slot of each node."""
        schedule, library = self.schedule, self._library
        filler, node_count = schedule.filler, len(plan.instances)
        step_of_node = np.concatenate([np.empty(node_count, np.int64), filler.steps])  # the filler's nodes come last
        step_of_node[np.concatenate(steps)] = np.repeat(np.arange(len(steps)), [len(nodes) for nodes in steps])
        instances = np.concatenate([plan.instances, filler.instances])
        members, counts = self._member_of_instance.take(instances), np.bincount(step_of_node)
        nodes = np.lexsort([members, step_of_node])
        count_of_slot = counts.take(self._step_of_slot)
        slot_of_node = np.empty_like(nodes)
        slot_of_node[nodes] = np.flatnonzero(self._row_of_slot < count_of_slot)
        # Padding repeats the last node, which keeps the members sorted.
        first_index = starts_of(counts).take(self._step_of_slot)
        node_of_slot = nodes.take(first_index + np.minimum(self._row_of_slot, count_of_slot - 1))

        position_of_node = self._position_of_slot.take(slot_of_node)
        literals = np.concatenate([plan.layouts.literals.take(plan.first_row, axis=0), filler.literals])
        words = library.find_words(library.module_of_instance.take(instances), literals)
        children = np.hstack([plan.children, filler.children + node_count])  # an absent child's position is not read
        world_of_node = np.pad(plan.worlds, (0, len(filler.steps)))
        table = np.vstack([members, world_of_node, words, position_of_node.take(children)]).take(node_of_slot, axis=1)

        root_positions = np.zeros((len(self._root_types), schedule.layout_capacity), dtype=np.int64)
        root_modules = plan.modules.take(plan.roots)
        for positions, name in zip(root_positions, self._root_types, strict=True):
            has_type = np.array([signature.output.lineage[0] == name for signature in library.grammar.signatures])
            positions[: len(root_modules)] = position_of_node.take(plan.roots) * has_type.take(root_modules)

        world_rows = np.minimum(np.arange(schedule.world_capacity), plan.worlds.max())
        filler_text_rows = np.arange(len(filler.steps)) % (1 if text is None else len(text))
        text_rows = np.append(plan.layouts.text_rows.take(plan.first_row), filler_text_rows).take(node_of_slot).clip(0)
        indices = [table.ravel(), root_positions.ravel()]
        with sent_together([*indices, world_rows, text_rows], library.device):
            inputs = [send(array, library.device) for array in indices]
            inputs += [select(text, text_rows)] if self._reads_text else []
            return inputs + flatten_tensors(select(worlds, world_rows)), slot_of_node[:node_count]

    def _run_schedule(self, table: Tensor, root_positions: Tensor, *tensors: Tensor) -> list[Tensor]:
        """The root values of each type and, if any module has one, the penalty of each slot."""
        schedule, library = self.schedule, self._library
        tables = table.view(-1, schedule.starts[-1]).split(schedule.capacities, 1)
        texts = tensors[0].split(schedule.capacities) if self._reads_text else ()
        worlds = PreparedWorlds(library, replace_tensors(self._world_structure, tensors[self._reads_text :]))
        instances_by_group = dict(zip(schedule.groups, self._instances, strict=True))
        stacks = {group: self._groups.stack_instances(instances) for group, instances in instances_by_group.items()}
        pools: dict[str, ValuePool] = {}
        penalties: list[Tensor | None] = []
        for step, signature in enumerate(self._signatures):
            columns, instance = tables[step].unbind(), int(self._instances[step][0])
            call = bind_call(library, instance, stacks[schedule.groups[step]], columns[_MEMBER])
            world = worlds.take(call.prepare, columns[_WORLD]) if signature.reads_world else None
            words = list(columns[_FIRST_WORD : _FIRST_WORD + len(signature.literals)])
            children = zip(signature.inputs, columns[self._first_child :], strict=False)
            inputs = [pools[value_type.lineage[0]].take(positions) for value_type, positions in children]
            text = texts[step].clone() if signature.reads_text else None
            capacity = schedule.capacities[step]
            values, _ = library.invoke(self._modules[step], call.forward, capacity, world, words, text, inputs)
            penalties.append(call.penalty(values))
            if len(self._leaves_of_step) == step:  # the first run
                results = [result for result in (values, penalties[-1]) if result is not None]
                self._leaves_of_step.append(find_leaves(results, _get_link_nodes(pools)))
            name = signature.output.lineage[0]
            if name not in pools:
                pools[name] = ValuePool(self._pool_sizes[name], values)
            pools[name].write(self._pool_starts[step], values)
        roots = zip(self._root_types, root_positions.view(len(self._root_types), -1), strict=True)
        return [pools[name].take(positions) for name, positions in roots] + _join_penalties(
            penalties, schedule.capacities
        )

    def _index_leaves(self, input_count: int) -> None:
        """Record which steps, and which instances, each leaf of the captured function gets its gradient from."""
        leaves = self.captured.leaves
        self._step_uses_leaf = np.array([[leaf in reached for leaf in leaves] for reached in self._leaves_of_step])
        index_of = {parameter: index for index, parameter in enumerate(self.captured.parameters, input_count)}
        self._instance_owns_leaf = np.zeros((len(self._library.instances), len(leaves)), dtype=bool)
        for owns_leaf, instance in zip(self._instance_owns_leaf, self._library.instances, strict=True):
            owns_leaf[[index_of[parameter] for parameter in instance.parameters() if parameter in index_of]] = True
        self._is_shared_leaf = self._instance_owns_leaf.sum(0) != 1
        self._is_shared_leaf[[index_of[weight] for weight in self._library.set.parameters() if weight in index_of]] = (
            True
        )

    def _find_used_leaves(self, plan: Plan, steps: list[np.ndarray]) -> list[bool]:
        """Padding gives the other leaves a zero gradient, with which an optimiser would go on moving them."""
        is_reached = self._step_uses_leaf[[len(nodes) > 0 for nodes in steps]].any(0)
        is_owner_used = self._instance_owns_leaf.take(np.unique(plan.instances), axis=0).any(0)
        return (is_reached & (is_owner_used | self._is_shared_leaf)).tolist()


def _get_link_nodes(pools: dict[str, ValuePool]) -> list[Any]:
    return [pool.link.grad_fn for pool in pools.values() if pool.link is not None]


def _join_penalties(penalties: Sequence[Tensor | None], capacities: Sequence[int]) -> list[Tensor]:
    """One tensor [slots], or none if no step has a penalty."""
    example = next((penalty for penalty in penalties if penalty is not None), None)
    if example is None:
        return []
    zero = example.new_zeros(1)
    parts = zip(penalties, capacities, strict=True)
    return [torch.cat([zero.expand(capacity) if penalty is None else penalty for penalty, capacity in parts])]
