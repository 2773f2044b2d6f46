"""The batched executor: one module call for each step of the plan."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import ModuleError, UsageError
from ..syntax.layout import Address
from ..syntax.packed import Packed
from ..syntax.types import ValueType
from .array_steps import run_array_steps
from .groups import ModuleGroups, bind_call
from .library import Library
from .plan import Plan, make_plan
from .prepared import PreparedWorlds
from .stacking import StackedModules
from .store import ABSENT, Source, Store
from .trace import Patch, Step
from .transfer import send, sent_together
from .values import row_count, select, tensors_in


class _Call(NamedTuple):
    """One step, with all its indices worked out on the host."""

    module: int  # of the first node; the others have the same parameters
    instance: int  # the same
    nodes: np.ndarray
    stack: StackedModules | None
    members: np.ndarray | None  # [nodes]: indices into the stack
    worlds: np.ndarray | None
    literals: list[Any]
    text_rows: np.ndarray | None
    inputs: list[Source]

    def indices(self) -> list[np.ndarray]:
        own = [x for x in (self.members, self.worlds, self.text_rows, *self.literals) if isinstance(x, np.ndarray)]
        return own + [rows for source in self.inputs for rows in source.indices()]


class Execution:
    """Runs layout i on world `world_of[i]` of `worlds`, the stem's output.

    A node that fails on its world has no value. Its ancestors fail too, and their modules never see those rows.
    Without `keep`, values other than the roots' are let go after their last use, and can't be traced or extended.
    With `groups`, a call serves all instances of a group, and GroupCallError asks for a new attempt.
    """

    def __init__(
        self,
        library: Library,
        worlds: Any,
        layouts: Packed,
        world_of: np.ndarray,
        text: Tensor | None = None,
        patches: Sequence[Patch] = (),
        keep: bool = True,
        groups: ModuleGroups | None = None,
    ) -> None:
        self.library, self._groups = library, groups
        self.worlds, self._world_of, self._text, self._keep = worlds, world_of, text, keep
        self._penalties: dict[int, Tensor] = {}  # by block
        self._has_failures = False
        patched = [layouts.rows_at(np.asarray(patch.layouts), patch.address) for patch in patches]
        self._patched_rows = np.concatenate(patched) if patched else None
        group_of_instance = None if groups is None else groups.group_of_instance
        self.plan = make_plan(library, layouts, world_of, self._patched_rows, 0, group_of_instance)
        self._store = Store(len(self.plan.first_row))
        for rows, patch in zip(patched, patches, strict=True):
            if row_count(patch.values) != len(rows):
                raise UsageError(f"a patch for {len(rows)} layouts has {row_count(patch.values)} values")
            nodes = self.plan.node_of_row[rows]
            self._store.fill(self._store.reserve(nodes), nodes, self._type_at(rows[0]), patch.values)
        self._run()

    def extend(self, layouts: Packed, world_of: np.ndarray, text: Tensor | None = None) -> None:
        """Run more layouts, numbered after the present ones, reusing the subtrees that have run.

        `text`, if given, must begin with the rows given before.
        """
        before, self._groups = self.plan.node_of_row, None
        self._world_of = np.concatenate([self._world_of, world_of])
        self._text = self._text if text is None else text
        joined = self.plan.layouts.followed_by(layouts)
        self.plan = make_plan(self.library, joined, self._world_of, self._patched_rows, len(before))
        self._store.renumber(before, self.plan.node_of_row[: len(before)], len(self.plan.first_row))
        self._run()

    @property
    def failed(self) -> np.ndarray:
        """[layouts]: whether each failed on its world."""
        return self._store.block_of.take(self.plan.roots) == ABSENT

    def values(self, layouts: np.ndarray, address: Address = ()) -> Any:
        """The batch of values at `address` in the given layouts, where they must be of one type and not failed."""
        rows = self.plan.layouts.rows_at(layouts, address)
        nodes = self.plan.node_of_row[rows]
        if not len(nodes) or (self._store.block_of[nodes] == ABSENT).any():
            raise UsageError(f"there is no value at address {address}: ask for one layout or more, none of them failed")
        source = self._store.locate(nodes, self._type_at(rows[0]))
        with sent_together(source.indices(), self.library.device):
            return self._store.fetch(source)

    def penalties(self) -> Tensor | None:
        """[layouts]: the sum of modules' own losses over each layout's nodes, or None if no module has one."""
        if not self._penalties:
            return None
        losses = torch.cat(list(self._penalties.values()))
        starts = np.full(self._store.block_of.max() + 2, -1)  # each block's first row in `losses`; ABSENT is last
        starts[list(self._penalties)] = np.cumsum([0, *map(len, self._penalties.values())])[:-1]
        start_of_node = starts.take(self._store.block_of)
        return sum_penalties(self.plan, losses, np.where(start_of_node >= 0, start_of_node + self._store.row_of, -1))

    def trace(self, index: int) -> list[Step]:
        """Every node of layout `index` with its value, parents first."""
        layouts, steps = self.plan.layouts, []
        for row, (address, node) in enumerate(layouts[index].walk(), layouts.starts[index]):
            nodes, kind = self.plan.node_of_row[row : row + 1], self._type_at(row)
            ran = self._store.block_of[nodes[0]] != ABSENT
            steps.append(
                Step(address, node, str(kind), self._store.fetch(self._store.locate(nodes, kind)) if ran else None)
            )
        return steps

    def readable_trace(self, index: int, world: Any) -> list[Step]:
        """The same with values as people see them. `world` is that layout's own, as a batch of one."""
        readable = self.library.set.readable
        return [
            step if step.value is None else replace(step, value=readable(step.value, step.type, world))
            for step in self.trace(index)
        ]

    def _type_at(self, row: int) -> ValueType:
        return self.plan.layouts.grammar.signatures[self.plan.layouts.modules[row]].output

    def _run(self) -> None:
        self._prepared = PreparedWorlds(self.library, self.worlds, self.plan)
        self._stacks: dict[int, tuple[StackedModules | None, np.ndarray]] = {}  # by group, with their instances
        if self.library.uses_arrays_only and self._groups is None:
            steps = run_array_steps(self.library, self.plan, self._prepared, self._store)
            self._has_failures = True
            for nodes in steps:  # from one that raised, which now raises with its layout and node
                self._run_fallible(nodes)
            return
        if self.plan.layouts.grammar.can_fail:  # which rows a call has is known only once the calls before it have run
            for nodes in self.plan.steps:
                self._run_fallible(nodes)
            return
        calls = [(call := self._route(nodes), self._store.reserve(call.nodes)) for nodes in self.plan.steps]
        last_reader = {block: own for call, own in calls for source in call.inputs for block, _ in source.parts}
        for block in [ABSENT, *np.unique(self._store.block_of.take(self.plan.roots))]:
            last_reader.pop(block, None)
        device = self.library.device
        with sent_together([] if device.type == "cpu" else [x for call, _ in calls for x in call.indices()], device):
            for call, own in calls:
                values, _, penalty = self._guarded(call)
                self._finish(call, own, call.nodes, values, penalty)
                for source in () if self._keep else call.inputs:
                    for block in (block for block, _ in source.parts if last_reader.get(block) == own):
                        self._store.release(block)

    def _run_fallible(self, nodes: np.ndarray) -> None:
        if self._has_failures:
            children = self.plan.children[:, nodes]
            nodes = nodes[((self._store.block_of[children] != ABSENT) | (children < 0)).all(0)]
        while len(nodes):
            call = self._route(nodes)
            nodes, (values, failed, penalty) = call.nodes, self._guarded(call)
            if failed is not None and failed.any():
                nodes, self._has_failures = nodes[~failed], True
                # A failed row may hold NaN, which even a zero gradient would carry into the weights: run without it.
                if not len(nodes) or any(tensor.requires_grad for tensor in tensors_in(values)):
                    continue
                values, penalty = select((values, penalty), np.flatnonzero(~failed))
            self._finish(call, self._store.reserve(nodes), nodes, values, penalty)
            return

    def _finish(self, call: _Call, block: int, nodes: np.ndarray, values: Any, penalty: Tensor | None) -> None:
        if penalty is not None:
            self._penalties[block] = penalty
        self._store.fill(block, nodes, self.plan.layouts.grammar.signatures[call.module].output, values)

    def _route(self, nodes: np.ndarray) -> _Call:
        plan, layouts = self.plan, self.plan.layouts
        module, instance = int(plan.modules[nodes[0]]), int(plan.instances[nodes[0]])
        signature = layouts.grammar.signatures[module]
        if signature.inputs and signature.inputs[0].holder is not np.ndarray:  # then the first input needs no sorting
            blocks = self._store.block_of.take(plan.children[0].take(nodes))
            nodes = nodes[np.argsort(blocks, kind="stable")]
        stack, stacked_instances = self._get_stack(int(plan.groups[nodes[0]]))
        members = None
        if stack is not None:
            nodes = nodes[np.argsort(plan.instances.take(nodes), kind="stable")]
            members = np.searchsorted(stacked_instances, plan.instances.take(nodes))
        elif len(stacked_instances):
            instance = int(stacked_instances[0])  # one `prepare` for all steps
        literals: list[Any] = []
        text_rows = None
        if signature.literals:
            symbols = layouts.literals.take(plan.first_row.take(nodes), axis=0)
            literals = self.library.literal_arguments(plan.modules.take(nodes), symbols)
        if signature.reads_text:
            text_rows = layouts.text_rows.take(plan.first_row.take(nodes))
            if self._text is None or text_rows.min() < 0:
                raise UsageError(
                    f"module '{signature.name}' takes a text vector, which these layouts don't have;"
                    " use a strategy that reads the question, such as generator or policy"
                )
        worlds = plan.worlds.take(nodes) if signature.reads_world else None
        inputs = [self._store.locate(plan.children[n].take(nodes), kind) for n, kind in enumerate(signature.inputs)]
        return _Call(module, instance, nodes, stack, members, worlds, literals, text_rows, inputs)

    def _get_stack(self, group: int) -> tuple[StackedModules | None, np.ndarray]:
        """Only the instances that the plan uses are stacked, so the others get no gradient."""
        if self._groups is None:
            return None, np.array([group])
        if group not in self._stacks:
            instances = np.unique(self.plan.instances[self.plan.groups == group])
            self._stacks[group] = self._groups.stack_instances(instances), instances
        return self._stacks[group]

    def _invoke(self, call: _Call) -> tuple[Any, np.ndarray | None, Tensor | None]:
        """The values, the failed rows and the penalties."""
        bound = bind_call(self.library, call.instance, call.stack, call.members)
        world = None if call.worlds is None else self._prepared.take(bound.prepare, call.worlds)
        text = None if call.text_rows is None else select(self._text, call.text_rows)
        inputs = [self._store.fetch(source) for source in call.inputs]
        values, failed = self.library.invoke(
            call.module, bound.forward, len(call.nodes), world, call.literals, text, inputs
        )
        return values, failed, bound.penalty(values)

    def _guarded(self, call: _Call) -> tuple[Any, np.ndarray | None, Tensor | None]:
        try:
            return self._invoke(call)
        except UsageError, torch.OutOfMemoryError:
            raise
        except Exception as error:
            if self._groups is not None and len(self._get_stack(int(self.plan.groups[call.nodes[0]]))[1]) > 1:
                raise self._groups.split_group(call.instance, error) from error
            raise self._blame(call.nodes, error) from error

    def _blame(self, nodes: np.ndarray, error: Exception) -> ModuleError:
        """Name the first node that raises when run alone, or else the first of the call."""
        layouts, row = self.plan.layouts, self.plan.first_row[next(iter(self._raising(nodes)), nodes[0])]
        index = int(np.searchsorted(layouts.starts, row, side="right")) - 1
        address, call = list(layouts[index].walk())[row - layouts.starts[index]]
        return ModuleError(
            f"layout '{layouts[index]}': {call.call} at address {address} raised {type(error).__name__}: {error}"
        )

    def _raising(self, nodes: np.ndarray) -> Iterable[int]:
        for node in nodes:
            try:
                self._invoke(self._route(np.array([node])))
            except Exception:
                yield node


def sum_penalties(plan: Plan, losses: Tensor, index_of_node: np.ndarray) -> Tensor:
    """[layouts]: the sum of `losses` over every occurrence of a node. An index of -1 marks a node without a loss."""
    indices = index_of_node.take(plan.node_of_row)
    owners = np.repeat(np.arange(len(plan.layouts)), plan.layouts.sizes)
    owner_tensor, index_tensor = send(np.stack([owners, indices])[:, indices >= 0], losses.device)
    losses = losses.float() if losses.itemsize < 4 else losses
    return losses.new_zeros(len(plan.layouts)).index_add(0, owner_tensor, losses.index_select(0, index_tensor))
