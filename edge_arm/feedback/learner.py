"""Reinforce recalled memories (ARM), and convert ratings to lessons (GAM-RAG and ERM)."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_arm.errors import WRITE_REJECTION_ERRORS
from edge_arm.feedback.lessons import to_lessons
from edge_arm.maintenance.eviction import commit_within_budget
from edge_arm.records import Lesson
from edge_arm.retrieval.embedding import Embedding
from edge_arm.retrieval.feedback_scores import build_expanded_key, group_by_memory, select_key_lessons
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.retrieval.index.vectors import quantize_vector
from edge_arm.retrieval.query import Query
from edge_arm.scoring import erm, gam_rag, strength
from edge_arm.scoring.gam_rag import Vector
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import events
from edge_arm.storage.rows import LessonRow
from edge_arm.storage.store import Store
from edge_arm.text.tokens import canonicalize_text

_TRUSTED_LESSON_TTL_DAYS, _WEAK_LESSON_TTL_DAYS = 730, 90
_MAX_LESSONS_PER_MEMORY = 32
_MAX_QUERY_CHARS = 400


class _QueryVariant(NamedTuple):
    origin: str
    text: str
    vector: Vector


class FeedbackLearner:
    def __init__(self, store: Store, index_manager: IndexManager, embedding: Embedding, clock: Clock) -> None:
        self._store, self._index_manager, self._embedding, self._clock = store, index_manager, embedding, clock

    def reinforce_memories(self, ids: Sequence[int]) -> None:
        """Reinforce the memories `ids`, which contributed to an answer, in rank order.

        A rejected write is ignored, so that the answer is still returned when the disk is full.
        """
        store, clock = self._store, self._clock
        with suppress(*WRITE_REJECTION_ERRORS), self._index_manager.begin_transaction() as (batch, index):
            step = clock.advance_step(batch)
            for row in index.get_rows(ids):
                trace = strength.record_use(
                    row.trace, ids.index(row.id) + 1, clock.get_trace_timestamp(), step, store.meta.decay_profile
                )
                batch.add_rows(replace(row, trace=trace))
                events.log_event(
                    store, batch, clock.now(), row.id, "used", step, trace.strength, trace.stability, trace.uses
                )
            commit_within_budget(store, clock, batch)

    def record_feedback(
        self,
        query: Query,
        ratings: dict[int, bool],
        *,
        extra_variants: Sequence[tuple[str, str]] = (),
        perplexity: float | None = None,
        conversation: str | None = None,
        variants_only: bool = False,
    ) -> list[Lesson]:
        """Store lessons for `query` from `ratings`, which maps memory ids to helpfulness, and return them.

        `extra_variants` are additional (origin, text) phrasings of `query`. With `variants_only`, only those are added,
        for a rating that was recorded earlier. If `perplexity` is set, the rating was inferred from a reply, so the
        lesson is untrusted and expires sooner.
        """
        store, variants = self._store, self._build_query_variants(query, extra_variants)
        with self._index_manager.begin_transaction() as (batch, index):
            lessons_by_memory = group_by_memory(store.get_lessons().values())
            for id_ in filter(index.slots.__contains__, ratings if store.meta.is_learning_enabled else ()):
                existing_lessons, vector = lessons_by_memory[id_], index.vectors.get_vectors([index.slots[id_]])[0]
                template = self._build_lesson_template(id_, ratings[id_], perplexity, query.midpoint_day, conversation)
                for lesson in _iter_lessons(template, variants, vector, existing_lessons):
                    if lesson.origin != "question" or not variants_only:
                        batch.add_rows(replace(lesson, id=store.allocate_id(LessonRow)))
                batch.delete_rows(LessonRow, *_select_lessons_to_evict(existing_lessons, len(variants)))
            commit_within_budget(store, self._clock, batch)
            return to_lessons(store, self._clock.now(), batch.get_rows(LessonRow))

    def delete_lessons(self, ids: Iterable[int], since: float | None) -> list[Lesson]:
        requested_ids = set(ids)
        with self._store.transaction() as batch:
            stored_lessons = self._store.get_lessons().values()
            rows = [row for row in stored_lessons if row.id in requested_ids or (since is not None and row.at >= since)]
            deleted_lessons = to_lessons(self._store, self._clock.now(), rows)
            batch.delete_rows(LessonRow, *(row.id for row in rows))
            self._store.commit(batch)
        return deleted_lessons

    def _build_query_variants(self, query: Query, extra_variants: Sequence[tuple[str, str]]) -> list[_QueryVariant]:
        """Return the variants of `query` with their vectors. The original query is first."""
        extra_variants = [
            (origin, text[:_MAX_QUERY_CHARS])
            for origin, text in extra_variants
            if canonicalize_text(text) != canonicalize_text(query.text)
        ]
        vectors = self._embedding.embed_texts([text for _, text in extra_variants])
        embedded_variants = (
            _QueryVariant(origin, text, vector) for (origin, text), vector in zip(extra_variants, vectors, strict=True)
        )
        return [_QueryVariant("question", query.text[:_MAX_QUERY_CHARS], query.vector), *embedded_variants]

    def _build_lesson_template(
        self, memory_id: int, helpful: bool, perplexity: float | None, day: int | None, conversation: str | None
    ) -> LessonRow:
        """Return a lesson row without its id, text and vector."""
        if perplexity is None:
            ttl_days, noise = _TRUSTED_LESSON_TTL_DAYS, gam_rag.HELPFUL_NOISE if helpful else gam_rag.UNHELPFUL_NOISE
        else:
            ttl_days, noise = _WEAK_LESSON_TTL_DAYS, round(gam_rag.compute_reply_noise(perplexity), 2)
        now = int(self._clock.now().timestamp())
        return LessonRow(
            id=0,
            text="",
            vector=b"",
            memory=memory_id,
            at=now,
            expires_at=now + strength.SECONDS_PER_DAY * ttl_days,
            noise=noise,
            is_trusted=perplexity is None,
            is_helpful=helpful,
            day=day,
            conversation=conversation,
        )


def _iter_lessons(
    template: LessonRow, variants: list[_QueryVariant], vector: Vector, existing_lessons: list[LessonRow]
) -> Iterator[LessonRow]:
    """Yield a lesson for the original query, and one for each other variant with a nonzero ERM weight."""
    search_key = build_expanded_key(vector, sorted(select_key_lessons(existing_lessons), key=lambda row: row.id))
    can_expand_key = template.is_helpful and not erm.is_saturated(
        [row.weight for row in existing_lessons if row.is_helpful]
    )
    vectors = np.array([variant.vector for variant in variants])
    for i, (origin, text, variant_vector) in enumerate(variants):
        if not template.is_trusted and any(
            row.text == text and row.conversation == template.conversation for row in existing_lessons
        ):
            continue
        # A failed phrasing is itself a query that this memory answers. An expansion must improve the match with the
        # original query.
        query_vector = variant_vector if origin == "rephrased" else variants[0].vector
        weight = (
            round(erm.compute_attribution_weights(search_key, query_vector, vectors)[i], 4) if can_expand_key else 0
        )
        if origin == "question" or weight:
            yield replace(template, text=text, vector=quantize_vector(variant_vector), origin=origin, weight=weight)


def _select_lessons_to_evict(existing_lessons: list[LessonRow], new_lesson_count: int) -> list[int]:
    """Return the ids of the lessons to delete so that `new_lesson_count` more fit, weakest and oldest first."""
    key_lessons = select_key_lessons(existing_lessons)
    eviction_order = sorted(existing_lessons, key=lambda row: (row.is_trusted, row in key_lessons, row.id))
    return [
        row.id for row in eviction_order[: max(len(eviction_order) + new_lesson_count - _MAX_LESSONS_PER_MEMORY, 0)]
    ]
