"""Parse text into a `TimeExpression`."""

from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from dateutil import rrule
from dateutil.relativedelta import relativedelta

from edge_arm.temporal.clock_times import is_after_midnight, parse_clock_time
from edge_arm.temporal.dates import parse_dates, parse_weekdays
from edge_arm.temporal.normalization import (
    DATE_RANGE_PATTERN,
    DAY_NAME_PATTERN,
    MONTH_NAME_DATE_PATTERN,
    NUMERIC_DATE_PATTERN,
    ORDINAL_DAY_PATTERN,
    RECURRENCE_PATTERN,
    normalize_time_text,
)
from edge_arm.temporal.recurrence_parser import parse_recurrence_rule
from edge_arm.temporal.time_expression import InvalidTimeError, TimeExpression
from edge_arm.text.tokens import compile_word_pattern

_RECURRENCE_END_PATTERN = compile_word_pattern(
    r"(?:until|till?|through) |for (?:the next )?(\d{1,3}|a) (day|week|month)s?"
)
_DELAY_PATTERN = compile_word_pattern(
    r"in (?:about )?(\d+(?:\.\d+)?|an?|half an) ?(m|mins?|minutes?|h|hrs?|hours?)"
    r"( and a half)?(?: (?:and )?(\d+) ?min\w*)?"
)


class _RecurrenceEnd(NamedTuple):
    start: int
    limit: date | relativedelta
    """The last day, or the duration from the first day."""
    remainder: str
    """The text after the end phrase, which may contain the clock time."""


def parse_time(time_text: str, reference_time: datetime, *, yearly: bool = False) -> TimeExpression | None:
    """Parse `time_text` relative to `reference_time`.

    A date without a year is resolved to the future, unless it falls within the last 60 days.
    """
    text = normalize_time_text(time_text)
    if delay_match := _DELAY_PATTERN.search(text):
        count = {"a": 1, "an": 1, "half an": 0.5}.get(delay_match[1]) or float(delay_match[1])
        minutes = (count + 0.5 * bool(delay_match[3])) * (60 if delay_match[2][0] == "h" else 1) + int(
            delay_match[4] or 0
        )
        if minutes > 10**6:
            raise InvalidTimeError(delay_match[0])
        timestamp = reference_time + timedelta(minutes=minutes)
        return TimeExpression(
            timestamp.date(), timestamp.time().replace(microsecond=0), delay=timestamp - reference_time
        )
    full_text, trailing_text = text, ""
    if parse_recurrence_rule(text, None, False) and (
        recurrence_end := _parse_recurrence_end(text, reference_time.date())
    ):
        text, trailing_text = text[: recurrence_end.start], recurrence_end.remainder
    rule_text = text
    if parse_recurrence_rule(text, None, False):  # An excluded day must not be parsed as the first day.
        text, _, exclusion_text = text.partition("except")
        trailing_text = (
            f"{parse_dates(exclusion_text, reference_time.date())[2]} {trailing_text}"
            if any(map(str.isdigit, exclusion_text))
            else trailing_text
        )
    day, last_day, remainder = parse_dates(text, reference_time.date())
    clock_text = RECURRENCE_PATTERN.sub(" ", f"{remainder} {trailing_text}")
    time_expression = replace(parse_clock_time(clock_text, full_text), day=day, last_day=last_day)
    if rule := parse_recurrence_rule(rule_text, day, yearly):
        return apply_recurrence_end(
            _apply_intraday_recurrence(
                _attach_recurrence(time_expression, rule, text, reference_time.date()), clock_text, reference_time
            ),
            full_text,
            reference_time,
        )
    if day and is_after_midnight(time_expression.start_time, full_text):
        return replace(time_expression, day=day + timedelta(1), last_day=None)
    is_date_approximate = bool(last_day) and not (
        DATE_RANGE_PATTERN.search(text) or "for " in text or len(parse_weekdays(text)) == 2
    )
    return (
        replace(time_expression, is_date_approximate=is_date_approximate) if day or time_expression.start_time else None
    )


def _attach_recurrence(time_expression: TimeExpression, rule: dict[str, Any], text: str, today: date) -> TimeExpression:
    """Return `time_expression` with `rule` and the first day of the recurrence."""
    is_day_from_rule = "byweekday" in rule and not MONTH_NAME_DATE_PATTERN.search(text) and "from" not in text
    first_day = (
        today if not time_expression.day or (is_day_from_rule and rule.get("interval", 1) == 1) else time_expression.day
    )
    has_year = any(len(word) == 4 for word in text.split() if word.isdigit())
    if rule["freq"] == rrule.YEARLY and first_day.day > 28 and not has_year:
        first_day = today  # The next 29 February may be years away.
    if time_expression.last_day and DATE_RANGE_PATTERN.search(text):
        rule = rule | {"until": datetime.combine(time_expression.last_day, time.max)}
    if rule["freq"] == rrule.WEEKLY and "byweekday" in rule and is_after_midnight(time_expression.start_time, text):
        rule = rule | {"byweekday": tuple((day + 1) % 7 for day in rule["byweekday"])}
    return replace(time_expression, day=first_day, last_day=None, rule=tuple(rule.items()))


def apply_recurrence_end(time_expression: TimeExpression, time_text: str, reference_time: datetime) -> TimeExpression:
    """Add an end such as "until Friday" or "for 5 days" to a recurring `time_expression`."""
    if (
        not time_expression.rule
        or "until" in dict(time_expression.rule)
        or not (recurrence_end := _parse_recurrence_end(normalize_time_text(time_text), reference_time.date()))
    ):
        return time_expression
    first_day = next(time_expression.iter_starts(reference_time, datetime.max), reference_time).date()
    last_day = (
        recurrence_end.limit
        if isinstance(recurrence_end.limit, date)
        else first_day + recurrence_end.limit - timedelta(1)
    )
    return replace(time_expression, rule=(*time_expression.rule, ("until", datetime.combine(last_day, time.max))))


def _parse_recurrence_end(text: str, today: date) -> _RecurrenceEnd | None:
    for match in _RECURRENCE_END_PATTERN.finditer(text):
        remainder = text[match.end() :]
        if match[1]:
            duration_arguments: dict[str, Any] = {f"{match[2]}s": 1 if match[1] == "a" else int(match[1])}
            return _RecurrenceEnd(match.start(), relativedelta(**duration_arguments), remainder)
        is_weekday_range = DAY_NAME_PATTERN.match(remainder) and parse_weekdays(
            " ".join(text[: match.start()].split()[-1:])
        )
        if not is_weekday_range and not DATE_RANGE_PATTERN.search(text) and not _is_clock_time(remainder):
            first_day, last_day, remainder = parse_dates(remainder, today)
            return _RecurrenceEnd(match.start(), last_day or first_day, remainder) if first_day else None
    return None


def _is_clock_time(text: str) -> bool:
    return text[:1].isdigit() and not (
        MONTH_NAME_DATE_PATTERN.match(text) or NUMERIC_DATE_PATTERN.match(text) or ORDINAL_DAY_PATTERN.match(text)
    )


def _apply_intraday_recurrence(
    time_expression: TimeExpression, clock_text: str, reference_time: datetime
) -> TimeExpression:
    """Handle recurrences by the minute or hour, and those at several times of day: "8am and 8pm"."""
    rule = dict(time_expression.rule)
    if rule["freq"] in (rrule.MINUTELY, rrule.HOURLY) and not time_expression.start_time:
        first_occurrence = reference_time + timedelta(
            minutes=rule["interval"] * (60 if rule["freq"] == rrule.HOURLY else 1)
        )
        time_expression = replace(
            time_expression,
            day=first_occurrence.date(),
            start_time=first_occurrence.time().replace(second=0, microsecond=0),
        )
    times = sorted(
        {
            clock_time
            for part in clock_text.replace(" and ", ",").split(",")
            if (clock_time := parse_clock_time(part, part).start_time)
        }
    )
    if (
        time_expression.start_time
        and len(times) > 1
        and not time_expression.end_time
        and not DATE_RANGE_PATTERN.search(clock_text)
    ):
        if len({clock_time.minute for clock_time in times}) > 1:  # One rrule cannot represent these times.
            raise InvalidTimeError(" and ".join(f"{clock_time:%H:%M}" for clock_time in times))
        time_expression, rule = (
            replace(time_expression, start_time=times[0]),
            rule | {"byhour": tuple(clock_time.hour for clock_time in times)},
        )
    return replace(time_expression, rule=tuple(rule.items()))
