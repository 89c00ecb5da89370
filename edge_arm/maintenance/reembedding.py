"""Re-embed every row with the current embedder, in batches that survive process termination."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from edge_arm.errors import WRITE_REJECTION_ERRORS
from edge_arm.maintenance.eviction import commit_within_budget
from edge_arm.progress import Progress
from edge_arm.retrieval.index.vectors import quantize_vector
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import memories, tables
from edge_arm.storage.rows import LessonRow, MemoryRow
from edge_arm.storage.store import Store

if TYPE_CHECKING:
    from edge_arm_models.embedder import Embedder

_BATCH_SIZE = 128


def update_vectors(store: Store, clock: Clock, progress: Progress, embedder: Embedder) -> None:
    """Re-embed the store if `embedder` changed, then embed rows with no vector. Call when it is loaded."""
    reembed_store(store, clock, embedder, progress)
    embed_missing_vectors(store, clock, embedder)


def reembed_store(store: Store, clock: Clock, embedder: Embedder, progress: Progress) -> None:
    """Record the identity of `embedder` immediately, then re-embed each table with a saved checkpoint."""
    if store.meta.embedder != embedder.identity:
        with store.transaction() as batch:
            batch.meta.embedder = embedder.identity
            batch.meta.reembedding_progress = {} if store.table_sizes[MemoryRow.TABLE] else None
            store.commit(batch)
    if store.meta.reembedding_progress is None or not store.is_writable():
        return
    _reembed_table(store, clock, embedder, MemoryRow, progress)
    _reembed_table(store, clock, embedder, LessonRow, progress)
    with store.transaction() as batch:
        batch.meta.reembedding_progress = None
        store.commit(batch)


def embed_missing_vectors(store: Store, clock: Clock, embedder: Embedder) -> None:
    """Embed the rows that a purge or repair changed; those operations run no model and store no vector."""
    if not store.meta.has_unembedded_memories or store.meta.reembedding_progress is not None:
        return
    with suppress(*WRITE_REJECTION_ERRORS):
        rows = memories.select_unembedded(store)
        for start in range(0, len(rows), _BATCH_SIZE):
            _embed_rows(store, clock, embedder, rows[start : start + _BATCH_SIZE])
        with store.transaction() as batch:
            batch.meta.has_unembedded_memories = bool(memories.select_unembedded(store))
            store.commit(batch)


def _reembed_table[Embedded: (MemoryRow, LessonRow)](
    store: Store, clock: Clock, embedder: Embedder, row_type: type[Embedded], progress: Progress
) -> None:
    last_id, total_count = (
        (store.meta.reembedding_progress or {}).get(row_type.TABLE, 0),
        tables.count_rows(store, row_type),
    )
    completed_count = total_count - tables.count_rows(store, row_type, after_id=last_id)
    while rows := tables.select_page(store, row_type, last_id, _BATCH_SIZE):
        progress("Re-embedding for the new embedder", completed_count, total_count)
        _embed_rows(store, clock, embedder, rows)
        last_id, completed_count = rows[-1].id, completed_count + len(rows)


def _embed_rows[Embedded: (MemoryRow, LessonRow)](
    store: Store, clock: Clock, embedder: Embedder, rows: list[Embedded]
) -> None:
    """Embed and commit `rows`, skipping any whose text another writer changed concurrently."""
    texts = [row.text for row in rows]
    vectors = dict(zip(texts, map(quantize_vector, embedder.embed(texts)), strict=True))
    with store.transaction() as batch:
        current_rows = store.get_rows(type(rows[0]), [row.id for row in rows])
        batch.add_rows(*(replace(row, vector=vectors[row.text]) for row in current_rows if row.text in vectors))
        if batch.meta.reembedding_progress is not None:
            batch.meta.reembedding_progress = batch.meta.reembedding_progress | {rows[0].TABLE: rows[-1].id}
        commit_within_budget(store, clock, batch)
