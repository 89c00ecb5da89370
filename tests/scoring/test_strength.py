from dataclasses import fields

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm import InputError
from edge_arm.scoring import strength
from edge_arm.scoring.strength import PROFILES, SECONDS_PER_DAY, DecayProfile

BALANCED_PROFILE = PROFILES["balanced"]
profile_strategy = st.sampled_from(list(PROFILES.values()))
interval_strategy = st.lists(st.integers(0, 90), max_size=12)


def simulate_uses(interval_days, profile=BALANCED_PROFILE, rank=1):
    """Return the trace after one use per interval in `interval_days`. Each use on a new day advances one step."""
    trace = strength.create_trace(0, 0, profile)
    for gap_days in interval_days:
        trace = strength.record_use(
            trace, rank, trace.at + gap_days * SECONDS_PER_DAY, trace.step + bool(gap_days), profile
        )
    return trace


@pytest.mark.parametrize(("days", "percent"), [(0, 100), (1, 87), (7, 37), (30, 1)])
def test_retention_follows_the_published_curve(days, percent):
    assert round(100 * strength.compute_retention(days, BALANCED_PROFILE.first_stability)) == percent


def test_unused_memory_starts_at_0_3_and_fades_after_12_5_days():
    trace = simulate_uses([])
    assert strength.compute_strength(trace, 0, 0, BALANCED_PROFILE) == 0.3
    assert not strength.has_decayed(trace, 12.5 * SECONDS_PER_DAY, 0, BALANCED_PROFILE)
    assert strength.has_decayed(trace, 12.6 * SECONDS_PER_DAY, 0, BALANCED_PROFILE)


@pytest.mark.parametrize(("rank", "expected_increase"), [(1, 1 / 2), (2, 1 / 3), (5, 1 / 6)])
def test_use_adds_reciprocal_of_rank_plus_one(rank, expected_increase):
    assert simulate_uses([0], rank=rank).strength == pytest.approx(0.3 + expected_increase, abs=1e-4)


def test_alpha_applies_after_grace_period_and_below_use_threshold():
    two_use_trace, three_use_trace = simulate_uses([0, 0]), simulate_uses([0, 0, 0])
    assert strength.compute_strength(two_use_trace, 0, 5, BALANCED_PROFILE) == 1
    assert strength.compute_strength(two_use_trace, 0, 7, BALANCED_PROFILE) == pytest.approx(0.95**2)
    assert strength.compute_strength(three_use_trace, 0, 700, BALANCED_PROFILE) == 1


def test_only_spaced_use_adds_stability():
    assert simulate_uses([0, 1, 7]).stability == 7
    assert simulate_uses([8, 8]).stability == pytest.approx(7 * 1.1**2)
    assert simulate_uses([8] * 60).stability == 365


@pytest.mark.parametrize(
    ("interval_days", "expected"),
    [([0] * 30, False), ([1] * 5, False), ([1] * 6, True), ([30] * 4, False), ([30] * 5, True)],
)
def test_promotion_requires_distinct_days_or_spaced_uses(interval_days, expected):
    assert strength.should_consolidate(simulate_uses(interval_days), BALANCED_PROFILE) is expected


def test_promoted_memory_has_max_stability_and_never_fades():
    trace = strength.consolidate_trace(simulate_uses([1] * 6), BALANCED_PROFILE)
    assert trace.stability == 365
    assert not strength.should_consolidate(trace, BALANCED_PROFILE)
    assert not strength.has_decayed(trace, 9000 * SECONDS_PER_DAY, 9000, BALANCED_PROFILE)


def test_profiles_decay_from_conservative_to_aggressive():
    strength_by_profile = {
        name: strength.compute_strength(simulate_uses([], profile), 9 * SECONDS_PER_DAY, 9, profile)
        for name, profile in PROFILES.items()
    }
    assert strength_by_profile["conservative"] > strength_by_profile["balanced"] > strength_by_profile["aggressive"]
    assert [name for name, profile in PROFILES.items() if profile.expires] == ["aggressive"]


@given(profile_strategy, interval_strategy, st.integers(-30_000, 30_000), st.integers(0, 400))
def test_strength_is_in_unit_interval_and_nonincreasing_without_use(profile, interval_days, day, elapsed_days):
    trace = simulate_uses(interval_days, profile)
    earlier_strength, later_strength = (
        strength.compute_strength(trace, sample_day * SECONDS_PER_DAY, sample_day, profile)
        for sample_day in (day, day + elapsed_days)
    )
    assert 0 <= later_strength <= earlier_strength <= trace.strength <= 1


@given(profile_strategy, interval_strategy, st.integers(0, 900), st.integers(1, 20))
def test_use_never_reduces_strength_or_stability(profile, interval_days, gap_days, rank):
    trace = simulate_uses(interval_days, profile)
    now, step = trace.at + gap_days * SECONDS_PER_DAY, trace.step + gap_days
    updated_trace = strength.record_use(trace, rank, now, step, profile)
    assert updated_trace.strength >= strength.compute_strength(trace, now, step, profile)
    assert updated_trace.stability >= trace.stability


def test_use_after_clock_rollback_does_not_age_memory():
    now = 20_000 * SECONDS_PER_DAY
    updated_trace = strength.record_use(strength.create_trace(now, 0, BALANCED_PROFILE), 1, 0, 1, BALANCED_PROFILE)
    assert strength.compute_strength(updated_trace, now, 2, BALANCED_PROFILE) == 0.8


@pytest.mark.parametrize("name", [field.name for field in fields(DecayProfile)])
def test_parameters_are_adjustable_and_reject_invalid_values(name):
    assert getattr(BALANCED_PROFILE.adjusted({name: 1}), name) == 1
    for value in (-1, float("nan"), float("inf"), "high", None):
        with pytest.raises(InputError, match=f"{name} cannot be"):
            BALANCED_PROFILE.adjusted({name: value})
