"""Words and their numbers."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

UNKNOWN = "<unknown>"


class Vocabulary:
    """A numbered list of distinct words. `of` makes one whose entry 0 stands for every other word."""

    def __init__(self, words: Iterable[str] = ()) -> None:
        _reject_string(words)
        self.words: list[str] = []
        self._numbers: dict[str, int] = {}
        for word in words:
            self.add(word)

    @staticmethod
    def of(words: Iterable[str]) -> Vocabulary:
        """The unknown word, then `words` in sorted order."""
        _reject_string(words)
        return Vocabulary([UNKNOWN, *sorted(set(words))])

    def add(self, word: str) -> int:
        """The number of `word`, which is appended if it is new."""
        number = self._numbers.setdefault(word, len(self.words))
        if number == len(self.words):
            self.words.append(word)
        return number

    def encode(self, words: Iterable[str], missing: int | None = None) -> np.ndarray:
        """The index of each word. Other words get `missing`, which defaults to the index of UNKNOWN.

        Raises KeyError for such a word if there is neither.
        """
        _reject_string(words)
        if missing is None:
            missing = self._numbers.get(UNKNOWN)
        if missing is not None:
            return np.array([self._numbers.get(word, missing) for word in words], dtype=np.int64)
        try:
            return np.array([self._numbers[word] for word in words], dtype=np.int64)
        except KeyError as error:
            raise KeyError(
                f"{error} is not in the vocabulary, which has no {UNKNOWN} entry; pass missing=INDEX, or build it"
                " with Vocabulary.of"
            ) from None

    def __contains__(self, word: object) -> bool:
        return word in self._numbers

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __len__(self) -> int:
        return len(self.words)


def _reject_string(words: Iterable[str]) -> None:
    """Iterating over a str would treat each character as a word."""
    if isinstance(words, str):
        raise TypeError(f"words must be an iterable of words, such as [{words!r}], not a str")


def distinct[H: Hashable](items: Iterable[H]) -> tuple[list[H], np.ndarray]:
    """The different items in order of appearance, and each item's place among them."""
    places: dict[H, int] = {}
    numbers = np.array([places.setdefault(item, len(places)) for item in items], dtype=np.int64)
    return list(places), numbers
