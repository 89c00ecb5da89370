"""Store-wide statistics: disk usage, memory counts and imported sources."""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from datetime import date

from edge_arm.maintenance.eviction import sort_for_eviction
from edge_arm.records import Memory, Source, Stats, Usage
from edge_arm.relations.views import MemoryConverter, is_stale
from edge_arm.storage.backups import get_directory_size
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import memories
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store

_MAX_LISTED_MEMORIES = 10
_MAX_LISTED_CONFLICTS = 50
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_SIZE_CATEGORY_BY_TABLE = {
    "messages": "transcripts",
    "lessons": "learning",
    "events": "log",
    "sources": "log",
    "tombstones": "log",
}


def get_usage(store: Store) -> Usage:
    return Usage(store.budget, store.capacity, store.used_bytes, store.disk_usage)


def list_sources(store: Store) -> list[Source]:
    memory_counts = memories.count_by_source(store)
    return [
        Source(
            row.path,
            row.import_run,
            memory_counts.get(row.id, 0),
            is_stale(row) or not row.is_complete or row.required_bytes > 0,
        )
        for _, row in sorted(store.get_sources().items())
        if not row.is_undone
    ]


def find_stale_document_ids(store: Store) -> set[int]:
    return {source.id for source in store.get_sources().values() if source.is_document and is_stale(source)}


def compute_stats(store: Store, clock: Clock) -> Stats:
    rows, stale_source_ids, backups = (
        memories.select_rows_without_text(store),
        find_stale_document_ids(store),
        store.backups.list_backups(),
    )
    decay_context, today, converter = (
        clock.get_decay_context(),
        clock.now().date().toordinal(),
        MemoryConverter(store, clock),
    )

    def load_memories(outlines: Iterable[MemoryRow]) -> tuple[Memory, ...]:
        memory_ids = [row.id for row in outlines]
        full_rows = {row.id: row for row in store.get_rows(MemoryRow, memory_ids)}
        return tuple(converter(full_rows[memory_id]) for memory_id in memory_ids if memory_id in full_rows)

    active_rows = {row.id: row for row in rows if row.status == "active"}
    strengths = {memory_id: decay_context.compute_strength(row) for memory_id, row in active_rows.items()}
    strength_histogram = Counter(min(int(strength * 10), 9) for strength in strengths.values())
    decaying_rows = (
        row for row in active_rows.values() if row.role == "user" and not (row.trace.consolidated or row.is_protected)
    )
    fading_range = decay_context.profile.prune_below, decay_context.profile.fading_below
    fading_rows = (row for row in decaying_rows if fading_range[0] <= strengths[row.id] < fading_range[1])
    upcoming_rows = (
        row for row in active_rows.values() if row.date_range and row.date_range[0] >= today and row.kind == "fact"
    )
    conflicting_memories = load_memories(
        heapq.nlargest(_MAX_LISTED_CONFLICTS, _find_conflicting_rows(active_rows), key=lambda row: row.id)
    )
    counterparts_by_id = {
        memory.id: memory
        for memory in load_memories(
            active_rows[newer_memory.conflict]
            for newer_memory in conflicting_memories
            if newer_memory.conflict in active_rows
        )
    }
    return Stats(
        memories=len(rows),
        by_kind=dict(Counter(row.kind for row in rows)),
        by_status=dict(Counter(_get_effective_status(row, stale_source_ids) for row in rows)),
        pinned=sum(row.pinned for row in rows),
        consolidated=sum(row.trace.consolidated for row in rows),
        usage=get_usage(store),
        bytes_by_kind=_sum_bytes_by_kind(store, rows),
        strengths=tuple(strength_histogram[bin_index] for bin_index in range(10)),
        growth=_count_by_month(rows),
        next_to_go=load_memories(sort_for_eviction(decay_context, rows)[:_MAX_LISTED_MEMORIES]),
        fading=load_memories(
            heapq.nsmallest(_MAX_LISTED_MEMORIES, fading_rows, key=lambda row: (strengths[row.id], row.id))
        ),
        conflicts=tuple(
            (newer_memory, counterparts_by_id[newer_memory.conflict])
            for newer_memory in conflicting_memories
            if newer_memory.conflict in counterparts_by_id
        ),
        coming_up=load_memories(
            heapq.nsmallest(_MAX_LISTED_MEMORIES, upcoming_rows, key=lambda row: (row.date_range, row.id))
        ),
        profile=store.meta.profile,
        parameters=asdict(decay_context.profile),
        learning=store.meta.is_learning_enabled,
        backups=len(backups),
        backup_bytes=sum(backup.size for backup in backups)
        + sum(map(get_directory_size, store.backups.list_quarantined_copies())),
        backup_folder=str(store.backups.external_directory or store.backups.path),
    )


def _find_conflicting_rows(active_rows: dict[int, MemoryRow]) -> list[MemoryRow]:
    return [row for row in active_rows.values() if row.conflict in active_rows]


def _get_effective_status(row: MemoryRow, stale_source_ids: set[int]) -> str:
    return (
        "stale" if row.status == "active" and row.kind == "passage" and row.source in stale_source_ids else row.status
    )


def _sum_bytes_by_kind(store: Store, rows: list[MemoryRow]) -> dict[str, int]:
    totals = dict.fromkeys(("fact", "episode", "passage", *_SIZE_CATEGORY_BY_TABLE.values()), 0)
    for row in rows:
        totals[row.kind] += row.size
    for table, name in _SIZE_CATEGORY_BY_TABLE.items():
        totals[name] += store.table_sizes[table]
    return totals


def _count_by_month(rows: list[MemoryRow]) -> dict[str, int]:
    month_counts: Counter[str] = Counter()
    for day, count in Counter(int(row.at + row.utc_offset) // 86_400 for row in rows).items():
        month_counts[date.fromordinal(day + _EPOCH_ORDINAL).isoformat()[:7]] += count
    return dict(sorted(month_counts.items()))
