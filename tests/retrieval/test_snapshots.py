"""Tests that an index snapshot speeds up opening without changing any result."""

import shutil
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm import MemoryBank, restore_backup
from edge_arm.retrieval.index import manager
from edge_arm.retrieval.index.index import LAYOUT_VERSION, Index
from edge_arm.retrieval.index.packed_map import PackedMap
from edge_arm.retrieval.index.postings import hash_text
from edge_arm.scoring.strength import PROFILES, Trace, compute_strength, compute_strengths
from edge_arm.storage.rows import MemoryRow
from tests.storage.file_inspection import (
    find_files_containing,
    generate_notes,
    get_directory_size,
    list_memory_texts,
    monitor_directory_size,
)

QUESTIONS = ["What does crate 7 hold?", "Where does Oskar live?", "jazz", "What is my safe code?"]
SECRET = "My safe code is QX7-4492-KD."


@pytest.fixture(autouse=True)
def low_snapshot_threshold(monkeypatch):
    monkeypatch.setattr(manager, "_MIN_UNSAVED_ROWS", 20)


@pytest.fixture
def snapshot_path(home_directory, clock):
    with MemoryBank.open(clock=clock) as bank:
        bank.remember(" ".join(generate_notes(0, 30)), conversation="crates")
        bank.remember("I live in Ghent.", speaker="Oskar", conversation="Oskar Lindqvist")
        bank.remember(SECRET)
    assert (bank.path / "indexes.snapshot").exists()
    return bank.path / "indexes.snapshot"


@pytest.fixture
def indexed_row_counts(monkeypatch):
    counts, original_put = [], Index.upsert_rows
    monkeypatch.setattr(Index, "upsert_rows", lambda index, rows: counts.append(len(rows)) or original_put(index, rows))
    return counts


def run_queries(bank):
    return [[(hit.memory, round(hit.score, 5)) for hit in bank.search(question, 50)] for question in QUESTIONS]


def run_queries_without_snapshot(bank, tmp_path, clock):
    copy_path = shutil.copytree(bank.path, tmp_path / "copy", ignore=shutil.ignore_patterns("*.snapshot"))
    with MemoryBank.open(copy_path, clock=clock) as rebuilt_bank:
        return run_queries(rebuilt_bank)


def test_open_indexes_only_rows_newer_than_snapshot(snapshot_path, clock, indexed_row_counts):
    with MemoryBank.open(clock=clock) as bank:
        assert sum(indexed_row_counts) == 0
        bank.remember("I keep bees.")
    indexed_row_counts.clear()
    with MemoryBank.open(clock=clock) as bank:
        assert (bank.search("bees")[0].memory.text, sum(indexed_row_counts)) == ("I keep bees.", 1)


def test_updated_snapshot_matches_rebuilt_index(snapshot_path, clock, tmp_path):
    with MemoryBank.open(clock=clock) as writer, MemoryBank.open(clock=clock) as reader:
        writer.supersede(3, "Crate 2 is empty now.")
        writer.release(4)
        writer.recall("What does crate 7 hold?")
        (tmp_path / "a.md").write_text("Oskar plays jazz.")
        writer.ingest(tmp_path / "a.md")
        (tmp_path / "a.md").write_text("Oskar has given up jazz for opera.")
        writer.sync()
        with MemoryBank.open(clock=clock) as reopened_bank:
            assert (
                run_queries(writer)
                == run_queries(reader)
                == run_queries(reopened_bank)
                == run_queries_without_snapshot(writer, tmp_path, clock)
            )


@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda data: b"", lambda data: data[:-1], lambda data: data.replace(b"Ghent", b"Leeds")],
    ids=["emptied", "cut short", "changed"],
)
def test_corrupt_snapshot_is_rebuilt(snapshot_path, clock, corrupt_bytes):
    original_bytes = snapshot_path.read_bytes()
    snapshot_path.write_bytes(corrupt_bytes(original_bytes))
    with MemoryBank.open(clock=clock) as bank:
        assert bank.search("Where does Oskar live?")[0].memory.text == "I live in Ghent."
    assert b"Ghent" in snapshot_path.read_bytes()


@pytest.mark.parametrize("operation", ["purge", "restore"])
def test_snapshot_predating_purge_or_restore_is_discarded(snapshot_path, clock, home_directory, operation):
    stale_bytes = snapshot_path.read_bytes()
    with MemoryBank.open(clock=clock) as bank:
        backup = bank.backup()
        bank.purge("my safe code")
    if operation == "restore":
        restore_backup(backup)
    snapshot_path.write_bytes(stale_bytes)
    with MemoryBank.open(clock=clock) as bank:
        assert SECRET not in [hit.memory.text for hit in bank.search("safe code")]
    assert find_files_containing(home_directory, "QX7-4492") == []


def test_purge_removes_secret_from_snapshot_and_other_instances(snapshot_path, clock, home_directory, tmp_path):
    with MemoryBank.open(clock=clock) as bank, MemoryBank.open(clock=clock) as other_bank:
        assert snapshot_path in find_files_containing(home_directory, "QX7-4492")
        assert bank.purge("my safe code").verified and bank.purge(bank.select(person="Oskar")).verified
        assert find_files_containing(home_directory, "QX7-4492") == find_files_containing(home_directory, "Oskar") == []
        assert snapshot_path in find_files_containing(home_directory, "Crate 7")
        assert run_queries(other_bank) == run_queries_without_snapshot(bank, tmp_path, clock)
    # A name could be recovered from its hash by brute force.
    for word in ("Oskar Lindqvist", "Oskar", "ghent"):
        assert np.int64(hash_text(word)).tobytes() not in snapshot_path.read_bytes()


def test_snapshot_counts_toward_budget_and_full_store_stays_within_it(snapshot_path, clock):
    with MemoryBank.open(clock=clock) as bank:
        assert bank.usage().on_disk >= get_directory_size(bank.path) - 100
        bank.configure(budget="1MB")
        with monitor_directory_size(bank.path) as sizes:
            for start in range(100, 500, 40):
                bank.observe(
                    " ".join(f"I really love the Opus {number} recordings." for number in range(start, start + 40))
                )
                bank.consolidate()
        assert max(sizes) <= 1_000_000
        assert SECRET in list_memory_texts(bank)


def test_search_works_without_capacity_for_snapshot(snapshot_path, clock, monkeypatch):
    monkeypatch.setattr("edge_arm.storage.capacity.compute_snapshot_limit", lambda *_: 0)
    with MemoryBank.open(clock=clock) as bank:
        assert bank.purge("my safe code").verified
        assert bank.search("Where does Oskar live?")[0].memory.text == "I live in Ghent."
    assert not snapshot_path.exists()


def test_daily_backup_runs_on_first_write_not_on_open(snapshot_path, clock):
    clock.advance(days=1)
    with MemoryBank.open(clock=clock) as bank:
        bank.search("jazz")
        assert bank.stats().backups == 0
        bank.remember("I keep bees.")
        assert bank.stats().backups == 1


def test_index_content_change_requires_layout_version_bump():
    sample_texts = [
        "Zoë's mum bought 2 bikes in New York.",
        "# Wifi codes\nThe guests' one is larch-42.",
        "我的猫叫豆豆",
    ]
    index, trace = Index(4, {}), Trace(0, 0, 0.3, 7)
    for id_, text in enumerate(sample_texts, 1):
        index.upsert_rows(
            [MemoryRow(id=id_, text=text, at=0, trace=trace, importance=0.5, message=id_, fingerprints=(1,))]
        )
    chunks = (chunk for _, part in sorted(index.to_snapshot_parts().items()) for chunk in part)
    assert (LAYOUT_VERSION, zlib.crc32(b"".join(chunks))) == (3, 317669139)


KEY_STRATEGY = st.integers(-5, 5) | st.sampled_from([-(2**63), 2**63 - 1])


@given(
    st.lists(st.tuples(st.sampled_from(["set", "append", "save"]), KEY_STRATEGY, st.binary(max_size=4)), max_size=30)
)
def test_packed_map_matches_dict_across_snapshots(steps):
    packed_map, expected_map = PackedMap("m", {}), {}
    for step, key, value in steps:
        if step == "set":
            packed_map[key] = expected_map[key] = value
        elif step == "append":
            packed_map.append(key, value)
            expected_map[key] = expected_map.get(key, b"") + value
        else:
            packed_map = PackedMap(
                "m", {name: memoryview(b"".join(part)) for name, part in packed_map.to_snapshot_parts().items()}
            )
        assert {key: bytes(packed_map[key]) for key in expected_map} == expected_map
    assert sum(chunk.nbytes for chunk in packed_map.to_snapshot_parts()["m keys"]) == 8 * sum(
        map(bool, expected_map.values())
    )


@given(
    st.builds(
        Trace, st.integers(0, 10**7), st.integers(0, 50), st.floats(0, 1), st.floats(0.1, 365), st.integers(0, 9)
    ),
    st.integers(0, 10**7),
    st.sampled_from(list(PROFILES.values())),
)
def test_vectorized_strength_matches_scalar_strength(trace, now, profile):
    columns = {name: np.array([value]) for name, value in trace._asdict().items()}
    assert compute_strengths(columns, now, 40, profile)[0] == pytest.approx(compute_strength(trace, now, 40, profile))
