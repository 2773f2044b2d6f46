"""Examples, held as columns."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..cache import key_of
from ..checksums import get_checksums, stat_file
from ..errors import UsageError
from ..syntax.column import Call, LayoutColumn
from ..syntax.layout import Layout
from ..syntax.vocabulary import distinct
from ..writing import to_json
from .world_hashing import hash_loaded_worlds

_COLUMNS = ("ids", "questions", "answers", "types", "details", "families")


@dataclass(frozen=True)
class Examples:
    """A split of a dataset, or a part of one. A column that the data lacks is None."""

    name: str
    ids: Sequence[str]
    questions: Sequence[str]
    world_ids: np.ndarray  # [examples]; examples with one number look at one world
    load_worlds: Callable[[np.ndarray], Any]  # from distinct world numbers to a batch of worlds
    answers: Sequence[Any] | None = None
    layouts: Sequence[Layout | None] | None = None  # gold
    types: Sequence[str] | None = None  # of question, for reports
    worlds_digest: str = ""  # changes when the worlds do; if empty, `digest` loads and hashes every world
    files: Sequence[Path] = ()  # that they were read from, which no output may replace
    load_picture: Callable[[int], np.ndarray | None] = lambda _: None  # a world as RGB bytes, [height, width, 3]
    synonyms: Mapping[str, str] = field(default_factory=dict)  # how gold layouts spell some words of the questions
    details: Sequence[Any] | None = None  # what else the task's own scorer needs to know of each
    families: Sequence[Hashable] | None = None  # the template that each question came from
    withheld: LayoutColumn | None = None  # gold layouts that training may look at for its log alone
    load_annotation: Callable[[int], Any] = lambda _: None  # what is known of a world, for objectives that teach seeing
    name_world: Callable[[int], Mapping[str, Any]] = lambda _: {}  # how the task's files refer to it
    hash_worlds: Callable[[], str] | None = None  # replaces `worlds_digest` where a complete digest is expensive
    annotation_files: Sequence[Path] = ()  # that `load_annotation` reads
    protected_paths: Sequence[Path] = ()  # the dataset's directory and the run's files, for `check_outputs`

    def __post_init__(self) -> None:
        if self.layouts is not None:
            object.__setattr__(self, "layouts", LayoutColumn.of(self.layouts))
        for name in (*_COLUMNS, "layouts", "world_ids"):
            if (column := getattr(self, name)) is not None and len(column) != len(self):
                raise UsageError(f"{self.name} has {len(self):,} questions, but {len(column):,} {name}")

    @property
    def gold(self) -> LayoutColumn | None:
        """The gold layouts, as the column in which they are held."""
        return None if self.layouts is None else LayoutColumn.of(self.layouts)

    def __len__(self) -> int:
        return len(self.questions)

    def identities(self) -> list[tuple[str, str]]:
        """What tells each example from those of other splits, whose ids may be the same."""
        return list(zip(self.ids, self.questions, strict=True))

    def take(self, indices: Iterable[int]) -> Examples:
        """The examples at `indices`."""
        places = np.array(indices if isinstance(indices, np.ndarray) else list(indices), dtype=np.int64)
        rows = places.tolist()
        taken: dict[str, Any] = {
            name: [column[row] for row in rows] for name in _COLUMNS if (column := getattr(self, name)) is not None
        }
        taken |= {
            "layouts": self.gold and self.gold.take(places),
            "withheld": self.withheld and self.withheld.take(places),
        }
        return replace(self, world_ids=self.world_ids[places], **taken)

    def distinct_worlds(self) -> tuple[Any, np.ndarray]:
        """Load each world once. Gives them, and the row of each example's."""
        numbers, rows = np.unique(self.world_ids, return_inverse=True)
        return self.load_worlds(numbers), rows

    def in_parts(self, size: int) -> Iterator[Examples]:
        """The examples in order, `size` at a time."""
        return (self.take(np.arange(start, min(start + size, len(self)))) for start in range(0, len(self), size))

    def digest(self) -> str:
        """A fingerprint of what can be learned from these examples, to notice changed data."""
        return self._digest

    def matches_digest(self, stored_digest: str) -> bool:
        """Return whether `stored_digest` is of these examples. Release 0.1 hashed only `worlds_digest`."""
        return stored_digest == self._digest or stored_digest == self._hash_columns(self.worlds_digest)

    @cached_property
    def _digest(self) -> str:
        worlds_digest = self.hash_worlds() if self.hash_worlds else self.worlds_digest
        worlds_digest = worlds_digest or hash_loaded_worlds(self.load_worlds, self.world_ids)
        files = [*self.annotation_files, *([] if worlds_digest else filter(Path.is_file, map(Path, self.files)))]
        extras: list[list[int]] = []
        if files:
            extras.append(get_checksums([stat_file(path) for path in files], files[0].parent))
        if self.families is not None:
            extras.append(distinct(self.families)[1].tolist())
        digest = self._hash_columns(worlds_digest)
        return key_of(digest, extras) if extras else digest

    def _hash_columns(self, worlds_digest: str) -> str:
        columns = [list(self.questions), list(self.answers or []), self.world_ids.tolist(), worlds_digest]
        found = hashlib.sha256(to_json(columns).encode())
        if gold := self.gold:
            calls: list[Call] = sorted(gold.calls[token] for token in gold.used())
            found.update(to_json(calls).encode() + gold.starts.tobytes())
            found.update(gold.numbered({call: number for number, call in enumerate(calls)}).tobytes())
        return found.hexdigest()[:16]
