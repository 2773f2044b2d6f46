"""The user's cache folder. Anything in it can be deleted, and is then made again."""

import hashlib
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from . import __version__
from .errors import UsageError

Arrays = dict[str, np.ndarray]
_WORTH_CACHING = 1 << 22  # bytes of source


def cache_folder() -> Path:
    """NMN_CACHE, or the platform's usual place."""
    return Path(os.environ.get("NMN_CACHE") or user_cache_path("nmn"))


def key_of(*values: object) -> str:
    """A short name that depends on `values` alone."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def stamp_of(paths: Iterable[Path]) -> str:
    """A key that changes when any of the files does, without reading them."""
    try:
        return key_of(*((s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, paths)))
    except OSError as error:
        raise UsageError(f"can't read {error.filename}: {error.strerror}; check the path") from None


def cached_arrays(source: Path, read: Callable[[Path], Arrays]) -> Arrays:
    """What `read` makes of `source`, kept until that file changes. Without a writable cache it is read each time."""
    stamp = key_of(stamp_of([source]), __version__, Path(read.__code__.co_filename).stat().st_mtime_ns)
    if source.stat().st_size < _WORTH_CACHING:
        return read(source)
    path = cache_folder() / "files" / f"{source.stem}-{key_of(source.resolve(), read.__module__)}.npz"
    with suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile), np.load(path) as stored:
        if stored["stamp"] == stamp:
            return {name: stored[name] for name in stored.files if name != "stamp"}
    arrays = read(source)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            np.savez(Path(scratch, path.name), allow_pickle=False, stamp=stamp, **arrays)
            Path(scratch, path.name).replace(path)
    return arrays


def pack_texts(texts: Iterable[str]) -> np.ndarray:
    """Lines of text as one array of bytes."""
    return np.frombuffer("".join(text.replace("\n", " ") + "\n" for text in texts).encode(), dtype=np.uint8)


def unpack_texts(packed: np.ndarray) -> list[str]:
    """The inverse of `pack_texts`."""
    return str(packed.data, "utf-8").split("\n")[:-1]
