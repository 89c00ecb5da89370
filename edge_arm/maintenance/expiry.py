"""Time-based deletion of faded memories, for profiles that enable expiry."""

from datetime import date
from typing import NamedTuple

from edge_arm.maintenance.eviction import EvictionVictims
from edge_arm.relations import deletion, entry_updates
from edge_arm.relations.deletion import DeletionCause
from edge_arm.scoring.strength import SECONDS_PER_DAY, has_decayed
from edge_arm.storage import backup_operations
from edge_arm.storage.clock import DecayContext
from edge_arm.storage.queries import memories
from edge_arm.storage.queries import messages as message_queries
from edge_arm.storage.queries.tables import RowSize
from edge_arm.storage.rows import MemoryRow, MessageRow
from edge_arm.storage.store import Store

_MAX_UNCONFIRMED_GAP_DAYS = 30
_TRANSCRIPT_RETENTION_DAYS = 30


class ExpiryPlan(NamedTuple):
    victims: EvictionVictims
    deferred_rows: list[MemoryRow]
    """Faded rows not yet expired, because the gap since the last expiry suggests a wrong clock."""
    expired_at: int | None
    """Value to save in the store metadata after the victims are deleted."""


def plan_expiry(store: Store, decay_context: DecayContext, *, confirm: bool) -> ExpiryPlan:
    last_expiry_time = store.meta.expired_at
    if not decay_context.profile.expires:
        return ExpiryPlan(EvictionVictims(), [], last_expiry_time)
    faded_rows = find_faded_rows(store, decay_context)
    is_clock_trusted = (
        confirm
        or last_expiry_time is None
        or 0 <= decay_context.timestamp - last_expiry_time <= _MAX_UNCONFIRMED_GAP_DAYS * SECONDS_PER_DAY
    )
    if faded_rows and not is_clock_trusted:
        return ExpiryPlan(EvictionVictims(), faded_rows, last_expiry_time)
    if not faded_rows and abs(decay_context.timestamp - (last_expiry_time or 0)) <= SECONDS_PER_DAY:
        return ExpiryPlan(EvictionVictims(), [], last_expiry_time)
    # Expiry also covers transcripts. While old transcripts are deferred, the expiry time is not advanced.
    old_message_ids = (
        message_queries.select_filtered_ids(
            store, None, None, -1e18, decay_context.timestamp - _TRANSCRIPT_RETENTION_DAYS * SECONDS_PER_DAY
        )
        if is_clock_trusted
        else []
    )
    messages = store.get_rows(MessageRow, {*old_message_ids, *(row.message for row in faded_rows)})
    victims = EvictionVictims(
        faded_rows,
        [RowSize(MessageRow, row.id, row.size) for row in messages],
        sum(row.size for row in (*faded_rows, *messages)),
    )
    return ExpiryPlan(
        victims,
        [],
        int(decay_context.timestamp)
        if is_clock_trusted or not store.table_sizes[MemoryRow.TABLE]
        else last_expiry_time,
    )


def find_faded_rows(store: Store, decay_context: DecayContext) -> list[MemoryRow]:
    all_rows = memories.select_rows_without_text(store)
    open_entry_ids = entry_updates.find_protected_ids(all_rows, date.fromtimestamp(decay_context.timestamp).toordinal())
    rows = (row for row in all_rows if not (row.is_explicit or row.is_protected or row.id in open_entry_ids))
    return sorted((row for row in rows if has_decayed(row.trace, *decay_context)), key=lambda row: row.id)


def expire_in_backups(store: Store, victims: EvictionVictims) -> None:
    """Delete `victims` from the automatic backups, which would otherwise retain them for months.

    Rows are matched by id and text, because an id may identify a different row in a backup.
    """
    memory_texts = {row.id: row.text for row in store.get_rows(MemoryRow, [row.id for row in victims.memories])}
    message_texts = {row.id: row.text for row in store.get_rows(MessageRow, victims.message_ids)}

    def delete_expired(backup: Store) -> None:
        with backup.transaction() as batch:
            matching_memory_ids = [
                row.id for row in backup.get_rows(MemoryRow, memory_texts) if row.text == memory_texts[row.id]
            ]
            matching_message_ids = [
                row.id for row in backup.get_rows(MessageRow, message_texts) if row.text == message_texts[row.id]
            ]
            deletion.delete_memories(backup, batch, DeletionCause.EXPIRED, matching_memory_ids, matching_message_ids)
            backup.commit(batch)

    if memory_texts or message_texts:
        backup_operations.delete_from_backups(store, store.backups.list_automatic_backups(), delete_expired)
