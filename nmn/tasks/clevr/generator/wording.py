"""English for phrases and for each kind of question."""

import random
import re

from ..functions import ATTRIBUTES, RELATIONS, SYNONYMS, VALUES
from .phrases import Link, Phrase

_NAMES = {value: [value, *(word for word, own in SYNONYMS.items() if own == value)] for value in VALUES}
_SIDES = {side: [f"{side} of", f"to the {side} of", f"on the {side} side of"] for side in ("left", "right")}
_PLACES = {**_SIDES, "front": ["in front of"], "behind": ["behind"]}
_COMPARATIVES = {"greater_than": ("more", "greater"), "less_than": ("fewer", "less")}


class Wording:
    """Says things in one of several ways, at random."""

    def __init__(self, rng: random.Random) -> None:
        self.pick = rng.choice

    def count(self, phrase: Phrase) -> str:
        """Ask how many objects a phrase means."""
        opening = f"{self.pick(['how many', 'what number of'])} {self._nouns(phrase, 's')}"
        if phrase.alternatives:
            first, second = (self._phrase(alternative, "s") for alternative in phrase.alternatives)
            return _sentence(f"{opening} are {self.pick(['', 'either '])}{first} or {second}")
        if not phrase.links:
            return _sentence(f"{opening} {self.pick(['are there', 'can be seen'])}")
        preface, it = self._preface(phrase)
        return _sentence(f"{preface}{opening} {self._predicate(phrase, 's', it)}")

    def exist(self, phrase: Phrase) -> str:
        """Ask whether it means any."""
        preface, it = self._preface(phrase)
        one, many = self._phrase(phrase, "", it), self._phrase(phrase, "s", it)
        return _sentence(preface + self.pick([f"is there a {one}", f"are there any {many}"]))

    def query(self, phrase: Phrase, attribute: str) -> str:
        """Ask for an attribute of the object."""
        thing = self._phrase(phrase, "")
        forms = [f"what {attribute} is {{}}"]
        forms += {"size": ["how big is {}"], "material": ["what is {} made of"]}.get(attribute, [])
        direct = [form.format(f"the {thing}") for form in [*forms, f"what is the {attribute} of {{}}"]]
        later = [f"there is a {thing}; {form.format('it')}" for form in [*forms, f"what is its {attribute}"]]
        return _sentence(self.pick([*direct, *direct, *later, f"the {thing} has what {attribute}"]))

    def same(self, first: Phrase, second: Phrase, attribute: str) -> str:
        """Ask whether two objects share an attribute."""
        a, b, same = self._phrase(first, ""), self._phrase(second, ""), f"the same {attribute}"
        forms = [
            f"does the {a} have {same} as the {b}",
            f"do the {a} and the {b} have {same}",
            f"is the {a} {'made of ' * (attribute == 'material')}{same} as the {b}",
            f"is the {attribute} of the {a} the same as the {b}",
            f"there is a {a}; does it have {same} as the {b}",
        ]
        return _sentence(self.pick(forms))

    def compare(self, first: Phrase, second: Phrase, function: str) -> str:
        """Ask how the sizes of two sets compare."""
        a, b = self._phrase(first, "s"), self._phrase(second, "s")
        if function in _COMPARATIVES:
            short, long = _COMPARATIVES[function]
            forms = [f"are there {short} {a} than {b}", f"is the number of {a} {long} than the number of {b}"]
        else:
            forms = [f"are there as many {a} as {b}", f"is the number of {a} the same as the number of {b}"]
            forms += [f"are there {self.pick(['the same', 'an equal'])} number of {a} and {b}"]
        return _sentence(self.pick(forms))

    def _nouns(self, phrase: Phrase, plural: str) -> str:
        words = [self.pick(_NAMES[value]) for value in phrase.values]
        if not set(phrase.values) & set(ATTRIBUTES["shape"]):
            words.append(self.pick(["thing", "object"]))
        is_other = any(link.word not in RELATIONS for link in phrase.links) and self.pick([True, False])
        return "other " * is_other + " ".join(words) + plural

    def _phrase(self, phrase: Phrase, plural: str, it: bool = False) -> str:
        nouns = self._nouns(phrase, plural)
        if not phrase.links:
            return nouns
        if len(phrase.links) == 1 and phrase.links[0].word in RELATIONS and self.pick([True, False]):
            return f"{nouns} {self._link(phrase.links[0], it)}"
        return f"{nouns} that {self._predicate(phrase, plural, it)}"

    def _predicate(self, phrase: Phrase, plural: str, it: bool) -> str:
        be, have = ("are", "have") if plural else ("is", "has")
        said = " and ".join(self._link(link, it) for link in reversed(phrase.links))  # as CLEVR orders them
        if phrase.links[0].word in RELATIONS:
            return f"{be} {self.pick(['', 'both ']) * (len(phrase.links) > 1)}{said}"
        return f"{self.pick([be, have, f'{be} made of' if phrase.links[0].word == 'material' else be])} {said}"

    def _link(self, link: Link, it: bool) -> str:
        relation = self.pick(_PLACES[link.word]) if link.word in RELATIONS else f"the same {link.word} as"
        return f"{relation} {'it' if it else 'the ' + self._phrase(link.anchor, '')}"

    def _preface(self, phrase: Phrase) -> tuple[str, bool]:
        """Now and then, a first clause that introduces the anchor, which is then called 'it'."""
        if len(phrase.links) != 1 or phrase.links[0].word not in RELATIONS or self.pick([True, True, False]):
            return "", False
        return f"there is a {self._phrase(phrase.links[0].anchor, '')}; ", True


def _sentence(text: str) -> str:
    text = re.sub(r"\ba (?=[aeiou])", "an ", text.replace(" a other ", " another "))
    return f"{text[0].upper()}{text[1:]}?"
