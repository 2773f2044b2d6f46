"""The examples on which arms part ways, each with every arm's steps."""

from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import LayoutError
from ..evaluation.ask import Answer, explain, prepare_for
from ..report.pages import Case, Disagreements
from ..run import Run
from ..syntax.vocabulary import distinct
from ..tasks.examples import Examples
from ..writing import to_json
from .arms import FLOOR
from .figures import Outcomes

_SHOWN = 12


def find_disagreements(folder: Path, outcomes: Outcomes, examples: Examples, device: str | None) -> Disagreements:
    """Compare each arm's first seed. Different answers come before different layouts, and each question shows once."""
    firsts = {arm: min(runs) for arm, runs in outcomes.items()}
    rivals = [outcomes[arm][seed] for arm, seed in firsts.items() if arm != FLOOR]
    on_answers = _differ([[to_json(answer) for answer in rival.answers] for rival in rivals], len(examples))
    layouts = [[rival.layouts[place] for place in rival.layout_of] for rival in rivals if rival.layout_of]
    on_layouts = _differ(layouts, len(examples)) & ~on_answers
    rows: dict[str, int] = {}
    for row in [*np.flatnonzero(on_answers).tolist(), *np.flatnonzero(on_layouts).tolist()]:
        if len(rows) < _SHOWN:
            rows.setdefault(examples.questions[row], row)
    cases = [Case(examples.ids[row], examples.questions[row], _truth(examples, row), {}) for row in rows.values()]
    for arm, seed in firsts.items() if cases else ():
        run = Run.open(folder / arm / f"seed-{seed}", device=device)
        prepare_for(run, examples)
        for case, row in zip(cases, rows.values(), strict=True):
            case.arms[arm] = _explain(run, examples.take([row])), outcomes[arm][seed].scores[row]
    return Disagreements(int(on_answers.sum()), int(on_layouts.sum()), cases)


def _differ(columns: Iterable[list[Hashable]] | list[list[Any]], count: int) -> np.ndarray:
    """[count]: whether the columns are not all equal there."""
    numbers = distinct(value for column in columns for value in column)[1].reshape(-1, count)
    return (numbers != numbers[:1]).any(0)


def _truth(examples: Examples, row: int) -> Any:
    return examples.answers[row] if examples.answers else None


def _explain(run: Run, example: Examples) -> Answer | str:
    try:
        return explain(run, example)
    except LayoutError as error:
        return str(error)
