"""VQA v1 (Antol et al., 2015) and v2 (Goyal et al., 2017), open ended."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from ...errors import UsageError, unknown_name
from ...files import read_records, read_typed
from ...progress import note
from ...syntax.tokens import check_question
from ...syntax.vocabulary import distinct
from ...writing import to_json, write_text
from ..breakdowns import by_group
from ..examples import Examples
from ..photographs import Listing, PhotoTask, json_files
from ..submissions import NO_ANSWER, check_ids, in_order
from ..task import Files, task
from .accuracy import Votes, accuracies, best_accuracies, trimmed

_QUESTION_FILE = re.compile(r"(?P<v2>v2_)?OpenEnded_(?P<source>mscoco|abstract_v002)_(?P<split>.+)_questions\.json")


class _Question(msgspec.Struct, gc=False):
    question_id: int
    image_id: int
    question: str


class _QuestionFile(msgspec.Struct):
    questions: list[_Question]
    data_type: str = "mscoco"
    data_subtype: str = ""


class _Vote(msgspec.Struct, gc=False):
    answer: str


class _Annotation(msgspec.Struct, gc=False):
    question_id: int
    answers: list[_Vote]
    question_type: str = ""
    answer_type: str = ""


class _Submitted(msgspec.Struct, gc=False):
    question_id: int
    answer: str


@task("vqa")
class Vqa(PhotoTask):
    """Open questions about COCO photographs, each answered by ten people: VQA v1 or v2."""

    companions = ("images", "features", "annotations")

    def __init__(self, version: Literal[1, 2] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.version = version

    def list_split(self, data: Path, split: str) -> Listing:
        files = json_files(data)
        found = [name for name in map(_QUESTION_FILE.fullmatch, files) if name]
        versions = {2 if name["v2"] else 1 for name in found}
        if len(versions) > 1 and self.version is None:
            raise UsageError(f"{data} holds both VQA v1 and v2; choose with --set task.version=1 or 2")
        found = [name for name in found if self.version in (None, 2 if name["v2"] else 1)]
        if not found:
            raise UsageError(f"{data} holds no VQA questions, such as v2_OpenEnded_mscoco_val2014_questions.json")
        chosen = [name for name in found if split in (name["split"], name["split"].rstrip("0123456789"))]
        if not chosen:
            raise UsageError(f"{data}: {unknown_name('split', split, {name['split'] for name in found})}")
        name = max(chosen, key=lambda name: name["source"] == "mscoco")
        wanted = name[0].replace("OpenEnded_", "").replace("_questions.", "_annotations.")
        if wanted not in files and not name["split"].startswith("test"):
            note(f"{data} has no {wanted}, so {split} has no answers")
        return _read(split, files[name[0]], files.get(wanted), data)

    def list_files(self, files: Files) -> Listing:
        return _read(files.questions.name.partition(".")[0], files.questions, files.annotations, None)

    def targets(self, answer: Votes) -> Mapping[str, float]:
        return {word: count / len(answer) for word, count in Counter(answer).items()}

    def score(self, predicted: Sequence[str], answers: Sequence[Votes]) -> np.ndarray:
        return accuracies(predicted, answers)

    def best_scores(self, labels: Collection[str], answers: Sequence[Votes]) -> np.ndarray:
        return best_accuracies(labels, answers)

    def figures(self, examples: Examples, predicted: Sequence[Any], scores: np.ndarray) -> dict[str, Any]:
        return {"by_question_type": by_group(scores, examples.details)}

    def write_predictions(self, path: Path, examples: Examples, predicted: Sequence[Any]) -> None:
        pairs = zip(examples.ids, predicted, strict=True)
        records = [{"question_id": int(id_), "answer": NO_ANSWER if x is None else str(x)} for id_, x in pairs]
        write_text(path, to_json(records, ascii_only=True) + "\n")

    def read_predictions(self, path: Path, examples: Examples) -> list[Any]:
        records = read_typed(path, list[_Submitted], 'objects with "question_id" and "answer"')
        return in_order(path, ((str(record.question_id), record.answer) for record in records), examples)


def _read(name: str, path: Path, annotations: Path | None, folder: Path | None) -> Listing:
    file = read_typed(path, _QuestionFile, "VQA questions")
    if not file.questions:
        raise UsageError(f"{path} holds no questions")
    ids = [str(record.question_id) for record in file.questions]
    check_ids(path, ids)
    texts = [record.question for record in file.questions]
    for text, id_ in dict(zip(texts, ids, strict=True)).items():
        check_question(text, f"{path}, question {id_}")
    images, world_ids = distinct(record.image_id for record in file.questions)
    columns = _answers(annotations, file.questions) if annotations else {}
    files = [path, *filter(None, [annotations])]
    examples = Examples(name, ids, texts, world_ids, lambda _: None, files=files, **columns)
    named = _QUESTION_FILE.match(path.name)
    subtype = (file.data_subtype or (named["split"] if named else "")).replace("-dev", "")
    prefix, suffix = ("COCO", "jpg") if file.data_type == "mscoco" else (file.data_type, "png")
    names = [f"{prefix}_{subtype}_{image:012}.{suffix}" for image in images]
    return Listing(replace(examples, name_world=lambda index: {"image": names[index]}), names, folder, subtype)


def _answers(path: Path, questions: list[_Question]) -> dict[str, Any]:
    records = read_records(path, "annotations", _Annotation)
    check_ids(path, [str(record.question_id) for record in records])
    by_id = {record.question_id: record for record in records if record.answers}
    try:
        ordered = [by_id[question.question_id] for question in questions]
    except KeyError as error:
        raise UsageError(f"{path} has no answers to question {error}; is it of another split or version?") from None
    shared = functools.cache(trimmed)  # one copy of each answer
    return {
        "answers": [Votes([shared(vote.answer) for vote in record.answers]) for record in ordered],
        "types": [record.answer_type for record in ordered],
        "details": [record.question_type for record in ordered],
    }
