import numpy as np
import pytest
from hypothesis import given, strategies as st

from nmn import Layout, LayoutError, Packed, tokenize
from nmn.execution.library import grammar_of
from nmn.recipe import Modules
from nmn.syntax.column import LayoutColumn
from tests.stress_set import WORDS, make_library
from tests.trees import layouts

CLASSIC = grammar_of(Modules())
STRESS = make_library().grammar


@given(layouts(STRESS, WORDS), st.lists(st.text(), max_size=3))
def test_text_round_trips_with_any_literals(below, literals):
    layout = Layout("top", tuple(literals), (below,))
    assert Layout.parse(str(layout)) == layout


@given(st.text(alphabet="ab-[](), \"'\\", max_size=30))
def test_any_text_parses_or_is_refused_clearly(text):
    try:
        layout = Layout.parse(text)
    except LayoutError as error:
        assert "at character" in str(error)
    else:
        assert Layout.parse(str(layout)) == layout


def test_spacing_and_quotes_are_free():
    assert Layout.parse(" a [ 'x y' , z ] ( b , c() ) ") == Layout.parse('a["x y",z](b,c)')


@pytest.mark.parametrize("text", ["a(" * 101 + "b" + ")" * 101, "a[" + "x" * 30_000 + "]"], ids=["deep", "long"])
def test_limits(text):
    with pytest.raises(LayoutError, match="limit"):
        Layout.parse(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("measure[is](classify[color](attend[red]))", "argument 1 of measure must be Attention, but classify gives"),
        ("measure[is](atend[red])", "unknown module 'atend' (did you mean 'attend'?)"),
        ("measure[is](combine[and](attend[red]))", "combine takes 2 arguments but has 1"),
        ("measure(attend[red])", "measure takes 1 literal but has 0"),
        ("attend[red]", "the outermost module must give Label"),
    ],
)
def test_type_errors_name_the_cause(text, message):
    with pytest.raises(LayoutError) as refusal:
        CLASSIC.check(Layout.parse(text))
    assert text in str(refusal.value)
    assert message in str(refusal.value)


def test_a_subtype_fits_its_parent_but_not_the_reverse():
    STRESS.check(Layout.parse("answer(blend[a, b](read, read, read))"))
    with pytest.raises(LayoutError, match="argument 2 of blend must be Sharp"):
        STRESS.check(Layout.parse("answer(blend[a, b](read, find[a], read))"))


@given(st.lists(layouts(STRESS, WORDS), min_size=1, max_size=5))
def test_packed_forms_agree(trees):
    packed = Packed.of(STRESS, trees)
    modules, literals = packed.to_prefix()
    again = Packed.from_prefix(STRESS, modules, literals)
    assert np.array_equal([again.heights, again.spans], [packed.heights, packed.spans])
    assert list(again.to_column()) == trees
    assert [packed.take(np.arange(len(trees))[::-1])[n] for n in range(len(trees))] == trees[::-1]


@given(st.lists(layouts(STRESS, WORDS), min_size=1, max_size=4), st.data())
def test_a_column_finds_the_faults_that_a_check_of_each_tree_does(trees, data):
    def spoil(node):
        module = data.draw(st.sampled_from([node.module] * 30 + [*STRESS.numbers, "other"]))
        return Layout(module, node.literals, tuple(map(spoil, node.children)))

    def is_faulty(tree):
        try:
            return tree is None or not STRESS.check(tree)
        except LayoutError:
            return True

    spoiled = [None, *map(spoil, trees), None]
    column = LayoutColumn.of(spoiled)
    assert STRESS.faults(column).tolist() == [n for n, tree in enumerate(spoiled) if is_faulty(tree)]
    before = [None, *trees, trees[0]]
    assert column.equals(LayoutColumn.of(before)).tolist() == [a == b for a, b in zip(spoiled, before, strict=True)]
    assert list(LayoutColumn.join([LayoutColumn.of(before), column])) == before + spoiled


def test_tokens_ignore_case_and_join_prepositions():
    assert tokenize("Is it to the LEFT of a cube?") == ("is", "it", "left_of", "a", "cube")
    assert tokenize("the\N{NO-BREAK SPACE}cafe\N{COMBINING ACUTE ACCENT}") == ("the", "café")


def test_a_single_literal_or_child_is_not_iterated():
    leaf = Layout("attend", "red")
    assert leaf == Layout("attend", ["red"]) == Layout.parse("attend[red]")
    assert str(leaf._replace(literals="blue")) == "attend[blue]"
    assert {Layout("measure", "is", leaf), Layout("measure", ["is"], [leaf])} == {Layout.parse(f"measure[is]({leaf})")}
    with pytest.raises(LayoutError, match="literals of measure must be of type str"):
        Layout("measure", leaf)
    with pytest.raises(LayoutError, match="children of measure must be of type Layout"):
        Layout("measure", "is", "attend[red]")
