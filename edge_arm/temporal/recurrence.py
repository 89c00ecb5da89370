"""Event series imported from the structured fields of a calendar file."""

from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from itertools import islice, takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

MAX_OCCURRENCES = 400
"""Maximum number of occurrences of one series in one queried period."""
_FREQUENCY_SECONDS = {"SECONDLY": 1, "MINUTELY": 60, "HOURLY": 3600, "DAILY": 86_400, "WEEKLY": 604_800}


class Series(NamedTuple):
    """An event or a task with all its occurrences. Times are ISO 8601 wall-clock times in `zone`."""

    fingerprint: int
    """Derived from the event's calendar id, so it is stable when the event is edited."""
    start: str = ""
    """Empty for an undated task. A date without a time denotes an all-day event."""
    duration_seconds: int = 0
    zone: str = ""
    """Empty for a floating time, which uses the user's time zone."""
    rule: str = ""
    """An RRULE without COUNT. UNTIL, if present, is a wall-clock time."""
    excluded_dates: tuple[str, ...] = ()
    additional_dates: tuple[str, ...] = ()
    is_task: bool = False
    is_closed: bool = False
    """Whether the series is cancelled or completed. This also overrides an older export of the series."""

    @property
    def is_all_day(self) -> bool:
        return "T" not in self.start

    @property
    def last_day(self) -> int:
        """Date ordinal of the last day plus 1, to allow for any time zone. 0 if there is no last day."""
        if not self.start or self.rule or self.additional_dates or self.is_task:
            return 0
        return (datetime.fromisoformat(self.start) + timedelta(1, self.duration_seconds)).toordinal()

    def appears_in(self, text: str) -> bool:
        return not self.start or f"{date.fromisoformat(self.start[:10]):%-d %B}" in text

    def to_user_zone(self, timestamp: datetime, zone: tzinfo | None) -> datetime:
        """Convert `timestamp` to `zone`, the user's time zone. None selects the system's time zone."""
        return (
            timestamp.replace(tzinfo=ZoneInfo(self.zone)).astimezone(zone).replace(tzinfo=None)
            if self.zone
            else timestamp
        )

    def get_start_times(self, period_start: datetime, period_end: datetime, zone: tzinfo | None) -> list[datetime]:
        """Return the starts from `period_start` to `period_end` (exclusive), all in the user's wall-clock time."""
        from dateutil.rrule import rrulestr

        occurrences = [datetime.fromisoformat(start) for start in (self.start, *self.additional_dates)]
        with suppress(ValueError, OverflowError):
            series_zone_start, series_zone_end = (
                self._to_series_zone(timestamp, zone) for timestamp in (period_start, period_end)
            )
            rule_occurrences = (
                rrulestr(self.rule, dtstart=self._advance_start(series_zone_start)).xafter(series_zone_start, inc=True)
                if self.rule
                else ()
            )
            occurrences += islice(takewhile(lambda start: start < series_zone_end, rule_occurrences), MAX_OCCURRENCES)
        excluded_dates = set(self.excluded_dates)
        included_starts = (
            start for start in occurrences if excluded_dates.isdisjoint((start.isoformat(), start.date().isoformat()))
        )
        return sorted(
            {
                start
                for start in (self.to_user_zone(start, zone) for start in included_starts)
                if period_start <= start < period_end
            }
        )

    def _to_series_zone(self, timestamp: datetime, zone: tzinfo | None) -> datetime:
        return (
            timestamp.replace(tzinfo=zone).astimezone(ZoneInfo(self.zone)).replace(tzinfo=None)
            if self.zone
            else timestamp
        )

    def _advance_start(self, timestamp: datetime) -> datetime:
        """Return the start advanced by whole intervals toward `timestamp`.

        dateutil iterates from the start, which would take hours for a rule that repeats every second.
        """
        start, parts = datetime.fromisoformat(self.start), dict(part.split("=") for part in self.rule.split(";"))
        if parts["FREQ"] not in _FREQUENCY_SECONDS or timestamp <= start:
            return start
        step = timedelta(seconds=_FREQUENCY_SECONDS[parts["FREQ"]] * int(parts.get("INTERVAL", 1)))
        return start + (timestamp - start) // step * step
