"""From a recipe's name or file to a Recipe: `extends`, arms and overrides."""

import copy
import importlib.resources
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .errors import UsageError, unknown_name
from .files import PathLike, read_text
from .plugins import as_list, load_plugins
from .recipe import Recipe, spell_out
from .recipe_paths import absolute, located, resolved
from .registry import MODELS, STRATEGIES
from .yaml_text import parse_yaml

RUN_RECIPE = "recipe.yaml"
RecipeSource = PathLike | Mapping[str, Any]

_ARM_NAME = re.compile(r"\w[\w.+-]*")
_NEEDED = "???"
_INHERITED = ("task", "model", "modules", "layouts")


def builtin_recipes() -> dict[str, Path]:
    """The recipe files of installed packages, by name."""
    folders = [Path(str(importlib.resources.files(point.load()))) for point in entry_points(group="nmn.recipes")]
    return dict(sorted({path.stem: path for folder in folders for path in folder.glob("*.yaml")}.items()))


@dataclass(frozen=True)
class RecipeFile:
    """A recipe as written, with its arms, and with the overrides that win over both."""

    place: str
    base: dict[str, Any]
    arms: dict[str, dict[str, Any]]
    default_arm: str | None
    overrides: dict[str, Any]

    @staticmethod
    def load(
        source: RecipeSource,
        overrides: Mapping[str, Any] | None = None,
        data: PathLike | None = None,
        plugins: Iterable[PathLike] = (),
    ) -> RecipeFile:
        """Read a built-in name, a YAML file or a mapping, and run its plugins. `overrides` has dotted keys."""
        place = "the recipe" if isinstance(source, Mapping) else f"recipe {source}"
        document = _read(source, Path.cwd(), ())
        if not isinstance(overrides or {}, Mapping):
            raise UsageError('overrides maps dotted keys to values, as in {"train.steps": 100}')
        changes = {**(overrides or {}), **({"data": str(data)} if data is not None else {})}
        for key in [
            key for key in changes if key.partition(".")[0] in ("arms", "default_arm", "plugins", "start_from")
        ]:
            document = _override(document, key, changes.pop(key))
        if document.get("start_from") not in (None, _NEEDED):
            inherited = _inherited(Path(absolute(document["start_from"])))
            document |= inherited | {"task": _merge(inherited["task"], document.get("task", {}))}
        arms, default_arm = document.pop("arms", None) or {}, document.pop("default_arm", None)
        if not isinstance(arms, dict) or not all(isinstance(arm, dict) for arm in arms.values()):
            raise UsageError(f"{place}: arms maps each arm's name to its changes, as in 'parse: {{layouts: parse}}'")
        for name in arms:
            if not (isinstance(name, str) and _ARM_NAME.fullmatch(name)):
                raise UsageError(f"{place}: arm '{name}' names a folder, so use letters, digits, '-' and '_'")
        if default_arm is not None and str(default_arm) not in arms:
            raise UsageError(f"{place}: default_arm: {unknown_name('arm', str(default_arm), arms)}")
        listed = document.get("plugins") or []
        if not isinstance(listed, list):
            raise UsageError(f"{place}: plugins is a list, as in 'plugins: [mine.py]'")
        document["plugins"] = list(dict.fromkeys(map(absolute, [*listed, *as_list(plugins)])))
        load_plugins(document["plugins"])
        return RecipeFile(place, document, arms, default_arm, changes)

    def arm(self, name: str | None = None) -> Recipe:
        """The recipe of an arm, or of the default one. A strategy, a model or 'file:PATH' serves as an arm too."""
        # An override of the strategy or model asks for no arm: the default one's other settings might not suit it.
        name = name or (None if {"layouts", "model"} & set(self.overrides) else self.default_arm)
        if name is None or name in self.arms:
            changes = self.arms[name] if name else {}
        elif name.partition(":")[0] in STRATEGIES:
            changes = self.swapping(name)
        elif name in MODELS:
            changes = {"model": name, "phases": [{}]}
        else:
            known = {*self.arms, *STRATEGIES.all(), *MODELS.all()}
            raise UsageError(f"{self.place}: {unknown_name('arm', name, known)}")
        return self.changed(changes, name)

    def swapping(self, layouts: Any) -> dict[str, Any]:
        """The changes that put in another strategy. Phases stay, unless they say how to train the recipe's own."""
        phases = self.changed({}).phases
        generic = not any(phase.objective or phase.freeze for phase in phases)
        return {"model": "network", "layouts": layouts} | ({} if generic else {"phases": [{}]})

    def changed(self, changes: Mapping[str, Any], name: str | None = None) -> Recipe:
        """The recipe with `changes` merged in, as an arm's are."""
        document = _merge(self.base, located(changes, Path.cwd()))
        for key, value in self.overrides.items():
            document = _override(document, key, value)
        if document.get("start_from") == _NEEDED:
            raise UsageError(f"{self.place} fine-tunes a run; name it with --from RUN")
        place = self.place + (f", arm {name}" if name else "")
        load_plugins(map(absolute, document["plugins"]) if validate(document, place).plugins else ())
        return validate(resolved(document), place)


def validate(document: Any, place: str) -> Recipe:
    """Check a recipe, and report all its mistakes at once."""
    try:
        return Recipe.model_validate(document)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"]))
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] not in ("value_error", "missing"):
                message += f", not {problem['input']!r}"
            lines += [": ".join(filter(None, [place, key, line])) for line in message.split("\n")]
        raise UsageError("\n".join(lines)) from None


def _read(source: RecipeSource, folder: Path, extending: tuple[Path, ...]) -> dict[str, Any]:
    if isinstance(source, Mapping):
        document = dict(source)
    else:
        builtin = builtin_recipes()
        path = builtin.get(str(source), folder / source).resolve()
        if not path.is_file():
            raise UsageError(f"{unknown_name('recipe', str(source), builtin)}, or give the path of a YAML file")
        if path in extending:
            raise UsageError(f"recipe {path} extends itself")
        document, folder, extending = parse_yaml(read_text(path), str(path)), path.parent, (*extending, path)
        if not isinstance(document, dict):
            raise UsageError(f"recipe {path} must hold 'key: value' lines, such as 'extends: shapes'")
    document = located(document, folder)
    if "extends" not in document:
        return document
    parent = _read(str(document.pop("extends")), folder, extending)
    if {"layouts", "model"} & set(document):
        parent.pop("default_arm", None)  # or that arm would silently replace the strategy that this file names
    return _merge(parent, document)


def _inherited(run: Path) -> dict[str, Any]:
    """The parts that a run is made of."""
    path = run / RUN_RECIPE
    if not path.is_file():
        raise UsageError(f"{run} is not a run to start from, as it has no {RUN_RECIPE}")
    stored = validate(parse_yaml(read_text(path), str(path)), str(path))
    return stored.model_dump(mode="json", include=set(_INHERITED))


def _merge(base: Any, changes: Any) -> Any:
    """Mappings merge, unless they name different parts, whose options would not carry over."""
    if isinstance(base, dict) and "name" in base:
        changes = spell_out(changes)
    if isinstance(changes, dict):
        base = spell_out(base)
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if any(key in base and changes.get(key, base[key]) != base[key] for key in ("name", "set")):
        return changes
    return base | {key: _merge(base.get(key), value) for key, value in changes.items()}


def _override(document: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    document = copy.deepcopy(document)
    *path, last = key.split(".")
    section: Any = document
    try:
        for name in path:
            if isinstance(section, dict):
                section[name] = spell_out(section.get(name)) or ([{}] if name == "phases" else {})
            section = section[int(name) if isinstance(section, list) else name]
        value = located(value, Path.cwd())
        if isinstance(section, list):
            section[int(last)] = value
        else:
            section[last] = _merge(section.get(last), value)
    except AttributeError, IndexError, TypeError, ValueError:
        raise UsageError(f"--set {key}: the recipe has no section '{'.'.join(path)}' that could hold it") from None
    return document
