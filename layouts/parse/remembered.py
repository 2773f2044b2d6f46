"""Parses, kept in the user's cache, so that text which has been parsed once needs no spaCy again."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from nmn import Layout
from nmn.cache import cache_folder, key_of
from nmn.syntax import tokens

from .rules import Reading, read
from .tree import parse_questions


def readings_of(texts: Sequence[str]) -> dict[str, Reading]:
    """The reading of each text. A cache that can't be read or written only costs time."""
    found: dict[str, Reading] = {}
    if not texts:
        return found
    with suppress(OSError, sqlite3.Error), _database() as database:
        query = "SELECT text, reading FROM readings WHERE text IN (SELECT value FROM json_each(?))"
        found = {text: _decoded(json.loads(stored)) for text, stored in database.execute(query, [json.dumps(texts)])}
    if new := [text for text in texts if text not in found]:
        found |= zip(new, map(read, parse_questions(new)), strict=True)
        with suppress(OSError, sqlite3.Error), _database() as database:
            database.executemany(
                "INSERT OR IGNORE INTO readings VALUES (?, ?)", [(t, json.dumps(found[t])) for t in new]
            )
    return found


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    """One for each version of the rules."""
    rules = [path.read_bytes() for path in [*sorted(Path(__file__).parent.glob("*.py")), Path(tokens.__file__)]]
    path = cache_folder() / "parses" / f"{key_of(rules)}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS readings (text TEXT PRIMARY KEY, reading TEXT) WITHOUT ROWID")
        yield database


def _decoded(stored: list) -> Reading:
    module, word, conditions, names_a_thing = stored
    return Reading(module, word, tuple(map(_tree, conditions)), names_a_thing)


def _tree(stored: list) -> Layout:
    return Layout(stored[0], tuple(stored[1]), tuple(map(_tree, stored[2])))
