"""CLEVR's scene files, as tables in which a set of objects is the bits of one integer."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from ...cache import Arrays, cached_arrays, pack_texts, unpack_texts
from ...errors import UsageError, unknown_name
from ...files import read_records
from .functions import ATTRIBUTES, RELATIONS, VALUES

MAX_OBJECTS = 63
_MARGIN = 0.2  # how far to one side an object must be to count as there
DIRECTIONS = {
    "behind": (-0.754490, 0.656311, 0.0),
    "front": (0.754490, -0.656311, 0.0),
    "left": (-0.656311, -0.754490, 0.0),
    "right": (0.656311, 0.754490, 0.0),
    "above": (0.0, 0.0, 1.0),
    "below": (0.0, 0.0, -1.0),
}
Vector = tuple[float, float, float]


class Thing(msgspec.Struct, gc=False):
    """An object of a scene, as the files have it."""

    size: str
    color: str
    material: str
    shape: str
    position: Vector | None = msgspec.field(name="3d_coords", default=None)
    rotation: float = 0.0
    pixel_coords: Vector | None = None


class Scene(msgspec.Struct, gc=False, omit_defaults=True):
    """A scene, as the files have it. Only ours have a camera."""

    objects: list[Thing]
    split: str | None = None
    image_index: int = -1
    image_filename: str = ""
    directions: dict[str, Vector] | None = None
    relationships: dict[str, list[list[int]]] | None = None
    camera: Vector | None = None


@dataclass(frozen=True)
class Scenes:
    """A batch of scenes: `rows` of tables that are shared and never copied."""

    values: np.ndarray  # [scenes, objects, attributes]: indices into VALUES, padded with -1
    having: np.ndarray  # [scenes, values]: the set of objects with each value
    related: np.ndarray  # [scenes, objects, relations]: the set of objects in each direction from each
    rows: np.ndarray = field(repr=False)

    def take(self, rows: np.ndarray) -> Scenes:
        """Some of these scenes."""
        return Scenes(self.values, self.having, self.related, self.rows.take(rows))

    def digest(self) -> str:
        """A fingerprint of these scenes."""
        return hashlib.sha256(self.values[self.rows].tobytes() + self.related[self.rows].tobytes()).hexdigest()

    def describe(self) -> list[str]:
        """The objects of the first scene, numbered."""
        things = [row for row in self.values[self.rows[0]].tolist() if row[0] >= 0]
        return [f"{number}: {' '.join(VALUES[n] for n in row)}" for number, row in enumerate(things)]

    def __len__(self) -> int:
        return len(self.rows)


def read_scenes(path: Path) -> tuple[Scenes, list[str], list[int]]:
    """The scenes of a file, with their image names and indices."""
    arrays = cached_arrays(path, _read)
    scenes = Scenes(arrays["values"], arrays["having"], arrays["related"], np.arange(len(arrays["values"])))
    return scenes, unpack_texts(arrays["names"]), arrays["indices"].tolist()


def read_scene_records(path: Path) -> list[Scene]:
    """The scenes of a file that holds many, or just one. Their objects are checked."""
    scenes = read_records(path, "scenes", Scene, lone_key="objects")
    for number, scene in enumerate(scenes):
        place = f"{path}, scene {scene.image_filename or number}"
        count = len(scene.objects)
        if count > MAX_OBJECTS:
            raise UsageError(f"{place} has more than the limit of {MAX_OBJECTS} objects")
        for attribute, values in ATTRIBUTES.items():
            for value in {getattr(thing, attribute) for thing in scene.objects}.difference(values):
                raise UsageError(f"{place}: {unknown_name(attribute, value, values)}")
        if scene.relationships is None:
            if any(thing.position is None for thing in scene.objects):
                raise UsageError(f"{place} needs relationships, or 3d_coords for each object")
            scene.relationships = relationships([t.position for t in scene.objects if t.position], scene.directions)
        for relation in RELATIONS:
            lists = scene.relationships.get(relation, ())
            if len(lists) != count or not all(0 <= other < count for others in lists for other in others):
                raise UsageError(f"{place}: relationships['{relation}'] must list other objects for each of {count}")
    return scenes


def relationships(positions: Sequence[Vector], directions: Mapping[str, Vector] | None) -> dict[str, list[list[int]]]:
    """For each relation and object, the others that lie that way from it."""
    along = {r: np.reshape(positions, (-1, 3)) @ (directions or {}).get(r, DIRECTIONS[r]) for r in RELATIONS}
    return {r: [np.flatnonzero(far - own > _MARGIN).tolist() for own in far] for r, far in along.items()}


def to_tables(scenes: Sequence[Scene]) -> Scenes:
    """Scenes whose relationships are known, as a batch."""
    counts = np.array([len(scene.objects) for scene in scenes])
    present = np.arange(counts.max(initial=1)) < counts[:, None]
    numbers = {value: number for number, value in enumerate(VALUES)}
    values = np.full((*present.shape, len(ATTRIBUTES)), -1, dtype=np.int8)
    related = np.zeros((*present.shape, len(RELATIONS)), dtype=np.int64)
    for column, attribute in enumerate(ATTRIBUTES):
        values[present, column] = [numbers[getattr(thing, attribute)] for scene in scenes for thing in scene.objects]
    for column, relation in enumerate(RELATIONS):
        lists = (others for scene in scenes for others in (scene.relationships or {})[relation])
        related[present, column] = [sum({1 << other for other in others}) for others in lists]
    bits = 1 << np.arange(present.shape[1], dtype=np.int64)
    having = np.stack([(values == number).any(2) @ bits for number in range(len(VALUES))], 1)
    return Scenes(values, having, related, np.arange(len(scenes)))


def _read(path: Path) -> Arrays:
    records = read_scene_records(path)
    scenes = to_tables(records)
    names, indices = pack_texts(s.image_filename for s in records), np.array([s.image_index for s in records])
    return {
        "values": scenes.values,
        "having": scenes.having,
        "related": scenes.related,
        "names": names,
        "indices": indices,
    }
