"""Convert DuckDB and OS exceptions to `StoreError` types that state the root cause."""

import re
from pathlib import Path

import duckdb

from edge_arm.errors import DamagedError, DiskFullError, ReadOnlyError, StoreError

_DISK_FULL_PATTERN = re.compile("No space left|File too large|quota exceeded", re.IGNORECASE)
_READ_ONLY_PATTERN = re.compile(
    "Permission denied|Read-only file system|Operation not permitted|read-only mode", re.IGNORECASE
)
_OUT_OF_MEMORY_PATTERN = re.compile("could not allocate|failed to (?:pin block|allocate)")
_CORRUPTION_PATTERN = re.compile(
    "Corrupt (?:database|WAL) file|not a valid DuckDB database|Could not read enough bytes|Failed to deserialize"
    "|Failure while replaying WAL|WAL does not match|Input/output error"
)


def to_store_error(error: duckdb.Error | OSError, path: Path) -> StoreError:
    """Convert `error` to a `StoreError`. Most DuckDB messages may quote row data, so only their type is reported."""
    message = str(error)
    if _DISK_FULL_PATTERN.search(message):
        return DiskFullError(f"The disk that holds {path} is full. Nothing was lost; free some room and try again.")
    if _READ_ONLY_PATTERN.search(message):
        return build_read_only_error(path)
    if isinstance(error, OSError):
        return StoreError(
            f"Cannot write to {path}: {error.strerror}. Check it, or set EDGE_ARM_HOME to another folder."
        )
    if "Could not set lock" in message:
        return StoreError(f"Another program has the database in {path} open. Close it and try again.")
    if is_out_of_memory(error):
        return StoreError(f"DuckDB ran out of memory working on {path}. Nothing was lost; close other programs.")
    if corruption_match := _CORRUPTION_PATTERN.search(message):
        return build_damaged_error(path, corruption_match[0][0].lower() + corruption_match[0][1:])
    cause = message.splitlines()[0] if isinstance(error, duckdb.IOException) else type(error).__name__
    return StoreError(
        f"DuckDB {duckdb.__version__} failed while working on {path} ({cause}). "
        "Nothing was changed; try again, or run `edge-arm doctor`."
    )


def is_out_of_memory(error: duckdb.Error) -> bool:
    """Return whether `error` is an out-of-memory error. During a commit, DuckDB raises a different exception class."""
    return isinstance(error, duckdb.OutOfMemoryException) or bool(_OUT_OF_MEMORY_PATTERN.search(str(error)))


def is_wal_error(error: duckdb.Error) -> bool:
    return "WAL" in str(error) and not _DISK_FULL_PATTERN.search(str(error)) and not is_out_of_memory(error)


def build_damaged_error(path: Path, reason: str) -> DamagedError:
    return DamagedError(
        f"The store in {path} is damaged ({reason}) and was left as it is. "
        "Run `edge-arm repair` to bring back all that the backups and its files still hold."
    )


def build_read_only_error(path: Path) -> ReadOnlyError:
    return ReadOnlyError(
        f"Cannot write to {path}: it is read-only, so nothing was changed. Make it writable. "
        "If the disk is failing, run `edge-arm backup FOLDER` to another one."
    )
