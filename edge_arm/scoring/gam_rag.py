"""GAM-RAG: a Kalman-style state vector that moves toward helpful queries and away from unhelpful queries."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]

HELPFUL_NOISE = 0.5
UNHELPFUL_NOISE = 1.0
_PERIODS_IN_DAYS = np.geomspace(10, 20_000, 12)


class FilterState(NamedTuple):
    vector: Vector
    uncertainty: float = 1.0


def compute_reply_noise(perplexity: float) -> float:
    """Return the observation noise of feedback inferred from a reply.

    It is much higher than that of a user rating, and increases with `perplexity`.
    """
    return 4 * min(max(perplexity, 1), 100)


def update_state(state: FilterState, query: Vector, helpful: bool, noise: float) -> FilterState:
    """Return `state` after one observation of `query`.

    The target is +1 or -1: with the paper's 0 for unhelpful, a first negative rating would raise the gate.
    """
    gain = state.uncertainty / (state.uncertainty + noise)
    updated_vector = state.vector + gain * ((1 if helpful else -1) - float(query @ state.vector)) * query
    return FilterState(normalize_vectors(updated_vector), (1 - gain) * state.uncertainty)


def compute_gate(state: FilterState, initial_vector: Vector, query: Vector) -> float:
    """Return the score multiplier for `query`, centred on `initial_vector`.

    It is 1 without feedback, above 1 after positive feedback and below 1 after negative feedback.
    """
    return 1 + (1 - state.uncertainty) * float((state.vector - initial_vector) @ query)


def encode_day(day: int) -> Vector:
    """Encode the date ordinal `day` as a unit vector. Closer dates have a higher cosine similarity."""
    angles = 2 * math.pi * day / _PERIODS_IN_DAYS
    return normalize_vectors(np.concatenate([np.sin(angles), np.cos(angles)]).astype(np.float32))


def normalize_vectors(vectors: Vector) -> Vector:
    return np.asarray(vectors * (1 / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-9))[..., None], np.float32)


def to_probability(logit: float) -> float:
    return 1 / (1 + math.exp(-min(max(logit, -30), 30)))
