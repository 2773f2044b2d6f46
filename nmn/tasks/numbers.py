"""The numbers that cells and names stand for."""

import math
import re
import unicodedata
from functools import lru_cache

from .dates import date_of

CURRENCY_SIGN = r"[$\u00a2-\u00a5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20cf]"
_AROUND = re.compile(rf"{CURRENCY_SIGN}|%|(?<=\d)[\s'\u2019](?=\d{{3}})|\s")
_POINT = re.compile(
    r"[+-]?(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|\d*)(?:\.\d*)?(?:e[+-]?\d+)?", re.IGNORECASE
)
_COMMA = re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?(?:e[+-]?\d+)?", re.IGNORECASE)
_CODE = re.compile(r"0\d+|\d{16,}")
_GROUPED = re.compile(r"\d\s+(?!\d{3}(?!\d))\d")


@lru_cache(1 << 16)
def number_of(text: str, decimal_comma: bool = False) -> float:
    """A number, with any thousands marks, currency or percent sign; or a date, as a year with a fraction; or NaN."""
    text = unicodedata.normalize("NFKC", text)
    if not math.isnan(date := date_of(text)):
        return date
    bare = _AROUND.sub("", text).replace("\N{MINUS SIGN}", "-")
    if _GROUPED.search(text) or not (_COMMA if decimal_comma else _POINT).fullmatch(bare):
        return math.nan
    try:
        return float(bare.replace(".", "").replace(",", ".") if decimal_comma else bare.replace(",", ""))
    except ValueError:
        return math.nan


def lone_number(text: str) -> float:
    """A number that has no column to say what its comma means: it is decimal if it can't part thousands."""
    return number_of(text, True) if math.isnan(number := number_of(text)) else number


def is_code(text: str) -> bool:
    """Return whether `text` is more likely a code than a number: it has a leading 0, or is too long for a float."""
    return _CODE.fullmatch(text) is not None


def quantity_of(text: str) -> float:
    """As `lone_number`, but NaN for a code."""
    return math.nan if is_code(text) else lone_number(text)
