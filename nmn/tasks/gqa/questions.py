"""GQA's question files."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ...cache import Arrays, cached_arrays, pack_texts, unpack_texts
from ...errors import LayoutError, UsageError
from ...files import read_typed
from ...progress import note
from ...syntax.column import LayoutColumn
from ...syntax.layout import Layout
from ...syntax.tokens import check_question
from ...syntax.vocabulary import distinct
from ..examples import Examples
from ..submissions import check_ids
from .programs import PROGRAMS, Step, to_layout

_UNCOUNTED = ("exist", "query: name", "choose name")  # steps that the official breakdown leaves out


class Details(NamedTuple):
    """What the scorer needs to know of a question."""

    balanced: bool
    semantic_type: str | None
    detailed_type: str | None
    group: str | None
    steps: int
    entailed: str  # ids, between spaces


class _Types(msgspec.Struct, gc=False, frozen=True):
    structural: str | None = None
    semantic: str | None = None
    detailed: str | None = None


class _Groups(msgspec.Struct, gc=False, frozen=True):
    group: str | None = msgspec.field(name="global", default=None)


class _Record(msgspec.Struct, gc=False):
    question: str
    imageId: str | int
    isBalanced: bool = True
    answer: str | None = None
    semantic: tuple[Step, ...] = ()
    entailed: tuple[str, ...] = ()
    types: _Types = _Types()
    groups: _Groups = _Groups()


def read_questions(name: str, paths: Sequence[Path]) -> tuple[Examples, list[str]]:
    """The examples in one file or several, without worlds, and each world's image id."""
    parts = [cached_arrays(path, _read) for path in paths]
    abouts = [json.loads(unpack_texts(part["about"])[0]) for part in parts]

    def texts(column: str) -> list[str]:
        return [text for part in parts for text in unpack_texts(part[column])]

    def shared(column: str) -> list:
        return [about[column][n] for part, about in zip(parts, abouts, strict=True) for n in part[column].tolist()]

    columns = list(map(LayoutColumn.from_arrays, parts))
    for path, about in zip(paths, abouts, strict=True):
        if faults := about["faults"]:
            note(f"{path}: {len(faults):,} programs make no layout, and count as missing. The first: {faults[0]}")
    ids, answers, kinds, programs = texts("ids"), shared("answers"), shared("kinds"), LayoutColumn.join(columns)
    check_ids(paths[0], ids)
    if None in answers and any(answers):
        raise UsageError(f"{paths[0]}: question {ids[answers.index(None)]} has no answer, though others do")
    images, world_ids = distinct(texts("images"))
    labels = (answers if any(answers) else None, programs if programs.sizes.any() else None, [k[0] for k in kinds])
    details = [Details(*kind[1:], entailed) for kind, entailed in zip(kinds, texts("entailed"), strict=True)]  # type: ignore[call-arg]
    examples = Examples(name, ids, texts("texts"), world_ids, lambda _: None, *labels, files=paths, details=details)
    return replace(examples, name_world=lambda index: {"image": images[index]}), images


def _read(path: Path) -> Arrays:
    records: dict[str, _Record] = read_typed(path, dict[str, _Record], "GQA questions")
    if not records:
        raise UsageError(f"{path} holds no questions")
    ids, faults = list(records), []

    def layout(id_: str, record: _Record) -> Layout | None:
        check_question(record.question, f"{path}, question {id_}")
        try:
            return to_layout(record.semantic, record.question) if record.semantic else None
        except LayoutError as error:
            faults.append(f"question {id_}: {error}")
            return None

    programs = LayoutColumn.of(layout(*pair) for pair in records.items())
    kept = np.arange(len(ids))
    for row, error in PROGRAMS.reasons(programs):
        faults.append(f"question {ids[row]}: {error}")
        kept[row] = -1
    programs = programs.take(kept)
    answers, answer_of = distinct(record.answer for record in records.values())
    kinds, kind_of = distinct(
        (r.types.structural, r.isBalanced, r.types.semantic, r.types.detailed, r.groups.group, _step_count(r.semantic))
        for r in records.values()
    )
    return {
        "about": pack_texts([json.dumps({"answers": answers, "kinds": kinds, "faults": faults})]),
        "ids": pack_texts(ids),
        "texts": pack_texts(record.question for record in records.values()),
        "images": pack_texts(str(record.imageId) for record in records.values()),
        "entailed": pack_texts(" ".join(record.entailed) for record in records.values()),
        "answers": answer_of,
        "kinds": kind_of,
        **programs.to_arrays(),
    }


def _step_count(steps: Sequence[Step]) -> int:
    spelled = [f"{step.operation}: {step.argument}" for step in steps]
    return sum(not any(map(text.__contains__, _UNCOUNTED)) for text in spelled)
