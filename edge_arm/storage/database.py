"""The DuckDB connection. A writer excludes all other processes, so the file is attached only while the lock is held."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import msgspec

from edge_arm.storage.directory import StoreDirectory
from edge_arm.storage.error_mapping import build_damaged_error, is_out_of_memory
from edge_arm.storage.migrations import MIGRATIONS
from edge_arm.storage.rows import LessonRow, MemoryRow, MessageRow, Row, RowT, SourceRow

T = TypeVar("T")

BLOCK_SIZE = 16_384

_MEMORY_LIMIT_BYTES, _SCAN_MEMORY_LIMIT_BYTES = 60_000_000, 4_000_000
_ROW_GROUP_SIZE = 2048
_BUFFERED_ROW_GROUP_COUNT = 3
"""DuckDB loads entire row groups to read or write them, so its memory limit includes this many of the largest."""
_CONNECTION_SETTINGS: dict[str, Any] = {
    "threads": 1,
    "async_threads": 0,
    # These three settings release memory to the OS soon after use.
    "allocator_bulk_deallocation_flush_threshold": "100kB",
    "allocator_flush_threshold": "100kB",
    "write_buffer_row_group_count": 1,
    # Spill files would contain user text and would not count toward the budget.
    "temp_directory": "",
    "max_vacuum_tasks": 1,
    # Checkpoints grow the file, so the store triggers them only when space allows.
    "checkpoint_threshold": "1TB",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_STORAGE_OPTIONS = f"BLOCK_SIZE {BLOCK_SIZE}, ROW_GROUP_SIZE {_ROW_GROUP_SIZE}, STORAGE_VERSION 'v1.4.0'"
_BATCH_SIZE = 1000
_COLUMN_PLACEHOLDERS = {"vector": "NULL", "text": "''"}
_LARGE_ROW_TYPES = (SourceRow, MemoryRow, LessonRow, MessageRow)


class Database:
    def __init__(self, directory: StoreDirectory) -> None:
        self._directory = directory
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._is_attached = False
        self._max_row_group_bytes = 0

    def execute(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return self._attach().execute(sql, parameters).fetchall()

    def iter_rows(
        self, row_type: type[RowT], where: str = "", *parameters: Any, omitted_columns: Collection[str] = ()
    ) -> Iterator[RowT]:
        """Stream the rows of `row_type` that match `where`. Run no other query until the iterator is exhausted.

        `omitted_columns` may contain a memory's "vector" or "text".
        """
        columns = [_COLUMN_PLACEHOLDERS[column] if column in omitted_columns else column for column in row_type.COLUMNS]
        sql = f"SELECT size, {', '.join(columns)}, details FROM {row_type.TABLE} {where}"
        result = self._attach().execute(sql, parameters)
        while records := result.fetchmany(_BATCH_SIZE):
            try:
                rows = list(map(row_type.from_record, records))
            except (ValueError, TypeError) as error:
                raise build_damaged_error(self._directory.path, "a row cannot be read") from error
            yield from rows

    @contextmanager
    def limit_scan_memory(self) -> Iterator[None]:
        """Lower the memory limit for a scan, because DuckDB caches every block it reads until it reaches the limit."""
        self.execute(f"SET memory_limit = '{self._format_memory_limit(_SCAN_MEMORY_LIMIT_BYTES)}'")
        yield  # On an exception the connection is closed, which discards the setting.
        self.execute(f"SET memory_limit = '{self._format_memory_limit(_MEMORY_LIMIT_BYTES)}'")

    def run_with_low_memory(self, operation: Callable[[], T]) -> T:
        """Run `operation` under the scan memory limit, and retry with the default limit if DuckDB
        runs out of memory.
        """
        if self._directory.get_file_sizes()[0] > _SCAN_MEMORY_LIMIT_BYTES:
            try:
                with self.limit_scan_memory():
                    return operation()
            except duckdb.Error as error:
                if not is_out_of_memory(error):
                    raise
                self.close()
        return operation()

    def update_memory_limit(self) -> None:
        """Adjust DuckDB's memory limit to the largest row group. Call after a bulk insert."""
        # The file size bounds the row group size, and is accurate enough for small files.
        max_group_bytes = sum(self._directory.get_file_sizes())
        if max_group_bytes > _SCAN_MEMORY_LIMIT_BYTES // _BUFFERED_ROW_GROUP_COUNT:
            numbered_queries = (
                f"SELECT size, row_number() OVER () AS n FROM {row_type.TABLE}" for row_type in _LARGE_ROW_TYPES
            )
            group_queries = (
                f"SELECT sum(size) AS bytes FROM ({subquery}) GROUP BY n // {_ROW_GROUP_SIZE}"
                for subquery in numbered_queries
            )
            max_group_bytes = self.execute(f"SELECT max(bytes) FROM ({' UNION ALL '.join(group_queries)})")[0][0] or 0
        self._max_row_group_bytes = max(self._max_row_group_bytes, max_group_bytes)
        self.execute(f"SET memory_limit = '{self._format_memory_limit(_MEMORY_LIMIT_BYTES)}'")

    def checkpoint(self) -> None:
        self.update_memory_limit()
        self.execute("CHECKPOINT store")

    def insert_records(self, row_type: type[Row], records: Sequence[list[Any]], revision: int) -> None:
        columns = ("size", *row_type.COLUMNS, "details")
        insert_prefix = f"INSERT INTO {row_type.TABLE} (revision, {', '.join(columns)})"
        if len(records) == 1:  # The common case. It takes half the time of the bulk query below.
            self.execute(f"{insert_prefix} VALUES ({revision}{', ?' * len(columns)})", *records[0])
            return
        values = ", ".join(f"unhex(r[{i}])" if column == "vector" else f"r[{i}]" for i, column in enumerate(columns, 1))
        sql = f"""{insert_prefix} SELECT {revision}, {values} FROM (SELECT unnest(from_json(?, '[["VARCHAR"]]')) r)"""
        # Pass many rows in one JSON parameter, because binding has a per-parameter cost.
        for start in range(0, len(records), _BATCH_SIZE):
            self.execute(sql, json.dumps(records[start : start + _BATCH_SIZE], default=bytes.hex))

    def read_meta(self) -> dict[str, Any]:
        return {key: json.loads(value) for key, value in self.execute("SELECT key, value FROM meta")}

    def write_meta(self, values: dict[str, Any]) -> None:
        self.execute("DELETE FROM meta WHERE list_contains(?, key)", list(values))
        encoded_values = [msgspec.json.encode(value).decode() for value in values.values()]
        self.execute("INSERT INTO meta SELECT unnest(?), unnest(?)", list(values), encoded_values)

    def create(self, meta: dict[str, Any]) -> None:
        connection = self._connect()
        connection.execute(
            f"ATTACH {_quote_path(self._directory.temporary_path)} AS draft ({_STORAGE_OPTIONS}); USE draft"
        )
        connection.execute(";".join(MIGRATIONS))
        for key, value in (meta | {"format": len(MIGRATIONS)}).items():
            connection.execute("INSERT INTO meta VALUES (?, ?)", (key, json.dumps(value)))
        connection.execute("CHECKPOINT draft; USE memory; DETACH draft")
        self._directory.replace_database()

    def copy_to(self, target: Path, *, is_backup: bool = False, migrate_from_format: int | None = None) -> None:
        """Write the live rows to the new file `target`.

        Deleted data is not copied, so the copy has no pending erasure.
        """

        def copy_database() -> None:
            target.unlink(missing_ok=True)
            self.execute(f"ATTACH {_quote_path(target)} AS draft ({_STORAGE_OPTIONS}, RECOVERY_MODE no_wal_writes)")
            target.chmod(0o600)
            self.execute("COPY FROM DATABASE store TO draft; DELETE FROM draft.meta WHERE key = 'erasing'")

        self.update_memory_limit()
        self.run_with_low_memory(copy_database)
        # Purges advance a backup's own revision, so a repair needs the source revision to order copies.
        if is_backup:
            self.execute("DELETE FROM draft.meta WHERE key = 'copied_at'")
            self.execute(
                "INSERT INTO draft.meta SELECT 'copied_at', value->>'revision' FROM meta WHERE key = 'highest'"
            )
        if migrate_from_format:
            self.execute(f"USE draft; {';'.join(MIGRATIONS[migrate_from_format:])}")
            self.execute(f"UPDATE meta SET value = '{len(MIGRATIONS)}' WHERE key = 'format'; USE store")
        self.execute("CHECKPOINT draft; DETACH draft")

    def rewrite(self, *, migrate_from_format: int | None = None) -> None:
        """Replace the database file with a copy of its live rows.

        Only a rewrite removes deleted text from the files.
        """
        try:
            self.copy_to(self._directory.temporary_path, migrate_from_format=migrate_from_format)
            self.detach()
            self._directory.replace_database()
        finally:
            self._directory.delete_temporary_file()

    def verify_checksums(self) -> None:
        """Read every block, so that DuckDB verifies its checksum."""
        self.update_memory_limit()
        for (table,) in self.execute("SHOW TABLES"):
            self.run_with_low_memory(partial(self.execute, f"SELECT max(hash(COLUMNS(*))) FROM {table}"))

    def detach(self) -> None:
        if self._is_attached and self._connection:
            self._is_attached = False
            self._connection.execute("USE memory; DETACH store")

    def close(self) -> None:
        """Close the connection.

        Also used for error recovery, since some errors leave DuckDB unusable until reconnected.
        """
        if self._connection:
            with suppress(duckdb.Error):
                self._connection.close()
        self._connection, self._is_attached = None, False

    def _format_memory_limit(self, base_bytes: int) -> str:
        return f"{base_bytes + _BUFFERED_ROW_GROUP_COUNT * self._max_row_group_bytes}B"

    def _connect(self) -> duckdb.DuckDBPyConnection:
        if not self._connection:
            self._connection = duckdb.connect(
                ":memory:",
                config=_CONNECTION_SETTINGS | {"memory_limit": self._format_memory_limit(_MEMORY_LIMIT_BYTES)},
            )
            self._connection.execute(
                "SET checkpoint_on_detach = 'DISABLED'; PRAGMA disable_checkpoint_on_shutdown; "
                "SET enable_progress_bar = false; SET streaming_buffer_size = '500kB'"
            )
        return self._connection

    def _attach(self) -> duckdb.DuckDBPyConnection:
        connection = self._connect()
        if not self._is_attached:
            if not self._directory.database_path.exists():  # ATTACH would create an empty database.
                raise build_damaged_error(self._directory.path, "its database file is missing")
            options = _STORAGE_OPTIONS if self._directory.is_writable() else "READ_ONLY"
            connection.execute(
                f"ATTACH {_quote_path(self._directory.database_path)} AS store (TYPE duckdb, {options}); USE store"
            )
            self._is_attached = True
        return connection


def build_in_sql(column: str, ids: Iterable[int]) -> str:
    """Return an SQL condition that `column` is in `ids`. The ids are cast to integers, so interpolation is safe."""
    id_literals = [str(int(id_)) for id_ in ids]
    if len(id_literals) > 50:  # A long IN list is slow to plan.
        return f"{column} IN (SELECT unnest(string_split('{','.join(id_literals)}', ','))::BIGINT)"
    return f"{column} IN ({', '.join(id_literals) or 'NULL'})"


def build_non_ascii_condition(column: str) -> str:
    """Return an SQL condition that `column` has non-ASCII letters or digits, which SQL cannot
    normalize as Python does.
    """
    letter_pattern = r"[^\x00-\x7f\pP\pZ\pS\x{200D}\x{FE0F}]"  # U+200D and U+FE0F are emoji components.
    return f"CASE WHEN strlen({column}) != length({column}) THEN regexp_matches({column}, '{letter_pattern}') END"


def _quote_path(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"
