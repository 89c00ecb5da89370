"""Parse a recurrence from a time expression into the arguments of dateutil's rrule."""

import re
from datetime import date
from typing import Any

from dateutil import rrule

from edge_arm.temporal.clock_times import parse_clock_time, parse_day_part
from edge_arm.temporal.dates import parse_weekdays
from edge_arm.temporal.normalization import (
    DAY_NAME_PATTERN,
    FREQUENCY_ADVERBS,
    MONTH_NAME_DATE_PATTERN,
    ORDINAL_DAY_PATTERN,
    RECURRENCE_PATTERN,
)
from edge_arm.temporal.time_expression import InvalidTimeError
from edge_arm.text.tokens import compile_word_pattern

_FREQUENCIES = {
    "minute": rrule.MINUTELY,
    "hour": rrule.HOURLY,
    "day": rrule.DAILY,
    "week": rrule.WEEKLY,
    "month": rrule.MONTHLY,
    "year": rrule.YEARLY,
}
_RANGE_SEPARATORS = ("-", "to", "til", "till", "until", "through")
_ORDINAL_POSITION_PATTERN = compile_word_pattern("([1-4])(?:st|nd|rd|th)|last")
_MIN_INTERVAL_MINUTES = 10


def parse_recurrence_rule(text: str, day: date | None, yearly: bool) -> dict[str, Any]:
    text, _, exclusion_text = text.partition("except")
    recurrence_match, weekdays = RECURRENCE_PATTERN.search(text), _parse_recurring_weekdays(text)
    is_plural = any(name[0].endswith("days") for name in DAY_NAME_PATTERN.finditer(text))
    if not (recurrence_match or is_plural or "weekday" in text or "weekends" in text):
        return _build_day_rule(rrule.YEARLY, day) if yearly and day else {}
    unit = (recurrence_match[2] or FREQUENCY_ADVERBS.get(recurrence_match[3] or "", "")) if recurrence_match else ""
    unit, count = "minute" if unit == "min" else unit, (recurrence_match[1] or "").strip() if recurrence_match else ""
    interval = (2 if count == "other" else int(count or 1) or 1) * (2 if unit == "fortnight" else 1)
    if recurrence_match and unit == "minute" and interval < _MIN_INTERVAL_MINUTES:
        raise InvalidTimeError(recurrence_match[0])
    if excluded_weekdays := _parse_recurring_weekdays(exclusion_text):
        # A weekday filter would change the frequency.
        if not weekdays and (unit not in ("", "day") or interval > 1):
            raise InvalidTimeError(f"{text}except{exclusion_text}".strip())
        # The exclusion may be one occurrence.
        weekdays = [weekday for weekday in weekdays or range(7) if weekday not in excluded_weekdays] or weekdays
    positions = [int(ordinal_match[1] or -1) for ordinal_match in _ORDINAL_POSITION_PATTERN.finditer(text)]
    if weekdays and positions and ("month" in text or _ORDINAL_POSITION_PATTERN.match(text.partition("every ")[2])):
        days = weekdays if len(weekdays) == len(positions) else weekdays[:1] * len(positions)
        month_interval = interval if unit == "month" else 1
        return {
            "freq": rrule.MONTHLY,
            "interval": month_interval,
            "byweekday": tuple(map(rrule.weekday, days, positions, strict=False)),
        }
    if weekdays:
        return {"freq": rrule.WEEKLY, "interval": interval, "byweekday": tuple(weekdays)}
    if -1 in positions and unit == "month":
        return {"freq": rrule.MONTHLY, "bymonthday": -1}
    frequency = _FREQUENCIES["week" if unit == "fortnight" else unit or _infer_unit(text)]
    return {**_build_day_rule(frequency, day), "interval": interval}


def _infer_unit(text: str) -> str:
    """Infer the recurrence unit when "every" is not followed by one."""
    suffix = re.split("every|each|once a", text, maxsplit=1)[-1].strip()
    if MONTH_NAME_DATE_PATTERN.search(text):
        return "year"
    if ORDINAL_DAY_PATTERN.match(suffix):
        return "month"
    if parse_day_part(suffix) or parse_clock_time(suffix, suffix).start_time:
        return "day"
    raise InvalidTimeError(text.strip())


def _parse_recurring_weekdays(text: str) -> list[int]:
    """Return the weekdays that `text` lists individually or as a range."""
    weekdays, name_matches = parse_weekdays(text), list(DAY_NAME_PATTERN.finditer(text))
    if "weekday" in text or "weekend" in text:
        return [0, 1, 2, 3, 4] if "weekday" in text else [5, 6]
    if len(name_matches) == 2 and text[name_matches[0].end() : name_matches[1].start()].strip() in _RANGE_SEPARATORS:
        return [(weekdays[0] + offset) % 7 for offset in range((weekdays[1] - weekdays[0]) % 7 + 1)]
    return weekdays


def _build_day_rule(frequency: int, day: date | None) -> dict[str, Any]:
    """Return the rrule arguments for repeating on `day`. Months that are too short use their last day."""
    if not day or day.day <= 28 or frequency not in (rrule.MONTHLY, rrule.YEARLY):
        return {"freq": frequency}
    month_arguments = {"bymonth": day.month} if frequency == rrule.YEARLY else {}
    return {"freq": frequency, "bymonthday": tuple(range(28, day.day + 1)), "bysetpos": -1, **month_arguments}
