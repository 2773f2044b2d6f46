"""VQA accuracy, as the official scorer of March 2021 computes it, quirks and all."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

MARKS = frozenset(';/\\[]{}()"=+_-<>@`,?!')
_COMMA_IN_NUMBER, _FULL_STOP = re.compile(r"\d,\d"), re.compile(r"\.(?!\d)")
_MOST_FULL_STOPS = 32  # that are deleted
_NUMBERS = "zero one two three four five six seven eight nine ten".split()  # noqa: SIM905

# Each is restored from any spelling that lacks one of its apostrophes.
_CONTRACTIONS = {
    "n't": "ai are ca could did does do had has have is might must need ought sha should was were wo would",
    "n't've": "could had might should would",
    "'ve": "could might must not should they we what where who would you",
    "'d": "he how it someone something there they where who you",
    "'d've": "he it she somebody someone something there they we who y'all you",
    "'ll": "how it somebody someone something they what who why y'all you",
    "'re": "there they what why you",
    "'s": "he how somebody someone that there what when where who why",
    "": "ma'am o'clock 'twas y'all 'ow's'at",
}


def _respellings() -> dict[str, str]:
    whole = [stem + ending for ending, stems in _CONTRACTIONS.items() for stem in stems.split()]
    restored = {word[:at] + word[at + 1 :]: word for word in whole for at, mark in enumerate(word) if mark == "'"}
    digits = {name: str(number) for number, name in enumerate(_NUMBERS)}
    return restored | digits | {"none": "0", "somebody'd": "somebodyd", "a": "", "an": "", "the": ""}


RESPELLINGS = _respellings()


class Votes(tuple[str, ...]):
    """What each annotator answered, trimmed."""

    __slots__ = ()

    def __str__(self) -> str:
        return ", ".join(f"{answer} ({count})" for answer, count in Counter(self).most_common())


def trimmed(answer: str) -> str:
    """All that is done to answers on which the annotators agree."""
    return answer.replace("\n", " ").replace("\t", " ").strip()


def normalised(answer: str) -> str:
    """Without punctuation and articles, in lower case, with digits for small numbers and apostrophes restored."""
    text = answer
    for mark in MARKS.intersection(answer):
        deleted = f"{mark} " in answer or f" {mark}" in answer or _COMMA_IN_NUMBER.search(answer)
        text = text.replace(mark, "" if deleted else " ")
    words = _FULL_STOP.sub("", text, _MOST_FULL_STOPS).lower().split()
    return " ".join(filter(None, [RESPELLINGS.get(word, word) for word in words]))


def accuracies(predicted: Iterable[str], answers: Sequence[Votes]) -> np.ndarray:
    """From 0 to 1 for each prediction."""
    normal = functools.cache(normalised)
    matches = [
        votes.count(guess) if votes.count(votes[0]) == len(votes) else list(map(normal, votes)).count(normal(guess))
        for guess, votes in zip(map(trimmed, predicted), answers, strict=True)
    ]
    return _from_matches(matches, answers)


def best_accuracies(labels: Iterable[str], answers: Sequence[Votes]) -> np.ndarray:
    """The most that any of `labels` would score on each question."""
    normal, exact = functools.cache(normalised), set(map(trimmed, labels))
    loose = set(map(normal, exact))

    def most_matches(votes: Votes) -> int:
        if votes.count(votes[0]) == len(votes):
            return len(votes) * (votes[0] in exact)
        forms = list(map(normal, votes))
        return max(map(forms.count, loose.intersection(forms)), default=0)

    return _from_matches(list(map(most_matches, answers)), answers)


def _from_matches(counts: list[int], answers: Sequence[Votes]) -> np.ndarray:
    """The mean, over each annotator left out, of a third for each match among the others, up to 1."""
    matches, voters = np.array(counts), np.array(list(map(len, answers)))
    return (matches * np.minimum(matches - 1, 3) + (voters - matches) * np.minimum(matches, 3)) / (3 * voters)
