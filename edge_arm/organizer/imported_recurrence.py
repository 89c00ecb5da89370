"""Adapt the recurrence of an imported event to the `TimeExpression` interface that other entries use."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from edge_arm.temporal.recurrence import Series
from edge_arm.temporal.time_expression import TimeExpression

_IMPORTED_RULE_SENTINEL = (("freq", None),)


@dataclass(frozen=True, kw_only=True)
class ImportedTimeExpression(TimeExpression):
    series: Series
    timezone: tzinfo | None

    def iter_starts(self, range_start: datetime, range_end: datetime) -> Iterator[datetime]:
        """Iterate over the occurrence starts in the range. Rescheduling the event shifts every occurrence equally."""
        if self.rule != _IMPORTED_RULE_SENTINEL:
            return super().iter_starts(range_start, range_end)
        duration = self.compute_end(self.start) - self.start
        offset = self.start - self.series.to_user_zone(datetime.fromisoformat(self.series.start), self.timezone)
        start_times = (
            start + offset
            for start in self.series.get_start_times(range_start - duration - offset, range_end - offset, self.timezone)
        )
        return (start for start in start_times if start >= range_start or start + duration > range_start)


def build_time_expression(series: Series, timezone: tzinfo | None) -> TimeExpression | None:
    if not series.start:
        return None
    start = series.to_user_zone(datetime.fromisoformat(series.start), timezone)
    end = start + timedelta(seconds=max(series.duration_seconds - series.is_all_day, 0))
    start_time, end_time = (None, None) if series.is_all_day else (start.time(), end.time())
    rule = _IMPORTED_RULE_SENTINEL if series.rule or series.additional_dates else ()
    last_day = end.date() if end.date() > start.date() else None
    return ImportedTimeExpression(start.date(), start_time, last_day, end_time, rule, series=series, timezone=timezone)
