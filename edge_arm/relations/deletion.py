"""The single code path for deleting memories: eviction, expiry, purge, import rollback and file edits."""

from collections.abc import Collection
from dataclasses import replace
from enum import Enum, auto

from edge_arm.relations import duplicates, entry_updates, history
from edge_arm.storage.batch import Batch
from edge_arm.storage.queries import events, memories
from edge_arm.storage.queries import messages as message_queries
from edge_arm.storage.rows import EventRow, LessonRow, MemoryRow, MessageRow, SourceRow
from edge_arm.storage.source_paths import EXCLUSION_SEPARATOR, MASK_CHARACTER
from edge_arm.storage.store import Store


class DeletionCause(Enum):
    EVICTED = auto()
    """Deleted to free space. The source is marked incomplete, and `sync` re-imports it when space allows."""
    REMOVED_FROM_SOURCE = auto()
    """The source file no longer contains the text."""
    EXPIRED = auto()
    PURGED = auto()
    WITHDRAWN = auto()
    """Deleted with its entire import, conversation or period, reverting the effects of those messages."""


_SECURE_ERASE_CAUSES = (DeletionCause.EXPIRED, DeletionCause.PURGED, DeletionCause.WITHDRAWN)


def delete_memories(
    store: Store,
    batch: Batch,
    cause: DeletionCause,
    memory_ids: Collection[int],
    message_ids: Collection[int] = (),
    source_ids: Collection[int] = (),
) -> None:
    """Add to `batch` the deletion of the given rows and of their lessons, log events and links."""
    deleted_rows = memories.get_latest_versions(store, batch, memory_ids)
    if cause in (DeletionCause.EVICTED, DeletionCause.EXPIRED):
        deleted_rows |= memories.get_latest_versions(
            store, batch, entry_updates.find_linked_ids(store, deleted_rows.values())
        )
        _record_evicted_months(batch, deleted_rows.values())
    history.repair_links(store, batch, deleted_rows, reactivate=cause is DeletionCause.WITHDRAWN)
    batch.delete_rows(MemoryRow, *deleted_rows)
    lessons = [*memories.select_lessons(store, deleted_rows), *batch.get_rows(LessonRow)]
    batch.delete_rows(LessonRow, *(lesson.id for lesson in lessons if lesson.memory in deleted_rows))
    batch.delete_rows(EventRow, *(event.id for event in events.select_by_memories(store, deleted_rows)))
    if cause is DeletionCause.WITHDRAWN and message_ids:
        fingerprints = {message.fingerprint for message in message_queries.select_by_column(store, "id", message_ids)}
        shared_rows = [
            row
            for row in memories.select_by_fingerprints(store, fingerprints)
            if row.mention_count > 1 and row.id not in deleted_rows
        ]
        duplicates.reassign_origins(store, batch, shared_rows, message_ids)
    batch.delete_rows(MessageRow, *message_ids)
    if source_ids or any(source.is_undone for source in batch.get_rows(SourceRow)):
        batch.delete_rows(SourceRow, *source_ids)
        _unwatch_empty_directories(store, batch)
    if cause is DeletionCause.EVICTED:
        _mark_sources_incomplete(store, batch, deleted_rows.values())
    if cause in _SECURE_ERASE_CAUSES and (deleted_rows or message_ids or source_ids):
        schedule_secure_erase(store, batch)


def schedule_secure_erase(store: Store, batch: Batch) -> None:
    """Schedule a rewrite of the store files after `batch` commits, and a refresh of every open window."""
    batch.meta.is_erasure_pending, batch.meta.erasure_count = True, store.meta.erasure_count + 1


def _record_evicted_months(batch: Batch, rows: Collection[MemoryRow]) -> None:
    """Record the months of `rows`, so that totals for those months are reported as lower bounds."""
    statement_rows = [row for row in rows if row.role == "user" and row.kind != "passage" and row.status == "active"]
    amount_rows = [row for row in rows if row.organizer_category in ("amounts", "both") and row.status == "active"]
    for category, evicted_rows in (("statements", statement_rows), ("amounts", amount_rows)):
        if evicted_rows:
            months = {
                *batch.meta.evicted_months.get(category, ()),
                *(row.reference_date.year * 12 + row.reference_date.month for row in evicted_rows),
            }
            batch.meta.evicted_months = batch.meta.evicted_months | {category: tuple(sorted(months))}


def _mark_sources_incomplete(store: Store, batch: Batch, rows: Collection[MemoryRow]) -> None:
    evicted_bytes_by_source: dict[int, int] = {}
    for row in rows:
        if row.source and row.status == "active":
            evicted_bytes_by_source[row.source] = evicted_bytes_by_source.get(row.source, 0) + row.size
    for source in filter(None, map(batch.get_latest_version, store.get_rows(SourceRow, evicted_bytes_by_source))):
        if not source.offsets:
            batch.add_rows(replace(source, required_bytes=source.required_bytes + evicted_bytes_by_source[source.id]))


def _unwatch_empty_directories(store: Store, batch: Batch) -> None:
    remaining_sources = [row for row in map(batch.get_latest_version, store.get_rows(SourceRow)) if row]
    paths = [row.path for row in remaining_sources if not row.is_undone]
    prefix_by_entry = {entry: entry.partition(EXCLUSION_SEPARATOR)[0] + "/" for entry in batch.meta.watched_directories}
    batch.meta.watched_directories = tuple(
        entry for entry in prefix_by_entry if any(path.startswith(prefix_by_entry[entry]) for path in paths)
    )
    prefixes = tuple(directory + "/" for directory in batch.meta.watched_directories)
    batch.delete_rows(
        SourceRow, *(row.id for row in remaining_sources if row.is_undone and not _must_remain_excluded(row, prefixes))
    )


def _must_remain_excluded(source: SourceRow, watched_prefixes: tuple[str, ...]) -> bool:
    return source.path.startswith(watched_prefixes) or (MASK_CHARACTER in source.path and bool(watched_prefixes))
