"""The value of each step of an answer, in a form that people can read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from ..errors import shorten
from ..evaluation.ask import Answer
from ..execution.trace import Chosen, Step
from ..execution.values import Masked
from .tables import Table

_TOP_ANSWERS = 3
_SPELLED_NUMBERS = 16
_LISTED_THINGS = 6
_CANVAS = 140  # cells a side, on which boxes are drawn


@dataclass
class View:
    """One step: a line about its value, and the value as a map or as likely answers where it is one."""

    step: Step
    text: str
    attention: np.ndarray | None = None  # [height, width], from 0 to 1
    answers: list[tuple[str, float]] = field(default_factory=list)
    children: list[View] = field(default_factory=list)


def views_of(answer: Answer) -> list[View]:
    """A view of each step, parents first, each holding its children."""
    views = {step.address: _view(step, answer.labels) for step in answer.steps}
    for address, view in views.items():
        if address:
            views[address[:-1]].children.append(view)
    return list(views.values())


def answer_record(answer: Answer) -> dict[str, Any]:
    """The answer as `--json` prints it."""
    steps = [
        {"address": list(view.step.address), "call": view.step.node.call, "type": view.step.type, "value": view.text}
        | _numbers(view)
        | ({"value": view.step.value[0]} if isinstance(view.step.value, list) else {})
        for view in views_of(answer)
    ]
    names = ("question", "answer", "probability", "truth", "layout_source", "unknown_words")
    return {name: getattr(answer, name) for name in names} | {
        "layout": answer.layout and str(answer.layout),
        "steps": steps,
    }


def _numbers(view: View) -> dict[str, Any]:
    if isinstance(chosen := view.step.value, Chosen):
        arrays = {"weights": chosen.weights, "boxes": chosen.boxes}
        return {name: array.astype(float).round(4).tolist() for name, array in arrays.items() if array is not None}
    return {} if view.attention is None else {"attention": view.attention.astype(float).round(4).tolist()}


def steps_table(answer: Answer) -> Table:
    """The layout as an indented tree, with each step's value."""
    rows = [
        ["  " * len(view.step.address) + view.step.node.call, view.step.type, view.text] for view in views_of(answer)
    ]
    return Table("", ["step", "type", "value"], rows, labels=3)


def _view(step: Step, labels: Sequence[str]) -> View:
    if step.value is None:
        return View(step, "failed")
    if isinstance(step.value, Chosen):
        return _chosen_view(step, step.value)
    value = step.value.values[:, step.value.mask[0]] if isinstance(step.value, Masked) else step.value
    if not isinstance(value, Tensor):
        return View(step, shorten(str(value[0] if isinstance(value, list) else value), 120))
    row = value[0].detach().float().cpu()
    if step.type == "Label" and row.shape == (len(labels),):
        shares, numbers = row.softmax(0).topk(min(_TOP_ANSWERS, len(labels)))
        top = [(labels[number], share) for number, share in zip(numbers.tolist(), shares.tolist(), strict=True)]
        return View(step, ", ".join(f"{label} {share:.0%}" for label, share in top), answers=top)
    if row.ndim == 3 and len(row) == 1:
        return _map_view(step, row[0].numpy())
    if row.numel() <= _SPELLED_NUMBERS:
        return View(step, " ".join(f"{number:.3g}" for number in row.flatten().tolist()))
    size = "x".join(map(str, row.shape))
    if row.ndim == 3:
        return View(step, f"{size} features, drawn by their norm", _stretched(row.norm(dim=0).numpy()))
    return View(step, f"{size} numbers")


def _map_view(step: Step, cells: np.ndarray) -> View:
    row, column = np.unravel_index(cells.argmax(), cells.shape)
    peak = f"peak {cells.max():.2f} at row {row}, column {column}"
    if cells.min() < -1e-3 or cells.max() > 1 + 1e-3:
        return View(step, f"{peak}; lowest {cells.min():.2f}", _stretched(cells))
    lit = int((cells > 0.5).sum())
    return View(step, f"{lit} of {cells.size} cells" + (f"; {peak}" if cells.max() >= 0.005 else ""), cells.clip(0, 1))


def _chosen_view(step: Step, chosen: Chosen) -> View:
    order = np.argsort(-chosen.weights.round(2), kind="stable")
    listed = [
        f"{chosen.names[n] if chosen.names else n}" + f" ({chosen.weights[n]:.2f})" * bool(chosen.weights[n] < 0.995)
        for n in order[chosen.weights[order] >= 0.005]
    ]
    drawn = None if chosen.boxes is None else _drawn(chosen.weights, chosen.boxes)
    more = f" and {len(listed) - _LISTED_THINGS} more" * (len(listed) > _LISTED_THINGS)
    return View(step, ", ".join(listed[:_LISTED_THINGS]) + more or "none", drawn)


def _drawn(weights: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    cells = np.zeros((_CANVAS, _CANVAS))
    for weight, box in zip(weights, (boxes.clip(0, 1) * _CANVAS).round().astype(int), strict=True):
        area = cells[box[1] : box[3], box[0] : box[2]]
        np.maximum(area, weight, out=area)
    return cells.clip(0, 1)


def _stretched(cells: np.ndarray) -> np.ndarray:
    return (cells - cells.min()) / (np.ptp(cells) or 1)
