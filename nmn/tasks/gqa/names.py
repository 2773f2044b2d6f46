"""Singular and plural names of things, which GQA's programs, questions and scene graphs mix freely."""

import functools
import re

_IRREGULAR = {"men": "man", "women": "woman", "children": "child", "people": "person", "feet": "foot", "teeth": "tooth"}
_IRREGULAR |= {"mice": "mouse", "geese": "goose", "knives": "knife", "buses": "bus", "skis": "ski", "taxis": "taxi"}
_AS_THEY_ARE = {"glasses", "shorts", "this", "species"}
_ENDINGS = [
    (r"(?:(?<=lea|loa|hoo|hal|cal|wol)|(?<=shel|scar))ves$", "f"),
    (r"(?<!\bp|\bt)(?<!cook|rown|hood|ooth|vegg)ies$", "y"),
    (r"(?<!\bto)(?<!tach)(?:(?<=ss|sh|ch|to|go)|(?<=x))es$", ""),
    (r"(?<![siu])s$", ""),
]


@functools.lru_cache(1 << 16)
def singular(name: str) -> str:
    """Equal for the two numbers of a noun: 'fire trucks' is 'fire truck'."""
    start, space, last = name.lower().rpartition(" ")
    if last not in _IRREGULAR and last not in _AS_THEY_ARE:
        last = next((re.sub(ending, new, last) for ending, new in _ENDINGS if re.search(ending, last)), last)
    return start + space + _IRREGULAR.get(last, last)
