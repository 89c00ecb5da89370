"""File corruption is detected, reported and repaired, and other errors are not reported as corruption."""

import io
import json
import os
import pkgutil
import re
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path

import duckdb
import onnxruntime
import pytest

import edge_arm
from edge_arm import Assistant, EdgeArmError, MemoryBank, ModelError, StoreError, models
from edge_arm_tui.cli import main
from tests.storage.file_inspection import find_files_containing, generate_notes, list_memory_texts, process_context

DATABASE_PATH, WAL_PATH = "store/memory.duckdb", "store/memory.duckdb.wal"
FACTS = ["I'm allergic to penicillin.", "The van is blue.", "The ladder is in the shed."]
LATER_FACT = "Oskar keeps bees."
DATA_LOSS_PATTERN = re.compile("lost|cut short", re.IGNORECASE)
NOBODY_UID = 65534


def make_word_corruptor(word):
    return lambda data: data.replace(word, b"#" + word[1:])


def corrupt_file(file, transform):
    """Apply `transform` to the bytes of `file` and return the result. Delete `file` if `transform` is None."""
    original_bytes = file.read_bytes()
    if transform is None:
        return file.unlink()
    corrupted_bytes = transform(original_bytes)
    assert corrupted_bytes != original_bytes
    file.write_bytes(corrupted_bytes)
    return corrupted_bytes


def store_facts(clock):
    with MemoryBank.open(clock=clock) as bank:
        return [bank.remember(text)[0].id for text in FACTS]


def read_texts_and_loss_notices(home_directory, clock):
    """Open the store and return its memory texts and the data loss notices emitted while opening."""
    notices = []
    with MemoryBank.open(clock=clock, progress=lambda *notice: notices.append(notice)) as bank:
        notice_texts = [
            text.replace(str(home_directory), "") for text, done, total in notices if (done, total) == (0, 0)
        ]
        return list_memory_texts(bank), [text for text in notice_texts if DATA_LOSS_PATTERN.search(text)]


def read_damaged_copies(home_directory):
    return [path.read_bytes() for path in home_directory.glob("store-backups/damaged-*/**/*") if path.is_file()]


def write_until_checkpointed(bank, home_directory, text):
    """Write memories until `text` has been checkpointed from the write-ahead log into the database file."""
    for start in range(0, 600, 50):
        bank.remember(" ".join(generate_notes(start, 50)))
        if text.encode() in (home_directory / DATABASE_PATH).read_bytes():
            return
    pytest.fail("the text was not checkpointed into the database file after 600 notes")


def run_store_check(cli):
    with pytest.MonkeyPatch.context() as patch:
        # Timing the models is slow and belongs to a different check.
        patch.setenv("EDGE_ARM_MODELS", "no-models")
        stdout = cli.run("doctor", "--json").out
    [check] = [check for check in json.loads(stdout) if check["name"] == "store"]
    return check


# Write-ahead log corruption


@pytest.mark.parametrize(
    "transform",
    [lambda data: data[:-200] + bytes(200), lambda data: data[:-200]],
    ids=["zeroed", "cut short"],
)
def test_torn_wal_drops_last_write_keeps_copy_and_reports_loss(home_directory, clock, transform):
    store_facts(clock)
    torn_bytes = corrupt_file(home_directory / WAL_PATH, transform)
    stored_texts, notices = read_texts_and_loss_notices(home_directory, clock)
    assert stored_texts == FACTS[:2]
    assert notices
    assert torn_bytes in read_damaged_copies(home_directory)
    with MemoryBank.open(clock=clock) as bank:
        bank.remember(LATER_FACT)
    assert read_texts_and_loss_notices(home_directory, clock)[0] == [*FACTS[:2], LATER_FACT]


def test_cli_reports_torn_wal_on_stderr(cli_runner, home_directory):
    for text in FACTS:
        cli_runner("remember", text)
    corrupt_file(home_directory / WAL_PATH, lambda data: data[:-200] + bytes(200))
    exit_code, stdout, stderr = cli_runner.run("list", "--json")
    assert exit_code == 0, stderr
    assert {memory["text"] for memory in json.loads(stdout)} == set(FACTS[:2])
    assert DATA_LOSS_PATTERN.search(stderr.replace(str(home_directory), ""))


def test_unacknowledged_partial_write_loses_no_data(home_directory, clock):
    store_facts(clock)
    corrupt_file(home_directory / WAL_PATH, lambda data: data + bytes(300))
    assert read_texts_and_loss_notices(home_directory, clock)[0] == FACTS
    assert read_texts_and_loss_notices(home_directory, clock) == (FACTS, [])


@pytest.mark.parametrize(
    "transform",
    [lambda data: b"", None, make_word_corruptor(b"van is blue")],
    ids=["emptied", "deleted", "bits flipped"],
)
def test_lost_wal_writes_are_reported_on_every_open_until_repair(home_directory, clock, transform):
    ids = store_facts(clock)
    corrupt_file(home_directory / WAL_PATH, transform)
    for _ in range(2):
        stored_texts, notices = read_texts_and_loss_notices(home_directory, clock)
        assert set(stored_texts) < set(FACTS)
        assert "edge-arm repair" in " ".join(notices)
    report = edge_arm.repair()
    stored_texts, notices = read_texts_and_loss_notices(home_directory, clock)
    assert notices == []
    assert set(report.lost) == {id_ for id_, text in zip(ids, FACTS, strict=True) if text not in stored_texts}


def test_wal_truncated_to_earlier_commit_is_detected(home_directory, clock):
    store_facts(clock)
    earlier_bytes = (home_directory / WAL_PATH).read_bytes()
    with MemoryBank.open(clock=clock) as bank:
        bank.remember(LATER_FACT)
    corrupt_file(home_directory / WAL_PATH, lambda data: earlier_bytes)
    stored_texts, notices = read_texts_and_loss_notices(home_directory, clock)
    assert stored_texts == FACTS
    assert notices


def test_doctor_fails_on_lost_writes_until_repair(cli_runner, home_directory):
    for text in FACTS:
        cli_runner("remember", text)
    corrupt_file(home_directory / WAL_PATH, lambda data: b"")
    check = run_store_check(cli_runner)
    assert not check["ok"]
    assert "edge-arm repair" in check["detail"]
    cli_runner("repair", "--yes")
    assert run_store_check(cli_runner)["ok"]


def test_repair_recovers_lost_wal_writes_from_backup(home_directory, clock):
    store_facts(clock)
    with MemoryBank.open(clock=clock) as bank:
        bank.backup()
    corrupt_file(home_directory / WAL_PATH, lambda data: b"")
    with MemoryBank.open(clock=clock) as bank:
        bank.remember(LATER_FACT)
    assert edge_arm.repair().lost == ()
    stored_texts, notices = read_texts_and_loss_notices(home_directory, clock)
    assert (sorted(stored_texts), notices) == (sorted([*FACTS, LATER_FACT]), [])


# Database file corruption


@pytest.fixture
def previous_day_texts(home_directory, clock):
    """The memory texts from one day of use with no manual backup. Advances `clock` to the next day."""
    with MemoryBank.open(clock=clock) as bank:
        bank.remember(FACTS[0])
        bank.observe("I live in Leeds.")
        write_until_checkpointed(bank, home_directory, FACTS[0])
        stored_texts = list_memory_texts(bank)
    clock.advance(days=1)
    return stored_texts


@pytest.mark.parametrize(
    "transform",
    [lambda data: data[: len(data) // 2], lambda data: bytes(4096) + data[4096:], None],
    ids=["cut short", "header zeroed", "deleted"],
)
def test_corrupt_database_is_repaired_from_automatic_backup(home_directory, clock, previous_day_texts, transform):
    with MemoryBank.open(clock=clock) as bank:
        newer_texts_by_id = {bank.remember(text)[0].id: text for text in FACTS[1:]}
    corrupted_bytes = corrupt_file(home_directory / DATABASE_PATH, transform)
    with pytest.raises(edge_arm.DamagedError, match="edge-arm repair"):
        MemoryBank.open(clock=clock)
    report = edge_arm.repair()
    stored_texts, notices = read_texts_and_loss_notices(home_directory, clock)
    salvaged_ids = {id_ for id_, text in newer_texts_by_id.items() if text in stored_texts}
    assert (sorted(stored_texts), notices) == (
        sorted([*previous_day_texts, *map(newer_texts_by_id.get, salvaged_ids)]),
        [],
    )
    assert (report.damaged, report.memories, report.salvaged) == (True, len(stored_texts), len(salvaged_ids))
    assert set(report.lost) == newer_texts_by_id.keys() - salvaged_ids
    assert report.backup.is_dir()
    assert report.set_aside.match("store-backups/damaged-*")
    assert not corrupted_bytes or corrupted_bytes in read_damaged_copies(home_directory)


def test_repair_salvages_readable_rows_newer_than_backup(home_directory, clock, previous_day_texts):
    with MemoryBank.open(clock=clock) as bank:
        bank.remember(LATER_FACT, pin=True)
        bank.observe("We moved to Porto.")
    corrupt_file(home_directory / DATABASE_PATH, make_word_corruptor(b"penicillin"))
    report = edge_arm.repair(home_directory / "store")
    assert (report.damaged, report.salvaged, report.lost) == (True, 2, ())
    with MemoryBank.open(clock=clock) as bank:
        assert sorted(list_memory_texts(bank)) == sorted([*previous_day_texts, LATER_FACT, "We moved to Porto."])
        assert list_memory_texts(bank, pinned=True) == [LATER_FACT]
        assert list_memory_texts(bank, status="superseded") == ["I live in Leeds."]
        assert bank.search("Who keeps bees?")[0].memory.text == LATER_FACT


def test_repair_skips_corrupt_backup(home_directory, clock):
    store_facts(clock)
    with MemoryBank.open(clock=clock) as bank:
        bank.backup()
        bank.remember(LATER_FACT)
        latest_backup = bank.backup()
    for file in (latest_backup / "memory.duckdb", home_directory / DATABASE_PATH):
        corrupt_file(file, lambda data: bytes(len(data)))
    assert edge_arm.repair().backup not in (None, latest_backup)
    assert set(FACTS) <= set(read_texts_and_loss_notices(home_directory, clock)[0])


def test_repair_does_not_restore_purged_data(home_directory, clock):
    store_facts(clock)
    with MemoryBank.open(clock=clock) as bank:
        [secret] = bank.remember("The code of the safe is 77-41-93.")
        clock.advance(days=1)
        bank.consolidate()
        assert find_files_containing(home_directory / "store-backups", "77-41-93")
        assert bank.purge(secret.id).verified
    corrupt_file(home_directory / DATABASE_PATH, lambda data: bytes(4096) + data[4096:])
    assert secret.id not in edge_arm.repair().lost
    assert read_texts_and_loss_notices(home_directory, clock)[0] == FACTS
    assert not find_files_containing(home_directory, "77-41-93")


def test_repair_of_intact_store_changes_nothing(home_directory, clock):
    store_facts(clock)
    report = edge_arm.repair()
    assert (report.damaged, report.set_aside, report.memories, report.lost) == (False, None, 3, ())
    assert read_texts_and_loss_notices(home_directory, clock) == (FACTS, [])
    assert read_damaged_copies(home_directory) == []


def test_repair_command_requires_confirmation_and_works_without_backup(cli_runner, home_directory):
    cli_runner("remember", FACTS[0])
    shutil.rmtree(home_directory / "store-backups", ignore_errors=True)
    corrupted_bytes = corrupt_file(home_directory / DATABASE_PATH, lambda data: bytes(len(data)))
    assert "edge-arm repair" in cli_runner.error("search", "allergy")
    assert cli_runner.run("repair").code != 0
    assert (home_directory / DATABASE_PATH).read_bytes() == corrupted_bytes
    report = cli_runner.json("repair", "--yes")
    assert (report["damaged"], report["backup"]) == (True, None)
    assert corrupted_bytes in read_damaged_copies(home_directory)
    cli_runner("remember", LATER_FACT)
    assert cli_runner.json("stats")["memories"] == report["memories"] + 1


@pytest.mark.parametrize("deleted_paths", [[DATABASE_PATH], [DATABASE_PATH, WAL_PATH]], ids=["alone", "with its log"])
def test_deleted_database_is_detected_and_last_backup_is_kept(cli_runner, home_directory, deleted_paths):
    cli_runner("remember", FACTS[0])
    valid_backup = Path(cli_runner.json("backup")["path"])
    for name in deleted_paths:
        (home_directory / name).unlink()
    for _ in range(5):
        assert "edge-arm repair" in cli_runner.error("backup")
    assert find_files_containing(valid_backup, "penicillin")
    cli_runner("repair", "--yes")
    assert [memory["text"] for memory in cli_runner.json("list")] == FACTS[:1]


def test_doctor_fails_on_deleted_database(cli_runner, home_directory):
    cli_runner("remember", FACTS[0])
    for name in (DATABASE_PATH, WAL_PATH):
        (home_directory / name).unlink()
    check = run_store_check(cli_runner)
    assert not check["ok"]
    assert "edge-arm repair" in check["detail"]


# Errors that are not corruption


def make_failing_function(error):
    def raise_error(*_, **__):
        raise error

    return raise_error


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (duckdb.IOException('IO Error: Cannot open file "memory.duckdb": Too many open files'), "open files"),
        (duckdb.InterruptException("INTERRUPT Error: Interrupted!"), "interrupt"),
    ],
    ids=["too many open files", "interrupted"],
)
def test_unknown_database_error_is_not_reported_as_corruption(home_directory, clock, monkeypatch, error, cause):
    store_facts(clock)
    with monkeypatch.context() as patch:
        patch.setattr(duckdb, "connect", make_failing_function(error))
        with pytest.raises(StoreError) as exc_info:
            MemoryBank.open(clock=clock)
        message = str(exc_info.value).replace(str(home_directory), "").lower()
        assert "damaged" not in message
        assert re.search(cause, message)
        assert not isinstance(exc_info.value, edge_arm.DamagedError)
        with pytest.raises(StoreError):
            edge_arm.repair()
    assert read_texts_and_loss_notices(home_directory, clock) == (FACTS, [])
    assert read_damaged_copies(home_directory) == []


@pytest.mark.parametrize(
    "error",
    [MemoryError(), RuntimeError("[ONNXRuntimeError] : 1 : FAIL : Exception during loading: std::bad_alloc")],
    ids=["in Python", "in the runtime"],
)
def test_embedder_out_of_memory_is_not_reported_as_corruption(tmp_path, monkeypatch, error):
    # The copy is not in the model cache.
    shutil.copytree(models.pull("minilm").parent, tmp_path / "models" / "minilm")
    monkeypatch.setenv("EDGE_ARM_MODELS", str(tmp_path / "models"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", make_failing_function(error))
    with pytest.raises(ModelError) as exc_info, MemoryBank.open() as bank:
        bank.search("bees")
    message = str(exc_info.value).replace(str(tmp_path), "")
    assert "damaged" not in message
    assert re.search("RAM|memory", message)


# Read-only file system


def run_command(*arguments):
    sys.argv, stdout = ["edge-arm", *arguments], io.StringIO()
    with redirect_stdout(stdout), suppress(SystemExit):
        main()
    return stdout.getvalue()


def run_reads_and_writes(home_directory):
    """Return the results of read operations, the errors raised by writes, and the active unpinned texts."""
    os.environ["EDGE_ARM_HOME"] = str(home_directory)
    with MemoryBank.open() as bank, Assistant(bank, model="none") as assistant:
        bank.export(export_buffer := io.StringIO())
        read_results = {
            "browse": " ".join(list_memory_texts(bank)),
            "search": bank.search("Where is the ladder?")[0].memory.text,
            "recall": bank.recall("Where is the ladder?")[0].memory.text,
            "export": export_buffer.getvalue(),
            "chat": list(assistant.turn("Where is the ladder?"))[-1].reply,
            "search command": run_command("search", "ladder", "--json"),
        }
        errors = []
        for operation, argument in ((bank.remember, LATER_FACT), (bank.release, 1), (bank.pin, 2)):
            try:
                operation(argument)
            except EdgeArmError as error:
                errors.append(error)
        return read_results, errors, list_memory_texts(bank, status="active", pinned=False)


def run_as_unprivileged_user(root_directory):
    """Call `run_reads_and_writes` as a non-root user, because root ignores file permissions.

    All modules are imported first, since the other user may lack read access to the Python installation.
    """
    os.environ["EDGE_ARM_MODELS"] = str(root_directory / "models")
    if os.getuid() == 0:
        for module in pkgutil.walk_packages(edge_arm.__path__, "edge_arm."):
            with suppress(ImportError):
                import_module(module.name)
        run_reads_and_writes(root_directory / "rehearsal")
        os.setgroups([])
        os.setgid(NOBODY_UID)
        os.setuid(NOBODY_UID)
    return run_reads_and_writes(root_directory / "home")


def test_read_only_store_allows_reads_and_raises_on_writes(home_directory, clock):
    # The timestamps are old relative to the system clock, so maintenance and a backup are due.
    store_facts(clock)
    with tempfile.TemporaryDirectory() as name:  # `tmp_path` is accessible only to its owner.
        root_directory = Path(name)
        shutil.copytree(models.pull("minilm").parent, root_directory / "models" / "minilm")
        for copy_name in ("home", "rehearsal"):
            shutil.copytree(home_directory, root_directory / copy_name)
        if os.getuid() == 0:
            for path in (root_directory, *root_directory.rglob("*")):
                os.chown(path, NOBODY_UID, NOBODY_UID)
        for path in (root_directory / "home", *(root_directory / "home").rglob("*")):
            path.chmod(0o500 if path.is_dir() else 0o400)
        with ProcessPoolExecutor(1, process_context) as executor:
            read_results, errors, texts_after = executor.submit(run_as_unprivileged_user, root_directory).result()
    assert [operation for operation, text in read_results.items() if "in the shed" not in text] == []
    assert [isinstance(error, edge_arm.ReadOnlyError) for error in errors] == [True] * 3
    assert issubclass(edge_arm.ReadOnlyError, StoreError)
    assert not any("damaged" in str(error) for error in errors)
    assert texts_after == FACTS
