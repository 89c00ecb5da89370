"""Keep every commit within the budget by evicting the lowest-priority rows in the same transaction."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from itertools import accumulate
from typing import NamedTuple

from edge_arm.errors import BudgetError
from edge_arm.relations import deletion, entry_updates
from edge_arm.relations.deletion import DeletionCause
from edge_arm.scoring.eviction_priority import (
    MIN_VITAL_IMPORTANCE,
    TIER_ORDER,
    UPCOMING_IMPORTANCE_BONUS,
    Tier,
    compute_value_per_byte,
)
from edge_arm.scoring.strength import SECONDS_PER_DAY
from edge_arm.settings import format_size
from edge_arm.storage.batch import Batch
from edge_arm.storage.clock import Clock, DecayContext
from edge_arm.storage.queries import events, memories, tables
from edge_arm.storage.queries.tables import RowSize
from edge_arm.storage.rows import EventRow, LessonRow, MemoryRow, MessageRow, Row
from edge_arm.storage.store import Store

LOW_WATERMARK = 0.94
"""Fraction of capacity that eviction reduces usage to, so that the eviction sort runs rarely.

Imports also stop at this fraction, so that the next message causes no eviction.
"""
_MAX_RETAINED_FRACTION = 0.9
"""Maximum fraction of capacity for explicitly retained memories. The remainder is left for chat."""
_RESERVED_FRACTIONS: dict[type[Row], float] = {EventRow: 0.02, MessageRow: 0.06, LessonRow: 0.1}
"""Fraction of capacity per row type in which the newest rows outrank all unconsolidated memories."""
_MAX_RECENT_FRACTION = 0.1
"""Fraction of capacity in which the most recent statements are evicted after older facts.

Without it, a store full of facts could not retain new statements.
"""
_MAX_VITAL_FRACTION = 0.5
"""Fraction of capacity beyond which vital facts rank as ordinary facts, so that new ones can be stored."""
_MAX_IMPORTED_RECORD_FRACTION = 0.25
"""Fraction of capacity in which imported open entries and contacts are evicted after facts.

Beyond it, they are evicted after episodes but before facts.
"""
_MAX_LOGGED_EVICTIONS = 100
_EVENT_ROW_BYTES = 80


@dataclass
class EvictionVictims:
    memories: list[MemoryRow] = field(default_factory=list)
    """Memory rows loaded without their text."""
    other_rows: list[RowSize] = field(default_factory=list)
    freed_bytes: int = 0

    @property
    def message_ids(self) -> list[int]:
        return [row.id for row in self.other_rows if row.row_type is MessageRow]


class _EvictionKey(NamedTuple):
    """Sort key in the eviction queue. The lowest key is evicted first."""

    is_protected: bool
    tier_index: int
    """Index in TIER_ORDER, or len(TIER_ORDER) for an open item or an upcoming event."""
    import_rank: tuple[bool, int]
    retention_score: float
    id: int


def get_eviction_tier(row: MemoryRow) -> Tier:
    if row.status == "released" or (row.status == "superseded" and row.source):
        return Tier.RETIRED
    if row.role == "assistant" and not row.trace.consolidated:
        return Tier.REPLY
    if row.source:
        is_contact = row.kind == "passage" and bool(row.clauses) and not row.series
        return Tier.IMPORTED_RECORD if is_contact or row.table_amounts else Tier.IMPORTED
    if row.status == "superseded":
        return Tier.HISTORY
    was_upcoming = bool(row.date_range and row.date_range[0] > row.local_time.toordinal())
    if row.kind == "fact" and row.importance - UPCOMING_IMPORTANCE_BONUS * was_upcoming >= MIN_VITAL_IMPORTANCE:
        return Tier.VITAL
    if row.trace.consolidated:
        return Tier.CONSOLIDATED
    if row.organizer_category in ("amounts", "both"):
        return Tier.FACT
    return {"passage": Tier.PASSAGE, "episode": Tier.EPISODE, "fact": Tier.FACT}[row.kind]


def sort_for_eviction(
    decay_context: DecayContext, rows: list[MemoryRow], capacity: int | None = None
) -> list[MemoryRow]:
    """Return the evictable `rows` in eviction order. `capacity` defaults to their total size."""
    return [row for _, row in _rank_evictable_rows(decay_context, rows, capacity or sum(row.size for row in rows))]


def _rank_evictable_rows(
    decay_context: DecayContext, rows: list[MemoryRow], capacity: int
) -> list[tuple[_EvictionKey, MemoryRow]]:
    tiers = {row.id: get_eviction_tier(row) for row in rows}
    vital_rows = sorted((row for row in rows if tiers[row.id] == Tier.VITAL), key=lambda row: (-row.importance, row.id))
    for row in vital_rows[len(_select_ids_within_size(vital_rows, _MAX_VITAL_FRACTION * capacity)) :]:
        tiers[row.id] = Tier.CONSOLIDATED if row.trace.consolidated else Tier.FACT
    implicit_rows = [row for row in rows if not row.is_explicit and tiers[row.id] in (Tier.EPISODE, Tier.FACT)]
    recent_ids = _select_ids_within_size(
        sorted(implicit_rows, key=lambda row: -row.id), _MAX_RECENT_FRACTION * capacity
    )
    open_entry_ids = entry_updates.find_protected_ids(rows, date.fromtimestamp(decay_context.timestamp).toordinal())
    # Eviction removes an entire group, so a group with an explicitly retained memory is not evictable.
    retained_ids = {
        row.id
        for group in entry_updates.group_linked_rows(rows)
        if any(row.is_eviction_exempt for row in group)
        for row in group
    }
    open_entries = [row for row in rows if tiers[row.id] == Tier.IMPORTED and row.id in open_entry_ids]
    open_entries = [row for row in open_entries if not (row.series and row.series.is_closed)]
    contacts = [row for row in rows if tiers[row.id] == Tier.IMPORTED_RECORD and not row.table_amounts]
    tiers |= {row.id: Tier.IMPORTED_RECORD for row in open_entries}
    protected_record_ids = _select_ids_within_size([*open_entries, *contacts], _MAX_IMPORTED_RECORD_FRACTION * capacity)

    def compute_eviction_key(row: MemoryRow) -> _EvictionKey:
        tier, age_days = tiers[row.id], (decay_context.timestamp - row.at) / SECONDS_PER_DAY
        retention_score = compute_value_per_byte(
            row.importance, decay_context.compute_strength(row), age_days, row.size
        )
        if tier == Tier.IMPORTED:
            import_rank = row.trace.consolidated, ("passage", "episode", "fact").index(row.kind)
            return _EvictionKey(False, TIER_ORDER.index(tier), import_rank, retention_score, row.id)
        if tier == Tier.IMPORTED_RECORD:
            return _EvictionKey(
                row.id in protected_record_ids,
                TIER_ORDER.index(tier),
                (row.id in open_entry_ids, not row.table_amounts),
                retention_score,
                row.id,
            )
        if row.id in open_entry_ids:
            return _EvictionKey(True, len(TIER_ORDER), (False, 0), retention_score, row.id)
        is_protected = tier in (Tier.CONSOLIDATED, Tier.VITAL) or row.id in recent_ids
        return _EvictionKey(is_protected, TIER_ORDER.index(tier), (False, 0), retention_score, row.id)

    evictable_rows = (row for row in rows if not row.is_eviction_exempt and row.id not in retained_ids)
    return sorted(((compute_eviction_key(row), row) for row in evictable_rows), key=lambda pair: pair[0])


def get_available_import_bytes(store: Store) -> int:
    """Return the number of bytes that an import may still add."""
    return int(LOW_WATERMARK * store.capacity) - store.used_bytes


def commit_within_budget(
    store: Store, clock: Clock, batch: Batch, *, import_limit: float | None = None
) -> EvictionVictims:
    """Commit `batch`, evicting rows if needed, and return the victims. Call inside its transaction.

    An import may fill the store up to the fraction `import_limit` of its capacity, and evicts only log rows and
    replies.
    """
    if not batch:
        return EvictionVictims()
    clock.record_write(batch)
    records, capacity, is_import = store.encode_batch(batch), store.capacity, import_limit is not None
    limit_bytes = int(capacity * (import_limit or 1))
    required_bytes = store.used_bytes + sum(row.size for row in batch.upserts.values())
    if required_bytes > _MAX_RETAINED_FRACTION * capacity:
        required_bytes -= store.compute_replaced_size(batch)
        if not is_import:
            _check_retained_size(store, batch)
    if required_bytes <= limit_bytes or (is_import and required_bytes <= store.used_bytes):
        store.commit(batch, records)
        return EvictionVictims()
    queue = (
        _iter_import_eviction_queue(store, clock.get_decay_context(), batch)
        if is_import
        else iter_eviction_queue(store, clock.get_decay_context(), batch)
    )
    victims = select_victims(queue, batch, required_bytes - int(capacity * LOW_WATERMARK))
    if required_bytes - victims.freed_bytes > limit_bytes:
        raise BudgetError(
            f"This does not fit in the budget of {format_size(store.budget)}, so nothing was saved. "
            "Raise it with `edge-arm config budget SIZE`, or release or forget something."
        )
    available_log_bytes = min(capacity // 100, limit_bytes - required_bytes + victims.freed_bytes)
    evict_victims(store, clock, batch, victims, min(_MAX_LOGGED_EVICTIONS, available_log_bytes // _EVENT_ROW_BYTES))
    store.commit(batch)
    return victims


def select_victims(
    queue: Iterable[MemoryRow | RowSize], batch: Batch, bytes_to_free: int, *, is_preemptive: bool = False
) -> EvictionVictims:
    """Select rows from `queue` totaling `bytes_to_free`. With `is_preemptive`, never select an active fact."""
    victims = EvictionVictims()
    for row in queue:
        if victims.freed_bytes >= bytes_to_free or (
            is_preemptive and isinstance(row, MemoryRow) and _is_exempt_from_preemptive_eviction(row)
        ):
            break
        if isinstance(row, MemoryRow) and (MemoryRow, row.id) not in batch.deleted_keys:
            victims.memories.append(row)
            victims.freed_bytes += row.size
        elif isinstance(row, RowSize) and (row.row_type, row.id) not in batch.deleted_keys:
            victims.other_rows.append(row)
            victims.freed_bytes += row.size
    return victims


def evict_victims(
    store: Store,
    clock: Clock,
    batch: Batch,
    victims: EvictionVictims,
    max_logged_count: int = _MAX_LOGGED_EVICTIONS,
    cause: DeletionCause = DeletionCause.EVICTED,
) -> None:
    """Delete `victims` in `batch` and log the `max_logged_count` highest-priority memories among them.

    Logging all victims would consume the freed space.
    """
    deletion.delete_memories(store, batch, cause, [row.id for row in victims.memories], victims.message_ids)
    for other_row in victims.other_rows:
        batch.delete_rows(other_row.row_type, other_row.id)
    for row in victims.memories[::-1][:max_logged_count]:
        events.log_event(
            store, batch, clock.now(), row.id, cause.name.lower(), int(get_eviction_tier(row)), row.importance
        )


def iter_eviction_queue(
    store: Store, decay_context: DecayContext, batch: Batch, capacity: int | None = None
) -> Iterator[MemoryRow | RowSize]:
    """Yield all evictable rows in eviction order. Re-importable rows precede the user's own statements."""
    capacity = capacity or store.capacity
    old_events, recent_events = _split_at_reserve(store, EventRow, capacity)
    yield from old_events
    yield from tables.select_imported_message_sizes(store)
    old_lessons, recent_lessons = _split_at_reserve(store, LessonRow, capacity)
    yield from old_lessons
    old_messages, recent_messages = _split_at_reserve(store, MessageRow, capacity)
    reserved_rows = [*recent_events, *recent_messages, *recent_lessons]
    for eviction_key, row in _rank_evictable_rows(
        decay_context, _exclude_batch_rows(memories.select_rows_without_text(store), batch), capacity
    ):
        if eviction_key.tier_index > TIER_ORDER.index(Tier.IMPORTED):
            yield from old_messages
            old_messages = []
        if eviction_key.tier_index >= TIER_ORDER.index(Tier.CONSOLIDATED):
            yield from reserved_rows
            reserved_rows = []
        yield row
    yield from (*old_messages, *reserved_rows)


def _iter_import_eviction_queue(
    store: Store, decay_context: DecayContext, batch: Batch
) -> Iterator[MemoryRow | RowSize]:
    yield from _split_at_reserve(store, EventRow, store.capacity)[0]
    replies = _exclude_batch_rows(memories.select_replies_without_text(store), batch)
    replies = [row for row in replies if get_eviction_tier(row) == Tier.REPLY and not row.source]
    yield from sort_for_eviction(decay_context, replies, store.capacity)


def _exclude_batch_rows(rows: list[MemoryRow], batch: Batch) -> list[MemoryRow]:
    return [row for row in rows if (MemoryRow, row.id) not in batch.upserts]


def _is_exempt_from_preemptive_eviction(row: MemoryRow) -> bool:
    is_durable = row.kind == "fact" or row.trace.consolidated or get_eviction_tier(row) == Tier.IMPORTED_RECORD
    return row.status == "active" and (is_durable or bool(row.organizer_category))


def _select_ids_within_size(rows: list[MemoryRow], limit_bytes: float) -> set[int]:
    """Return the ids of the longest prefix of `rows` that fits in `limit_bytes`."""
    return {
        row.id
        for row, cumulative_bytes in zip(rows, accumulate(row.size for row in rows), strict=True)
        if cumulative_bytes <= limit_bytes
    }


def _split_at_reserve(store: Store, row_type: type[Row], capacity: int) -> tuple[list[RowSize], list[RowSize]]:
    """Return the `row_type` rows outside and inside the reserved fraction, each list oldest first."""
    rows = tables.select_sizes_newest_first(store, row_type)
    reserved_count = sum(
        cumulative_bytes <= _RESERVED_FRACTIONS[row_type] * capacity
        for cumulative_bytes in accumulate(row.size for row in rows)
    )
    return rows[reserved_count:][::-1], rows[:reserved_count][::-1]


def _check_retained_size(store: Store, batch: Batch) -> None:
    """Raise BudgetError if explicitly retained memories would exceed `_MAX_RETAINED_FRACTION`.

    Corrections are exempt, because they replace their previous version.
    """
    retained_sizes = {row.id: row.size for row in batch.get_rows(MemoryRow) if row.is_eviction_exempt}
    if not retained_sizes or any(row.status != "active" for row in batch.get_rows(MemoryRow)):
        return
    if retained_sizes.keys() <= {row.id for row in store.get_rows(MemoryRow, retained_sizes) if row.is_eviction_exempt}:
        return
    if (
        sum((retained_sizes | memories.select_eviction_exempt_sizes(store)).values())
        > _MAX_RETAINED_FRACTION * store.capacity
    ):
        raise BudgetError(
            f"What you told me to keep fills the budget of {format_size(store.budget)}, so nothing was saved. "
            "Raise it with `edge-arm config budget SIZE`, or release or forget something."
        )
