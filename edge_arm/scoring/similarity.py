"""Combine the embedder's cosine similarity with a cross-encoder logit, because they fail on different pairs."""

import math

_LOGITS_PER_COSINE = 8


def compute_similarity_boost(
    similarity: float, baseline: float, *, minimum: float = -math.inf, maximum: float = math.inf
) -> float:
    """Return the amount to add to a logit: linear in `similarity`, 0 at `baseline`, and clamped to the bounds."""
    return min(max(_LOGITS_PER_COSINE * (similarity - baseline), minimum), maximum)
