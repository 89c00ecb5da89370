"""Simulate power failures and check that the store opens or repairs with all acknowledged data intact."""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.data import print_metrics
from benchmarks.power_cuts.crash_states import record_workloads
from benchmarks.power_cuts.workloads import WORKLOADS

CONTROL_CRASH_COUNT = 32


def get_workload_name(crash_number):
    return list(WORKLOADS)[crash_number % len(WORKLOADS)]


def print_counts(name, results):
    print_metrics(
        name,
        cuts=len(results),
        opened=sum(recovery_result.open_status == "opened" for recovery_result in results),
        repaired=sum(recovery_result.open_status == "repaired" for recovery_result in results),
        backups_restored=sum(recovery_result.restored for recovery_result in results),
        failed=sum(bool(recovery_result.failed) for recovery_result in results),
        lost=sum(bool(recovery_result.lost) for recovery_result in results),
    )


def measure_recovery(work_directory, crash_count, seed):
    recordings, results = record_workloads(work_directory, WORKLOADS), defaultdict(list)
    for crash_number in range(crash_count):
        description, result = recordings[get_workload_name(crash_number)].simulate_crash(seed, crash_number)
        results[get_workload_name(crash_number)].append(result)
        if result.lost or result.failed:
            print(description, *result.lost, *result.failed, sep="\n    ", flush=True)
    for name, workload_results in results.items():
        print_counts(name.replace("_", " ").capitalize(), workload_results)
    print_counts(
        "All",
        all_results := [
            recovery_result for workload_results in results.values() for recovery_result in workload_results
        ],
    )
    control_results = [
        recordings[get_workload_name(control_number)].simulate_crash(seed, control_number, honour_fsync=False).result
        for control_number in range(CONTROL_CRASH_COUNT)
    ]
    print_counts("Control, a disk that ignores fsync", control_results)
    return any(recovery_result.lost for recovery_result in control_results) and not any(
        recovery_result.lost or recovery_result.failed for recovery_result in all_results
    )


def replay_crash(work_directory, crash_number, seed, output_directory):
    name = get_workload_name(crash_number)
    description, result = record_workloads(work_directory, [name])[name].simulate_crash(
        seed, crash_number, output_directory=output_directory
    )
    print(description, result.open_status, *result.lost, *result.failed, sep="\n    ")
    return not (result.lost or result.failed)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.power_cuts", description=__doc__)
    parser.add_argument("--cuts", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--replay", type=int, metavar="CUT", help="simulate only the crash with this number")
    parser.add_argument(
        "--keep", type=Path, metavar="DIRECTORY", help="with --replay, a new output directory for the post-crash files"
    )
    options = parser.parse_args()
    if options.keep and (options.replay is None or options.keep.exists()):
        parser.error("--keep needs --replay, and a directory that does not exist yet")
    with tempfile.TemporaryDirectory() as directory:
        os.environ["EDGE_ARM_HOME"] = directory  # Isolate the results from the user's settings.
        if options.replay is None:
            return measure_recovery(Path(directory), options.cuts, options.seed)
        return replay_crash(Path(directory), options.replay_crash, options.seed, options.keep)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
