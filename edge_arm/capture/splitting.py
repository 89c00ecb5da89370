"""Split a clause from a compound statement, so that a command can modify only that clause."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from edge_arm.relations import history
from edge_arm.retrieval.embedding import Embedding
from edge_arm.retrieval.index.vectors import quantize_vector
from edge_arm.storage.batch import Batch
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store
from edge_arm.text.annotated_text import AnnotatedText


@dataclass(frozen=True)
class MemorySplit:
    original_row: MemoryRow
    segments: tuple[AnnotatedText, ...] = ()
    """The target text and the remainder. Empty if the entire memory is the target."""
    vectors: tuple[bytes, ...] = ()


def prepare_splits(
    store: Store, embedding: Embedding, targets: Iterable[tuple[MemoryRow, str]]
) -> dict[int, MemorySplit]:
    """Return the split of each (row, target text) pair in `targets`, keyed by row id.

    This computes embeddings, so call it outside a transaction.
    """
    splits = {}
    for row, text in targets:
        remainder = row.annotated_text.remove_excerpt(text) if text != row.text else None
        if remainder and remainder.text:
            embedding.check_embedder_identity(store)
            segments = row.annotated_text.build_excerpt(row.annotated_text.find_excerpt_statements(text)), remainder
            splits[row.id] = MemorySplit(
                row,
                segments,
                tuple(map(quantize_vector, embedding.embed_texts([segment.text for segment in segments]))),
            )
        else:
            splits[row.id] = MemorySplit(row)
    return splits


def apply_split(
    store: Store, batch: Batch, memory_split: MemorySplit, row: MemoryRow
) -> tuple[MemoryRow, MemoryRow | None] | None:
    """Return the target row, which keeps its id, and the remainder row, which is added to `batch`.

    Return None if the text of `row` changed after `memory_split` was prepared.
    """
    if row.text != memory_split.original_row.text:
        return None
    if not memory_split.segments:
        return row, None
    target_row, remainder_row = (
        replace(
            row,
            text=segment.text,
            clauses=segment.parsed_clauses,
            vector=vector,
            organizer_category=row.organizer_category or memory_split.original_row.organizer_category,
        )
        for segment, vector in zip(memory_split.segments, memory_split.vectors, strict=True)
    )
    remainder_row = replace(history.clear_history(remainder_row), id=store.allocate_id(MemoryRow))
    batch.add_rows(remainder_row)
    return target_row, remainder_row
