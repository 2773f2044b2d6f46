"""Random scenes, by the official rules of placement."""

import math

import numpy as np

from ..functions import ATTRIBUTES
from ..scenes import DIRECTIONS, Scene, Thing, relationships
from . import camera as lens
from .render import object_mask

RADII = {"large": 0.7, "small": 0.35}
_EXTENT = 3.0
_GAP = 0.25  # between any two objects
LEAST_OFFSET = 0.4  # along both the left-right and the front-behind axis, so that no relation is in doubt
_TRIES = 50
_PALETTES = (("gray", "blue", "brown", "yellow"), ("red", "green", "purple", "cyan"))  # of cubes, in A and in B
_PROOF_SIZE, _LEAST_PIXELS = (64, 96), 8  # 200 pixels at 320x480


def make_scene(rng: np.random.Generator, count: int, size: tuple[int, int], condition: str = "") -> Scene:
    """A scene of `count` objects, each of them visible. `size` only scales the pixel coordinates.

    Under CoGenT's `condition` A or B, cubes and cylinders each keep to half of the colors.
    """
    while True:
        camera = lens.BASE + rng.uniform(-lens.JITTER, lens.JITTER, 3)
        things = _place(rng, count, condition)
        if (
            things
            and np.bincount(object_mask(things, camera, _PROOF_SIZE).ravel(), None, count + 1).min() >= _LEAST_PIXELS
        ):
            break
    positions = [thing.position for thing in things if thing.position]
    for thing, (column, row, depth) in zip(
        things, lens.project(camera, np.array(positions), size).tolist(), strict=True
    ):
        thing.pixel_coords = round(column), round(row), depth
    x, y, z = camera.tolist()
    return Scene(things, directions=DIRECTIONS, relationships=relationships(positions, None), camera=(x, y, z))


def _place(rng: np.random.Generator, count: int, condition: str) -> list[Thing]:
    """Objects that keep their distances, or none if one found no place."""
    things: list[Thing] = []
    taken: list[tuple[float, float, float]] = []
    (behind_x, behind_y, _), (right_x, right_y, _) = DIRECTIONS["behind"], DIRECTIONS["right"]
    for picks in rng.random((count, len(ATTRIBUTES) + 1)).tolist():
        size, color, material, shape = (
            own[int(p * len(own))] for own, p in zip(ATTRIBUTES.values(), picks, strict=False)
        )
        if condition and shape != "sphere":
            color = _PALETTES[(shape == "cube") != (condition == "A")][int(picks[1] * 4)]
        radius = RADII[size]
        for x, y in rng.uniform(-_EXTENT, _EXTENT, (_TRIES, 2)).tolist():
            offsets = ((x - other_x, y - other_y, radius + other) for other_x, other_y, other in taken)
            if all(
                math.hypot(dx, dy) - radii >= _GAP
                and min(abs(dx * behind_x + dy * behind_y), abs(dx * right_x + dy * right_y)) >= LEAST_OFFSET
                for dx, dy, radii in offsets
            ):
                break
        else:
            return []
        taken.append((x, y, radius))
        things.append(Thing(size, color, material, shape, taken[-1], 360 * picks[-1]))
    return things
