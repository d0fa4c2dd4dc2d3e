"""Parse and format one date, time of day or duration as a number of seconds.

A date counts seconds from 1970-01-01 00:00 UTC, and is in UTC unless it states an offset. A time
of day is a duration since midnight.
"""

import math
import re
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

type TemporalType = Literal["date", "duration"]

_EPOCH = datetime(1970, 1, 1)
_DAY_SECONDS = 86_400
_FIRST_TWO_DIGIT_YEAR = 1940
_MAX_LENGTH = 64
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}

_YEAR, _MONTH, _DAY = r"(?P<year>\d{4})", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_ANY_YEAR, _MONTH_NAME = r"(?P<year>\d{4}|\d\d)", r"(?P<month>[a-z]{3,9})\.?"
_WEEKDAY, _ORDINAL = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?", "(?:st|nd|rd|th)?"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r" ?(?P<meridiem>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<offset_sign>[-+])(?P<offset_hour>\d\d):?(?P<offset_minute>\d\d)?)?"
)
_TIME = rf"(?:(?:t| +|, ){_CLOCK})?"
_DATES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"{_YEAR}(?P<separator>[-/.]){_MONTH}(?P=separator){_DAY}{_TIME}",
        rf"(?P<first>\d\d?)(?P<separator>[-/.])(?P<next>\d\d?)(?P=separator){_YEAR}{_TIME}",
        rf"(?P<first>\d\d?)/(?P<next>\d\d?)/(?P<year>\d\d){_TIME}",
        rf"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d){_TIME}",
        rf"{_YEAR}年{_MONTH}月(?:{_DAY}日)?{_TIME}",
        rf"{_WEEKDAY}{_DAY}{_ORDINAL}[-/ ]?{_MONTH_NAME}(?:[-/ ]|, )?{_ANY_YEAR}{_TIME}",
        rf"{_WEEKDAY}{_MONTH_NAME} {_DAY}{_ORDINAL},? {_YEAR}{_TIME}",
        rf"{_MONTH_NAME}[- ]{_YEAR}",
        r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
    )
]
_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,9}) days?,? \+?|(?P<sign>-))?(?P<hour>\d{1,9}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?)|(?P<fraction>\.\d+))? ?(?P<meridiem>[ap]m)?",
    re.ASCII,
)
_ISO_DURATION = re.compile(
    r"(-?)p(?:(\d{1,9})d)?t(?=\d)(?:(\d{1,9})h)?(?:(\d{1,9})m)?(?:(\d{1,15}(?:\.\d+)?)s)?", re.ASCII
)


class TemporalValue(NamedTuple):
    """A parsed cell, in seconds. Its two readings differ only for a date such as 01/02/2024."""

    type: TemporalType
    day_first: float
    """NaN if the day cannot come first, as in 01/31/2024."""
    month_first: float


def parse_temporal_value(text: str) -> TemporalValue | None:
    """Return the date or duration that a string spells, or None."""
    if not 4 <= len(text) <= _MAX_LENGTH:
        return None
    text = text.lower()
    for pattern in _DATES:
        if match := pattern.fullmatch(text):
            return _convert_date(match.groupdict())
    if match := _DURATION.fullmatch(text):
        seconds = _convert_clock(match.groupdict())
        seconds = -seconds if match["sign"] else seconds + _DAY_SECONDS * int(match["days"] or 0)
    elif match := _ISO_DURATION.fullmatch(text):
        sign, *fields = match.groups("0")
        seconds = math.sumprod(map(float, fields), (_DAY_SECONDS, 3600, 60, 1))
        seconds = -seconds if sign else seconds
    else:
        return None
    return None if math.isnan(seconds) else TemporalValue("duration", seconds, seconds)


def _convert_date(fields: dict[str, str | None]) -> TemporalValue | None:
    year = int(fields["year"] or 0)
    if len(fields["year"] or "") == 2:
        year = _FIRST_TWO_DIGIT_YEAR + (year - _FIRST_TWO_DIGIT_YEAR) % 100
    clock = _convert_clock(fields) if fields.get("hour") else 0.0
    if "first" in fields:
        first, second = int(fields["first"] or 0), int(fields["next"] or 0)
        day_first = _convert_day(year, month=second, day=first)
        month_first = _convert_day(year, month=first, day=second)
    else:
        month = fields["month"] or ""
        number = int(month) if month.isdigit() else _MONTHS.get(month, 0)
        day_first = month_first = _convert_day(year, number, int(fields.get("day") or 1))
    value = TemporalValue("date", day_first + clock, month_first + clock)
    return None if math.isnan(value.day_first) and math.isnan(value.month_first) else value


def _convert_day(year: int, month: int, day: int) -> float:
    try:
        return _DAY_SECONDS * (date(year, month, day).toordinal() - _EPOCH.toordinal())
    except ValueError:
        return math.nan


def _convert_clock(fields: dict[str, str | None]) -> float:
    hour, minute = int(fields["hour"] or 0), int(fields["minute"] or 0)
    if fraction := fields.get("fraction"):  # 1:23.45 is minutes and seconds
        return 60 * hour + minute + float(fraction)
    if meridiem := fields["meridiem"]:
        if hour > 12:
            return math.nan
        hour = hour % 12 + 12 * (meridiem == "pm")
    offset = 60 * int(fields.get("offset_hour") or 0) + int(fields.get("offset_minute") or 0)
    minute += offset if fields.get("offset_sign") == "-" else -offset
    return 3600 * hour + 60 * minute + float((fields["second"] or "0").replace(",", "."))


def format_seconds(seconds: float, temporal_type: TemporalType) -> str:
    """Spell a date in ISO 8601, or a duration as hours, minutes and seconds, to the microsecond."""
    if temporal_type == "date":
        try:
            return str(_EPOCH + timedelta(seconds=seconds)).removesuffix(" 00:00:00")
        except OverflowError:
            return f"{seconds:.12g} s"
    minutes, microseconds = divmod(round(abs(seconds) * 1e6), 60_000_000)
    fraction = f"{microseconds / 1e6:09.6f}".rstrip("0").removesuffix(".")
    return f"{'-' if seconds < 0 else ''}{minutes // 60}:{minutes % 60:02}:{fraction}"
