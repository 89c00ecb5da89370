"""Automatic backups: scheduling, rotation, clock-independent ordering and store-specific purge replay."""

import os
import re
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest

import edge_arm
from edge_arm import MemoryBank, restore_backup
from tests.storage.file_inspection import find_files_containing, generate_notes, list_memory_texts

FACT = "I'm allergic to penicillin."
LATER_FACT = "The van is blue."
PASSWORD_TEXT = "My wifi password is larch-otter-42."


def list_backups(directory):
    return [path.parent for path in directory.rglob("memory.duckdb") if "damaged-" not in path.parent.name]


def sum_file_sizes(directories):
    return sum(path.stat().st_size for directory in directories for path in directory.iterdir())


def read_backup_texts(backup, scratch_directory):
    restore_backup(backup, path=scratch_directory)
    with MemoryBank.open(scratch_directory) as bank:
        return list_memory_texts(bank)


def simulate_days(bank, clock, days):
    """For each number in `days`, store a fact with that number and create the next day's backup."""
    for day in days:
        bank.remember(f"Parcel {day} is in the attic.")
        clock.advance(days=1)
        assert bank.consolidate().backup


def list_backup_days(home_directory):
    """Return the highest day number stored in each backup, in ascending order."""
    day_matches = (
        re.findall(rb"Parcel (\d+) is", (path / "memory.duckdb").read_bytes())
        for path in list_backups(home_directory / "store-backups")
    )
    return sorted(max(map(int, days)) for days in day_matches if days)


@pytest.fixture
def system_clock(clock, monkeypatch):
    """The `clock` fixture, patched in as the system time, as on a device with no real-time clock battery."""

    class DatetimeMeta(type):
        def __instancecheck__(cls, value):
            return isinstance(value, datetime)

    class FakeDatetime(datetime, metaclass=DatetimeMeta):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(clock.now.timestamp(), tz)

    for name, module in list(sys.modules.items()):
        if name.startswith("edge_arm") and vars(module).get("datetime") is datetime:
            monkeypatch.setattr(module, "datetime", FakeDatetime)
    monkeypatch.setattr(time, "time", lambda: clock.now.timestamp())
    return clock


def test_maintenance_backs_up_at_most_daily_and_only_after_change(bank, clock, tmp_path):
    bank.remember(FACT)
    clock.advance(days=1)
    first_backup = bank.consolidate().backup
    assert read_backup_texts(first_backup, tmp_path / "first") == [FACT]
    bank.remember(LATER_FACT)
    clock.advance(hours=3)
    assert bank.consolidate().backup is None
    clock.advance(days=1)
    assert read_backup_texts(bank.consolidate().backup, tmp_path / "second") == [FACT, LATER_FACT]
    backup_count = bank.stats().backups
    for _ in range(2):
        clock.advance(days=1)
        bank.search("allergy")
        assert bank.consolidate().backup is None
    assert bank.stats().backups == backup_count


def test_reopening_creates_no_second_daily_backup(bank, clock):
    bank.remember(FACT)
    clock.advance(days=1)
    assert bank.consolidate().backup
    backup_count = bank.stats().backups
    for text in generate_notes(0, 2):
        with MemoryBank.open(clock=clock) as reopened_bank:
            reopened_bank.remember(text)
            assert reopened_bank.consolidate().backup is None
    assert bank.stats().backups == backup_count


def test_first_write_of_day_triggers_backup_beforehand(bank, clock, home_directory):
    bank.remember(FACT)
    clock.advance(days=1)
    bank.observe(LATER_FACT)
    assert find_files_containing(home_directory / "store-backups", FACT)
    assert not find_files_containing(home_directory / "store-backups", LATER_FACT)


def test_dry_run_creates_no_backup(bank, clock, home_directory):
    bank.remember(FACT)
    clock.advance(days=1)
    bank.consolidate(dry_run=True)
    assert not find_files_containing(home_directory / "store-backups", FACT)
    assert bank.consolidate().backup


def test_rotation_keeps_seven_daily_backups_and_earlier_weekly_backups(bank, clock, home_directory):
    simulate_days(bank, clock, range(1, 22))
    days = list_backup_days(home_directory)
    assert days[-7:] == list(range(15, 22))
    assert 2 <= len(days[:-7]) <= 3
    assert days[0] <= 7
    assert bank.stats().backups == len(list_backups(home_directory / "store-backups"))


def test_total_backup_size_is_limited_to_budget(bank, clock, home_directory):
    bank.configure(budget="1MB")
    bank.remember(" ".join(generate_notes(0, 150)))
    simulate_days(bank, clock, range(1, 8))
    backups, stats = list_backups(home_directory / "store-backups"), bank.stats()
    assert 2 <= stats.backups == len(backups) < 7
    assert list_backup_days(home_directory)[-1] == 7
    assert 1_000_000 - max(sum_file_sizes([backup]) for backup in backups) < sum_file_sizes(backups) <= 1_000_000
    assert stats.backup_bytes == pytest.approx(sum_file_sizes(backups), rel=0.02)
    assert stats.memories == 157


def test_manual_and_automatic_backups_rotate_independently(bank, clock, home_directory):
    bank.configure(budget="1MB")
    bank.remember(" ".join(generate_notes(0, 100)))
    simulate_days(bank, clock, range(1, 3))
    automatic_backups = set(list_backups(home_directory / "store-backups"))
    manual_backups = [bank.backup() for _ in range(6)]
    assert set(list_backups(home_directory / "store-backups")) == automatic_backups | set(manual_backups[1:])
    simulate_days(bank, clock, range(3, 8))
    assert set(manual_backups[1:]) <= set(list_backups(home_directory / "store-backups"))
    assert list_backup_days(home_directory)[-2:] == [6, 7]


def test_second_restore_undoes_first_after_maintenance(bank, clock):
    bank.remember(FACT)
    clock.advance(days=1)
    automatic_backup = bank.consolidate().backup
    bank.remember(LATER_FACT)
    assert restore_backup() == automatic_backup
    assert list_memory_texts(bank) == [FACT]
    clock.advance(days=1)
    bank.consolidate()
    restore_backup()
    assert list_memory_texts(bank) == [FACT, LATER_FACT]


def test_store_corruption_does_not_propagate_to_backups(home_directory, clock, tmp_path):
    with MemoryBank.open(clock=clock) as bank:
        bank.remember(" ".join([FACT, *generate_notes(0, 60)]))
        clock.advance(days=1)
        valid_backup = bank.consolidate().backup
        bank.remember(LATER_FACT)
        database_path = home_directory / "store" / "memory.duckdb"
        data = database_path.read_bytes()
        assert b"penicillin" in data
        database_path.write_bytes(data.replace(b"penicillin", b"#enicillin"))
        previous_backups = set(list_backups(home_directory / "store-backups"))
        clock.advance(days=1)
        with suppress(edge_arm.DamagedError):
            bank.consolidate()
    for n, backup in enumerate(
        {valid_backup, *list_backups(home_directory / "store-backups")} - (previous_backups - {valid_backup})
    ):
        assert FACT in read_backup_texts(backup, tmp_path / f"scratch-{n}")


def test_stats_reports_backup_count_and_size(cli_runner, home_directory):
    cli_runner("remember", FACT)
    cli_runner("backup")
    stats, backups = cli_runner.json("stats"), list_backups(home_directory / "store-backups")
    assert stats["backups"] == len(backups)
    assert stats["backup_bytes"] == pytest.approx(sum_file_sizes(backups), rel=0.02)
    assert re.search(r"(?im)^.*backups.*\d ?[kM]B", cli_runner("stats"))


def test_purge_and_repair_use_external_backup_directory(home_directory, clock, tmp_path):
    external_directory = tmp_path / "usb"
    external_directory.mkdir()
    with MemoryBank.open(clock=clock) as bank:
        bank.configure(backups=external_directory)
        bank.remember(FACT)
        [password_memory] = bank.remember(PASSWORD_TEXT)
        clock.advance(days=1)
        assert bank.consolidate().backup.is_relative_to(external_directory)
        assert find_files_containing(external_directory, "larch-otter-42")
        assert not find_files_containing(home_directory / "store-backups", FACT)
        assert bank.purge(password_memory.id).verified
        assert not find_files_containing(external_directory, "larch-otter-42")
    (home_directory / "store" / "memory.duckdb").write_bytes(bytes(20_000))
    assert edge_arm.repair().backup.is_relative_to(external_directory)
    with MemoryBank.open(clock=clock) as bank:
        assert list_memory_texts(bank) == [FACT]


def test_config_command_sets_external_backup_directory(cli_runner, clock, tmp_path, monkeypatch):
    (tmp_path / "usb").mkdir()
    cli_runner("config", "backups", "usb")
    cli_runner("remember", FACT)
    assert str(tmp_path / "usb") in cli_runner("config")
    clock.now = datetime.now(UTC)
    clock.advance(days=1)
    monkeypatch.chdir(tmp_path.parent)
    with MemoryBank.open(clock=clock) as bank:
        bank.consolidate()
    assert find_files_containing(tmp_path / "usb", FACT)


def test_backup_after_clock_rollback_is_kept_and_ordered_latest(bank, system_clock):
    for text in generate_notes(0, 5):
        bank.remember(text)
        bank.backup()
        system_clock.advance(minutes=1)
    system_clock.now = datetime(1970, 1, 2, tzinfo=UTC)
    bank.remember(FACT)
    newest_backup = bank.backup()
    assert find_files_containing(newest_backup, FACT)
    for path in (newest_backup, *newest_backup.iterdir()):
        os.utime(path, (time.time(), time.time()))
    bank.remember(LATER_FACT)
    system_clock.advance(minutes=1)
    assert restore_backup() == newest_backup
    assert set(list_memory_texts(bank)) == {*generate_notes(0, 5), FACT}
    system_clock.advance(minutes=1)
    restore_backup()
    assert set(list_memory_texts(bank)) == {*generate_notes(0, 5), FACT, LATER_FACT}


def test_future_dated_backup_does_not_remain_latest(bank, system_clock):
    bank.remember(FACT)
    original_time, system_clock.now = system_clock.now, datetime(2090, 1, 1, tzinfo=UTC)
    bank.backup()
    system_clock.now = original_time
    bank.remember(LATER_FACT)
    newest_backup = bank.backup()
    assert restore_backup() == newest_backup
    assert set(list_memory_texts(bank)) == {FACT, LATER_FACT}


def test_daily_backups_resume_after_forward_clock_jump(bank, clock):
    bank.remember(FACT)
    original_time, clock.now = clock.now, datetime(2090, 1, 1, tzinfo=UTC)
    assert bank.consolidate().backup
    clock.now = original_time
    simulate_days(bank, clock, range(1, 3))
    restore_backup()
    assert "Parcel 2 is in the attic." in list_memory_texts(bank)


@pytest.fixture
def foreign_backup(tmp_path, clock):
    """A backup of another store, in which memory 1 is a password."""
    with MemoryBank.open(tmp_path / "elsewhere" / "store", clock=clock) as other_bank:
        assert other_bank.remember(PASSWORD_TEXT)[0].id == 1
        return other_bank.backup(tmp_path / "usb")


def test_purge_in_restored_store_keeps_same_id_in_other_lineage(foreign_backup, bank, home_directory):
    assert bank.remember(FACT)[0].id == 1
    restore_backup(foreign_backup)
    assert bank.purge("my wifi password").verified
    assert not find_files_containing(home_directory, "larch-otter-42")
    restore_backup()
    assert list_memory_texts(bank) == [FACT]


def test_purge_is_not_replayed_on_same_id_in_foreign_backup(foreign_backup, bank):
    [fact] = bank.remember(FACT)
    assert fact.id == 1
    bank.backup()
    bank.purge(fact.id)
    restore_backup(foreign_backup)
    assert list_memory_texts(bank) == [PASSWORD_TEXT]


def test_diverged_copies_have_independent_ids(foreign_backup, bank, clock, tmp_path):
    restore_backup(foreign_backup)
    bank.remember(FACT)
    with MemoryBank.open(tmp_path / "elsewhere" / "store", clock=clock) as other_bank:
        other_bank.remember(LATER_FACT)
        later_backup = other_bank.backup(tmp_path / "later")
    restore_backup(later_backup)
    assert bank.purge("the van").verified
    restore_backup()
    assert list_memory_texts(bank) == [PASSWORD_TEXT, FACT]


def test_unrelated_files_in_backup_directory_are_never_deleted(bank, tmp_path):
    (tmp_path / "documents/unfinished-novel").mkdir(parents=True)
    with pytest.raises(edge_arm.InputError, match="other files"):
        bank.configure(backups=tmp_path / "documents")
    bank.configure(backups=tmp_path / "stick")
    (tmp_path / "stick/unfinished-chapters").mkdir()
    MemoryBank.open(bank.path).close()
    assert (tmp_path / "documents/unfinished-novel").exists() and (tmp_path / "stick/unfinished-chapters").exists()


def test_undo_import_reports_unreachable_backups(tmp_path):
    progress_messages = []
    with MemoryBank.open(progress=lambda message, *_: progress_messages.append(message)) as bank:
        bank.configure(backups=tmp_path / "stick")
        (tmp_path / "note.md").write_text(FACT)
        bank.ingest(tmp_path / "note.md")
        bank.consolidate()
        (tmp_path / "stick").rename(tmp_path / "unplugged")
        bank.undo_import()
    assert str(tmp_path / "stick") in progress_messages[-1]
