"""Naming, ordering and retention of the backups kept next to a store.

Each backup is a complete store directory. Its name starts with a counter, so ordering does not depend on the clock.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

import duckdb

from edge_arm.errors import DamagedError, InputError, StoreError
from edge_arm.storage.database import Database
from edge_arm.storage.directory import DATABASE_FILENAME, StoreDirectory, create_directory, fsync_path
from edge_arm.storage.error_mapping import to_store_error

BackupKind = Literal["daily", "weekly", "manual", "before-restore", "before-upgrade"]

_AUTOMATIC_KINDS = ("daily", "weekly")
_MAX_MANUAL_BACKUPS = 5
_MIN_AUTOMATIC_BACKUPS = 2
_BACKUPS_PER_WEEK = 7
_DIRECTORY_SUFFIX = "-backups"
_BACKUP_NAME_PATTERN = re.compile(r"(?P<number>\d{6,})-(?P<kind>[a-z-]+)-(?P<day>\d+-\d\d-\d\d)|\d{5,8}-\d{6}-\d{6}")
"""The second alternative matches format 1 backups, which sort before all others."""
_MARKER_FILENAME = ".edge-arm-backups"
_TEMPORARY_PREFIX = "unfinished-edge-arm-"
_FORMAT_1_TEMPORARY_PREFIXES = ("unfinished-", "restoring-")
"""Applied only in the default backup directory. In a user-selected directory, they could match the user's files."""


class Backup(NamedTuple):
    number: int
    path: Path
    kind: str
    day: str

    @property
    def size(self) -> int:
        return get_directory_size(self.path)


class BackupManager:
    """Manages the backup directories of one store. Hold the store's lock when calling a mutating method."""

    def __init__(self, store_directory: Path) -> None:
        self.path = store_directory.with_name(store_directory.name + _DIRECTORY_SUFFIX)
        self._store_directory = store_directory
        self._pointer_file = self.path / "elsewhere"
        """Contains the path of the external backup directory.

        Kept outside the store, which may be unreadable when needed.
        """
        self._missed_erasure_flag = self.path / "missed-erasure"

    @property
    def external_directory(self) -> Path | None:
        return Path(os.fsdecode(self._pointer_file.read_bytes())) if self._pointer_file.is_file() else None

    def list_directories(self) -> list[Path]:
        return [
            path
            for path in (self.path, self.external_directory)
            if path and path.is_dir() and path != self.get_unreachable_directory()
        ]

    def get_unreachable_directory(self) -> Path | None:
        """Return the external directory if it contains neither the marker nor a backup, as with an
        empty mount point.
        """
        external_directory = self.external_directory
        with suppress(OSError):
            if external_directory and any(
                path.name == _MARKER_FILENAME or _BACKUP_NAME_PATTERN.fullmatch(path.name)
                for path in external_directory.iterdir()
            ):
                return None
        return external_directory

    def record_missed_erasure(self) -> Path | None:
        """If the external directory is unreachable, flag it for a replay and return its path.

        Call before an erasure.
        """
        if unreachable_directory := self.get_unreachable_directory():
            self._missed_erasure_flag.touch(0o600)
            fsync_path(self.path)
        return unreachable_directory

    def has_missed_erasure(self) -> bool:
        return self._missed_erasure_flag.exists()

    def clear_missed_erasure(self) -> None:
        self._missed_erasure_flag.unlink(missing_ok=True)

    def list_backups(self) -> list[Backup]:
        """Return all reachable backups, oldest first."""
        backups = []
        for directory in self.list_directories():
            for path in directory.iterdir():
                if (name_match := _BACKUP_NAME_PATTERN.fullmatch(path.name)) and (path / DATABASE_FILENAME).exists():
                    backups.append(
                        Backup(
                            int(name_match["number"] or 0),
                            path,
                            name_match["kind"] or "manual",
                            name_match["day"] or "",
                        )
                    )
        return sorted(backups)

    def list_automatic_backups(self) -> list[Backup]:
        return [backup for backup in self.list_backups() if backup.kind in _AUTOMATIC_KINDS]

    def list_quarantined_copies(self) -> list[Path]:
        return sorted(self.path.glob("damaged-*"))

    def select_backup_to_restore(self) -> Backup | None:
        """Return the latest backup or, for 7 days of use after a restore, the backup that undoes that restore."""
        backups = self.list_backups()
        manual_backups = [backup for backup in backups if backup.kind not in _AUTOMATIC_KINDS]
        if (
            manual_backups
            and manual_backups[-1].kind == "before-restore"
            and backups.index(manual_backups[-1]) >= len(backups) - _BACKUPS_PER_WEEK
        ):
            return manual_backups[-1]
        return backups[-1] if backups else None

    def is_due(self, today: date, state: str) -> bool:
        """Return whether an automatic backup is due. `state` uniquely identifies the store's current revision."""
        automatic_backups = self.list_automatic_backups()
        if not automatic_backups:
            return True
        if any(backup.day == today.isoformat() for backup in automatic_backups):
            return False
        state_file = automatic_backups[-1].path / "state"
        return not state_file.is_file() or state_file.read_bytes() != state.encode()

    def create_backup(self, database: Database, kind: BackupKind, today: date, state: str = "") -> Path:
        parent = self.path
        if kind == "daily":
            weekly_numbers = [backup.number for backup in self.list_automatic_backups() if backup.kind == "weekly"]
            kind = (
                "weekly"
                if not weekly_numbers or self._get_next_number() - weekly_numbers[-1] >= _BACKUPS_PER_WEEK
                else "daily"
            )
            parent = self.list_directories()[-1] if self.external_directory else self.path
        with self.create_work_directory(parent) as work_directory:
            write_verified_copy(database, work_directory)
            if state:
                (work_directory / "state").touch(0o600)
                (work_directory / "state").write_text(state)
            number = self._get_next_number()
            if parent != self.path:
                self._record_number(number)
            target = work_directory.rename(parent / f"{number:06}-{kind}-{today.isoformat()}")
            fsync_path(parent)
        return target

    def prune_manual_backups(self) -> None:
        manual_backups = [backup for backup in self.list_backups() if backup.kind not in _AUTOMATIC_KINDS]
        for backup in manual_backups[:-_MAX_MANUAL_BACKUPS]:
            self.delete_copy(backup.path)

    def prune_automatic_backups(self, available_bytes: int) -> None:
        """Delete the automatic backups that do not fit in `available_bytes`.

        Retention priority: the latest 2 (always kept), the latest weekly backup, the remainder of the latest 7, then
        older weekly backups.
        """
        automatic_backups = self.list_automatic_backups()[::-1]
        weekly_backups = [backup for backup in automatic_backups if backup.kind == "weekly"]
        backups_by_priority = dict.fromkeys(
            [
                *automatic_backups[:_MIN_AUTOMATIC_BACKUPS],
                *weekly_backups[:1],
                *automatic_backups[:_BACKUPS_PER_WEEK],
                *weekly_backups,
            ]
        )
        retained_backups = set[Backup]()
        for backup in backups_by_priority:
            available_bytes -= backup.size
            if available_bytes >= 0 or len(retained_backups) < _MIN_AUTOMATIC_BACKUPS:
                retained_backups.add(backup)
        for backup in automatic_backups:
            if backup not in retained_backups:
                self.delete_copy(backup.path)

    def quarantine_files(self, *files: Path) -> Path:
        """Copy the damaged `files` into a new numbered directory and return its path."""
        with self.create_work_directory(self.path) as work_directory:
            for file in files:
                if file.exists():
                    fsync_path(Path(shutil.copy2(file, work_directory)))
            fsync_path(work_directory)
            numbers = [
                int(path.name[-6:])
                for path in self.list_quarantined_copies()
                if re.fullmatch(r"damaged-\d{6}", path.name)
            ]
            target = work_directory.rename(self.path / f"damaged-{max(numbers, default=0) + 1:06}")
            fsync_path(self.path)
        return target

    def relocate_automatic_backups(self, directory: Path | None) -> None:
        """Move the automatic backups to `directory` and create later ones there. None selects the default directory."""
        target = directory or self.path
        if target.is_relative_to(self._store_directory):
            raise InputError("Backups inside the store's folder would count against the budget. Name another folder.")
        if target == (self.external_directory or self.path) and not self.get_unreachable_directory():
            return
        create_directory(self.path)
        create_directory(target)
        if target != self.path and any(_BACKUP_NAME_PATTERN.fullmatch(path.name) for path in target.iterdir()):
            raise InputError(f"{target} holds backups already, maybe of another store. Name a new folder.")
        if target != self.path and any(
            not path.name.startswith((_TEMPORARY_PREFIX, _MARKER_FILENAME)) for path in target.iterdir()
        ):
            raise InputError(f"{target} has other files in it, which every erasure would search. Name a new folder.")
        if target != self.path:
            (target / _MARKER_FILENAME).touch(0o600)
        previous_directory = self.external_directory
        backups_to_move = [backup for backup in self.list_automatic_backups() if backup.path.parent != target]
        for backup in backups_to_move:
            with self.create_work_directory(target) as work_directory:
                for file in backup.path.iterdir():
                    fsync_path(Path(shutil.copy2(file, work_directory)))
                fsync_path(work_directory)
                work_directory.rename(target / backup.path.name)
        fsync_path(target)
        if target != self.path:
            self._record_number(self._get_next_number())
        self._write_pointer(None if target == self.path else target)
        for backup in backups_to_move:
            self.delete_copy(backup.path)
        if previous_directory and previous_directory != target:
            with suppress(OSError):
                (previous_directory / _MARKER_FILENAME).unlink()

    def delete_copy(self, path: Path) -> None:
        """Delete the copy at `path`.

        It is renamed first, so that a crash cannot leave a partial copy with a valid name.
        """
        renamed_path = path.rename(path.with_name(_TEMPORARY_PREFIX + path.name))
        fsync_path(path.parent)
        shutil.rmtree(renamed_path)
        fsync_path(path.parent)

    def remove_temporary_files(self) -> None:
        """Delete the incomplete directories left by an interrupted backup or restore."""
        for directory in self.list_directories():
            for path in list(directory.iterdir()):
                is_incomplete = _BACKUP_NAME_PATTERN.fullmatch(path.name) and not (path / DATABASE_FILENAME).exists()
                if (
                    path.name.startswith(_FORMAT_1_TEMPORARY_PREFIXES if directory == self.path else _TEMPORARY_PREFIX)
                    or is_incomplete
                ):
                    shutil.rmtree(path, ignore_errors=True)
                    fsync_path(directory)

    @contextmanager
    def create_work_directory(self, parent: Path) -> Iterator[Path]:
        """Yield a temporary directory in `parent`, and delete it on exit unless it was renamed."""
        create_directory(parent)
        work_directory = Path(tempfile.mkdtemp(prefix=_TEMPORARY_PREFIX, dir=parent))
        try:
            yield work_directory
        finally:
            with suppress(FileNotFoundError):
                shutil.rmtree(work_directory)

    def _get_next_number(self) -> int:
        """Return the next backup number.

        A counter file preserves the sequence while the external disk is disconnected.
        """
        recorded_numbers = [int(path.suffix[1:]) for path in self.path.glob("elsewhere.[0-9]*")]
        return max([0, *recorded_numbers, *(backup.number for backup in self.list_backups())]) + 1

    def _record_number(self, number: int) -> None:
        old_counter_files = list(self.path.glob("elsewhere.[0-9]*"))
        (self.path / f"elsewhere.{number}").touch(0o600)
        for path in old_counter_files:
            path.unlink()

    def _write_pointer(self, directory: Path | None) -> None:
        if directory:
            temporary_file = self._pointer_file.with_suffix(".new")
            temporary_file.touch(0o600)
            temporary_file.write_bytes(os.fsencode(directory))
            fsync_path(temporary_file)
            temporary_file.replace(self._pointer_file)
        else:
            self._pointer_file.unlink(missing_ok=True)
        fsync_path(self.path)


def write_verified_copy(database: Database, target: Path) -> None:
    with closing(StoreDirectory(target)) as directory, closing(Database(directory)) as database_copy:
        try:
            database.copy_to(directory.temporary_path, is_backup=True)
            directory.replace_database()
        finally:
            directory.delete_temporary_file()
        try:
            database_copy.verify_checksums()
        except duckdb.Error as error:
            if not isinstance(store_error := to_store_error(error, target), DamagedError):
                raise store_error from error
            raise StoreError(f"The backup in {target.parent} did not read back as written. Check that disk.") from error


def is_backup(path: Path) -> bool:
    """Return whether `path` has the name of a backup directory managed by edge-arm."""
    return bool(_BACKUP_NAME_PATTERN.fullmatch(path.name))


def get_directory_size(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
