"""Checksums of input files, cached so that an unchanged file costs one `stat` and no read."""

import os
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from .cache import cache_folder, key_of
from .errors import UsageError
from .writing import replacing

FileStatus = tuple[str, os.stat_result]  # a path and its `stat`
_Signature = tuple[int, int, int, int]  # inode, size, mtime and ctime

_CHUNK_BYTES = 1 << 20
# A second write within the file system's timestamp resolution can keep the signature, so newer files are not cached.
_TIMESTAMP_RESOLUTION_NS = 2 * 10**9


def stat_file(path: Path) -> FileStatus:
    """Return `path` with its status, or raise a UsageError."""
    try:
        return str(path), path.stat()
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}; check the path") from None


def compute_checksum(path: Path) -> int:
    """Return the CRC-32 of a file's bytes."""
    checksum = 0
    try:
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(_CHUNK_BYTES):
                checksum = zlib.crc32(chunk, checksum)
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}; check the path") from None
    return checksum


def get_checksums(files: Sequence[FileStatus], root: Path, compute: Callable[[Path], int] | None = None) -> list[int]:
    """Return the CRC-32, or `compute`, of each file, reading only those that changed. `root` keys the cache."""
    index_path = _get_cache_path(root.resolve(), compute and compute.__name__)
    compute = compute or compute_checksum
    index = _read_entry(index_path, dict[str, tuple[_Signature, int]]) or {}
    checksums, is_modified, cutoff = [], False, _get_cutoff_time()
    for path, status in files:
        signature, entry = _get_signature(status), index.get(path)
        if entry is None or entry[0] != signature:
            entry = signature, compute(Path(path))
            if status.st_ctime_ns < cutoff:
                index[path], is_modified = entry, True
        checksums.append(entry[1])
    if is_modified:
        _write_entry(index_path, index)
    return checksums


def get_cached_digest(paths: Sequence[Path], key: str, compute_digest: Callable[[], str]) -> str:
    """Return `compute_digest()`, cached under `key` until one of `paths` changes."""
    statuses = [stat_file(path)[1] for path in paths]
    signatures = key_of(*map(_get_signature, statuses))
    entry_path, cutoff = _get_cache_path([path.resolve() for path in paths], key), _get_cutoff_time()
    entry = _read_entry(entry_path, tuple[str, str])
    if entry is None or entry[0] != signatures:
        entry = signatures, compute_digest()
        if all(status.st_ctime_ns < cutoff for status in statuses):
            _write_entry(entry_path, entry)
    return entry[1]


def _get_signature(status: os.stat_result) -> _Signature:
    return status.st_ino % 2**64, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _get_cutoff_time() -> int:
    return time.time_ns() - _TIMESTAMP_RESOLUTION_NS


def _get_cache_path(*key: object) -> Path:
    return cache_folder() / "checksums" / f"{key_of(*key)}.msgpack"


def _read_entry(path: Path, entry_type: Any) -> Any:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.msgpack.decode(path.read_bytes(), type=entry_type)
    return None


def _write_entry(path: Path, entry: object) -> None:
    """Without a writable cache, or with a path that is not Unicode, the checksums are computed each time."""
    with suppress(UsageError, UnicodeEncodeError), replacing(path) as scratch:
        scratch.write_bytes(msgspec.msgpack.encode(entry))
