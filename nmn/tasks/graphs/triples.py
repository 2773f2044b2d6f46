"""Reading a file of triples: subject, relation and object, a line each."""

import csv
import itertools
import unicodedata
from array import array
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ...cache import Arrays, cached_arrays
from ...errors import UsageError, shorten
from ...files import open_text
from ...progress import note
from .graph import BACKWARDS, KnowledgeGraph, index

_SNIFFED = 50  # lines
_HEADINGS = (
    {"subject", "head", "source", "entity", "entity1", "from", "s"},
    {"relation", "predicate", "property", "edge", "rel", "type", "label", "p"},
    {"object", "tail", "target", "value", "entity2", "to", "o"},
)


def read_graph(path: Path, inverse: bool = True) -> KnowledgeGraph:
    """The graph in a file. A large one is indexed once, and kept in the cache."""
    return KnowledgeGraph(cached_arrays(path, _read), inverse)


def _read(path: Path) -> Arrays:
    entities: dict[str, int] = defaultdict(itertools.count().__next__)
    relations: dict[str, int] = defaultdict(itertools.count().__next__)
    numbers = array("i")
    with open_text(path) as file:
        early = list(itertools.islice(file, _SNIFFED))
        delimiter = max("\t|;,", key=lambda mark: sum(line.count(mark) >= 2 for line in early))
        # Only spreadsheets quote. Elsewhere, a quotation mark is part of a name.
        quotes = delimiter in ";," or ".csv" in path.suffixes or all(line[0] in '"\r\n' for line in early)
        quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
        rows = csv.reader(
            itertools.chain(early, file), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
        )
        order, width, titles = [0, 1, 2], 3, _lines_above_headings(early, delimiter)
        try:
            for row in rows:
                cells = [cell.strip() if cell.isascii() else _tidy(cell) for cell in row]
                while cells and not cells[-1]:
                    cells.pop()
                if not cells or (len(cells) < 3 and (cells[0].startswith("#") or rows.line_num <= titles)):
                    continue
                if not numbers and (headed := _order_of(cells)):
                    order, width = headed, len(cells)
                    if order != [0, 1, 2]:
                        note(f"{path}: its triples are read as {', '.join(cells[n] for n in order)}, from the headings")
                    continue
                triple = [cells[n] for n in order] if max(order) < len(cells) <= width else [""]
                if not all(triple) or (quotes and "\n" in "".join(triple)):
                    raise UsageError(
                        f"{path}, line {rows.line_num}: '{shorten(delimiter.join(row), 80)}' is not a subject, a"
                        " relation and an object, parted by tabs, |, semicolons or commas"
                    )
                numbers.extend((entities[triple[0]], relations[triple[1]], entities[triple[2]]))
        except csv.Error as error:
            raise UsageError(
                f"{path}, line {rows.line_num}: a quotation mark is left open or misplaced ({error})"
            ) from None
    if not numbers:
        raise UsageError(f"{path} holds no triples")
    for name in (name for name in relations if name.startswith(BACKWARDS)):
        raise UsageError(
            f"{path}: the relation '{name}' starts with {BACKWARDS}, which marks a backward hop; rename it"
        )
    names = list(entities)
    entities.clear()  # it is most of the memory
    return index(names, list(relations), np.frombuffer(numbers, np.int32).reshape(-1, 3))


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).strip()


def _lines_above_headings(lines: list[str], delimiter: str) -> int:
    rows = ([cell.strip().strip('"') for cell in line.split(delimiter)] for line in lines)
    number, cells = next(((n, cells) for n, cells in enumerate(rows) if sum(map(bool, cells)) > 2), (0, []))
    return number if _order_of(cells) else 0


def _order_of(cells: list[str]) -> list[int] | None:
    """Where the three are, if these are headings."""
    order = [next((n for n, cell in enumerate(cells) if cell.lower() in names), -1) for names in _HEADINGS]
    # Two known headings in their usual places may as well be a triple, and to keep one does no harm.
    is_usual = all(found in (-1, place) for place, found in enumerate(order))
    if order.count(-1) == 1 and len(cells) == 3 and min(map(len, cells)) > 1 and not is_usual:
        order[order.index(-1)] = 2 - sum(order)
    return None if -1 in order else order
