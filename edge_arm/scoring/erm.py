"""ERM: a search key is a memory's vector plus a bounded weighted sum of helpful query vectors."""

from collections.abc import Sequence

import numpy as np

from edge_arm.scoring.gam_rag import Vector, normalize_vectors

MAX_EXPANSIONS = 8
MAX_SHIFT_NORM = 0.8
"""Maximum norm of the summed expansions. It is below 1, so a key has a positive cosine with its memory."""
_SATURATION_WINDOW_SIZE = 3
_SATURATION_MARGIN = 0.9


def compute_attribution_weights(key: Vector, query: Vector, expansion_vectors: Vector) -> list[float]:
    """Return the weight softmax(Δ)·Δ of each of `expansion_vectors`, or 0 where Δ is not positive.

    Δ is the gain in cosine similarity between `key` and `query` from adding that vector.
    """
    deltas = normalize_vectors(key + MAX_SHIFT_NORM * expansion_vectors) @ query - key @ query
    softmax_numerators = np.exp(deltas) * (deltas > 0)
    return [
        float(weight) for weight in softmax_numerators / max(float(softmax_numerators.sum()), 1e-9) * deltas.clip(0)
    ]


def expand_key(base_vector: Vector, expansion_vectors: Vector, weights: Sequence[float]) -> Vector:
    # Weights are cosine gains, about a quarter of the shift that produces them.
    shift = 4 * np.asarray(weights, np.float32) @ expansion_vectors
    return normalize_vectors(base_vector + shift * min(1, MAX_SHIFT_NORM / max(float(np.linalg.norm(shift)), 1e-9)))


def is_saturated(weights: Sequence[float]) -> bool:
    """Return whether each of the last `_SATURATION_WINDOW_SIZE` weights is a small fraction of the maximum.

    `weights` are ordered oldest first.
    """
    return len(weights) > _SATURATION_WINDOW_SIZE and max(weights[-_SATURATION_WINDOW_SIZE:]) < (
        1 - _SATURATION_MARGIN
    ) * max(weights)
