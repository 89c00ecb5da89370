"""Record the workloads, choose crash points and verify the resulting disk states."""

import json
import tempfile
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.power_cuts.disk import SimulatedDisk, check_journal_complete
from benchmarks.power_cuts.recording import read_events, run_with_recorder, write_directory
from benchmarks.power_cuts.verification import RecoveryResult, RecoveryVerifier

_RESTORE_WORKLOADS = ("purges", "backups", "migration")
"""Workloads that affect backups. Only these test a restore, which is slower than all other checks combined."""


class CrashResult(NamedTuple):
    description: str
    result: RecoveryResult


class WorkloadRecording:
    def __init__(self, name, journal_path):
        self.name, self._events = name, read_events(journal_path)
        check_journal_complete(self._events)
        self._checkpoints = {
            index: json.loads(event.data) for index, event in enumerate(self._events) if event.kind == "mark"
        }
        first_checkpoint_index, *return_indexes = self._checkpoints
        all_indexes = range(first_checkpoint_index + 1, len(self._events) + 1)
        # Unsynced data peaks just before a sync, and a missing sync is most visible just after a call returns.
        sync_indexes = [index for index in all_indexes[:-1] if self._events[index].kind == "sync"] or all_indexes
        self._crash_point_groups = (sync_indexes, sync_indexes, [index + 1 for index in return_indexes], all_indexes)

    def simulate_crash(self, seed, crash_number, *, honour_fsync=True, output_directory=None):
        """`output_directory` is a folder for a copy of the files as the cut left them."""
        rng = Random(f"{seed} {crash_number} {self.name}")
        crash_index = rng.choice(rng.choice(self._crash_point_groups))
        files, damage_descriptions = SimulatedDisk(
            self._events[:crash_index], honour_fsync=honour_fsync
        ).simulate_crash(rng)
        completed_checkpoints = [checkpoint for index, checkpoint in self._checkpoints.items() if index < crash_index]
        # Immediately after a return, the next call has changed nothing, so it cannot account for any loss.
        is_idle = crash_index - 1 in self._checkpoints
        pending_checkpoint = (
            completed_checkpoints[-1]
            if is_idle
            else next(checkpoint for index, checkpoint in self._checkpoints.items() if index >= crash_index)
        )
        if output_directory:
            write_directory(output_directory, files)
        with tempfile.TemporaryDirectory() as directory:
            write_directory(home_directory := Path(directory, "home"), files)
            result = RecoveryVerifier(home_directory, completed_checkpoints, pending_checkpoint).run(
                restore=self.name in _RESTORE_WORKLOADS
            )
        call_description = (
            f"{'after' if is_idle else 'during'} call {len(completed_checkpoints) - is_idle}, "
            f"{pending_checkpoint['operation']}"
        )
        return CrashResult(
            (
                f"Cut {crash_number} ({self.name}, "
                f"{call_description}): {'; '.join(damage_descriptions) or 'all was synced'}"
            ),
            result,
        )


def record_workloads(work_directory, workload_names):
    """Record each of `workload_names`. `work_directory` holds the import files, so keep it until the last crash."""
    run_with_recorder(
        work_directory, "-m", "benchmarks.power_cuts.workloads", work_directory.resolve(), *workload_names
    )
    return {name: WorkloadRecording(name, work_directory / name / "journal") for name in workload_names}
