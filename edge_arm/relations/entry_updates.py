"""Links between entries and their updates, which are always deleted together.

An update references an entry by message fingerprint and entry number. Unlike row ids, these are stable across splits,
exports and imports.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from edge_arm.records import TASK_LIST_NAME
from edge_arm.storage.queries import memories
from edge_arm.storage.rows import EntryUpdate, MemoryRow
from edge_arm.storage.store import Store
from edge_arm.text.annotations import Clause, EntrySpan
from edge_arm.text.tokens import extract_terms

EntryKey = tuple[int, int]
FINISHED_DAY = 1
"""Sentinel `last_day` of a closed entry: a date ordinal that is always in the past."""
_CLOSING_ACTIONS = ("done", "removed", "cancelled")


def iter_entry_spans(row: MemoryRow) -> Iterator[tuple[EntryKey, EntrySpan]]:
    return (
        ((row.fingerprints[0], entry_span.number), entry_span)
        for clause in get_entry_clauses(row)
        for entry_span in clause.entry_spans
    )


def get_entry_clauses(row: MemoryRow) -> Sequence[Clause]:
    """Return the clauses of `row` with their entry spans.

    An imported event or task is one entry, labelled by its first line. A birthday has only that line.
    """
    if not row.series:
        return row.clauses
    title = row.text.partition("\n")[0] if "\n" in row.text else row.text.rpartition(": ")[0] or row.text
    if row.series.is_task:
        return [
            Clause("task_add", 0, len(row.text), entry_spans=(EntrySpan(0, "item", 0, len(title), TASK_LIST_NAME),))
        ]
    return [
        Clause("event", 0, len(row.text), entry_spans=(EntrySpan(0, "event", 0, len(title), "", row.series.last_day),))
    ]


def merge_manual_updates(row: MemoryRow, other_updates: Iterable[EntryUpdate]) -> MemoryRow:
    """Merge the timestamped updates, which have no message text, from `other_updates` into `row`.

    For the same action, entry and occurrence, the later update wins.
    """
    manual_updates = sorted(
        (update for update in (*row.updates, *other_updates) if update.at), key=lambda update: update.at
    )
    latest_updates = {
        (manual_update.kind, manual_update.entry_number, manual_update.occurrence): manual_update
        for manual_update in manual_updates
    }
    return replace(row, updates=(*(update for update in row.updates if not update.at), *latest_updates.values()))


def group_linked_rows(rows: Iterable[MemoryRow]) -> list[list[MemoryRow]]:
    """Group `rows` into the connected components of their entry-update links."""
    rows_by_root, parents = defaultdict(list), dict[int, int]()

    def find_root(fingerprint: int) -> int:
        while fingerprint in parents:
            fingerprint = parents[fingerprint]
        return fingerprint

    entry_rows = [row for row in rows if row.organizer_category in ("entries", "both")]
    for row in entry_rows:
        for update in row.updates:
            if find_root(update.fingerprint) != find_root(row.fingerprints[0]):
                parents[find_root(row.fingerprints[0])] = find_root(update.fingerprint)
    for row in entry_rows:
        rows_by_root[find_root(row.fingerprints[0])].append(row)
    return list(rows_by_root.values())


def find_protected_ids(rows: Iterable[MemoryRow], today: int) -> set[int]:
    """Return the row ids of each group with an open item, an upcoming event or an explicitly kept memory."""
    protected_ids = set[int]()
    for group in group_linked_rows(rows):
        active_rows = [row for row in group if row.status == "active"]
        last_days = {
            entry_key: entry_span.last_day for row in active_rows for entry_key, entry_span in iter_entry_spans(row)
        }
        for update in (update for row in sorted(active_rows, key=lambda row: row.id) for update in row.updates):
            entry_key = update.fingerprint, update.entry_number
            if entry_key in last_days and (update.kind == "moved" or update.kind in _CLOSING_ACTIONS):
                last_days[entry_key] = update.value
        if any(row.is_eviction_exempt for row in group) or any(not day or day >= today for day in last_days.values()):
            protected_ids.update(row.id for row in group)
    return protected_ids


def find_linked_ids(store: Store, rows: Collection[MemoryRow]) -> set[int]:
    """Return the ids of all rows that must be deleted together with `rows`."""
    entry_row_ids = {row.id for row in rows if row.organizer_category in ("entries", "both")}
    groups = group_linked_rows(memories.select_by_organizer_category(store, "entries", "both")) if entry_row_ids else []
    return {row.id for group in groups if any(row.id in entry_row_ids for row in group) for row in group}


def iter_linked_targets(store: Store, targets: Collection[tuple[MemoryRow, str]]) -> Iterator[tuple[MemoryRow, str]]:
    """Yield (row, text) purge targets for the entries that `targets` create or update, and their updates."""
    targets = [(row, target_text) for row, target_text in targets if row.organizer_category in ("entries", "both")]
    entry_rows = memories.select_by_organizer_category(store, "entries", "both") if targets else []
    labels = {
        entry_key: row.annotated_text.get_span_text(entry_span)
        for row in entry_rows
        for entry_key, entry_span in iter_entry_spans(row)
    }
    target_keys = set[EntryKey]()
    for row, target_text in targets:
        target_keys |= {entry_key for entry_key, _ in iter_entry_spans(row) if labels.get(entry_key, "") in target_text}
        updated_keys = {(update.fingerprint, update.entry_number) for update in row.updates if not update.at}
        target_keys |= {
            updated_key
            for updated_key in updated_keys
            if target_text == row.text
            or set(extract_terms(labels.get(updated_key, ""))) & set(extract_terms(target_text))
        }
    for row in entry_rows:
        row_keys = {entry_key for entry_key, _ in iter_entry_spans(row)} | {
            (update.fingerprint, update.entry_number) for update in row.updates
        }
        if row_keys & target_keys:
            label_terms = {
                term for entry_key in row_keys & target_keys for term in extract_terms(labels.get(entry_key, ""))
            }
            statements = [
                statement
                for statement in row.annotated_text.split_statements()
                if label_terms & set(extract_terms(row.annotated_text.build_excerpt([statement]).text))
            ]
            yield (
                row,
                row.text
                if row_keys <= target_keys or not statements
                else row.annotated_text.build_excerpt(statements).text,
            )
