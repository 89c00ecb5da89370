"""Retrieve the memories relevant to a request, and the constraints that a statement violates."""

from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from edge_arm.nlu import rules
from edge_arm.nlu.aliases import AliasMap, NameKey, normalize_name
from edge_arm.nlu.constraints import POSSIBLE_CONSTRAINT_LOGIT, compute_constraint_logit
from edge_arm.nlu.cross_encoder import UNAVAILABLE_LOGIT, CrossEncoder
from edge_arm.nlu.labels import ADDITION_INTENTS, REMOVAL_INTENTS
from edge_arm.retrieval import alias_lookup
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.retrieval.index.vectors import find_top_indices
from edge_arm.retrieval.qa.question import Question
from edge_arm.retrieval.search import Searcher
from edge_arm.scoring.gam_rag import Vector
from edge_arm.scoring.similarity import compute_similarity_boost
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store
from edge_arm.text.annotated_text import AnnotatedText
from edge_arm.text.tokens import extract_terms

_CONSTRAINT_EXAMPLES = (
    "I am allergic to it.",
    "I have a food intolerance and cannot eat that.",
    "I am vegan or vegetarian, and eat no meat.",
    "My religion does not allow that food.",
    "I don't drink alcohol.",
    "I have an injury, and the doctor says I must not exercise.",
    "I was diagnosed with a medical condition.",
    "I take a medicine, and must not have some drugs.",
    "I am pregnant.",
    "Money is tight, and I can't afford much.",
    "I am afraid of it and can't do it.",
)
"""Constraints are retrieved by similarity to these examples, because a request rarely shares a term with one."""
_NEIGHBOURS_PER_EXAMPLE, _MIN_SIMILARITY = 16, 0.22
_SEARCH_RESULT_COUNT = 16
_MAX_RESULTS = 6
_MIN_RELEVANCE_LOGIT, _MIN_CONSTRAINT_RELEVANCE_LOGIT, HIGH_RELEVANCE_LOGIT, _MIN_GENERAL_QUESTION_LOGIT = (
    -2.5,
    -1.0,
    1.5,
    2.0,
)
_MAX_LOGIT_GAP = 3.0
"""Maximum gap to the top logit for a preference whose logit is below `HIGH_RELEVANCE_LOGIT`."""
_NAME_MATCH_BONUS = 2.5
_BASELINE_SIMILARITY = 0.25
_MAX_SCANNED_ROWS, _MAX_VIOLATION_CHECKS = 24, 4
_MIN_VIOLATION_LOGIT, _MIN_CONFIRMED_VIOLATION_LOGIT = -1.0, 3.5
_MIN_NAMED_VIOLATION_LOGIT = 0.0
"""The lower minimum for a statement that names something in the constraint, such as the allergen."""
_MIN_WARNING_CONSTRAINT_LOGIT = 1.0


class RelevantMemory(NamedTuple):
    row: MemoryRow
    logit: float
    is_constraint: bool


class ConstraintRetriever:
    def __init__(
        self, store: Store, index_manager: IndexManager, searcher: Searcher, cross_encoder: CrossEncoder
    ) -> None:
        self._index_manager, self._searcher, self._cross_encoder = index_manager, searcher, cross_encoder
        self._grounding_model = CrossEncoder(deltas="checker")
        self._logit_cache: dict[tuple[int, int], float] = {}
        store.add_erasure_callback(self._clear_cache)

    def find_relevant_memories(self, question: Question, excluded_ids: Collection[int] = ()) -> list[RelevantMemory]:
        """Return the memories relevant to `question`, constraints first.

        A general question, such as one for a recipe, retrieves only highly relevant constraints.
        """
        is_general, query = question.intent == "general", question.query
        rows = [row for row in self._find_candidates(question.asker, query.vector) if self._is_constraint(row)]
        with self._index_manager.lock_index() as index:
            if not is_general:
                rows += index.get_rows(
                    self._searcher.rank_memories(index, query, _SEARCH_RESULT_COUNT).ids[:_SEARCH_RESULT_COUNT]
                )
            rows = [row for row in {row.id: row for row in rows}.values() if row.id not in excluded_ids]
            rows = [row for row in rows if row.id in index.slots and _applies_to_speaker(row, question.asker)]
            similarities = index.vectors.get_vectors([index.slots[row.id] for row in rows]) @ query.vector
        results = []
        for row, similarity in zip(rows, similarities.tolist(), strict=True):
            memory_text = question.alias_map.substitute_aliases(row.annotated_text.resolve_references())
            is_named = any(
                key <= set(extract_terms(memory_text))
                for key in _get_person_keys(row.annotated_text) & _get_alias_keys(question.alias_map)
            )
            logit = (
                self._cross_encoder.score_relevance(query.text, memory_text)
                + compute_similarity_boost(similarity, _BASELINE_SIMILARITY, minimum=0)
                + _NAME_MATCH_BONUS * is_named
            )
            is_constraint = logit > _MIN_CONSTRAINT_RELEVANCE_LOGIT and self._is_constraint(row)
            if logit > (_MIN_GENERAL_QUESTION_LOGIT if is_general else _MIN_RELEVANCE_LOGIT):
                results.append(RelevantMemory(row, logit, is_constraint))
        min_logit = min(max((result.logit for result in results), default=0) - _MAX_LOGIT_GAP, HIGH_RELEVANCE_LOGIT)
        results = [result for result in results if result.is_constraint or result.logit > min_logit]
        # Only highly relevant constraints sort before preferences.
        results.sort(
            key=lambda result: (not (result.is_constraint and result.logit > HIGH_RELEVANCE_LOGIT), -result.logit)
        )
        return results[
            : max(_MAX_RESULTS, sum(result.is_constraint and result.logit > HIGH_RELEVANCE_LOGIT for result in results))
        ]

    def filter_constraints(self, rows: Iterable[MemoryRow]) -> list[MemoryRow]:
        return [row for row in rows if row.kind == "fact" and self._is_constraint(row)]

    def find_speaker_constraints(self, speaker: str | None) -> list[MemoryRow]:
        """Return the constraints of `speaker`, including uncertain ones."""
        speaker_rows = (row for row in self._find_candidates(speaker, None) if row.speaker == speaker)
        return [
            row
            for row in speaker_rows
            if (rules.mentions_self(row.text) or not _get_person_keys(row.annotated_text))
            and self._is_constraint(row, POSSIBLE_CONSTRAINT_LOGIT)
        ]

    def find_violated_constraints(self, statement_row: MemoryRow) -> list[MemoryRow]:
        """Return the constraints that `statement_row` violates and that apply to the same person."""
        text, entity_texts = (
            statement_row.annotated_text.resolve_references(),
            [
                statement_row.annotated_text.get_span_text(entity)
                for clause in statement_row.clauses
                for entity in clause.entities
            ],
        )
        with self._index_manager.lock_index() as index:
            if statement_row.id not in index.slots:
                return []
            vector = index.vectors.get_vectors([index.slots[statement_row.id]])[0]
            alias_map = alias_lookup.find_aliases(
                index,
                [
                    name
                    for name in entity_texts
                    if normalize_name(name) in _get_person_keys(statement_row.annotated_text)
                ],
                statement_row.speaker,
            )
        keys = _get_person_keys(statement_row.annotated_text) | _get_alias_keys(alias_map)

        def is_about_same_person(row: MemoryRow) -> bool:
            if row_keys := _get_person_keys(row.annotated_text):
                return any(key in keys or key <= set(extract_terms(text)) for key in row_keys)
            return row.speaker == statement_row.speaker and (not keys or rules.mentions_self(text))

        candidate_rows = [
            row
            for row in self._find_candidates(statement_row.speaker, vector)
            if row.id != statement_row.id and is_about_same_person(row)
        ]
        constraint_rows = (
            row for row in candidate_rows[:_MAX_SCANNED_ROWS] if self._is_constraint(row, _MIN_WARNING_CONSTRAINT_LOGIT)
        )

        def is_violated(row: MemoryRow) -> bool:
            """The grounding model is far more accurate, but is loaded only once a pair passes the cross-encoder."""
            constraint = alias_map.substitute_aliases(row.annotated_text.resolve_references())
            shared_terms = set(extract_terms(text)).intersection(extract_terms(constraint)).difference(*keys)
            min_logit = _MIN_NAMED_VIOLATION_LOGIT if shared_terms else _MIN_CONFIRMED_VIOLATION_LOGIT
            return (
                self._cross_encoder.score_violation(text, constraint) > _MIN_VIOLATION_LOGIT
                and self._grounding_model.score_violation(text, constraint) > min_logit
            )

        return list(filter(is_violated, islice(constraint_rows, _MAX_VIOLATION_CHECKS)))

    def _find_candidates(self, speaker: str | None, query_vector: Vector | None) -> list[MemoryRow]:
        """Return the active facts that may be constraints, in descending similarity to `query_vector`."""
        query_vectors = (
            self._example_vectors if query_vector is None else np.vstack([self._example_vectors, query_vector])
        )
        with self._index_manager.lock_index() as index:
            fact_slots = np.flatnonzero((index.columns["current"] & index.columns["fact"])[: index.slots.size])
            similarities = index.vectors.compute_similarity_matrix(fact_slots, query_vectors)
            nearest_indices = {
                int(i)
                for row in similarities
                for i in find_top_indices(row, _NEIGHBOURS_PER_EXAMPLE)
                if row[i] > _MIN_SIMILARITY
            }
            order = sorted(nearest_indices, key=lambda i: (0 if query_vector is None else -similarities[-1, i], i))
            rows = index.get_rows(index.get_ids(fact_slots[order]))
        return [row for row in rows if _applies_to_speaker(row, speaker) and not _is_list_entry(row)]

    @cached_property
    def _example_vectors(self) -> Vector:
        return self._searcher.embedding.embed_texts(list(_CONSTRAINT_EXAMPLES))

    def _clear_cache(self) -> None:
        self._logit_cache = {}

    def _is_constraint(self, row: MemoryRow, min_logit: float = 0) -> bool:
        key = row.id, hash(row.text)
        if key not in self._logit_cache and self._cross_encoder.is_ready():
            self._logit_cache[key] = compute_constraint_logit(self._cross_encoder, row.annotated_text)
        return self._logit_cache.get(key, UNAVAILABLE_LOGIT) > min_logit


def _is_list_entry(row: MemoryRow) -> bool:
    """Return whether every clause of `row` is a list operation. "I need milk" is not a constraint."""
    return bool(row.clauses) and all(clause.intent in (*ADDITION_INTENTS, *REMOVAL_INTENTS) for clause in row.clauses)


def _applies_to_speaker(row: MemoryRow, speaker: str | None) -> bool:
    """Return whether `row` can apply to `speaker`. Another speaker's first-person statement cannot."""
    is_user_statement = (
        row.role == "user" and row.kind != "passage" and row.status == "active" and not row.is_instruction
    )
    is_assertion = not row.clauses or row.kind == "fact" or any(clause.intent == "episode" for clause in row.clauses)
    return is_user_statement and is_assertion and (row.speaker == speaker or bool(_get_person_keys(row.annotated_text)))


def _get_person_keys(annotated_text: AnnotatedText) -> set[NameKey]:
    entities = [entity for clause in annotated_text.parsed_clauses for entity in clause.entities]
    person_names = [annotated_text.get_span_text(entity) for entity in entities if entity.kind == "who"]
    referent_names = [
        span.referent
        for span in entities
        if span.kind == "who" or (span.kind == "ref" and annotated_text.get_span_text(span).lower() != "it")
    ]
    return {normalize_name(name) for name in (*person_names, *referent_names) if name}


def _get_alias_keys(alias_map: AliasMap) -> set[NameKey]:
    return {
        normalize_name(name)
        for primary_name, alias_names in alias_map.aliases_by_name.items()
        for name in (primary_name, *alias_names)
    }
