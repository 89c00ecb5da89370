"""Randomized purges verified by a byte scan, and the growth of purge time with store size."""

import argparse
import sys
import time
from collections import Counter
from datetime import timedelta
from random import Random

from benchmarks.data import START_TIME, Clock, open_temporary_bank, print_metrics
from benchmarks.erasures.case import run_purge_case
from benchmarks.erasures.values import generate_word


def run_purge_cases(seed, case_numbers):
    """Run the cases in `case_numbers` and return whether all were verified with no leak and no data loss."""
    outcomes = []
    for case_number in case_numbers:
        outcomes.append(outcome := run_purge_case(seed, case_number))
        if outcome.faults:
            print(outcome.case, *outcome.faults, sep="\n    ", flush=True)
    status_counts = Counter(outcome.status for outcome in outcomes)
    print_metrics(
        "Erasures",
        cases=len(outcomes),
        verified=status_counts["verified"],
        unverified=status_counts["unverified"],
        disk_unmounted=sum(outcome.is_replayed for outcome in outcomes),
        nothing_found=status_counts["nothing found"],
        leaks=sum(bool(outcome.leaked_paths) for outcome in outcomes),
        bystanders_lost=sum(len(outcome.lost) for outcome in outcomes),
        back_after_a_sync=sum(bool(outcome.reimported_paths) for outcome in outcomes),
        checked_for_masking=sum(outcome.exposures is not None for outcome in outcomes),
        shown_unmasked=sum(bool(outcome.exposures) for outcome in outcomes),
    )
    return not any(outcome.faults for outcome in outcomes)


def time_person_purge(message_count):
    """Return the CPU seconds to purge the author of half of a chat of `message_count` messages.

    The messages share words, as in real chats.
    """
    rng = Random(message_count)
    messages = [
        {
            "text": f"We {rng.choice(['saw', 'sold', 'painted', 'mended'])} the {generate_word(rng).lower()} "
            f"near {generate_word(rng)} with {index + 2} friends from the neighbourhood.",
            "speaker": ("Zoltan", "Maren")[index % 2],
            "conversation": "holiday",
            "at": (START_TIME - timedelta(minutes=message_count - index)).isoformat(),
        }
        for index in range(message_count)
    ]
    with open_temporary_bank(messages, clock=Clock()) as bank:
        start_time = time.process_time()
        receipt = bank.purge(bank.select(person="Zoltan"))
        seconds = time.process_time() - start_time
        if not receipt.verified or any(bank.browse(speaker="Zoltan")):
            raise RuntimeError(f"The purge failed, so its timing is invalid. {receipt.problem}")
    return seconds


def measure_scaling():
    small_seconds, large_seconds = time_person_purge(1000), time_person_purge(4000)
    print_metrics(
        "Forgetting a person",
        cpu_s_at_1000=small_seconds,
        cpu_s_at_4000=large_seconds,
        ratio=large_seconds / small_seconds,
    )


def main():
    benchmark_names = ["erasures", "scaling"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--erasures", type=int, default=200, metavar="N")
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    parser.add_argument("--case", type=int, help="run only the purge case with this number")
    parser.add_argument("--only", nargs="+", choices=benchmark_names, default=benchmark_names)
    options = parser.parse_args()
    if options.case is not None:
        return run_purge_cases(options.seed, [options.case])
    has_passed = "erasures" not in options.only or run_purge_cases(options.seed, range(options.erasures))
    if "scaling" in options.only:
        measure_scaling()
    return has_passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
