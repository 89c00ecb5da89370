"""Named queries that apply to several tables."""

from typing import NamedTuple

from edge_arm.storage.rows import EventRow, LessonRow, MessageRow, Row, RowT
from edge_arm.storage.store import Store

_NEWEST_FIRST_CLAUSES: dict[type[Row], str] = {
    EventRow: "ORDER BY id DESC",
    MessageRow: "WHERE source IS NULL ORDER BY id DESC",
    LessonRow: "ORDER BY details->>'trusted' IS NULL DESC, id DESC",
}


class RowSize(NamedTuple):
    row_type: type[Row]
    id: int
    size: int


def count_rows(store: Store, row_type: type[Row], *, after_id: int = 0) -> int:
    return int(store.execute(f"SELECT count(*) FROM {row_type.TABLE} WHERE id > ?", after_id)[0][0])


def select_page(store: Store, row_type: type[RowT], after_id: int, limit: int) -> list[RowT]:
    return store.select_rows(row_type, f"WHERE id > ? ORDER BY id LIMIT {limit:d}", after_id)


def select_sizes_newest_first(store: Store, row_type: type[Row]) -> list[RowSize]:
    """Return the row sizes of the events, non-imported messages or lessons, newest first.

    Lessons from explicit user feedback sort before all other lessons.
    """
    return [
        RowSize(row_type, *record)
        for record in store.execute(f"SELECT id, size FROM {row_type.TABLE} {_NEWEST_FIRST_CLAUSES[row_type]}")
    ]


def select_imported_message_sizes(store: Store) -> list[RowSize]:
    """Return the row sizes of the imported messages, oldest first."""
    records = store.execute("SELECT id, size FROM messages WHERE source IS NOT NULL ORDER BY id")
    return [RowSize(MessageRow, *record) for record in records]
