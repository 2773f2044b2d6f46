"""A task with nothing of images about it: families of any size, names never seen, and sets as answers."""

from typing import Annotated

import numpy as np

import nmn
from nmn import Fallible, Layout, Raw

Family = Annotated[list[dict[str, str]], nmn.World()]  # each person's parent
People = Annotated[list[frozenset[str]], nmn.Type("People")]
Found = Annotated[People, nmn.Type("Found")]

WORDINGS = {
    "who raised {}": "parent(person[{}])",
    "who descends directly from {}": "children(person[{}])",
    "the offspring of whoever brought up {}": "children(parent(person[{}]))",
}


@nmn.module_set("family")
class FamilySet(nmn.ModuleSet):
    roots = (Found,)


@nmn.module("person", set="family")
class Person(nmn.Module):
    def forward(self, family: Family, name: Raw) -> Fallible[People]:
        absent = [one not in {*own, *own.values()} for own, one in zip(family, name, strict=True)]
        return Fallible([frozenset([one]) for one in name], absent)


@nmn.module("parent", set="family")
class Parent(nmn.Module):
    def forward(self, family: Family, people: People) -> Fallible[Found]:
        parents = [frozenset(own[p] for p in group if p in own) for own, group in zip(family, people, strict=True)]
        return Fallible(parents, [not found for found in parents])


@nmn.module("children", set="family")
class Children(nmn.Module):
    def forward(self, family: Family, people: People) -> Found:
        return [frozenset(c for c in own if own[c] in group) for own, group in zip(family, people, strict=True)]


@nmn.task("family")
class Families(nmn.Task):
    def read(self, data, split):
        rng = np.random.default_rng(len(split))
        families, rows = [], []
        for world in range(40):
            names = [f"{split}{world}x{number}" for number in range(rng.integers(3, 9))]
            family = {name: names[rng.integers(number)] for number, name in enumerate(names) if number}
            families.append(family)
            child = names[rng.integers(1, len(names))]
            siblings = frozenset(name for name in family if family[name] == family[child])
            cases = [(child, frozenset([family[child]])), (family[child], siblings), (child, siblings)]
            for (wording, layout), (name, answer) in zip(WORDINGS.items(), cases, strict=True):
                rows.append((wording.format(name), answer, Layout.parse(layout.format(name)), world))
        questions, answers, layouts, worlds = zip(*rows, strict=True)
        ids = [str(number) for number in range(len(rows))]
        return nmn.Examples(
            split, ids, questions, np.array(worlds), lambda n: [families[i] for i in n], answers, layouts
        )

    def score(self, predicted, answers):
        return np.array([2 * len(a & b) / (len(a) + len(b)) for a, b in zip(predicted, answers, strict=True)])
