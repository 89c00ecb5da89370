"""Daily maintenance: promote used memories, evict preemptively, apply expiry and back up."""

from dataclasses import replace

from edge_arm.maintenance import eviction, expiry
from edge_arm.maintenance.eviction import EvictionVictims
from edge_arm.records import UpkeepReport
from edge_arm.relations.deletion import DeletionCause
from edge_arm.scoring import strength
from edge_arm.storage import backup_operations
from edge_arm.storage.batch import Batch
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import events, memories
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store

_EVICTION_THRESHOLD_FRACTION = 0.985


def consolidate_store(
    store: Store, clock: Clock, *, dry_run: bool = False, confirm: bool = False, should_evict: bool = True
) -> UpkeepReport:
    """Run the daily maintenance tasks, writing nothing if none is due.

    Eviction scores every memory, so pass `should_evict=False` when latency matters.
    """
    if confirm and not dry_run and not clock.is_trusted():
        with store.transaction() as batch:
            clock.accept_system_time(batch)
            store.commit(batch)
    with store.transaction() as batch:
        expiry_plan = expiry.plan_expiry(store, clock.get_decay_context(), confirm=confirm)
        eviction.evict_victims(store, clock, batch, expiry_plan.victims, cause=DeletionCause.EXPIRED)
        eviction_victims = (
            _evict_preemptively(store, clock, batch, store.used_bytes - expiry_plan.victims.freed_bytes)
            if should_evict
            else EvictionVictims()
        )
        promoted_rows = [row for row in _select_promotions(store, clock) if batch.get_latest_version(row)]
        if not dry_run:
            _promote_rows(store, clock, batch, promoted_rows)
            batch.meta.expired_at = expiry_plan.expired_at
            expiry.expire_in_backups(store, expiry_plan.victims)
            eviction.commit_within_budget(store, clock, batch)
            store.finish_erasure()
    return UpkeepReport(
        promoted=_get_row_ids(promoted_rows),
        evicted=_get_row_ids(eviction_victims.memories),
        expired=_get_row_ids(expiry_plan.victims.memories),
        held=_get_row_ids(expiry_plan.deferred_rows),
        messages_dropped=len(eviction_victims.message_ids) + len(expiry_plan.victims.message_ids),
        bytes_freed=eviction_victims.freed_bytes + expiry_plan.victims.freed_bytes,
        backup=None if dry_run else backup_operations.create_backup_if_due(store, clock.read_system_time().date()),
    )


def _evict_preemptively(store: Store, clock: Clock, batch: Batch, used_bytes: int) -> EvictionVictims:
    if used_bytes <= _EVICTION_THRESHOLD_FRACTION * store.capacity:
        return EvictionVictims()
    eviction_queue, bytes_to_free = (
        eviction.iter_eviction_queue(store, clock.get_decay_context(), batch),
        used_bytes - int(eviction.LOW_WATERMARK * store.capacity),
    )
    victims = eviction.select_victims(eviction_queue, batch, bytes_to_free, is_preemptive=True)
    eviction.evict_victims(store, clock, batch, victims, len(victims.memories) // 2)
    return victims


def _select_promotions(store: Store, clock: Clock) -> list[MemoryRow]:
    profile = store.meta.decay_profile
    used_rows = memories.select_consolidation_candidates(store, int(profile.consolidate_days))
    eligible_rows = [
        row for row in used_rows if row.status == "active" and strength.should_consolidate(row.trace, profile)
    ]
    eligible_rows.sort(key=lambda row: (-row.trace.days, row.id))
    return eligible_rows[: max(int(profile.promotions_per_day) - _count_promotions_today(store, clock), 0)]


def _count_promotions_today(store: Store, clock: Clock) -> int:
    day, count = store.meta.daily_promotions
    return count if day == clock.now().date().toordinal() else 0


def _promote_rows(store: Store, clock: Clock, batch: Batch, rows: list[MemoryRow]) -> None:
    for row in filter(None, map(batch.get_latest_version, rows)):
        trace = strength.consolidate_trace(row.trace, store.meta.decay_profile)
        batch.add_rows(replace(row, trace=trace))
        events.log_event(store, batch, clock.now(), row.id, "promoted", trace.days, trace.spaced)
    if rows:
        batch.meta.daily_promotions = (
            clock.now().date().toordinal(),
            _count_promotions_today(store, clock) + len(rows),
        )


def _get_row_ids(rows: list[MemoryRow]) -> tuple[int, ...]:
    return tuple(row.id for row in rows)
