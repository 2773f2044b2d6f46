"""Fingerprints of the user's own files that a recipe draws on, so that an edit is never mistaken for the old run."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from .cache import key_of
from .checksums import get_checksums, stat_file
from .files import PathLike
from .plugins import Plugin, get_loaded_plugins
from .recipe import Recipe
from .registry import MODELS, MODULE_SETS, MODULES, OBJECTIVES, REGISTRIES, STRATEGIES, TASKS, Registry
from .tasks.splits import Split
from .user_modules import SourceFile, collect_source_files


def source_digests(recipe: Recipe, split: str | None = None) -> dict[str, str]:
    """Return digests by file name of the user's code that defines parts of `recipe`, as it was loaded, of the files
    that options of its model name, and of the weights that it starts from."""
    contents = {path: path.read_bytes() for path in list_option_files(recipe, split)}
    module_names = _find_defining_modules(recipe)
    plugins = _select_plugins(recipe, module_names)
    covered_names = {name for plugin in plugins for name in _list_module_names(plugin)}
    other_imports = collect_source_files(module_names - covered_names)
    return _hash_sources(plugins, other_imports, contents) | _hash_pretrained_models(recipe)


def changed_plugins(plugins: Iterable[PathLike], digests: Mapping[str, str]) -> list[str]:
    """Return the names of the loaded `plugins`, and of their imports, that differ from `digests`."""
    loaded_plugins = get_loaded_plugins()
    current = _hash_sources([loaded_plugins[Path(path).resolve()] for path in plugins], [], {})
    return [name for name, digest in current.items() if digests.get(name, digest) != digest]


def list_option_files(recipe: Recipe, split: str | None = None) -> list[Path]:
    """Return the files that options of the recipe's model name for `split`, and the weights that it starts from."""
    split = Split.parse(split or recipe.train_split).name
    paths = [Path(value.replace("{split}", split)) for value in _list_model_options(recipe)]
    weights = recipe.start_from.glob("*.safetensors") if recipe.start_from else ()
    return [*(path for path in paths if path.is_absolute() and path.is_file()), *weights]


def _list_model_options(recipe: Recipe) -> list[str]:
    values = [value for key, value in recipe.settings().items() if not key.startswith("task.")]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item for item in items if isinstance(item, str) and item]


def _find_defining_modules(recipe: Recipe) -> set[str]:
    """Return the names of the Python modules that define the parts of `recipe`."""
    names = {name for key, name in recipe.settings().items() if key.endswith(".name")}
    used: list[tuple[Registry, str]] = [(MODULE_SETS, recipe.modules.set), *((MODULES, m) for m in recipe.modules.add)]
    used += [(MODULES, name) for name in MODULES.loaded if name.startswith(f"{recipe.modules.set}.")]
    used += [(registry, name) for registry in (STRATEGIES, TASKS, MODELS, OBJECTIVES) for name in names]
    return {registry.loaded[name].__module__ for registry, name in used if name in registry.loaded}


def _select_plugins(recipe: Recipe, module_names: set[str]) -> list[Plugin]:
    """Return the plugins that can affect `recipe`. One that only defines the parts of other arms cannot."""
    registering_names = {entry.__module__ for registry in REGISTRIES for entry in registry.loaded.values()}
    selected = []
    for path, plugin in get_loaded_plugins().items():
        names = _list_module_names(plugin)
        # A plugin that registers nothing is listed for its side effects.
        is_relevant = bool(names & module_names) or not names & registering_names
        if plugin.file.module_name in module_names or (is_relevant and path in recipe.plugins):
            selected.append(plugin)
    return selected


def _list_module_names(plugin: Plugin) -> set[str]:
    return {file.module_name for file in (plugin.file, *plugin.imports)}


def _hash_sources(
    plugins: Collection[Plugin], other_imports: Iterable[SourceFile], contents: Mapping[Path, bytes]
) -> dict[str, str]:
    digests: dict[str, Any] = defaultdict(hashlib.sha256)
    for path, content in sorted({**contents, **{plugin.file.path: plugin.file.source for plugin in plugins}}.items()):
        digests[path.name].update(content)
    for file in [*other_imports, *(file for plugin in plugins for file in plugin.imports)]:
        suffix = "/__init__.py" if file.path.name == "__init__.py" else ".py"
        digests[f"imported {file.module_name.replace('.', '/')}{suffix}"] = hashlib.sha256(file.source)
    return {name: digest.hexdigest()[:16] for name, digest in digests.items()}


def _hash_pretrained_models(recipe: Recipe) -> dict[str, str]:
    """Hash the local directories of transformers models that options name."""
    digests = {}
    for value in _list_model_options(recipe):
        if Path(value, "config.json").is_file():
            directory = Path(value).resolve()
            files = [stat_file(path) for path in sorted(directory.glob("[!.]*")) if path.is_file()]
            digests[f"{directory.name}/"] = key_of(get_checksums(files, directory))
    return digests
