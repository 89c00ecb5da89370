"""int8 vectors with exact search by usearch.

They are stored as a plain matrix, because usearch's file format retains removed vectors and does not detect corruption.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import onnxruntime  # noqa: F401  (loaded after usearch, it can crash the process)
from numpy.typing import NDArray
from usearch.compiled import MetricKind
from usearch.index import search

from edge_arm.scoring.gam_rag import Vector, normalize_vectors
from edge_arm.storage import snapshot

Slots = NDArray[np.int64]
_SCAN_BATCH_SIZE, _DEQUANTIZE_BATCH_SIZE = 16_384, 1024


def quantize_vector(vector: Vector) -> bytes:
    """Scale `vector` to the full int8 range, which loses far less precision than usearch's cast."""
    return np.round(vector / max(float(np.abs(vector).max()), 1e-9) * 127).astype(np.int8).tobytes()


def dequantize_vectors(vectors: Sequence[bytes]) -> Vector:
    return normalize_vectors(np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), -1).astype(np.float32))


def find_top_indices(values: Vector, count: int) -> Slots:
    """Return the indices of the `count` highest `values`, in descending order of value."""
    top_indices = np.argpartition(values, -count)[-count:] if count < len(values) else np.arange(len(values))
    return top_indices[np.argsort(-values[top_indices], kind="stable")]


class VectorIndex:
    def __init__(self, width: int, parts: Mapping[str, memoryview]) -> None:
        self.width = width
        self._snapshot_buffer = parts.get("vectors", memoryview(b""))
        self._snapshot_matrix = np.frombuffer(self._snapshot_buffer, np.int8).reshape(-1, width)
        self._overlay_matrix = np.zeros((0, width), np.int8)
        """The vectors added or changed since the snapshot, with spare capacity."""
        self._overlay_rows: dict[int, int] = {}
        """Row of `_overlay_matrix` for each slot."""
        self._size = len(self._snapshot_matrix)

    def set_vectors(self, slots: Sequence[int], vectors: Sequence[bytes]) -> None:
        """Store `vectors` in `slots`. An empty vector, or one of a different width, is stored as zeros."""
        self._size = max(self._size, max(slots) + 1)
        if (missing_row_count := len(self._overlay_rows) + len(slots) - len(self._overlay_matrix)) > 0:
            self._overlay_matrix = np.pad(
                self._overlay_matrix, ((0, missing_row_count + len(self._overlay_matrix) // 4), (0, 0))
            )
        for slot, vector in zip(slots, vectors, strict=True):
            row = self._overlay_rows.setdefault(slot, len(self._overlay_rows))
            self._overlay_matrix[row] = np.frombuffer(vector, np.int8) if len(vector) == self.width else 0

    def get_quantized_vectors(self, slots: Sequence[int] | Slots) -> NDArray[np.int8]:
        slot_array = np.asarray(slots, np.int64)
        if not self._overlay_rows:
            return self._snapshot_matrix[slot_array]
        rows = np.array([self._overlay_rows.get(slot, -1) for slot in slot_array.tolist()], np.int64)
        vectors = self._overlay_matrix[rows]
        vectors[rows < 0] = self._snapshot_matrix[slot_array[rows < 0]]
        return vectors

    def get_vectors(self, slots: Sequence[int] | Slots) -> Vector:
        return normalize_vectors(self.get_quantized_vectors(slots).astype(np.float32))

    def find_nearest_slots(self, query: Vector, count: int) -> Slots:
        """Return the `count` slots most similar to `query`, most similar first."""
        return find_top_indices(self.compute_similarities(query), count)

    def compute_similarities(self, query: Vector) -> Vector:
        """Return the cosine similarity of `query` to the vector of every slot."""
        quantized_query, cosines = (
            np.frombuffer(quantize_vector(query), np.int8)[None],
            np.zeros(self._size, np.float32),
        )
        for start in range(0, len(self._snapshot_matrix), _SCAN_BATCH_SIZE):
            batch = self._snapshot_matrix[start : start + _SCAN_BATCH_SIZE]
            cosines[start : start + len(batch)] = _compute_cosines(batch, quantized_query)
            self.release_pages()
        if self._overlay_rows:
            slots = np.fromiter(self._overlay_rows, np.int64, len(self._overlay_rows))
            cosines[slots] = _compute_cosines(self._overlay_matrix[: len(slots)], quantized_query)
        return cosines

    def compute_similarity_matrix(self, slots: Slots, queries: Vector) -> Vector:
        """Return the cosine similarities of `queries` (rows) to the vectors of `slots` (columns)."""
        cosines = np.zeros((len(queries), len(slots)), np.float32)
        for start in range(0, len(slots), _DEQUANTIZE_BATCH_SIZE):
            batch_slice = slice(start, start + _DEQUANTIZE_BATCH_SIZE)
            vectors = self.get_quantized_vectors(slots[batch_slice]).astype(np.float32)
            norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
            cosines[:, batch_slice] = (vectors @ queries.T).T / np.maximum(norms, 1)
            self.release_pages()
        return cosines

    def release_pages(self) -> None:
        """Unmap a large snapshot, whose pages would compete with the chat model's for RAM."""
        if len(self._snapshot_matrix) > _SCAN_BATCH_SIZE:
            snapshot.release_pages(self._snapshot_buffer)

    def to_snapshot_parts(self) -> dict[str, list[memoryview]]:
        chunks, next_slot = list[memoryview](), 0
        for slot, row in [*sorted(self._overlay_rows.items()), (self._size, None)]:
            for start in range(next_slot, slot, _SCAN_BATCH_SIZE):
                chunks.append(
                    self._snapshot_buffer[start * self.width : min(start + _SCAN_BATCH_SIZE, slot) * self.width]
                )
            if row is not None:
                chunks.append(self._overlay_matrix[row].data)
            next_slot = slot + 1
        return {"vectors": chunks}


def _compute_cosines(matrix: NDArray[np.int8], quantized_query: NDArray[np.int8]) -> Vector:
    """Return the cosine similarity of `quantized_query` to each row of `matrix`.

    With the arguments swapped, usearch returns every distance, three times faster than a top-k search.
    """
    return np.asarray(1 - search(quantized_query, matrix, 1, MetricKind.Cos, exact=True, threads=1).distances.ravel())
