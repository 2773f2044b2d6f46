"""Writing files without losing any: atomically, and with one writer to a folder."""

import json
import os
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .errors import UsageError

_LOCK = ".lock"
_PARTIAL = ".partial"


def to_json(value: Any, indent: int | None = None, ascii_only: bool = False) -> str:
    """Spell `value` as JSON, with sets as sorted lists, and arrays and tensors as their numbers."""
    return json.dumps(value, indent=indent, ensure_ascii=ascii_only, default=_plain)


def _plain(value: Any) -> Any:
    return sorted(value) if isinstance(value, Set) else value.tolist() if hasattr(value, "tolist") else str(value)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path that replaces `path` only if the block finishes."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
            yield path
            return
        path = path.resolve() if path.is_symlink() else path
        scratch = path.with_name(f".{path.name}{_PARTIAL}")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"can't write {path}: {error.strerror}") from None


def write_text(path: Path, text: str) -> None:
    """Write a text file atomically."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_durably(path: Path, content: bytes | memoryview) -> None:
    """Write a file atomically, and so that it outlasts a power cut."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_json(path: Path, value: Any) -> None:
    """Write a JSON file atomically."""
    write_text(path, to_json(value, indent=1) + "\n")


def is_vacant(folder: Path) -> bool:
    """Whether `folder` is missing, or holds nothing but what an interrupted write leaves."""
    if not folder.is_dir():
        return not folder.exists()
    return all(entry.name == _LOCK or entry.match(f".*{_PARTIAL}") for entry in folder.iterdir())


def check_free(folder: Path, *markers: str) -> None:
    """Refuse a folder unless it is vacant, or has a file like the `markers`, which show that it is ours."""
    if not (is_vacant(folder) or any(any(folder.glob(marker)) for marker in markers)):
        raise UsageError(f"{folder} already holds other files; choose an empty or new folder with --out")


@contextmanager
def writing_to(folder: Path, *markers: str, wait: bool = False) -> Iterator[None]:
    """Hold `folder`, which must be free, for one writer."""
    check_free(folder, *markers)
    lock = FileLock(folder / _LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=-1 if wait else 0)
    except Timeout:
        raise UsageError(f"another command is writing to {folder}; wait for it, or choose another --out") from None
    except OSError as error:
        raise UsageError(f"can't write to {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def protect_inputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse to write over a file that the command reads, or one in a folder that it reads, or one file twice."""
    taken = {path.resolve() for path in inputs if path is not None}
    for output in filter(None, outputs):
        is_inside = output.exists() and not taken.isdisjoint(output.resolve().parents)
        if output.resolve() in taken or is_inside or output.is_dir():
            raise UsageError(f"{output} is a folder, or a file that this command needs; choose another name")
        taken.add(output.resolve())
