"""A ray tracer for CLEVR scenes: soft shadows from four lamps, matte rubber, and metal with one reflection."""

from collections.abc import Sequence

import numpy as np

from ..scenes import Thing
from .camera import rays
from .solids import GROUND, Solids, dot, unit

_PAINTS = {
    "gray": (87, 87, 87),
    "red": (173, 35, 35),
    "blue": (42, 75, 215),
    "green": (29, 105, 20),
    "brown": (129, 74, 25),
    "purple": (129, 38, 192),
    "cyan": (41, 208, 208),
    "yellow": (255, 238, 51),
}
# The key, back and fill lamps, which each image moves by up to 1 on each axis, and a distant one. All face the origin.
_LAMPS = np.array([[6.45, -2.91, 4.26], [-1.17, 2.65, 5.82], [-4.67, -4.01, 3.01], [23.3, -13.3, 51.6]])
_LAMP_WIDTHS = (0.6, 1.2, 0.6, 30.0)
# Linear RGB off the ground at the origin. These and the materials are set to match released images.
_LAMP_COLORS = np.array([[0.039, 0.036, 0.031], [0.055, 0.056, 0.056], [0.009, 0.01, 0.013], [0.04, 0.04, 0.04]], "f")
_AMBIENT, _SKY, _BOUNCE = 0.1, 0.02, 0.045
_RUBBER, _RUBBER_SHEEN = 1.35, 0.026
_METAL, _METAL_DIFFUSE, _HAZE, _GLINT = 0.63, 0.12, 2.4, 25.0
_ROUGHNESS = 0.012
_HORIZON = 60.0
_SUBPIXELS = np.array([[-0.37, -0.12], [0.12, -0.37], [0.37, 0.12], [-0.12, 0.37]], np.float32)
_GAMMA = np.linspace(0, 1, 4096) ** (1 / 2.4) * 1.055 - 0.055
_TO_BYTES = (255 * np.maximum(_GAMMA, 0)).round().astype(np.uint8)


def object_mask(things: Sequence[Thing], camera: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[height, width] bytes: 0 on the ground, and n + 1 on object n."""
    rows, columns = np.indices(size, np.float32).reshape(2, -1) + 0.5
    hit = Solids(things).trace(camera.astype(np.float32)[:, None], rays(camera, columns, rows, size))[1]
    return (hit + 1).astype(np.uint8).reshape(size)


def render(
    things: Sequence[Thing], camera: np.ndarray, size: tuple[int, int], rng: np.random.Generator | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The image as RGB bytes, and its object mask. With `rng`, the lamps move as they do in CLEVR."""
    tracer = _Tracer(things, rng)
    eye = camera.astype(np.float32)[:, None]
    rows, columns = np.indices(size, np.float32).reshape(2, -1) + 0.5
    directions = rays(camera, columns, rows, size)
    points, hit = tracer.first_points(eye, directions)
    lit = tracer.visibility(points.reshape(3, *size), hit.reshape(size))
    colors = tracer.shade(points, directions, hit, lit)

    # Only outlines get more rays, and those keep their pixel's shadows.
    ids = np.pad(hit.reshape(size), 1, "edge")
    around = (ids[:-2, 1:-1], ids[2:, 1:-1], ids[1:-1, :-2], ids[1:-1, 2:])
    edges = np.flatnonzero(np.any([neighbour != ids[1:-1, 1:-1] for neighbour in around], 0))
    directions = rays(
        camera, (columns[edges] + _SUBPIXELS[:, :1]).ravel(), (rows[edges] + _SUBPIXELS[:, 1:]).ravel(), size
    )
    fine_points, fine_hit = tracer.first_points(eye, directions)
    fine = tracer.shade(fine_points, directions, fine_hit, np.tile(lit[:, edges], len(_SUBPIXELS)))
    colors[:, edges] = fine.clip(0, 1).reshape(3, len(_SUBPIXELS), -1).mean(1)
    image = _TO_BYTES.take((colors.clip(0, 1) * (len(_TO_BYTES) - 1)).astype(np.int16).T)
    return image.reshape(*size, 3), (hit + 1).astype(np.uint8).reshape(size)


class _Tracer:
    def __init__(self, things: Sequence[Thing], rng: np.random.Generator | None) -> None:
        self.solids = Solids(things)
        self.paints = np.array([_PAINTS[thing.color] for thing in things], np.float32).reshape(-1, 3).T / 255
        self.is_metal = np.array([thing.material == "metal" for thing in things], dtype=bool)
        moves = np.zeros_like(_LAMPS) if rng is None else rng.uniform(-1, 1, _LAMPS.shape) * [[1], [1], [1], [0]]
        self.lamps = (_LAMPS + moves).astype(np.float32)
        self.facing = (_LAMPS / np.linalg.norm(_LAMPS, axis=1, keepdims=True)).astype(np.float32)
        self.power = ((_LAMPS**2).sum(1) / self.facing[:, 2]).astype(np.float32)[:, None]

    def first_points(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each ray first meets an object, the ground or the horizon, and the object's number or GROUND."""
        distance, hit = self.solids.trace(origins, directions)
        to_ground = origins[2] / np.maximum(-directions[2], 1e-6)
        return origins + directions * np.minimum(np.minimum(distance, to_ground), _HORIZON), hit

    def visibility(self, points: np.ndarray, hit: np.ndarray) -> np.ndarray:
        """[lamps, pixels]: how much of each lamp the point sees.

        Each pixel tries one of 16 spots on each lamp, and takes the mean over its 4x4 neighbours, which try the others.
        """
        row, column = np.indices(hit.shape) % 4
        spots = np.stack([row, column, (row + 2 * column + row // 2) % 4]).reshape(3, -1).astype(np.float32) / 3 - 0.5
        flat = points.reshape(3, -1)
        targets = (lamp[:, None] + width * spots for lamp, width in zip(self.lamps, _LAMP_WIDTHS, strict=True))
        clear = np.stack([self.solids.trace(flat, unit(target - flat))[1] == GROUND for target in targets])
        # Ground and objects are averaged apart, or each object would light a halo in its shadow.
        tried = np.concatenate([clear.reshape(-1, *hit.shape), np.ones((1, *hit.shape), dtype=bool)])
        on_ground = hit == GROUND
        sums = np.where(on_ground, _window_sums(tried & on_ground), _window_sums(tried & ~on_ground))
        return (sums[:-1] / sums[-1].astype(np.float32)).reshape(len(clear), -1)

    def light(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[lamps, rays]: the strength of each lamp at each point before shadows, and one over its distance."""
        squares = (self.lamps**2).sum(1)[:, None] - 2 * self.lamps @ points + dot(points, points)
        inverse = 1 / np.sqrt(squares)
        ahead = np.maximum((self.facing * self.lamps).sum(1)[:, None] - self.facing @ points, 0)
        return self.power * ahead * inverse / squares, inverse

    def shade(self, points: np.ndarray, directions: np.ndarray, hit: np.ndarray, lit: np.ndarray | None) -> np.ndarray:
        """[3, rays] of linear RGB. Reflections come with no `lit`: they have no shadows, and reflect nothing more."""
        strength, inverse = self.light(points)
        strength = strength if lit is None else strength * lit
        colors = _LAMP_COLORS.T @ (strength * inverse * self.lamps[:, 2:]) + _AMBIENT
        if lit is None:
            colors[:, (hit == GROUND) & (points[2] > 0.01)] = _SKY
        on = np.flatnonzero(hit != GROUND)
        if not len(on):
            return colors
        points, directions, strength, inverse = (x.take(on, 1) for x in (points, directions, strength, inverse))
        normals, paints, is_metal = (
            self.solids.normals(points, hit[on]),
            self.paints.take(hit[on], 1),
            self.is_metal[hit[on]],
        )
        slant = np.maximum(self.lamps @ normals - dot(points, normals), 0) * inverse
        bounce = _BOUNCE * (1 - normals[2])  # off the ground
        diffuse = _LAMP_COLORS.T @ (strength * slant) + bounce + _AMBIENT * (1 + normals[2]) / 2
        colors[:, on] = diffuse * np.where(is_metal, _METAL_DIFFUSE * paints, _RUBBER * paints + _RUBBER_SHEEN)

        metal = np.flatnonzero(is_metal)
        if lit is None:
            colors[:, on[metal]] += 0.5 * _METAL * (paints * diffuse)[:, metal]
        elif len(metal):
            points, directions, normals, strength, inverse = (
                x.take(metal, 1) for x in (points, directions, normals, strength, inverse)
            )
            mirrored = directions - 2 * dot(directions, normals) * normals
            astray = 1 - (self.lamps @ mirrored - dot(points, mirrored)) * inverse  # from pointing at each lamp
            lobes = _GLINT / (1 + astray / _ROUGHNESS) ** 2 + _HAZE / (1 + 6 * astray) ** 2
            far, far_hit = self.first_points(points + 0.02 * normals, mirrored)
            seen = _METAL * self.shade(far, mirrored, far_hit, None) + _LAMP_COLORS.T @ (strength * lobes)
            colors[:, on[metal]] += (paints[:, metal] + 0.02) * seen
        return colors


def _window_sums(maps: np.ndarray) -> np.ndarray:
    """Sums over 4x4 windows of [n, height, width] flags."""
    padded = np.pad(maps.view(np.uint8), ((0, 0), (1, 2), (1, 2)))
    for _ in range(2):
        pairs = padded[:, 1:] + padded[:, :-1]
        padded = (pairs[:, 2:] + pairs[:, :-2]).swapaxes(1, 2)
    return padded
