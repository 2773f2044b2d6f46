"""Submission files that give each answer beside its question's id."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ..errors import UsageError
from .examples import Examples

NO_ANSWER = "unanswered"  # servers want a string for every question


def by_id(path: Path, pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Answers by id. An id that comes twice is an error."""
    found: dict[str, str] = {}
    for id_, answer in pairs:
        if id_ in found:
            raise UsageError(f"{path} has a duplicate: it answers question {id_} twice; keep one answer")
        found[id_] = answer
    return found


def require(path: Path, found: dict[str, str], ids: Sequence[str], split: str) -> None:
    """Refuse a submission that leaves out any of `ids`."""
    if missing := [id_ for id_ in ids if id_ not in found]:
        raise UsageError(
            f"{path} is missing {len(missing):,} of the {len(ids):,} questions of {split}, such as {missing[0]};"
            " answer them all, or name the split that it was made for"
        )


def in_order(path: Path, pairs: Iterable[tuple[str, str]], examples: Examples) -> list[str]:
    """The answer to each example, from a submission that must have those questions and no others."""
    found = by_id(path, pairs)
    require(path, found, examples.ids, examples.name)
    if len(found) > len(examples):
        extra = found.keys() - set(examples.ids)
        raise UsageError(
            f"{path} answers {len(extra):,} questions that are not in {examples.name}, such as {min(extra)};"
            " take them out, or name the split that it was made for"
        )
    return [found[id_] for id_ in examples.ids]


def check_ids(path: Path, ids: Sequence[str]) -> None:
    """Refuse questions that share an id, as no submission could tell them apart."""
    if len(set(ids)) < len(ids):
        seen: set[str] = set()
        twice = next(id_ for id_ in ids if id_ in seen or seen.add(id_))  # type: ignore[func-returns-value]
        raise UsageError(f"{path} has a duplicate: two entries have the id {twice}; give each its own")
