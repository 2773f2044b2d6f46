"""The true scene of a SHAPES image, which its files don't hold."""

import functools

import numpy as np

from .generator import sprites
from .language import CELL, COLORS, SHAPES, SIDE

BOXES = np.array([(column, row, column + 1, row + 1) for row in range(SIDE) for column in range(SIDE)]) / SIDE


@functools.cache
def _known() -> np.ndarray:
    """[shapes, sizes, pixels], of length 1. The official shapes come in many sizes."""
    drawn = sprites(np.linspace(1.2, 3.6, 13).tolist()).reshape(len(SHAPES), -1, CELL * CELL)
    return drawn / np.linalg.norm(drawn, axis=2, keepdims=True)


def scenes_of(images: np.ndarray) -> np.ndarray:
    """From RGB bytes [n, 30, 30, 3] to [n, colours + shapes, 3, 3]: where each is. A shape is its nearest sprite's."""
    cells = images.reshape(-1, SIDE, CELL, SIDE, CELL, 3).swapaxes(2, 3).astype(np.float32)
    ink, known = cells.max(5).reshape(-1, SIDE, SIDE, CELL * CELL), _known()
    shapes = np.tensordot(ink, known, (3, 2)).max(4).argmax(3)
    kinds = np.stack([cells.sum((3, 4)).argmax(3), len(COLORS) + shapes], 1)
    return (kinds[:, None] == np.arange(len(COLORS + SHAPES))[:, None, None, None]).any(2) & ink.any(3)[:, None]
