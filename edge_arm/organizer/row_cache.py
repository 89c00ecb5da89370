"""Cache the memory rows of organizer categories in RAM.

The rows accumulate over years, so a refresh reads only the changed rows.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from edge_arm.storage.queries import memories
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store


class _CacheState(NamedTuple):
    removal_key: object
    """A key that changes whenever a memory may have been removed."""
    organizer_version: int
    revision: int
    rows: list[MemoryRow]


class RowCache:
    def __init__(self, store: Store, *categories: str, for_reminders: bool = False) -> None:
        self._store = store
        self._query_rows = partial(
            memories.select_by_organizer_category, store, *categories, for_reminders=for_reminders
        )
        self._cache_state = _CacheState(None, 0, 0, [])
        store.add_erasure_callback(self.clear_cache)

    def get_rows(self) -> list[MemoryRow]:
        """Return the rows, oldest first. A row keeps its object identity unless more than its strength changed."""
        meta = self._store.meta
        if (self._get_removal_key(), meta.organizer_version) != self._cache_state[:2]:
            with self._store.transaction():
                can_update_incrementally = self._get_removal_key() == self._cache_state.removal_key
                rows = self._merge_changed_rows() if can_update_incrementally else self._query_rows()
                self._cache_state = _CacheState(
                    self._get_removal_key(), self._store.meta.organizer_version, self._store.revision, rows
                )
        return self._cache_state.rows

    def clear_cache(self) -> None:
        self._cache_state = _CacheState(None, 0, 0, [])

    def _get_removal_key(self) -> object:
        meta = self._store.meta
        return meta.lineage, meta.removal_count

    def _merge_changed_rows(self) -> list[MemoryRow]:
        rows_by_id = {row.id: row for row in self._cache_state.rows}
        previous_rows = {
            id_: rows_by_id.pop(id_, None)
            for id_ in memories.select_ids_changed_since(self._store, self._cache_state.revision)
        }
        for row in self._query_rows(after_revision=self._cache_state.revision):
            previous_row = previous_rows.get(row.id)
            rows_by_id[row.id] = (
                previous_row
                if previous_row and replace(row, trace=previous_row.trace, size=previous_row.size) == previous_row
                else row
            )
        return [rows_by_id[id_] for id_ in sorted(rows_by_id)]
