"""Which spellings of an answer are the same answer."""

import re
from collections.abc import Hashable
from decimal import Decimal
from functools import lru_cache

from .mentions import fold

# A leading zero marks a code, such as 007, which is compared as text.
_DECIMAL = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.[0-9]+)?|\.[0-9]+)")


@lru_cache(1 << 16)
def get_answer_key(answer: str) -> Hashable:
    """Return a key that ignores case and spacing, and is equal for equal numbers, such as 2 and 2.0."""
    text = fold(answer)
    return Decimal(text.replace(",", "")) if _DECIMAL.fullmatch(text) else text
