"""Dividing a table that has no split column into train and val, such that appending rows moves no existing row.

A row's side depends on a hash of its name and on earlier rows only. A run also stores the side of each row, so that
reordering the table doesn't change what it is scored on.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from ..cache import key_of
from ..spreadsheets import Rows

Row = dict[str, str]
# Images with one stem share a side, as in left/1.jpg and right/1.jpg. A stem that is in more directories than this,
# as in case7/photo.jpg, doesn't identify an image.
_MAX_DIRECTORIES_PER_STEM = 3


class UnrecordedRun(NamedTuple):
    """A run of release 0.1, which stored no assignments. They are recovered from the table."""

    data: Path | None
    train_count: int | None  # None if the table must be unchanged, as for resuming
    data_digest: str


class AutoSplit:
    """Assigns rows to train or val. `world_column` is "image", "table", or None if all rows share one world.

    `matches_digest(path, rows, digest)` tells whether `rows` are the training data of an UnrecordedRun.
    """

    def __init__(
        self,
        world_column: str | None,
        val_share: float,
        matches_digest: Callable[[Path, Rows, str], bool] | None = None,
    ) -> None:
        self.world_column, self.val_share, self._matches_digest = world_column, val_share, matches_digest
        self.stored_assignments: dict[int, bool] = {}  # of a run: whether a row is in val, by its key
        self.unrecorded_run: UnrecordedRun | None = None
        self._last_rows: list[Row] = []
        self._last_is_val: list[bool] = []

    def assign_rows(self, path: Path, rows: Rows) -> list[bool]:
        """Return whether each row is in val."""
        records = list(rows.values())
        is_val = [fraction <= self.val_share for fraction in self._compute_fractions(records)]
        assignments = self.stored_assignments
        if self.unrecorded_run:
            assignments = self._recover_assignments(self.unrecorded_run, path, rows, is_val)
        if assignments:
            is_val = [assignments.get(self._get_row_key(row), side) for row, side in zip(records, is_val, strict=True)]
        self._last_rows, self._last_is_val = records, is_val
        return is_val

    def get_assignments(self) -> dict[int, bool]:
        """Return the assignments of the last table that was divided, for a run to store."""
        return self._key_assignments(self._last_rows, self._last_is_val)

    def _key_assignments(self, records: Sequence[Row], is_val: Sequence[bool]) -> dict[int, bool]:
        return dict(zip(map(self._get_row_key, records), is_val, strict=False))  # `is_val` may cover a prefix

    def _get_row_key(self, row: Row) -> int:
        if self.world_column == "image":
            return int(key_of(normalize_image_name(row["image"])), 16)
        return int(key_of(row[self.world_column] if self.world_column else "", row["question"]), 16)

    def _compute_fractions(self, records: list[Row]) -> list[float]:
        """Return a number in [0, 1) for each row. Rows that must share a side get the same number."""
        if self.world_column != "image":
            # The first table may remain the only one, so its questions are divided. Other tables stay whole.
            column = self.world_column or "question"
            units = [row["question"] if row[column] == records[0][column] else row[column] for row in records]
            return [_hash_to_fraction(unit) for unit in units]
        ranks: dict[str, dict[tuple[str, ...], int]] = defaultdict(dict)  # by stem, then by directories
        fractions = {}
        for name in dict.fromkeys(row["image"] for row in records):
            stem, directories = _parse_image_name(name)
            rank = ranks[stem].setdefault(directories, len(ranks[stem]))
            fractions[name] = _hash_to_fraction(stem, *(directories if rank >= _MAX_DIRECTORIES_PER_STEM else ()))
        return [fractions[row["image"]] for row in records]

    def _recover_assignments(self, run: UnrecordedRun, path: Path, rows: Rows, default: list[bool]) -> dict[int, bool]:
        """Find the prefix of `rows` that `run` was trained on, and return the assignments that release 0.1 gave it."""
        records = list(rows.values())
        rule = _Release01Rule(records, self.world_column, self.val_share)
        if run.train_count is None:
            return self._key_assignments(records, rule.assign_prefix(len(records)))
        candidates = {}  # by training rows, of which the longest prefix is kept
        for length in rule.find_prefix_lengths(run.train_count):
            is_val = rule.assign_prefix(length)
            candidates[tuple(line for line, side in zip(rows, is_val, strict=False) if not side)] = is_val
        if len(candidates) > 1 and self._matches_digest:
            for lines, is_val in candidates.items():
                if self._matches_digest(path, {line: rows[line] for line in lines}, run.data_digest):
                    return self._key_assignments(records, is_val)
        possible = list(candidates.values())
        if not possible and run.data and run.data.resolve() in (path.resolve(), path.resolve().parent):
            possible = [rule.assign_prefix(len(records)), default]  # rows were edited or removed
        # If several are possible, val keeps only the rows that none of them trains on.
        length = max(map(len, possible), default=0)
        is_val = [all(sides[index] for sides in possible if index < len(sides)) for index in range(length)]
        return self._key_assignments(records, is_val)


class _Release01Rule:
    """Release 0.1 rehashed a row when a later row had its image's stem in another directory, or a second table."""

    def __init__(self, records: list[Row], world_column: str | None, val_share: float) -> None:
        self.val_share = val_share
        groups: list[str]
        variants: Sequence[object]
        if world_column == "image":
            names = [_parse_image_name(row["image"]) for row in records]
            groups, variants = [stem for stem, _ in names], names
            self.initial = [_hash_to_fraction(stem) for stem in groups]
            self.rehashed = [_hash_to_fraction(stem, *directories) for stem, directories in names]
        else:
            groups, variants = [""] * len(records), [row[world_column] if world_column else "" for row in records]
            self.initial = [_hash_to_fraction(row["question"]) for row in records]
            self.rehashed = [_hash_to_fraction(variant) for variant in variants]
        first_variants: dict[str, object] = {}
        triggers: dict[str, int] = {}
        for index, (group, variant) in enumerate(zip(groups, variants, strict=True)):
            if first_variants.setdefault(group, variant) != variant:
                triggers.setdefault(group, index)
        self.triggers = [triggers.get(group, len(records)) for group in groups]  # the row that rehashes each row

    def assign_prefix(self, length: int) -> list[bool]:
        """Return whether each row was in val when the table had `length` rows."""
        fractions = [self._get_fraction(index, length) for index in range(length)]
        threshold = self._get_threshold(sorted(set(fractions)))
        return [fraction <= threshold for fraction in fractions]

    def find_prefix_lengths(self, train_count: int) -> list[int]:
        """Return each table length that gave `train_count` training rows, in one pass."""
        counts, pending, lengths = Counter[float](), defaultdict[int, list[int]](list), []
        above_count = 0  # of rows with a fraction above `val_share`
        for index, trigger in enumerate(self.triggers):
            changes = [(self._get_fraction(index, index + 1), 1)]
            for earlier in pending.pop(index, ()):
                changes += [(self.initial[earlier], -1), (self.rehashed[earlier], 1)]
            if trigger > index:
                pending[trigger].append(index)
            for fraction, change in changes:
                counts[fraction] += change
                above_count += change * (fraction > self.val_share)
                if not counts[fraction]:
                    del counts[fraction]
            count = above_count
            if count in (0, index + 1):  # the threshold moves, which happens only with few distinct fractions
                threshold = self._get_threshold(sorted(counts))
                count = sum(size for fraction, size in counts.items() if fraction > threshold)
            if count == train_count and len(counts) > 1:
                lengths.append(index + 1)
        return lengths

    def _get_fraction(self, index: int, length: int) -> float:
        return self.rehashed[index] if self.triggers[index] < length else self.initial[index]

    def _get_threshold(self, ordered: list[float]) -> float:
        """It was clamped so that neither side was empty."""
        return min(max(self.val_share, ordered[0]), ordered[-2]) if len(ordered) > 1 else self.val_share


def normalize_image_name(name: str) -> str:
    """Return an image's name in lower case and with forward slashes."""
    return name.casefold().replace("\\", "/").removeprefix("./")


def _parse_image_name(name: str) -> tuple[str, tuple[str, ...]]:
    """Return the stem and the directories, in a form that doesn't depend on how the name is typed."""
    path = PureWindowsPath(name.casefold())
    return path.stem, tuple(part for part in path.parts[:-1] if part != "images")


def _hash_to_fraction(*values: object) -> float:
    return int(key_of(*values), 16) / 16**16
