"""The candidate memories of one search."""

from collections.abc import Iterable
from itertools import count

import numpy as np

from edge_arm.retrieval.bm25 import Scores, factorize_values
from edge_arm.retrieval.index.index import Index
from edge_arm.retrieval.index.vectors import Slots
from edge_arm.scoring.gam_rag import Vector


class CandidatePool:
    """Candidate slots with parallel arrays of per-slot values, in insertion order."""

    def __init__(self, index: Index, similarities: Vector) -> None:
        """`similarities` holds the query's cosine similarity to every slot of `index`."""
        self._index, self._all_similarities = index, similarities
        self._message_norms: Scores = np.zeros(0)
        """For each slot, the norm of the sum of its message's vectors, or 0 until computed."""
        self._message_indices: Slots | None = None
        self.positions: dict[int, int] = {}
        self.slots: Slots = np.zeros(0, np.int64)
        self.similarities: Scores = np.zeros(0)

    @property
    def message_indices(self) -> Slots:
        """The zero-based message index of each slot, ordered by the "place" column."""
        if self._message_indices is None:
            self._message_indices = factorize_values(self._index.columns["place"][self.slots])[1]
        return self._message_indices

    def add_slots(self, slots: Iterable[int]) -> None:
        if new_slots := sorted(set(slots).difference(self.positions)):
            self.positions.update(zip(new_slots, count(len(self.slots))))
            self.slots, self._message_indices = np.concatenate([self.slots, new_slots]), None
            self._message_norms = np.concatenate([self._message_norms, np.zeros(len(new_slots))])
            self.similarities = self._all_similarities[self.slots].astype(np.float64)

    def compute_message_similarities(self) -> Scores:
        """Return, for each slot, the cosine similarity of the query and its message's summed vectors."""
        message_indices = self.message_indices
        sizes = np.bincount(message_indices)
        norms = np.where(sizes > 1, compute_group_max(message_indices, self._message_norms), 1)
        stale_messages = np.flatnonzero(np.bincount(message_indices, self._message_norms == 0) * (sizes > 1))
        if len(stale_messages):
            order, start_offsets = (
                np.argsort(message_indices, kind="stable"),
                (np.cumsum(sizes) - sizes)[stale_messages],
            )
            sums = self._index.vectors.get_vectors(self.slots[order[start_offsets]])
            for offset in range(1, sizes[stale_messages].max()):  # Several times faster than numpy's reduceat.
                longer_messages = np.flatnonzero(sizes[stale_messages] > offset)
                sums[longer_messages] += self._index.vectors.get_vectors(
                    self.slots[order[start_offsets[longer_messages] + offset]]
                )
            norms[stale_messages] = np.sqrt(np.vecdot(sums, sums)) + 1e-9
        self._message_norms = norms[message_indices]
        return np.asarray(np.bincount(message_indices, self.similarities) / norms)[message_indices]

    def compute_message_max(self, values: Scores) -> Scores:
        return compute_group_max(self.message_indices, values)[self.message_indices]

    def sum_by_slot(self, *mappings: dict[int, float]) -> Scores:
        """Return the sum of `mappings` for each slot. Every key must be a slot of the pool."""
        totals = np.zeros(len(self.slots))
        for values in filter(None, mappings):
            totals[[self.positions[slot] for slot in values]] += list(values.values())
        return totals


def compute_group_max(group_indices: Slots, values: Scores) -> Scores:
    """Return the maximum of `values` in each group, with a lower bound of 0."""
    maxima = np.zeros(group_indices.max() + 1)
    np.maximum.at(maxima, group_indices, values)
    return maxima
