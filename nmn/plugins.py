"""Running users' own Python files."""

import hashlib
import importlib.util
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .errors import UsageError
from .files import PathLike
from .user_modules import SourceFile, collect_source_files, find_imported_names, unload_modules, unload_stale_modules


@dataclass(frozen=True)
class Plugin:
    """A loaded plugin: the source that ran, and the user's modules that it imports, directly or not."""

    file: SourceFile
    imports: list[SourceFile]

    def is_current(self) -> bool:
        """Return whether none of its files has been edited since it ran."""
        return all(file.is_current() for file in (self.file, *self.imports))


_plugins: dict[Path, Plugin] = {}


def load_plugins(paths: Iterable[PathLike]) -> None:
    """Run users' Python files so that what they define is registered.

    A file runs again only if it, or a module of the user's that it imports, has been edited.
    """
    for given in as_list(paths):
        path = Path(given).resolve()
        if (plugin := get_loaded_plugins().get(path)) and plugin.is_current():
            continue
        if not _execute_plugin(path, given).is_current():  # it used a module that was imported before an edit
            _execute_plugin(path, given)


def get_loaded_plugins() -> dict[Path, Plugin]:
    """Return the loaded plugins by resolved path."""
    return {path: plugin for path, plugin in _plugins.items() if plugin.file.module_name in sys.modules}


def _execute_plugin(path: Path, given: PathLike) -> Plugin:
    # Named by path, so that a plugin called modules.py or json.py shadows nothing.
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None:
        raise UsageError(f"plugin {given}: there is no such Python file; check the path")
    if previous := _plugins.get(path):
        unload_stale_modules(file.module_name for file in previous.imports)
    unload_modules([name])
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    existing_names = set(sys.modules)
    try:
        # Compile the bytes that are recorded; the loader could run cached bytecode of an earlier version.
        source = path.read_bytes()
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except BaseException as error:
        unload_modules([name, *(file.module_name for file in collect_source_files(set(sys.modules) - existing_names))])
        if not isinstance(error, Exception):
            raise
        raise UsageError(f"plugin {given}{_line_in(path, error)}: {_describe(error)}") from error
    new_names = set(sys.modules) - existing_names
    imported_names = find_imported_names(source, "", module) | new_names
    file = SourceFile(name, path, source, imported_names, spec)
    _plugins[path] = Plugin(file, collect_source_files(imported_names, new_names))
    return _plugins[path]


def as_list(paths: Iterable[PathLike]) -> list[PathLike]:
    """Refuse one path where several are meant, as it would be taken letter by letter."""
    if isinstance(paths, str | Path):
        raise UsageError(f"plugins is a list, as in plugins=[{str(paths)!r}]")
    return list(paths)


def _line_in(path: Path, error: Exception) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    return f", line {lines[-1]}" if lines else ""


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
