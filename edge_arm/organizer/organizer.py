"""Query and update the lists, the agenda and the reminders of one store. Queries load no model."""

import operator
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, time, timedelta, timezone
from itertools import batched
from typing import TYPE_CHECKING, Self

from edge_arm.errors import WRITE_REJECTION_ERRORS, EdgeArmError, InputError
from edge_arm.organizer import completion, entry_fields
from edge_arm.organizer.entry_state import EntryCollection, EntryState, encode_occurrence
from edge_arm.organizer.row_cache import RowCache
from edge_arm.records import TASK_LIST_NAME, Entry
from edge_arm.relations.entry_updates import FINISHED_DAY
from edge_arm.relations.known_secrets import KnownSecrets
from edge_arm.settings import expand_path, get_store_path
from edge_arm.storage.batch import Batch
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import memories
from edge_arm.storage.rows import EntryUpdate, MemoryRow, UpdateKind
from edge_arm.storage.store import Store

if TYPE_CHECKING:
    from edge_arm.nlu.cross_encoder import CrossEncoder

MAX_AGENDA_DAYS = 3660
_MAX_BATCH_ROWS = 200
_LIVE_MESSAGE_ROW_LIMIT = 8
"""A batch with at least this many rows is treated as maintenance, which evicts nothing."""


class Organizer:
    """The interface to lists, events and reminders. Use `MemoryBank.organizer`, or `open` without a bank."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._entry_row_cache = RowCache(store, "entries", "both")
        self._reminder_row_cache = RowCache(store, "entries", "both", for_reminders=True)
        self._cached_collection: tuple[list[MemoryRow], EntryCollection] | None = None
        store.add_erasure_callback(self._clear_cache)

    @classmethod
    def open(cls, path: str | os.PathLike[str] | None = None, *, clock: Callable[[], datetime] | None = None) -> Self:
        store = Store(expand_path(path or get_store_path()).resolve())
        return cls(store, Clock(store, clock))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()

    def now(self) -> datetime:
        """Return the current wall-clock time as a naive datetime."""
        return self._clock.now().replace(tzinfo=None)

    def lists(self, name: str | None = None) -> dict[str, list[Entry]]:
        """Return the open items by list name, for every non-empty list or only for the list `name`."""
        states_by_list = self.get_entry_collection().group_items_by_list()
        if name is None:
            return {
                list_name: self.annotate_secrets(entry_state.to_entry() for entry_state in entry_states)
                for list_name, entry_states in states_by_list.items()
                if entry_states
            }
        if not (list_name := entry_fields.resolve_list_name(name, list(states_by_list))):
            raise InputError(
                f"There is no list called {name!r}. Choose from: {', '.join(states_by_list) or 'none yet'}."
            )
        return {
            list_name: self.annotate_secrets(
                entry_state.to_entry() for entry_state in states_by_list.get(list_name, ())
            )
        }

    def agenda(self, days: int = 14) -> list[Entry]:
        """Return the events and reminders of the next `days` days, starting today."""
        if not isinstance(days, int) or not 0 < days <= MAX_AGENDA_DAYS:
            raise InputError(f"An agenda cannot have {days!r} days. Give a whole number from 1 to {MAX_AGENDA_DAYS}.")
        start = datetime.combine(self.now().date(), time())
        return self.get_entries_between(start, start + timedelta(days))

    def get_entries_between(self, range_start: datetime, range_end: datetime) -> list[Entry]:
        """Return the uncompleted occurrences from `range_start` to `range_end`, including dated tasks."""
        entry_collection, min_day_ordinal = self.get_entry_collection(), range_start.toordinal() - 1
        entry_states = [
            state
            for state in entry_collection.get_all_states()
            if state.updates or not state.entry_span.last_day or state.entry_span.last_day >= min_day_ordinal
        ]
        entry_states = [
            entry_state
            for entry_state in entry_states
            if entry_state.is_open and entry_state.clause.intent != "list_add"
        ]
        occurrences = (
            (entry_state, entry)
            for entry_state in entry_states
            for entry in entry_state.get_occurrences(range_start, range_end)
        )
        entries = [
            self._apply_snooze(entry_state, entry)
            for entry_state, entry in occurrences
            if not self._is_completed(entry_state, entry)
        ]
        snoozed_entries = (
            self._get_pending_occurrence(entry_state)
            for entry_state in entry_states
            if self._get_latest_update(entry_state, "snoozed")
        )
        entries += [
            entry for entry in snoozed_entries if entry and entry.start and range_start <= entry.start < range_end
        ]
        # Deduplicate imported entries by text and start: two address books may list one birthday without a shared id.
        unique_entries = {(entry.text, entry.start) if entry.source else entry: entry for entry in entries}
        return self.annotate_secrets(
            sorted(unique_entries.values(), key=lambda entry: (entry.start or range_start, entry.memories))
        )

    def today(self) -> list[Entry]:
        """Return overdue reminders, then today's events and reminders, then unscheduled reminders and open tasks."""
        scheduled_entries, entry_collection = self.agenda(1), self.get_entry_collection()
        included_keys = {(entry.memories[0], entry.number) for entry in scheduled_entries}
        overdue_entries = [entry for entry in self.due() if (entry.memories[0], entry.number) not in included_keys]
        unscheduled_states = [
            entry_state
            for entry_state in entry_collection.get_open_states("reminder")
            if not entry_state.schedule.time_expressions
        ]
        unscheduled_states += entry_collection.group_items_by_list().get(TASK_LIST_NAME, [])
        unscheduled_entries = (
            entry_state.to_entry()
            for entry_state in unscheduled_states
            if (entry_state.row.id, entry_state.entry_span.number) not in included_keys
        )
        return [*overdue_entries, *scheduled_entries, *self.annotate_secrets(unscheduled_entries)]

    def get_open_reminders(self) -> list[Entry]:
        """Return each open reminder at its pending occurrence, or else at its next occurrence."""
        now, entry_states = self.now(), self.get_entry_collection().get_open_states("reminder")
        occurrence_by_state = {
            entry_state: self._get_pending_occurrence(entry_state) or entry_state.get_next_occurrence(now)
            for entry_state in entry_states
        }
        entries = [
            entry or entry_state.to_entry()
            for entry_state, entry in occurrence_by_state.items()
            if entry or not entry_state.is_recurring
        ]
        return self.annotate_secrets(sorted(entries, key=lambda entry: entry.start or datetime.max))

    def due(self, *, include_imported: bool = True) -> list[Entry]:
        """Return the uncompleted reminders whose start time has passed, without modifying the store."""
        entry_states = (
            entry_state for entry_state in self._get_reminder_states() if include_imported or not entry_state.row.source
        )
        entries = filter(None, map(self._get_due_occurrence, entry_states))
        return self.annotate_secrets(sorted(entries, key=lambda entry: entry.start or datetime.min))

    def has_undelivered_reminders(self) -> bool:
        return bool(self._find_undelivered_reminders())

    def deliver_reminders(self, deliver: Callable[[list[Entry]], object] = len) -> list[Entry]:
        """Deliver and return the due reminders that no process has delivered, excluding imported reminders.

        A reminder is marked as delivered only after `deliver` returns. If a delivery fails, the remaining reminders are
        still attempted, and the error is raised at the end.
        """
        delivered_entries, delivery_error = [], None
        for entry_state, entry in self._find_undelivered_reminders():
            annotated_entries = self.annotate_secrets([entry])
            try:
                deliver(annotated_entries)
            except EdgeArmError as error:
                delivery_error = error
                continue
            delivered_entries += annotated_entries
            with suppress(*WRITE_REJECTION_ERRORS), self._store.transaction() as batch:
                self._set_update(batch, entry_state, "rung", encode_occurrence(entry.start))
                self._store.commit(batch)
        if delivery_error:
            raise delivery_error
        return delivered_entries

    def done(self, entry: Entry, done: bool = True) -> None:
        """Mark `entry` as completed, or clear the mark. For a recurring reminder, only this occurrence changes."""
        with self._store.transaction() as batch:
            entry_state = self.get_entry_state(entry)
            if entry_state.is_recurring and entry.start:
                self._set_occurrence_completed(batch, entry_state, entry.start, done)
            else:
                self._set_update(
                    batch, entry_state, "done", (0 if entry_state.is_recurring else FINISHED_DAY) if done else None
                )
            self._store.commit(batch)

    def annotate_secrets(self, entries: Iterable[Entry]) -> list[Entry]:
        return list(map(self._store.get_cache(KnownSecrets).annotate_record, entries))

    def snooze(self, entry: Entry, minutes: int = 10) -> None:
        if not isinstance(minutes, int) or not 0 < minutes <= MAX_AGENDA_DAYS * 1440:
            raise InputError(f"A reminder cannot be snoozed for {minutes!r} minutes. Give a whole number above 0.")
        with self._store.transaction() as batch:
            self._set_update(
                batch, self.get_entry_state(entry), "snoozed", int(self._clock.now().timestamp()) + 60 * minutes
            )
            self._store.commit(batch)

    def cancel_snooze(self, entry: Entry) -> None:
        with self._store.transaction() as batch:
            self._set_update(batch, self.get_entry_state(entry), "snoozed", None)
            self._store.commit(batch)

    def get_entry_collection(self) -> EntryCollection:
        rows, (cached_rows, entry_collection) = self._entry_row_cache.get_rows(), self._cached_collection or ([], None)
        if entry_collection and rows is cached_rows:
            return entry_collection
        if entry_collection and _is_append_only_change(rows, cached_rows):
            entry_collection = entry_collection.copy()
            entry_collection.add_rows(rows[len(cached_rows) :])
        else:
            entry_collection = self._build_entry_collection(rows)
            self._reminder_row_cache.clear_cache()
        self._cached_collection = rows, entry_collection
        return entry_collection

    def link_entries(self, rows: Iterable[MemoryRow], cross_encoder: CrossEncoder) -> list[MemoryRow]:
        """Link newly stored `rows` to entries, and return the updated rows.

        `consolidate` resumes an interrupted run.
        """
        from edge_arm.organizer.entry_linker import EntryLinker

        rows_by_id = {row.id: row for row in rows}
        pending_rows = [
            row
            for row in rows_by_id.values()
            if row.clauses and row.organizer_category in ("", "waiting") and row.mention_count == 1
        ]
        if pending_rows and (
            any(row.organizer_category for row in pending_rows)
            or self.get_entry_collection().get_open_states("item", "reminder")
        ):
            linker = EntryLinker(self.get_entry_collection().copy(), cross_encoder)
            for chunk in batched(pending_rows, _MAX_BATCH_ROWS, strict=False):
                committed_rows = self._commit_linked_rows(
                    {row.id: (row, linked_row) for row in chunk if (linked_row := linker.link_row(row)) != row}
                )
                rows_by_id |= {row.id: row for row in committed_rows if row.id in rows_by_id}
        return list(rows_by_id.values())

    def relink_entries(self, memory_id: int, list_name: str, cross_encoder: CrossEncoder) -> None:
        """Link the memory `memory_id` again, using the `list_name` that the user specified."""
        from edge_arm.organizer.entry_linker import EntryLinker

        other_rows = [row for row in self._entry_row_cache.get_rows() if row.id != memory_id]
        for row in self._store.get_rows(MemoryRow, [memory_id]):
            unlinked_row = replace(
                row, updates=(), clauses=tuple(clause._replace(entry_spans=()) for clause in row.clauses)
            )
            self._commit_linked_rows(
                {
                    memory_id: (
                        row,
                        EntryLinker(EntryCollection(other_rows, None), cross_encoder, list_name).link_row(unlinked_row),
                    )
                }
            )

    def _commit_linked_rows(self, row_pairs: dict[int, tuple[MemoryRow, MemoryRow]]) -> list[MemoryRow]:
        """Commit `row_pairs`, which maps ids to (original row, linked row). Concurrently modified rows are skipped."""
        from edge_arm.maintenance.eviction import commit_within_budget

        with suppress(*WRITE_REJECTION_ERRORS), self._store.transaction() as batch:
            for row in self._store.get_rows(MemoryRow, row_pairs):
                original_row, linked_row = row_pairs[row.id]
                if (row.text, row.clauses) == (original_row.text, original_row.clauses):
                    batch.add_rows(
                        replace(
                            row,
                            clauses=linked_row.clauses,
                            updates=linked_row.updates,
                            organizer_category=linked_row.organizer_category,
                        )
                    )
            self._collapse_completions(batch)
            is_live_message = len(row_pairs) < _LIVE_MESSAGE_ROW_LIMIT and not any(
                row.source for row, _ in row_pairs.values()
            )
            commit_within_budget(self._store, self._clock, batch, import_limit=None if is_live_message else 1)
            return batch.get_rows(MemoryRow)
        return []

    def _collapse_completions(self, batch: Batch) -> None:
        """Remove the older completions of each recurring reminder that `batch` completes."""
        completions = (
            stored_update
            for row in batch.get_rows(MemoryRow)
            for stored_update in row.updates
            if stored_update.kind == "done" and not stored_update.value
        )
        occurrence_by_address = {(update.fingerprint, update.entry_number): update.occurrence for update in completions}
        for entry_state in self.get_entry_collection().get_open_states("reminder") if occurrence_by_address else ():
            for row, update in entry_state.updates:
                is_older = update.kind == "done" and update.occurrence <= occurrence_by_address.get(
                    entry_state.address, -1
                )
                if is_older and (MemoryRow, row.id) not in batch.upserts:
                    # The cached row lacks later usage updates.
                    for stored_row in self._store.get_rows(MemoryRow, [row.id]):
                        batch.add_rows(
                            replace(
                                stored_row,
                                updates=tuple(
                                    stored_update for stored_update in stored_row.updates if stored_update != update
                                ),
                            )
                        )

    def _clear_cache(self) -> None:
        self._cached_collection = None

    def _build_entry_collection(self, rows: list[MemoryRow]) -> EntryCollection:
        now = self._clock.now()
        # The system clock returns a fixed UTC offset, but only the system timezone has the offset transitions.
        is_system_timezone = isinstance(now.tzinfo, timezone) and now.utcoffset() == now.astimezone().utcoffset()
        source_paths = {id_: source.path for id_, source in self._store.get_sources().items()}
        return EntryCollection(rows, None if is_system_timezone else now.tzinfo, source_paths)

    def _get_reminder_states(self) -> list[EntryState]:
        """Return the open reminders without loading all entries, because `edge-arm due` runs every minute."""
        return (
            self.get_entry_collection()
            if self._cached_collection
            else self._build_entry_collection(self._reminder_row_cache.get_rows())
        ).get_open_states("reminder")

    def _get_pending_occurrence(self, entry_state: EntryState) -> Entry | None:
        """Return the latest occurrence that has started, or None if that occurrence is completed."""
        entry = entry_state.get_last_occurrence(self.now())
        if not entry or not entry.start or self._is_completed(entry_state, entry):
            return None
        if entry.repeats and entry.start < entry_state.row.local_time.replace(tzinfo=None):
            return None
        return self._apply_snooze(entry_state, entry)

    def _get_due_occurrence(self, entry_state: EntryState) -> Entry | None:
        entry = self._get_pending_occurrence(entry_state)
        return entry if entry and entry.start and entry.start <= self.now() else None

    def _apply_snooze(self, entry_state: EntryState, entry: Entry) -> Entry:
        """Return `entry` moved to the end of its snooze, or unchanged if this occurrence was not snoozed."""
        snooze = self._get_latest_update(entry_state, "snoozed")
        if not snooze or entry != entry_state.get_last_occurrence(entry_state.to_local_time(snooze[1])):
            return entry
        snooze_end = entry_state.to_local_time(snooze[0].value)
        return replace(entry, start=snooze_end, end=snooze_end)

    def _find_undelivered_reminders(self) -> list[tuple[EntryState, Entry]]:
        reminders = []
        for entry_state in self._get_reminder_states():
            entry, last_delivery = (
                None if entry_state.row.source else self._get_due_occurrence(entry_state),
                self._get_latest_update(entry_state, "rung"),
            )
            if entry and not (last_delivery and last_delivery[0].value == encode_occurrence(entry.start)):
                reminders.append((entry_state, entry))
        return reminders

    def _is_completed(self, entry_state: EntryState, entry: Entry) -> bool:
        return bool(entry_state.updates) and completion.is_completed(entry_state, entry.start, self._clock.now())

    def _get_latest_update(self, entry_state: EntryState, update_kind: str) -> tuple[EntryUpdate, float] | None:
        """Return the latest update of `update_kind` with its timestamp, or None."""
        return (
            next(reversed(completion.list_updates(entry_state, update_kind, self._clock.now())), None)
            if entry_state.updates
            else None
        )

    def _set_occurrence_completed(
        self, batch: Batch, entry_state: EntryState, start: datetime, is_completed: bool
    ) -> None:
        """Add or remove the completion of the occurrence at `start`, which may be the end of a snooze.

        Completions before the latest started occurrence are dropped.
        """
        if not (row := memories.get_latest_versions(self._store, batch, [entry_state.row.id]).get(entry_state.row.id)):
            return
        latest_entry = entry_state.get_last_occurrence(self.now())
        occurrence = encode_occurrence(
            latest_entry.start
            if latest_entry and self._apply_snooze(entry_state, latest_entry).start == start
            else start
        )
        min_retained_occurrence = min(encode_occurrence(latest_entry.start), occurrence) if latest_entry else 0

        def should_retain_update(update: EntryUpdate) -> bool:
            is_completion = update.at and (update.kind, update.entry_number) == ("done", entry_state.entry_span.number)
            is_current = update.occurrence >= min_retained_occurrence or (
                is_completed and occurrence > encode_occurrence(self.now())
            )
            return not is_completion or (is_current and update.occurrence != occurrence)

        updates = list(filter(should_retain_update, row.updates))
        if is_completed:
            updates.append(
                EntryUpdate("done", *entry_state.address, at=int(self._clock.now().timestamp()), occurrence=occurrence)
            )
        batch.add_rows(replace(row, updates=tuple(updates)))

    def get_entry_state(self, entry: Entry) -> EntryState:
        for entry_state in self.get_entry_collection().find_by_memory(entry.memories[0]):
            if (entry_state.row.id, entry_state.entry_span.number) == (entry.memories[0], entry.number):
                return entry_state
        raise InputError("That entry is no longer there. Look again.")

    def _set_update(self, batch: Batch, entry_state: EntryState, update_kind: UpdateKind, value: int | None) -> None:
        """Replace the entry's previous update of `update_kind`, or only remove it if `value` is None."""
        if not (row := memories.get_latest_versions(self._store, batch, [entry_state.row.id]).get(entry_state.row.id)):
            return
        updates = [
            stored_update
            for stored_update in row.updates
            if not (
                stored_update.at
                and (stored_update.kind, stored_update.entry_number) == (update_kind, entry_state.entry_span.number)
            )
        ]
        if value is not None:
            updates.append(EntryUpdate(update_kind, *entry_state.address, 0, int(self._clock.now().timestamp()), value))
        batch.add_rows(replace(row, updates=tuple(updates)))


def _is_append_only_change(rows: list[MemoryRow], cached_rows: list[MemoryRow]) -> bool:
    """Return whether `rows` is `cached_rows` followed only by rows from newer, non-imported messages."""
    last_message_id = max((row.message for row in cached_rows), default=0)
    has_only_live_additions = all(row.message > last_message_id and not row.source for row in rows[len(cached_rows) :])
    return (
        has_only_live_additions
        and len(rows) >= len(cached_rows)
        and all(map(operator.is_, rows, cached_rows, strict=False))
    )
