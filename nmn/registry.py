"""Names for modules, strategies, tasks, models and objectives, whether built in, installed or in a user's file."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterable
from importlib.metadata import EntryPoints, entry_points
from typing import Any

from .errors import UsageError, unknown_name

_GROUPS = ("modules", "layouts", "tasks", "models", "objectives")


class UnregisteredError(UsageError):
    """A name that nothing has registered."""

    def __init__(self, kind: str, name: str, known: Iterable[str]) -> None:
        super().__init__(f"{unknown_name(kind, name, known)}. If it is in a file of yours, add --plugin FILE")
        self.wanted = f"the {kind} '{name}'"


class Registry:
    """The things of one kind, by name. An entry point in `group` names a Python module that registers some."""

    def __init__(self, kind: str, group: str) -> None:
        self.kind = kind
        self.group = group
        self.loaded: dict[str, Any] = {}

    def add[T](self, name: str, entry: T) -> T:
        """Register `entry`. Only the same definition, run again as in a notebook, may take a name twice."""
        if name not in self.loaded:
            self._discover(name, skip=entry.__module__)
        earlier = self.loaded.get(name)
        if earlier is not None and _origin(earlier) != _origin(entry):
            raise UsageError(f"the {self.kind} '{name}' is already registered by {_origin(earlier)}; rename yours")
        self.loaded[name] = entry
        return entry

    def __contains__(self, name: str) -> bool:
        if name not in self.loaded:
            self._discover(name)
        return name in self.loaded or name in self.all()

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise UnregisteredError(self.kind, name, self.loaded)
        return self.loaded[name]

    def all(self) -> dict[str, Any]:
        """Every entry, after importing all that installed packages declare."""
        for point in _declared(*sys.path).select(group=self.group):
            point.load()
        return dict(sorted(self.loaded.items()))

    def _discover(self, name: str, skip: str = "") -> None:
        for point in _declared(*sys.path).select(group=self.group, name=name):
            if point.module != skip:
                point.load()


@functools.cache
def _declared(*path: str) -> EntryPoints:
    """Reading them takes milliseconds, and each of hundreds of registrations asks."""
    return EntryPoints(point for group in _GROUPS for point in entry_points(group=f"nmn.{group}"))


def _origin(entry: Any) -> str:
    return f"{entry.__module__}.{entry.__qualname__}"


MODULES = Registry("module", "nmn.modules")  # a set's own modules are named 'set.module'
MODULE_SETS = Registry("module set", "nmn.modules")
STRATEGIES = Registry("layout strategy", "nmn.layouts")
TASKS = Registry("task", "nmn.tasks")
MODELS = Registry("model", "nmn.models")
OBJECTIVES = Registry("objective", "nmn.objectives")
REGISTRIES = (MODULES, MODULE_SETS, STRATEGIES, TASKS, MODELS, OBJECTIVES)


def unregister_modules(module_names: Collection[str]) -> None:
    """Remove every entry that one of these Python modules defined."""
    for registry in REGISTRIES:
        for name, entry in list(registry.loaded.items()):
            if entry.__module__ in module_names:
                del registry.loaded[name]


def registrar[T](registry: Registry, name: str) -> Callable[[T], T]:
    """A decorator that registers under `name`."""
    if not isinstance(name, str):
        raise UsageError(f'a {registry.kind} is registered under a name: write the decorator with ("its-name")')
    return lambda entry: registry.add(name, entry)


def summary(entry: Any) -> str:
    """The first line of an entry's own docstring."""
    return inspect.cleandoc(entry.__doc__ or "").partition("\n")[0]
