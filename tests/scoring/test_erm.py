import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.scoring import erm
from edge_arm.scoring.gam_rag import normalize_vectors

seed_strategy = st.integers(0, 10_000)


def generate_unit_vectors(seed, count):
    return normalize_vectors(np.random.default_rng(seed).normal(size=(count, 8)).astype(np.float32))


@given(seed_strategy, st.lists(st.floats(0, 1000), min_size=1, max_size=erm.MAX_EXPANSIONS))
def test_key_expansion_is_bounded_by_max_shift(seed, weights):
    base_vector, *unit_vectors = generate_unit_vectors(seed, len(weights) + 1)
    key = erm.expand_key(base_vector, np.array(unit_vectors), weights)
    assert np.linalg.norm(key) == pytest.approx(1, abs=1e-5)
    assert key @ base_vector >= (1 - erm.MAX_SHIFT_NORM**2) ** 0.5 - 1e-5


@given(seed_strategy)
def test_only_unit_that_increases_similarity_gets_weight(seed):
    key, query = generate_unit_vectors(seed, 2)
    aligned_weight, opposed_weight = erm.compute_attribution_weights(key, query, np.array([query, -query]))
    assert aligned_weight > opposed_weight == 0
    assert erm.expand_key(key, np.array([query]), [aligned_weight]) @ query > key @ query


def test_zero_weight_leaves_key_unchanged():
    base_vector, expansion_vector = generate_unit_vectors(0, 2)
    assert erm.expand_key(base_vector, np.array([expansion_vector]), [0]) == pytest.approx(base_vector, abs=1e-6)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [([], False), ([0.5, 0.01, 0.01], False), ([0.5, 0.01, 0.01, 0.01], True), ([0.5, 0.01, 0.2, 0.01], False)],
)
def test_key_saturates_after_three_consecutive_small_gains(weights, expected):
    assert erm.is_saturated(weights) is expected
