"""Reading the file formats of `torch.save` before torch 1.6, which `torch.load(weights_only=True)` rejects.

The stream format is five pickles (magic number, version, platform, object, storage keys) followed by the storages.
The earlier tar format has the members "storages", "tensors" and "pickle". Every pickle goes through `_Unpickler`,
which imports nothing and builds only plain values and inert records. Tensors are made from the records afterwards.
"""

import io
import math
import pickle
import struct
import tarfile
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
import torch

_ZIP_SIGNATURE = b"PK\x03\x04"
_MAGIC_NUMBER, _PROTOCOL_VERSION = 0x1950A86A20F9469CFC6C, 1001
_DTYPES = {
    "Double": torch.float64,
    "Float": torch.float32,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}


def is_legacy_checkpoint(path: Path) -> bool:
    """Return whether `path` is neither a zip archive, as torch 1.6 and later write, nor a safetensors file."""
    with path.open("rb") as file:
        return file.read(len(_ZIP_SIGNATURE)) != _ZIP_SIGNATURE and path.suffix != ".safetensors"


def load_legacy_checkpoint(path: Path) -> Any:
    """Return a checkpoint's tensors, on the CPU, and plain values. Any other object is a `pickle.UnpicklingError`."""
    content = path.read_bytes()
    is_tar = content[257:262] == b"ustar"
    return _Materializer(len(content)).convert(_read_tar(content) if is_tar else _read_stream(content))


@dataclass
class _Storage:
    """A range of the elements stored under `key`. `buffers` is filled only after the object has been unpickled."""

    buffers: dict[Any, torch.Tensor]
    key: Any
    offset: int = 0
    size: int | None = None

    def get_elements(self) -> torch.Tensor:
        return self.buffers[self.key][self.offset :][: self.size]


class _TensorRecord:
    """The arguments of a tensor: (storage, offset, shape, strides), or (another record,) for a parameter."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.arguments = state


class _DtypeRecord:
    """A NumPy dtype, whose own `__setstate__` would accept object fields."""

    def __init__(self, code: str, *_: Any) -> None:
        self.code, self.byte_order = code, "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


def _decode_scalar(record: _DtypeRecord, content: str | bytes) -> Any:
    dtype = np.dtype(f"{record.byte_order}{record.code}")
    if dtype.kind not in "biuf":
        raise pickle.UnpicklingError(f"unsupported NumPy scalar of dtype {dtype}")
    return np.frombuffer(content.encode("latin1") if isinstance(content, str) else content, dtype).item()


_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": OrderedDict,
    "collections.Counter": dict,
    "builtins.set": set,
    "__builtin__.set": set,
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # how protocol 2 stores Python 3's bytes
    "numpy.dtype": _DtypeRecord,
    "numpy.core.multiarray.scalar": _decode_scalar,
    "numpy._core.multiarray.scalar": _decode_scalar,
    "torch.Size": tuple,
    "torch._utils._rebuild_tensor": _TensorRecord,
    "torch._utils._rebuild_tensor_v2": _TensorRecord,
    "torch._utils._rebuild_parameter": _TensorRecord,
    "torch.nn.parameter.Parameter": _TensorRecord,
    "torch.autograd.variable.Variable": _TensorRecord,
    **{f"{module}.{name}Tensor": _TensorRecord for module in ("torch", "torch.cuda") for name in _DTYPES},
}
_STORAGE_DTYPES = {
    f"{module}.{name}Storage": dtype for module in ("torch", "torch.cuda") for name, dtype in _DTYPES.items()
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what this returns, so each call returns a new or an immutable object.
        full_name = f"{module}.{name}"
        if full_name in _STORAGE_DTYPES:
            return full_name
        if full_name == "argparse.Namespace":
            return SimpleNamespace
        if full_name not in _CONSTRUCTORS:
            raise pickle.UnpicklingError(f"GLOBAL {full_name} is not a tensor or a plain value")
        constructor = _CONSTRUCTORS[full_name]
        if constructor is _TensorRecord:
            return type(name, (_TensorRecord,), {})  # a class, which the NEWOBJ opcode requires
        return lambda *arguments: constructor(*arguments)


def _unpickle(file: IO[bytes], persistent_load: Callable[[Any], Any] | None = None) -> Any:
    unpickler = _Unpickler(file, encoding="latin1")  # Python 2's str holds the bytes of NumPy scalars
    if persistent_load:
        unpickler.persistent_load = persistent_load  # type: ignore[method-assign]
    return unpickler.load()


def _read_integers(file: IO[bytes], count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}q", file.read(8 * count))


def _read_elements(file: IO[bytes], storage_type: str) -> torch.Tensor:
    dtype, [count] = _STORAGE_DTYPES[storage_type], _read_integers(file, 1)
    content = bytearray(file.read(count * dtype.itemsize))
    if len(content) != count * dtype.itemsize:
        raise EOFError(f"a storage of {count} elements has {len(content)} bytes")
    return torch.frombuffer(content, dtype=dtype) if count else torch.empty(0, dtype=dtype)


def _read_stream(content: bytes) -> Any:
    file = io.BytesIO(content)
    if _unpickle(file) != _MAGIC_NUMBER or _unpickle(file) != _PROTOCOL_VERSION:
        raise pickle.UnpicklingError("the header is not that of torch.save")
    _unpickle(file)  # the platform; storages are little-endian on all of them
    buffers: dict[Any, torch.Tensor] = {}
    storage_types: dict[Any, str] = {}

    def load_storage(identifier: tuple[Any, ...]) -> _Storage:
        if identifier[0] != "storage":
            raise pickle.UnpicklingError("a persistent id is not a storage")
        _, storage_type, key, _device, _size, view = identifier
        storage_types.setdefault(key, storage_type)
        return _Storage(buffers, key, view[1], view[2]) if view else _Storage(buffers, key)

    checkpoint = _unpickle(file, load_storage)
    for key in _unpickle(file):
        buffers[key] = _read_elements(file, storage_types[key])
    return checkpoint


def _read_tar(content: bytes) -> Any:
    """Members are read in memory, so no name in the archive is used as a path."""
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        storages, tensors, root = (_read_member(archive, name) for name in ("storages", "tensors", "pickle"))
    buffers: dict[Any, torch.Tensor] = {}
    records: dict[Any, _Storage | _TensorRecord] = {}
    for _ in range(_unpickle(storages)):
        key, _device, storage_type = _unpickle(storages)
        buffers[key], records[key] = _read_elements(storages, storage_type), _Storage(buffers, key)
    for key, root_key, offset, size in _unpickle(storages):
        records[key] = _Storage(buffers, root_key, offset, size)
    for _ in range(_unpickle(tensors)):
        key, storage_key, _tensor_type = _unpickle(tensors)
        [dimension_count] = struct.unpack("<i4x", tensors.read(8))
        shape, strides = _read_integers(tensors, dimension_count), _read_integers(tensors, dimension_count)
        [offset] = _read_integers(tensors, 1)
        records[key] = _TensorRecord(records[storage_key], offset, shape, strides)
    return _unpickle(root, lambda key: records[int(key)])


def _read_member(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    member = archive.getmember(name)
    file = archive.extractfile(member) if member.isfile() and not member.issparse() else None
    if file is None:
        raise pickle.UnpicklingError(f"the tar member '{name}' is not a regular file")
    return io.BytesIO(file.read())


class _Materializer:
    """Replaces records by tensors. An object with several references is converted once."""

    def __init__(self, file_size: int) -> None:
        self._file_size = file_size
        self._converted: dict[int, Any] = {}

    def convert(self, value: Any) -> Any:
        if isinstance(value, str | bytes | int | float | None):
            return value
        if id(value) not in self._converted:
            self._converted[id(value)] = self._convert_object(value)
        return self._converted[id(value)]

    def _convert_object(self, value: Any) -> Any:
        if isinstance(value, _TensorRecord):
            return self._build_tensor(*value.arguments)
        if isinstance(value, SimpleNamespace):
            return self.convert(vars(value))
        if isinstance(value, dict):
            return {self.convert(key): self.convert(item) for key, item in dict.items(value)}
        if isinstance(value, list | tuple | set | frozenset):
            return type(value)(map(self.convert, value))
        raise pickle.UnpicklingError(f"a {type(value).__name__} is not a tensor or a plain value")

    def _build_tensor(self, source: Any, *arguments: Any) -> torch.Tensor:
        if isinstance(source, _TensorRecord):  # a parameter, and its data
            return self.convert(source)
        offset, shape, strides = arguments[:3]
        if math.prod(shape) > self._file_size:
            raise pickle.UnpicklingError(f"a tensor of shape {shape} is larger than its file")
        # as_strided checks that the tensor lies within the storage.
        return _Storage.get_elements(source)[offset:].as_strided(shape, strides)
