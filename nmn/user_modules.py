"""The user's own Python modules: the source that each one ran, what it imports, and unloading edited ones."""

import ast
import importlib.util
import sys
import sysconfig
import time
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from .registry import unregister_modules

_LIBRARY_DIRECTORIES = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]
_START_TIME_NS = time.time_ns()


@dataclass
class SourceFile:
    """A module's source when it was loaded, which the file may no longer contain."""

    module_name: str
    path: Path
    source: bytes
    imported_names: set[str]
    spec: ModuleSpec | None  # None until it is imported; `importlib.reload` replaces it

    def is_current(self) -> bool:
        """Return whether the file still contains `source`."""
        return self.path.is_file() and self.path.read_bytes() == self.source


_source_files: dict[str, SourceFile] = {}


def collect_source_files(names: Iterable[str], new_names: Collection[str] = ()) -> list[SourceFile]:
    """Return the user's modules among `names` and their transitive imports. `new_names` were just imported."""
    files: dict[str, SourceFile | None] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in files:
            file = files[name] = _get_source_file(name, name in new_names)
            pending.extend(file.imported_names if file else ())
    return [file for file in files.values() if file]


def unload_stale_modules(names: Iterable[str]) -> None:
    """Unload those of `names` and their imports that were edited since they ran, and the ones that import them."""
    files = collect_source_files(names)
    stale_names = {file.module_name for file in files if not file.is_current()}
    while importers := {file.module_name for file in files if file.imported_names & stale_names} - stale_names:
        stale_names |= importers
    for file in files:
        if file.module_name in stale_names:
            # Python accepts stale bytecode after an edit that keeps the size and the mtime's second.
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(file.path))).unlink()
    prefixes = tuple(f"{name}." for name in stale_names)
    unload_modules(stale_names | {name for name in list(sys.modules) if name.startswith(prefixes)})


def unload_modules(names: Collection[str]) -> None:
    """Remove the modules and what they registered, so that the next import executes them again."""
    unregister_modules(names)
    for name in names:
        _source_files.pop(name, None)
        module = sys.modules.pop(name, None)
        parent_name, _, attribute = name.rpartition(".")
        if module is not None and getattr(sys.modules.get(parent_name), attribute, None) is module:
            delattr(sys.modules[parent_name], attribute)
    importlib.invalidate_caches()


def find_imported_names(source: bytes, package: str, module: ModuleType | None) -> set[str]:
    """Return the modules that `source` may import, in functions too, and those among the globals of `module`."""
    names = {package}
    with suppress(SyntaxError, ValueError):  # reported by the import itself
        for node in ast.walk(ast.parse(source)):
            with suppress(ImportError):  # a relative import outside a package
                names.update(_list_names_imported_by(node, package))
    if module is not None:
        names.update(value.__name__ for value in vars(module).values() if type(value) is ModuleType)
    # Importing a.b.c also executes a and a.b.
    return {name.rsplit(".", depth)[0] for name in names if name for depth in range(name.count(".") + 1)}


def _list_names_imported_by(node: ast.AST, package: str) -> Iterator[str]:
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            parent_name = importlib.util.resolve_name("." * level + (module or ""), package)
            yield from (f"{parent_name}.{alias.name}" for alias in aliases)
        case ast.Call(
            func=ast.Attribute(attr="import_module") | ast.Name(id="import_module" | "__import__"),
            args=[ast.Constant(value=str(name)), *_],
        ):
            yield importlib.util.resolve_name(name, package)


def _get_source_file(name: str, is_new: bool) -> SourceFile | None:
    if name.partition(".")[0] in ("nmn", "__main__"):
        return None
    module = sys.modules.get(name)
    spec = _find_spec(name)
    if spec is None or not _is_user_file(spec.origin):
        return None
    path = Path(str(spec.origin)).resolve()
    file = _source_files.get(name)
    if module is not None and file and file.path == path and (file.spec is spec or (file.spec is None and not is_new)):
        file.spec = spec
        return file
    if not path.is_file():  # in a zip archive, or deleted
        return None
    source = path.read_bytes()
    imported_names = find_imported_names(source, spec.parent or "", module)
    if module is not None and not is_new and _was_edited_after_import(path):
        source = uuid.uuid4().bytes  # the source that ran is unknown, so it must equal no other
    _source_files[name] = SourceFile(name, path, source, imported_names, None if module is None else spec)
    return _source_files[name]


def _find_spec(name: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, this executes no parent package."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent_name, _, child_name = name.rpartition(".")
    if not parent_name:
        return importlib.util.find_spec(name)
    parent = _find_spec(parent_name)
    if parent is None or not parent.submodule_search_locations:
        return None
    spec = PathFinder.find_spec(child_name, list(parent.submodule_search_locations))
    if spec is not None:
        spec.name = name
    return spec


def _is_user_file(origin: str | None) -> bool:
    """Return whether `origin` is a Python source file outside the standard library and the installed packages."""
    if not origin or not origin.endswith(".py"):
        return False
    path = Path(origin).resolve()
    is_installed = "site-packages" in path.parts or "dist-packages" in path.parts
    return not is_installed and not any(map(path.is_relative_to, _LIBRARY_DIRECTORIES))


def _was_edited_after_import(path: Path) -> bool:
    """An import writes bytecode that is newer than the source. Without bytecode, any edit in this process counts."""
    bytecode = Path(importlib.util.cache_from_source(str(path)))
    import_time = bytecode.stat().st_mtime_ns if bytecode.exists() else _START_TIME_NS
    return import_time < path.stat().st_mtime_ns <= time.time_ns()
