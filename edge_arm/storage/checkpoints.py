"""Protect DuckDB checkpoints against power loss.

A checkpoint writes new data to free blocks, but overwrites a header and some catalog blocks in place, and DuckDB cannot
open a file in which any of these is torn. They are therefore copied to an undo file first.
"""

import struct
import zlib

import duckdb

from edge_arm.storage.database import BLOCK_SIZE, Database
from edge_arm.storage.directory import StoreDirectory, fsync_path
from edge_arm.storage.error_mapping import is_wal_error

HEADER_SIZE = 4096
"""The file starts with three headers of this size: one for the format, and two that checkpoints write alternately."""
_TOTAL_HEADER_BYTES = 3 * HEADER_SIZE
_REGION_STRUCT = struct.Struct("<qq")


def run_checkpoint(directory: StoreDirectory, database: Database) -> None:
    block_ids = database.execute("SELECT block_id FROM pragma_metadata_info('store')")
    regions = [
        (0, _TOTAL_HEADER_BYTES),
        *((_TOTAL_HEADER_BYTES + block_id * BLOCK_SIZE, BLOCK_SIZE) for (block_id,) in block_ids),
    ]
    database.detach()  # Closing another descriptor of the file would release DuckDB's lock on it.
    with directory.database_path.open("rb") as file:
        undo_data = b""
        for offset, size in regions:
            file.seek(offset)
            undo_data += _REGION_STRUCT.pack(offset, size) + file.read(size).ljust(size, b"\0")
    directory.undo_path.touch(0o600)
    # The data is mostly zeros, so compression reduces disk wear.
    directory.undo_path.write_bytes(zlib.compress(undo_data, 1))
    fsync_path(directory.undo_path)
    fsync_path(directory.path)
    database.checkpoint()
    directory.undo_path.unlink()
    fsync_path(directory.path)


def roll_back_incomplete(directory: StoreDirectory, database: Database) -> None:
    """Restore the blocks in the undo file unless the checkpoint completed, then delete the undo file.

    A checkpoint is complete once its header is fully written. Until then, the WAL contains every commit.
    """
    try:
        undo_data = zlib.decompress(directory.undo_path.read_bytes())
    except zlib.error:  # The undo file is truncated, so the checkpoint had not started.
        undo_data = b""
    if undo_data and not _is_checkpoint_complete(directory, database, undo_data):
        with directory.database_path.open("r+b") as file:
            position = 0
            while position < len(undo_data):
                offset, size = _REGION_STRUCT.unpack_from(undo_data, position)
                position += _REGION_STRUCT.size + size
                file.seek(offset)
                file.write(undo_data[position - size : position])
        fsync_path(directory.database_path)
    directory.undo_path.unlink()
    fsync_path(directory.path)


def _is_checkpoint_complete(directory: StoreDirectory, database: Database, undo_data: bytes) -> bool:
    with directory.database_path.open("rb") as file:
        if file.read(_TOTAL_HEADER_BYTES) == undo_data[_REGION_STRUCT.size : _REGION_STRUCT.size + _TOTAL_HEADER_BYTES]:
            return False
    try:
        database.execute("SELECT 1")
    except duckdb.Error as error:
        return is_wal_error(error) or "Corrupt database file" not in str(error)
    finally:
        database.close()
    return True
