from pathlib import Path

import pytest

import nmn

TEMPLATE = """
from typing import Annotated
import torch, nmn
from nmn import Attention

@nmn.module("mine")
class Mine(nmn.Module):
    def forward(self, a: {takes}, b: Attention) -> {gives}:
        return {body}
"""


def problems(body, takes="Attention", gives="Attention"):
    Path("mine.py").write_text(TEMPLATE.format(body=body, takes=takes, gives=gives))
    return nmn.check("mine.py", {"extends": "shapes", "task": {"images_per_question": 1}})["mine"].problems


def test_a_sound_module_passes():
    assert problems("(a - b).abs()") == []


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a * b / b.sum()", "depends on the other rows"),
        ("(a * b).flatten(1)", "the shape [rows, 9], not [rows, 1, 3, 3]"),
        ("(a * b)[:1]", "given 7 rows, but gave 1"),
        ("a * (b > 0.2)", "no gradient reaches input 2"),
        ("a.mul_(b)", "in place"),
        ("(a - a).sqrt() + b", "gradient of input 1 holds NaN"),
        ("(a - 5).log() + b", "output holds NaN"),
        ("a @ b.flatten(1)", "input shapes: [7, 1, 3, 3], [7, 1, 3, 3]"),
    ],
)
def test_faults_are_found(body, message):
    [problem] = problems(body)
    assert message in problem


def test_a_label_must_have_a_logit_for_each_answer():
    assert "not [rows, 2]" in problems("(a * b).flatten(1)", gives="nmn.Label")[0]


def test_an_input_that_nothing_gives():
    assert "no module gives Odd" in problems("b", takes="Annotated[torch.Tensor, nmn.Type('Odd')]")[0]


def test_a_missing_annotation_is_placed():
    with pytest.raises(nmn.UsageError, match=r"mine.py, line 6: module 'mine': parameter 'a'"):
        problems("b", takes="int")


BUILT = """
import torch, nmn
from nmn import Attention

@nmn.module("mine")
class Mine(nmn.Module):
    def __init__(self, words):
        {}

    def forward(self, a: Attention) -> Attention:
        return a

@nmn.module("sound")
class Sound(nmn.Module):
    def forward(self, a: Attention) -> Attention:
        return -a
"""


@pytest.mark.parametrize(
    ("body", "message"),
    [("super().__init__(); nmn.WordTable(len(words))", "not their number"), ("self.size = 1", "AttributeError")],
)
def test_a_constructors_bug_is_one_modules_finding(body, message):
    Path("mine.py").write_text(BUILT.format(body))
    found = nmn.check("mine.py")
    assert message in found["mine"].problems[0]
    assert found["sound"].problems == []


@pytest.mark.parametrize("held", ["[torch.nn.Linear(1, 1)]", "{'a': torch.nn.Parameter(torch.ones(1))}"])
def test_weights_that_would_never_be_trained_are_refused(held):
    Path("mine.py").write_text(BUILT.format(f"super().__init__(); self.layers = {held}"))
    with pytest.raises(nmn.UsageError, match="'layers', where they would not be trained"):
        nmn.check("mine.py")


def test_one_word_without_its_comma_is_no_list():
    with pytest.raises(nmn.UsageError, match="tuple of words"):
        nmn.OneOf("left")
