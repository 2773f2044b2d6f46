"""Writing an output file that the user names, without replacing any of their data."""

import mimetypes
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from .cache import cache_folder, key_of
from .errors import UsageError
from .writing import protect_inputs

_SNIFFED_BYTES = 8192
_BINARY_OUTPUT_SUFFIX = ".xlsx"  # every other output is text


def check_outputs(outputs: Sequence[Path | None], inputs: Iterable[Path], protected_paths: Iterable[Path]) -> None:
    """Raise a UsageError if writing `outputs` would replace data.

    That is any of `inputs`, a file in `protected_paths`, an image or other binary file, or a file below a directory
    in `protected_paths` that is not an earlier output.
    """
    paths = [path.resolve() for path in protected_paths]
    protect_inputs(outputs, [*inputs, *(path for path in paths if not path.is_dir())])
    for output in outputs:
        if output is None or not output.is_file() or not output.stat().st_size or _get_receipt_path(output).exists():
            continue
        parents = {*output.resolve().parents, *(output.parent.resolve() / output.name).parents}  # it may be a symlink
        for directory in parents.intersection(paths):
            raise UsageError(
                f"{output} is part of the dataset {directory}, or a file that this command needs;"
                " choose another name, or delete the file"
            )
        if _is_image_or_binary(output):
            raise UsageError(
                f"{output} is an image or other binary data, or a file that this command needs; choose another name"
            )


@contextmanager
def guard_output(output: Path, inputs: Iterable[Path], protected_paths: Iterable[Path]) -> Iterator[None]:
    """Check `output` before the block writes it, and then record that a later command may replace it."""
    check_outputs([output], inputs, protected_paths)
    yield
    with suppress(OSError):  # without a writable cache, an output in a dataset's directory is not replaced
        receipt = _get_receipt_path(output)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def _get_receipt_path(output: Path) -> Path:
    """Return the path of an empty cache file that exists if nmn wrote this version of `output`."""
    status = output.stat()
    return cache_folder() / "outputs" / key_of(output.resolve(), status.st_size, status.st_mtime_ns)


def _is_image_or_binary(path: Path) -> bool:
    if path.suffix.lower() == _BINARY_OUTPUT_SUFFIX:
        return False
    if (mimetypes.guess_type(path.resolve())[0] or "").startswith("image/"):
        return True
    try:
        with path.open("rb") as file:
            return b"\0" in file.read(_SNIFFED_BYTES)
    except OSError as error:
        raise UsageError(f"can't read {path}, so it is not replaced: {error.strerror}") from None
