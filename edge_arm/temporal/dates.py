"""Parse the first and last day of a time expression."""

import re
from datetime import date, timedelta
from typing import Any

from dateutil.relativedelta import relativedelta

from edge_arm.temporal.normalization import (
    DATE_RANGE_PATTERN,
    DAY_NAME_PATTERN,
    MONTH_NAME_DATE_PATTERN,
    NUMERIC_DATE_PATTERN,
    ORDINAL_DAY_PATTERN,
    RECURRENCE_PATTERN,
)
from edge_arm.temporal.periods import parse_count, parse_period, resolve_relative_years
from edge_arm.temporal.time_expression import InvalidTimeError
from edge_arm.text.calendar_names import MONTH_PATTERN
from edge_arm.text.tokens import compile_word_pattern

ParsedDates = tuple[date | None, date | None, str]

_WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DURATION_PATTERN = compile_word_pattern(
    r"for (\d{1,3}|a) (day|night|week)s?(?! (?:on|tomorrow|today|time|from now|from today)\b)"
)
_OFFSET_PATTERN = compile_word_pattern(r"(\d{1,3}|a|the) (day|week)s? (before|after|from)(?! next)")
_UNSUPPORTED_DATE_PATTERN = compile_word_pattern(
    rf"after next|good friday|easter {DAY_NAME_PATTERN.pattern}|"
    rf"(?:\d(?:st|nd|rd|th)|last) {DAY_NAME_PATTERN.pattern} (?:in|of) (?:{MONTH_PATTERN}|next)"
)
"""Matches phrases that would otherwise be misparsed as the next occurrence of a weekday."""


def parse_dates(text: str, today: date) -> ParsedDates:
    """Return the first day, the last day, and `text` without the date phrase."""
    if not RECURRENCE_PATTERN.search(text) and (
        parsed_dates := _parse_with_duration(text, today) or _parse_with_offset(text, today)
    ):
        return parsed_dates
    text = resolve_relative_years(text, today)
    if range_match := DATE_RANGE_PATTERN.search(text):
        last_day = _resolve_date(range_match[3], range_match[4], text, today)
        start_month = last_day - relativedelta(
            months=int(range_match[1]) > int(range_match[3])
        )  # "30th to 2nd April" begins in March.
        first_day = _resolve_date(range_match[1], range_match[2] or f"{start_month:%b}", f"{last_day.year}", today)
        return first_day - relativedelta(years=first_day > last_day), last_day, text.replace(range_match[0], " ")
    if date_match := MONTH_NAME_DATE_PATTERN.search(text):
        day = _resolve_date(date_match[1] or date_match[4], date_match[2] or date_match[3], text, today)
        return day, None, text.replace(date_match[0], " ")
    if numeric_match := NUMERIC_DATE_PATTERN.search(text):
        day_number, month = (
            sorted(map(int, numeric_match.groups()[:2]), reverse=True)
            if int(numeric_match[2]) > 12
            else map(int, numeric_match.groups()[:2])
        )
        if not 0 < month <= 12:
            raise InvalidTimeError(numeric_match[0])
        year = (
            f"20{numeric_match[3][-2:]}" if numeric_match[3] and len(numeric_match[3]) == 2 else numeric_match[3] or ""
        )
        return (
            _resolve_date(str(day_number), f"{date(2000, month, 1):%b}", year, today),
            None,
            text.replace(numeric_match[0], " "),
        )
    if (ordinal_match := ORDINAL_DAY_PATTERN.search(text)) and not DAY_NAME_PATTERN.match(
        text, ordinal_match.end() + 1
    ):
        candidate_days = (
            today + relativedelta(months=month_offset, day=int(ordinal_match[1]))
            for month_offset in range("next month" in text, 13)
        )
        next_day = next((day for day in candidate_days if day >= today and day.day == int(ordinal_match[1])), None)
        if not next_day:
            raise InvalidTimeError(ordinal_match[0])
        return next_day, None, text.replace(ordinal_match[0], " ")
    return *_parse_relative_dates(text, today), text


def _parse_with_duration(text: str, today: date) -> ParsedDates | None:
    """Parse a date with a duration, such as "from Monday for two weeks"."""
    if not (duration_match := _DURATION_PATTERN.search(text)):
        return None
    first_day, _, remainder = parse_dates(text.replace(duration_match[0], " "), today)
    day_count = parse_count(duration_match[1]) * (7 if duration_match[2] == "week" else 1) - (
        duration_match[2] != "night"
    )
    return (first_day, first_day + timedelta(day_count) if day_count > 0 else None, remainder) if first_day else None


def _parse_with_offset(text: str, today: date) -> ParsedDates | None:
    """Parse a date with an offset, such as "3 days before 5 June"."""
    if not (offset_match := _OFFSET_PATTERN.search(text)):
        return None
    day, _, remainder = parse_dates(text[offset_match.end() :], today)
    day_count = (int(offset_match[1]) if offset_match[1].isdigit() else 1) * (7 if offset_match[2] == "week" else 1)
    remainder = text[: offset_match.start()] + remainder
    return (day + timedelta(-day_count if offset_match[3] == "before" else day_count), None, remainder) if day else None


def _parse_relative_dates(text: str, today: date) -> tuple[date | None, date | None]:
    if (unsupported_match := _UNSUPPORTED_DATE_PATTERN.search(text)) and not RECURRENCE_PATTERN.search(text):
        raise InvalidTimeError(unsupported_match[0])
    weekdays, week_count_match = parse_weekdays(text), re.search(r"\b(\d\d?) weeks", text)
    weeks = timedelta(weeks=int(week_count_match[1]) if week_count_match else 1)
    if weekdays and "week" in text.replace("weekend", "") and not RECURRENCE_PATTERN.search(text):
        monday = today - timedelta(today.weekday())
        if "next week" in text or "this week" in text:
            return monday + timedelta(weekdays[0] + 7 * ("next" in text)), None
        return today + timedelta((weekdays[0] - today.weekday()) % 7) + weeks, None  # "a week on Friday"
    expanded_text = DAY_NAME_PATTERN.sub(
        lambda name: next(day for day in _WEEKDAY_NAMES if day.startswith(name[1][:3])), text
    )
    period = parse_period("will " + expanded_text.replace("every ", ""), today)
    if not period:
        return None, None
    if (
        "week" in text.replace(period.matched_text, "").replace("weekend", "")
        and period.first_day == period.last_day
        and not RECURRENCE_PATTERN.search(text)
    ):
        return period.first_day + weeks, None  # "a week tomorrow"
    if len(weekdays) == 2 and not RECURRENCE_PATTERN.search(text):  # "Friday to Sunday"
        return period.first_day, period.first_day + timedelta((weekdays[1] - weekdays[0]) % 7)
    is_future_offset = period.matched_text.startswith("in ") and period.last_day > today
    if is_future_offset and period.matched_text.rstrip("s").endswith(("week", "month", "year")):
        count, _, unit = period.matched_text.removeprefix("in ").rpartition(" ")
        duration_arguments: dict[str, Any] = {f"{unit.rstrip('s')}s": parse_count(count)}
        return today + relativedelta(**duration_arguments), None
    return period.first_day, period.last_day if period.last_day > period.first_day else None


def _resolve_date(day: str, month: str, text: str, today: date) -> date:
    year = next(
        (
            word
            for word in text.replace(",", " ").split()
            if len(word) == 4 and word[:2] in ("19", "20") and word.isdigit()
        ),
        "",
    )
    period = parse_period(f"will {day} {month} {year}", today)
    if not period or period.first_day != period.last_day:
        raise InvalidTimeError(f"{day} {month.title()} {year}".strip())
    return period.first_day


def parse_weekdays(text: str) -> list[int]:
    return [
        next(index for index, day in enumerate(_WEEKDAY_NAMES) if day.startswith(name[1][:3]))
        for name in DAY_NAME_PATTERN.finditer(text)
    ]
