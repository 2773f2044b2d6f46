"""The official SHAPES files: NAME.input.npy, and the line-aligned NAME.query_str.txt, NAME.query and NAME.output."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import UsageError, shorten, unknown_name
from ...files import open_array, read_lines
from ...syntax.tokens import check_question
from ...syntax.vocabulary import distinct
from ...writing import replacing, write_text
from ..examples import Examples
from .language import CELL, SIDE, Query, question_type

IMAGE_SHAPE = (SIDE * CELL, SIDE * CELL, 3)
IMAGES, QUESTIONS, QUERIES, ANSWERS = ".input.npy", ".query_str.txt", ".query", ".output"
SPELLINGS = {"true": "yes", "false": "no", "yes": "yes", "no": "no"}


@dataclass(frozen=True)
class Part:
    """The contents of one set of files."""

    name: str
    images: np.ndarray  # [examples, 30, 30, 3], RGB
    questions: list[str]
    queries: list[Query] | None
    answers: list[str] | None
    files: tuple[Path, ...] = ()


def read_split(folder: Path, split: str) -> Examples:
    """Read a split. One without files of its own, such as 'train', is the union of its parts, 'train.*'."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; point --data at the one that holds val{IMAGES} and the others")
    endings = (IMAGES, QUESTIONS, QUERIES, ANSWERS)
    present = {path.name.removesuffix(end) for end in endings for path in folder.glob(f"[!.]*{end}")}
    if not present:
        raise UsageError(f"{folder} holds no SHAPES files; point --data at the folder with val{IMAGES} and the others")
    names = [split] if split in present else sorted(name for name in present if name.startswith(f"{split}."))
    if not names:
        raise UsageError(f"{folder}: {unknown_name('split', split, present | {n.split('.')[0] for n in present})}")
    parts = []
    for name in names:
        images, questions, queries, answers = (folder / f"{name}{end}" for end in endings)
        wording = queries if queries.exists() and not questions.exists() else questions
        # Only a test split may come without answers.
        answered = answers.exists() or not name.startswith("test")
        parts.append(read_part(name, read_images(images), images, wording, queries, answers if answered else None))
    return to_examples(split, parts)


def read_part(
    name: str, images: np.ndarray, source: Path, wording: Path, queries_file: Path, answers_file: Path | None
) -> Part:
    """Read the text files that go with `images`, which came from `source`. `wording` may be the file of queries."""

    def lines(path: Path) -> list[str]:
        found = read_lines(path)
        if len(found) != len(images):
            raise UsageError(
                f"{path} has {len(found):,} lines, but {source} has {len(images):,} images;"
                " they must pair up, so one is cut short or from another split"
            )
        return found

    queries = _parse_queries(queries_file, lines(queries_file)) if queries_file.exists() else None
    if queries is not None and wording == queries_file:
        questions = [query.question for query in queries]
    else:
        questions = [check_question(q, f"{wording}, line {n}: the question") for n, q in enumerate(lines(wording), 1)]
    answers = parse_answers(answers_file, lines(answers_file)) if answers_file else None
    return Part(name, images, questions, queries, answers, (source, wording, queries_file, answers_file or wording))


def read_images(path: Path) -> np.ndarray:
    """An official array of images, which is BGR, as RGB."""
    images = open_array(path)
    if images.shape[1:] != IMAGE_SHAPE or images.dtype != np.uint8 or not len(images):
        raise UsageError(
            f"{path} holds {images.dtype} {list(images.shape)}, but SHAPES images are uint8 [N, 30, 30, 3]"
        )
    return np.array(images[..., ::-1], order="C")


def parse_answers(path: Path, lines: list[str | None] | list[str]) -> list:
    """Lines of true or false as 'yes' or 'no'. None stays None."""
    for number, line in enumerate(lines, 1):
        if line is not None and line.lower() not in SPELLINGS:
            raise UsageError(f"{path}, line {number}: '{shorten(line, 40)}' is not an answer; write true or false")
    return [line and SPELLINGS[line.lower()] for line in lines]


def spell_answers(answers: list) -> list[str | None]:
    """'yes' and 'no' as the official files have them."""
    return [{"yes": "true", "no": "false"}.get(answer) for answer in answers]


def _parse_queries(path: Path, lines: list[str]) -> list[Query]:
    queries = []
    for number, line in enumerate(lines, 1):
        query = Query.parse(line)
        if query is None:
            raise UsageError(f"{path}, line {number}: '{shorten(line, 60)}' is no query like (is red (above circle))")
        queries.append(query)
    return queries


def to_examples(name: str, parts: list[Part]) -> Examples:
    """Join parts. An example that an earlier part has is kept once, since the official training sets may overlap."""
    images = np.concatenate([part.images for part in parts])
    _, world_ids = distinct(image.tobytes() for image in images)
    worlds = images[np.unique(world_ids, return_index=True)[1]]
    questions = [question for part in parts for question in part.questions]
    queries = [part.queries[row] if part.queries else None for part in parts for row in range(len(part.questions))]
    layouts = {query: query.layout for query in set(queries) if query}
    types = {question: question_type(question) for question in set(questions)}
    answers = [answer for part in parts for answer in part.answers or []]
    examples = Examples(
        name,
        ids=[f"{part.name}-{row}" for part in parts for row in range(len(part.questions))],
        questions=questions,
        world_ids=world_ids,
        load_worlds=worlds.__getitem__,
        load_picture=worlds.__getitem__,
        answers=answers if len(answers) == len(questions) else None,
        layouts=[layouts[query] if query else None for query in queries] if layouts else None,
        types=[types[question] for question in questions],
        worlds_digest=hashlib.sha256(worlds.tobytes()).hexdigest(),
        files=[path for part in parts for path in part.files],
    )
    owners = np.repeat(np.arange(len(parts)), [len(part.questions) for part in parts])
    _, keys = distinct(zip(questions, world_ids.tolist(), strict=True))
    first_owner = owners[np.unique(keys, return_index=True)[1]]
    return examples.take(np.flatnonzero(owners == first_owner[keys]))


def write_part(folder: Path, part: Part) -> None:
    """Write a part as the official files."""
    with replacing(folder / f"{part.name}{IMAGES}") as scratch, scratch.open("wb") as file:
        np.save(file, np.ascontiguousarray(part.images[..., ::-1]))
    columns: list[list] = [part.questions, part.queries or [], spell_answers(part.answers or [])]
    for ending, column in zip((QUESTIONS, QUERIES, ANSWERS), columns, strict=True):
        write_text(folder / f"{part.name}{ending}", "".join(f"{line}\n" for line in column))
