"""Upgrades from release 1.0.0.

The full-1-*.zip files contain a store of that release with a 1 MB budget, its backup and its export. The store is as
full as the maintenance of that release allows. store.json and backup.json list the contents that the release reported
for each. Every release must read these archives, so never regenerate them.
"""

import json
import os
import shutil
import signal
from itertools import count
from pathlib import Path

import pytest

import edge_arm
from edge_arm import Assistant, MemoryBank, restore_backup
from tests.storage.file_inspection import (
    find_files_containing,
    get_directory_size,
    list_memory_texts,
    run_in_child_process,
)

SAFE_CODE = "77-41-93"
POST_BACKUP_FACT = "The ladder is in the shed."


def unpack_archives(home_directory):
    for part in ("store", "backup", "export"):
        shutil.unpack_archive(Path(__file__).with_name(f"full-1-{part}.zip"), home_directory)


def load_expected_state(home_directory, name):
    return json.loads((home_directory / f"{name}.json").read_text())


def get_bank_state(bank):
    """Return the contents of `bank` in the format of store.json.

    Stale passages count as active, because they are stale only for lack of their source files on this machine.
    """
    memories = [
        [
            *(record.id, record.text, record.kind, record.status.replace("stale", "active"), record.at.timestamp()),
            *(record.speaker, record.pinned, record.standing, record.mentions, list(record.replaces)),
        ]
        for record in bank.browse()
    ]
    return {
        "memories": sorted(memories),
        "transcripts": {
            record.id: [message.text for message in bank.transcript(record.id)] for record in bank.conversations()
        },
        "lessons": [lesson.wording for lesson in bank.lessons()],
        "sources": sorted(source.path for source in bank.sources()),
    }


def list_backups(home_directory):
    return {path.parent for path in (home_directory / "store-backups").rglob("memory.duckdb")}


@pytest.fixture
def old_backup(home_directory, clock):
    """The release 1.0.0 backup. Also unpacks the store and advances `clock` to the day after its last use."""
    unpack_archives(home_directory)
    clock.advance(days=1)
    [backup] = list_backups(home_directory)
    return backup


def test_full_store_migrates_completely_without_eviction(home_directory, clock, old_backup):
    for _ in range(2):
        with MemoryBank.open(clock=clock) as bank:
            report = bank.consolidate()
            assert (report.evicted, report.messages_dropped) == ((), 0)
            assert get_bank_state(bank) == load_expected_state(home_directory, "store")
            assert get_directory_size(bank.path) <= bank.usage().budget == 1_000_000
            assert old_backup in list_backups(home_directory)
            assert bank.stats().backups == len(list_backups(home_directory))


def test_store_is_backed_up_once_before_migration(home_directory, clock, old_backup):
    MemoryBank.open(clock=clock, upkeep=False).close()
    new_backups = list_backups(home_directory) - {old_backup}
    assert len(new_backups) == 1
    MemoryBank.open(clock=clock, upkeep=False).close()
    assert list_backups(home_directory) - {old_backup} == new_backups
    restore_backup(*new_backups)
    with MemoryBank.open(clock=clock) as bank:
        assert get_bank_state(bank) == load_expected_state(home_directory, "store")


def test_chat_works_on_migrated_store(clock, old_backup):
    with MemoryBank.open(clock=clock) as bank, Assistant(bank, model="none") as assistant:
        explicit_texts = set(list_memory_texts(bank, query="crate"))
        assert list(assistant.turn("My sister is called Ingrid."))[-1].error is None
        for question, value in {
            "Where do I live?": "Porto",
            "What is the code of the safe?": SAFE_CODE,
            "What is my sister called?": "Ingrid",
        }.items():
            assert value in list(assistant.turn(question))[-1].reply
        assert bank.search("what to tell the nurse")[0].memory.text == "I'm allergic to penicillin."
        assert set(list_memory_texts(bank, query="crate")) == explicit_texts


@pytest.mark.parametrize("is_migrated", [True, False], ids=["after the migration", "before it"])
def test_old_backup_restores_completely_and_second_restore_undoes_it(home_directory, clock, old_backup, is_migrated):
    if is_migrated:
        MemoryBank.open(clock=clock).close()
    restore_backup(old_backup)
    with MemoryBank.open(clock=clock, upkeep=False) as bank:
        assert get_bank_state(bank) == load_expected_state(home_directory, "backup")
        assert get_directory_size(bank.path) <= 1_000_000
        restore_backup()
        assert get_bank_state(bank) == load_expected_state(home_directory, "store")


def test_purge_removes_text_from_old_and_migration_backups(home_directory, clock, old_backup):
    (home_directory / "export.jsonl").unlink()
    expected = [row[1] for row in load_expected_state(home_directory, "backup")["memories"] if SAFE_CODE not in row[1]]
    with MemoryBank.open(clock=clock) as bank:
        assert len([backup for backup in list_backups(home_directory) if find_files_containing(backup, SAFE_CODE)]) >= 2
        assert bank.purge("the code of the safe").verified
        assert (
            find_files_containing(home_directory / "store", SAFE_CODE)
            + find_files_containing(home_directory / "store-backups", SAFE_CODE)
            == []
        )
        restore_backup(old_backup)
        assert sorted(list_memory_texts(bank)) == sorted(expected)


def test_migrating_backup_creates_no_nested_backup(home_directory, clock, old_backup, tmp_path):
    external_backup = shutil.copytree(old_backup, tmp_path / "usb" / "copy")
    with MemoryBank.open(clock=clock) as bank:
        bank.consolidate()
        backups_before = list_backups(home_directory)
        assert len(backups_before) >= 2
        bank.purge("the code of the safe")
        assert list_backups(home_directory) == backups_before
    restore_backup(external_backup)
    assert [path.name.split("-")[1] for path in sorted(list_backups(home_directory) - backups_before)] == [
        "before",
        "daily",
    ]
    assert list(tmp_path.rglob("*-backups")) == [home_directory / "store-backups"]
    assert list(external_backup.parent.rglob("memory.duckdb")) == [external_backup / "memory.duckdb"]


def test_old_export_imports_completely_with_same_budget(home_directory, clock, old_backup, tmp_path):
    with MemoryBank.open(tmp_path / "new", budget="1MB", clock=clock) as bank:
        report = bank.ingest(home_directory / "export.jsonl")
        actual_state, expected_state = get_bank_state(bank), load_expected_state(home_directory, "store")
        for section in ("memories", "transcripts", "lessons"):
            assert actual_state[section] == expected_state[section]
        assert (report.skipped, report.evicted, report.left_out) == ([], 0, [])
        assert get_directory_size(bank.path) <= 1_000_000


def test_corrupt_old_store_is_repaired_from_old_backup(home_directory, clock, old_backup):
    (home_directory / "store" / "memory.duckdb").write_bytes(bytes(20_000))
    assert edge_arm.repair().backup == old_backup
    with MemoryBank.open(clock=clock) as bank:
        assert {row[1] for row in load_expected_state(home_directory, "backup")["memories"]} <= set(
            list_memory_texts(bank)
        )


def open_until_killed(path, kill_step):
    """Open the store and send SIGKILL before the fsync, rename or replace call with index `kill_step`."""
    step_counter = count()

    def add_kill_point(function):
        def call_or_kill(*arguments, **options):
            if next(step_counter) == kill_step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call_or_kill

    for name in ("fsync", "rename", "replace"):
        setattr(os, name, add_kill_point(getattr(os, name)))
    MemoryBank.open(path, upkeep=False).close()


def test_killed_migration_loses_no_data_and_completes_on_next_open(tmp_path, clock):
    clock.advance(days=1)
    for step in count(0, 4):
        unpack_archives(home_directory := tmp_path / f"killed-{step}")
        exit_code = run_in_child_process(open_until_killed, home_directory / "store", step)
        if exit_code == 0:
            break
        assert exit_code == -signal.SIGKILL
        assert get_directory_size(home_directory / "store") <= 1_000_000
        with MemoryBank.open(home_directory / "store", clock=clock, upkeep=False) as bank:
            assert get_bank_state(bank) == load_expected_state(home_directory, "store")
        assert any(find_files_containing(backup, POST_BACKUP_FACT) for backup in list_backups(home_directory))
    assert step > 0
