"""Track the completed occurrences of an entry. A completion of a recurring reminder identifies one occurrence."""

from datetime import datetime, time, timedelta

from edge_arm.organizer.entry_state import EntryState, encode_occurrence
from edge_arm.storage.rows import EntryUpdate

MAX_CLOCK_SKEW_SECONDS = 3600
"""An update dated further in the future than this was made with an incorrect clock, and is ignored."""
_SAME_OCCURRENCE_WINDOW = timedelta(hours=2)


def list_updates(entry_state: EntryState, kind: str, now: datetime) -> list[tuple[EntryUpdate, float]]:
    """Return the updates of `kind` with their timestamps, oldest first. `now` is timezone-aware."""
    updates = ((update, update.at or row.at) for row, update in entry_state.updates if update.kind == kind)
    max_timestamp = now.timestamp() + MAX_CLOCK_SKEW_SECONDS
    return sorted((pair for pair in updates if pair[1] <= max_timestamp), key=lambda pair: pair[1])


def is_completed(entry_state: EntryState, start: datetime | None, now: datetime) -> bool:
    """Return whether the occurrence at `start` is completed.

    Completing an occurrence that has started also completes the missed occurrences before it.
    """
    completions = list_updates(entry_state, "done", now)
    if not completions or not start or not entry_state.is_recurring:
        return bool(completions)
    occurrence, current_occurrence = encode_occurrence(start), encode_occurrence(now)
    # A completion stored in format 2 has no occurrence, and covers all occurrences that started before its timestamp.
    completed_occurrences = (
        update.occurrence or encode_occurrence(entry_state.to_local_time(timestamp))
        for update, timestamp in completions
    )
    return any(
        completed_occurrence == occurrence or occurrence < completed_occurrence <= current_occurrence
        for completed_occurrence in completed_occurrences
    )


def select_occurrence(entry_state: EntryState, now: datetime) -> int:
    """Return the encoded occurrence that a message such as "took my pills" completes at `now`.

    The pending occurrence is selected, unless the next occurrence is imminent and closer to `now`. If none is pending,
    today's occurrence is completed early.
    """
    wall_time = now.replace(tzinfo=None)
    previous_start, next_start = (
        entry and entry.start
        for entry in (entry_state.get_last_occurrence(wall_time), entry_state.get_next_occurrence(wall_time))
    )
    if previous_start and previous_start < entry_state.row.local_time.replace(tzinfo=None):
        previous_start = None
    if next_start and next_start - wall_time <= min(
        _SAME_OCCURRENCE_WINDOW, wall_time - (previous_start or datetime.min)
    ):
        return encode_occurrence(next_start)
    is_repeated = any(
        now.timestamp() - timestamp <= _SAME_OCCURRENCE_WINDOW.total_seconds()
        for _, timestamp in list_updates(entry_state, "done", now)
    )
    if previous_start and (is_repeated or not is_completed(entry_state, previous_start, now)):
        return encode_occurrence(previous_start)
    midnight = datetime.combine(wall_time.date(), time())
    today_entries = entry_state.get_occurrences(midnight, midnight + timedelta(days=1))
    return encode_occurrence(today_entries[0].start if len(today_entries) == 1 else previous_start or wall_time)
