"""Each module's view of the worlds: the result of its `prepare`, worked out once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from .gradient_buffer import share_gradient_buffer
from .library import Library
from .maps import Maps
from .plan import Plan
from .values import select

_WORTH_PICKING = 0.6  # above this share of the worlds, copying them out costs more than it saves


class PreparedWorlds:
    """Modules that have one and the same `prepare` share its result.

    Given a `plan`, it skips worlds that none of them looks at.
    """

    def __init__(self, library: Library, worlds: Any, plan: Plan | None = None) -> None:
        self._library, self._worlds, self._plan = library, worlds, plan
        self._results: dict[Callable[[Any], Any] | None, tuple[Any, np.ndarray | None]] = {}

    def take(self, prepare: Callable[[Any], Any] | None, rows: np.ndarray | Tensor) -> Any:
        """The result of `prepare` for the worlds at `rows`. None stands for the identity."""
        if prepare not in self._results:
            needed = None if prepare in (None, Maps) else self._find_needed_worlds(prepare)
            worlds = self._worlds if needed is None else select(self._worlds, needed)
            self._results[prepare] = share_gradient_buffer(worlds if prepare is None else prepare(worlds)), needed
        prepared, needed = self._results[prepare]
        return select(prepared, rows if needed is None else np.searchsorted(needed, rows))

    def _find_needed_worlds(self, prepare: Callable[[Any], Any] | None) -> np.ndarray | None:
        plan, library = self._plan, self._library
        if plan is None or library.device.type != "cpu":  # a GPU has all worlds' indices, and arithmetic to spare
            return None
        is_user = np.array([instance.prepare == prepare for instance in library.instances])
        is_needed = np.isin(plan.groups, plan.groups[is_user.take(plan.instances)])
        needed = np.unique(plan.worlds[is_needed])
        return needed if len(needed) <= _WORTH_PICKING * (plan.worlds.max() + 1) else None
