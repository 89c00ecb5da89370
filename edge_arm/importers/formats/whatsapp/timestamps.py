"""Parse the locale-dependent timestamp at the start of a line in a WhatsApp export."""

import re
from datetime import datetime
from typing import NamedTuple

from edge_arm.importers.formats.whatsapp import day_periods

_DATE_PATTERN = r"(?P<first>\d{1,4})(?P<divider>[./-]) ?(?P<second>\d\d?)[./-] ?(?P<third>\d{1,4})"
_TIME_PATTERN = r"(?P<hour>\d\d?)(?:[:.]| ?h ?)(?P<minute>\d\d)(?:(?:[:.]| min )(?P<seconds>\d\d))?"
_TIME_PREFIX_PATTERN, _TIME_SUFFIX_PATTERN = r"(?P<before>[^\d\[\]:]{0,30}?)", r"(?P<after>[^\d\[\]:]{0,30}?)"
_TIMESTAMP_PATTERNS = [
    re.compile(rf"\s*\[?{timestamp_pattern}(?P<end>\] | [-–—] |: )(?P<rest>.*)")
    for timestamp_pattern in (
        rf"{_DATE_PATTERN}(?!\d){_TIME_PREFIX_PATTERN}{_TIME_PATTERN}{_TIME_SUFFIX_PATTERN}",
        rf"{_TIME_PREFIX_PATTERN}{_TIME_PATTERN}{_TIME_SUFFIX_PATTERN},? {_DATE_PATTERN}",
    )
]
_FILLER_WORDS = {"à", "às", "um", "uhr", "kl", "klo", "h", "s", "г", "ч", "น", "be"}
"""Words for "at", "o'clock" and "year", and the Buddhist era abbreviation."""
_COMMAS = ",،"
_BUDDHIST_ERA_OFFSET_YEARS = 543
_VALID_YEARS = range(2000, 2200)


class LineTimestamp(NamedTuple):
    date_fields: tuple[int, int, int]
    """The three date numbers, in source order."""
    is_year_first: bool
    time_fields: tuple[int, int, int] | None
    """(hour, minute, second), or None if the day period word is unrecognized."""
    style: tuple[object, ...]
    """The timestamp's pattern and punctuation, which are constant for a given phone."""
    remaining_text: str

    def to_datetime(self, date_order: str) -> datetime | None:
        if self.is_year_first:
            year, month, day = self.date_fields
        elif date_order == "dmy":
            day, month, year = self.date_fields
        else:
            month, day, year = self.date_fields
        if year < 100:
            year += 2000
        elif year - _BUDDHIST_ERA_OFFSET_YEARS in _VALID_YEARS:
            year -= _BUDDHIST_ERA_OFFSET_YEARS
        try:
            return (
                datetime(year, month, day, *self.time_fields).astimezone()
                if self.time_fields and year in _VALID_YEARS
                else None
            )
        except ValueError:
            return None


def parse_line_timestamp(line: str) -> LineTimestamp | None:
    match = _TIMESTAMP_PATTERNS[0].match(line) or _TIMESTAMP_PATTERNS[1].match(line)
    if not match:
        return None
    surrounding_text = f"{match['before']} {match['after']}"
    words = re.split(rf"[\s.{_COMMAS}]+", surrounding_text.lower())
    period = "".join(word for word in words if word not in _FILLER_WORDS)
    hour = day_periods.convert_to_24_hour(int(match["hour"]), period)
    has_comma = any(comma in surrounding_text for comma in _COMMAS)
    return LineTimestamp(
        date_fields=(int(match["first"]), int(match["second"]), int(match["third"])),
        # Korean also puts two-digit years first.
        is_year_first=len(match["first"]) == 4 or period in ("오전", "오후"),
        time_fields=None if hour is None else (hour, int(match["minute"]), int(match["seconds"] or 0)),
        style=(match.re, match["divider"], has_comma, bool(match["seconds"]), match["end"].strip(" -–—")),
        remaining_text=match["rest"],
    )
