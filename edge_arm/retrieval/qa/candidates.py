"""Retrieve the candidate answers to a question, in the order in which the cross-encoder scores them."""

from collections.abc import Collection, Iterator
from datetime import date
from typing import NamedTuple

import numpy as np

from edge_arm.retrieval.index.index import Index
from edge_arm.retrieval.qa.question import Question
from edge_arm.retrieval.search import Searcher
from edge_arm.storage.rows import MemoryRow
from edge_arm.text.tokens import extract_terms

_POOL_SIZE = 32
_MAX_SCORE_GAP = 0.55
_MAX_OCCURRENCES = 20_000


class Candidate(NamedTuple):
    row: MemoryRow
    score: float
    score_components: dict[str, float]
    signals: dict[str, float]
    similarity: float | None
    """Cosine similarity to the adapted question vector, or None with a non-default embedder."""


def find_candidates(
    searcher: Searcher, index: Index, question: Question, excluded_ids: Collection[int]
) -> list[Candidate]:
    """Return the candidates, best first.

    Superseded memories are included, because an old version may match the question better than its replacement.
    """
    query, count = question.query, 2 * _POOL_SIZE if question.asks_for_all else _POOL_SIZE
    ranking = searcher.rank_memories(index, query, count, include_superseded=True)
    rows = enumerate(map(index.get_row, ranking.ids[:count]))
    eligible_rows = [(i, row) for i, row in rows if is_eligible(question, row) and row.id not in excluded_ids]
    vectors = index.vectors.get_vectors([index.slots[row.id] for _, row in eligible_rows])
    similarities = vectors @ searcher.embedding.apply_answer_adapter(query.vector)
    ranking_scores = 0.5 * similarities + 0.5 * ranking.scores[[i for i, _ in eligible_rows]]
    results, has_adapter = [], searcher.embedding.is_default
    for position in np.argsort(-ranking_scores, kind="stable"):
        i, row = eligible_rows[position]
        if question.asks_for_all or row.conflict or ranking_scores[position] > ranking_scores.max() - _MAX_SCORE_GAP:
            score, score_components, signals = (
                float(ranking.scores[i]),
                ranking.get_score_components(i),
                ranking.get_signals(i),
            )
            results.append(
                Candidate(row, score, score_components, signals, float(similarities[position]) if has_adapter else None)
            )
    numeric_terms = select_numeric_terms(query.terms)
    return [
        candidate for candidate in results if numeric_terms and numeric_terms <= set(extract_terms(candidate.row.text))
    ] or results


def iter_ids_in_range(index: Index, question: Question, date_range: tuple[date, date] | None) -> Iterator[int]:
    """Return the ids of the memories that may describe an event in `date_range`, best match first."""
    columns, query = index.columns, question.query
    ranking_scores = index.vectors.compute_similarities(query.vector).astype(np.float64)
    for term in query.terms:
        ranking_scores[index.keywords[term]] += 1 / len(query.terms)
    eligible_mask = (columns["current"] & ~columns["reply"])[: len(ranking_scores)]
    if date_range:  # A memory may describe an event up to 31 days before its creation.
        creation_days = columns["day"][: len(ranking_scores)]
        eligible_mask &= (creation_days >= date_range[0].toordinal()) & (
            creation_days <= date_range[1].toordinal() + 31
        )
    slots = np.flatnonzero(eligible_mask)
    return iter(index.get_ids(slots[np.argsort(-ranking_scores[slots], kind="stable")[:_MAX_OCCURRENCES]]))


def is_eligible(question: Question, row: MemoryRow) -> bool:
    query = question.query
    if row.role == "assistant" or query.targets_replies:
        return row.role == "assistant" and query.targets_replies
    # One speaker's first-person statement does not answer another speaker's first-person question.
    if not query.is_first_person or row.speaker == question.asker or row.speaker in query.speakers:
        return True
    return bool(
        question.asker
        and set(extract_terms(question.asker)) <= set(extract_terms(row.annotated_text.resolve_references()))
    )


def select_numeric_terms(all_terms: Collection[str]) -> set[str]:
    """Return the terms that contain a digit, such as "K9" or "902". The models distinguish these poorly."""
    return {term for term in all_terms if any(map(str.isdigit, term))}
