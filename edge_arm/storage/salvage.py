"""Recover the readable rows from a damaged database file and its WAL, without modifying the originals."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import duckdb

from edge_arm.errors import StoreError
from edge_arm.storage import wal
from edge_arm.storage.checkpoints import HEADER_SIZE
from edge_arm.storage.database import Database
from edge_arm.storage.directory import StoreDirectory
from edge_arm.storage.rows import TABLES, MemoryRow, MessageRow, Row

_SCAN_RANGE_ROWS = 64


@dataclass
class SalvagedData:
    rows: dict[tuple[type[Row], int], tuple[int, Row]] = field(default_factory=dict)
    """The latest version of each row, with its revision."""
    meta: dict[str, Any] = field(default_factory=dict)

    def add_row(self, revision: int, row: Row) -> None:
        key = (type(row), row.id)
        if revision >= self.rows.get(key, (0,))[0]:
            self.rows[key] = (revision, row)


def read_database(path: Path, work_directory: Path, salvaged_data: SalvagedData, after_revision: int) -> None:
    """Add the rows of the database at `path` that are newer than `after_revision` to `salvaged_data`.

    Reads fall back to row ranges and column subsets, so that a corrupt block loses only its own data.
    """
    with (
        _create_empty_store(work_directory) as (empty_directory, _),
        _open_temporary_database(work_directory) as (directory, database),
    ):
        for header_patch in (
            (
                (empty_directory.database_path, 0, 0),
                (directory.database_path, 1, 2),
                (directory.database_path, 2, 1),
                None,
            )
            if path.exists()
            else ()
        ):
            shutil.copyfile(path, directory.database_path)
            if _try_query(database, "SELECT 1") is not None:
                break
            if header_patch:
                _copy_header_block(directory.database_path, *header_patch)
                if _try_query(database, "SELECT 1") is not None:
                    break
        _read_tables(database, salvaged_data, after_revision)


def read_wal(path: Path, work_directory: Path, salvaged_data: SalvagedData) -> None:
    """Add the inserts of each complete commit in the WAL at `path` to `salvaged_data`.

    DuckDB replays each commit into an empty store. Deletions cannot be recovered.
    """
    wal_data = path.read_bytes() if path.exists() else b""
    with _create_empty_store(work_directory) as (directory, database):
        database.write_meta({"format": 0})
        database.close()
        header, empty_database_data = (
            wal.get_header(directory.wal_path.read_bytes()),
            directory.database_path.read_bytes(),
        )
        for entries in wal.iter_commits(wal_data):
            inserts = [entry for entry in entries if wal.get_entry_type(entry) in (wal.USE_TABLE_TYPE, wal.INSERT_TYPE)]
            directory.database_path.write_bytes(empty_database_data)
            directory.wal_path.write_bytes(b"".join([header, *inserts, wal.FLUSH_ENTRY]))
            _read_tables(database, salvaged_data, -1)
            database.close()


def read_backup(path: Path, salvaged_data: SalvagedData, after_revision: int) -> None:
    with closing(StoreDirectory(path)) as directory, closing(Database(directory)) as database:
        _read_tables(database, salvaged_data, after_revision)


def _read_tables(database: Database, salvaged_data: SalvagedData, after_revision: int) -> None:
    salvaged_data.meta |= {
        key: json.loads(value) for key, value in _try_query(database, "SELECT key, value FROM meta") or ()
    }
    textless_rows: list[tuple[int, MemoryRow]] = []
    for row_type in TABLES:
        for revision, record in _iter_records(database, row_type, after_revision):
            with suppress(ValueError, TypeError):
                row = row_type.from_record(record)
                if isinstance(row, MemoryRow) and not row.text:
                    textless_rows.append((revision, row))
                else:
                    salvaged_data.add_row(revision, row)
    _restore_text_from_messages(salvaged_data, textless_rows)


def _iter_records(
    database: Database, row_type: type[Row], after_revision: int
) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """Yield the revision and record of each readable row of `row_type` newer than `after_revision`.

    A memory may lack its vector, which can be recomputed, and its text, which may be in the transcript.
    """
    columns = ", ".join(["revision", "size", *row_type.COLUMNS, "details"])
    column_lists = [columns]
    if row_type is MemoryRow:
        column_lists += [columns.replace("vector", "''::BLOB"), columns.replace("text, vector", "'', ''::BLOB")]
    from_clause = f"FROM {row_type.TABLE} WHERE revision > {after_revision:d}"
    if (all_records := _try_query(database, f"SELECT {columns} {from_clause}")) is not None:
        yield from ((record[0], record[1:]) for record in all_records)
        return
    row_counts = _try_query(database, "SELECT estimated_size FROM duckdb_tables() WHERE table_name = ?", row_type.TABLE)
    for start in range(0, row_counts[0][0] if row_counts else 0, _SCAN_RANGE_ROWS):
        range_clause = f"{from_clause} AND rowid BETWEEN {start} AND {start + _SCAN_RANGE_ROWS - 1}"
        attempts = (_try_query(database, f"SELECT {column_list} {range_clause}") for column_list in column_lists)
        yield from (
            (record[0], record[1:]) for record in next((result for result in attempts if result is not None), ())
        )


def _restore_text_from_messages(salvaged_data: SalvagedData, textless_rows: Iterable[tuple[int, MemoryRow]]) -> None:
    """Replace the memories in `textless_rows` with the full text of their message, unless part of it was retired."""
    rows_by_message: dict[int, list[tuple[int, MemoryRow]]] = {}
    for revision, row in textless_rows:
        rows_by_message.setdefault(row.message, []).append((revision, row))
    for id_, versions in rows_by_message.items():
        message = salvaged_data.rows.get((MessageRow, id_), (0, None))[1]
        (revision, first_row), rows = versions[0], [row for _, row in versions]
        if isinstance(message, MessageRow) and all(
            row.status == first_row.status and row.kind != "passage" for row in rows
        ):
            is_explicit, is_pinned = any(row.is_explicit for row in rows), any(row.pinned for row in rows)
            salvaged_data.add_row(
                revision, replace(first_row, text=message.text, is_explicit=is_explicit, pinned=is_pinned)
            )


def _try_query(database: Database, sql: str, *parameters: Any) -> list[tuple[Any, ...]] | None:
    try:
        return database.execute(sql, *parameters)
    except duckdb.Error, StoreError:
        database.close()
        return None


def _copy_header_block(target: Path, source: Path, source_block: int, target_block: int) -> None:
    with source.open("rb") as file:
        file.seek(source_block * HEADER_SIZE)
        block = file.read(HEADER_SIZE)
    with target.open("r+b") as file:
        file.seek(target_block * HEADER_SIZE)
        file.write(block)


@contextmanager
def _open_temporary_database(work_directory: Path) -> Iterator[tuple[StoreDirectory, Database]]:
    with (
        tempfile.TemporaryDirectory(dir=work_directory) as path,
        closing(StoreDirectory(Path(path))) as directory,
        closing(Database(directory)) as database,
    ):
        yield directory, database


@contextmanager
def _create_empty_store(work_directory: Path) -> Iterator[tuple[StoreDirectory, Database]]:
    with _open_temporary_database(work_directory) as (directory, database):
        database.create({})
        yield directory, database
