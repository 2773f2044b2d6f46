"""Detecting scored examples that were trained on. An example is identified by its world and its question."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import UsageError, shorten
from ..progress import note
from ..syntax.vocabulary import distinct
from .examples import Examples
from .mentions import fold
from .splits import Split
from .task import Task, read_part


class ExampleIndex(NamedTuple):
    """64-bit hashes of examples, and of their worlds."""

    worlds: np.ndarray
    examples: np.ndarray

    @staticmethod
    def from_examples(task: Task, examples: Examples) -> ExampleIndex:
        """Index `examples`. The index is empty if `task` can't identify their worlds."""
        world_ids, world_rows = np.unique(examples.world_ids, return_inverse=True)
        if (keys := task.get_world_keys(examples, world_ids)) is None:
            return ExampleIndex(_hash_texts([]), _hash_texts([]))
        # If most files are copies of others, as in data drawn from a few templates, copies in another split are by
        # design too, and only the same file counts as the same world.
        use_names = 2 * len({key.content for key in keys}) <= len(set(keys))
        worlds = _hash_texts(key.content + key.name * use_names for key in keys)
        return ExampleIndex(worlds, np.unique(worlds[world_rows] ^ _hash_questions(examples.questions)))

    def merge(self, other: ExampleIndex) -> ExampleIndex:
        """Return the union of both indexes."""
        return ExampleIndex(np.union1d(self.worlds, other.worlds), np.union1d(self.examples, other.examples))

    def find_matches(self, task: Task, examples: Examples) -> dict[int, int]:
        """Return the hash of each of `examples` that is in this index, by row."""
        world_ids, world_rows = np.unique(examples.world_ids, return_inverse=True)
        if not len(self.examples) or (keys := task.get_world_keys(examples, world_ids)) is None:
            return {}
        matches: dict[int, int] = {}
        for use_names in {False, any(key.name for key in keys)}:
            worlds = _hash_texts(key.content + key.name * use_names for key in keys)
            rows = np.flatnonzero(np.isin(worlds, self.worlds)[world_rows])  # usually none, so no question is hashed
            hashes = worlds[world_rows[rows]] ^ _hash_questions([examples.questions[row] for row in rows.tolist()])
            is_match = np.isin(hashes, self.examples)
            matches.update(zip(rows[is_match].tolist(), hashes[is_match].tolist(), strict=True))
        return matches


def reject_overlap(task: Task, scored: Examples, rows: Sequence[int], train_name: str) -> None:
    """Raise a UsageError if `rows` of `scored`, which were trained on, are more than the benchmark itself repeats."""
    if not rows:
        return
    row, source = min(rows), f" ({scored.files[0]})" if scored.files else ""
    message = (
        f"{scored.name}{source} leaks into {train_name}: {len(rows):,} of its {len(scored):,} questions were trained"
        f" on, with the same image or other input, such as question {scored.ids[row]}"
        f" ('{shorten(scored.questions[row], 60)}')"
    )
    if len(rows) > task.get_overlap_tolerance(scored) * len(scored):
        raise UsageError(f"{message}; remove them from one of the two")
    note(f"{message}; the published splits have a few such repeats")


def check_splits(task: Task, data: Path | None, train: Examples, scored: Examples) -> None:
    """Raise a UsageError if `scored` overlaps `train`, by the split names or by content.

    Without `data` the splits are generated, and independent samples may coincide, so only the names are checked.
    """
    Split.parse(scored.name).check_unseen(scored, train)
    if data is not None and scored.name != train.name and scored.answers is not None:
        matches = ExampleIndex.from_examples(task, train).find_matches(task, scored)
        reject_overlap(task, scored, list(matches), train.name)


def read_if_available(task: Task, data: Path | None, split: str) -> Examples | None:
    """Return a split without its worlds, or None if it can't be read. The command that needs it reports why."""
    with suppress(UsageError):
        return read_part(task.read_questions, data, split)
    return None


def check_submission_split(task: Task, data: Path | None, scored: Examples) -> None:
    """Raise a UsageError if the split that a submission answers overlaps the training split of a user's dataset."""
    if task.auto_split is None or task.includes_training_data(scored.name):
        return
    train = read_if_available(task, data, "train")
    if train is not None:
        check_splits(task, data, train, scored)


def _hash_questions(questions: Sequence[str]) -> np.ndarray:
    """Case, spacing and final punctuation are ignored."""
    texts, indices = distinct(questions)
    return _hash_texts("?" + fold.__wrapped__(text).rstrip("?.! ") for text in texts)[indices]


def _hash_texts(texts: Iterable[str]) -> np.ndarray:
    digests = [hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest() for text in texts]
    return np.frombuffer(b"".join(digests), "<u8")
