"""Replay memories captured by the real product, day by day, under a capacity too small to retain them all."""

import random
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from edge_arm.maintenance.eviction import LOW_WATERMARK, sort_for_eviction
from edge_arm.relations import entry_updates
from edge_arm.retrieval.ranking import WEIGHTS
from edge_arm.scoring import strength
from edge_arm.scoring.strength import DecayProfile
from edge_arm.storage.clock import DecayContext
from edge_arm.storage.queries import memories


class ReplayQuestion(NamedTuple):
    answer_ids: list[int]
    """Ids of the memories that answer the question. Each retained memory among them counts as used."""
    scores: dict[int, float] | None = None
    """Search scores by id, excluding strength. If set, a memory in `answer_ids` must rank first."""


class ReplayDay(NamedTuple):
    at: datetime
    created_rows: list
    questions: list[ReplayQuestion]


def build_replay_days(bank, questions_by_date):
    """Return a `ReplayDay` for each date that has memories in `bank` or questions in `questions_by_date`."""
    rows_by_date = defaultdict(list)
    for row in sorted(memories.select_rows_without_text(bank.services.store), key=lambda row: row.id):
        rows_by_date[row.local_time.date()].append(row)
    dates = sorted({*rows_by_date, *questions_by_date})
    return [
        ReplayDay(
            datetime(*day.timetuple()[:3], 23, tzinfo=bank.now().tzinfo),
            rows_by_date[day],
            questions_by_date.get(day, []),
        )
        for day in dates
    ]


class EvictionReplay:
    """A simulation of eviction with a capacity of `capacity_fraction` of the total bytes of all memories.

    If `strengthen_on_use` is false, using a memory does not update its trace.
    """

    def __init__(self, days, capacity_fraction, order_rows=None, profile=None, *, strengthen_on_use=True):
        self.profile, self._strengthen_on_use = profile or DecayProfile(), strengthen_on_use
        self.retained_rows, self.answer_results, self.days_from_use_to_deletion = {}, [], []
        self.query_count, self.last_query_by_id, self.rng = 0, {}, random.Random(0)
        self.capacity_bytes = capacity_fraction * sum(row.size for day in days for row in day.created_rows)
        for step, day in enumerate(days):
            self.decay_context = DecayContext(day.at.timestamp(), step, self.profile)
            for question in day.questions:
                self._run_query(question)
            self._add_rows(day.created_rows)
            self._expire_rows()
            self._evict_rows(order_rows or EvictionReplay.order_by_eviction_priority)

    def is_answered(self, question):
        if question.scores is None:
            return any(id_ in self.retained_rows for id_ in question.answer_ids)
        rows = (self.retained_rows[id_] for id_ in question.scores if id_ in self.retained_rows)
        weight = WEIGHTS["strength"]["strength"]
        scores = {
            candidate.id: question.scores[candidate.id] + weight * self.decay_context.compute_strength(candidate)
            for candidate in rows
            if candidate.status == "active"
        }
        return max(scores, key=scores.get, default=None) in question.answer_ids

    def order_by_eviction_priority(self, rows):
        return sort_for_eviction(self.decay_context, rows, self.capacity_bytes)

    def order_by_arm_weight(self, rows):
        """Sort `rows` by ascending ARM weight. The paper defines no eviction, so the lowest weight is evicted first."""

        def compute_weight(row):
            return 2 if row.trace.uses >= 3 else 0.95 ** max(self.query_count - self.last_query_by_id[row.id] - 5, 0)

        return sorted(rows, key=lambda row: (compute_weight(row), row.id))

    def _add_rows(self, created_rows):
        now, step, profile = self.decay_context
        for row in created_rows:
            self.retained_rows[row.id] = replace(
                row, status="active", trace=strength.create_trace(int(now), step, profile)
            )
            self.last_query_by_id[row.id] = self.query_count
            for id_ in self.retained_rows.keys() & row.replaces:
                self.retained_rows[id_] = replace(self.retained_rows[id_], status="superseded")

    def _run_query(self, question):
        now, step, profile = self.decay_context
        self.query_count += 1
        self.answer_results.append(self.is_answered(question))
        rows = [self.retained_rows[id_] for id_ in question.answer_ids if id_ in self.retained_rows]
        for rank, row in enumerate(rows if self._strengthen_on_use and self.answer_results[-1] else (), 1):
            trace = strength.record_use(row.trace, rank, int(now), step, profile)
            if strength.should_consolidate(trace, profile):
                trace = strength.consolidate_trace(trace, profile)
            self.retained_rows[row.id], self.last_query_by_id[row.id] = replace(row, trace=trace), self.query_count

    def _expire_rows(self):
        if self.profile.expires:
            required_ids = entry_updates.find_protected_ids(
                self.retained_rows.values(), datetime.fromtimestamp(self.decay_context.timestamp).toordinal()
            )
            rows = [row for row in self.retained_rows.values() if row.id not in required_ids]
            self._remove_rows([row for row in rows if strength.has_decayed(row.trace, *self.decay_context)])

    def _evict_rows(self, order_rows):
        used_bytes, evicted_rows = sum(row.size for row in self.retained_rows.values()), []
        for row in order_rows(self, list(self.retained_rows.values())) if used_bytes > self.capacity_bytes else ():
            if used_bytes > LOW_WATERMARK * self.capacity_bytes:
                evicted_rows.append(row)
                used_bytes -= row.size
        self._remove_rows(evicted_rows)

    def _remove_rows(self, rows):
        """Remove `rows`. An entry and its updates are always removed together."""
        ids = {row.id for row in rows}
        groups = entry_updates.group_linked_rows(self.retained_rows.values()) if ids else []
        for id_ in ids.union(row.id for group in groups if any(row.id in ids for row in group) for row in group):
            trace = self.retained_rows.pop(id_).trace
            self.days_from_use_to_deletion += (
                [(self.decay_context.timestamp - trace.at) / strength.SECONDS_PER_DAY] if trace.uses else []
            )
