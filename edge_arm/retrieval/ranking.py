"""Ranking: collect candidates from each index, compute named signals, and sort by their weighted sum."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_arm.retrieval.bm25 import KeywordScorer, Scores, factorize_values
from edge_arm.retrieval.candidate_pool import CandidatePool, compute_group_max
from edge_arm.retrieval.entity_graph import EntityGraph
from edge_arm.retrieval.feedback_scores import FeedbackEffect
from edge_arm.retrieval.index.index import Index
from edge_arm.retrieval.index.postings import hash_text
from edge_arm.retrieval.index.vectors import Slots, find_top_indices
from edge_arm.retrieval.query import Query
from edge_arm.scoring.strength import compute_strengths
from edge_arm.storage.clock import DecayContext

WEIGHTS: dict[str, dict[str, float]] = {
    "meaning": {"own_meaning": 0.4, "message_meaning": 0.6},
    "keywords": {"own_words": 0.07, "message_words": 0.25, "cue_words": 0.4, "related_words": 0.26},
    "neighbours": {"before": 0.06, "after": 0.11, "nearby": 0.13, "thread_words": 0.23, "thread_best": 0.4},
    "speaker": {"speaker": 0.38, "reply": -0.3},
    "time": {"period": 0.4, "dated": 0.17, "history": 0.15},
    "links": {"named": 0.14, "titled": 0.31, "linked": 0.27, "cited": 0.32, "cited_lift": 0.29, "linked_beyond": 0.22},
    "strength": {"strength": 0.03, "importance": 0.01, "length": 0.14},
    "learned": {"gate": 1.5, "key": 1.5, "key_words": 2},
}
"""Fitted by training/fit_ranking.py."""
SIGNALS = [name for component in WEIGHTS.values() for name in component]

_MIN_CANDIDATE_COUNT = 60
_NEIGHBOUR_SEED_COUNT = 20
_LINK_SEED_COUNT = 3
_MIN_SEED_WEIGHT = 0.05
_NEIGHBOUR_OFFSETS = np.arange(-2, 3)
_MAX_POOL_SIZE = 1500
_TRACE_COLUMNS = {"at": "used_at", "step": "used_step"} | {
    name: name for name in ("strength", "stability", "uses", "consolidated")
}


@dataclass(frozen=True)
class Ranking:
    """Memory ids in descending score order. `signals` and `score_components` have one row per id."""

    ids: list[int]
    signals: Scores
    score_components: Scores
    scores: Scores

    def get_signals(self, i: int) -> dict[str, float]:
        return dict(zip(SIGNALS, self.signals[i].tolist(), strict=True))

    def get_score_components(self, i: int) -> dict[str, float]:
        return dict(zip(WEIGHTS, self.score_components[i].tolist(), strict=True))


class Ranker:
    def __init__(
        self, index: Index, query: Query, effects: dict[int, FeedbackEffect], include_superseded: bool
    ) -> None:
        self._index, self._columns, self._query, self._effects = index, index.columns, query, effects
        self._eligible_mask = (
            self._columns["current"] | self._columns["superseded"] if include_superseded else self._columns["current"]
        )
        self._keyword_scorer = KeywordScorer(index, query)
        self._similarities = index.vectors.compute_similarities(query.vector)
        self._entity_graph = EntityGraph(index, query, self._similarities)

    def rank_memories(self, count: int, decay_context: DecayContext) -> Ranking:
        """Return a ranking of at least `count` memories, or of all eligible memories if there are fewer."""
        entity_matches, title_matches = (
            self._entity_graph.find_entity_matches(),
            self._entity_graph.find_title_matches(),
        )
        candidate_slots = self._collect_candidates(
            max(_MIN_CANDIDATE_COUNT, count), [*entity_matches, *title_matches, *self._effects]
        )
        if not len(candidate_slots):
            return Ranking([], *np.zeros((3, 0)))
        pool = CandidatePool(self._index, self._similarities)
        pool.add_slots(candidate_slots.tolist())
        pool.add_slots(self._find_neighbours(pool).tolist())
        message_bm25 = self._keyword_scorer.score_messages(pool.slots, pool.message_indices)
        initial_relevance = _compute_relevance(pool.similarities, pool.compute_message_similarities(), message_bm25)
        seeds = _select_link_seeds(pool, initial_relevance + 0.2 * pool.sum_by_slot(entity_matches, title_matches))
        link_scores, citation_scores = (
            self._entity_graph.propagate_activation(seeds, self._get_gate),
            self._entity_graph.find_citations(seeds),
        )
        pool.add_slots([*link_scores, *citation_scores])

        ids = self._columns["id"][pool.slots]
        signals = self._keyword_scorer.compute_signals(pool.slots, pool.message_indices)
        signals |= {"own_meaning": pool.similarities, "message_meaning": pool.compute_message_similarities()}
        relevance = _compute_relevance(pool.similarities, signals["message_meaning"], signals["message_words"])
        for name, values in {
            "named": entity_matches,
            "titled": title_matches,
            "linked": link_scores,
            "cited": citation_scores,
        }.items():
            signals[name] = pool.compute_message_max(pool.sum_by_slot(values))
        signals |= self._compute_context_signals(pool, relevance) | self._compute_metadata_signals(pool)
        signals |= self._compute_second_hop_signals(pool, relevance, signals, next(iter(seeds)))
        for i, name in enumerate(("gate", "key", "key_words")):
            signals[name] = pool.sum_by_slot(
                {slot: effect[i] for slot, effect in self._effects.items() if self._eligible_mask[slot]}
            )
        signals["strength"] = self._compute_strengths(pool.slots, decay_context)
        return _build_ranking(ids, np.array([signals[name] for name in SIGNALS]))

    def _collect_candidates(self, count: int, extra_slots: list[int]) -> Slots:
        nearest_slots = find_top_indices(
            np.where(self._eligible_mask[: len(self._similarities)], self._similarities, -np.inf), count
        )
        slot_arrays = [
            nearest_slots,
            self._keyword_scorer.find_top_slots(count, self._eligible_mask),
            np.array(extra_slots, np.int64),
        ]
        if self._query.period:
            period_slots = np.flatnonzero(self._eligible_mask & (self._compute_day_distances(slice(None)) == 0))
            slot_arrays.append(
                period_slots[np.argsort(-self._columns["importance"][period_slots], kind="stable")[: 2 * count]]
            )
        candidate_mask = np.zeros_like(self._eligible_mask)
        candidate_mask[np.concatenate(slot_arrays)] = True
        return np.flatnonzero(candidate_mask & self._eligible_mask)

    def _compute_strengths(self, slots: Slots, decay_context: DecayContext) -> Scores:
        traces = {field: self._columns[column][slots] for field, column in _TRACE_COLUMNS.items()}
        return np.where(self._columns["never_fades"][slots], 1, compute_strengths(traces, *decay_context))

    def _find_neighbours(self, pool: CandidatePool) -> Slots:
        """Return the slots of every message in `pool`, and of the turns adjacent to the top-scoring messages."""
        message_positions = self._columns["place"]
        ranking_scores = pool.similarities + self._keyword_scorer.score_memories(pool.slots)
        seeds = message_positions[pool.slots[np.argsort(-ranking_scores, kind="stable")[:_NEIGHBOUR_SEED_COUNT]]]
        target_positions = np.concatenate(
            [message_positions[pool.slots], (seeds[:, None] + _NEIGHBOUR_OFFSETS).ravel()]
        )
        # Prefiltering on a 16-bit hash avoids sorting every slot.
        prefilter = np.zeros(1 << 16, np.bool_)
        prefilter[_hash_positions(target_positions)] = True
        prefiltered_slots = np.flatnonzero(prefilter[_hash_positions(message_positions)] & self._eligible_mask)
        target_positions.sort()
        indices = np.minimum(
            np.searchsorted(target_positions, message_positions[prefiltered_slots]), len(target_positions) - 1
        )
        return np.compress(target_positions[indices] == message_positions[prefiltered_slots], prefiltered_slots)[
            :_MAX_POOL_SIZE
        ]

    def _compute_second_hop_signals(
        self, pool: CandidatePool, relevance: Scores, signals: dict[str, Scores], seed_slot: int
    ) -> dict[str, Scores]:
        """Return the signals for multi-hop questions.

        A second-hop memory matches the query poorly, but has the query terms that the first-hop memory lacks.
        """
        message_relevance = pool.compute_message_max(relevance)
        uncovered_term_scores = self._keyword_scorer.score_uncovered_terms(
            pool.slots, pool.message_indices == pool.message_indices[pool.positions[seed_slot]]
        )
        link_scores = np.maximum(signals["cited"], signals["linked"])
        return {
            "cited_lift": signals["cited"] * (message_relevance.max() - message_relevance),
            "linked_beyond": np.sqrt(link_scores) * pool.compute_message_max(uncovered_term_scores),
        }

    def _get_gate(self, slot: int) -> float:
        return 1 + self._effects[slot].gate_delta if slot in self._effects else 1

    def _compute_context_signals(self, pool: CandidatePool, relevance: Scores) -> dict[str, Scores]:
        """Return the relevance gain of the adjacent turns over each message.

        Gains are clipped at 0, so a memory without neighbours is not penalized.
        """
        message_relevance = compute_group_max(pool.message_indices, relevance)
        message_positions = np.zeros(len(message_relevance), np.int64)
        message_positions[pool.message_indices] = self._columns["place"][pool.slots]
        neighbour_positions = message_positions + _NEIGHBOUR_OFFSETS[:, None]
        indices = np.minimum(np.searchsorted(message_positions, neighbour_positions), len(message_positions) - 1)
        relevance_gains = np.maximum(
            np.where(
                message_positions[indices] == neighbour_positions, message_relevance[indices] - message_relevance, 0
            ),
            0,
        )[:, pool.message_indices]
        threads = self._columns["thread"][pool.slots]
        _, thread_indices = factorize_values(threads)
        return {
            "before": relevance_gains[1],
            "after": relevance_gains[3],
            "nearby": np.maximum(relevance_gains[0], relevance_gains[4]),
            "thread_best": np.where(
                threads,
                compute_group_max(thread_indices, relevance)[thread_indices],
                message_relevance[pool.message_indices],
            ),
        }

    def _compute_metadata_signals(self, pool: CandidatePool) -> dict[str, Scores]:
        query, slots = self._query, pool.slots
        columns = {name: self._columns[name][slots] for name in ("speaker", "reply", "first", "superseded")}
        speaker_hashes = [hash_text(speaker) for speaker in query.speakers or ([None] if query.is_first_person else [])]
        lengths = np.bincount(pool.message_indices, self._columns["length"][slots])
        return {
            "speaker": (columns["speaker"][:, None] == np.array(speaker_hashes, np.int64)).any(axis=1) * 1.0,
            "reply": (columns["reply"] != query.targets_replies) * 1.0,
            "period": np.exp(-self._compute_day_distances(slots) / 4) if query.period else np.zeros(len(slots)),
            "dated": pool.compute_message_max(np.where(columns["first"] > 0, float(query.asks_for_time), 0)),
            "history": columns["superseded"] * 1.0,
            "importance": pool.compute_message_max(self._columns["importance"][slots].astype(np.float64)),
            "length": np.log1p(np.minimum(lengths, 25))[pool.message_indices] / 3,
        }

    def _compute_day_distances(self, slots: Slots | slice) -> NDArray[np.int32]:
        """Return the days between the query's period and each memory's creation date or date range, whichever is
        nearer.
        """
        assert self._query.period
        period_start, period_end = (day.toordinal() for day in self._query.period[:2])
        day, range_starts, range_ends = (self._columns[name][slots] for name in ("day", "first", "last"))
        range_distances = np.maximum(range_starts - period_end, period_start - range_ends).clip(0)
        # Penalize wide ranges: "in 2019" overlaps every day of that year but refers to no specific day.
        range_distances[range_ends - range_starts > 31 + period_end - period_start] += 10
        creation_distances = (
            range_distances
            if self._query.period.is_upcoming
            else np.maximum(day - period_end, period_start - day).clip(0)
        )
        return np.asarray(np.minimum(creation_distances, range_distances), np.int32)


def _compute_relevance(memory_similarity: Scores, message_similarity: Scores, message_bm25: Scores) -> Scores:
    return 0.5 * (memory_similarity + message_similarity + message_bm25)


def _select_link_seeds(pool: CandidatePool, relevance: Scores) -> dict[int, float]:
    """Return the slots of the top messages, weighted by their relevance relative to the maximum."""
    message_relevance, message_indices = compute_group_max(pool.message_indices, relevance), pool.message_indices
    max_relevance = max(float(message_relevance.max()), 1e-9)
    weights = (message_relevance[message_indices] / max_relevance) ** 4 * (
        0.5 + 0.5 * relevance / np.maximum(message_relevance[message_indices], 1e-9)
    )
    seed_indices = np.flatnonzero(
        (message_indices[:, None] == np.argsort(-message_relevance, kind="stable")[:_LINK_SEED_COUNT]).any(axis=1)
    )
    seed_indices = seed_indices[np.argsort(-weights[seed_indices], kind="stable")][:12]
    # A low-weight seed would mark its entities as visited, although a later hop may reach them with more weight.
    return {
        int(pool.slots[i]): float(weights[i])
        for i in seed_indices
        if i == seed_indices[0] or weights[i] > _MIN_SEED_WEIGHT
    }


def _build_ranking(ids: Slots, signals: Scores) -> Ranking:
    """Sort `ids` by weighted score. `signals` has one row per name in `SIGNALS`."""
    weights = np.array([weight for component in WEIGHTS.values() for weight in component.values()])
    score_components = np.add.reduceat(
        weights[:, None] * signals, [SIGNALS.index(next(iter(component))) for component in WEIGHTS.values()]
    )
    scores = score_components.sum(axis=0)
    order = np.lexsort((ids, -scores))
    return Ranking(ids[order].tolist(), signals.T[order], score_components.T[order], scores[order])


def _hash_positions(message_positions: Slots) -> Slots:
    return (message_positions + (message_positions >> 32) * 3) & 0xFFFF
