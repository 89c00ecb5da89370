"""The thread-safe and process-safe store. Callers read through named queries and write by committing batches."""

import shutil
import tempfile
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakMethod

import duckdb

from edge_arm.errors import DiskFullError, ReadOnlyError, StoreError
from edge_arm.progress import Progress, ignore_progress
from edge_arm.storage import capacity, checkpoints, startup
from edge_arm.storage.backups import BackupManager, is_backup
from edge_arm.storage.batch import Batch
from edge_arm.storage.database import Database, build_in_sql
from edge_arm.storage.directory import DATABASE_FILENAME, CommitPosition, StoreDirectory
from edge_arm.storage.error_mapping import build_damaged_error, build_read_only_error, to_store_error
from edge_arm.storage.metadata import Meta
from edge_arm.storage.rows import TABLES, LessonRow, MemoryRow, Row, RowT, SourceRow
from edge_arm.storage.stored_fields import decode_record

Records = dict[type[Row], list[list[Any]]]
_MAX_RECENT_COMMITS = 4


class Store:
    def __init__(
        self, location: Path | StoreDirectory, progress: Progress = ignore_progress, *, is_copy: bool = False
    ) -> None:
        """Open the store at `location`. With `is_copy`, it is a copy of another store and is not backed up."""
        self.path = location if isinstance(location, Path) else location.path
        self.backups = BackupManager(self.path)
        self.is_copy, self._is_temporary_copy = is_copy or is_backup(self.path), False
        self._progress = progress
        self._meta, self._revision = Meta(), 0
        self._table_sizes: Counter[str] = Counter()
        self._highest_ids: Counter[str] = Counter()
        self._table_cache: dict[type[Row], dict[int, Any]] = {}
        self._recent_commits: deque[Batch] = deque(maxlen=_MAX_RECENT_COMMITS)
        self._erasure_callbacks: list[WeakMethod[Callable[[], None]]] = []
        self._derived_caches: dict[Callable[[Store], Any], Any] = {}
        self._change_token: bytes | None = None
        self._file_sizes = (0, 0)
        self._thread_lock, self._resources = threading.RLock(), ExitStack()
        self._is_locked = self._is_closed = False
        # DuckDB parses "?" as the start of a URL query and would write its WAL to another path.
        if "?" in str(self.path):
            raise StoreError(f"The path {self.path} has a question mark, which DuckDB cannot use. Choose another.")
        try:
            self._open_with_fallback(location)
        except BaseException:
            self.close()
            raise
        for loss in self._meta.losses:
            progress(str(loss), 0, 0)
        self._progress = ignore_progress

    def close(self) -> None:
        with self._thread_lock:
            self._is_closed = True
            self._resources.close()

    # Cached state. These members query DuckDB only after a write by another process.

    @property
    def meta(self) -> Meta:
        self._refresh_if_stale()
        return self._meta

    @property
    def revision(self) -> int:
        """The revision number, incremented by each commit."""
        self._refresh_if_stale()
        return self._revision

    @property
    def table_sizes(self) -> Counter[str]:
        """The bytes charged to the budget, by table name."""
        self._refresh_if_stale()
        return self._table_sizes

    @property
    def used_bytes(self) -> int:
        return self.table_sizes.total()

    @property
    def budget(self) -> int:
        return self.meta.budget or capacity.DEFAULT_BUDGET_BYTES

    @property
    def capacity(self) -> int:
        return capacity.compute_capacity(self.budget)

    @property
    def disk_usage(self) -> int:
        return sum(self.directory.get_file_sizes()) + self.directory.get_snapshot_size()

    def get_sources(self) -> Mapping[int, SourceRow]:
        return self._get_cached_table(SourceRow)

    def get_lessons(self) -> Mapping[int, LessonRow]:
        """Return the lessons by id. The same mapping object is returned until a lesson changes."""
        return self._get_cached_table(LessonRow)

    def get_recent_commits(self) -> list[Batch]:
        """Return this process's latest batches since the last external commit, oldest first."""
        with self._thread_lock:
            self._refresh_if_stale()
            return list(self._recent_commits)

    def get_commits_since(self, revision: int) -> tuple[int, list[Batch] | None]:
        """Return the current revision and the batches after `revision`, or None if they are not all in RAM."""
        with self._thread_lock:
            commits = self.get_recent_commits()
            count = self._revision - revision
            return self._revision, commits[len(commits) - count :] if 0 <= count <= len(commits) else None

    def add_erasure_callback(self, callback: Callable[[], None]) -> None:
        """Register the bound method `callback` to run after an erasure, restore or repair by any process.

        The reference is weak. Every cache of user text must register. Another process's erasure is detected at the next
        access to the store. `callback` runs under the store's lock, so it must only drop references.
        """
        with self._thread_lock:
            self._erasure_callbacks = [*(ref for ref in self._erasure_callbacks if ref()), WeakMethod(callback)]

    def get_cache[T](self, factory: Callable[[Store], T]) -> T:
        """Return the cache that `factory` builds. Each store has one instance per factory, shared by all callers."""
        with self._thread_lock:
            self._refresh_if_stale()
            if factory not in self._derived_caches:
                self._derived_caches[factory] = factory(self)
            cache: T = self._derived_caches[factory]
            return cache

    def is_empty(self) -> bool:
        return not (self.table_sizes["memories"] or self.table_sizes["messages"])

    def is_writable(self) -> bool:
        return not self._is_temporary_copy and self.directory.is_writable()

    # Queries

    def get_rows(self, row_type: type[RowT], ids: Iterable[int] | None = None) -> list[RowT]:
        """Return the rows with `ids`, or all rows if `ids` is None, ordered by id. Memory vectors are not loaded."""
        if ids is None:
            return self.select_rows(row_type, "ORDER BY id")
        valid_ids = [id_ for id_ in ids if 0 < id_ < 2**62]
        rows = self.select_rows(row_type, f"WHERE {build_in_sql('id', valid_ids)}") if valid_ids else []
        return sorted(rows, key=lambda row: row.id)

    def load_vectors(self, rows: list[MemoryRow]) -> list[MemoryRow]:
        missing_ids = [row.id for row in rows if row.vector is None]
        vectors = (
            dict(self.execute(f"SELECT id, vector FROM memories WHERE {build_in_sql('id', missing_ids)}"))
            if missing_ids
            else {}
        )
        return [replace(row, vector=vectors[row.id]) if row.vector is None else row for row in rows]

    def iter_rows(self, *row_types: type[Row]) -> Iterator[Row]:
        """Yield every row of `row_types` with all columns. Exhaust it inside a transaction, before any other query."""
        for row_type in row_types:
            yield from self.database.iter_rows(row_type)

    def execute(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """Execute `sql` under the lock. Intended for the query modules of this package."""
        with self._acquire_lock():
            return self.database.run_with_low_memory(lambda: self.database.execute(sql, *parameters))

    def select_rows(
        self, row_type: type[RowT], where: str = "", *parameters: Any, omitted_columns: Collection[str] = ()
    ) -> list[RowT]:
        """Return the rows of `row_type` that match `where`. Intended for the query modules of this package."""
        with self._acquire_lock():
            excluded_columns = ("vector", *omitted_columns) if row_type is MemoryRow else omitted_columns
            return self.database.run_with_low_memory(
                lambda: list(self.database.iter_rows(row_type, where, *parameters, omitted_columns=excluded_columns))
            )

    # Mutations

    @contextmanager
    def transaction(self) -> Iterator[Batch]:
        """Hold the exclusive lock and yield an empty batch, which takes effect only when passed to `commit`.

        Do not run model inference inside a transaction.
        """
        with self._acquire_lock():
            yield Batch(self._meta)

    def allocate_id(self, row_type: type[Row]) -> int:
        """Return a new id for `row_type`. Ids are never reused, even after a row is deleted."""
        self._highest_ids[row_type.TABLE] += 1
        return self._highest_ids[row_type.TABLE]

    def reserve_ids(self, highest_ids: Mapping[str, int]) -> None:
        """Ensure that ids allocated later exceed `highest_ids`, which is keyed by table name."""
        self._highest_ids |= Counter({row_type.TABLE: highest_ids.get(row_type.TABLE, 0) for row_type in TABLES})

    def get_highest_ids(self) -> dict[str, int]:
        return {row_type.TABLE: self._highest_ids[row_type.TABLE] for row_type in TABLES} | {"revision": self._revision}

    def encode_batch(self, batch: Batch) -> Records:
        """Encode the rows of `batch` as records, and set the `size` of each row."""
        batch.add_rows(*self.load_vectors(batch.get_rows(MemoryRow)))
        records = defaultdict(list)
        for (row_type, _), row in batch.upserts.items():
            records[row_type].append(row.to_record())
        return records

    def compute_replaced_size(self, batch: Batch) -> int:
        """Return the total size of the stored rows that `batch` deletes or overwrites."""
        ids_by_type = {row_type: ids for row_type in TABLES if (ids := self._get_stored_ids(batch, row_type))}
        size_queries = (
            f"SELECT sum(size) FROM {row_type.TABLE} WHERE {build_in_sql('id', ids)}"
            for row_type, ids in ids_by_type.items()
        )
        return sum(self.execute(sql)[0][0] or 0 for sql in size_queries)

    def commit(self, batch: Batch, records: Records | None = None, *, above_revision: int = 0) -> None:
        """Write `batch` durably. The caller must ensure that its rows fit within the capacity."""
        if not batch:
            return
        with self._acquire_lock():
            if not self.is_writable():
                raise build_read_only_error(self.path)
            if batch.get_deleted_ids(MemoryRow):
                batch.meta.removal_count = self._meta.removal_count + 1
            if any(row.organizer_category for row in batch.get_rows(MemoryRow)):
                batch.meta.organizer_version = self._meta.organizer_version + 1
            records = records or self.encode_batch(batch)
            self._ensure_disk_space(batch)
            # If a step below fails, the in-memory state is reloaded on the next access.
            self._change_token = None
            change_token, had_wal = self.directory.renew_change_token(), bool(self.directory.get_file_sizes()[1])
            self._write_batch(batch, records, max(self._revision, above_revision) + 1)
            if not had_wal:
                self.directory.secure_wal()
            self.directory.write_commit_position(CommitPosition(self._revision, self._highest_ids[MemoryRow.TABLE]))
            self._update_caches(batch)
            self._change_token = change_token
            # The commit is durable. On a full disk, the WAL flush and any pending erasure run at a later startup.
            with suppress(DiskFullError), self._translate_errors():
                self._flush_wal_if_needed()

    def rewrite(self) -> None:
        """Rewrite the database, which removes deleted text from its files."""
        with self._acquire_lock():
            if not self.is_writable():
                raise build_read_only_error(self.path)
            if (
                self._meta.is_erasure_pending
                or self.disk_usage + capacity.estimate_compacted_size(self.used_bytes) > self.budget
            ):
                self.directory.delete_snapshot()
            self.database.rewrite()
            self._meta = replace(self._meta, is_erasure_pending=False)

    def finish_erasure(self) -> None:
        """Rewrite the files if an erasure is pending. Raises DiskFullError if the disk is still full.

        An erasing commit rewrites the files itself unless the disk is full.
        """
        if self.meta.is_erasure_pending:
            self.rewrite()

    def verify_checksums(self) -> None:
        with self._acquire_lock():
            self.database.verify_checksums()

    def _open_with_fallback(self, location: Path | StoreDirectory) -> None:
        try:
            self._open_directory(location)
        except ReadOnlyError:
            if not (self.path / DATABASE_FILENAME).exists():
                raise
            # The store needs recovery or migration, which a read-only disk prevents. Open a temporary copy.
            with self._translate_errors():
                temporary_directory = Path(
                    self._resources.enter_context(tempfile.TemporaryDirectory(prefix="edge-arm-"))
                )
                for file in self.path.iterdir():
                    shutil.copyfile(file, temporary_directory / file.name)
            self.is_copy = self._is_temporary_copy = True
            self._open_directory(temporary_directory)

    def _open_directory(self, location: Path | StoreDirectory) -> None:
        try:
            self.directory = (
                location
                if isinstance(location, StoreDirectory)
                else self._resources.enter_context(closing(StoreDirectory(location)))
            )
        except OSError as error:
            raise to_store_error(error, self.path) from error
        self.database = self._resources.enter_context(closing(Database(self.directory)))
        with self._acquire_lock():
            if not self.is_copy and isinstance(location, Path):
                with suppress(OSError):
                    self.backups.remove_temporary_files()

    def _refresh_if_stale(self) -> None:
        with self._thread_lock:
            if not self._is_locked and (self._is_closed or self._change_token != self.directory.read_change_token()):
                with self._acquire_lock():
                    pass

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        """Acquire the reentrant thread and process locks, and reload the in-memory state if it is stale."""
        with self._thread_lock:
            if self._is_closed:
                raise StoreError("This memory bank is closed. Open it again.")
            if self._is_locked:
                with self._translate_errors():
                    yield
                return
            self._is_locked = True
            try:
                with self._translate_errors(), self.directory.acquire_lock():
                    try:
                        # Comparing sizes detects a file that was truncated or deleted externally.
                        if (self._change_token, self._file_sizes) != (
                            self.directory.read_change_token(),
                            self.directory.get_file_sizes(),
                        ):
                            self._reload_state()
                        yield
                        self.database.detach()
                    except BaseException:
                        self.database.close()
                        raise
                    finally:
                        self._file_sizes = self.directory.get_file_sizes()
            finally:
                self._is_locked = False

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            self.database.close()
            self._file_sizes = (-1, -1)  # Force a reload on the next access.
            raise to_store_error(error, self.path) from error

    def _get_cached_table(self, row_type: type[RowT]) -> dict[int, RowT]:
        with self._thread_lock:
            self._refresh_if_stale()
            if row_type not in self._table_cache:
                rows = self.get_rows(row_type) if self._table_sizes[row_type.TABLE] else []
                self._table_cache[row_type] = {row.id: row for row in rows}
            return self._table_cache[row_type]

    def _get_stored_ids(self, batch: Batch, row_type: type[Row]) -> list[int]:
        """Return the ids of `row_type` that `batch` modifies, excluding ids allocated since the last commit."""
        max_committed_id = self._committed_ids[row_type.TABLE]
        return [
            id_
            for key_type, id_ in (*batch.upserts, *batch.deleted_keys)
            if key_type is row_type and id_ <= max_committed_id
        ]

    def _ensure_disk_space(self, batch: Batch) -> None:
        """Rewrite the database or delete the snapshot if `batch` needs the space.

        The snapshot may occupy the space reserved for a rewrite, because it can be deleted at that point.
        """
        written_bytes = sum(row.size for row in batch.upserts.values()) + 16 * len(batch.deleted_keys)
        if not capacity.can_append_to_wal(
            self.budget, sum(self.directory.get_file_sizes()), self.used_bytes, written_bytes
        ):
            self.rewrite()
        if batch.meta.is_erasure_pending or self.disk_usage + capacity.estimate_wal_size(written_bytes) > (
            batch.meta.budget or self.budget
        ):
            self.directory.delete_snapshot()

    def _write_batch(self, batch: Batch, records: Records, revision: int) -> None:
        table_sizes = self._table_sizes.copy()
        batch.meta.has_unembedded_memories |= any(row.vector == b"" for row in batch.get_rows(MemoryRow))
        batch.meta.has_unchecked_memories |= any(row.needs_check for row in batch.get_rows(MemoryRow))
        self.database.execute("BEGIN")
        for row_type in TABLES:
            if replaced_ids := self._get_stored_ids(batch, row_type):
                from_clause = (
                    f"FROM {row_type.TABLE} WHERE "
                    f"{build_in_sql('id', replaced_ids)}"
                )  # RETURNING would read every column.
                table_sizes[row_type.TABLE] -= self.database.execute(f"SELECT sum(size) {from_clause}")[0][0] or 0
                self.database.execute(f"DELETE {from_clause}")
            self.database.insert_records(row_type, records.get(row_type, ()), revision)
            for row in batch.get_rows(row_type):
                table_sizes[row_type.TABLE] += row.size
                self._highest_ids[row_type.TABLE] = max(self._highest_ids[row_type.TABLE], row.id)
        batch.meta.highest_ids = dict(+self._highest_ids, revision=revision)
        changes = batch.get_meta_changes()
        self.database.write_meta(changes)
        self.database.execute("COMMIT")
        self._revision, self._table_sizes, self._committed_ids = revision, table_sizes, self._highest_ids.copy()
        meta = replace(self._meta)
        meta.update_fields(changes)
        self._meta = meta

    def _update_caches(self, batch: Batch) -> None:
        if self._meta.is_erasure_pending:  # Earlier batches may contain the erased text.
            self._recent_commits.clear()
        if batch.get_meta_changes().keys() & {"erasures", "lineage"}:
            self._notify_erasure()
        self._recent_commits.append(batch)
        for row_type, rows in self._table_cache.items():
            changed_rows, deleted_ids = batch.get_rows(row_type), set(batch.get_deleted_ids(row_type))
            # Build a new dict, because another thread may be iterating over the old one.
            if changed_rows or deleted_ids:
                retained_rows = {id_: row for id_, row in rows.items() if id_ not in deleted_ids}
                self._table_cache[row_type] = retained_rows | {row.id: row for row in changed_rows}

    def _notify_erasure(self) -> None:
        for callback in filter(None, (reference() for reference in self._erasure_callbacks)):
            callback()

    def _reload_state(self) -> None:
        was_truncated = startup.recover_store(self.directory, self.database, None if self.is_copy else self.backups)
        try:
            meta = decode_record(Meta, self.database.read_meta())
        except ValueError as error:
            raise build_damaged_error(self.path, "its settings cannot be read") from error
        if was_truncated and meta.losses == self._meta.losses:
            self._progress(startup.UNFINISHED_WRITE_NOTICE, 0, 0)
        if (meta.erasure_count, meta.lineage) != (self._meta.erasure_count, self._meta.lineage):
            self._notify_erasure()
        self._meta = meta
        self._table_cache.clear()
        self._recent_commits.clear()
        self._load_counters()
        self.database.update_memory_limit()
        self._change_token = self.directory.read_change_token()
        # A purge was interrupted between its delete and its rewrite.
        if meta.is_erasure_pending and self.is_writable():
            with suppress(DiskFullError):
                self.rewrite()

    def _load_counters(self) -> None:
        recorded_ids, table_sizes = self._meta.highest_ids, Counter[str]()
        self._revision = recorded_ids.get("revision", 0)
        total_queries = [
            f"SELECT '{row_type.TABLE}', sum(size), max(id), max(revision) FROM {row_type.TABLE}" for row_type in TABLES
        ]
        for table, size, max_id, revision in self.database.execute(" UNION ALL ".join(total_queries)):
            table_sizes[table] = size or 0
            self._highest_ids[table] = max(self._highest_ids[table], max_id or 0, recorded_ids.get(table, 0))
            self._revision = max(self._revision, revision or 0)
        self._table_sizes, self._committed_ids = table_sizes, self._highest_ids.copy()

    def _flush_wal_if_needed(self) -> None:
        database_bytes, wal_bytes = self.directory.get_file_sizes()
        if not self._meta.is_erasure_pending and not capacity.is_wal_over_limit(self.budget, wal_bytes):
            return
        if self._meta.is_erasure_pending or not capacity.can_checkpoint(
            self.budget, database_bytes, wal_bytes, self.used_bytes
        ):
            self.rewrite()
            return
        if (
            capacity.estimate_checkpoint_size(database_bytes, wal_bytes) + self.directory.get_snapshot_size()
            > self.budget
        ):
            self.directory.delete_snapshot()
        # If the checkpoint fails, the next access must check for the undo file.
        self._change_token, change_token = None, self._change_token
        checkpoints.run_checkpoint(self.directory, self.database)
        self._change_token = change_token
