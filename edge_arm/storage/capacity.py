"""Size estimates that keep the store directory within its budget, including during a database rewrite."""

DEFAULT_BUDGET_BYTES = 256_000_000
MIN_BUDGET_BYTES = 1_000_000

_EMPTY_FILE_BYTES = 150_000
"""Overhead of the file headers, the catalog and each table's partially filled blocks."""
_COMPACTED_BUDGET_FRACTION = 0.33
_MAX_WAL_BYTES = 40_000
_MIN_CHECKPOINT_BYTES = 1_500_000
"""Approximate bytes written by a checkpoint. A smaller store is rewritten instead, at no extra cost."""


def compute_capacity(budget: int) -> int:
    """Return the maximum total row size, in bytes, for `budget`.

    The file grows with updates and deletions, and a rewrite needs space for a second copy.
    """
    return int(budget * _COMPACTED_BUDGET_FRACTION) - _EMPTY_FILE_BYTES


def estimate_compacted_size(used_bytes: int) -> int:
    return used_bytes + _EMPTY_FILE_BYTES


def estimate_wal_size(written_bytes: int) -> int:
    return written_bytes * 5 // 4 + 16_384


def estimate_checkpoint_size(database_bytes: int, wal_bytes: int) -> int:
    """Return the worst-case disk usage of a checkpoint, which may write a full copy next to the existing data."""
    return 2 * database_bytes + 3 * wal_bytes


def can_append_to_wal(budget: int, disk_bytes: int, used_bytes: int, written_bytes: int) -> bool:
    """Return whether a rewrite still fits `budget` after `written_bytes` are appended to the WAL."""
    return (
        disk_bytes
        + estimate_wal_size(written_bytes)
        + estimate_compacted_size(min(used_bytes + written_bytes, compute_capacity(budget)))
        <= budget
    )


def compute_snapshot_limit(budget: int, database_bytes: int, used_bytes: int) -> int:
    """Return the bytes available for an index snapshot.

    Space for a full WAL and a rewrite is reserved, so that the next rewrite does not have to delete the snapshot.
    """
    return budget - database_bytes - 4 * _MAX_WAL_BYTES - estimate_compacted_size(used_bytes)


def is_wal_over_limit(budget: int, wal_bytes: int) -> bool:
    """Return whether the WAL is large enough to flush.

    The limit balances WAL replay on every attach against the disk wear of each checkpoint.
    """
    return wal_bytes > min(_MAX_WAL_BYTES, budget // 40)


def can_checkpoint(budget: int, database_bytes: int, wal_bytes: int, used_bytes: int) -> bool:
    """Return whether a checkpoint is worthwhile and leaves enough of `budget` for a later rewrite."""
    compacted_bytes = estimate_compacted_size(used_bytes)
    return (
        compacted_bytes > _MIN_CHECKPOINT_BYTES
        and database_bytes < 2 * compacted_bytes
        and estimate_checkpoint_size(database_bytes, wal_bytes) + compacted_bytes <= budget
    )
