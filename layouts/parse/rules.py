"""From a dependency tree to a layout of the classic modules.

Content words become `attend`, prepositions and verbs with objects `re-attend`, and what is said of one thing is
joined by `combine[and]`. The question word picks the root (Andreas et al., "Neural Module Networks", 2016).
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from nmn import Layout
from nmn.syntax.classic import ANYTHING, join

from .tree import LIGHT_NOUNS, Node

_QUESTION_WORDS = {"what", "which", "who", "whose", "whom", "where", "when", "why", "how"}
_LIGHT_VERBS = {"be", "do", "have", "exist", "see", "seem", "appear"}
_PROPERTIES = {"color", "colour", "colored", "size", "shape", "material", "kind", "type", "sort", "style", "brand"}
_PICTURES = {"picture", "photo", "photograph", "image", "pic", "scene", "shot", "frame"}
_PEOPLE = {"he", "she", "they", "him", "them", "anyone", "someone", "anybody", "somebody", "everyone", "everybody"}
_FILLERS = {"there", "here", "other", "many", "any", "some", "also", "else", "either", "both", "visible"}
_FILLERS |= {"shown", "pictured", "depicted", "very", "currently", "probably", "likely", "really", "located"}
_CONTENT_TAGS = {"NOUN", "PROPN", "ADJ", "VERB", "ADV", "NUM", "X"}
_OBJECTS = ("pobj", "dobj", "pcomp")


class Reading(NamedTuple):
    """What one parsed sentence asks, and all that it says of the thing that it asks about."""

    module: str
    word: str
    conditions: tuple[Layout, ...]
    names_a_thing: bool  # if only by a word such as "object"


def read(root: Node) -> Reading:
    """Read a sentence's tree."""
    module, word = _take_question(root)
    for node in list(root.walk()):
        node.children = [child for child in node.children if not _says_in_the_picture(child)]
    return Reading(module, word, tuple(_conditions(root)), bool(_light_nouns(root)))


def last_resort(reading: Reading) -> Layout:
    """Where to look when a question says nothing else: at the animal of "what animal is this", or at anything."""
    is_a_thing = reading.module == "classify" and reading.word not in _PROPERTIES | _QUESTION_WORDS
    return Layout("attend", (reading.word,)) if is_a_thing else ANYTHING


def _take_question(root: Node) -> tuple[str, str]:
    """Decide the root module and its word, and blank the words that this uses up."""
    nodes = sorted(root.walk(), key=lambda node: node.position)
    # A question word further on opens a relative clause, unless it determines a noun or ends the sentence.
    asking = (
        node
        for place, node in enumerate(nodes)
        if node.word in _QUESTION_WORDS
        and (place < 2 or node.role == "det" or node is nodes[-1] or _is_many(node, nodes))
    )
    wh = next(asking, None)
    topic = _topic(root, wh, nodes) if wh else root if root.tag == "NOUN" and _is_fragment(root, nodes) else None
    if topic is not None:
        word, topic.word = topic.word, ""
        counts = word == "many" or (word == "number" and any(child.word == "of" for child in topic.children))
        return ("measure", "count") if counts else ("classify", word)
    if wh is not None:
        return "classify", "doing" if any(node.word == "doing" for node in nodes) else wh.word
    words = {node.word for node in nodes}
    return (
        ("classify", "which") if "or" in words and words.isdisjoint({"there", "any", "either"}) else ("measure", "is")
    )


def _is_many(wh: Node, nodes: list[Node]) -> bool:
    return wh.word == "how" and any(node.word == "many" and node.position == wh.position + 1 for node in nodes)


def _topic(root: Node, wh: Node, nodes: list[Node]) -> Node | None:
    """The word that a question word asks about: what color, how big, how many, what is the color of."""
    after = next((node for node in nodes if node.position == wh.position + 1), None)
    if after is not None and (after.word in _PROPERTIES or _is_many(wh, nodes)):
        return after
    head = next((node for node in nodes if wh in node.children), None)
    if head is not None and head.tag not in ("AUX", "VERB") and (wh.role == "det" or wh.word == "how"):
        return head
    if wh.word in ("what", "which") and root.lemma == "be":
        return next((child for child in root.children if child is not wh and _owner(child)), None)
    return None


def _is_fragment(root: Node, nodes: list[Node]) -> bool:
    """Whether it is one such as "color of the bus" or "number of dogs"."""
    return root.word in _PROPERTIES | {"number", "name"} and all(node.tag != "AUX" for node in nodes)


def _says_in_the_picture(node: Node) -> bool:
    inside = [other for other in node.walk() if other is not node and other.role != "det"]
    return node.word in ("in", "on", "within") and len(inside) == 1 and inside[0].word in _PICTURES


def _owner(noun: Node) -> bool:
    return any(child.word == "of" or child.role == "poss" for child in noun.children)


def _conditions(node: Node) -> list[Layout]:
    """Everything that a word and its dependents say of one thing, in sentence order."""
    relates = node.relations or (node.tag == "VERB" and (_is_content(node) or node.lemma == "have"))
    related = node.having(*_OBJECTS) if relates else []
    own = _relate(node, related)
    if own and node.tag == "VERB" and related[0].position < node.position:
        # "How many hats does the man wear" is about the hats, and finds them from the man.
        subjects = node.having("nsubj")
        own = [*_described(related), *wrap((f"{node.lemma}_by",), _described(subjects))]
        related += subjects
    # A verb or preposition whose object is missing or asked for still says something: is it on, what does he hold.
    if not own and (_is_content(node) or ((node.relations or node.role == "prt") and node.word != "of")):
        own = [Layout("attend", ((*node.relations, node.word)[0],))]
    placed = [(node.position, own)]
    for child in node.children:
        if child not in related and child.role != "conj":
            placed.append((child.position, _conditions(child)))
    said = [parts for _, parts in sorted(placed, key=lambda pair: pair[0]) if parts]
    # "a circle is not red" denies the last thing said; "not red" and "no red circle" deny the whole phrase.
    denied = any(child.role == "neg" or child.word == "no" for child in node.children)
    kept = len(said) if not denied else max(len(said) - 1, 0) if node.tag in ("AUX", "VERB") else 0
    conditions = [*chain(*said[:kept]), *wrap(("not",), [*chain(*said[kept:])])]
    for other in node.having("conj"):
        joined_by_or = any(n.word == "or" for n in (*node.having("cc"), *other.having("cc")))
        both = [join("and", conditions), join("and", _conditions(other))]
        conditions = _listed(join("or" if joined_by_or else "and", [side for side in both if side]))
    return conditions


def _relate(node: Node, objects: list[Node]) -> list[Layout]:
    conditions = _described(objects)
    if node.word == "of":  # "the color of the vase" looks at the vase
        return conditions
    return wrap(node.relations or (node.lemma,), conditions)


def _described(phrases: list[Node]) -> list[Layout]:
    return [part for phrase in phrases for part in _conditions(phrase) or _light_nouns(phrase)]


def _is_content(node: Node) -> bool:
    empty = not node.word or node.word in LIGHT_NOUNS | _FILLERS | _QUESTION_WORDS or node.lemma in _LIGHT_VERBS
    return (node.tag in _CONTENT_TAGS or node.word in _PEOPLE) and not empty and node.role != "neg"


def _light_nouns(node: Node) -> list[Layout]:
    """What to attend to when a phrase has no word but one such as "thing"."""
    return [ANYTHING] if any(n.word in LIGHT_NOUNS for n in node.walk()) else []


def wrap(relations: Sequence[str], conditions: list[Layout]) -> list[Layout]:
    """The condition of standing in these relations, outermost first, to what meets `conditions`; or none."""
    for relation in reversed(relations):
        conditions = [Layout("re-attend", (relation,), (region,)) for region in _listed(join("and", conditions))]
    return conditions


def _listed(layout: Layout | None) -> list[Layout]:
    return [layout] if layout else []
