"""List memories of any status, filtered and sorted."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from math import inf
from pathlib import Path
from typing import Any, get_args

import numpy as np

from edge_arm.errors import InputError
from edge_arm.records import Memory, MemoryKind, MemoryStatus
from edge_arm.relations.views import MemoryConverter
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.scoring.gam_rag import Vector
from edge_arm.scoring.strength import SECONDS_PER_DAY
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import browse as browse_queries
from edge_arm.storage.queries import memories
from edge_arm.storage.store import Store
from edge_arm.text.tokens import normalize_text
from edge_arm.validation import replace_surrogates

_SORT_ORDERS = ("newest", "oldest", "strongest", "weakest", "important")
_MIN_SIMILARITY, _MIN_RELATIVE_SIMILARITY, _MAX_SIMILAR_RESULTS = 0.24, 0.45, 60


def list_memories(
    store: Store,
    index_manager: IndexManager,
    clock: Clock,
    query: str | None,
    order: str,
    source: str | Path | None,
    field_filters: dict[str, Any],
    period: tuple[datetime | None, datetime | None] = (None, None),
    query_vector: Vector | None = None,
) -> Iterator[Memory]:
    """Select the matching ids eagerly and return a lazy iterator of their Memory records.

    A memory erased during iteration is omitted. Memories similar to `query_vector` follow the text matches, in
    descending similarity.
    """
    field_filters = {name: value for name, value in field_filters.items() if value is not None}
    status = field_filters.get("status")
    _validate_choice("order", order, _SORT_ORDERS)
    _validate_choice("kind", field_filters.get("kind", "fact"), get_args(MemoryKind))
    _validate_choice("status", status or "active", get_args(MemoryStatus))
    # Staleness depends on the source file, so a stale memory is stored as active.
    if status == "stale":
        field_filters["status"] = "active"
    field_filters = {
        name: replace_surrogates(value) if isinstance(value, str) else value for name, value in field_filters.items()
    }
    query_words, source_ids = normalize_text(replace_surrogates(query or "")).split(), _find_source_ids(store, source)
    if order in ("strongest", "weakest"):
        decay_context, sign = clock.get_decay_context(), -1 if order == "strongest" else 1
        rows = browse_queries.select_rows_without_text(store, field_filters, query_words, source_ids)
        memory_ids = [
            row.id for row in sorted(rows, key=lambda row: (sign * decay_context.compute_strength(row), row.id))
        ]
    else:
        memory_ids = browse_queries.select_ids(store, field_filters, query_words, source_ids, order)
    if query_vector is not None and (similar_ids := _find_similar_ids(index_manager, query_vector)):
        allowed_ids = (
            set(browse_queries.select_ids(store, field_filters, [], source_ids, "oldest"))
            if field_filters or source_ids is not None
            else set(similar_ids)
        )
        memory_ids = list(
            dict.fromkeys([*memory_ids, *(memory_id for memory_id in similar_ids if memory_id in allowed_ids)])
        )
    start_time, end_time = (
        boundary_time.timestamp() if boundary_time else default_bound
        for boundary_time, default_bound in zip(period, (-inf, inf), strict=True)
    )
    converter = MemoryConverter(store, clock)
    candidate_rows = (
        row
        for memory_id in _prefilter_by_day(index_manager, memory_ids, start_time, end_time)
        for row in index_manager.get_rows(memory_id)
    )
    matches = (converter(row) for row in candidate_rows if start_time <= row.at < end_time)
    return (memory for memory in matches if status in (None, memory.status))


def list_replacements(
    store: Store, index_manager: IndexManager, clock: Clock, limit: int
) -> list[tuple[Memory, Memory]]:
    converter = MemoryConverter(store, clock)
    pairs = (
        (old_row, new_row)
        for old_row in memories.select_recently_superseded(store, limit)
        for new_row in index_manager.get_rows(old_row.replaced_by or 0)
    )
    return [(converter(old_row), converter(new_row)) for old_row, new_row in pairs if old_row.status == "superseded"]


def _find_similar_ids(index_manager: IndexManager, query_vector: Vector) -> list[int]:
    with index_manager.lock_index() as index:
        similarities = index.vectors.compute_similarities(query_vector)
        slots = np.flatnonzero(
            similarities > max(_MIN_SIMILARITY, similarities.max(initial=0) * _MIN_RELATIVE_SIMILARITY)
        )
        return index.get_ids(slots[np.argsort(-similarities[slots], kind="stable")[:_MAX_SIMILAR_RESULTS]])


def _prefilter_by_day(
    index_manager: IndexManager, memory_ids: list[int], start_time: float, end_time: float
) -> list[int]:
    """Filter `memory_ids` approximately by the index's day column, to avoid loading out-of-range rows."""
    if (start_time, end_time) == (-inf, inf):
        return memory_ids
    with index_manager.lock_index() as index:
        day_timestamps = (index.columns["day"].astype(np.int64) - date(1970, 1, 1).toordinal()) * SECONDS_PER_DAY
        ids_in_range = set(
            index.get_ids(
                np.flatnonzero(
                    (day_timestamps > start_time - 2 * SECONDS_PER_DAY) & (day_timestamps < end_time + SECONDS_PER_DAY)
                )
            )
        )
    return [memory_id for memory_id in memory_ids if memory_id in ids_in_range]


def _find_source_ids(store: Store, source: str | Path | None) -> set[int] | None:
    if source is None:
        return None
    return {row.id for row in store.get_sources().values() if str(source) in row.path} if source else {0}


def _validate_choice(parameter_name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"There is no {parameter_name} called {value!r}. Choose from: {', '.join(choices)}.")
