"""Create backups of a store, and reopen them to apply a deletion."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path
from typing import NamedTuple

from edge_arm.errors import DamagedError, DiskFullError, InputError, ReadOnlyError, StoreError
from edge_arm.storage.backups import Backup, BackupKind, write_verified_copy
from edge_arm.storage.store import Store


def create_backup(store: Store, today: date, kind: BackupKind = "manual") -> Path:
    with store.transaction():
        backup_path = store.backups.create_backup(store.database, kind, today)
        if not store.meta.losses:  # Until a repair, an older backup may contain the lost rows.
            store.backups.prune_manual_backups()
        return backup_path


def create_backup_if_due(store: Store, today: date, *, force: bool = False) -> Path | None:
    """Create an automatic backup and return its path, or None if no backup is due.

    Unless `force` is set, at most one is created per day, and only if the store has changed.
    """
    if store.is_copy or store.is_empty():
        return None
    with store.transaction():
        state = f"{store.meta.lineage} {store.revision}"
        if not (force or store.backups.is_due(today, state)):
            return None
        backup_path = store.backups.create_backup(store.database, "daily", today, state)
        if not store.meta.losses:
            store.backups.prune_automatic_backups(store.budget)
        return backup_path


def copy_store(store: Store, target: Path) -> Path:
    """Write a backup to the user's directory `target`. edge-arm does not track this backup."""
    with store.transaction():
        try:
            if target.exists() and (not target.is_dir() or any(target.iterdir())):
                raise InputError(f"{target} exists already. Name a new or empty folder.")
            if target.resolve().is_relative_to(store.path):
                raise InputError("A backup inside the store's folder would count against the budget. Name another.")
            write_verified_copy(store.database, target)
        except OSError as error:
            raise StoreError(f"Cannot back up to {target}: {error.strerror}. Name another folder.") from error
    return target


def relocate_backups(store: Store, directory: Path | None) -> None:
    with store.transaction():
        try:
            store.backups.relocate_automatic_backups(directory)
        except OSError as error:
            raise InputError(f"Cannot keep backups in {directory}: {error.strerror}. Name another folder.") from error


@contextmanager
def open_backup(path: Path, *, verify: bool = True) -> Iterator[Store | None]:
    """Yield the backup at `path`, or None if it is damaged or has a newer format.

    Without `verify`, damage may be detected only on a later read.
    """
    try:
        backup = Store(path, is_copy=True)
    except DiskFullError:
        raise
    except StoreError:
        yield None
        return
    with closing(backup):
        try:
            if verify:
                backup.verify_checksums()
        except StoreError:
            yield None
            return
        with backup.transaction():
            yield backup


class BackupFailures(NamedTuple):
    """The backups that a deletion could not be applied to."""

    damaged_paths: list[Path]
    read_only_paths: list[Path]
    unreachable_directory: Path | None


def delete_from_backups(
    store: Store, backups: Iterable[Backup], apply_deletion: Callable[[Store], None]
) -> BackupFailures:
    """Call `apply_deletion` on each of `backups` in a transaction, and flag a disconnected disk for a later replay.

    Call before deleting from `store`, so that after a crash the rows are still visible and can be deleted again.
    """
    failures = BackupFailures([], [], store.backups.record_missed_erasure())
    for path in (backup.path for backup in backups):
        # A deletion reads the entire backup, so verification would be redundant.
        with open_backup(path, verify=False) as backup:
            if not backup:
                failures.damaged_paths.append(path)
                continue
            try:
                apply_deletion(backup)
            except DamagedError:
                failures.damaged_paths.append(path)
            except ReadOnlyError:
                failures.read_only_paths.append(path)
    return failures
