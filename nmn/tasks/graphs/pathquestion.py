"""PathQuestion's files (Zhou et al., 2018): qa_SPLIT.txt, with the gold paths in qa_SPLIT_qtype.txt."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import UsageError, shorten
from ...files import read_lines
from ...syntax.layout import Layout
from ...syntax.tokens import check_question
from ..examples import Examples
from ..mentions import fold


def read_pairs(path: Path, name: str) -> Examples:
    """Lines of a question and, after a tab, its answers. Types say whether a gold path is among the training ones."""
    lines = {number: line.split("\t") for number, line in enumerate(read_lines(path), 1) if line}
    if not lines:
        raise UsageError(f"{path} holds no questions")
    has_answers = any(len(cells) > 1 for cells in lines.values())
    for number, cells in lines.items():
        check_question(cells[0], f"{path}, line {number}: the question")
        if has_answers and len(cells) != 2:
            raise UsageError(f"{path}, line {number} is not a question, a tab, and its answers parted by |")
    questions = [cells[0].strip() for cells in lines.values()]
    answers = [cells[1] for cells in lines.values()] if has_answers else None
    worlds = np.zeros(len(lines), dtype=np.int64)
    examples = Examples(name, list(map(str, lines)), questions, worlds, lambda _: None, answers, files=[path])
    if not (paths := _paths(path)):
        return examples
    if len(paths) != len(lines):
        raise UsageError(f"{_paths_file(path)} has {len(paths):,} paths, but {path.name} has {len(lines):,} questions")
    trained = set(_paths(path.with_name("qa_train.txt")))
    types = ["path seen in training" if own in trained else "path not seen in training" for own in paths]
    return replace(examples, layouts=paths, types=types if trained else None, files=[path, _paths_file(path)])


def _paths_file(questions: Path) -> Path:
    return questions.with_stem(f"{questions.stem}_qtype")


def _paths(questions: Path) -> list[Layout]:
    path, layouts = _paths_file(questions), []
    for number, line in enumerate(read_lines(path) if path.is_file() else (), 1):
        start, *steps = map(fold, line.partition("#<end>")[0].split("#"))
        if line and not 2 <= len(steps) <= 100:
            raise UsageError(f"{path}, line {number}: '{shorten(line, 80)}' is not entity#relation#entity...")
        layout = Layout("entity", (start,))
        for relation in steps[::2]:
            layout = Layout("hop", (relation,), (layout,))
        layouts += [layout] if line else []
    return layouts
