"""Opening HDF5 files with clear errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import UsageError


@contextmanager
def open_hdf5(path: Path, *datasets: str) -> Iterator[Any]:
    """Open an HDF5 file that must hold `datasets`."""
    import h5py

    if not path.is_file():
        raise UsageError(f"can't read {path}: there is no such file; check the path")
    try:
        with h5py.File(path, "r") as file:
            for name in set(datasets) - set(file):
                raise UsageError(f"{path} has no dataset named '{name}', only {', '.join(file) or 'none'}")
            yield file
    except OSError as error:
        raise UsageError(f"{path} is cut short or is not an HDF5 file ({error})") from None
