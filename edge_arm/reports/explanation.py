"""Explain why a memory is retained, consolidated, fading or deleted, with the underlying values."""

from datetime import tzinfo

import numpy as np

from edge_arm.feedback.lessons import to_lessons
from edge_arm.maintenance.eviction import get_eviction_tier
from edge_arm.records import Explanation, Memory
from edge_arm.relations import history
from edge_arm.relations.views import MemoryConverter
from edge_arm.scoring import strength
from edge_arm.scoring.eviction_priority import Tier
from edge_arm.scoring.strength import SECONDS_PER_DAY, DecayProfile, Trace
from edge_arm.settings import format_size
from edge_arm.storage.clock import Clock, DecayContext
from edge_arm.storage.queries import events, messages
from edge_arm.storage.rows import EventRow, MemoryRow, to_datetime
from edge_arm.storage.store import Store

_FORECAST_DAYS = 30
_CURVE_POINT_COUNT = 60
_TIER_DESCRIPTIONS = {
    Tier.RETIRED: "it is out of recall, so it is among the first to go",
    Tier.REPLY: "the assistant's words go before anything of yours",
    Tier.IMPORTED: "what was imported can be read again, so it goes before anything you said",
    Tier.HISTORY: "what was replaced goes after the imports, and before anything current",
    Tier.PASSAGE: "what you pasted goes before what you said",
    Tier.EPISODE: "passing remarks, all but the latest, go before any fact",
    Tier.IMPORTED_RECORD: "imported contacts, transactions and coming events outlast passing remarks",
    Tier.FACT: "facts go only after the passages and all but the latest remarks",
    Tier.CONSOLIDATED: "what you keep using is among the very last to go",
    Tier.VITAL: "facts about health, identity and codes outlast even what you keep using",
}


def explain_memory(store: Store, clock: Clock, memory_id: int) -> Explanation:
    with store.transaction():
        event_rows, rows = events.select_by_memories(store, [memory_id]), store.get_rows(MemoryRow, [memory_id])
        if not rows:
            return _explain_missing_memory(store, clock.now().tzinfo, memory_id, event_rows)
        row, converter, decay_context, now = (
            rows[0],
            MemoryConverter(store, clock),
            clock.get_decay_context(),
            clock.now(),
        )
        memory, use_events = converter(row), [event for event in event_rows if event.kind == "used"]
        versions = history.find_all_versions(store, row)
        return Explanation(
            memory_id,
            _get_memory_state(decay_context.profile, memory),
            (
                *_describe_origin_and_status(store, row, memory, event_rows),
                *_describe_strength(decay_context, row),
                _describe_eviction_risk(store, row),
            ),
            memory,
            tuple(
                message.to_message() for message in messages.select_with_adjacent(store, row.message, row.conversation)
            ),
            tuple(map(converter, versions)) if len(versions) > 1 else (),
            tuple(to_datetime(event.at).astimezone(now.tzinfo) for event in use_events),
            tuple(
                (to_datetime(timestamp).astimezone(now.tzinfo), value)
                for timestamp, value in _compute_strength_curve(decay_context, row, use_events)
            ),
            tuple(
                to_lessons(
                    store, now, (lesson for lesson in store.get_lessons().values() if lesson.memory == memory_id)
                )
            ),
        )


def _explain_missing_memory(
    store: Store, time_zone: tzinfo | None, memory_id: int, event_rows: list[EventRow]
) -> Explanation:
    deletion_event = next(
        (event for event in reversed(event_rows) if event.kind in ("purged", "evicted", "expired")), None
    )
    if not deletion_event:
        if 0 < memory_id <= store.get_highest_ids().get(MemoryRow.TABLE, 0):
            return Explanation(memory_id, "gone", (f"Memory {memory_id} is gone, and the log no longer says why.",))
        return Explanation(memory_id, "unknown", (f"There has never been a memory {memory_id}.",))
    cause_text = {
        "purged": "at your command. Nothing of it is kept",
        "expired": "because it had faded, and the profile lets faded memories expire",
        "evicted": "to stay within the budget",
    }[deletion_event.kind]
    reasons = [
        (
            f"Memory {memory_id} was {deletion_event.kind} on "
            f"{to_datetime(deletion_event.at).astimezone(time_zone):%-d %b %Y} {cause_text}."
        )
    ]
    if deletion_event.kind == "evicted":
        reasons.append(
            f"Its importance was {deletion_event.numbers[1]:.2f}, "
            f"and {_TIER_DESCRIPTIONS[Tier(int(deletion_event.numbers[0]))]}."
        )
    return Explanation(memory_id, deletion_event.kind, tuple(reasons))


def _get_memory_state(profile: DecayProfile, memory: Memory) -> str:
    if memory.status != "active":
        return memory.status
    states = {
        "pinned": memory.pinned,
        "standing": memory.standing,
        "consolidated": memory.consolidated,
        "faded": memory.strength < profile.prune_below,
        "fading": memory.strength < profile.fading_below,
    }
    return next((state for state, is_applicable in states.items() if is_applicable), "kept")


def _describe_origin_and_status(store: Store, row: MemoryRow, memory: Memory, event_rows: list[EventRow]) -> list[str]:
    origin_text = "Told on purpose" if row.is_explicit else "Imported" if row.source else "Said in passing"
    mention_count_text = f", {row.mention_count} times in all" if row.mention_count > 1 else ""
    kind_label = {"fact": "fact", "episode": "passing remark", "passage": "passage"}[row.kind]
    reasons = [
        (
            f"{origin_text}, dated {row.local_time:%-d %b %Y}{mention_count_text}. "
            f"It is a {kind_label} of importance {row.importance:.2f}."
        )
    ]
    if memory.status == "superseded":
        probability = next((event.numbers[1] for event in reversed(event_rows) if event.kind == "superseded"), 1)
        successor_text = f" by memory {row.replaced_by}" if row.replaced_by else ""
        probability_text = f", judged with odds of {probability:.2f}" if probability < 1 else ""
        reasons.append(f"It was replaced{successor_text}{probability_text}. Restoring it undoes that.")
    if memory.status == "released":
        reasons.append("You set it aside, so it is not recalled until you restore it.")
    if memory.status == "stale":
        reasons.append("Its file has changed or gone since it was read. `edge-arm sync` reads it again.")
    if any(conflicting_row.status == "active" for conflicting_row in store.get_rows(MemoryRow, [row.conflict or 0])):
        reasons.append(f"It may contradict memory {row.conflict}; both are kept until you settle it.")
    return reasons


def _describe_strength(decay_context: DecayContext, row: MemoryRow) -> list[str]:
    trace, profile = row.trace, decay_context.profile
    if row.is_protected:
        return [f"It is {'pinned' if row.pinned else 'a standing instruction'}, so its strength stays at 1.00."]
    idle_days = max(decay_context.timestamp - trace.at, 0) / SECONDS_PER_DAY
    reasons = [
        f"Its strength is {decay_context.compute_strength(row):.2f}, from {trace.strength:.2f} when last "
        f"{'used' if trace.uses else 'stored'}, {idle_days:.0f} days ago, "
        f"with a stability of {trace.stability:.0f} days."
    ]
    if trace.consolidated:
        reasons.append(f"It is lasting, for it was used on {trace.days} days, {trace.spaced} of them well spaced.")
    elif strength.is_remembered(trace, profile):
        reasons.append(
            f"With {trace.uses} uses it is remembered. It has been used on {trace.days} days; more than "
            f"{profile.consolidate_days:g} days of use make it lasting."
        )
    else:
        reasons.append(
            f"It has {trace.uses} of the {profile.threshold:g} uses that make it remembered; until then it also loses "
            f"{1 - profile.alpha:.0%} for each day of use past the first {profile.grace:g}."
        )
    return reasons


def _describe_eviction_risk(store: Store, row: MemoryRow) -> str:
    profile = store.meta.decay_profile
    if row.is_eviction_exempt:
        return "It is never evicted."
    if profile.expires and not row.trace.consolidated:
        return f"This profile deletes it once its strength is under {profile.prune_below:g}. Pin it to keep it."
    free_bytes = max(store.capacity - store.used_bytes, 0)
    return (
        f"Fading never deletes it: {format_size(free_bytes)} is free, "
        f"and when room is needed, {_TIER_DESCRIPTIONS[get_eviction_tier(row)]}."
    )


def _compute_strength_curve(
    decay_context: DecayContext, row: MemoryRow, use_events: list[EventRow]
) -> list[tuple[float, float]]:
    """Return (timestamp, strength) points for `row`, replayed from the retained `use_events`.

    Days of use are interpolated linearly between known steps.
    """
    profile, now = decay_context.profile, decay_context.timestamp
    traces = [Trace._make((event.at, *event.numbers, 0, 0, False)) for event in use_events]
    traces = [trace for trace in traces if trace.at < row.trace.at] + [row.trace]
    if traces[0].uses == 1 and not row.source and row.at < traces[0].at:
        traces.insert(0, strength.create_trace(int(row.at), traces[0].step, profile))
    now = max(now, row.trace.at)
    end_time = now + _FORECAST_DAYS * SECONDS_PER_DAY
    known_steps = [
        *((trace.at, trace.step) for trace in traces),
        (now, decay_context.step),
        (end_time, decay_context.step + _FORECAST_DAYS),
    ]
    timestamps, steps = zip(*known_steps, strict=True)
    points = []
    for timestamp in sorted(
        {*np.linspace(traces[0].at, end_time, _CURVE_POINT_COUNT).tolist(), *(trace.at for trace in traces)}
    ):
        trace = [candidate_trace for candidate_trace in traces if candidate_trace.at <= timestamp][-1]
        step = int(np.interp(timestamp, timestamps, steps))
        points.append(
            (timestamp, 1.0 if row.is_protected else strength.compute_strength(trace, timestamp, step, profile))
        )
    return points
