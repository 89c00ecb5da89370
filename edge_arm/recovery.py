"""Restore a backup or repair a corrupt store. Both build a temporary store and swap it in at the end."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

from edge_arm.erasure.replay import replay_purges
from edge_arm.errors import DamagedError, InputError, StoreError
from edge_arm.records import RepairReport
from edge_arm.relations import history
from edge_arm.settings import expand_path, get_store_path
from edge_arm.storage import backup_operations, salvage
from edge_arm.storage.backup_operations import open_backup
from edge_arm.storage.backups import BackupManager
from edge_arm.storage.directory import DATABASE_FILENAME, CommitPosition, StoreDirectory
from edge_arm.storage.error_mapping import build_read_only_error, to_store_error
from edge_arm.storage.metadata import Meta
from edge_arm.storage.queries import events, memories
from edge_arm.storage.rows import TABLES, MemoryRow, Row, TombstoneRow
from edge_arm.storage.salvage import SalvagedData
from edge_arm.storage.store import Store
from edge_arm.storage.stored_fields import decode_record

_MAX_BATCH_ROWS = 500
_UNSALVAGED_META_KEYS = {"format", "highest", "losses", "lineage", "erasing", "erasures", "copied_at", "unembedded"}


def restore_backup(backup: str | Path | None = None, *, path: str | Path | None = None, dry_run: bool = False) -> Path:
    """Replace the store with `backup` (default: the latest), and return the backup's path.

    Purges made after the backup are replayed. An intact store is backed up first, and a corrupt store is quarantined.
    """
    backup_path = _resolve_backup_path(backup, path)
    if dry_run:
        return backup_path
    with _open_workspace(path) as workspace:
        if not (restored_store := workspace.open_copy(backup_path)):
            raise StoreError(f"The backup {backup_path} is damaged, and nothing was changed. Name an earlier one.")
        live_store = workspace.open_intact_store()
        if live_store:
            restored_store.reserve_ids(live_store.get_highest_ids())
            replay_purges(restored_store, live_store, is_current=True)
        else:
            replay_purges(restored_store, workspace.build_salvage_store(workspace.salvage_rows(after_revision=-1)))
        workspace.replay_backup_purges(restored_store)
        if not live_store:
            workspace.quarantine_files()
        elif not live_store.is_empty():
            backup_operations.create_backup(live_store, date.today(), "before-restore")
        workspace.install_store(restored_store, live_store)
    return backup_path


def _resolve_backup_path(backup: str | Path | None, path: str | Path | None) -> Path:
    backups = BackupManager(expand_path(path or get_store_path()).resolve())
    if backup:
        if not os.path.isfile(expand_path(backup) / DATABASE_FILENAME):  # noqa: PTH113  (os.path.isfile never raises)
            raise InputError(f"{backup} is not a backup's folder. Those that edge-arm keeps are in {backups.path}.")
        return expand_path(backup)
    if not (latest_backup := backups.select_backup_to_restore()):
        raise InputError(f"There is no backup in {backups.path}. If the store is damaged, run `edge-arm repair`.")
    return latest_backup.path


def repair(path: str | Path | None = None, *, dry_run: bool = False) -> RepairReport:
    """Recover all readable data from the backups and the corrupt files. An intact store is left unchanged.

    With `dry_run`, only report whether the store is corrupt.
    """
    with _open_workspace(path) as workspace:
        live_store = workspace.open_intact_store()
        if live_store and not live_store.meta.losses:
            return RepairReport(memories=len(memories.select_all_ids(live_store)))
        if dry_run:
            return RepairReport(damaged=True)
        if live_store:
            return _recover_losses(workspace, live_store)
        return _rebuild_store(workspace, workspace.quarantine_files())


def _recover_losses(workspace: RecoveryWorkspace, live_store: Store) -> RepairReport:
    """Recover the committed writes missing from a readable store, using backups and copies of the log."""
    losses, salvaged_data, repaired_store = live_store.meta.losses, SalvagedData(), workspace.open_copy(live_store.path)
    assert repaired_store
    for backup in workspace.backups.list_backups():
        with open_backup(backup.path) as backup_store:
            has_same_lineage = backup_store and backup_store.meta.lineage == live_store.meta.lineage
        if has_same_lineage:
            salvage.read_backup(backup.path, salvaged_data, losses[0].after_revision)
    for quarantine_directory in workspace.backups.list_quarantined_copies():
        salvage.read_wal(
            quarantine_directory / workspace.store_directory.wal_path.name, workspace.temporary_directory, salvaged_data
        )
    current_data = SalvagedData()
    salvage.read_backup(repaired_store.path, current_data, losses[0].after_revision)
    rows = [
        row
        for key, (revision, row) in salvaged_data.rows.items()
        if any(loss.after_revision < revision <= loss.last_revision for loss in losses)
        and revision > current_data.rows.get(key, (0,))[0]
    ]
    recovered_store = workspace.build_salvage_store(SalvagedData({(type(row), row.id): (0, row) for row in rows}))
    replay_purges(recovered_store, live_store)
    ids_before = memories.select_all_ids(repaired_store)
    _merge_salvaged_rows(repaired_store, recovered_store)
    ids_after = memories.select_all_ids(repaired_store)
    workspace.install_store(repaired_store, live_store)
    lost_ids = [id_ for loss in losses for id_ in loss.memory_ids if id_ not in ids_after]
    return RepairReport(
        True,
        None,
        next(reversed(workspace.backups.list_quarantined_copies()), None),
        len(ids_after),
        len(ids_after - ids_before),
        tuple(lost_ids),
    )


def _rebuild_store(workspace: RecoveryWorkspace, quarantine_directory: Path | None) -> RepairReport:
    """Rebuild the store from the best backup, then apply all newer rows that are still readable."""
    backup_path, repaired_store = workspace.open_best_backup()
    backup_revision, max_backup_id = (
        repaired_store.meta.source_revision,
        repaired_store.get_highest_ids().get(MemoryRow.TABLE, 0),
    )
    salvaged_data = workspace.salvage_rows(backup_revision)
    if backup_path and salvaged_data.meta.get("lineage", repaired_store.meta.lineage) != repaired_store.meta.lineage:
        salvaged_data = workspace.salvage_rows(-1)  # Revisions of different lineages are not comparable.
    salvaged_store = workspace.build_salvage_store(salvaged_data)
    repaired_store.reserve_ids(salvaged_data.meta.get("highest", {}))
    replay_purges(repaired_store, salvaged_store)
    workspace.replay_backup_purges(salvaged_store)
    ids_before = memories.select_all_ids(repaired_store)
    _merge_salvaged_rows(repaired_store, salvaged_store)
    with suppress(ValueError), repaired_store.transaction() as batch:
        changes = decode_record(Meta, salvaged_data.meta).encode_changes(batch.meta)
        batch.meta.update_fields(
            {key: value for key, value in changes.items() if key in salvaged_data.meta.keys() - _UNSALVAGED_META_KEYS}
        )
        repaired_store.commit(batch)
    workspace.replay_backup_purges(repaired_store)
    max_memory_id = max(
        workspace.store_directory.read_commit_position().max_memory_id,
        salvaged_data.meta.get("highest", {}).get(MemoryRow.TABLE, 0),
    )
    ids_after = memories.select_all_ids(repaired_store)
    missing_ids = [id_ for id_ in range(max_backup_id + 1, max_memory_id + 1) if id_ not in ids_after]
    removed_ids = {
        event.memory for event in events.select_by_memories(repaired_store, missing_ids) if event.kind != "used"
    }
    workspace.install_store(repaired_store, None)
    lost_ids = tuple(id_ for id_ in missing_ids if id_ not in removed_ids)
    return RepairReport(True, backup_path, quarantine_directory, len(ids_after), len(ids_after - ids_before), lost_ids)


def _merge_salvaged_rows(store: Store, salvaged_store: Store) -> None:
    """Write the rows of `salvaged_store` to `store`, dropping links to unrecovered memories."""
    known_tombstones = {row.identity for row in store.get_rows(TombstoneRow)}
    existing_ids, rows = memories.select_all_ids(store) | memories.select_all_ids(salvaged_store), list[Row]()
    with salvaged_store.transaction():
        for row in salvaged_store.iter_rows(*TABLES):
            if isinstance(row, MemoryRow):
                linked_ids = (*row.replaces, row.replaced_by or 0, row.conflict or 0)
                rows.append(history.remap_links(row, {id_: None for id_ in linked_ids if id_ not in existing_ids}))
            elif not isinstance(row, TombstoneRow):
                rows.append(row)
            elif row.identity not in known_tombstones:
                rows.append(replace(row, id=store.allocate_id(TombstoneRow)))
    _commit_in_batches(store, rows)


def _commit_in_batches(store: Store, rows: list[Row]) -> None:
    for start in range(0, len(rows), _MAX_BATCH_ROWS):
        with store.transaction() as batch:
            batch.add_rows(*rows[start : start + _MAX_BATCH_ROWS])
            store.commit(batch)


class RecoveryWorkspace:
    """A locked store directory, with a temporary directory that is deleted after the recovery."""

    def __init__(self, store_directory: StoreDirectory, temporary_directory: Path, exit_stack: ExitStack) -> None:
        self.store_directory, self.backups, self.temporary_directory, self._exit_stack = (
            store_directory,
            BackupManager(store_directory.path),
            temporary_directory,
            exit_stack,
        )

    def open_intact_store(self) -> Store | None:
        """Open the live store, or return None if any part of it is unreadable."""
        with suppress(DamagedError):
            live_store = self._exit_stack.enter_context(closing(Store(self.store_directory)))
            live_store.verify_checksums()
            return live_store
        return None

    def open_copy(self, source_directory: Path) -> Store | None:
        """Open a temporary copy of the store in `source_directory`, or return None if it is corrupt."""
        copy_directory = Path(tempfile.mkdtemp(dir=self.temporary_directory))
        for file in source_directory.glob(f"{DATABASE_FILENAME}*"):
            shutil.copyfile(file, copy_directory / file.name)
        with suppress(DamagedError):
            store = self._exit_stack.enter_context(closing(Store(copy_directory, is_copy=True)))
            store.verify_checksums()
            return store
        shutil.rmtree(copy_directory)
        return None

    def create_empty_store(self) -> Store:
        return self._exit_stack.enter_context(
            closing(Store(Path(tempfile.mkdtemp(dir=self.temporary_directory)), is_copy=True))
        )

    def build_salvage_store(self, salvaged_data: SalvagedData) -> Store:
        store = self.create_empty_store()
        with store.transaction() as batch:
            batch.meta.budget = 2**50
            store.commit(batch)
        _commit_in_batches(store, [row for _, row in salvaged_data.rows.values()])
        return store

    def open_best_backup(self) -> tuple[Path | None, Store]:
        """Return the path and a copy of the latest intact backup, or None and an empty store.

        A "before-restore" backup has the lowest priority.
        """
        for backup in sorted(self.backups.list_backups(), key=lambda backup: (backup.kind != "before-restore", backup))[
            ::-1
        ]:
            if store := self.open_copy(backup.path):
                return backup.path, store
        return None, self.create_empty_store()

    def salvage_rows(self, after_revision: int) -> SalvagedData:
        salvaged_data = SalvagedData()
        salvage.read_database(
            self.store_directory.database_path, self.temporary_directory, salvaged_data, after_revision
        )
        salvage.read_wal(self.store_directory.wal_path, self.temporary_directory, salvaged_data)
        salvaged_data.rows = {
            key: version for key, version in salvaged_data.rows.items() if version[0] > after_revision
        }
        return salvaged_data

    def replay_backup_purges(self, store: Store) -> None:
        """Replay on `store` the purges recorded in backups. A purge writes tombstones to each backup it edits."""
        for backup in reversed(self.backups.list_backups()):
            with open_backup(backup.path) as backup_store:
                if backup_store:
                    replay_purges(store, backup_store)

    def quarantine_files(self) -> Path | None:
        files = [file for file in (self.store_directory.database_path, self.store_directory.wal_path) if file.exists()]
        return self.backups.quarantine_files(*files) if files else None

    def install_store(self, store: Store, live_store: Store | None) -> None:
        """Make `store` the live store, with a new lineage and ids and revisions above all those issued before."""
        acknowledged_state = self.store_directory.read_commit_position()
        store.reserve_ids({MemoryRow.TABLE: acknowledged_state.max_memory_id})
        with store.transaction() as batch:
            batch.meta.lineage, batch.meta.losses = uuid.uuid4().hex, ()
            batch.meta.erasure_count = (
                max(store.meta.erasure_count, live_store.meta.erasure_count if live_store else 0) + 1
            )
            store.commit(
                batch, above_revision=max(acknowledged_state.revision, live_store.revision if live_store else 0)
            )
        store.rewrite()
        if live_store:
            live_store.close()
        self.store_directory.delete_snapshot()
        shutil.copyfile(store.directory.database_path, self.store_directory.temporary_path)
        self.store_directory.renew_change_token()
        self.store_directory.replace_database()
        self.store_directory.write_commit_position(
            CommitPosition(store.revision, store.get_highest_ids()[MemoryRow.TABLE])
        )
        with closing(Store(self.store_directory)) as installed_store, suppress(StoreError):
            backup_operations.create_backup_if_due(
                installed_store, date.today(), force=True
            )  # The existing backups belong to the previous lineage.


@contextmanager
def _open_workspace(path: str | Path | None) -> Iterator[RecoveryWorkspace]:
    path = expand_path(path or get_store_path()).resolve()
    try:
        with closing(StoreDirectory(path)) as store_directory, store_directory.acquire_lock():
            if not store_directory.is_writable():
                raise build_read_only_error(path)
            backups = BackupManager(path)
            backups.remove_temporary_files()
            with backups.create_work_directory(backups.path) as temporary_directory, ExitStack() as exit_stack:
                yield RecoveryWorkspace(store_directory, temporary_directory, exit_stack)
    except OSError as error:
        raise to_store_error(error, path) from error
