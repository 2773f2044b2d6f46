import numpy as np
import pytest
import torch
from torch import nn

import nmn
from nmn import Attention, Execution, Layout, ModuleError, Packed, Patch, UsageError
from nmn.recipe import Modules
from tests.stress_set import make_library, random_worlds


@nmn.module("drop", set="odd")
class Drop(nmn.Module):
    def __init__(self):
        super().__init__()
        self.dropout = nn.Dropout()

    def forward(self, x: Attention) -> Attention:
        return self.dropout(x)


@nmn.module("picky", set="odd")
class Picky(nmn.Module):
    def forward(self, word: nmn.Raw, x: Attention) -> Attention:
        if "bad" in word:
            raise ZeroDivisionError("no good")
        return x


@nmn.module("normed", set="odd")
class Normed(nmn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm2d(1)

    def forward(self, x: Attention) -> Attention:
        return self.norm(x)


def run(texts, world_of, library=None, **options):
    library = library or make_library()
    packed = Packed.of(library.grammar, [Layout.parse(text) for text in texts])
    return Execution(library, random_worlds(3), packed, np.array(world_of), **options)


def calls(execution):
    return [line.split(". ")[1] for line in str(execution.plan).splitlines()[1:]]


def test_equal_subtrees_on_one_world_run_once():
    execution = run(["answer(minus(find[a], find[a]))"] * 3 + ["answer(find[a])"], [0, 0, 1, 0])
    assert calls(execution) == ["find x 2", "minus x 2", "answer x 3"]


def test_roots_at_different_heights_merge():
    execution = run(["answer(find[a])", "answer(move[a](move[a](find[b])))", "answer(move[b](find[c]))"], [0, 0, 0])
    assert calls(execution)[0] == "find x 3"
    assert calls(execution)[-1] == "answer x 3"


def test_a_patch_leaves_equal_layouts_alone():
    patch = Patch([0], (0,), torch.zeros(1, 1, 2, 5).double())
    patched, plain = run(["answer(find[a])"] * 2, [0, 0], patches=[patch]).values(np.arange(2))
    assert torch.allclose(plain, run(["answer(find[a])"], [0]).values(np.arange(1))[0])
    assert not torch.allclose(patched, plain)


def test_dropout_is_not_shared_in_training():
    library = make_library(Modules(set="stress", add=["odd.drop"]))
    texts = ["answer(drop(find[a]))"] * 4
    assert calls(run(texts, [0] * 4, library.train())) == ["find x 1", "drop x 4", "answer x 4"]
    assert calls(run(texts, [0] * 4, library.eval())) == ["find x 1", "drop x 1", "answer x 1"]


def test_extending_reuses_what_has_run():
    execution = run(["move[a](find[a])"], [0])
    execution.extend(Packed.of(execution.library.grammar, [Layout.parse("answer(move[a](find[a]))")]), np.array([0]))
    assert calls(execution) == ["answer x 1"]


def test_an_exception_names_its_layout_and_node():
    library = make_library(Modules(set="stress", add=["odd.picky"]))
    with pytest.raises(ModuleError, match=r"'answer\(picky\[bad\]\(find\[b\]\)\)': picky\[bad\] at address \(0,\)"):
        run(["answer(picky[fine](find[a]))", "answer(picky[bad](find[b]))"], [0, 0], library)


def test_batch_normalisation_is_refused():
    with pytest.raises(UsageError, match="'normed' uses batch normalisation"):
        make_library(Modules(set="stress", add=["odd.normed"]))


def test_initial_weights_do_not_depend_on_other_modules_or_words():
    plain = make_library().state_dict()
    more = make_library(Modules(set="stress", add=["odd.drop"]), words=["0", "a", "b", "c"]).state_dict()
    assert torch.equal(plain["calls.find[].table.weight"][1:], more["calls.find[].table.weight"][2:])
    assert torch.equal(plain["calls.answer[].linear.weight"], more["calls.answer[].linear.weight"])
