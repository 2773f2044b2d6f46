import pytest

from nmn import Vocabulary


def test_an_unknown_word_never_gets_the_index_of_a_known_word():
    with pytest.raises(KeyError, match="'zebra' is not in the vocabulary"):
        Vocabulary(["red", "blue"]).encode(["zebra"])
    assert Vocabulary(["red", "blue"]).encode(["blue", "zebra"], -1).tolist() == [1, -1]
    assert Vocabulary.of(["red", "blue"]).encode(["red", "zebra"]).tolist() == [2, 0]
    assert Vocabulary(["red", "<unknown>"]).encode(["zebra"]).tolist() == [1]


@pytest.mark.parametrize("function", [Vocabulary, Vocabulary.of, Vocabulary.of(["red"]).encode])
def test_a_string_is_not_split_into_characters(function):
    with pytest.raises(TypeError, match="not a str"):
        function("red")
