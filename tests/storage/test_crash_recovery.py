"""Recovery of real processes from SIGKILL at each durability step, and from a full disk."""

import json
import os
import resource
import shutil
import signal
from itertools import count

import pytest

from edge_arm import DiskFullError, MemoryBank
from edge_arm.storage import migrations
from edge_arm.storage.database import Database
from tests.storage.file_inspection import (
    find_files_containing,
    generate_notes,
    get_directory_size,
    list_memory_texts,
    run_in_child_process,
)

SECRET_TEXT = "My safe combination is 77-41-93."
RETAINED_TEXT = "I'm allergic to penicillin."
NEXT_MIGRATION_SQL = "ALTER TABLE events ADD COLUMN added INTEGER; CREATE TABLE later AS SELECT id FROM memories"


def install_kill_point(kill_step):
    """Patch the process to send itself SIGKILL at step `kill_step`.

    A step occurs before each commit, checkpoint and fsync, and after each commit.
    """
    step_counter, original_run, original_fsync = count(), Database.execute, os.fsync

    def advance_step():
        if next(step_counter) == kill_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def run_with_kill_points(self, sql, *parameters):
        if sql.endswith("COMMIT"):
            original_run(self, sql.removesuffix("COMMIT") or "SELECT 1")
            advance_step()
            original_run(self, "COMMIT")
            return advance_step()
        if sql.startswith("CHECKPOINT"):
            advance_step()
        return original_run(self, sql, *parameters)

    Database.execute = run_with_kill_points
    os.fsync = lambda descriptor: (advance_step(), original_fsync(descriptor))


def run_until_killed(path, kill_step, method_name, argument):
    with MemoryBank.open(path) as bank:
        install_kill_point(kill_step)
        getattr(bank, method_name)(argument)


def open_until_killed(path, kill_step, *scripts):
    migrations.MIGRATIONS.extend(scripts)
    install_kill_point(kill_step)
    MemoryBank.open(path).close()


def iter_banks_after_kill(home_directory, target, *arguments, stride=1):
    """Kill `target` at every `stride`-th step and yield the reopened bank, until `target` exits normally."""
    snapshot_directory = home_directory.with_name("saved")
    shutil.copytree(home_directory, snapshot_directory)
    for kill_step in count(0, stride):
        exit_code = run_in_child_process(target, home_directory / "store", kill_step, *arguments)
        if exit_code == 0:
            assert kill_step >= 2
            return
        assert exit_code == -signal.SIGKILL
        size = get_directory_size(home_directory / "store")
        with MemoryBank.open() as bank:
            assert size <= bank.usage().budget
            assert {path.name for path in bank.path.iterdir()} <= {
                "lock",
                "memory.duckdb",
                "memory.duckdb.wal",
                "indexes.snapshot",
            }
            yield bank
        shutil.rmtree(home_directory)
        shutil.copytree(snapshot_directory, home_directory)


def test_store_opens_after_killed_initialization(home_directory):
    home_directory.mkdir()
    for bank in iter_banks_after_kill(home_directory, open_until_killed, stride=3):
        assert bank.remember(RETAINED_TEXT)[0].text == RETAINED_TEXT


def test_killed_import_resumes_without_loss_or_duplicates(home_directory, tmp_path):
    lines = [f"Saw heron number {n} today." for n in range(100, 140)]
    path = tmp_path / "chat.jsonl"
    path.write_text("\n".join(json.dumps({"text": line, "ref": line[-4:]}) for line in lines))
    with MemoryBank.open(budget="1MB") as bank:
        bank.remember(RETAINED_TEXT)
    for bank in iter_banks_after_kill(home_directory, run_until_killed, "ingest", path, stride=3):
        bank.ingest(path)
        assert sorted(list_memory_texts(bank)) == sorted([RETAINED_TEXT, *lines])
        assert {memory.mentions for memory in bank.browse()} == {1}


def test_killed_eviction_is_atomic(home_directory):
    with MemoryBank.open(budget="1MB") as bank:
        bank.remember(RETAINED_TEXT, pin=True)
        bank.observe(" ".join(f"I really love the Opus {n} recordings." for n in range(125)))
        bank.observe(" ".join(f"I really love the Opus {n} recordings." for n in range(125, 250)))
        texts_before = set(list_memory_texts(bank))
    new_texts, outcomes = generate_notes(500, 50), set()
    for bank in iter_banks_after_kill(home_directory, run_until_killed, "remember", " ".join(new_texts), stride=3):
        texts_after = set(list_memory_texts(bank))
        assert texts_after == texts_before or (
            {RETAINED_TEXT, *new_texts} <= texts_after and texts_before - texts_after
        )
        outcomes.add(texts_after == texts_before)
    assert outcomes == {True, False}


def test_killed_purge_is_not_applied_or_completes_on_next_open(home_directory):
    with MemoryBank.open() as bank:
        bank.remember(RETAINED_TEXT)
        [secret] = bank.remember(SECRET_TEXT)
        bank.backup()
    outcomes = set()
    for bank in iter_banks_after_kill(home_directory, run_until_killed, "purge", secret.id, stride=4):
        outcomes.add(is_present := SECRET_TEXT in list_memory_texts(bank))
        assert not is_present or bank.purge(secret.id).verified
        assert list_memory_texts(bank) == [RETAINED_TEXT]
        assert not find_files_containing(home_directory, "77-41-93")
    assert outcomes == {True, False}


def test_killed_migration_is_applied_once(home_directory, monkeypatch):
    with MemoryBank.open() as bank:
        bank.remember(RETAINED_TEXT)
    extended_migrations = [*migrations.MIGRATIONS, NEXT_MIGRATION_SQL]
    monkeypatch.setattr(migrations, "MIGRATIONS", extended_migrations)
    monkeypatch.setattr("edge_arm.storage.database.MIGRATIONS", extended_migrations)
    for bank in iter_banks_after_kill(home_directory, open_until_killed, NEXT_MIGRATION_SQL, stride=3):
        assert list_memory_texts(bank) == [RETAINED_TEXT]
        store = bank.services.store
        with store.transaction():
            assert (store.meta.format, store.database.execute("FROM later")) == (len(extended_migrations), [(1,)])


def set_file_size_limit(max_bytes):
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def check_operations_on_full_disk(path):
    with MemoryBank.open(path) as bank:
        set_file_size_limit((path / "memory.duckdb.wal").stat().st_size + 100)
        with pytest.raises(DiskFullError, match="Nothing was lost"):
            bank.remember("The van is blue.")
        assert bank.recall("What am I allergic to?")[0].memory.text == RETAINED_TEXT
        receipt = bank.purge("77-41-93")
        assert (receipt.deleted, receipt.verified) == (False, False)
        assert " kB " in receipt.problem
        assert list_memory_texts(bank) == [RETAINED_TEXT, SECRET_TEXT]
        set_file_size_limit(10**9)
        bank.remember("The ladder is in the shed.")


def test_full_disk_rejects_writes_allows_reads_and_loses_no_data(bank):
    bank.remember(RETAINED_TEXT)
    bank.remember(SECRET_TEXT)
    assert run_in_child_process(check_operations_on_full_disk, bank.path) == 0
    assert list_memory_texts(bank) == [RETAINED_TEXT, SECRET_TEXT, "The ladder is in the shed."]


def purge_without_rewrite_space(path):
    set_file_size_limit(40_000)
    with MemoryBank.open(path) as bank:
        receipt = bank.purge("77-41-93")
        assert (receipt.deleted, receipt.verified) == (True, False)
        assert "still in the files" in receipt.problem
    with MemoryBank.open(path) as bank:
        assert list_memory_texts(bank) == [RETAINED_TEXT]


def test_purge_without_rewrite_space_reports_problem_and_completes_later(home_directory):
    with MemoryBank.open() as bank:
        bank.remember(RETAINED_TEXT)
        bank.remember(SECRET_TEXT)
    assert run_in_child_process(purge_without_rewrite_space, bank.path) == 0
    assert find_files_containing(home_directory, "77-41-93")
    MemoryBank.open().close()
    assert not find_files_containing(home_directory, "77-41-93")
