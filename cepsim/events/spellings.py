"""The ways in which people and programs spell a date-time, and where each has its fields."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
ANY_ORDER = ""

_NAME = (
    "(?P<name>jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_DAY, _MONTH = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
_YEAR, _ANY_YEAR = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)"
_NTH = rf"{_DAY}(st|nd|rd|th|\.)?"
_FRACTION = r"([.,](?P<fraction>\d{1,9})\d*)?"
_CLOCK = (
    rf"(?P<hour>\d\d?)[:.](?P<minute>\d\d?)([:.](?P<second>\d\d?){_FRACTION})?"
    r"(\s*(?P<half>[ap])\.?m\.?)?"
)
# A name after an offset only repeats it: +01:00[Europe/Paris], +0100 CET, GMT+0100 (Paris time).
_ZONE = (
    r"\s*((utc|gmt)?(?P<sign>[-+])(?P<zone_hour>\d\d?)(:?(?P<zone_minute>\d\d))?"
    r"(\s*(\[.*\]|\(.*\)|[a-z]{3,5}))?|(?P<z>z)(\[.*\])?|utc|gmt|(?P<zone_name>[a-z][a-z/_]+))?"
)
_THEN_CLOCK = rf"((t|,?\s+(at\s|-\s)?|[:_]){_CLOCK}{_ZONE})?"
# Each with the order of day, month and year that it assumes. A column must keep to one order.
_SPELLINGS = [
    (ANY_ORDER, rf"{_YEAR}(?P<mark>[-/.]) ?{_MONTH}(?P=mark) ?{_DAY}\.?{_THEN_CLOCK}( (utc|gmt))?"),
    *(
        (order + mark, rf"{first}[{mark}] ?{second}[{mark}] ?{_ANY_YEAR}\.?{_THEN_CLOCK}")
        for mark in "/.-"
        for order, first, second in (("dmy", _DAY, _MONTH), ("mdy", _MONTH, _DAY))
    ),
    ("ymd-", rf"(?P<year>\d\d)-{_MONTH}-{_DAY}{_THEN_CLOCK}"),
    (ANY_ORDER, rf"{_WEEKDAY}{_NTH}[-/ ]?{_NAME},?[-/ ]?{_ANY_YEAR}{_THEN_CLOCK}"),
    (ANY_ORDER, rf"{_WEEKDAY}{_NAME}\s+{_NTH},?\s+{_YEAR}{_THEN_CLOCK}"),
    (ANY_ORDER, rf"{_WEEKDAY}{_NAME}\s+{_DAY}\s+{_CLOCK}{_ZONE}\s+{_YEAR}"),
    (ANY_ORDER, rf"{_YEAR}[- ]{_NAME}[- ]{_DAY}{_THEN_CLOCK}"),
    (ANY_ORDER, rf"{_YEAR}[年년] ?{_MONTH}[月월] ?{_DAY}[日일](\s*{_CLOCK}{_ZONE})?"),
    (
        ANY_ORDER,
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)[-t _](?P<hour>\d\d):?(?P<minute>\d\d)"
        rf"(:?(?P<second>\d\d){_FRACTION})?{_ZONE}",
    ),
]


class Layout(NamedTuple):
    spans: dict[str, tuple[int, int]]  # of the fields that are numbers, in bytes
    words: dict[str, str]  # the other fields, in lower case

    @property
    def has_zone(self) -> bool:
        return "sign" in self.words or "z" in self.words


@cache
def _compiled() -> list[tuple[str, re.Pattern[str]]]:
    return [
        (order, re.compile(pattern.replace(r"\d", "[0-9]"), re.IGNORECASE))
        for order, pattern in _SPELLINGS
    ]


@lru_cache(1 << 14)
def layouts(shape: str) -> dict[str, Layout]:
    """By the order that each assumes. Empty if the text is no date-time."""
    found = ((order, pattern.fullmatch(shape)) for order, pattern in _compiled())
    return {order: _layout(match) for order, match in found if match}


def _layout(match: re.Match[str]) -> Layout:
    layout = Layout({}, {})
    for field, text in match.groupdict().items():
        if text and text.isdigit():
            start = len(match.string[: match.start(field)].encode())
            layout.spans[field] = start, start + len(text)
        elif text:
            layout.words[field] = text.lower()
    return layout
