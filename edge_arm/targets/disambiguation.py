"""Narrow the memories that a description matches to those that a new statement replaces."""

from collections.abc import Callable, Sequence
from itertools import pairwise, starmap

from edge_arm.errors import InputError
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.records import Memory
from edge_arm.redaction import masked
from edge_arm.text.tokens import extract_terms

_MAX_LISTED_CANDIDATES = 8
_MAX_QUOTE_LENGTH = 80


class AmbiguousTargetError(InputError):
    """Raised when a description matches several memories and the new text does not identify the one to replace."""

    def __init__(self, candidates: Sequence[Memory]) -> None:
        self.candidates = candidates
        super().__init__(self.format_message(masked))

    def format_message(self, redact: Callable[[Memory], str]) -> str:
        listed_candidates = self.candidates[:_MAX_LISTED_CANDIDATES]
        quotes = "; ".join(f"#{memory.id} “{redact(memory)[:_MAX_QUOTE_LENGTH]}”" for memory in listed_candidates)
        return f"{len(self.candidates)} memories match, so nothing was replaced: {quotes}. Give an id."


def select_replaced(
    candidates: Sequence[Memory], description: str, new_text: str, entry_ids: set[int], cross_encoder: CrossEncoder
) -> tuple[Memory, ...]:
    """Return the `candidates` on the subject of `new_text`. Raises AmbiguousTargetError if they state different facts.

    `entry_ids` are the candidates that define a reminder or a list item. They only refer to a fact, so they are used
    only if there is no other candidate.
    """
    candidates = [memory for memory in candidates if memory.id not in entry_ids] or candidates
    if len(candidates) < 2:
        return tuple(candidates)
    request_terms = set(extract_terms(f"{description} {new_text}"))
    candidate_terms = {memory.id: set(extract_terms(_resolve_text(memory))) for memory in candidates}
    overlaps = {id_: len(memory_terms & request_terms) for id_, memory_terms in candidate_terms.items()}
    best_candidates = [memory for memory in candidates if overlaps[memory.id] == max(overlaps.values())]

    def are_versions(first: Memory, second: Memory) -> bool:
        """Return whether `first` and `second` state the same old value, or the newer supersedes the older."""
        shared_old_terms = candidate_terms[first.id] & candidate_terms[second.id] - request_terms
        if shared_old_terms and _extract_numbers(first) == _extract_numbers(second):
            return True
        older_memory, newer_memory = sorted((first, second), key=lambda memory: memory.id)
        return cross_encoder.score_supersession(_resolve_text(older_memory), _resolve_text(newer_memory)) > 0

    if not all(starmap(are_versions, pairwise(best_candidates))):
        raise AmbiguousTargetError(best_candidates)
    return tuple(
        memory for memory in candidates if memory in best_candidates or are_versions(memory, best_candidates[-1])
    )


def _resolve_text(memory: Memory) -> str:
    return " ".join([memory.text, *(referent for _, referent in memory.refers)])


def _extract_numbers(memory: Memory) -> frozenset[str]:
    return frozenset(term for term in extract_terms(memory.text) if not term.isalpha())
