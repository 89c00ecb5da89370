"""Synchronize the index with the store, and maintain a snapshot so that startup does not read every row."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from edge_arm.progress import Progress, ignore_progress
from edge_arm.retrieval.index.index import LAYOUT_VERSION, Index
from edge_arm.storage import snapshot
from edge_arm.storage.batch import Batch
from edge_arm.storage.queries import memories, tables
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store
from edge_arm.text.tokens import get_word_terms

_REPLAY_BATCH_SIZE = 1000
_MIN_UNSAVED_ROWS = 200
_MIN_UNSAVED_FRACTION = 0.005
"""A snapshot is written once both this fraction of the memories and `_MIN_UNSAVED_ROWS` have changed.

Each startup replays the later changes.
"""


class _Version(NamedTuple):
    lineage: str
    """Revisions are comparable only between versions with the same lineage."""
    erasure_count: int
    revision: int


class IndexManager:
    """Owner of the index. Its lock must be acquired before the store's lock.

    To use the index inside a transaction, call `begin_transaction`.
    """

    def __init__(self, store: Store, get_width: Callable[[], int]) -> None:
        self._store, self._get_width = store, get_width
        self._lock = threading.RLock()
        self._index, self._version = Index(get_width(), {}), _Version("", 0, -1)
        self._unsaved_count = 0

    @contextmanager
    def lock_index(self, progress: Progress = ignore_progress) -> Iterator[Index]:
        """Yield the synchronized index while holding its lock."""
        with self._lock:
            if self._version != self._get_store_version():
                self._synchronize_index(progress)
            yield self._index

    @contextmanager
    def begin_transaction(self) -> Iterator[tuple[Batch, Index]]:
        """Begin a store transaction, and yield its batch with the index as of the transaction's start."""
        with self._lock, self._store.transaction() as batch, self.lock_index() as index:
            yield batch, index

    def drop_erased_text(self) -> None:
        """Synchronize the index if any process has erased data since the index was last read."""
        if self._version.erasure_count != self._store.meta.erasure_count:
            with self.lock_index():
                pass

    def get_rows(self, *ids: int) -> list[MemoryRow]:
        with self.lock_index() as index:
            return index.get_rows(ids)

    def save_if_due(self, progress: Progress = ignore_progress) -> None:
        with self.lock_index(progress) as index:
            if self._unsaved_count >= max(_MIN_UNSAVED_ROWS, _MIN_UNSAVED_FRACTION * len(index.slots)):
                with self.begin_transaction():
                    self._save_snapshot()

    def _get_store_version(self) -> _Version:
        revision, meta = self._store.revision, self._store.meta
        return _Version(
            f"{LAYOUT_VERSION} {self._get_width()} {meta.lineage} {len(meta.losses)}", meta.erasure_count, revision
        )

    def _synchronize_index(self, progress: Progress) -> None:
        if self._apply_cached_commits(self._version.erasure_count):
            return
        with self._store.transaction():
            target = self._get_store_version()
            has_new_erasure = self._version.erasure_count != target.erasure_count
            is_continuation = self._version.lineage == target.lineage and self._version.revision <= target.revision
            if (is_continuation and not has_new_erasure) or self._load_snapshot(target):
                self._replay_changes(target, progress)
            elif is_continuation:
                if not self._apply_cached_commits(target.erasure_count):
                    self._replay_changes(target, progress)
                self._save_snapshot()  # The old snapshot is still mapped and contains the erased text.
            else:
                self._rebuild_index(target, progress)
            if has_new_erasure:
                get_word_terms.cache_clear()

    def _apply_cached_commits(self, erasure_count: int) -> bool:
        """Apply the commits cached in RAM, which avoids attaching the database.

        Return False if the cache does not cover the missing revisions, or if `erasure_count` is stale.
        """
        target, commits = self._get_store_version(), self._store.get_recent_commits()
        revision_lag = target.revision - self._version.revision
        is_compatible = target[:2] == (self._version.lineage, erasure_count) and target == self._get_store_version()
        if not is_compatible or not 0 < revision_lag <= len(commits):
            return False
        with self._invalidate_during_update(target):
            for batch in commits[-revision_lag:]:
                changed_rows, deleted_ids = batch.get_rows(MemoryRow), batch.get_deleted_ids(MemoryRow)
                self._index.remove_rows(deleted_ids)
                self._index.upsert_rows(changed_rows)
                self._unsaved_count += len(changed_rows) + len(deleted_ids)
        return True

    def _replay_changes(self, target: _Version, progress: Progress) -> None:
        store, index, base_revision = self._store, self._index, self._version.revision
        if base_revision == target.revision:
            self._version = target
            return
        total_count, processed_count = memories.count_changed_since(store, base_revision), 0
        with self._invalidate_during_update(target):
            for rows in memories.iter_changed_since(store, base_revision, _REPLAY_BATCH_SIZE):
                index.upsert_rows(rows)
                processed_count += len(rows)
                if total_count > _REPLAY_BATCH_SIZE:
                    progress("Opening the memory", processed_count, total_count)
            if len(index.slots) != tables.count_rows(store, MemoryRow):
                deleted_ids = set(index.columns["id"].tolist()) - memories.select_all_ids(store) - {0}
                index.remove_rows(deleted_ids)
                processed_count += len(deleted_ids)
            self._unsaved_count += processed_count

    def _rebuild_index(self, target: _Version, progress: Progress) -> None:
        self._index, self._version = Index(self._get_width(), {}), target._replace(revision=-1)
        self._replay_changes(target, progress)

    def _load_snapshot(self, target: _Version) -> bool:
        """Load the snapshot and return True, or delete a corrupt or incompatible snapshot and return False."""
        parts = snapshot.read_snapshot(self._store)
        version = msgspec.json.decode(parts["version"], type=_Version) if parts else None
        if not parts or not version or version[:2] != target[:2] or version.revision > target.revision:
            snapshot.delete_snapshot(self._store)
            return False
        self._index, self._version, self._unsaved_count = Index(self._get_width(), parts), version, 0
        return True

    def _save_snapshot(self) -> None:
        """Replace the old snapshot, both on disk and in the memory map. Must be called in a transaction."""
        # Compact, because searches also scan free slots.
        if len(self._index.slots) < self._index.slots.size // 2:
            self._rebuild_index(self._version, ignore_progress)
        parts = self._index.to_snapshot_parts() | {"version": [memoryview(msgspec.json.encode(self._version))]}
        should_persist = len(self._index.slots) >= _MIN_UNSAVED_ROWS
        mapped_parts = snapshot.write_snapshot(self._store, parts) if should_persist else None
        snapshot_parts = mapped_parts or {name: memoryview(b"".join(chunks)) for name, chunks in parts.items()}
        self._index, self._unsaved_count = Index(self._get_width(), snapshot_parts), 0

    @contextmanager
    def _invalidate_during_update(self, target: _Version) -> Iterator[None]:
        """Mark the index as invalid during an update, so that an interruption such as Ctrl+C forces a rebuild."""
        self._version = _Version("", 0, -1)
        yield
        self._version = target
