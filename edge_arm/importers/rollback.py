"""Remove the rows that an import added."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edge_arm.errors import BudgetError
from edge_arm.maintenance.eviction import commit_within_budget
from edge_arm.relations import deletion, duplicates, selection
from edge_arm.relations.deletion import DeletionCause
from edge_arm.relations.selection import SelectedRows
from edge_arm.storage import backup_operations, source_paths
from edge_arm.storage.batch import Batch
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import memories, messages
from edge_arm.storage.rows import STDIN_PATH, SourceRow
from edge_arm.storage.store import Store


def select_import_rows(store: Store, run_id: int | None) -> SelectedRows:
    """Return the rows added by import `run_id`, or by the latest import if `run_id` is None."""
    with store.transaction():
        sources = [row for row in store.get_rows(SourceRow) if not row.is_undone]
        run_id = max((row.import_run for row in sources), default=0) if run_id is None else run_id
        return selection.select_imported_rows(store, [row for row in sources if row.import_run == run_id])


def undo_import(store: Store, sources: list[SourceRow]) -> list[Path]:
    """Delete the rows of `sources` from the store and its backups, and return the backups that failed.

    Backups are included because a restore would otherwise reintroduce the rows. They are processed first, so that the
    import is still visible in the store if the process is killed.
    """
    file_keys = set(map(_get_file_key, sources))

    def delete_import(target_store: Store) -> None:
        with target_store.transaction() as batch:
            matching_sources = [row for row in target_store.get_rows(SourceRow) if _get_file_key(row) in file_keys]
            imported_rows = selection.select_imported_rows(
                target_store, sources if target_store is store else matching_sources
            )
            watched_prefixes = tuple(directory + "/" for directory in target_store.meta.watched_directories)
            # A file in a watched directory keeps its row, or the next `sync` would import it as a new file.
            retained_sources = [
                row
                for row in imported_rows.sources
                if row.path.startswith(watched_prefixes) or source_paths.MASK_CHARACTER in row.path
            ]
            batch.add_rows(
                *(
                    replace(row, is_undone=True, is_complete=False, imported_count=0, required_bytes=0, offsets=())
                    for row in retained_sources
                )
            )
            _withdraw_rows(
                target_store,
                batch,
                imported_rows._replace(sources=[row for row in imported_rows.sources if row not in retained_sources]),
            )
            target_store.commit(batch)

    if not file_keys:
        return []
    with store.transaction():
        failures = backup_operations.delete_from_backups(store, store.backups.list_backups(), delete_import)
        delete_import(store)
    return [*failures.damaged_paths, *failures.read_only_paths, *filter(None, [failures.unreachable_directory])]


def roll_back_import(store: Store, clock: Clock, source: SourceRow, available_bytes: int, *, keep_source: bool) -> None:
    """Remove the rows of the unfinished import of `source`, which does not fit in `available_bytes`.

    Rows from earlier imports are kept. With `keep_source`, the source row records that `sync` needs more than
    `available_bytes`.
    """
    with store.transaction() as batch:
        _withdraw_rows(store, batch, _select_unfinished_rows(store, source))
        if source.path == STDIN_PATH:
            batch.delete_rows(SourceRow, source.id)
        elif keep_source:
            pending_source = replace(
                source, imported_count=0, first_row_ids=None, offsets=(), required_bytes=max(available_bytes, 0) + 1
            )
            batch.add_rows(replace(pending_source, id=source.id or store.allocate_id(SourceRow)))
        with suppress(BudgetError):
            commit_within_budget(store, clock, batch, import_limit=1)


def _select_unfinished_rows(store: Store, source: SourceRow) -> SelectedRows:
    if source.offsets:
        return selection.select_imported_rows(store, [source])._replace(sources=[])
    if not source.first_row_ids:
        return SelectedRows([], [], [])
    first_memory_id, first_message_id = source.first_row_ids
    rows = [row for row in memories.select_by_sources(store, [source.id]) if row.id >= first_memory_id]
    message_ids = [
        row.id for row in messages.select_by_column(store, "source", [source.id]) if row.id >= first_message_id
    ]
    return SelectedRows(
        [row for row in duplicates.filter_exclusive_rows(store, rows, message_ids) if not row.pinned], message_ids, []
    )


def _withdraw_rows(store: Store, batch: Batch, rows: SelectedRows) -> None:
    """Delete `rows` without tombstones, and reinstate the memories that they superseded."""
    memory_ids, source_ids = [row.id for row in rows.memories], [row.id for row in rows.sources]
    deletion.delete_memories(store, batch, DeletionCause.WITHDRAWN, memory_ids, rows.message_ids, source_ids)


def _get_file_key(source: SourceRow) -> tuple[str, int]:
    """Return a key for the file of `source`. All piped input shares a path, so its key includes the size."""
    return source.path, source.version[0] if source.path == STDIN_PATH else 0
