"""Derive lessons from chat events: ratings, replies, rephrased questions and query expansions."""

from collections import deque
from dataclasses import dataclass
from threading import Event

from edge_arm.assistant import templates
from edge_arm.assistant.events import Answer
from edge_arm.assistant.generation import grounding
from edge_arm.assistant.generation.session import ChatSession
from edge_arm.assistant.state import HandlerResult
from edge_arm.feedback.learner import FeedbackLearner
from edge_arm.records import Lesson
from edge_arm.retrieval.query import Query
from edge_arm.retrieval.search import Searcher
from edge_arm.text.tokens import extract_terms

_MAX_RATABLE_ANSWERS = 50
_MIN_IMPLICIT_FEEDBACK_PROBABILITY = 0.95
"""Answer probability above which an unrated answer counts as weak positive feedback for its query."""
_MIN_REPHRASING_SIMILARITY = 0.35
"""Minimum cosine similarity at which a question counts as a rephrasing of the previous question."""


@dataclass(eq=False)
class QueryRecord:
    """One query against the memory store, with its outcome."""

    query: Query
    used_ids: list[int]
    is_confident: bool
    failed_query_text: str | None = None
    is_rated_unhelpful: bool = False


class FeedbackTracker:
    def __init__(self, feedback_learner: FeedbackLearner, searcher: Searcher) -> None:
        self._feedback_learner, self._searcher = feedback_learner, searcher
        self._last_record: QueryRecord | None = None
        self._expansion_queue: deque[QueryRecord] = deque(maxlen=8)
        self._ratable_answers: deque[tuple[Answer, QueryRecord]] = deque(maxlen=_MAX_RATABLE_ANSWERS)

    def record_answer(
        self, answer: Answer, result: HandlerResult, message: str, perplexity: float | None, conversation: str
    ) -> None:
        """Reinforce the memories that `answer` used. `perplexity` is that of the generated text, if any."""
        reply_terms, memories = set(extract_terms(answer.reply)), (hit.memory for hit in result.hits)
        used_ids = [
            memory.id
            for memory in memories
            if grounding.uses_memory(reply_terms, templates.extract_excerpt(memory, message), message)
        ]
        if result.query or used_ids:
            record = QueryRecord(
                result.query or self._searcher.build_query(message), used_ids, is_confident=result.basis != "not_told"
            )
            self._ratable_answers.append((answer, record))
            is_evidence = result.probability > _MIN_IMPLICIT_FEEDBACK_PROBABILITY
            self._record_implicit_feedback(record, 1 / result.probability if is_evidence else perplexity, conversation)

    def _record_implicit_feedback(self, query_record: QueryRecord, perplexity: float | None, conversation: str) -> None:
        previous_record, self._last_record = self._last_record, query_record
        if (
            previous_record
            and (previous_record.is_rated_unhelpful or not previous_record.used_ids)
            and previous_record.query.vector @ query_record.query.vector > _MIN_REPHRASING_SIMILARITY
        ):
            query_record.failed_query_text = previous_record.query.text
        if query_record.used_ids:
            self._feedback_learner.reinforce_memories(query_record.used_ids)
        if query_record.used_ids and perplexity:
            self._feedback_learner.record_feedback(
                query_record.query,
                dict.fromkeys(query_record.used_ids, True),
                extra_variants=_get_rephrasings(query_record),
                perplexity=perplexity,
                conversation=conversation,
            )

    def rate_answer(self, answer: Answer, helpful: bool) -> list[Lesson]:
        if not (
            query_record := next(
                (record for recorded_answer, record in self._ratable_answers if recorded_answer is answer), None
            )
        ):
            return []
        query_record.is_rated_unhelpful = not helpful
        if helpful and not query_record.is_confident:
            self._expansion_queue.append(query_record)
        ratings = dict.fromkeys(query_record.used_ids, helpful)
        return self._feedback_learner.record_feedback(
            query_record.query, ratings, extra_variants=_get_rephrasings(query_record)
        )

    def expand_queries(self, chat_session: ChatSession, stop_event: Event) -> None:
        """Generate and record a paraphrase of each low-confidence query that was rated helpful.

        Call this while idle.
        """
        while self._expansion_queue:
            query_record = self._expansion_queue[0]
            expansion_text = generate_expansion(chat_session, query_record.query.text, stop_event)
            if stop_event.is_set() or query_record not in self._expansion_queue:
                return
            self._expansion_queue.popleft()
            if expansion_text and not query_record.is_rated_unhelpful:
                ratings = dict.fromkeys(query_record.used_ids, True)
                self._feedback_learner.record_feedback(
                    query_record.query, ratings, extra_variants=[("expansion", expansion_text)], variants_only=True
                )

    def clear(self) -> None:
        self._last_record = None
        self._expansion_queue.clear()
        self._ratable_answers.clear()


def generate_expansion(chat_session: ChatSession, question: str, stop_event: Event) -> str:
    request = f'Say this question in other words: "{question}"'
    return chat_session.complete_line(request, 'In other words: "', 24, stop_event).partition('"')[0].strip()


def _get_rephrasings(query_record: QueryRecord) -> list[tuple[str, str]]:
    return [("rephrased", query_record.failed_query_text)] if query_record.failed_query_text else []
