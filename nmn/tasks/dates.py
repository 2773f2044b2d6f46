"""Dates as years with a fraction, so that they are ordered among themselves and among years."""

import math
import re
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

DateOrder = Literal["dmy", "mdy", "ymd"]

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? )?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
TIME_OF_DAY = r"\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]\.?m\.?)?| ?[ap]\.?m\.?)"
_TIME = rf"(?:(?:T|,? (?:at )?)(?P<time>{TIME_OF_DAY}(?: ?(?:z|utc|gmt|[+-]\d\d:?\d\d))?))?"
# dateutil accepts nearly any text and fills in what is missing, so these patterns decide what counts as a date.
_YEAR_FIRST = re.compile(rf"(?P<year>-?\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_TIME}", re.IGNORECASE)
_NUMERIC = re.compile(rf"{_WEEKDAY}(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d){_TIME}", re.IGNORECASE)
_NAMED_MONTH = re.compile(
    rf"{_WEEKDAY}(?P<date>{_DAY}[ /-]?(?:of )?{MONTH},?[ /-]?|{MONTH}[ /-]{_DAY}(?:, ?|[ /-]))"
    rf"(?P<year>\d{{4}}|\d\d){_TIME}",
    re.IGNORECASE,
)
_MONTH_AND_YEAR = re.compile(rf"(?P<date>{MONTH}),?[ /-](?P<year>\d{{4}})", re.IGNORECASE)
_NUMERIC_MONTH_AND_YEAR = re.compile(r"(?P<year>\d{4})[-/](?P<month>\d\d)|(?P<month2>\d\d?)/(?P<year2>[12]\d{3})")
_LEAP_YEAR = datetime(2000, 1, 1)
_FIRST_YEAR_OF_1900S = 30  # as in spreadsheets, a two-digit year is from 1930 to 2029
_MIN_LENGTH = len("1/1/00")


class Date(NamedTuple):
    """A parsed date. `values` has each possible value by field order, or one under None if the order is certain."""

    values: dict[DateOrder | None, float]
    has_century: bool = True
    has_day: bool = True


@lru_cache(1 << 16)
def parse_date(text: str) -> Date | None:
    """Return the date in `text`, which may have a time of day, or None."""
    if len(text) < _MIN_LENGTH:
        return None
    values: dict[DateOrder | None, float]
    has_century = has_day = True
    if match := _YEAR_FIRST.fullmatch(text):
        values = {None: _to_year(int(match["year"]), int(match["month"]), int(match["day"]), match["time"])}
    elif match := _NUMERIC.fullmatch(text):
        first, separator, second, third, clock = match.groups()
        has_century = len(third) == 4
        values = {
            "dmy": _to_year(_expand_year(third), int(second), int(first), clock),
            "mdy": _to_year(_expand_year(third), int(first), int(second), clock),
        }
        if not has_century and len(first) == 2:
            values["ymd"] = _to_year(_expand_year(first), int(second), int(third), clock)
        if separator == "." and has_century and not math.isnan(values["dmy"]):
            values = {None: values["dmy"]}
    elif match := _NAMED_MONTH.fullmatch(text) or _MONTH_AND_YEAR.fullmatch(text):
        has_century, has_day = len(match["year"]) == 4, match.re is _NAMED_MONTH
        parsed = _parse_datetime(f"{match['date'].strip(' ,/-')} {_LEAP_YEAR.year}")
        if parsed is None:
            return None
        year, clock = _expand_year(match["year"]), match.groupdict().get("time")
        values = {None: _to_year(year, parsed.month, parsed.day, clock)}
    elif match := _NUMERIC_MONTH_AND_YEAR.fullmatch(text):
        has_day = False
        values = {None: _to_year(int(match["year"] or match["year2"]), int(match["month"] or match["month2"]), 1, None)}
    else:
        return None
    values = {order: value for order, value in values.items() if not math.isnan(value)}
    return Date(values, has_century, has_day) if values else None


def date_of(text: str) -> float:
    """A complete date that can be read in just one way, or NaN."""
    date = parse_date(text)
    return date.values.get(None, math.nan) if date and date.has_century and date.has_day else math.nan


def parse_time_of_day(text: str) -> float:
    """Return the seconds since midnight, in UTC if `text` has an offset; or NaN."""
    if (parsed := _parse_datetime(text)) is None:
        return math.nan
    midnight = datetime.combine(_LEAP_YEAR, time(), UTC if parsed.tzinfo else None)
    return (parsed - midnight).total_seconds()


@lru_cache(1 << 16)
def _parse_datetime(text: str) -> datetime | None:
    from dateutil import parser

    try:
        return parser.parse(text.upper(), default=_LEAP_YEAR)
    except ValueError, OverflowError:
        return None


def _expand_year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) == 4 else year + (1900 if year >= _FIRST_YEAR_OF_1900S else 2000)


def _to_year(year: int, month: int, day: int, clock: str | None) -> float:
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return math.nan
    days = day + (parse_time_of_day(clock) / 86_400 if clock else 0)
    if not 1 <= days < 28 and clock and 1 < year < 9999 and not math.isnan(days):  # an offset may change the month
        moment = datetime(year, month, 1) + timedelta(days=days - 1)
        year, month = moment.year, moment.month
        days = 1 + (moment - datetime(year, month, 1)) / timedelta(days=1)
    return year + (month * 32 + days) / 512
