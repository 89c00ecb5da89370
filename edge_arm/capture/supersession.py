"""Detect and retire the memories that a new statement supersedes.

A false positive costs more than a false negative, so both memories stay active in uncertain cases.
"""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from edge_arm.capture.splitting import MemorySplit, apply_split, prepare_splits
from edge_arm.capture.supersession_scoring import Supersession, score_pair
from edge_arm.errors import WRITE_REJECTION_ERRORS
from edge_arm.maintenance.eviction import commit_within_budget
from edge_arm.nlu.aliases import AliasMap, get_entity_names
from edge_arm.nlu.calibration import LIKELY_PROBABILITY, get_calibration
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.records import Memory
from edge_arm.relations import history
from edge_arm.relations.views import MemoryConverter
from edge_arm.retrieval import alias_lookup
from edge_arm.retrieval.embedding import Embedding
from edge_arm.retrieval.index.index import Index
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.retrieval.index.postings import hash_text
from edge_arm.retrieval.index.vectors import Slots
from edge_arm.scoring.gam_rag import Vector
from edge_arm.storage.batch import Batch
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import events
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store
from edge_arm.text.sentences import find_first_person_quotes
from edge_arm.text.synonyms import get_attribute_terms, get_term_attributes
from edge_arm.text.tokens import extract_terms

_MAX_CANDIDATES, _MAX_BULK_CANDIDATES = 4, 1
_MIN_SIMILARITY, _MIN_BULK_SIMILARITY = 0.15, 0.5
_SHARED_TOPIC_BOOST = 0.25
"""Added to the cosine similarity of two statements about the same attribute or person.

Such statements may share no term.
"""
_BULK_POOL_SIZE = 24
_MAX_POSTINGS_PER_TERM = 60
_NEIGHBOR_COUNT = 40


class SupersessionDetector:
    """Detects and applies supersessions. Use one instance per message or per import."""

    def __init__(
        self,
        store: Store,
        index_manager: IndexManager,
        embedding: Embedding,
        clock: Clock,
        cross_encoder: CrossEncoder,
        *,
        is_bulk: bool = False,
    ) -> None:
        self._store, self._index_manager, self._embedding, self._clock = store, index_manager, embedding, clock
        self._cross_encoder, self._is_bulk = cross_encoder, is_bulk
        self._recent_slots: deque[int] = deque(maxlen=_NEIGHBOR_COUNT + 1)
        """Index slots of the most recently checked rows, including the current row."""
        self._retired_ids: list[int] = []
        self._is_recheck = False

    def detect_supersessions(
        self, rows: Sequence[MemoryRow], *, allow_retire: bool, has_timestamp: Callable[[MemoryRow], bool]
    ) -> list[Supersession]:
        """Apply the supersessions and conflicts that `rows` cause, and return the uncertain supersessions.

        `rows` are already committed, so a crash in this method can lose a supersession but never a memory.
        """
        supersessions: list[Supersession] = []
        for row in rows:
            if row.role == "user" and row.kind != "passage" and not find_first_person_quotes(row.text):
                supersessions += self._select_supersessions(
                    self._score_candidates(row, has_timestamp(row)), allow_retire, has_timestamp(row)
                )
        if self._cross_encoder.load_error:
            self._defer_checks([row.id for row in rows if row.role == "user" and row.kind != "passage"])
        self.apply_supersessions(
            [
                supersession
                for supersession in supersessions
                if not supersession.is_uncertain or supersession.new_row.kind == "fact"
            ]
        )
        return [supersession for supersession in supersessions if supersession.is_uncertain]

    def recheck_supersessions(self, rows: Sequence[MemoryRow]) -> None:
        """Recheck `rows` against older and newer rows of other sources, after a speaker or timestamp change."""
        self._is_recheck = True
        self.detect_supersessions(
            [row for row in rows if row.status == "active"], allow_retire=True, has_timestamp=lambda _: True
        )
        self._is_recheck = False

    def force_supersession(self, old_row: MemoryRow, new_row: MemoryRow) -> None:
        """Supersede `old_row` with `new_row` at the user's request.

        The cross-encoder only selects the superseded statements. If it is not confident, the entire row is superseded.
        """
        with self._index_manager.lock_index() as index:
            aliases = alias_lookup.find_aliases(index, get_entity_names(new_row.annotated_text), new_row.speaker)
        supersession = self._score_pair(old_row, new_row, aliases)
        self.apply_supersessions(
            [
                Supersession(
                    old_row,
                    new_row,
                    supersession.superseded_text if supersession.probability >= LIKELY_PROBABILITY else old_row.text,
                    1,
                    should_retire=True,
                )
            ]
        )

    def apply_supersessions(self, supersessions: list[Supersession]) -> None:
        """Retire the old memory of each of `supersessions`, or record a conflict.

        Supersessions of the same memory are applied sequentially, because each can split off a clause.
        """
        while supersessions:
            first_by_old_id = {supersession.old_row.id: supersession for supersession in reversed(supersessions)}
            active_rows_by_id = self._apply_batch(
                [
                    supersession
                    for supersession in supersessions
                    if supersession is first_by_old_id[supersession.old_row.id]
                ]
            )
            deferred_pairs = (
                (supersession, active_rows_by_id.get(supersession.old_row.id))
                for supersession in supersessions
                if supersession is not first_by_old_id[supersession.old_row.id]
            )
            supersessions = [
                replace(supersession, old_row=remainder_row)
                for supersession, remainder_row in deferred_pairs
                if remainder_row and remainder_row.annotated_text.find_excerpt_statements(supersession.superseded_text)
            ]

    def get_applied_supersessions(self) -> list[tuple[Memory, Memory]]:
        """Return the (old, new) memory pairs that this detector superseded and that are still in effect."""
        converter = MemoryConverter(self._store, self._clock)
        with self._index_manager.lock_index() as index:
            return [
                (converter(old_row), converter(index.get_row(old_row.replaced_by)))
                for old_row in index.get_rows(self._retired_ids)
                if old_row.replaced_by
            ]

    def _defer_checks(self, ids: list[int]) -> None:
        with suppress(*WRITE_REJECTION_ERRORS), self._index_manager.begin_transaction() as (batch, index):
            batch.add_rows(*(replace(row, needs_check=True) for row in index.get_rows(ids)))
            commit_within_budget(self._store, self._clock, batch, import_limit=1 if self._is_bulk else None)

    def _apply_batch(self, supersessions: list[Supersession]) -> dict[int, MemoryRow | None]:
        """Apply `supersessions` in one transaction, and return the active remainder of each old row by id."""
        store, active_rows_by_id = self._store, dict[int, MemoryRow | None]()
        splits = prepare_splits(
            store,
            self._embedding,
            [(candidate.old_row, candidate.superseded_text) for candidate in supersessions if candidate.should_retire],
        )
        with self._index_manager.begin_transaction() as (batch, index):
            for supersession in supersessions:
                old_row, new_row = (
                    _get_current_row(index, batch, row.id) for row in (supersession.old_row, supersession.new_row)
                )
                if (
                    not old_row
                    or not new_row
                    or old_row.status != "active"
                    or old_row.text != supersession.old_row.text
                ):
                    continue
                active_rows_by_id[old_row.id] = old_row
                if not supersession.should_retire:
                    history.set_conflict(batch, new_row, old_row)
                elif not (self._is_bulk and old_row.is_protected):
                    active_rows_by_id[old_row.id] = retire_memory(
                        store, index, self._clock, batch, splits[old_row.id], new_row.id, supersession.probability
                    )
                    self._retired_ids.append(old_row.id)
            commit_within_budget(store, self._clock, batch, import_limit=1 if self._is_bulk else None)
        return active_rows_by_id

    def _score_candidates(self, row: MemoryRow, has_timestamp: bool) -> list[Supersession]:
        with self._index_manager.lock_index() as index:
            if row.id not in index.slots:
                return []
            self._recent_slots.append(index.slots[row.id])
            if self._is_bulk and row.kind != "fact":
                return []
            aliases = alias_lookup.find_aliases(index, get_entity_names(row.annotated_text), row.speaker)
            candidate_rows = self._find_candidate_rows(index, row, aliases)
        supersessions = [
            # An older message can be imported after a newer one.
            self._score_pair(row, candidate_row, aliases)
            if has_timestamp and row.at < candidate_row.last_stated_at
            else self._score_pair(candidate_row, row, aliases)
            for candidate_row in candidate_rows
        ]
        return sorted(
            (supersession for supersession in supersessions if supersession.probability >= LIKELY_PROBABILITY),
            key=lambda supersession: -supersession.probability,
        )

    def _find_candidate_rows(self, index: Index, row: MemoryRow, aliases: AliasMap) -> list[MemoryRow]:
        """Return the earlier statements of the same speaker that are most similar to `row`."""
        vector, columns = index.vectors.get_vectors([index.slots[row.id]])[0], index.columns
        row_terms = set(extract_terms(row.annotated_text.resolve_references()))
        related_terms = {
            term for topic in get_term_attributes(row_terms) for term in get_attribute_terms(topic)
        } | aliases.get_terms()
        slot_arrays = [
            index.keywords.get_latest_slots(term, _MAX_POSTINGS_PER_TERM) for term in row_terms | related_terms
        ]
        slot_arrays += [
            index.context_terms.get_latest_slots(term, _MAX_POSTINGS_PER_TERM) for term in aliases.get_terms()
        ]
        # A vector scan per row would make import time quadratic.
        slot_arrays.append(
            np.array(self._recent_slots, np.int64)
            if self._is_bulk
            else index.vectors.find_nearest_slots(vector, _NEIGHBOR_COUNT)
        )
        slots, match_counts = np.unique(np.concatenate(slot_arrays), return_counts=True)
        # The index may have been rebuilt.
        slots, match_counts = slots[slots < index.slots.size], match_counts[slots < index.slots.size]
        is_correction = any(clause.intent == "correct" for clause in row.clauses)
        is_eligible = columns["current"][slots] & (
            ~columns["reply"][slots] if is_correction else columns["fact"][slots]
        )
        is_eligible &= columns["id"][slots] != row.id if self._is_recheck else columns["id"][slots] < row.id
        is_eligible &= columns["speaker"][slots] == hash_text(row.speaker)
        slots = (
            slots[is_eligible][np.argsort(match_counts[is_eligible], kind="stable")[-_BULK_POOL_SIZE:]]
            if self._is_bulk
            else slots[is_eligible]
        )
        return self._select_top_candidates(index, row, slots, index.vectors.get_vectors(slots) @ vector, related_terms)

    def _select_top_candidates(
        self, index: Index, row: MemoryRow, slots: Slots, similarities: Vector, related_terms: set[str]
    ) -> list[MemoryRow]:
        """Return the top-scoring rows in `slots`. Imports use fewer, as cross-encoding costs more than embedding."""
        max_candidates, min_similarity = (
            (_MAX_BULK_CANDIDATES, _MIN_BULK_SIMILARITY) if self._is_bulk else (_MAX_CANDIDATES, _MIN_SIMILARITY)
        )
        scored_rows = []
        for position in np.argsort(-similarities, kind="stable")[: 4 * max_candidates]:
            candidate_row = index.get_row(int(index.columns["id"][slots[position]]))
            score = similarities[position] + _SHARED_TOPIC_BOOST * (
                not related_terms.isdisjoint(extract_terms(candidate_row.annotated_text.resolve_references()))
            )
            if (
                score > min_similarity
                and candidate_row.message != row.message
                and not (self._is_recheck and candidate_row.source == row.source)
            ):
                scored_rows.append((score, candidate_row))
        return [candidate_row for _, candidate_row in sorted(scored_rows, key=lambda pair: -pair[0])[:max_candidates]]

    def _score_pair(self, old_row: MemoryRow, new_row: MemoryRow, aliases: AliasMap) -> Supersession:
        return score_pair(self._cross_encoder, old_row, new_row, aliases, is_bulk=self._is_bulk)

    def _select_supersessions(
        self, supersessions: list[Supersession], allow_retire: bool, has_timestamp: bool
    ) -> list[Supersession]:
        if not supersessions:
            return []
        best_match = supersessions[0]
        # An imported message without a timestamp is ordered only within its own file.
        is_order_known = has_timestamp or not self._is_bulk or best_match.old_row.source == best_match.new_row.source
        if not allow_retire or not is_order_known or best_match.old_row.pinned:
            return [best_match]
        threshold = get_calibration("supersession").threshold
        if best_match.probability < threshold:
            return [replace(best_match, is_uncertain=True)]
        additional_matches = [
            supersession
            for supersession in supersessions[1:]
            if supersession.probability >= threshold and supersession.new_row is best_match.new_row
        ]
        return [
            replace(supersession, should_retire=True)
            for supersession in (best_match, *additional_matches)
            if not supersession.old_row.pinned
        ]


def retire_memory(
    store: Store,
    index: Index,
    clock: Clock,
    batch: Batch,
    memory_split: MemorySplit,
    successor_id: int,
    confidence: float = 1,
) -> MemoryRow | None:
    """Mark the target text of `memory_split` as superseded, and return the active remainder row, if any."""
    current_row, new_row = (
        _get_current_row(index, batch, memory_split.original_row.id),
        _get_current_row(index, batch, successor_id),
    )
    if not (current_row and new_row and (split_rows := apply_split(store, batch, memory_split, current_row))):
        return None
    old_row, remainder_row = split_rows
    history.link_successor(batch, old_row, new_row)
    events.log_event(store, batch, clock.now(), old_row.id, "superseded", successor_id, round(confidence, 2))
    return remainder_row


def _get_current_row(index: Index, batch: Batch, id_: int) -> MemoryRow | None:
    row = batch.upserts.get((MemoryRow, id_))
    return row if isinstance(row, MemoryRow) else next(iter(index.get_rows([id_])), None)
