"""Feedback signals for search. They are computed from lessons on demand, so deleting a lesson reverts its effect."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from edge_arm.retrieval.index.index import Index
from edge_arm.retrieval.index.vectors import dequantize_vectors
from edge_arm.retrieval.query import Query
from edge_arm.scoring import erm, gam_rag
from edge_arm.scoring.gam_rag import FilterState, Vector
from edge_arm.storage.rows import LessonRow
from edge_arm.text.tokens import extract_terms

_MIN_SIMILARITY = 0.45
"""Cosine similarity between a lesson and the query at or below which the lesson is ignored."""
_MAX_LESSONS = 48


class FeedbackEffect(NamedTuple):
    gate_delta: float
    """GAM-RAG's gate minus 1: positive after positive feedback, negative after negative feedback."""
    key_gain: float
    """Query similarity of ERM's expanded key minus that of the memory's base vector."""
    term_overlap: float
    """Fraction of the query terms that occur in the texts of the key's lessons."""


class FeedbackScorer:
    def __init__(self, lessons: Mapping[int, LessonRow], width: int) -> None:
        self.lessons = lessons
        self._rows = [row for _, row in sorted(lessons.items()) if len(row.vector) == width]
        self._vectors = dequantize_vectors([row.vector for row in self._rows] or [bytes(width)])
        self._lessons_by_memory = group_by_memory(self._rows)

    def compute_effects(self, index: Index, query: Query, now: float) -> dict[int, FeedbackEffect]:
        """Return the effect, by slot, for each memory that has an unexpired lesson similar to `query`."""
        if not self._rows:
            return {}
        similarities = self._vectors @ query.vector
        max_similarities: dict[int, float] = {}
        for i in np.argsort(-similarities, kind="stable")[:_MAX_LESSONS]:
            row = self._rows[i]
            if similarities[i] > _MIN_SIMILARITY and row.expires_at > now and row.memory in index.slots:
                max_similarities.setdefault(row.memory, float(similarities[i]))
        slots = [index.slots[memory_id] for memory_id in max_similarities]
        return {
            slot: self._compute_effect(
                [row for row in self._lessons_by_memory[memory_id] if row.expires_at > now],
                base_vector,
                query,
                similarity,
            )
            for (memory_id, similarity), slot, base_vector in zip(
                max_similarities.items(), slots, index.vectors.get_vectors(slots), strict=True
            )
        }

    def _compute_effect(
        self, lessons: list[LessonRow], base_vector: Vector, query: Query, similarity: float
    ) -> FeedbackEffect:
        task_state, time_state = FilterState(base_vector), None
        for row in lessons:
            task_state = gam_rag.update_state(
                task_state, dequantize_vectors([row.vector])[0], row.is_helpful, row.noise
            )
            if row.day:
                time_vector = gam_rag.encode_day(row.day)
                time_state = gam_rag.update_state(
                    time_state or FilterState(np.zeros_like(time_vector)), time_vector, row.is_helpful, row.noise
                )
        gate = gam_rag.compute_gate(task_state, base_vector, query.vector)
        if time_state and query.midpoint_day:
            gate *= gam_rag.compute_gate(
                time_state, np.zeros_like(time_state.vector), gam_rag.encode_day(query.midpoint_day)
            )
        key_lessons = select_key_lessons(lessons)
        key_terms = {term for row in key_lessons for term in extract_terms(row.text)}
        # All questions of one user are somewhat similar, so the effect is attenuated quadratically.
        attenuation = ((similarity - _MIN_SIMILARITY) / (1 - _MIN_SIMILARITY)) ** 2
        return FeedbackEffect(
            attenuation * (gate - 1),
            attenuation * float((build_expanded_key(base_vector, key_lessons) - base_vector) @ query.vector),
            attenuation * len(key_terms.intersection(query.terms)) / max(len(query.terms), 1),
        )


def group_by_memory(lessons: Iterable[LessonRow]) -> dict[int, list[LessonRow]]:
    """Group `lessons` by memory id, oldest first. A missing id maps to an empty list."""
    groups = defaultdict(list)
    for row in sorted(lessons, key=lambda row: row.id):
        groups[row.memory].append(row)
    return groups


def select_key_lessons(lessons: Iterable[LessonRow]) -> list[LessonRow]:
    """Return the lessons that passed ERM's gate and that no later negative feedback revoked."""
    lessons = list(lessons)

    def find_similar_lessons(row: LessonRow, candidates: Iterable[LessonRow]) -> list[LessonRow]:
        return [lesson for lesson in candidates if np.dot(*dequantize_vectors([row.vector, lesson.vector])) > 0.85]

    def is_verified(row: LessonRow) -> bool:
        if find_similar_lessons(row, (lesson for lesson in lessons if not lesson.is_helpful and lesson.id > row.id)):
            return False
        return (
            row.is_trusted
            or len({lesson.conversation for lesson in find_similar_lessons(row, lessons) if lesson.is_helpful}) > 1
        )

    verified_lessons = [row for row in lessons if row.is_helpful and row.weight > 0 and is_verified(row)]
    return sorted(verified_lessons, key=lambda row: -row.weight)[: erm.MAX_EXPANSIONS]


def build_expanded_key(base_vector: Vector, key_lessons: list[LessonRow]) -> Vector:
    if not key_lessons:
        return base_vector
    return erm.expand_key(
        base_vector, dequantize_vectors([row.vector for row in key_lessons]), [row.weight for row in key_lessons]
    )
