"""A digest of worlds of any type, for tasks that do not provide `Examples.worlds_digest`."""

import hashlib
import numbers
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..checksums import compute_checksum
from ..progress import progress_bar

_BATCH_SIZE = 64


def hash_loaded_worlds(load_worlds: Callable[[np.ndarray], Any], world_ids: np.ndarray) -> str:
    """Load and hash each distinct world. Return "" if loading is random or the worlds contain reference cycles."""
    distinct_ids = np.unique(world_ids)
    batches = [distinct_ids[start : start + _BATCH_SIZE] for start in range(0, len(distinct_ids), _BATCH_SIZE)]
    digests = []
    try:
        with progress_bar("hashing worlds", len(batches)) as show:
            for batch in batches:
                digests.append(_hash_value(load_worlds(batch)))
                # Random augmentation would make unchanged data look changed.
                if len(digests) == 1 and _hash_value(load_worlds(batch)) != digests[0]:
                    return ""
                show(len(digests), "")
    except RecursionError:
        return ""
    return hashlib.sha256(b"".join(digests)).hexdigest()


def hash_each_world(load_worlds: Callable[[np.ndarray], Any], world_ids: np.ndarray) -> list[str] | None:
    """Return a digest of each world, or None if a batch is not a list or an array with an item for each world."""
    digests: list[str] = []
    for start in range(0, len(world_ids), _BATCH_SIZE):
        batch_ids = world_ids[start : start + _BATCH_SIZE]
        batch = load_worlds(batch_ids)
        if not (isinstance(batch, list) or hasattr(batch, "__array__")) or len(batch) != len(batch_ids):
            return None
        try:
            digests += [_hash_value(world).hex() for world in batch]
        except RecursionError:
            return None
    return digests


def _hash_value(value: Any) -> bytes:
    """Unlike a hash of `pickle` or `repr`, the result is independent of addresses and of the order of sets."""
    if isinstance(value, str | bytes | numbers.Number | np.generic | None):
        parts = [repr(value).encode()]
    elif isinstance(value, Mapping):
        parts = sorted(_hash_value(item) for item in value.items())
    elif isinstance(value, Set):
        parts = sorted(_hash_value(item) for item in value)
    elif isinstance(value, Sequence):
        parts = [_hash_value(item) for item in value]
    elif isinstance(value, Path):
        parts = [repr(compute_checksum(value) if value.is_file() else value.name).encode()]
    elif hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        parts = _serialize_array(value)
    else:
        parts = [_hash_value(_get_state(value))]
    return hashlib.sha256(b"".join(parts)).digest()


def _serialize_array(value: Any) -> list[bytes]:
    if hasattr(value, "detach"):  # a tensor, which may be sparse, on a GPU, or of a dtype that NumPy lacks
        value = value.detach().cpu().to_dense().double().numpy()
    array = np.asarray(value)
    content = _hash_value(array.tolist()) if array.dtype.hasobject else array.tobytes()
    return [repr((array.shape, array.dtype.str)).encode(), content]


def _get_state(value: Any) -> Any:
    """Return an object's attributes, except for cached properties, which depend on how it has been used."""
    if callable(value):
        return None
    if hasattr(value, "__dict__"):
        attributes = vars(value).items()
        return {k: v for k, v in attributes if not isinstance(getattr(type(value), k, None), cached_property)}
    try:
        return value.__reduce_ex__(2)[1:3]  # constructor arguments and state
    except TypeError:  # a handle, such as a lock or an open file
        return None
