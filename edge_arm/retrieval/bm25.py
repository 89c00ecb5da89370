"""BM25 scoring of a query against memories, messages and threads."""

from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_arm.retrieval.index.index import Index
from edge_arm.retrieval.index.postings import Postings
from edge_arm.retrieval.index.vectors import Slots
from edge_arm.retrieval.query import Query

Scores = NDArray[np.float64]

_K1 = 1.2
_B = 0.6
_MAX_TERMS = 32


class KeywordScorer:
    """BM25 scorer. Scores are normalized by the query's total weight: about 1 if every term occurs once."""

    def __init__(self, index: Index, query: Query) -> None:
        self._index = index
        terms_by_frequency = sorted(
            zip(query.terms, query.related_terms, strict=True),
            key=lambda pair: index.keywords.count_occurrences(pair[0]),
        )
        self._terms = [term for term, _ in terms_by_frequency[:_MAX_TERMS]]
        self._text_postings = self._get_postings(index.keywords)
        self._context_postings = self._get_postings(index.context_terms)
        self._related_postings = [
            _concatenate_slots([index.keywords[related_term] for related_term in related_terms])
            for _, related_terms in terms_by_frequency[:_MAX_TERMS]
        ]
        idf_values = np.array([index.compute_idf(len(slots)) for slots in self._text_postings])
        self._weights = idf_values / max(idf_values.sum(), index.compute_idf(3))
        self._slot_count = len(index.columns["id"])
        self._mean_length = max(index.total_length / max(len(index.slots), 1), 1)

    def find_top_slots(self, count: int, eligible: NDArray[np.bool_]) -> Slots:
        """Return the `count` eligible slots with the highest term weight in text, context text or related terms."""
        totals = np.zeros(self._slot_count, np.float32)
        for field_weight, posting_lists in (
            (1, self._text_postings),
            (0.5, self._context_postings),
            (0.3, self._related_postings),
        ):
            for weight, slots in zip(self._weights, posting_lists, strict=True):
                if len(slots):
                    totals[slots] += field_weight * weight
        matching_slots = np.flatnonzero((totals > 0) & eligible)
        return (
            matching_slots[np.argpartition(-totals[matching_slots], count)[:count]]
            if len(matching_slots) > count
            else matching_slots
        )

    def score_memories(self, slots: Slots) -> Scores:
        return self._compute_bm25(
            self._count_occurrences(self._text_postings, slots),
            self._index.columns["length"][slots] / self._mean_length,
        )

    def score_messages(self, slots: Slots, message_indices: Slots) -> Scores:
        """Return the BM25 score of each slot's message. `message_indices` are zero-based, one per slot."""
        return self._score_message_counts(
            self._count_occurrences(self._text_postings, slots), self._index.columns["length"][slots], message_indices
        )

    def compute_signals(self, slots: Slots, message_indices: Slots) -> dict[str, Scores]:
        columns = self._index.columns
        counts, lengths = self._count_occurrences(self._text_postings, slots), columns["length"][slots]
        message_scores = self._score_message_counts(counts, lengths, message_indices)
        context_counts = self._count_occurrences(self._context_postings, slots)
        return {
            "own_words": self._compute_bm25(counts, lengths / self._mean_length),
            "message_words": message_scores,
            "cue_words": self._compute_bm25(
                context_counts, np.maximum(columns["cue_length"][slots] / self._mean_length, 1)
            ),
            "related_words": self._weights
            @ ((self._count_occurrences(self._related_postings, slots) > 0) & (counts == 0)),
            "thread_words": np.where(columns["thread"][slots], self._score_threads(slots), message_scores),
        }

    def score_uncovered_terms(self, slots: Slots, top_mask: NDArray[np.bool_]) -> Scores:
        """Return, for each slot, the weight of its terms that no slot in `top_mask` has."""
        has_term = self._count_occurrences(self._text_postings, slots) > 0
        return np.asarray((self._weights * ~has_term[:, top_mask].any(axis=1)) @ has_term)

    def _score_message_counts(self, counts: Scores, lengths: Scores, message_indices: Slots) -> Scores:
        message_lengths = np.bincount(message_indices, lengths)
        message_counts = np.array([np.bincount(message_indices, row) for row in counts], np.float64).reshape(
            -1, len(message_lengths)
        )
        return self._compute_bm25(message_counts, message_lengths / max(message_lengths.mean(), 1))[message_indices]

    def _score_threads(self, slots: Slots) -> Scores:
        column = self._index.columns["thread"]
        threads, thread_indices = factorize_values(column[slots])
        counts = [
            np.bincount(column[posting_list], minlength=threads[-1] + 1)[threads]
            for posting_list in self._text_postings
        ]
        lengths = [self._index.thread_lengths[thread_id] for thread_id in threads.tolist()]
        relative_lengths = np.array(lengths) / max(median(lengths), 1)
        return self._compute_bm25(np.array(counts).reshape(-1, len(threads)), relative_lengths)[thread_indices]

    def _get_postings(self, postings: Postings) -> list[Slots]:
        return [postings[term] for term in self._terms]

    def _count_occurrences(self, posting_lists: list[Slots], slots: Slots) -> Scores:
        """Return the occurrence counts, with one row per term and one column per slot."""
        counts = np.zeros((len(posting_lists), len(slots) + 1))
        if not any(map(len, posting_lists)):
            return counts[:, 1:]
        # Position 0 collects the slots that were not requested.
        positions = np.zeros(self._slot_count, np.int32)
        positions[slots] = np.arange(1, len(slots) + 1)
        for row, posting_list in zip(counts, posting_lists, strict=True):
            if len(posting_list):
                row += np.bincount(positions[posting_list], minlength=len(row))
        return counts[:, 1:]

    def _compute_bm25(self, counts: Scores, relative_lengths: Scores) -> Scores:
        return np.asarray(self._weights @ (counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * relative_lengths))))


def factorize_values(values: NDArray[Any]) -> tuple[NDArray[Any], Slots]:
    """Return the sorted unique values and the inverse indices, like `np.unique` but twice as fast."""
    sorted_values = np.sort(values)
    # Keep these steps apart: nested in one expression, they take mypy minutes to resolve against numpy's overloads.
    first_values, later_values, previous_values = sorted_values[:1], sorted_values[1:], sorted_values[:-1]
    is_new = later_values != previous_values
    new_values = later_values[is_new]
    unique_values = np.concatenate([first_values, new_values])
    return unique_values, np.searchsorted(unique_values, values)


def _concatenate_slots(posting_lists: list[Slots]) -> Slots:
    return np.concatenate(posting_lists) if posting_lists else np.zeros(0, np.int64)
