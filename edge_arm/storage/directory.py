"""The files of one store, their interprocess lock, and the crash-safe replacement of the database file."""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock

DATABASE_FILENAME = "memory.duckdb"
_LOCK_POLL_SECONDS = 0.002
_CHANGE_TOKEN_BYTES = 8
_COMMIT_POSITION_STRUCT = struct.Struct("<qq")


class CommitPosition(NamedTuple):
    """The last acknowledged commit. Stored outside DuckDB, which silently accepts a truncated WAL."""

    revision: int = 0
    max_memory_id: int = 0


class StoreDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database_path = path / DATABASE_FILENAME
        self.wal_path = path / f"{DATABASE_FILENAME}.wal"
        self.temporary_path = path / "draft.duckdb"
        """The path to which a new database or snapshot is written before it replaces the current file."""
        self.staged_path = path / "ready.duckdb"
        self.undo_path = path / "checkpoint.undo"
        self.snapshot_path = path / "indexes.snapshot"
        self._is_locked = False
        create_directory(path)
        if not any(path.iterdir()):
            path.chmod(0o700)
        # Use a separate lock file: closing any descriptor of the database would release a lock on it.
        lock_path = path / "lock"
        if os.access(lock_path if lock_path.exists() else path, os.W_OK):
            self._lock_descriptor = os.open(lock_path, os.O_RDWR | os.O_CREAT, 0o600)
        else:
            self._lock_descriptor = os.open(lock_path if lock_path.exists() else os.devnull, os.O_RDONLY)

    def is_writable(self) -> bool:
        paths = (self.path, self.path / "lock", self.database_path, self.wal_path)
        return all(os.access(path, os.W_OK) for path in paths if path.exists())

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Acquire the reentrant interprocess lock, then complete or discard any operation left by a killed process."""
        if self._is_locked:
            yield
            return
        filelock.lock_descriptor(self._lock_descriptor, poll_interval=_LOCK_POLL_SECONDS)
        self._is_locked = True
        try:
            self._finish_swap()
            if self.temporary_path.exists() and self.is_writable():
                self.delete_temporary_file()
            yield
        finally:
            self._is_locked = False
            filelock.unlock_descriptor(self._lock_descriptor)

    def read_change_token(self) -> bytes:
        """Return the token that changes before every commit, so that one small read validates the in-memory state."""
        return os.pread(self._lock_descriptor, _CHANGE_TOKEN_BYTES, 0)

    def renew_change_token(self) -> bytes:
        change_token = os.urandom(_CHANGE_TOKEN_BYTES)
        os.pwrite(self._lock_descriptor, change_token, 0)
        return change_token

    def read_commit_position(self) -> CommitPosition:
        record = os.pread(self._lock_descriptor, _COMMIT_POSITION_STRUCT.size + 4, _CHANGE_TOKEN_BYTES)
        payload, checksum = record[: _COMMIT_POSITION_STRUCT.size], record[_COMMIT_POSITION_STRUCT.size :]
        if checksum != zlib.crc32(payload).to_bytes(4):
            return CommitPosition()
        return CommitPosition(*_COMMIT_POSITION_STRUCT.unpack(payload))

    def write_commit_position(self, position: CommitPosition) -> None:
        """Record `position` after its commit is durable. No fsync is needed, since a stale value only underreports."""
        payload = _COMMIT_POSITION_STRUCT.pack(*position)
        os.pwrite(self._lock_descriptor, payload + zlib.crc32(payload).to_bytes(4), _CHANGE_TOKEN_BYTES)

    def replace_database(self) -> None:
        """Replace the database with the temporary file, using two renames.

        The old WAL is obsolete after the first rename and must be deleted before the second.
        """
        self.temporary_path.chmod(0o600)
        fsync_path(self.temporary_path)
        self.temporary_path.rename(self.staged_path)
        fsync_path(self.path)
        self._finish_swap()

    def delete_temporary_file(self) -> None:
        self.temporary_path.with_name(self.temporary_path.name + ".wal").unlink(missing_ok=True)
        self.temporary_path.unlink(missing_ok=True)

    def delete_snapshot(self) -> None:
        if self.snapshot_path.exists():
            self.snapshot_path.unlink()
            fsync_path(self.path)

    def list_data_files(self) -> list[Path]:
        """Return the existing files that are expected to contain the store's text."""
        return [path for path in (self.database_path, self.wal_path, self.snapshot_path) if path.exists()]

    def get_snapshot_size(self) -> int:
        return _get_file_size(self.snapshot_path)

    def secure_wal(self) -> None:
        """Restrict the WAL to its owner and fsync the directory.

        DuckDB creates it world-readable, without that fsync.
        """
        if self.wal_path.exists():
            self.wal_path.chmod(0o600)
            fsync_path(self.path)

    def get_file_sizes(self) -> tuple[int, int]:
        """Return the sizes of the database and the WAL, in bytes."""
        return _get_file_size(self.database_path), _get_file_size(self.wal_path)

    def close(self) -> None:
        os.close(self._lock_descriptor)

    def _finish_swap(self) -> None:
        if self.staged_path.exists():
            self.wal_path.unlink(missing_ok=True)
            fsync_path(self.path)
            self.staged_path.replace(self.database_path)
            fsync_path(self.path)


def create_directory(path: Path) -> None:
    """Create `path` with owner-only permissions, and fsync its parent before any file is written to it."""
    if not path.is_dir():
        create_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        fsync_path(path.parent)


def fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _get_file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
