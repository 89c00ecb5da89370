from hypothesis import given
from hypothesis import strategies as st

from edge_arm.scoring.eviction_priority import compute_value_per_byte

fraction_strategy = st.floats(0, 0.9)
memory_strategy = st.fixed_dictionaries(
    {
        "importance": fraction_strategy,
        "strength": fraction_strategy,
        "age_days": st.floats(0, 9000),
        "size_bytes": st.integers(500, 5000),
    }
)


@given(memory_strategy)
def test_priority_increases_with_importance_and_strength(memory):
    for name, increment in {"importance": 0.1, "strength": 0.1}.items():
        assert compute_value_per_byte(**memory | {name: memory[name] + increment}) > compute_value_per_byte(**memory)


@given(memory_strategy)
def test_priority_decreases_with_age_and_size_but_stays_positive(memory):
    for overrides in ({"age_days": memory["age_days"] + 30}, {"size_bytes": memory["size_bytes"] + 1000}):
        assert 0 < compute_value_per_byte(**memory | overrides) < compute_value_per_byte(**memory)


def test_priority_distinguishes_near_zero_strengths():
    assert compute_value_per_byte(0.5, 1e-4, 300, 800) > 1.1 * compute_value_per_byte(0.5, 1e-20, 300, 800)
