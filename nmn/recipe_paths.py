"""Paths in a recipe are relative to the file that gives them. Annotations say which values are paths."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from .options import parameters
from .recipe import Choice, Modules, Recipe, spell_out
from .registry import MODELS, MODULE_SETS, MODULES, OBJECTIVES, STRATEGIES, TASKS, Registry

_REGISTRIES = {"task": TASKS, "model": MODELS, "objective": OBJECTIVES}  # any other choice is of a strategy


class _Located(str):
    """Text that knows the folder of its file, as do its slices."""

    folder: Path

    def __getitem__(self, part: Any) -> Any:
        return located(super().__getitem__(part), self.folder)


def located(value: Any, folder: Path) -> Any:
    """A document whose texts remember `folder` through any merging."""
    if isinstance(value, Mapping):
        return {key: located(item, folder) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [located(item, folder) for item in value]
    if type(value) is str or isinstance(value, Path):
        value = _Located(value)
        value.folder = folder
    return value


def absolute(path: Any) -> str:
    """A path, from the folder where it was written."""
    folder = path.folder if isinstance(path, _Located) else Path.cwd()
    return str((folder / os.path.expanduser(str(path))).resolve())  # noqa: PTH111 (pathlib refuses a name like ~data)


def resolved(value: Any, hint: Any = Recipe, key: str = "") -> Any:
    """A merged document in plain values, with its choices spelled out and its paths absolute."""
    kinds = list(_classes_in(hint))
    model = next((kind for kind in kinds if issubclass(kind, BaseModel)), None)
    if isinstance(value, list):
        return [resolved(item, hint, key) for item in value]
    if model and issubclass(model, Choice):
        value = spell_out(value)
    if isinstance(value, dict):
        hints = _hints(model, value, key) if model else hint if isinstance(hint, dict) else {}
        return {name: resolved(item, hints.get(name), name) for name, item in value.items()}
    if isinstance(value, str):
        return absolute(value) if Path in kinds and str not in kinds else str(value)
    return value


def _classes_in(hint: Any) -> Iterator[type]:
    if isinstance(hint, type):
        yield hint
    for argument in get_args(hint):
        yield from _classes_in(argument)


def _hints(model: type[BaseModel], section: dict[str, Any], key: str) -> dict[str, Any]:
    """The annotation of each key of a section, among them the options of the part that it names."""
    hints: dict[str, Any] = {name: field.annotation for name, field in model.model_fields.items()}
    if issubclass(model, Choice) and key != "analyses":
        return _options(_REGISTRIES.get(key, STRATEGIES), section.get("name")) | hints
    if model is not Modules:
        return hints
    scope = section.get("set", Modules().set)
    hints = _options(MODULE_SETS, scope) | hints
    own = {name: _options(MODULES, f"{scope}.{name}") | _options(MODULES, name) for name in section.get("options", ())}
    return hints | {"options": own}


def _options(registry: Registry, name: Any) -> dict[str, Any]:
    """A wrong name is reported where the part is built."""
    known = isinstance(name, str) and name in registry
    return {key: own.annotation for key, own in parameters(registry[name]).items()} if known else {}
