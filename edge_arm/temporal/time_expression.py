"""The dates, time and recurrence of an event. All times are naive wall-clock times."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import islice, takewhile
from typing import Any

from dateutil import rrule

from edge_arm.temporal.recurrence import MAX_OCCURRENCES

_FREQUENCY_DURATIONS = {
    rrule.MINUTELY: timedelta(minutes=1),
    rrule.HOURLY: timedelta(hours=1),
    rrule.DAILY: timedelta(days=1),
    rrule.WEEKLY: timedelta(weeks=1),
}


class InvalidTimeError(ValueError):
    """Raised for an invalid date or time. The message is the invalid text."""


@dataclass(frozen=True)
class TimeExpression:
    day: date | None = None
    """None if only a time was given."""
    start_time: time | None = None
    last_day: date | None = None
    end_time: time | None = None
    rule: tuple[tuple[str, Any], ...] = ()
    """The arguments of dateutil's rrule."""
    is_time_approximate: bool = False
    """Whether `start_time` represents a part of the day, such as "morning"."""
    is_date_approximate: bool = False
    """Whether the dates bound an unspecified day, as for "next week"."""
    is_meridiem_ambiguous: bool = False
    """Whether the hour was given without am or pm."""
    delay: timedelta | None = None
    """Elapsed time for expressions such as "in 20 minutes", independent of clock changes."""

    @property
    def start(self) -> datetime:
        assert self.day
        return datetime.combine(self.day, self.start_time or time())

    def compute_end(self, start: datetime) -> datetime:
        day_span = self.last_day - self.day if self.last_day and self.day else timedelta()
        if not self.start_time:
            return datetime.combine(start.date() + day_span + timedelta(1), time())
        end = datetime.combine(start.date() + day_span, self.end_time or start.time())
        return end + timedelta(end < start)

    def iter_starts(self, period_start: datetime, period_end: datetime) -> Iterator[datetime]:
        """Return the start of each occurrence that overlaps the period. `period_end` is exclusive."""
        duration = self.compute_end(self.start) - self.start
        occurrences: Any = [self.start]
        if self.rule:
            rule = rrule.rrule(dtstart=self._advance_start(period_start - duration), **dict(self.rule))
            occurrences = rule.xafter(period_start - duration, inc=True)
        starts = islice(takewhile(lambda start: start < period_end, occurrences), MAX_OCCURRENCES)
        return (start for start in starts if start >= period_start or start + duration > period_start)

    def _advance_start(self, timestamp: datetime) -> datetime:
        """Return the start advanced by whole intervals to shortly before `timestamp`.

        dateutil iterates over every occurrence from the start, which may be years earlier.
        """
        rule = dict(self.rule)
        if rule["freq"] not in _FREQUENCY_DURATIONS or rule.get("count"):
            return self.start
        interval: timedelta = _FREQUENCY_DURATIONS[rule["freq"]] * rule.get("interval", 1)
        return self.start + max((timestamp - self.start) // interval - 1, 0) * interval

    def resolve_date(self, reference_time: datetime, *, soonest: bool = False) -> TimeExpression:
        """Fill in a missing date with the next occurrence of the time after `reference_time`.

        With `soonest`, as for reminders, an hour without am or pm resolves to whichever comes first.
        """
        if self.day or not self.start_time:
            return self if self.day else replace(self, day=reference_time.date())
        hours = (
            (self.start_time.hour % 12, self.start_time.hour % 12 + 12)
            if soonest and self.is_meridiem_ambiguous
            else (self.start_time.hour,)
        )
        candidates = (
            datetime.combine(reference_time.date() + timedelta(day_offset), self.start_time.replace(hour=hour))
            for day_offset in (0, 1)
            for hour in hours
        )
        candidate = next(candidate for candidate in candidates if candidate > reference_time or self.rule)
        return replace(self, day=candidate.date(), start_time=candidate.time())
