"""Reading image files."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..errors import UsageError
from .extraction import DECODING

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
BLACK, WHITE, GRAY = (0, 0, 0), (255, 255, 255), (128, 128, 128)
_MIN_CONTRAST = 64  # in at least one channel, for a pixel to be visible against a background
_MOST_PIXELS = 89_000_000  # where Pillow starts to warn


def walk_images(folder: Path, below: bool = False) -> list[Path]:
    """The images in a folder, and `below` it if asked."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; check the path")
    suffixes = tuple(suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS)
    walk = os.walk(folder, followlinks=True)
    return [
        Path(parent, name)
        for parent, _, names in (walk if below else [next(walk)])
        for name in names
        if name.lower().endswith(suffixes) and not name.startswith(".")
    ]


def image_files(folder: Path, below: bool = False) -> list[Path]:
    """The same in order of name, with 2.png before 10.png."""
    return sorted(walk_images(folder, below), key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def read_image(
    path: Path,
    size: Sequence[int] | None = None,
    resample: Image.Resampling = Image.Resampling.BOX,
    *,
    background: tuple[int, int, int] | None = None,
    decoding: int = DECODING,
) -> np.ndarray:
    """An image file as upright RGB bytes, [height, width, 3], resized to `size` if given.

    Transparent pixels get the color `background`, by default one that contrasts with the content. `decoding` is the
    version of these rules: version 1 uses a black background, and clips 32-bit samples to 0-255.
    """
    try:
        with _open_image(path) as file:
            image = _to_8_bits(ImageOps.exif_transpose(file), path, file.format, decoding)
    except Image.DecompressionBombError:
        raise UsageError(f"the image {path} has more than the limit of {_MOST_PIXELS:,} pixels; shrink it") from None
    except (OSError, SyntaxError, ValueError, TypeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"can't read the image {path}: {reason}; give a whole PNG or JPEG file") from None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        color = background or (BLACK if decoding == 1 else _choose_background(image))
        image = Image.alpha_composite(Image.new("RGBA", image.size, color), image)
    image = image.convert("RGB")
    return np.array(image.resize((size[1], size[0]), resample) if size else image)


def depends_on_decoding(path: Path) -> bool:
    """Whether decoding version 1 and the current version give different pixels for an image file."""
    with suppress(OSError, Image.DecompressionBombError), _open_image(path) as file:  # read_image reports these
        if not file.has_transparency_data and not file.mode.startswith(("I", "F")):
            return False
    return not np.array_equal(read_image(path, decoding=1), read_image(path))


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    with Image.open(path, formats=_FORMATS) as file:
        if file.width * file.height > _MOST_PIXELS:
            raise Image.DecompressionBombError
        yield file


def _to_8_bits(image: Image.Image, path: Path, file_format: str | None, decoding: int) -> Image.Image:
    """Convert 16-bit, 32-bit and floating-point grayscale. Raises if the range is unknown or the result is blank."""
    if not image.mode.startswith(("I", "F")):
        return image
    samples = np.array(image)
    low, high = samples.min(), samples.max()
    error = UsageError(
        f"the image {path} has {samples.dtype.name} samples from {low:g} to {high:g}, which can't be mapped to 0-255"
        " without guessing or losing the content; rescale it and save it as an 8-bit PNG"
    )
    if image.mode.startswith("I;16"):
        converted = samples >> 8
    elif decoding == 1:
        converted = np.array(image.convert("L"))
    elif image.mode == "I" and file_format == "PPM":  # Pillow scales a 16-bit PGM to 0-65535 by its maxval
        converted = samples >> 8
    elif image.mode == "F" and 0 <= low <= high <= 1:
        converted = np.round(samples * 255)
    elif 0 <= low <= high <= 255 and np.array_equal(samples, np.round(samples)):
        converted = samples
    else:
        raise error
    if low != high and converted.min() == converted.max():
        raise error
    return Image.fromarray(converted.astype(np.uint8))


def _choose_background(image: Image.Image) -> tuple[int, int, int]:
    """The first of white, black and gray that hides the least of the content of an RGBA image."""
    alpha = np.array(image.getchannel("A"))  # [height, width]
    if alpha.min() == 255:
        return WHITE
    colors = np.array(image.convert("RGB"))  # [height, width, 3]
    darkest, lightest = colors.min(2), colors.max(2)

    def measure_hidden_content(color: tuple[int, int, int]) -> int:
        is_hidden = (darkest >= max(color[0] - _MIN_CONTRAST, 0)) & (lightest <= min(color[0] + _MIN_CONTRAST, 255))
        return int(alpha[is_hidden].sum())

    return min((WHITE, BLACK, GRAY), key=measure_hidden_content)
