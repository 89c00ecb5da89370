"""Apply missed erasures to the backups on an external disk after it is reconnected."""

from contextlib import suppress
from dataclasses import replace

from edge_arm.erasure.replay import replay_purges
from edge_arm.errors import WRITE_REJECTION_ERRORS
from edge_arm.relations import deletion, history
from edge_arm.relations.deletion import DeletionCause
from edge_arm.storage.backup_operations import open_backup
from edge_arm.storage.queries import memories
from edge_arm.storage.rows import LessonRow, MemoryRow, MessageRow, Row, RowT, SourceRow
from edge_arm.storage.store import Store

_TEXT_KEYS = ("text", "speaker", "conversation", "ref", "cue", "clauses", "unsupported", "path", "me")


def replay_missed_erasures(store: Store) -> None:
    """Remove from each external backup all text that `store` no longer contains. Erased values are never recorded.

    The replay is deferred while `store` has an unrepaired data loss, since those backups may contain the lost rows.
    """
    backups = store.backups
    if not backups.has_missed_erasure() or backups.get_unreachable_directory() or store.meta.losses:
        return
    with suppress(*WRITE_REJECTION_ERRORS), store.transaction():
        for path in (
            backup.path for backup in backups.list_backups() if backup.path.parent == backups.external_directory
        ):
            with open_backup(path) as backup:
                if backup:
                    replay_purges(backup, store)
                    _remove_text_absent_from_store(backup, store)
                    continue
            backups.delete_copy(path)  # A damaged backup can be neither edited nor searched.
        backups.remove_temporary_files()
        backups.clear_missed_erasure()


def _remove_text_absent_from_store(backup: Store, store: Store) -> None:
    with backup.transaction() as batch:
        absent_ids: dict[type[Row], list[int]] = {}
        for row_type in (MemoryRow, MessageRow, LessonRow, SourceRow):
            edited_rows, absent_ids[row_type] = _compare_rows(backup, store, row_type)
            batch.add_rows(*edited_rows)
        known_ids = memories.select_all_ids(backup)
        for row in store.load_vectors(batch.get_rows(MemoryRow)):
            links = {
                id_: None for id_ in (*row.replaces, row.replaced_by or 0, row.conflict or 0) if id_ not in known_ids
            }
            batch.add_rows(history.remap_links(row, links))
        batch.meta.watched_directories = store.meta.watched_directories
        batch.delete_rows(LessonRow, *absent_ids[LessonRow])
        deletion.delete_memories(
            backup, batch, DeletionCause.PURGED, absent_ids[MemoryRow], absent_ids[MessageRow], absent_ids[SourceRow]
        )
        deletion.schedule_secure_erase(backup, batch)
        backup.commit(batch)
        backup.finish_erasure()


def _compare_rows(backup: Store, store: Store, row_type: type[RowT]) -> tuple[list[RowT], list[int]]:
    """Return the `store` version of each `backup` row whose text differs, and the ids of the rows
    missing from `store`.
    """
    current_rows = {row.id: row for row in store.get_rows(row_type)}
    rows = backup.get_rows(row_type)
    edited_rows = [
        replace(current_rows[row.id])
        for row in rows
        if row.id in current_rows and _get_texts(row) != _get_texts(current_rows[row.id])
    ]
    return edited_rows, [row.id for row in rows if row.id not in current_rows]


def _get_texts(row: Row) -> list[object]:
    stored_values = row.get_columns() | row.get_details()
    return [stored_values.get(key) for key in _TEXT_KEYS]
