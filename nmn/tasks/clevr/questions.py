"""CLEVR's question files, as released and as its generator writes them."""

import functools
import json
import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from ...cache import Arrays, cached_arrays, pack_texts, unpack_texts
from ...errors import UsageError, shorten
from ...files import read_records
from ...syntax.column import Call, LayoutColumn, starts_of
from ...syntax.layout import MAX_DEPTH, MAX_NODES
from ...syntax.tokens import check_question
from ...syntax.vocabulary import distinct
from .functions import FUNCTIONS, PROGRAMS

_IMAGE_NAME = re.compile(r"[^_]*_(.+)_(\d+)\.\w+")


@dataclass(frozen=True)
class Questions:
    """What a question file holds. Images are listed once each."""

    path: Path
    ids: Sequence[str]
    texts: Sequence[str]
    answers: Sequence[str] | None
    programs: LayoutColumn | None
    image_of: np.ndarray  # [questions]
    image_names: Sequence[str]  # "" where the file gives only an index
    image_indices: np.ndarray
    image_split: str | None  # which need not be the questions' own: CLOSURE asks about val images
    vocabulary: Path | None = None
    families: Sequence[int] | None = None
    sources: Sequence[Path] = ()  # each question's file, where several were joined

    @property
    def files(self) -> list[Path]:
        """What was read."""
        return [path for path in dict.fromkeys([self.path, self.vocabulary, *self.sources]) if path]

    def only(self, row: int) -> Questions:
        """One question, with its image."""
        one, image = slice(row, row + 1), slice(self.image_of[row], self.image_of[row] + 1)
        own = (self.ids[one], self.texts[one], self.answers and self.answers[one], self.programs and self.programs[one])
        images = (np.zeros(1, dtype=np.int64), self.image_names[image], self.image_indices[image], self.image_split)
        return Questions(self.path, *own, *images)

    def place(self, row: int) -> str:
        """Name a question in a message."""
        return f"{self.path}, question {self.ids[row]} ('{shorten(self.texts[row], 60)}')"

    def groups(self) -> list[str] | None:
        """The usual five groups, by each program's last function; or the files that were joined."""
        if self.sources:
            return [path.stem.removeprefix("CLEVR_").removesuffix("_questions") for path in self.sources]
        if self.programs is None or not self.programs.sizes.all():
            return None
        names = [FUNCTIONS[call.module].group or "" for call in self.programs.calls]
        return [names[token] for token in self.programs.tokens[self.programs.starts[:-1]].tolist()]

    def check_programs(self) -> None:
        """Refuse the first program that is not well typed."""
        for row, error in PROGRAMS.reasons(self.programs) if self.programs else ():
            raise UsageError(f"{self.place(row)} has a broken program: {error}")


class _Node(msgspec.Struct, gc=False):
    function: str = ""
    type: str = ""  # the generator's name for it
    inputs: tuple[int, ...] = ()
    value_inputs: tuple[str, ...] = ()
    side_inputs: tuple[str, ...] = ()


class _Record(msgspec.Struct, gc=False):
    question: str
    image_index: int | None = None
    image_filename: str = ""
    split: str | None = None
    question_index: int | None = None
    question_family_index: int | None = None
    template_filename: str = ""  # within which the generator numbers its families
    answer: str | bool | int | None = None
    program: msgspec.Raw = msgspec.Raw(b"null")  # decoded one at a time, which keeps memory near the file's size


def read_questions(path: Path) -> Questions:
    """Read a JSON file of questions. Large files are read once, and then come from the cache."""
    return _from_arrays(path, cached_arrays(path, _read))


def joined(parts: Sequence[Questions]) -> Questions:
    """Several files' questions about one split's images."""
    own = [[*zip(part.image_names, part.image_indices.tolist(), strict=True)] for part in parts]
    images, image_of = distinct(names[n] for names, part in zip(own, parts, strict=True) for n in part.image_of)
    programs = [part.programs for part in parts if part.programs]
    return Questions(
        parts[0].path,
        [f"{part.path.stem}/{id_}" for part in parts for id_ in part.ids],
        [text for part in parts for text in part.texts],
        [x for part in parts for x in part.answers or ()] if all(part.answers for part in parts) else None,
        LayoutColumn.join(programs) if len(programs) == len(parts) else None,
        image_of,
        [name for name, _ in images],
        np.array([index for _, index in images]),
        parts[0].image_split,
        sources=[part.path for part in parts for _ in part.ids],
    )


def _from_arrays(path: Path, arrays: Arrays) -> Questions:
    about = json.loads(unpack_texts(arrays["about"])[0])
    programs = LayoutColumn.from_arrays(arrays)
    return Questions(
        path,
        list(map(str, arrays["ids"].tolist())),
        unpack_texts(arrays["texts"]),
        list(map(about["answers"].__getitem__, arrays["answer_of"].tolist())) if about["answers"] != [None] else None,
        programs if programs.calls else None,
        arrays["image_of"],
        unpack_texts(arrays["image_names"]),
        arrays["image_indices"],
        about["image_split"],
        families=arrays["families"].tolist(),
    )


def _read(path: Path) -> Arrays:
    records = read_records(path, "questions", _Record)
    ids = [row if record.question_index is None else record.question_index for row, record in enumerate(records)]
    calls: dict[tuple[str, tuple[str, ...], int], int] = {}
    tokens, sizes = array("i"), array("i")
    decode = msgspec.json.Decoder(list[_Node] | None, strict=False).decode
    for id_, record in zip(ids, records, strict=True):
        try:
            check_question(record.question, "its text")
            if record.image_index is None and not record.image_filename:
                raise UsageError("it names no image; give it image_index or image_filename")
            nodes = decode(record.program) or []
            order = _prefix_order(tuple([node.inputs for node in nodes]))
        except (UsageError, msgspec.DecodeError) as error:
            broken = "" if isinstance(error, UsageError) else "its program is broken: "
            raise UsageError(f"{path}, question {id_} ('{shorten(record.question, 60)}'): {broken}{error}") from None
        keys = [(n.function or n.type, n.value_inputs or n.side_inputs, len(n.inputs)) for n in nodes]
        tokens.extend([calls.setdefault(keys[index], len(calls)) for index in order])
        sizes.append(len(order))

    answers, answer_of = distinct(_spell(record.answer) for record in records)
    images, image_of = distinct((record.image_filename, record.image_index) for record in records)
    parts = [_IMAGE_NAME.fullmatch(name) for name, _ in images]
    indices = [
        int(part[2]) if index is None and part else index for (_, index), part in zip(images, parts, strict=True)
    ]
    programs = LayoutColumn.from_prefix([Call(*call) for call in calls], np.array(tokens), starts_of(np.array(sizes)))
    about = {"answers": answers, "image_split": parts[0][1] if parts[0] else records[0].split}
    arrays = {
        "about": pack_texts([json.dumps(about)]),
        "ids": np.array(ids),
        "texts": pack_texts(record.question for record in records),
        "answer_of": answer_of.astype(np.int32),
        "families": distinct((r.template_filename, r.question_family_index) for r in records)[1].astype(np.int32),
        "image_of": image_of,
        "image_names": pack_texts(name for name, _ in images),
        "image_indices": np.array([-1 if index is None else index for index in indices]),
        **programs.to_arrays(),
    }
    del records
    questions = _from_arrays(path, arrays)
    if None in answers and len(answers) > 1:
        place = questions.place(int(np.argmax(answer_of == answers.index(None))))
        raise UsageError(f"{place} has no answer, though others do; give all of them answers, or none")
    questions.check_programs()
    return arrays


@functools.lru_cache(1 << 14)
def _prefix_order(inputs: tuple[tuple[int, ...], ...]) -> list[int]:
    """From each node's inputs, with the root last, to the nodes in prefix order. Few such shapes occur."""
    if len(inputs) > MAX_DEPTH:
        raise UsageError(f"its program is longer than the limit of {MAX_DEPTH} steps")
    for node, own in enumerate(inputs):
        if not all(0 <= child < node for child in own):
            raise UsageError(f"its program is broken: step {node} has the inputs {list(own)}, not earlier steps")
    order, pending = [], [len(inputs) - 1] if inputs else []
    while pending:
        order.append(pending.pop())
        pending += reversed(inputs[order[-1]])
        if len(order) > MAX_NODES:
            raise UsageError(f"its program makes a tree of more than the limit of {MAX_NODES:,} nodes")
    return order


def _spell(answer: str | bool | int | None) -> str | None:
    if isinstance(answer, bool):
        return "yes" if answer else "no"
    return None if answer is None else str(answer).strip().lower() or None
