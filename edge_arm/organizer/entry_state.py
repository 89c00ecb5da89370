"""The current state of each item, event and reminder, with its updates applied in message order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cached_property
from itertools import count

from edge_arm.organizer import entry_fields, imported_recurrence
from edge_arm.records import Entry
from edge_arm.relations.entry_updates import EntryKey, get_entry_clauses
from edge_arm.storage.rows import EntryUpdate, MemoryRow
from edge_arm.temporal.time_expression import TimeExpression
from edge_arm.text.annotations import Clause, EntrySpan
from edge_arm.text.tokens import extract_terms

_DEFAULT_REMINDER_TIME = time(9)
"""The time of a reminder that specifies a day but no time."""
_MAX_ENTRIES_PER_TERM = 50
_NEAR_SEARCH_WINDOW = timedelta(400)
_MAX_SEARCH_WINDOW = timedelta(365 * 100)
_OCCURRENCE_FORMAT = "%Y%m%d%H%M%S"


@dataclass
class Schedule:
    """The times of an entry after its reschedulings and cancellations are applied."""

    time_expressions: list[TimeExpression]
    skipped_date_ranges: list[tuple[date, date]] = field(default_factory=list)
    """Inclusive date ranges in which `time_expressions[0]` has no occurrences."""


class EntryState:
    """An entry with its updates. Instances are immutable, so entry collections can share them."""

    def __init__(
        self, row: MemoryRow, clause: Clause, entry_span: EntrySpan, timezone: tzinfo | None, source_path: str | None
    ) -> None:
        self._source_path = source_path
        self.row, self.clause, self.entry_span, self._timezone = row, clause, entry_span, timezone
        self.updates: list[tuple[MemoryRow, EntryUpdate]] = []

    @property
    def address(self) -> EntryKey:
        return self.row.fingerprints[0], self.entry_span.number

    @cached_property
    def label(self) -> str:
        if self.row.series:
            return self.row.annotated_text.get_span_text(self.entry_span)
        return entry_fields.build_label(self.row.annotated_text, self.clause, self.entry_span)

    @cached_property
    def terms(self) -> frozenset[str]:
        return frozenset(extract_terms(self.label))

    @property
    def is_recurring(self) -> bool:
        return self.entry_span.kind != "item" and any(
            time_expression.rule for time_expression in self.schedule.time_expressions
        )

    @cached_property
    def is_open(self) -> bool:
        if self.row.series and self.row.series.is_closed:
            return False
        if not self.updates:
            return True
        if self.entry_span.kind != "item" and self._original_time and not self.schedule.time_expressions:
            return False
        closing_kinds = ("removed",) if self.is_recurring else ("removed", "done", "cancelled")
        return not any(update.kind in closing_kinds for _, update in self.updates)

    @cached_property
    def schedule(self) -> Schedule:
        schedule = Schedule([self._original_time] if self._original_time else [])
        for row, update in self.updates:
            if update.kind in ("moved", "cancelled") and row.clauses:
                clause = row.clauses[min(update.clause_index, len(row.clauses) - 1)]
                schedule = _apply_schedule_update(
                    schedule, update, entry_fields.parse_updated_time(row, clause), row.local_time.replace(tzinfo=None)
                )
        return schedule

    def compute_rescheduled_last_day(self, new_time: TimeExpression | None, reference_time: datetime) -> int:
        """Return the date ordinal of the last day after rescheduling to `new_time`, for `EntryUpdate.value`.

        Return 0 for a recurring entry, and for a reminder, which stays open until it is completed.
        """
        if self.is_recurring or self.entry_span.kind == "reminder":
            return 0
        rescheduled_times = _apply_schedule_update(
            self.schedule, EntryUpdate("moved", *self.address), new_time, reference_time
        ).time_expressions
        return (
            entry_fields.get_last_day_ordinal(rescheduled_times[0]) if rescheduled_times else self.entry_span.last_day
        )

    def apply_update(self, row: MemoryRow, update: EntryUpdate) -> EntryState:
        entry_state = EntryState(self.row, self.clause, self.entry_span, self._timezone, self._source_path)
        entry_state.updates = [*self.updates, (row, update)]
        return entry_state

    def get_occurrences(self, range_start: datetime, range_end: datetime) -> list[Entry]:
        """Return the occurrences that overlap the range from `range_start` to `range_end`, sorted by start."""
        return sorted(self._iter_occurrences(range_start, range_end), key=lambda entry: entry.start or range_start)

    def get_next_occurrence(self, now: datetime) -> Entry | None:
        occurrences = (
            next(self._iter_occurrences(now, now + _MAX_SEARCH_WINDOW, index), None)
            for index in range(len(self.schedule.time_expressions))
        )
        return min(filter(None, occurrences), key=lambda entry: entry.start or now, default=None)

    def get_last_occurrence(self, now: datetime) -> Entry | None:
        """Return the latest occurrence that started at or before `now`, or None."""
        for window in (timedelta(2), _NEAR_SEARCH_WINDOW, _MAX_SEARCH_WINDOW):
            if occurrences := self.get_occurrences(now - window, now + timedelta(seconds=1)):
                return occurrences[-1]
        return None

    def to_entry(self, time_expression: TimeExpression | None = None, start: datetime | None = None) -> Entry:
        reschedule_ids = (row.id for row, update in self.updates if update.kind == "moved")
        entry = Entry(
            self.entry_span.kind,
            self.label,
            (self.row.id, *reschedule_ids),
            self.entry_span.number,
            self.list_name,
            source=self._source_path,
        )
        entry = replace(entry, hidden=self.row.hidden, secrets=self.row.annotated_text.get_secrets())
        if not time_expression or not start:
            return entry
        return replace(
            entry,
            start=start,
            end=time_expression.compute_end(start),
            all_day=not time_expression.start_time,
            repeats=bool(time_expression.rule),
        )

    @property
    def list_name(self) -> str:
        return (self.entry_span.list_name or "unnamed") if self.entry_span.kind == "item" else ""

    def to_local_time(self, timestamp: float) -> datetime:
        return datetime.fromtimestamp(timestamp, UTC).astimezone(self._timezone).replace(tzinfo=None)

    @cached_property
    def _original_time(self) -> TimeExpression | None:
        if self.row.series:
            return imported_recurrence.build_time_expression(self.row.series, self._timezone)
        if not self.entry_span.is_timed:
            return None
        time_expression = entry_fields.try_parse_entry_time(
            self.row, self.clause, is_reminder=self.entry_span.kind != "event"
        )
        if time_expression and time_expression.delay:
            due_time = self.to_local_time(self.row.at + time_expression.delay.total_seconds())
            return TimeExpression(due_time.date(), due_time.time().replace(microsecond=0))
        if time_expression and not time_expression.start_time and self.entry_span.kind == "reminder":
            return replace(time_expression, start_time=_DEFAULT_REMINDER_TIME, last_day=None)
        return time_expression

    def _iter_occurrences(
        self, range_start: datetime, range_end: datetime, expression_index: int | None = None
    ) -> Iterator[Entry]:
        for index, time_expression in enumerate(self.schedule.time_expressions):
            for start in (
                time_expression.iter_starts(range_start, range_end) if expression_index in (None, index) else ()
            ):
                if index or not any(
                    first_day <= start.date() <= last_day for first_day, last_day in self.schedule.skipped_date_ranges
                ):
                    yield self.to_entry(time_expression, start)


def encode_occurrence(start: datetime | None) -> int:
    """Encode the wall-clock time `start` as an integer YYYYMMDDHHMMSS, which identifies an occurrence."""
    return int(f"{start:{_OCCURRENCE_FORMAT}}")


def parse_occurrence(number: int) -> datetime:
    """Decode `number` to a naive datetime. This is the inverse of `encode_occurrence`."""
    return datetime.strptime(str(number), _OCCURRENCE_FORMAT)


def _apply_schedule_update(
    schedule: Schedule, update: EntryUpdate, new_time: TimeExpression | None, reference_time: datetime
) -> Schedule:
    """Apply a rescheduling or cancellation. For a recurring entry, a specific day changes only that occurrence."""
    if not schedule.time_expressions:
        return Schedule([new_time.resolve_date(reference_time)]) if new_time and update.kind == "moved" else schedule
    old_time = schedule.time_expressions[0]
    date_range = (
        (new_time.day, new_time.last_day or new_time.day)
        if new_time and new_time.day and not new_time.rule and old_time.rule
        else None
    )
    if update.kind == "cancelled":
        return (
            replace(schedule, skipped_date_ranges=[*schedule.skipped_date_ranges, date_range])
            if date_range
            else Schedule([])
        )
    if not new_time:
        return schedule
    other_overrides = [
        time_expression
        for time_expression in schedule.time_expressions[1:]
        if encode_occurrence(time_expression.start) != update.occurrence
    ]
    if not new_time.rule and (
        matching_overrides := [
            time_expression
            for time_expression in schedule.time_expressions[1:]
            if time_expression not in other_overrides
        ]
    ):
        return replace(
            schedule,
            time_expressions=[old_time, *other_overrides, _merge_time_expressions(matching_overrides[0], new_time)],
        )
    rescheduled_time = _merge_time_expressions(old_time, new_time)
    if not date_range:
        return (
            Schedule([rescheduled_time])
            if rescheduled_time.rule != old_time.rule
            else replace(schedule, time_expressions=[rescheduled_time, *other_overrides])
        )
    if new_time.last_day:  # For example, "This week it is at 8."
        day = next(
            old_time.iter_starts(new_time.start.replace(hour=0, minute=0), new_time.start + _NEAR_SEARCH_WINDOW),
            new_time.start,
        ).date()
        rescheduled_time = replace(rescheduled_time, day=day, last_day=None)
    nearby_starts = old_time.iter_starts(
        max(reference_time, rescheduled_time.start - timedelta(7)), rescheduled_time.start + timedelta(7)
    )
    replaced_day = min(
        nearby_starts, key=lambda start: abs(start - rescheduled_time.start), default=rescheduled_time.start
    ).date()
    if update.occurrence:
        replaced_day = parse_occurrence(update.occurrence).date()
    return Schedule(
        [old_time, *other_overrides, replace(rescheduled_time, rule=())],
        [*schedule.skipped_date_ranges, (replaced_day, replaced_day)],
    )


def _merge_time_expressions(old_time: TimeExpression, new_time: TimeExpression) -> TimeExpression:
    """Return `old_time` with the fields that `new_time` specifies overridden."""
    rescheduled_time = replace(old_time, day=new_time.day or old_time.day, rule=new_time.rule or old_time.rule)
    if new_time.start_time and not (
        new_time.is_time_approximate
        and old_time.start_time
        and abs(old_time.start_time.hour - new_time.start_time.hour) < 4
    ):
        rescheduled_time = replace(rescheduled_time, start_time=new_time.start_time, end_time=new_time.end_time)
    if new_time.day:
        duration = (
            old_time.last_day - old_time.day
            if old_time.last_day and old_time.day and not old_time.is_date_approximate
            else None
        )
        rescheduled_time = replace(
            rescheduled_time,
            last_day=new_time.last_day or (new_time.day + duration if duration else None),
            is_date_approximate=new_time.is_date_approximate,
        )
    return rescheduled_time


def is_linkable_row(row: MemoryRow) -> bool:
    """Return whether `row` may create entries: it is active, and not from another speaker in an imported chat."""
    return row.status == "active" and not (row.speaker and row.source)


class EntryCollection:
    def __init__(
        self, rows: Iterable[MemoryRow], timezone: tzinfo | None, source_paths: dict[int, str] | None = None
    ) -> None:
        """A `timezone` of None selects the system timezone. `source_paths` maps source ids to file paths."""
        self._states_by_address: dict[EntryKey, EntryState] = {}
        self._timezone, self._source_paths = timezone, source_paths or {}
        self._addresses_by_term: dict[str, list[EntryKey]] | None = None
        self.add_rows(rows)

    def copy(self) -> EntryCollection:
        entry_collection = EntryCollection((), self._timezone, self._source_paths)
        entry_collection._states_by_address = dict(self._states_by_address)
        return entry_collection

    def add_rows(self, rows: Iterable[MemoryRow]) -> None:
        linkable_rows = sorted(
            filter(is_linkable_row, rows), key=lambda row: (row.message, row.at if row.series else 0, row.id)
        )
        # Add all entries before any update: the remainder of a split memory has a higher id than its updates.
        for row in linkable_rows:
            self.add_entries(row)
        for row in linkable_rows:
            self.add_updates(row)

    def add_entries(self, row: MemoryRow) -> None:
        source_path = self._source_paths.get(row.source or 0) if row.series else None
        for clause in get_entry_clauses(row):
            for entry_span in clause.entry_spans:
                entry_state = self._states_by_address[row.fingerprints[0], entry_span.number] = EntryState(
                    row, clause, entry_span, self._timezone, source_path
                )
                self._index_terms(entry_state)

    def get_next_number(self, fingerprint: int) -> int:
        """Return the first unused entry number for `fingerprint`, which all memories of one message share."""
        return next(number for number in count() if (fingerprint, number) not in self._states_by_address)

    def add_updates(self, row: MemoryRow) -> None:
        for update in row.updates:
            if target := self._states_by_address.get((update.fingerprint, update.entry_number)):
                self._states_by_address[target.address] = target.apply_update(row, update)

    def get_open_states(self, *kinds: str) -> list[EntryState]:
        """Return the open entries of `kinds`, oldest first."""
        return [
            entry_state
            for entry_state in self._states_by_address.values()
            if entry_state.entry_span.kind in kinds and entry_state.is_open
        ]

    def find_open_by_terms(self, query_terms: Iterable[str]) -> list[EntryState]:
        """Return the open items and reminders that contain any of `query_terms`, newest first."""
        if self._addresses_by_term is None:
            self._addresses_by_term = {}
            for entry_state in self._states_by_address.values():
                self._index_terms(entry_state)
        matches = {
            self._states_by_address[address]
            for term in query_terms
            for address in self._addresses_by_term.get(term, ())[-_MAX_ENTRIES_PER_TERM:]
        }
        return sorted(
            (entry_state for entry_state in matches if entry_state.is_open),
            key=lambda entry_state: (-entry_state.row.id, entry_state.entry_span.number),
        )

    def _index_terms(self, entry_state: EntryState) -> None:
        if self._addresses_by_term is not None and entry_state.entry_span.kind != "event" and entry_state.is_open:
            for term in entry_state.terms:
                self._addresses_by_term.setdefault(term, []).append(entry_state.address)

    def get_all_states(self) -> list[EntryState]:
        return list(self._states_by_address.values())

    def find_by_memory(self, memory_id: int) -> list[EntryState]:
        """Return the entries that the memory `memory_id` created or updated."""
        return [
            entry_state
            for entry_state in self._states_by_address.values()
            if entry_state.row.id == memory_id or any(row.id == memory_id for row, _ in entry_state.updates)
        ]

    def group_items_by_list(self) -> dict[str, list[EntryState]]:
        """Return the open items by list name, including empty lists. The most recently extended list is last."""
        items_by_list: dict[str, list[EntryState]] = {}
        for entry_state in self._states_by_address.values():
            if entry_state.entry_span.kind == "item":
                items = items_by_list[entry_state.list_name] = items_by_list.pop(entry_state.list_name, [])
                if entry_state.is_open:
                    items.append(entry_state)
        return items_by_list
