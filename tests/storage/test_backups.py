import pytest

from edge_arm import InputError, MemoryBank, StoreError, restore_backup
from tests.storage.file_inspection import find_files_containing, list_memory_texts, read_directory_files

SECRET_TEXT = "I'm interviewing at Norvik."


def corrupt_database(directory):
    (directory / "memory.duckdb").write_bytes(b"not a database" * 1000)


def test_restore_is_visible_to_open_bank_and_reversible(bank):
    bank.remember("I keep bees.")
    backup = bank.backup()
    [later_memory] = bank.remember("I play chess.")
    assert restore_backup() == backup
    assert [hit.memory.text for hit in bank.search("chess")] == ["I keep bees."]
    assert bank.remember("My car is red.")[0].id > later_memory.id
    restore_backup()
    assert list_memory_texts(bank) == ["I keep bees.", "I play chess."]


def test_last_five_backups_are_kept_outside_store_with_owner_permissions(bank):
    backups = [bank.backup() for _ in range(7)]
    directory = backups[0].parent
    assert sorted(directory.iterdir()) == backups[2:]
    assert not directory.is_relative_to(bank.path)
    assert not any(path.stat().st_mode & 0o077 for path in (directory, *directory.rglob("*")))


def test_oldest_retained_backup_can_be_restored(bank):
    bank.remember("I keep bees.")
    oldest_backup = bank.backup()
    bank.remember("I play chess.")
    for _ in range(4):
        bank.backup()
    restore_backup(oldest_backup)
    assert list_memory_texts(bank) == ["I keep bees."]


@pytest.mark.parametrize("is_external", [False, True])
def test_restore_replays_purge(bank, home_directory, tmp_path, is_external):
    bank.observe(f"I keep bees. {SECRET_TEXT}", conversation="c")
    bank.observe("Good luck at Norvik, you will do well.", role="assistant", conversation="c")
    bank.observe("What should I wear to Norvik?", conversation="d")
    bank.feedback("Who is Norvik?", helpful=[next(bank.browse("interviewing")).id])
    backup = bank.backup(tmp_path / "stick" if is_external else None)
    bank.purge("Norvik")
    restore_backup(backup)
    assert list_memory_texts(bank) == ["I keep bees."]
    assert find_files_containing(home_directory, "Norvik") == []
    bank.remember(SECRET_TEXT)
    assert list_memory_texts(bank) == ["I keep bees.", SECRET_TEXT]


def test_restore_replays_second_purge_of_same_message(bank, tmp_path):
    bank.observe(f"I keep bees. My PIN is 482913. {SECRET_TEXT}")
    bank.purge("482913")
    external_backup = bank.backup(tmp_path / "stick")
    bank.purge("Norvik")
    restore_backup(external_backup)
    assert list_memory_texts(bank) == ["I keep bees."]
    assert find_files_containing(bank.path, "Norvik") == []


def test_restore_keeps_unpurged_clause_and_drops_lesson_quoting_purged_clause(bank, tmp_path):
    bank.remember("I live in Berlin and work at Norvik.")
    [bees_memory] = bank.remember("I keep bees.")
    bank.feedback("What do I do after work at Norvik?", helpful=[bees_memory.id])
    bank.feedback("Any pets?", helpful=[bees_memory.id])
    external_backup = bank.backup(tmp_path / "stick")
    bank.purge("that I work at Norvik")
    expected_state = list_memory_texts(bank), bank.lessons()
    restore_backup(external_backup)
    assert (list_memory_texts(bank), bank.lessons()) == expected_state
    assert find_files_containing(bank.path, "Berlin")
    assert find_files_containing(bank.path, "Norvik") == []


def test_purges_in_other_store_do_not_affect_restored_backup(bank, tmp_path):
    bank.remember("I keep bees. I play chess.")
    with MemoryBank.open(tmp_path / "new") as new_bank:
        new_bank.remember(f"{SECRET_TEXT} My car is red.")
        new_bank.purge("Norvik")
        restore_backup(bank.backup(), path=new_bank.path)
        assert list_memory_texts(new_bank) == list_memory_texts(bank)


def test_corrupt_store_error_suggests_repair_and_restore_preserves_copy(bank):
    bank.remember("I keep bees.")
    backup_directory = bank.backup().parent
    bank.close()
    corrupt_database(bank.path)
    contents_before = read_directory_files(bank.path)
    with pytest.raises(StoreError, match="edge-arm repair"):
        MemoryBank.open()
    assert read_directory_files(bank.path) == contents_before
    restore_backup()
    [damaged_copy] = backup_directory.glob("damaged-*")
    assert read_directory_files(damaged_copy) == {
        name: data for name, data in contents_before.items() if name != "lock"
    }
    with MemoryBank.open() as restored_bank:
        assert list_memory_texts(restored_bank) == ["I keep bees."]


def test_restore_replays_purge_when_store_is_corrupt(bank, tmp_path):
    bank.remember(f"I keep bees. {SECRET_TEXT}")
    external_backup = bank.backup(tmp_path / "stick")
    bank.backup()
    bank.purge("Norvik")
    bank.close()
    corrupt_database(bank.path)
    restore_backup(external_backup)
    assert find_files_containing(bank.path, "Norvik") == []
    assert find_files_containing(bank.path, "I keep bees.")


def test_restore_to_new_path_leaves_backup_unchanged(bank, tmp_path):
    bank.remember("I keep bees.")
    external_backup = bank.backup(tmp_path / "it's mine")
    contents_before = read_directory_files(external_backup)
    restore_backup(external_backup, path=tmp_path / "new")
    assert read_directory_files(external_backup) == contents_before
    with MemoryBank.open(tmp_path / "new") as restored_bank:
        assert list_memory_texts(restored_bank) == ["I keep bees."]


def test_restore_from_corrupt_or_missing_backup_changes_nothing(bank, tmp_path):
    bank.remember("I keep bees.")
    with pytest.raises(InputError, match="There is no backup"):
        restore_backup()
    with pytest.raises(InputError, match="not a backup's folder"):
        restore_backup(tmp_path)
    corrupt_database(bank.backup())
    contents_before = read_directory_files(bank.path)
    with pytest.raises(StoreError, match="is damaged, and nothing was changed"):
        restore_backup()
    assert read_directory_files(bank.path) == contents_before


def test_backup_rejects_existing_invalid_or_in_store_target(bank, tmp_path):
    (tmp_path / "file").write_text("Mine.")
    for target, reason in ((tmp_path, "exists"), (tmp_path / "file", "exists"), (bank.path / "copy", "budget")):
        with pytest.raises(InputError, match=reason):
            bank.backup(target)
    for target in (tmp_path / "file" / "below", tmp_path / ("a" * 300)):
        with pytest.raises(StoreError, match="Cannot back up"):
            bank.backup(target)
