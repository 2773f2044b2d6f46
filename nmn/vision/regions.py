"""Features of detected objects."""

from typing import Any, NamedTuple


class Regions(NamedTuple):
    """A batch of worlds that are each a set of things: arrays from a task, and tensors in a module."""

    features: Any  # [worlds, things, channels]
    boxes: Any  # [worlds, things, 4]: left, top, right and bottom, from 0 to 1
    present: Any  # [worlds, things]: false for padding
    names: list[list[str]] | None = None  # of each thing, where they are known

    @property
    def nbytes(self) -> int:
        """About how much memory it takes."""
        return self.features.nbytes

    def tobytes(self) -> bytes:
        """The features, for a fingerprint."""
        return self.features.tobytes()
