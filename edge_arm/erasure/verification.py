"""Verify an erasure by recounting the rows and scanning every byte of the files."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge_arm.erasure.plan import PurgePlan
from edge_arm.nlu.secret_values import SecretValue
from edge_arm.retrieval.index.index import Index
from edge_arm.storage import byte_scan
from edge_arm.storage.queries import memories, messages
from edge_arm.storage.rows import LessonRow, MemoryRow, MessageRow, SourceRow
from edge_arm.storage.store import Store
from edge_arm.text.sentences import ELLIPSIS_SEPARATOR
from edge_arm.text.tokens import extract_terms

_MAX_SAMPLE_TEXTS = 20
_MAX_SAMPLE_VECTORS = 4
_MAX_PATTERN_BYTES = 48
"""Small enough for a pattern to fit within one block of the database file."""
_MIN_PATTERN_LENGTH = 7
"""Shorter patterns occur by coincidence in vectors and timestamps."""


@dataclass(frozen=True)
class ScanPatterns:
    """The texts, byte sequences and secret values to search for in the files."""

    texts: tuple[str, ...] = ()
    byte_patterns: tuple[bytes, ...] = ()
    values: tuple[SecretValue, ...] = ()

    def count_matches(self, files: Collection[Path], *, include_short_values: bool = False) -> int:
        values = [
            value.variants[-1]
            for value in self.values
            if include_short_values or len(value.normalized_text) >= _MIN_PATTERN_LENGTH
        ]
        exact_counts = byte_scan.count_in_files(files, [*map(str.encode, self.texts), *self.byte_patterns])
        return sum(exact_counts) + len(byte_scan.find_values_in_files(files, values))

    def exclude_stored(self, store: Store) -> ScanPatterns:
        """Return a copy without the patterns that live rows of `store` still contain, such as
        another speaker's text.
        """
        texts = [text for text in self.texts if not _has_stored_match(store, re.escape(text))]
        values = [value for value in self.values if not _has_stored_match(store, value.prefilter_pattern)]
        return replace(self, texts=tuple(texts), values=tuple(values))


def build_scan_patterns(store: Store, plan: PurgePlan) -> ScanPatterns:
    """Build patterns from the ends of a sample of the erased texts, a few of their vectors, and every secret value."""
    rows = sorted(
        (row for row, _ in plan.get_edits(MemoryRow) if row.id in plan.erased_texts), key=lambda row: row.role != "user"
    )
    texts = [plan.erased_texts[row.id] for row in rows[:_MAX_SAMPLE_TEXTS]]
    texts = (
        texts
        or [message.text for message, remainder in plan.get_edits(MessageRow) if not remainder][:_MAX_SAMPLE_TEXTS]
    )
    unique_rows = [row for row in rows[:_MAX_SAMPLE_VECTORS] if not _has_retained_duplicate(store, plan, row)]
    vectors = [(row.vector or b"")[:_MAX_PATTERN_BYTES] for row in store.load_vectors(unique_rows)]
    return ScanPatterns(extract_text_ends(texts)[:_MAX_SAMPLE_TEXTS], tuple(filter(any, vectors)), tuple(plan.values))


def extract_text_ends(texts: Iterable[str]) -> tuple[str, ...]:
    encoded_texts = [text.split(ELLIPSIS_SEPARATOR)[-1].encode() for text in texts]
    ends = (end for text in encoded_texts for end in (text[:_MAX_PATTERN_BYTES], text[-_MAX_PATTERN_BYTES:]))
    return tuple(dict.fromkeys(end.decode(errors="ignore") for end in ends if len(end) >= _MIN_PATTERN_LENGTH))


def can_scan_store(store: Store) -> bool:
    """Return whether the scan finds data known to be in `store`. If not, an empty scan result is inconclusive."""
    control_pattern = (memories.get_sample_text(store) or store.meta.lineage).encode()[:_MAX_PATTERN_BYTES]
    return byte_scan.is_in_files(
        [store.directory.database_path, *filter(Path.exists, [store.directory.wal_path])], control_pattern
    )


def count_remaining_rows(store: Store, plan: PurgePlan) -> dict[str, int]:
    """Count the rows in `plan` that are still unchanged, by querying the database independently of the purge."""

    def count_unchanged(row_type: type[MemoryRow | MessageRow]) -> int:
        original_texts = {
            row.id: row.text
            for row, remainder in plan.get_edits(row_type)
            if not remainder or remainder.text != row.text
        }
        return sum(row.text == original_texts[row.id] for row in store.get_rows(row_type, original_texts))

    return {
        "memories": count_unchanged(MemoryRow),
        "transcripts": count_unchanged(MessageRow),
        "lessons": len(store.get_rows(LessonRow, [lesson.id for lesson, _ in plan.get_edits(LessonRow)])),
    }


def count_index_matches(index: Index, plan: PurgePlan) -> dict[str, int]:
    """Count the target memories of `plan` that `index` still contains, by vector and by keyword."""
    slots = np.flatnonzero(np.isin(index.columns["id"], list(plan.erased_texts)))
    erased_terms = {
        term for part in list(plan.erased_texts.values())[:_MAX_SAMPLE_TEXTS] for term in extract_terms(part)
    }
    matching_slots = {slot for term in erased_terms for slot in index.keywords[term].tolist()}
    orphan_slots = {slot for slot in matching_slots if not index.columns["id"][slot]}
    return {
        "vectors": int(index.vectors.get_quantized_vectors(slots).any(axis=1).sum()),
        "keywords": len(matching_slots.intersection(slots.tolist()) | orphan_slots),
    }


def _has_retained_duplicate(store: Store, plan: PurgePlan, row: MemoryRow) -> bool:
    prefix_matches = memories.select_by_text_pattern(store, f"^{re.escape(row.text[:200])}")
    return any(candidate.text == row.text and plan.get_latest_version(candidate) for candidate in prefix_matches)


def _has_stored_match(store: Store, pattern: str) -> bool:
    return bool(
        memories.select_by_any_field(store, pattern)
        or messages.select_by_any_field(store, pattern)
        or any(memories.has_matching_row(store, row_type, pattern) for row_type in (LessonRow, SourceRow))
    )
