"""A knowledge graph as sorted arrays, in which a step costs a binary search and the size of its result."""

import math
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from ...cache import Arrays, key_of, pack_texts, unpack_texts
from ...errors import shorten
from ...progress import note
from ...syntax.column import node_rows
from ...syntax.vocabulary import Vocabulary
from ..column_parsing import parse_columns
from ..mentions import Linked, Named, fold, link

BACKWARDS = "~"  # before a relation's name, it leads from the object to the subject
# The first byte of a name that may be a number. The last two start the other currency signs in UTF-8.
_DIGITS = np.frombuffer(b"0123456789+-.$(\xc2\xe2", np.uint8)


def index(entities: Sequence[str], relations: Sequence[str], triples: np.ndarray) -> Arrays:
    """What a KnowledgeGraph is made of. `triples` [count, 3] numbers subject, relation and object."""
    hashes = np.fromiter((_hash(fold.__wrapped__(name)) for name in entities), np.uint32, len(entities))
    by_hash, spelled = np.argsort(hashes, kind="stable").astype(np.int32), pack_texts(entities)
    bounds = np.append(0, np.flatnonzero(spelled == ord("\n")) + 1)
    first = _first_spellings(entities, hashes, by_hash)
    by_hash, subjects, labels, objects = (
        by_hash[first[by_hash] == by_hash],
        first[triples[:, 0]],
        triples[:, 1],
        first[triples[:, 2]],
    )
    # Relation 2r is r read forwards, and 2r + 1 is r read backwards.
    keys = np.concatenate([subjects, objects]).astype(np.int64) * (2 * len(relations))
    keys += np.concatenate([2 * labels, 2 * labels + 1])
    order = np.argsort(keys, kind="stable")
    keys, ends = keys[order], np.concatenate([objects, subjects])[order]
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    numeric = np.zeros(2 * len(relations), dtype=bool)
    numeric[2 * labels[np.isin(spelled[bounds[:-1]], _DIGITS)[objects]]] = True
    names = {"spelled": spelled, "bounds": bounds, "hashes": hashes[by_hash], "by_hash": by_hash}
    edges = {"keys": keys[firsts], "starts": np.append(firsts, len(keys)), "ends": ends}
    digest = key_of(list(relations), zlib.crc32(spelled.data), zlib.crc32(np.ascontiguousarray(triples).data))
    return names | edges | {"relations": pack_texts(relations), "numeric": numeric, "digest": pack_texts([digest])}


def _first_spellings(entities: Sequence[str], hashes: np.ndarray, by_hash: np.ndarray) -> np.ndarray:
    """For each name, the first that differs from it only in case and spacing."""
    first, repeats, seen = (
        np.arange(len(entities), dtype=np.int32),
        np.flatnonzero(np.diff(hashes[by_hash]) == 0),
        dict[str, int](),
    )
    for number in np.union1d(by_hash[repeats], by_hash[repeats + 1]).tolist():
        first[number] = seen.setdefault(fold(entities[number]), number)
    return first


class KnowledgeGraph:
    """Entities are numbers. With `inverse`, code assistance offers relations backwards too."""

    def __init__(self, arrays: Arrays, inverse: bool = True) -> None:
        self._spelled, self._bounds = arrays["spelled"].data, arrays["bounds"]
        self._hashes, self._by_hash = arrays["hashes"], arrays["by_hash"]
        self._keys, self._starts, self._ends = arrays["keys"], arrays["starts"], arrays["ends"]
        self.relations = Vocabulary(
            mark + name for name in unpack_texts(arrays["relations"]) for mark in ("", BACKWARDS)
        )
        self.numeric, [self.digest] = arrays["numeric"], unpack_texts(arrays["digest"])
        self.offered = np.tile([True, inverse], len(self.relations) // 2)
        self._folded_relations = {fold(name): number for number, name in enumerate(self.relations)}
        self.link, self.name = lru_cache(1 << 16)(self._link), lru_cache(1 << 16)(self._name)
        self.comparison_error: str | None = None  # why the latest failed comparison failed
        self._reported_markers: set[str] = set()

    def __len__(self) -> int:
        return len(self._bounds) - 1

    @property
    def literals(self) -> list[str]:
        """The relations that a program may be offered."""
        return [name for name, offered in zip(self.relations, self.offered.tolist(), strict=True) if offered]

    def entities(self, names: Sequence[str]) -> list[np.ndarray]:
        """The entity of each name, whatever its case and spacing; or none."""
        return [np.array(alike, dtype=np.int64) for alike in self._alike(list(map(fold, names)))]

    def relation_numbers(self, names: Iterable[str]) -> np.ndarray:
        """-1 for a relation that the graph lacks."""
        spelled = self.relations.encode(names := list(names), -1)
        for row in np.flatnonzero(spelled < 0).tolist():
            spelled[row] = self._folded_relations.get(fold(names[row]), -1)
        return spelled

    def follow(self, entities: np.ndarray, relations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every edge from each entity along its relation: the place of that entity, and where the edge ends."""
        keys = entities * len(self.relations) + relations
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        rows, starts = node_rows(self._starts, np.where((self._keys[places] == keys) & (relations >= 0), places, -1))
        return np.repeat(np.arange(len(entities)), np.diff(starts)), self._ends[rows].astype(np.int64)

    def leaving(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every relation that each entity has: the place of that entity, the relation, and its number of edges."""
        first, end = np.searchsorted(self._keys, np.stack([entities, entities + 1]) * len(self.relations))
        rows, _ = node_rows(np.stack([first, end], 1).ravel(), 2 * np.arange(len(entities)))
        places, counts = np.repeat(np.arange(len(entities)), end - first), self._starts[rows + 1] - self._starts[rows]
        return places, self._keys[rows] % len(self.relations), counts

    def parse_values(self, entities: Sequence[int]) -> list[float] | None:
        """Return the number or date that each entity's name stands for, or None if they can't all be compared."""
        names = list(map(self.name, entities))
        [parsed] = parse_columns([names])
        for row, error in parsed.errors.items():
            self.comparison_error = f"the value '{shorten(names[row], 40)}', which {error.partition(', or set')[0]}"
            return None
        markers = {name for name, number in zip(names, parsed.numbers, strict=True) if math.isnan(number)}
        for marker in sorted(markers - self._reported_markers):
            note(f"comparisons treat '{marker}' as a missing value")
        self._reported_markers |= markers
        return parsed.numbers

    def _name(self, entity: int) -> str:
        return str(self._spelled[self._bounds[entity] : self._bounds[entity + 1] - 1], "utf-8")

    def _alike(self, phrases: Sequence[str]) -> list[list[int]]:
        hashes = np.fromiter(map(_hash, phrases), np.uint32, len(phrases))
        first, end = (np.searchsorted(self._hashes, hashes, side) for side in ("left", "right"))
        found: list[list[int]] = [[]] * len(phrases)
        for row in np.flatnonzero(end > first).tolist():
            found[row] = [
                n for n in self._by_hash[first[row] : end[row]].tolist() if fold(self.name(n)) == phrases[row]
            ]
        return found

    def _link(self, question: str) -> Linked:
        def look_up(phrases: Sequence[str]) -> dict[str, Named]:
            return {
                phrase: Named("entity", self.name(alike[0]), ("entity",))
                for phrase, alike in zip(phrases, self._alike(phrases), strict=True)
                if alike
            }

        return link(question, look_up)


def _hash(folded: str) -> int:
    return zlib.crc32(folded.encode(errors="surrogatepass"))
