"""The text of the indexed terms. The postings store only their hashes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from edge_arm.retrieval.index.packed_map import PackedMap


class Vocabulary:
    """Alphabetic ASCII terms, grouped by first letter."""

    def __init__(self, snapshot: Mapping[str, memoryview]) -> None:
        self._terms = PackedMap("vocabulary", snapshot)

    def add_terms(self, terms: Iterable[str]) -> None:
        """Add `terms`, which must not already be in the vocabulary."""
        for term in filter(_is_alphabetic_term, terms):
            self._terms.append(ord(term[0]), f"{term} ".encode())

    def remove_terms(self, terms: Iterable[str]) -> None:
        removed_by_initial = defaultdict(set)
        for term in filter(_is_alphabetic_term, terms):
            removed_by_initial[term[0]].add(term)
        for letter, removed_terms in removed_by_initial.items():
            self._terms[ord(letter)] = "".join(
                f"{stored_term} "
                for stored_term in self.get_terms_by_initial(letter)
                if stored_term not in removed_terms
            ).encode()

    def get_terms_by_initial(self, word: str) -> list[str]:
        return str(self._terms[ord(word[0])], "ascii").split()

    def to_snapshot_parts(self) -> dict[str, list[memoryview]]:
        return self._terms.to_snapshot_parts()


def _is_alphabetic_term(term: str) -> bool:
    return len(term) > 2 and term.isascii() and term.isalpha()
