"""Reading users' files with clear errors."""

import codecs
import gzip
import io
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import msgspec
import numpy as np

from .errors import UsageError

PathLike = str | os.PathLike[str]
_CHUNK, _ALWAYS_UNZIPPED, _MOST_UNZIPPED, _MOST_GROWTH = 1 << 20, 1 << 26, 1 << 33, 400


class _Unzipped(io.RawIOBase):
    """It stops as soon as a file has grown more than any real one does."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file, self._unzipped = path, file, gzip.GzipFile(fileobj=file)

    def readable(self) -> bool:
        return True

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(_CHUNK), b""))

    def readinto(self, buffer: Any) -> int:
        count, size = self._unzipped.readinto(buffer), self._unzipped.tell()
        if size > _ALWAYS_UNZIPPED and size > min(_MOST_UNZIPPED, _MOST_GROWTH * self._file.tell()):
            raise UsageError(
                f"{self._path} unzips to more than the limit of {_MOST_GROWTH} times the part read, or"
                f" {_MOST_UNZIPPED >> 30} GB; if it is real data, unzip it first"
            )
        return count


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield io.BufferedReader(_Unzipped(path, file), _CHUNK) if path.suffix == ".gz" else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"{path} is cut short or is not gzipped ({error}); fetch it again") from None
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}; check the path") from None


def read_bytes(path: Path) -> bytes:
    """Read a file, which is unzipped if its name ends in .gz."""
    with _opened(path) as file:
        return file.read()


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open a UTF-8 file, with or without a byte-order mark."""
    try:
        with _opened(path) as file:
            yield io.TextIOWrapper(file, "utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_text(path: Path) -> str:
    """Read a whole text file."""
    with open_text(path) as file:
        return file.read()


def read_lines(path: Path) -> list[str]:
    """Read a file's lines, trimmed. Blank lines at the end are dropped; others keep their place."""
    text = read_text(path).rstrip()
    return [line.strip() for line in text.split("\n")] if text else []


def read_json(path: Path) -> Any:
    """Read a JSON file."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}); is it cut short?") from None
    except RecursionError, ValueError:
        raise UsageError(f"{path} is nested too deeply, or has too long a number, to be read as JSON") from None


def read_typed(path: Path, kind: Any, holding: str) -> Any:
    """A large JSON file, checked against the type `kind`. `holding` says what it should hold."""
    try:
        return msgspec.json.decode(read_bytes(path).removeprefix(codecs.BOM_UTF8), type=kind, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a file of {holding}: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON in UTF-8: {error}") from None


def read_records[T](path: Path, key: str, record: type[T], lone_key: str | None = None) -> list[T]:
    """The records of a large JSON file: listed under `key`, or as a bare list, or alone if there is a `lone_key`."""
    fields: list[Any] = [(key, list[record] | None, None), (lone_key or "_", msgspec.Raw, msgspec.Raw())]  # type: ignore[valid-type]
    found = read_typed(path, msgspec.defstruct("File", fields) | list[record], key)  # type: ignore[valid-type]
    if lone_key and getattr(found, lone_key, None):
        found = [read_typed(path, record, key)]
    records = found if isinstance(found, list) else getattr(found, key)
    if not records:
        raise UsageError(f'{path} holds no {key}; they are listed under "{key}"')
    return records


def check_format(folder: Path, found: int, known: int) -> None:
    """Refuse what a later release wrote."""
    if found > known:
        raise UsageError(f"{folder} has format {found}, from a later release; upgrade nmn to open it")


def open_array(path: Path) -> np.ndarray:
    """Map a .npy file into memory."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}; check the path") from None
    except (ValueError, SyntaxError, TokenError) as error:
        raise UsageError(f"{path} is cut short or is not a NumPy array ({error}); fetch it again") from None
