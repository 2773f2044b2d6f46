"""The HTML pages. Each is one file, with no scripts and no outside requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from ..evaluation.ask import Answer
from .pictures import curves_address, picture_address, veil_address
from .steps import views_of
from .tables import Table, comparison_tables


@dataclass(frozen=True)
class Case:
    """One example, with each arm's answer (or the reason why it has no layout) and its score."""

    id: str
    question: str
    truth: Any
    arms: dict[str, tuple[Answer | str, float]]

    @property
    def picture(self) -> Any:
        """The world, if it can be drawn."""
        return next((answer.picture for answer, _ in self.arms.values() if isinstance(answer, Answer)), None)


@dataclass(frozen=True)
class Disagreements:
    """How many examples got different answers, how many got equal answers by different layouts, and some of them."""

    answers: int
    layouts: int
    cases: list[Case]


def answer_page(answer: Answer) -> str:
    """The layout as a tree, with each step's attention over the image."""
    return _render("answer.html", answer=answer)


def comparison_page(results: Mapping[str, Any], disagreements: Disagreements) -> str:
    """The tables, the learning curves and the examples on which the arms disagree."""
    tables, curves = comparison_tables(results), curves_address(results["arms"])
    return _render("comparison.html", results=results, tables=tables, curves=curves, disagreements=disagreements)


def findings_page(name: str, tables: Sequence[Table], cases: Sequence[Case], charts: Sequence[str]) -> str:
    """What an analysis found."""
    return _render("findings.html", name=name, tables=tables, cases=cases, charts=charts)


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"views": views_of, "picture": picture_address, "veil": veil_address}
    return environment.get_template(template).render(values)
