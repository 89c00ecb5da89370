"""Change the settings that are saved with a store."""

from edge_arm.errors import BudgetError, InputError
from edge_arm.maintenance import eviction, expiry
from edge_arm.maintenance.eviction import EvictionVictims
from edge_arm.records import UpkeepReport
from edge_arm.scoring.strength import PROFILES
from edge_arm.settings import format_size
from edge_arm.storage import capacity as storage_capacity
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import memories
from edge_arm.storage.store import Store


def set_budget(store: Store, clock: Clock, budget: int, *, dry_run: bool = False) -> UpkeepReport:
    """Evict rows to fit `budget`, then save it, so that the store never exceeds its saved budget."""
    if budget < storage_capacity.MIN_BUDGET_BYTES:
        raise InputError(
            f"A budget of {format_size(budget)} is too small. "
            f"The least is {format_size(storage_capacity.MIN_BUDGET_BYTES)}."
        )
    capacity, victims = storage_capacity.compute_capacity(budget), EvictionVictims()
    with store.transaction() as batch:
        if store.used_bytes > capacity:
            eviction_queue = eviction.iter_eviction_queue(store, clock.get_decay_context(), batch, capacity)
            victims = eviction.select_victims(
                eviction_queue, batch, store.used_bytes - int(eviction.LOW_WATERMARK * capacity)
            )
        if store.used_bytes - victims.freed_bytes > capacity:
            raise BudgetError(
                f"What you told me to keep does not fit in {format_size(budget)}, so the budget was not changed. "
                "Release or forget some of it, or choose a larger one."
            )
        if not dry_run and budget != store.meta.budget:
            eviction.evict_victims(
                store, clock, batch, victims, min(20, (capacity - store.used_bytes + victims.freed_bytes) // 100)
            )
            store.commit(batch)
            _save_budget(store, budget)
    evicted_ids = tuple(row.id for row in victims.memories)
    return UpkeepReport(evicted=evicted_ids, messages_dropped=len(victims.message_ids), bytes_freed=victims.freed_bytes)


def set_decay_settings(
    store: Store,
    clock: Clock,
    profile: str | None,
    parameters: dict[str, float] | None,
    is_learning_enabled: bool | None,
    *,
    dry_run: bool = False,
) -> None:
    """Save the decay `profile`, its `parameters` and the learning flag. `dry_run` only validates them.

    Changing the profile discards the parameter overrides of the previous profile.
    """
    if profile is not None and profile not in PROFILES:
        raise InputError(f"There is no profile called {profile!r}. Choose from: {', '.join(PROFILES)}.")
    with store.transaction() as batch:
        meta = batch.meta
        if profile not in (None, meta.profile):
            meta.parameters = {}
        meta.profile, meta.parameters = profile or meta.profile, meta.parameters | (parameters or {})
        meta.is_learning_enabled = (
            meta.is_learning_enabled if is_learning_enabled is None else bool(is_learning_enabled)
        )
        decay_profile = meta.decay_profile
        if dry_run:
            return
        if decay_profile.expires and not store.meta.decay_profile.expires:
            # Memories that faded before expiry was enabled need confirmation to expire, as after a long gap.
            earliest_trace_time = min(
                (row.trace.at for row in memories.select_rows_without_text(store)), default=clock.get_trace_timestamp()
            )
            meta.expired_at = (
                0
                if expiry.find_faded_rows(store, clock.get_decay_context()._replace(profile=decay_profile))
                else earliest_trace_time
            )
        store.commit(batch)


def _save_budget(store: Store, budget: int) -> None:
    if budget < store.budget:
        store.rewrite()
    with store.transaction() as batch:
        batch.meta.budget = budget
        store.commit(batch)
