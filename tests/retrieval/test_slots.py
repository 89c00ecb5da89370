import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.retrieval.index.slots import SlotTable


@given(st.lists(st.sampled_from([1, 2, 3, 5, 8, 13, 2**40])))
def test_slots_are_unique_and_reused_after_release(ids):
    table, expected, peak_count = SlotTable(), {}, 0
    for id_ in ids:
        if id_ in expected:
            assert table.free_slot(id_) == expected.pop(id_)
            with pytest.raises(KeyError):
                table[id_]
        else:
            expected[id_] = table.allocate_slot(id_)
        peak_count = max(peak_count, len(expected))
        assert {memory_id: table[memory_id] for memory_id in ids if memory_id in table} == expected
        assert len(set(expected.values()) & set(range(peak_count))) == len(table) == len(expected)
