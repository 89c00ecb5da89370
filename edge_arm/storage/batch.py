"""A set of row and metadata changes that is committed atomically."""

from copy import copy
from typing import Any, cast

from edge_arm.storage.metadata import Meta
from edge_arm.storage.rows import Row, RowT


class Batch:
    """Pending changes to a store, created by `Store.transaction`."""

    def __init__(self, meta: Meta) -> None:
        self.upserts: dict[tuple[type[Row], int], Row] = {}
        self.deleted_keys: set[tuple[type[Row], int]] = set()
        self.meta = copy(meta)
        """A copy of the store's metadata. Changes to its fields are committed with the batch."""
        self._original_meta = meta

    def add_rows(self, *rows: Row) -> None:
        self.upserts.update(((type(row), row.id), row) for row in rows)

    def delete_rows(self, row_type: type[Row], *ids: int) -> None:
        for id_ in ids:
            self.upserts.pop((row_type, id_), None)
            self.deleted_keys.add((row_type, id_))

    def get_rows(self, row_type: type[RowT]) -> list[RowT]:
        return [row for row in self.upserts.values() if isinstance(row, row_type)]

    def get_deleted_ids(self, row_type: type[Row]) -> list[int]:
        return [id_ for key_type, id_ in self.deleted_keys if key_type is row_type]

    def get_latest_version(self, row: RowT) -> RowT | None:
        """Return `row` with this batch's changes applied, or None if the batch deletes it."""
        key = (type(row), row.id)
        if key in self.upserts:
            return cast(RowT, self.upserts[key])
        return None if key in self.deleted_keys else row

    def get_meta_changes(self) -> dict[str, Any]:
        return self.meta.encode_changes(self._original_meta)

    def __bool__(self) -> bool:
        return bool(self.upserts or self.deleted_keys or self.get_meta_changes())
