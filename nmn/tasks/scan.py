"""SCAN (Lake and Baroni, 2018): commands whose answers are sequences of actions. There is no world."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UsageError, shorten, unknown_name
from ..files import read_lines
from ..spreadsheets import read_json_rows
from ..syntax.layout import Layout
from ..syntax.tokens import check_question
from .examples import Examples
from .task import Task, task

VERBS, SIDES, MANNERS = ("walk", "look", "run", "jump", "turn"), ("left", "right"), ("opposite", "around")
_CLAUSE = re.compile(rf"({'|'.join(VERBS)})(?: (?:(opposite|around) )?(left|right))?(?: (twice|thrice))?")
_LINE = re.compile(r"IN: (.+) OUT: (.+)")


@task("scan")
class Scan(Task):
    """Commands such as "jump around right twice", in one of SCAN's train and test `division`s."""

    unit = "question"
    exact_modules = "scan"

    def __init__(self, division: str = "around_right") -> None:
        self.division = division

    def read(self, data: Path | None, split: str) -> Examples:
        if data is None or not data.is_dir():
            raise UsageError("name SCAN's folder with --data DIR")
        files = {path.name.partition(".")[0]: path for path in sorted(data.glob("*.*")) + sorted(data.glob("*/*.txt"))}
        part = "dev" if split == "val" else split
        names = [f"{part}_{self.division}", f"tasks_{part}_{self.division}", f"tasks_{part}_template_{self.division}"]
        path = next((files[name] for name in names if name in files), None)
        if path is None:
            raise UsageError(f"{data}: {unknown_name('file', names[0], files)}; set task.division, or the split")
        rows = _read(path)
        questions = [
            check_question(question, f"{path}, line {line}: the command") for line, (question, _) in rows.items()
        ]
        answers = [" ".join(answer.split()) for _, answer in rows.values()]
        layouts, worlds = list(map(layout_of, questions)), np.zeros(len(rows), dtype=np.int64)
        return Examples(
            split, list(map(str, rows)), questions, worlds, lambda _: [None], answers, layouts, files=[path]
        )

    def only_world(self, data: Path | None) -> Any:
        return [None]

    def targets(self, answer: Any) -> Mapping[str, float]:
        return {}  # an answer is built, and not chosen from a list


def _read(path: Path) -> dict[int, tuple[str, str]]:
    """The original lines of 'IN: ... OUT: ...', or JSON lines."""
    if path.suffix != ".txt":
        return {
            line: (row["question"], row["answer"]) for line, row in read_json_rows(path, "question", "answer").items()
        }
    rows = {}
    for number, line in enumerate(read_lines(path), 1):
        if found := _LINE.fullmatch(line):
            rows[number] = found[1], found[2]
        elif line:
            raise UsageError(f"{path}, line {number}: '{shorten(line, 60)}' is not 'IN: command OUT: actions'")
    if not rows:
        raise UsageError(f"{path} holds no commands")
    return rows


def layout_of(command: str) -> Layout | None:
    """The program of a command, by SCAN's grammar: 'jump around right' is act[jump](manner[around](side[right]))."""
    first, *rest = re.split(" (and|after) ", " ".join(command.lower().split()))
    clauses = [_CLAUSE.fullmatch(text) for text in (first, *rest[1:])]
    if None in clauses or len(clauses) > 2:
        return None
    layouts = []
    for verb, manner, side, times in (clause.groups() for clause in clauses if clause):
        way = Layout("side", (side,)) if side else Layout("ahead")
        phrase = Layout("act", (verb,), (Layout("manner", (manner,), (way,)) if manner else way,))
        layouts.append(Layout(times, (), (phrase,)) if times else phrase)
    return Layout(rest[0], (), tuple(layouts)) if rest else layouts[0]
