"""Parsing one cell into every value that it may stand for. Its column decides among them."""

import math
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from .dates import MONTH, TIME_OF_DAY, parse_date, parse_time_of_day
from .numbers import CURRENCY_SIGN, number_of

DATE = "date"
MAGNITUDES = {"thousand": 3, "lakh": 5, "million": 6, "mn": 6, "crore": 7, "billion": 9, "bn": 9, "trillion": 12}
_MAGNITUDE_LETTERS = {"k": 3, "K": 3, "M": 6, "B": 9}
_MONEY_MAGNITUDES = {"k": 3, "m": 6, "b": 9, "mio": 6, "mrd": 9}  # only with a currency: 5 m alone is metres

_MISSING = re.compile(r"[-?.\u2010-\u2015\u2212]*|#?n/?a|n\.a\.|nan|null|none|unknown|tb[ad]", re.IGNORECASE)
# Removed before Unicode normalization, which would turn a superscript into a digit of the number.
_SUPERSCRIPT = re.compile(r"(?<=[\d%)])\s*[\u00b9\u00b2\u00b3\u2070\u2074-\u2079\u207d\u207e\u1d43-\u1d5b]+$")
_FOOTNOTE = re.compile(r"^[*\u2020\u2021]+\s*|(?<=\S)(?:\s*(?:[*#^\u2020\u2021\u00a7\u00b6]|\[[^\[\]]*\]))+$")
_REMARK = re.compile(r"(?<=\S)\s*\([^()]*\)$")
_CURRENCY = rf"[A-Z]{{0,3}}{CURRENCY_SIGN}|USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?"
_SIGN = r"[+\-\u2212\u2013]"
_AMOUNT = re.compile(
    rf"(?:~|\u2248|(?i:ca?\.|approx\.?|about))? ?(?P<sign>{_SIGN})? ?(?P<currency>{_CURRENCY})? ?(?P<sign2>{_SIGN})?"
    r"(?P<digits>\.?\d(?:[\d.,'\u2019 ]*\d)?(?:[eE][+-]?\d+)?)(?:(?P<sign3>-)|[.,]-|\.|st\b|nd\b|rd\b|th\b)?"
    rf"(?P<unit> ?(?:[^\W\d_]|[%\u2030\u00b0'\"/]|{CURRENCY_SIGN})(?:[^\d()]|(?<=m)[23]\b)*)?"
)
_ACCOUNTING = re.compile(rf"((?:{_CURRENCY})?) ?\( ?([^()]*?) ?\)([^\d()]*)")
_MONTH_NAME = re.compile(MONTH)
_CLOCK = re.compile(TIME_OF_DAY, re.IGNORECASE)
_DURATION = re.compile(r"\d+(?::[0-5]\d){1,2}(?:\.\d+)?")


class ParsedCell(NamedTuple):
    """The possible `values` of a cell: by decimal mark or date order, or one under None if it is unambiguous."""

    values: Mapping[Any, float]
    unit: str = ""
    decimal_mark: str | None = None  # that an unambiguous number implies
    has_century: bool = True


@lru_cache(1 << 16)
def is_missing(text: str) -> bool:
    """Return whether `text` is empty, or a marker for a missing value such as n/a."""
    return _MISSING.fullmatch(text) is not None


@lru_cache(1 << 16)
def parse_cell(text: str) -> ParsedCell | None:
    """Parse a number, amount, date, time or duration, ignoring footnote marks and a remark in parentheses."""
    if text.isdecimal():
        return ParsedCell({None: float(text)})
    if not any(map(str.isdecimal, text)):
        return None
    text = " ".join(unicodedata.normalize("NFKC", _SUPERSCRIPT.sub("", text)).split())
    text = _FOOTNOTE.sub("", text)
    return _parse_value(text) or _parse_value(_FOOTNOTE.sub("", _REMARK.sub("", text)))


def _parse_value(text: str) -> ParsedCell | None:
    if date := parse_date(text):
        return ParsedCell(date.values, DATE, None, date.has_century)
    if _DURATION.fullmatch(text):
        total = 0.0
        for field in text.split(":"):
            total = 60 * total + float(field)
        # 14:30 may be hours and minutes or minutes and seconds, so it isn't comparable with 14:30:00.
        return ParsedCell({None: total}, "0:00" if text.count(":") == 1 else "0:00:00")
    if _CLOCK.fullmatch(text):
        seconds = parse_time_of_day(text)
        return None if math.isnan(seconds) else ParsedCell({None: seconds / 60}, "0:00")
    if match := _ACCOUNTING.fullmatch(text):
        return _parse_amount("-" + "".join(match.groups()))
    return _parse_amount(text)


def _parse_amount(text: str) -> ParsedCell | None:
    if not (match := _AMOUNT.fullmatch(text)):
        return None
    signs = [sign for sign in match.group("sign", "sign2", "sign3") if sign]
    exponent, unit = _parse_unit(match["unit"] or "", match["currency"] or "")
    if len(signs) > 1 or _MONTH_NAME.fullmatch(unit.partition(" ")[0]):  # "24 August" is not 24 of a unit
        return None
    values: dict[str | None, float] = {}
    for mark in ".,":
        number = number_of(match["digits"], mark == ",")
        if not math.isnan(number):
            number = float(Decimal(repr(number)).scaleb(exponent)) if exponent else number
            values[mark] = -number if signs and signs != ["+"] else number
    if len(set(values.values())) != 1:
        return ParsedCell(values, unit) if values else None
    decimal_mark, value = next(iter(values.items()))
    return ParsedCell({None: value}, unit, decimal_mark if len(values) == 1 else None)


def _parse_unit(suffix: str, currency: str) -> tuple[int, str]:
    """Return the power of ten that `suffix` starts with, and the rest as a normalized unit."""
    words = suffix.split()
    first, exponent = words[0].lower().rstrip(".") if words else "", 0
    is_money = bool(currency or re.search(_CURRENCY, suffix))
    if first.removesuffix("s") in MAGNITUDES:
        exponent = MAGNITUDES[first.removesuffix("s")]
    elif is_money and first in _MONEY_MAGNITUDES:
        exponent = _MONEY_MAGNITUDES[first]
    elif suffix in _MAGNITUDE_LETTERS:
        exponent = _MAGNITUDE_LETTERS[suffix]
    # Plurals and case are ignored, except in short symbols: ms is not m, and mW is not MW.
    words = [word.rstrip(".") for word in [*currency.split(), *words[bool(exponent) :]]]
    return exponent, " ".join(word.lower().removesuffix("s") if len(word) > 2 else word for word in words)
