"""Mou et al., "Coupling Distributed and Symbolic Execution for Natural Language Queries" (2017)."""

from collections.abc import Mapping
from typing import Any

from ...options import construct
from ...recipe import Recipe
from ...seeding import seeded
from ...syntax.vocabulary import Vocabulary
from ...tasks.examples import Examples
from ..model import Vocabularies, model
from ..network import Network
from .enquirer import Enquirer


@model("coupled")
class Coupled(Network):
    """A module network over tables with an Enquirer beside it, whose attention guides the first search for layouts."""

    def __init__(self, recipe: Recipe, enquirer: dict[str, Any] | None = None) -> None:
        super().__init__(recipe)
        self.enquirer = construct(Enquirer, enquirer or {}, "model.enquirer")

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        own = self.enquirer.survey(train, questions)
        return super().survey(train, questions) | {f"enquirer/{name}": words for name, words in own.items()}

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        super().build(vocabularies, sizes, seed)
        own = {name.removeprefix("enquirer/"): words for name, words in vocabularies.items() if "enquirer/" in name}
        with seeded(seed, "enquirer"):
            self.enquirer.build(own, sizes, seed)
