import os
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_arm import InputError, MemoryBank, StoreError, restore_backup
from edge_arm.storage import byte_scan, database
from edge_arm.storage.batch import Batch
from edge_arm.storage.rows import MessageRow, SourceRow
from edge_arm.storage.store import Store
from tests.storage.file_inspection import list_memory_texts, read_directory_files

RETAINED_TEXT = "I'm allergic to penicillin."


def corrupt_one_byte(data):
    offset = data.index(b"penicillin")
    return data[:offset] + b"q" + data[offset + 1 :]


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("memory.duckdb", lambda data: b""),
        ("memory.duckdb", lambda data: data[: len(data) // 2]),
        ("memory.duckdb", lambda data: bytes(4096) + data[4096:]),
        ("memory.duckdb", corrupt_one_byte),
        ("memory.duckdb", None),
    ],
    ids=["emptied", "cut short", "header", "one byte", "missing"],
)
def test_corruption_is_reported_without_writes_and_restored_from_backup(name, transform):
    with MemoryBank.open() as bank:
        bank.remember(RETAINED_TEXT)
        bank.backup()
        bank.configure(budget="5MB")
        bank.remember("Oskar takes penicillin.")
        bank.remember("The van is blue.")
    file = bank.path / name
    file.write_bytes(transform(file.read_bytes())) if transform else file.unlink()
    contents_before = read_directory_files(bank.path)
    with pytest.raises(StoreError, match=r"is damaged.*edge-arm repair") as exc_info:
        MemoryBank.open()
    assert "penicillin" not in str(exc_info.value)
    assert read_directory_files(bank.path) == contents_before
    restore_backup()
    with MemoryBank.open() as bank:
        assert list_memory_texts(bank) == [RETAINED_TEXT]


def test_torn_write_loses_only_last_commit():
    with MemoryBank.open() as bank:
        bank.remember(RETAINED_TEXT)
        bank.remember("The van is blue.")
    wal_path = bank.path / "memory.duckdb.wal"
    wal_path.write_bytes(wal_path.read_bytes()[:-200])
    with MemoryBank.open() as bank:
        bank.remember("The ladder is in the shed.")
    with MemoryBank.open() as bank:
        assert list_memory_texts(bank) == [RETAINED_TEXT, "The ladder is in the shed."]


def test_newer_format_is_rejected_without_writes(bank):
    bank.remember(RETAINED_TEXT)
    with bank.services.store.transaction() as batch:
        batch.meta.format = 99
        bank.services.store.commit(batch)
    contents_before = read_directory_files(bank.path)
    with pytest.raises(StoreError, match=r"format 99.*upgrade"):
        MemoryBank.open(budget="2MB")
    assert read_directory_files(bank.path) == contents_before


def test_store_and_backups_have_owner_only_permissions(home_directory):
    umask = os.umask(0)
    try:
        with MemoryBank.open() as bank:
            bank.remember(RETAINED_TEXT)
            bank.backup()
            bank.purge(bank.remember("My PIN is 48213.")[0].id)
            bank.remember("The van is blue.")
    finally:
        os.umask(umask)
    assert {path.stat().st_mode & 0o777 for path in home_directory.rglob("*")} == {0o600, 0o700}


def test_reads_and_idle_maintenance_write_nothing(bank, clock):
    [memory] = bank.remember(RETAINED_TEXT)
    contents_before = read_directory_files(bank.path)
    with MemoryBank.open(clock=clock) as other_bank:
        other_bank.search("allergy"), other_bank.stats(), other_bank.explain(memory.id), other_bank.consolidate()
        other_bank.preview("purge", memory.id)
    assert read_directory_files(bank.path) == contents_before


def test_store_path_allows_special_characters(tmp_path):
    path = tmp_path / "Zoë's [old] store; *"
    with MemoryBank.open(path) as bank:
        [memory] = bank.remember(RETAINED_TEXT)
        bank.backup()
        assert bank.purge(memory.id).verified


def test_store_path_with_question_mark_is_rejected_before_writing(tmp_path):
    with pytest.raises(StoreError, match="question mark"):
        MemoryBank.open(tmp_path / "mine?")
    assert not list(tmp_path.glob("mine*"))


def test_regular_file_at_store_path_raises_store_error(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(StoreError, match="Cannot write"):
        MemoryBank.open(tmp_path / "file")


def test_closed_bank_raises_store_error(bank):
    bank.close()
    with pytest.raises(StoreError, match="closed"):
        bank.search("anything")


@settings(max_examples=6)
@given(st.lists(st.text() | st.sampled_from(["\0", "null", "'); --", '"\\']), min_size=1, max_size=20))
def test_arbitrary_text_round_trips(tmp_path_factory, message_texts):
    store = Store(tmp_path_factory.mktemp("store"))
    batch = Batch(store.meta)
    batch.add_rows(
        *(
            MessageRow(id=n, text=text, conversation=text, ref=text, at=-1.5, fingerprint=2**47)
            for n, text in enumerate(message_texts)
        )
    )
    store.commit(batch)
    with store.transaction():
        assert list(store.database.iter_rows(MessageRow, "ORDER BY id")) == list(batch.upserts.values())
    store.close()


@pytest.mark.parametrize(
    "timestamp", [datetime.min, datetime.max.replace(tzinfo=timezone(-timedelta(hours=9))), "today"]
)
def test_invalid_timestamp_is_rejected(bank, timestamp):
    with pytest.raises(InputError, match="time"):
        bank.remember(RETAINED_TEXT, at=timestamp)
    assert bank.remember(RETAINED_TEXT, at=datetime(1931, 5, 2, tzinfo=UTC))[0].at.year == 1931
    assert bank.stats().growth == {"1931-05": 1}


@given(st.integers(0, 40), st.integers(1, 3))
def test_scan_counts_pattern_once_across_chunk_boundaries(tmp_path, monkeypatch, start, repeat_count):
    monkeypatch.setattr(byte_scan, "_CHUNK_BYTES", 16)
    (tmp_path / "file").write_bytes(b"." * start + b"needle." * repeat_count)
    assert byte_scan.count_in_files([tmp_path / "file"], [b"needle", b"ed", b"absent"]) == [
        repeat_count,
        repeat_count,
        0,
    ]


def test_rows_exceeding_default_memory_limit_are_written_read_and_rewritten(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_MEMORY_LIMIT_BYTES", 10_000_000)
    with closing(Store(tmp_path / "heavy")) as store:
        for n in range(1, 41):
            batch = Batch(store.meta)
            batch.add_rows(SourceRow(id=n, path=f"{n} " * 150_000, version=(0, 0), import_run=1))
            store.commit(batch)
    with closing(Store(tmp_path / "heavy")) as store:
        store.rewrite()
        assert len(store.get_rows(SourceRow)) == 40


def test_progress_callback_error_is_not_reported_as_corruption(bank, monkeypatch):
    monkeypatch.setattr("edge_arm.retrieval.index.manager._REPLAY_BATCH_SIZE", 1)
    bank.remember("I keep bees. My van is blue.")
    with pytest.raises(TypeError):
        MemoryBank.open(progress=lambda: None)
