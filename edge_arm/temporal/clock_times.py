"""Parse the clock time in a time expression."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from edge_arm.temporal.time_expression import InvalidTimeError, TimeExpression
from edge_arm.text.calendar_names import MONTH_PATTERN

_DAY_PART_HOURS = {"morning": (5, 9, 12), "lunchtime": (11, 12, 14), "afternoon": (12, 15, 18), "arvo": (12, 15, 18)}
_DAY_PART_HOURS |= {"evening": (17, 19, 24), "tonight": (17, 20, 24), "night": (17, 20, 24)}
_CLOCK_PATTERN = r"(\d\d?)(?:[:.](\d\d))? ?(?:([ap])\.?m\b\.?)?"
_TIME_RANGE_PATTERN = re.compile(
    r"(?<![\w/:.-])(?P<lead>(?:at|from|by|to|for|about|around|@) ?)?"
    r"(?P<fraction>half past |half |quarter (?:past|to) |\d\d? (?:min\w* )?past |\d\d? min\w* to )?"
    rf"{_CLOCK_PATTERN}(?P<oclock> ?oclock|ish)?(?: ?(?:-|to|till?|until) "
    rf"?{_CLOCK_PATTERN})?(?![\w/])(?! ?(?:of )?{MONTH_PATTERN}\b)"
)
_COUNT_UNIT_WORDS = ("min", "hour", "night", "day", "week", "month", "year", "people")
_NIGHT_END_HOUR = 5


def parse_day_part(text: str) -> tuple[int, int, int] | None:
    """Return the start, default and end hours of the part of the day in the normalized `text`, or None."""
    matching_names = (name for name in _DAY_PART_HOURS if re.search(rf"(?<!for \d )\b{name}(?:s|ly)?\b", text))
    return _DAY_PART_HOURS.get(next(matching_names, ""))


def is_after_midnight(clock_time: time | None, text: str) -> bool:
    """Return whether `clock_time` is after midnight in a night that `text` names, and so on the next day."""
    return bool(clock_time and clock_time.hour < _NIGHT_END_HOUR and parse_day_part(text) == _DAY_PART_HOURS["night"])


def parse_clock_time(text: str, full_text: str) -> TimeExpression:
    day_part = parse_day_part(full_text)
    # Try "for N" last: the 2 in "a table for 2 at 8" is the hour only if there is no other candidate.
    for match in sorted(
        _TIME_RANGE_PATTERN.finditer(text), key=lambda match: match[0].strip().removeprefix("for ").isdigit()
    ):
        hour, minute, meridiem, end_hour, end_minute, end_meridiem = match.group(3, 4, 5, 7, 8, 9)
        is_quantity = text[match.end() :].lstrip().startswith(_COUNT_UNIT_WORDS)
        if is_quantity or not (
            match["lead"]
            or match["fraction"]
            or match["oclock"]
            or minute
            or meridiem
            or end_hour
            or _is_trailing_hour(text, match)
        ):
            continue
        with suppress(ValueError):
            end_time = _build_time(end_hour, end_minute, end_meridiem, day_part) if end_hour else None
            start_time = _build_time(hour, minute, meridiem, day_part)
            if end_time and end_meridiem and not meridiem:
                start_time = max(
                    (
                        candidate_time
                        for candidate_meridiem in "ap"
                        if (candidate_time := _build_time(hour, minute, candidate_meridiem, None)) <= end_time
                    ),
                    default=start_time,
                )
            elif (
                end_time
                and not end_meridiem
                and time() < end_time <= start_time
                and start_time.hour - 12 < end_time.hour < 12
            ):
                end_time = end_time.replace(hour=end_time.hour + 12)
            start_time = (
                datetime.combine(date(2000, 1, 2), start_time) + _parse_minute_offset(match["fraction"] or "")
            ).time()
            return TimeExpression(
                start_time=start_time,
                end_time=end_time,
                is_meridiem_ambiguous=not (meridiem or day_part) and 0 < int(hour) <= 12 and hour[0] != "0",
            )
        raise InvalidTimeError(match[0].strip())
    return TimeExpression(start_time=time(day_part[1]), is_time_approximate=True) if day_part else TimeExpression()


def _parse_minute_offset(fraction: str) -> timedelta:
    """Return the offset for "half past", "quarter to" or "10 past"."""
    first_word = fraction.partition(" ")[0]
    minutes = {"half": 30, "quarter": 15}.get(first_word) or int(first_word or 0)
    return timedelta(minutes=-minutes if fraction.endswith("to ") else minutes)


def _is_trailing_hour(text: str, match: re.Match[str]) -> bool:
    """Return whether `match` is a number up to 12 at the end of `text`, as in "Thursday 5"."""
    return not text[match.end() :].strip(" .,") and int(match[3]) <= 12


def _build_time(hour: str, minute: str | None, meridiem: str | None, day_part: tuple[int, int, int] | None) -> time:
    """Build a time. Without `meridiem`, hours 1 to 7 are pm, unless `day_part` or a leading 0 indicates otherwise."""
    number = int(hour)
    if meridiem and number > 12 and (meridiem == "a" or number > 23):
        raise ValueError
    if not meridiem and day_part == _DAY_PART_HOURS["night"] and number in (12, 1, 2, 3):
        meridiem = "a"
    if not meridiem and 0 < number < 12 and hour[0] != "0":
        meridiem = "p" if (day_part[0] >= 12 if day_part else number < 8) else "a"
    return time(number % 12 + 12 * (meridiem == "p") if meridiem else number, int(minute or 0))
