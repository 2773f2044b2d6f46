"""Extracting the interrogative sentence from a prompt that also has instructions, labels or answer choices."""

import re
import unicodedata

_QUESTION_WORD = r"(?:(?:in|on|of|at|to|from) )?(?:what|which|who|whose|whom|where|when|why|how)"
_AUXILIARY = r"(?:is|are|was|were|does|do(?! not)|did|has|have|can|could|will|would|should)"
_INTERROGATIVE = re.compile(rf"(?:{_QUESTION_WORD}|{_AUXILIARY})\b", re.IGNORECASE)
_SKIPPED = r"""(?<=\s)"[^"\n]*"|\u201c[^\u201d\n]*\u201d|(?<=\s)'[^'\n]*'(?!\w)"""  # quoted text
_ABBREVIATION = r"\b(?:mr|mrs|ms|dr|st|mt|jr|vs|approx|no(?=\. \d)|(?:[a-z]\.)+[a-z]|(?-i:[A-Z](?=\. [A-Z]\w+\?)))\."
_BOUNDARY = re.compile(
    rf"{_SKIPPED}|{_ABBREVIATION}|(?P<end>\?+|[.!]+(?=\s|$)|\n(?=\s*(?-i:[A-Z(]))|:(?=\s+{_INTERROGATIVE.pattern}))",
    re.IGNORECASE,
)
_IMAGE_TAG = re.compile(r"<\|?/?(?:image|img)[\w |]*>", re.IGNORECASE)
_TRAILING_BRACKETS = re.compile(r"\s+(?:\([^()]*\)|\[[^\[\]]*\])$")
_PRONOUN = re.compile(r"\b(?:it|its|they|them|their|he|his|she|her)\b", re.IGNORECASE)
_EXISTENTIAL = re.compile(r"there (?:is|are) ", re.IGNORECASE)
_PUNCTUATION = re.compile(r"[?.!:\n<(\[]")


def extract_question(prompt: str) -> str:
    """The first sentence with a question mark, or else with a question word, or else the first; without its end mark.

    A preceding "There is ..." is kept if the question has a pronoun, for which it is the antecedent.
    """
    prompt = unicodedata.normalize("NFKC", prompt).strip()
    if not _PUNCTUATION.search(single_sentence := prompt.rstrip("?.! ")):
        return single_sentence
    sentences = _split_sentences(_IMAGE_TAG.sub(" ", prompt).strip()) or [(prompt, "")]
    starts = [index for index, (text, _) in enumerate(sentences) if _INTERROGATIVE.match(text)]
    last = next((index for index, (_, end) in enumerate(sentences) if "?" in end), None)
    if last is None:
        index = min(starts, default=0)
        question = _TRAILING_BRACKETS.sub("", sentences[index][0])
    else:  # a stray full stop may have divided the question
        index = max((start for start in starts if start <= last), default=last)
        question = " ".join(text for text, _ in sentences[index : last + 1])
    if index and _EXISTENTIAL.match(previous := sentences[index - 1][0]) and _PRONOUN.search(question):
        return f"{previous}; {question}"
    return question


def _split_sentences(prompt: str) -> list[tuple[str, str]]:
    """The text and the final punctuation of each sentence."""
    sentences, start = [], 0
    for boundary in _BOUNDARY.finditer(prompt):
        if boundary["end"]:
            sentences.append((prompt[start : boundary.start()].strip(), boundary["end"]))
            start = boundary.end()
    sentences.append((prompt[start:].strip(), ""))
    return [(text, end) for text, end in sentences if any(map(str.isalnum, text))]
