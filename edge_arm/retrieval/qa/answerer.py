"""Recall: select, with the cross-encoder, the search results that answer a question."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import islice

from edge_arm.nlu import rules
from edge_arm.nlu.calibration import LIKELY_PROBABILITY, get_calibration
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.nlu.labels import QUESTION_INTENTS, SMALL_TALK_INTENTS
from edge_arm.nlu.parser import parse_message
from edge_arm.records import Hit
from edge_arm.relations import history
from edge_arm.relations.views import MemoryConverter
from edge_arm.retrieval import alias_lookup
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.retrieval.qa import candidates, reranker
from edge_arm.retrieval.qa.question import Question, build_question, is_common_word
from edge_arm.retrieval.qa.reranker import (
    CERTAIN_LOGIT,
    MIN_PERSONAL_PROBABILITY,
    ScoredCandidate,
)
from edge_arm.retrieval.query import MAX_QUERY_LENGTH
from edge_arm.retrieval.search import Searcher
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import memories
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store
from edge_arm.text.annotated_text import AnnotatedText
from edge_arm.text.annotations import Clause, ParsedMessage
from edge_arm.text.tokens import extract_terms, tokenize_words

MIN_NEAR_MATCH_PROBABILITY = 0.05
"""If every candidate's probability is below this value, the store is considered to have no answer."""
_RERANK_CANDIDATE_COUNT, _MAX_RERANK_CANDIDATES = 6, 40
_MAX_CONSECUTIVE_MISSES = 12
_NAME_MATCH_BONUS = 2
_SEARCH_SCORE_WEIGHT = 4
_MAX_PERIOD_ROWS = 2000
_MIN_CONFLICT_PROBABILITY = 0.15
_MAX_SUBJECT_MEMORIES = 40
_MIN_GENERAL_QUERY_PROBABILITY = 0.9
_MIN_RECALL_PROBABILITY = 0.27
"""Lower than for a reply, because `recall` returns candidates and asserts nothing."""


@dataclass(frozen=True)
class AnswerCandidate:
    row: MemoryRow
    hit: Hit
    probability: float
    quote: AnnotatedText
    """The clauses of the memory that answer."""
    value: str = ""
    """The text of the answer span."""
    span_confidence: float = 0
    """Probability that `value` is the correct span."""
    is_expired: bool = False
    """Whether the statement applied to a period that has ended, such as "I'm away this week"."""
    features: dict[str, float] = field(default_factory=dict)
    """The calibration inputs from which `probability` was computed."""


class Answerer:
    def __init__(
        self, store: Store, index_manager: IndexManager, searcher: Searcher, clock: Clock, cross_encoder: CrossEncoder
    ) -> None:
        self._store, self._searcher, self._clock = store, searcher, clock
        self._index_manager, self._cross_encoder = index_manager, cross_encoder

    def build_question(
        self, parsed_message: ParsedMessage, clauses: Sequence[Clause], asker: str | None = None
    ) -> Question:
        return build_question(self._searcher, self._index_manager, parsed_message, clauses, asker)

    def parse_question(self, text: str) -> Question | None:
        """Return None if `text` has no clause."""
        parsed_message = parse_message(text[:MAX_QUERY_LENGTH])
        clauses = [
            clause for clause in parsed_message.clauses if clause.intent in QUESTION_INTENTS
        ] or parsed_message.clauses[:4]
        return self.build_question(parsed_message, clauses) if clauses else None

    def recall(self, text: str, question: Question, k: int) -> list[Hit]:
        if question.intent == "ask_overview":
            return [candidate.hit for candidate in self.get_overview(None, k)]
        if question.intent == "ask_about" and (subject_answers := self.find_about_subject(question)):
            return [candidate.hit for candidate in subject_answers[:k]]
        answers = self.find_answers(question)
        if not self._cross_encoder.load_error:
            is_keyword_query = len(tokenize_words(text)) == len(extract_terms(text)) or not text.isascii()
            min_probability = (
                _MIN_GENERAL_QUERY_PROBABILITY
                if question.personal_probability < MIN_PERSONAL_PROBABILITY
                and (not is_keyword_query or question.intent in SMALL_TALK_INTENTS)
                else _MIN_RECALL_PROBABILITY
            )
            min_probability = (
                LIKELY_PROBABILITY if candidates.select_numeric_terms(question.query.terms) else min_probability
            )
            answers = [
                candidate
                for candidate in answers
                if candidate.probability >= min_probability or _is_single_word_match(text, candidate)
            ]
        return [candidate.hit for candidate in answers[:k]]

    def find_answers(self, question: Question, excluded_ids: Collection[int] = ()) -> list[AnswerCandidate]:
        """Return the scored candidates, best first. Non-answers follow the answers, as near matches."""
        with self._index_manager.lock_index() as index:
            search_candidates = candidates.find_candidates(self._searcher, index, question, excluded_ids)
        scored_candidates: list[ScoredCandidate] = []
        for rank, candidate in enumerate(search_candidates[:_MAX_RERANK_CANDIDATES]):
            # A question may have many answers, so continue scoring while recent candidates are positive.
            should_score = rank < _RERANK_CANDIDATE_COUNT or any(
                scored_candidate.logit > 0 for scored_candidate in scored_candidates[-3:]
            )
            if should_score or any(
                scored_candidate.logit > 0 and scored_candidate.candidate.row.id == candidate.row.conflict
                for scored_candidate in scored_candidates
            ):
                scored_candidates.append(reranker.score_candidate(self._cross_encoder, question, candidate))
        if not question.asks_for_history:
            scored_candidates = self._resolve_superseded(question, scored_candidates)
        converter, calibration = MemoryConverter(self._store, self._clock), get_calibration("answer")
        answers = []
        for scored in scored_candidates:
            row, features = scored.candidate.row, reranker.compute_features(question, scored)
            answers.append(
                AnswerCandidate(
                    row,
                    Hit(converter(row), scored.candidate.score, scored.candidate.score_components),
                    calibration.compute_probability(features),
                    reranker.extract_answer_excerpt(self._cross_encoder, question, scored),
                    scored.value,
                    scored.span_confidence,
                    features=features,
                )
            )
        answers.sort(key=lambda answer: (answer.probability < LIKELY_PROBABILITY, -_compute_ranking_score(answer)))
        return _order_conflicts_newest_first(answers)

    def find_in_period(self, question: Question, date_range: tuple[date, date]) -> list[AnswerCandidate]:
        """Return the asker's memories of the days in `date_range`, the most similar to `question` first."""
        with self._index_manager.lock_index() as index:
            ids = list(islice(candidates.iter_ids_in_range(index, question, date_range), _MAX_PERIOD_ROWS))
        return self.wrap_rows(
            row
            for row in self._load_rows(ids)
            if candidates.is_eligible(question, row) and date_range[0] <= row.reference_date <= date_range[1]
        )

    def find_occurrences(self, question: Question, date_range: tuple[date, date] | None) -> list[MemoryRow]:
        """Return all memories in `date_range` that answer `question`. Identical texts are scored once."""
        with self._index_manager.lock_index() as index:
            ids = candidates.iter_ids_in_range(index, question, date_range)
        name_terms = set(extract_terms(" ".join(question.alias_map.aliases_by_name)))
        matching_rows, logits, miss_count = list[MemoryRow](), dict[str, float](), 0
        for row in (row for id_ in ids for row in self._load_rows([id_])):
            if candidates.is_eligible(question, row) and (
                not date_range or date_range[0] <= row.reference_date <= date_range[1]
            ):
                memory_text = question.alias_map.substitute_aliases(row.annotated_text.resolve_references())
                if memory_text not in logits:
                    logits[memory_text] = self._cross_encoder.score_answer(
                        reranker.rewrite_for_speaker(question, row), memory_text
                    ).logit
                    logits[memory_text] += _NAME_MATCH_BONUS * (
                        bool(name_terms) and name_terms <= set(extract_terms(memory_text))
                    )
                if logits[memory_text] > 0:
                    matching_rows.append(row)
                if (miss_count := 0 if logits[memory_text] > 0 else miss_count + 1) >= _MAX_CONSECUTIVE_MISSES:
                    break
        return sorted(matching_rows, key=lambda row: row.id)

    def apply_effective_dates(self, question: Question, answers: list[AnswerCandidate]) -> list[AnswerCandidate]:
        """Order `answers` by effective date.

        A fact that starts in the future follows the version that it supersedes, and expired statements come last.
        """
        if question.query.period or question.query.asks_for_time or question.asks_for_history:
            return answers
        today, current_answers, deferred_answers = (
            self._clock.now().date().toordinal(),
            list[AnswerCandidate](),
            list[AnswerCandidate](),
        )
        for candidate in answers:
            row = candidate.row
            first_day, last_day = row.date_range or (today, today)
            if first_day > today and rules.starts_on_date(row.text):
                current_answers += self.get_by_ids(row.replaces)
                deferred_answers.append(candidate)
            elif row.date_range and rules.starts_on_date(row.text) and row.local_time.date().toordinal() < first_day:
                current_answers.insert(0, candidate)  # The start date has been reached.
            elif first_day < last_day < today and rules.is_for_current_period(row.text):
                deferred_answers.append(replace(candidate, value="", span_confidence=0, is_expired=True))
            else:
                current_answers.append(candidate)
        return current_answers + deferred_answers or answers

    def add_history(self, answers: list[AnswerCandidate]) -> list[AnswerCandidate]:
        """Return `answers` with all their earlier and later versions, oldest first."""
        converter, answers_by_id = (
            MemoryConverter(self._store, self._clock),
            {answer.hit.memory.id: answer for answer in answers},
        )
        for row in (answer.row for answer in answers):
            versions = [*history.find_all_versions(self._store, row)]
            versions += self._load_rows(version.conflict for version in versions if version.conflict)
            for version in (version for version in versions if version.status != "released"):
                answers_by_id.setdefault(
                    version.id, AnswerCandidate(version, Hit(converter(version), 0, {}), 1, version.annotated_text)
                )
        return sorted(answers_by_id.values(), key=lambda answer: (answer.hit.memory.at, answer.hit.memory.id))

    def find_about_subject(self, question: Question) -> list[AnswerCandidate]:
        """Return the active statements about the person or thing that `question` names, oldest first."""
        with self._index_manager.lock_index() as index:
            matches = alias_lookup.find_subject_statements(index, question.alias_map, question.query.terms)
        matches = [(row, statements) for row, statements in matches if candidates.is_eligible(question, row)]
        converter = MemoryConverter(self._store, self._clock)
        return [
            AnswerCandidate(
                row,
                Hit(converter(row), row.importance, {"strength": row.importance}),
                1,
                row.annotated_text.build_excerpt(statements),
            )
            for row, statements in sorted(
                sorted(matches, key=lambda match: -match[0].importance)[:_MAX_SUBJECT_MEMORIES],
                key=lambda match: match[0].id,
            )
        ]

    def get_overview(self, speaker: str | None, count: int) -> list[AnswerCandidate]:
        converter = MemoryConverter(self._store, self._clock)
        return [
            AnswerCandidate(
                row, Hit(converter(row), row.importance, {"strength": row.importance}), 1, row.annotated_text
            )
            for row in memories.select_top_facts(self._store, speaker, count)
        ]

    def get_by_ids(self, ids: Iterable[int]) -> list[AnswerCandidate]:
        return self.wrap_rows(self._load_rows(ids))

    def wrap_rows(self, rows: Iterable[MemoryRow]) -> list[AnswerCandidate]:
        """Return a candidate with probability 1 for each of `rows` that is not released."""
        converter = MemoryConverter(self._store, self._clock)
        return [
            AnswerCandidate(row, Hit(converter(row), 0, {}), 1, row.annotated_text)
            for row in rows
            if row.status != "released"
        ]

    def has_terms(self, query_terms: Collection[str]) -> bool:
        with self._index_manager.lock_index() as index:
            return bool(query_terms) and all(term in index.keywords for term in query_terms)

    def _load_rows(self, ids: Iterable[int]) -> list[MemoryRow]:
        return self._index_manager.get_rows(*ids)

    def _resolve_superseded(
        self, question: Question, scored_candidates: list[ScoredCandidate]
    ) -> list[ScoredCandidate]:
        """Replace each superseded answer with its active version, even one worded differently: "I got laid off"."""
        active_by_id = {
            scored_candidate.candidate.row.id: scored_candidate
            for scored_candidate in scored_candidates
            if scored_candidate.candidate.row.status == "active"
        }
        for superseded_candidate in (
            scored_candidate
            for scored_candidate in scored_candidates
            if scored_candidate.candidate.row.status != "active" and scored_candidate.logit > 0
        ):
            versions = history.find_all_versions(self._store, superseded_candidate.candidate.row)
            for row in (row for row in versions if row.status == "active"):
                replacement = active_by_id.get(row.id) or reranker.score_candidate(
                    self._cross_encoder, question, superseded_candidate.candidate._replace(row=row)
                )
                if replacement.logit < superseded_candidate.logit:
                    active_by_id[row.id] = replacement._replace(
                        logit=superseded_candidate.logit, value=replacement.value if replacement.logit > 0 else ""
                    )
                else:
                    active_by_id[row.id] = replacement
        return list(active_by_id.values())


def _compute_ranking_score(answer: AnswerCandidate) -> float:
    return min(answer.features["logit"], CERTAIN_LOGIT) + _SEARCH_SCORE_WEIGHT * answer.hit.score


def _is_single_word_match(text: str, candidate: AnswerCandidate) -> bool:
    """Return whether `text` is a single word of the candidate's quote. A rare word may be parsed as small talk."""
    is_likely = candidate.probability >= LIKELY_PROBABILITY or not is_common_word(text.lower())
    return (
        is_likely
        and len(tokenize_words(text)) == 1
        and bool(extract_terms(text))
        and set(extract_terms(text)) <= set(extract_terms(candidate.quote.text))
    )


def _order_conflicts_newest_first(answers: list[AnswerCandidate]) -> list[AnswerCandidate]:
    """Move the newer of two conflicting statements before the older one."""
    for position, candidate in enumerate(answers):
        conflict_position = next(
            (i for i in range(position) if answers[i].hit.memory.id == candidate.hit.memory.conflict), None
        )
        if conflict_position is not None and candidate.probability >= _MIN_CONFLICT_PROBABILITY:
            answers.pop(position)
            answers.insert(
                conflict_position,
                replace(candidate, probability=max(candidate.probability, answers[conflict_position].probability)),
            )
    return answers
