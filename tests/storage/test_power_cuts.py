"""A sample of the benchmarks/power_cuts cases, and checks that the simulation detects faults."""

from random import Random

import pytest

from benchmarks.power_cuts.crash_states import record_workloads
from benchmarks.power_cuts.disk import IncompleteJournalError, SimulatedDisk, check_journal_complete
from benchmarks.power_cuts.recording import FileEvent, read_events, run_with_recorder

WORKLOAD_NAMES = ("writes", "purges", "backups", "organizing", "migration")
"""Imports and evictions are slow to record, so only the SIGKILL tests in test_crash_recovery.py cover them."""
UNUSUAL_WRITES_SCRIPT = """
import mmap, pathlib, shutil, sys
import numpy
from benchmarks.power_cuts.recording import record_file_changes

home = pathlib.Path(sys.argv[1], "home")
home.mkdir()
with record_file_changes(home, home.with_name("journal")) as mark:
    (home / "old").mkdir()
    numpy.save(home / "old/array.npy", numpy.arange(5000))
    shutil.copy(home / "old/array.npy", home / "copy")
    shutil.rmtree(home / "old")
    mark()
    with open(home / "copy", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0] = 0
    mark()
"""


def test_power_cuts_lose_no_data_unless_fsync_is_ignored(tmp_path):
    """The checks share one test, so that parallel runs record the workloads only once."""
    records = record_workloads(tmp_path, WORKLOAD_NAMES)
    assert any(
        records["purges"].simulate_crash(0, cut_index, honour_fsync=False).result.lost for cut_index in range(12)
    )
    cuts = [records[name].simulate_crash(0, cut_index) for name in WORKLOAD_NAMES for cut_index in range(3)]
    assert [cut for cut in cuts if cut.result.lost or cut.result.failed] == []
    assert any(cut.result.restored for cut in cuts)


def test_recording_captures_copies_and_stdio_and_detects_missed_write(tmp_path):
    run_with_recorder(tmp_path, "-c", UNUSUAL_WRITES_SCRIPT, tmp_path)
    events = read_events(tmp_path / "journal")
    check_journal_complete(events[:-1])
    with pytest.raises(IncompleteJournalError, match="misses a change to copy"):
        check_journal_complete(events)


def test_power_cut_affects_only_unsynced_data():
    def simulate_outcomes(*events):
        disk = SimulatedDisk(
            [FileEvent("home", 1), FileEvent("create", 2, 0, b"log"), FileEvent("write", 2, 0, b"ab"), *events]
        )
        return {tuple(disk.simulate_crash(Random(seed))[0].items()) for seed in range(300)}

    def build_log_states(*contents):
        return {(("log", data),) for data in contents}

    file_sync, directory_sync = FileEvent("sync", 2), FileEvent("sync", 1)
    assert simulate_outcomes(file_sync, directory_sync) == build_log_states(b"ab")
    assert simulate_outcomes(file_sync) == build_log_states(b"ab") | {()}
    assert simulate_outcomes(file_sync, directory_sync, FileEvent("write", 2, 2, b"cd")) == build_log_states(
        b"ab", b"abc", b"abcd", b"ab\0\0"
    )
    assert simulate_outcomes(file_sync, directory_sync, FileEvent("rename", data=b"log\0new")) == build_log_states(
        b"ab"
    ) | {(("new", b"ab"),)}
