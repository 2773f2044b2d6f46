"""The .h5 question files of clevr-iep and tbd-nets, and their vocabularies."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError
from ...files import read_json
from ...syntax.column import Call, LayoutColumn, starts_of
from ...vision.hdf5 import open_hdf5
from .functions import FUNCTIONS
from .questions import Questions

SPECIAL_TOKENS = ("<NULL>", "<START>", "<END>", "<UNK>")
_TOKEN = re.compile(r"(\w+)(?:\[(.*)\])?")


def token_lists(vocabulary: Any, place: Path) -> dict[str, list[str]]:
    """The 'question', 'program' and 'answer' tokens of a clevr-iep vocabulary, each in the order of their numbers."""
    try:
        maps = {kind: vocabulary[f"{kind}_token_to_idx"] for kind in ("question", "program", "answer")}
        return {kind: sorted(numbers, key=numbers.get) for kind, numbers in maps.items()}
    except KeyError, TypeError, AttributeError:
        raise UsageError(f"{place} holds no clevr-iep vocabulary, with question_token_to_idx and the like") from None


def call_of(token: str) -> Call:
    """Read a program token, such as 'filter_color[red]'."""
    found = _TOKEN.fullmatch(token)
    if not found or found[1] not in FUNCTIONS:
        return Call(token, (), 0)
    return Call(found[1], () if found[2] is None else (found[2],), len(FUNCTIONS[found[1]].inputs))


def read_encoded_questions(path: Path, vocabulary: Path | None) -> Questions:
    """Read a .h5 file. Its vocabulary defaults to NAME_vocab.json or vocab.json beside it."""
    beside = [path.with_name(name) for name in (f"{path.stem}_vocab.json", "vocab.json")]
    vocabulary = vocabulary or next(filter(Path.is_file, beside), None)
    if vocabulary is None:
        raise UsageError(f"{path} needs its vocabulary; put vocab.json beside it, or name it with --annotations")
    tokens = token_lists(read_json(vocabulary), vocabulary)
    with open_hdf5(path, "questions", "image_idxs") as file:
        data = {
            name: file[name][()]
            for name in ("questions", "image_idxs", "orig_idxs", "programs", "answers")
            if name in file
        }
    for kind in tokens:
        if data.get(f"{kind}s", np.zeros(0)).max(initial=-1) >= len(tokens[kind]):
            raise UsageError(f"{vocabulary} is not the vocabulary of {path}: it has too few {kind} tokens")
    words = tokens["question"]
    indices, image_of = np.unique(data["image_idxs"], return_inverse=True)
    questions = Questions(
        path,
        list(map(str, data.get("orig_idxs", np.arange(len(image_of))).tolist())),
        [_sentence(words[n] for n in row if n > 2) for row in data["questions"].tolist()],
        [tokens["answer"][n] for n in data["answers"].tolist()] if len(data.get("answers", ())) else None,
        _programs(path, data["programs"], tokens["program"], vocabulary) if len(data.get("programs", ())) else None,
        image_of,
        [""] * len(indices),
        indices,
        None,
        vocabulary,
    )
    questions.check_programs()
    return questions


def _sentence(words: Iterable[str]) -> str:
    return " ".join(words).replace(" ;", ";").replace(" ,", ",") + "?"


def _programs(path: Path, table: np.ndarray, names: list[str], vocabulary: Path) -> LayoutColumn:
    calls = [call_of(name) for name in names]
    arity = np.array([call.arity for call in calls])
    present = table > 2  # not padding, start or end
    sizes = present.sum(1)
    if (
        sizes[0] and arity[table[0][present[0]][0]] == 0
    ):  # the file doesn't say, but only postfix programs begin with a leaf
        table, present = table.copy(), present.copy()
        for row, kept in zip(table, present, strict=True):
            row[kept] = _to_prefix(row[kept].tolist(), arity)
    open_places = 1 + np.cumsum((arity[table] - 1) * present, axis=1)
    broken = (open_places[:, -1] != 0) | (((open_places <= 0) & present).sum(1) != 1)
    if broken.any():
        raise UsageError(
            f"{path}, row {broken.argmax()}: its program is no whole tree; is {vocabulary} its vocabulary?"
        )
    tokens, used = np.unique(table[present], return_inverse=True)[::-1]
    return LayoutColumn.from_prefix([calls[n] for n in used], tokens.astype(np.int32), starts_of(sizes))


def _to_prefix(postfix: list[int], arity: np.ndarray) -> list[int]:
    stack: list[list[int]] = []
    for token in postfix:
        first = max(len(stack) - arity[token], 0)
        stack[first:] = [[token, *(below for child in stack[first:] for below in child)]]
    return [token for tree in stack for token in tree]
