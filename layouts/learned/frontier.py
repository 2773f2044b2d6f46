"""Which modules may come next in a layout written in prefix order."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from nmn import Grammar, UsageError


class GrammarTables(nn.Module):
    """A grammar as tensors on the decoder's device, with only the `usable` modules and at most `max_size` nodes."""

    fills: Tensor  # [goals, modules]
    child_goals: Tensor  # [modules, max_arity]
    arity: Tensor  # [modules]
    goal_size: Tensor  # [goals]: nodes in the smallest tree that meets the goal
    module_size: Tensor  # [modules]: nodes in the smallest tree that the module heads

    def __init__(self, grammar: Grammar, usable: np.ndarray, max_size: int) -> None:
        super().__init__()
        self.max_size = max_size
        goal_size, module_size = grammar.smallest_trees(usable)
        if goal_size[0] > max_size:
            raise UsageError(
                f"no whole layout of at most {max_size} nodes can be made from these modules;"
                " raise layouts.max_size, or add a module that gives an answer"
            )
        tables = {"fills": grammar.fills, "child_goals": grammar.child_goals, "arity": grammar.arity}
        for name, table in {**tables, "goal_size": goal_size, "module_size": module_size}.items():
            self.register_buffer(name, torch.from_numpy(table), persistent=False)


class Frontier:
    """The open places of a batch of unfinished layouts, as a stack of goals each.

    A module is allowed if it meets the top goal and the layout can still be finished within the size limit. So
    every sequence of allowed modules is a whole, well-typed layout, and every such layout is one sequence.
    """

    def __init__(self, tables: GrammarTables, count: int) -> None:
        self.tables = tables
        self.stack = tables.arity.new_zeros(count, tables.max_size + 1)  # starts as the root goal
        self.depth = tables.arity.new_ones(count)
        self.spare = (tables.max_size - tables.goal_size[0]).expand(count)  # nodes beyond the smallest way to finish

    @property
    def active(self) -> Tensor:
        """[count]: whether the layout is unfinished."""
        return self.depth > 0

    @property
    def goal(self) -> Tensor:
        """[count]: the goal that the next module must meet."""
        return self.stack.gather(1, (self.depth - 1).clamp(min=0)[:, None])[:, 0]

    def index_select(self, axis: int, rows: Tensor) -> Frontier:
        """Some of the layouts, as a tensor would give them."""
        taken = copy.copy(self)
        taken.stack, taken.depth, taken.spare = (
            x.index_select(axis, rows) for x in (self.stack, self.depth, self.spare)
        )
        return taken

    def allowed(self) -> Tensor:
        """[count, modules]. A finished layout allows anything, and its choice is ignored."""
        tables, goal = self.tables, self.goal
        fits = tables.module_size <= (self.spare + tables.goal_size[goal])[:, None]
        return (tables.fills[goal] & fits) | ~self.active[:, None]

    def advance(self, module: Tensor) -> None:
        """Put `module` [count] in the top place, and open its arguments with the first on top."""
        tables, active = self.tables, self.active
        self.spare = self.spare - (tables.module_size[module] - tables.goal_size[self.goal]) * active
        arity = tables.arity[module]
        self.depth = (self.depth - 1 + arity) * active
        argument = torch.arange(tables.child_goals.shape[1], device=module.device)
        unused = (argument >= arity[:, None]) | ~active[:, None]
        places = (self.depth[:, None] - 1 - argument).masked_fill(unused, tables.max_size)  # the last column is scrap
        self.stack = self.stack.scatter(1, places, tables.child_goals[module])
