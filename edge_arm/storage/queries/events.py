"""The per-memory event log. It contains ids and numbers, never user text."""

from collections.abc import Collection
from datetime import datetime

from edge_arm.storage.batch import Batch
from edge_arm.storage.database import build_in_sql
from edge_arm.storage.rows import EventRow
from edge_arm.storage.store import Store


def log_event(store: Store, batch: Batch, event_time: datetime, memory_id: int, kind: str, *numbers: float) -> None:
    batch.add_rows(
        EventRow(
            id=store.allocate_id(EventRow), memory=memory_id, kind=kind, at=int(event_time.timestamp()), numbers=numbers
        )
    )


def select_by_memories(store: Store, memory_ids: Collection[int]) -> list[EventRow]:
    """Return the events of `memory_ids`, oldest first."""
    valid_ids = [id_ for id_ in memory_ids if 0 < id_ < 2**62]
    return store.select_rows(EventRow, f"WHERE {build_in_sql('memory', valid_ids)} ORDER BY id") if valid_ids else []
