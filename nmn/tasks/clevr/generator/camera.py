"""CLEVR's camera: a 35 mm lens on a 32 mm sensor, always aimed at the origin."""

import numpy as np

from ..scenes import Scene

BASE = np.array([7.48113, -6.50764, 5.34367])
JITTER = 0.5  # each way, on each axis
FOCAL = 35 / 32  # in image widths
_RELEASED_SIZE = (320, 480)


def axes(camera: np.ndarray) -> np.ndarray:
    """[3, 3]: the camera's right, up and forward directions."""
    forward = -camera / np.linalg.norm(camera)
    right = np.array([forward[1], -forward[0], 0]) / np.hypot(*forward[:2])
    return np.stack([right, np.cross(right, forward), forward])


def project(camera: np.ndarray, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[points, 3]: the column, row and depth of each."""
    right, up, depth = axes(camera) @ (points - camera).T
    scale = FOCAL * size[1] / depth
    return np.stack([size[1] / 2 + scale * right, size[0] / 2 - scale * up, depth], 1)


def rays(camera: np.ndarray, columns: np.ndarray, rows: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[3, rays]: unit directions through points of the image."""
    local = np.stack([columns - size[1] / 2, size[0] / 2 - rows, np.full_like(rows, FOCAL * size[1])])
    return axes(camera).T.astype(np.float32) @ (local / np.sqrt(np.einsum("ij,ij->j", local, local)))


def camera_of(scene: Scene) -> np.ndarray:
    """Where a scene was seen from. Released scenes don't say, so it is fitted to their objects' pixel coordinates."""
    if scene.camera is not None:
        return np.array(scene.camera)
    if len(scene.objects) < 2 or any(thing.pixel_coords is None for thing in scene.objects):
        return BASE
    points, seen = (np.array([getattr(t, name) for t in scene.objects]) for name in ("position", "pixel_coords"))

    def misfit(camera: np.ndarray) -> np.ndarray:
        return ((project(camera, points, _RELEASED_SIZE) - seen) * [1, 1, 100]).ravel()  # depths are exact

    camera = BASE
    for _ in range(4):  # Gauss-Newton
        error = misfit(camera)
        slopes = np.stack([(misfit(camera + step) - error) / 1e-4 for step in 1e-4 * np.eye(3)], 1)
        camera = camera - np.linalg.lstsq(slopes, error)[0]
    return camera if np.abs(misfit(camera)).max() < 3 else BASE


def boxes_of(scene: Scene, size: tuple[int, int] | None) -> np.ndarray | None:
    """[objects, 4]: left, top, right and bottom, from 0 to 1, in an image of that size or of the released one."""
    if not scene.objects or any(thing.position is None for thing in scene.objects):
        return None
    points, (height, width) = np.array([thing.position for thing in scene.objects]), size or _RELEASED_SIZE
    places = project(camera_of(scene), points, (height, width))
    reach = FOCAL * width * points[:, 2:] / places[:, 2:]  # an object's height is its radius
    return np.concatenate([places[:, :2] - reach, places[:, :2] + reach], 1) / ([width, height] * 2)
