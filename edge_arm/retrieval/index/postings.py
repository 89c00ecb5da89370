"""Posting lists: for each term, the slots that contain the term, with one entry per occurrence."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from xxhash import xxh3_64_intdigest

from edge_arm.retrieval.index.packed_map import PackedMap
from edge_arm.retrieval.index.vectors import Slots

_SLOT_BYTES = 4
_MAX_CACHED_COUNTS = 2000


def hash_text(text: str | None) -> int:
    """Return a hash that is stable across processes, unlike the built-in `hash`. Return 0 for None."""
    return 0 if text is None else xxh3_64_intdigest(text.encode(errors="replace")) >> 1


class Postings:
    def __init__(self, name: str, snapshot: Mapping[str, memoryview]) -> None:
        self._slots = PackedMap(name, snapshot)
        self._count_cache: dict[str, int] = {}
        """Cached because a search requests dozens of counts, many of them repeatedly."""

    def add_terms(self, slot: int, terms: Iterable[str]) -> None:
        slot_bytes = slot.to_bytes(_SLOT_BYTES, sys.byteorder)
        for term in terms:
            self._count_cache.pop(term, None)
            self._slots.append(hash_text(term), slot_bytes)

    def remove_entries(self, entries: Iterable[tuple[int, Iterable[str]]]) -> None:
        removed_slots_by_term = defaultdict(list)
        for slot, terms in entries:
            for term in terms:
                removed_slots_by_term[term].append(slot)
        for term, slots in removed_slots_by_term.items():
            self._count_cache.pop(term, None)
            current_slots = self[term]
            remaining_slots = (
                current_slots[current_slots != slots[0]]
                if len(slots) == 1
                else current_slots[~np.isin(current_slots, slots)]
            )
            self._slots[hash_text(term)] = remaining_slots.astype(np.int32).tobytes()

    def count_occurrences(self, term: str) -> int:
        if term not in self._count_cache:
            if len(self._count_cache) >= _MAX_CACHED_COUNTS:
                self._count_cache.clear()
            self._count_cache[term] = len(self._slots[hash_text(term)]) // _SLOT_BYTES
        return self._count_cache[term]

    def get_latest_slots(self, term: str, count: int) -> Slots:
        return np.frombuffer(self._slots[hash_text(term)], np.int32)[-count:].astype(np.int64)

    def __contains__(self, term: str) -> bool:
        return bool(len(self._slots[hash_text(term)]))

    def __getitem__(self, term: str) -> Slots:
        return np.frombuffer(self._slots[hash_text(term)], np.int32).astype(np.int64)

    def to_snapshot_parts(self) -> dict[str, list[memoryview]]:
        return self._slots.to_snapshot_parts()
