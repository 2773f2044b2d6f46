"""Rays against spheres, cubes and cylinders that stand on the ground. Vectors are [3, rays], in float32."""

from collections.abc import Sequence

import numpy as np

from ..scenes import Thing

GROUND = -1
_NEAR = 1e-3  # so that a ray doesn't hit the surface that it leaves
_BEVEL = 0.1  # of the radius; edges are shaded as if rounded
_REACH = {"sphere": 1.0, "cylinder": 2**0.5, "cube": 3**0.5}  # of the bounding sphere, in radii


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[rays]: the dot product of each pair."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each vector at length 1."""
    return vectors / np.sqrt(dot(vectors, vectors) + 1e-12)


class Solids:
    """The objects of a scene. Each one's radius is the height of its centre."""

    def __init__(self, things: Sequence[Thing]) -> None:
        self.shapes = [thing.shape for thing in things]
        self.centres = np.array([thing.position for thing in things], dtype=np.float32).reshape(-1, 3)
        self.radii = self.centres[:, 2]
        self.reach = self.radii * np.array([_REACH[shape] for shape in self.shapes], dtype=np.float32)
        # The files hold rotations from 0 to 360, but Blender took them as radians.
        turns = [(np.cos(thing.rotation), np.sin(thing.rotation)) for thing in things]
        self.frames = np.array([[[c, s, 0], [-s, c, 0], [0, 0, 1]] for c, s in turns], dtype=np.float32)

    def trace(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distance to the first object on each ray, or infinity, and its number, or GROUND.

        `origins` is [3, rays], or [3, 1] if all rays start at one point.
        """
        nearest = np.full(directions.shape[1], np.inf, dtype=np.float32)
        hit = np.full(directions.shape[1], GROUND, dtype=np.int8)
        along = self.centres @ directions - dot(origins, directions)  # [objects, rays]
        outside = (
            ((self.centres**2).sum(1) - self.reach**2)[:, None] - 2 * self.centres @ origins + dot(origins, origins)
        )
        for number, close in enumerate((outside < 0) | (along * np.abs(along) > outside)):
            chosen = np.flatnonzero(close)
            if not len(chosen):
                continue
            starts = origins if origins.shape[1] == 1 else origins.take(chosen, 1)
            frame = self.frames[number] / self.radii[number]
            local = frame @ (starts - self.centres[number, :, None]), frame @ directions.take(chosen, 1)
            enter, leave = _span(self.shapes[number], *local)
            wins = (enter < leave) & (enter > _NEAR) & (enter < nearest[chosen])
            nearest[chosen[wins]], hit[chosen[wins]] = enter[wins], number
        return nearest, hit

    def normals(self, points: np.ndarray, hit: np.ndarray) -> np.ndarray:
        """The outward direction at points on the objects `hit`."""
        (cos, sin), shapes = self.frames[:, 0, :2].T.take(hit, 1), np.array(self.shapes)
        x, y, z = offsets = (points - self.centres.T.take(hit, 1)) / self.radii.take(hit)

        def beyond(value: np.ndarray) -> np.ndarray:
            return value - value.clip(_BEVEL - 1, 1 - _BEVEL)

        first, second, radial = beyond(cos * x + sin * y), beyond(cos * y - sin * x), np.hypot(x, y) + 1e-6
        cube = np.stack([cos * first - sin * second, sin * first + cos * second, beyond(z)])
        cylinder = np.stack([x * (side := beyond(radial) / radial), y * side, cube[2]])
        rounded = np.where((shapes == "cylinder").take(hit), cylinder, offsets)
        return unit(np.where((shapes == "cube").take(hit), cube, rounded))


@np.errstate(divide="ignore", invalid="ignore")
def _span(shape: str, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each ray enters and leaves a solid of radius 1: a ball in the first few axes, and a slab in each other."""
    curved = {"cube": 0, "cylinder": 2, "sphere": 3}[shape]
    middle, half = -origins[curved:] / directions[curved:], 1 / np.abs(directions[curved:])
    enter, leave = (middle - half).max(0, initial=-np.inf), (middle + half).min(0, initial=np.inf)
    if not curved:
        return enter, leave
    start, step = origins[:curved], directions[:curved]
    speed, closing = (step * step).sum(0), (start * step).sum(0)
    half = np.sqrt(closing * closing - speed * ((start * start).sum(0) - 1))  # NaN for a miss
    return np.maximum(enter, (-closing - half) / speed), np.minimum(leave, (half - closing) / speed)
