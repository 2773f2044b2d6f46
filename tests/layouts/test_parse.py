import itertools
import sys

import pytest

import nmn
from nmn.layouts.parse import english, remembered
from nmn.tasks.shapes.language import COLORS, MOVES, SHAPES, Query


@pytest.mark.parametrize(
    ("question", "layout"),
    [
        (
            "Is there a red shape above a circle?",
            "measure[is](combine[and](attend[red], re-attend[above](attend[circle])))",
        ),
        ("what color is the vase?", "classify[color](attend[vase])"),
        ("What is the color of the vase", "classify[color](attend[vase])"),
        (
            "Are there fewer dogs that are behind the old fence than cats?",
            "measure[fewer](combine[versus](combine[and](attend[dog], re-attend[behind](combine[and](attend[old],"
            " attend[fence]))), attend[cat]))",
        ),
        (
            "There is a van near the house; does it have the same height as the tree?",
            "classify[same_height](combine[pair](combine[and](attend[van], re-attend[near](attend[house])),"
            " attend[tree]))",
        ),
        ("how many dogs are there?", "measure[count](attend[dog])"),
        (
            "IS A LAMP TO THE LEFT OF A SOFA",
            "measure[is](combine[and](attend[lamp], re-attend[left_of](attend[sofa])))",
        ),
    ],
)
def test_examples(question, layout):
    assert str(nmn.layout(question)[0]) == layout


def test_every_shapes_question_gets_its_gold_layout():
    chains = [chain for length in range(3) for chain in itertools.product(MOVES, repeat=length)]
    queries = list(itertools.starmap(Query, itertools.product(COLORS + SHAPES, chains, COLORS + SHAPES)))
    assert nmn.layout([query.question for query in queries]) == [query.layout for query in queries]


def test_a_question_about_nothing_gets_the_fallback():
    layouts = nmn.layout(["is it?", "What is this?", "what color is it"])
    assert list(map(str, layouts)) == [
        f"{r}(attend[thing])" for r in ("measure[is]", "classify[what]", "classify[color]")
    ]


def test_a_failed_fetch_says_what_to_run(monkeypatch, tmp_path):
    monkeypatch.setenv("NMN_CACHE", str(tmp_path))
    monkeypatch.setattr(english.importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(english, "_fetch_commands", lambda: [[sys.executable, "-c", "raise SystemExit('offline')"]])
    with pytest.raises(nmn.UsageError, match=r"offline.*python -m spacy download en_core_web_sm"):
        english.find_model()
    assert not list(tmp_path.iterdir())


def test_text_is_parsed_once_and_then_comes_from_the_cache(monkeypatch, request):
    english.english()
    own_cache = request.getfixturevalue("own_cache")
    parsed, parse = [], remembered.parse_questions
    monkeypatch.setattr(remembered, "parse_questions", lambda texts: parsed.extend(texts) or parse(texts))
    first = nmn.layout(["Is a dog near a tall tree?", "is a dog near a tall tree"] * 2)
    assert first == nmn.layout(["is a dog near a tall tree"] * 4)
    assert parsed == ["is a dog near a tall tree"]
    next(own_cache.glob("parses/*")).write_text("damaged" * 100)
    assert nmn.layout("is a dog near a tall tree") == first[:1]


@pytest.mark.parametrize(
    "prompt",
    [
        "What color is the kite? Answer the question using a single word or phrase.",
        "What color is the kite?\nA. red\nB. blue\nAnswer with the option's letter.",
        "what color is the kite. answer in one word",
        "What color is the kite\nAnswer briefly",
        "What color is the kite (answer in one word)",
        "What color is the kite?Red or blue?",
        "What color is the kite\N{FULLWIDTH QUESTION MARK} Be brief!",
        "<image>\nQuestion: What color is the kite? Short answer:",
        "Look at the picture. Do not guess. What color is the kite? Explain why.",
        "Have a look. What color is. the kite? Be brief.",
        "There is a kite. What color is it? Use one word.",
    ],
)
def test_only_the_interrogative_sentence_is_parsed(prompt):
    assert str(nmn.layout(prompt)[0]) == "classify[color](attend[kite])"


@pytest.mark.parametrize(
    "question",
    ["Is Mr. Smith near the dog", 'Is the sign saying "why?" near the dog', "Is the 2.5 kg cat near the dog"],
)
def test_punctuation_inside_a_question_does_not_end_it(question):
    [layout] = nmn.layout(f"{question}? Answer yes or no.")
    assert "attend[dog]" in str(layout)
    assert [layout] == nmn.layout(question)
