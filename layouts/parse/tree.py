"""Dependency trees of questions, with spaCy's usual mistakes on them repaired."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nmn.syntax.tokens import PREPOSITION_PHRASE, preposition_name

from .english import english

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

LIGHT_NOUNS = {"thing", "object", "item", "shape", "one", "something", "anything", "everything"}
_SPATIAL = "above|below|under|over|beneath|underneath|behind|beside|near|inside|outside|atop"
RELATION = rf"(?:{PREPOSITION_PHRASE.pattern}|\b(?:{_SPATIAL})\b(?!-))"
_RELATIONS = re.compile(rf"(?:{RELATION}(?: |$))+")
_STAND_IN = "near "
_PAIRS = {"glasses", "sunglasses", "shorts", "pants", "jeans", "scissors"}  # which have no singular


@dataclass(eq=False)
class Node:
    """A word with those that depend on it, in sentence order."""

    position: int
    word: str  # lower case; a plural noun is made singular
    lemma: str
    tag: str  # coarse part of speech
    role: str  # dependency label
    relations: tuple[str, ...] = ()  # what a preposition stands for, outermost first
    children: list[Node] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        """This node and all below it."""
        yield self
        for child in self.children:
            yield from child.walk()

    def having(self, *roles: str) -> list[Node]:
        """The children in any of `roles`."""
        return [child for child in self.children if child.role in roles]

    def adopt(self, child: Node, role: str) -> None:
        """Make `child` a dependent."""
        child.role = role
        self.children = sorted([*self.children, child], key=lambda node: node.position)


def parse_questions(questions: Sequence[str]) -> list[Node]:
    """The repaired tree of each question, given in lower case and without its question mark."""
    simplified = [_simplify(question) for question in questions]
    docs = english().pipe((_one_sentence(text) for text, _ in simplified), batch_size=256)
    trees = [_convert(doc[:].root, relations) for doc, (_, relations) in zip(docs, simplified, strict=True)]
    for tree in trees:
        _free_predicate(tree)
    return trees


def _simplify(words: str) -> tuple[str, dict[int, tuple[str, ...]]]:
    """Put one plain preposition for each run of spatial relations, and note by offset what it stands for.

    Left in, "left" and "right" are read as verbs, nouns and heads of compounds, and stacked relations as siblings or
    adverbs.
    """
    text, relations, end = "", {}, 0
    for run in _RELATIONS.finditer(words):
        text += words[end : run.start()]
        relations[len(text)] = tuple(PREPOSITION_PHRASE.sub(preposition_name, run[0]).split())
        text, end = text + _STAND_IN, run.end()
    text += words[end:]
    return text[:1].upper() + text[1:].rstrip() + "?", relations


def _one_sentence(text: str) -> Doc:
    doc = english().make_doc(text)
    for token in doc:
        token.is_sent_start = token.i == 0
    return doc


def _convert(token: Token, relations: dict[int, tuple[str, ...]]) -> Node:
    lemma = token.lemma_.lower()
    is_plural = token.tag_ in ("NNS", "NNPS", "VBZ") and token.lower_ not in _PAIRS  # "spheres" passes for a verb
    word = lemma if is_plural else token.lower_
    children = [_convert(child, relations) for child in token.children if not child.is_punct]
    if token.idx in relations:
        return Node(token.i, word, lemma, "ADP", "prep", relations[token.idx], children)
    return Node(token.i, word, lemma, token.pos_, token.dep_, (word,) if token.dep_ == "prep" else (), children)


def _free_predicate(root: Node) -> None:
    """In "is a circle green" the last word is the predicate, though spaCy often has it head the phrase before it."""
    if root.lemma != "be" or root.position != 0:
        return
    for parent in list(root.walk()):
        for last in parent.children:
            before = last.having("compound", "npadvmod", "nmod", "amod")
            if not before or last.position < max(n.position for n in root.walk() if n.role not in ("conj", "cc")):
                continue
            lacks_predicate = root.children == [last]
            follows_noun = before[-1].tag == "NOUN" and (last.tag == "ADJ" or before[-1].word in LIGHT_NOUNS)
            if not (lacks_predicate or follows_noun):
                continue
            head = before[-1]
            for child in [child for child in last.children if child.position < last.position]:
                last.children.remove(child)
                if child is not head:
                    head.adopt(child, child.role)
            head.tag = "NOUN"
            parent.children.remove(last)
            parent.adopt(head, "nsubj" if parent is root else last.role)
            root.adopt(last, "acomp")
            return
