"""Prepare a store's files for use: create them, truncate the WAL to the last complete commit, and migrate."""

import os
import uuid
from contextlib import suppress
from datetime import date
from typing import Any

import duckdb

from edge_arm.errors import StoreError
from edge_arm.storage import checkpoints, migrations, wal
from edge_arm.storage.backups import BackupManager
from edge_arm.storage.database import Database
from edge_arm.storage.directory import CommitPosition, StoreDirectory, fsync_path
from edge_arm.storage.error_mapping import build_damaged_error, build_read_only_error, is_wal_error
from edge_arm.storage.metadata import DataLoss
from edge_arm.storage.rows import TABLES

UNFINISHED_WRITE_NOTICE = (
    "The last write was cut short, as by a power cut, and is lost. All that was confirmed before it is intact."
)


def recover_store(directory: StoreDirectory, database: Database, backups: BackupManager | None) -> bool:
    """Create, recover and migrate the store as needed, and return whether the WAL was truncated.

    The caller must hold the lock. `backups` is None when the store is itself a backup.
    """
    if not directory.database_path.exists():
        _create_store(directory, database, backups)
    if directory.undo_path.exists():
        if not directory.is_writable():
            raise build_read_only_error(directory.path)
        checkpoints.roll_back_incomplete(directory, database)
    was_truncated = _truncate_wal(directory, database, backups)
    meta = database.read_meta()
    latest_format = len(migrations.MIGRATIONS)
    if meta["format"] > latest_format:
        raise StoreError(
            f"The store in {directory.path} has format {meta['format']}, "
            f"and this edge-arm reads up to {latest_format}. "
            "It was left untouched; upgrade edge-arm."
        )
    if meta["format"] < latest_format:
        _migrate_store(directory, database, backups, meta["format"])
    else:
        _record_data_loss(directory, database, None if was_truncated else backups, meta)
    return was_truncated


def _create_store(directory: StoreDirectory, database: Database, backups: BackupManager | None) -> None:
    if (
        directory.wal_path.exists()
        or directory.read_change_token().strip(b"\0")
        or (backups and backups.list_backups())
    ):
        raise build_damaged_error(directory.path, "its database file is missing")
    database.create({"lineage": uuid.uuid4().hex})


def _truncate_wal(directory: StoreDirectory, database: Database, backups: BackupManager | None) -> bool:
    """Drop commits from the end of the WAL until DuckDB accepts it, and return whether it was truncated.

    DuckDB rejects a WAL that contains a torn entry.
    """
    wal_data = directory.wal_path.read_bytes() if directory.wal_path.exists() else b""
    commit_offsets = [0, *wal.find_commit_offsets(wal_data)]
    if commit_offsets[-1] == len(wal_data) and _can_attach(database):
        return False
    if not directory.is_writable():
        raise build_read_only_error(directory.path)
    if backups:
        # On a full disk, opening the store takes priority over the quarantine copy.
        with suppress(OSError):
            backups.quarantine_files(directory.wal_path)
    directory.renew_change_token()
    for offset in reversed(commit_offsets):
        os.truncate(directory.wal_path, offset)
        fsync_path(directory.wal_path)
        if _can_attach(database):
            break
    return True


def _can_attach(database: Database) -> bool:
    try:
        database.execute("SELECT 1")
    except duckdb.Error as error:
        database.close()
        if not is_wal_error(error):
            raise
        return False
    return True


def _migrate_store(
    directory: StoreDirectory, database: Database, backups: BackupManager | None, stored_format: int
) -> None:
    """Migrate a copy from `stored_format`, then swap it in, so that a crash leaves the old database intact."""
    if not directory.is_writable():
        raise build_read_only_error(directory.path)
    if backups and [backup.kind for backup in backups.list_backups()[-1:]] != ["before-upgrade"]:
        backups.create_backup(database, "before-upgrade", date.today())
    directory.renew_change_token()
    database.rewrite(migrate_from_format=stored_format)


def _record_data_loss(
    directory: StoreDirectory, database: Database, backups: BackupManager | None, meta: dict[str, Any]
) -> None:
    """Record a `DataLoss` if acknowledged commits are missing from the database.

    The lost revisions and ids are never reused, so that a repair can restore their rows.
    """
    highest_ids, acknowledged_position = meta.get("highest", {}), directory.read_commit_position()
    if acknowledged_position.revision <= highest_ids.get("revision", 0):
        return
    stored_position = _read_commit_position(database, highest_ids)
    if not directory.is_writable():
        raise build_read_only_error(directory.path)
    if backups and directory.get_file_sizes()[1]:
        backups.quarantine_files(directory.wal_path)
    directory.renew_change_token()
    database.rewrite()  # Commits appended to a WAL that DuckDB skips would also be lost.
    loss = DataLoss(
        stored_position.revision,
        acknowledged_position.revision,
        stored_position.max_memory_id + 1,
        acknowledged_position.max_memory_id,
    )
    highest_ids |= {"revision": acknowledged_position.revision, "memories": acknowledged_position.max_memory_id}
    database.execute("BEGIN")
    database.write_meta({"highest": highest_ids, "losses": [*meta.get("losses", ()), loss]})
    database.execute("COMMIT")
    directory.secure_wal()


def _read_commit_position(database: Database, highest_ids: dict[str, int]) -> CommitPosition:
    """Return the highest revision and memory id in the database.

    Format 1 updated `highest_ids` only on deletion, so the tables are queried too.
    """
    revisions = [database.execute(f"SELECT max(revision) FROM {row_type.TABLE}")[0][0] or 0 for row_type in TABLES]
    max_memory_id = database.execute("SELECT max(id) FROM memories")[0][0] or 0
    return CommitPosition(
        max(highest_ids.get("revision", 0), *revisions), max(highest_ids.get("memories", 0), max_memory_id)
    )
