"""The stored keys of released formats never change, regardless of attribute names."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from edge_arm.storage.metadata import Meta
from edge_arm.storage.rows import TABLES
from edge_arm.storage.store import Store
from edge_arm.storage.stored_fields import get_field_names

TEXT_KEYS = "id size text at offset role speaker conversation ref turn source"
RELEASED_KEYS = {
    "memories": f"""{TEXT_KEYS} trace importance message marks kind status cue told pinned standing hidden essential
        mentions confirmed about replaces replaced_by conflict clauses updates series figures organized vector""",
    "messages": f"{TEXT_KEYS} mark drew_on unsupported",
    "lessons": "id size text vector memory at expires noise origin trusted helpful weight day conversation",
    "sources": """id size path version run document read done me dates decimal spending format began needs undone
        place aligned offsets""",
    "events": "id size memory what at numbers",
    "tombstones": "id size mark at erasure source local_mark line cut neighbours file",
    "meta": """budget profile parameters learning folders embedder reembedded unembedded unfinished_import step
        step_day promoted expired_at clock format lineage highest copied_at organized removals evicted_months losses
        erasures erasing""",
}


def assert_preserved(stored_value, encoded_value):
    """Assert that `encoded_value` contains every value in `stored_value`.

    A later format may add a key to an object or append a field to a positional tuple.
    """
    if isinstance(stored_value, dict | list):
        for key, value in stored_value.items() if isinstance(stored_value, dict) else enumerate(stored_value):
            assert_preserved(value, encoded_value[key])
    else:
        assert encoded_value == stored_value


@pytest.mark.parametrize("record_type", [*TABLES, Meta])
def test_every_released_key_maps_to_field(record_type):
    expected = RELEASED_KEYS[getattr(record_type, "TABLE", "meta")].split()
    assert set(expected) <= get_field_names(record_type).keys()


@pytest.mark.parametrize("version", [1, 2])
def test_released_store_values_round_trip(tmp_path, version):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{version}.zip"), tmp_path / "old")
    with closing(Store(tmp_path / "old")) as store:
        for row_type in TABLES:
            details_by_id = dict(store.execute(f"SELECT id, details FROM {row_type.TABLE}"))
            assert details_by_id
            for row in store.get_rows(row_type):
                assert_preserved(json.loads(details_by_id[row.id]), json.loads(msgspec.json.encode(row.get_details())))
        encoded_meta = json.loads(msgspec.json.encode(store.meta.to_dict()))
        assert_preserved(
            {key: json.loads(value) for key, value in store.execute("SELECT key, value FROM meta")}, encoded_meta
        )
