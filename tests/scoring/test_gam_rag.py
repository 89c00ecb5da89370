import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.scoring import gam_rag
from edge_arm.scoring.gam_rag import HELPFUL_NOISE, UNHELPFUL_NOISE, FilterState, normalize_vectors

MEMORY_VECTOR = np.array([1, 0, 0], np.float32)
cosine_strategy = st.floats(-0.95, 0.95)


def build_query_vector(cosine):
    return np.array([cosine, (1 - cosine**2) ** 0.5, 0], np.float32)


def compute_gate_after_feedback(query, feedback_events, noise=None):
    state = FilterState(MEMORY_VECTOR)
    for is_helpful in feedback_events:
        state = gam_rag.update_state(
            state, query, is_helpful, noise or (HELPFUL_NOISE if is_helpful else UNHELPFUL_NOISE)
        )
    return gam_rag.compute_gate(state, MEMORY_VECTOR, query)


@given(cosine_strategy)
def test_gate_starts_at_one_and_follows_feedback_sign(cosine):
    query = build_query_vector(cosine)
    assert (
        compute_gate_after_feedback(query, [False])
        < compute_gate_after_feedback(query, [])
        == 1
        < compute_gate_after_feedback(query, [True])
    )


@given(st.lists(st.tuples(cosine_strategy, st.booleans(), st.floats(0.5, 400)), min_size=1, max_size=30))
def test_update_keeps_unit_norm_and_reduces_uncertainty(feedback_events):
    state = FilterState(MEMORY_VECTOR)
    for cosine, is_helpful, noise in feedback_events:
        previous_state, state = state, gam_rag.update_state(state, build_query_vector(cosine), is_helpful, noise)
        assert 0 < state.uncertainty < previous_state.uncertainty
        assert np.linalg.norm(state.vector) == pytest.approx(1, abs=1e-5)


def test_uncertainty_follows_the_kalman_gain():
    first_state = gam_rag.update_state(FilterState(MEMORY_VECTOR), build_query_vector(0.6), True, HELPFUL_NOISE)
    second_state = gam_rag.update_state(first_state, build_query_vector(0.6), False, UNHELPFUL_NOISE)
    assert (first_state.uncertainty, second_state.uncertainty) == pytest.approx((1 / 3, 1 / 4))


@given(cosine_strategy, st.floats(0, 1e6))
def test_implicit_feedback_moves_gate_less_than_explicit(cosine, perplexity):
    query = build_query_vector(cosine)
    assert compute_gate_after_feedback(
        query, [True], gam_rag.compute_reply_noise(perplexity)
    ) < compute_gate_after_feedback(query, [True])


def test_feedback_does_not_affect_orthogonal_query():
    state = gam_rag.update_state(FilterState(MEMORY_VECTOR), build_query_vector(0.5), True, HELPFUL_NOISE)
    assert gam_rag.compute_gate(state, MEMORY_VECTOR, np.array([0, 0, 1], np.float32)) == 1


@given(st.integers(700_000, 760_000))
def test_time_vector_similarity_decreases_with_distance(day):
    day_vector = gam_rag.encode_day(day)
    assert (
        day_vector @ gam_rag.encode_day(day + 1)
        > day_vector @ gam_rag.encode_day(day + 30)
        > day_vector @ gam_rag.encode_day(day + 3000)
    )


def test_normalizing_zero_vector_returns_zero():
    assert not normalize_vectors(np.zeros(3, np.float32)).any()
