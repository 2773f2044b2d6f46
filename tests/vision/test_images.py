from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nmn import UsageError
from nmn.vision.images import read_image
from tests.own_data import write_drawing

RAMP = np.arange(256).reshape(16, 16)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("color", "background"), [("black", 255), ("white", 0), ("lightgray", 0), ("gray", 255)])
def test_a_drawing_contrasts_with_its_background(color, background, mode):
    write_drawing("drawing.png", color)
    Image.open("drawing.png").convert(mode).save("drawing.png")
    pixels = read_image(Path("drawing.png"))
    assert pixels[0, 0].tolist() == [background] * 3
    assert tuple(pixels[4, 4]) == Image.new("RGB", (1, 1), color).getpixel((0, 0))


def test_black_and_white_content_are_both_visible():
    Image.fromarray(np.array([[[0, 0, 0, 255], [255, 255, 255, 255], [0, 0, 0, 0]]], np.uint8)).save("drawing.png")
    assert read_image(Path("drawing.png"))[0, :, 0].tolist() == [0, 255, 128]


def test_opaque_rgba_is_unchanged():
    pixels = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    Image.fromarray(pixels).convert("RGBA").save("opaque.png")
    assert np.array_equal(read_image(Path("opaque.png")), pixels)


@pytest.mark.parametrize(
    ("name", "samples"),
    [
        ("a.pgm", (RAMP * 257).astype(np.uint16)),
        ("a.png", (RAMP * 257).astype(np.uint16)),
        ("a.tiff", (RAMP / 255).astype(np.float32)),
        ("a.tiff", RAMP.astype(np.float32)),
        ("a.tiff", RAMP.astype(np.int32)),
    ],
)
def test_deep_samples_with_a_known_range_are_scaled(name, samples):
    Image.fromarray(samples).save(name)
    assert np.array_equal(read_image(Path(name))[..., 0], RAMP)


@pytest.mark.parametrize(
    "samples",
    [
        (RAMP * 1000).astype(np.int32),
        (RAMP - 300).astype(np.int32),
        (RAMP / 100).astype(np.float32),
        np.where(RAMP, RAMP / 255, np.nan).astype(np.float32),
        RAMP.astype(np.uint16),
    ],
)
def test_deep_samples_with_an_unknown_range_are_refused(samples):
    Image.fromarray(samples).save("a.tiff")
    with pytest.raises(UsageError, match=r"a\.tiff has .* samples from .* 8-bit PNG"):
        read_image(Path("a.tiff"))
