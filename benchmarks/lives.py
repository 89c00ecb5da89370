"""Run simulated user histories through the assistant without a chat model. Score probes as right, miss or wrong."""

import argparse
import json
from collections import Counter
from datetime import datetime
from pathlib import Path

from benchmarks.conversations import MIN_OVERLAP_WORDS, contains_phrase, remove_earlier_lines, use_time_zone
from benchmarks.data import CASES_DIRECTORY, Clock, open_temporary_bank, print_metrics, read_jsonl
from benchmarks.overlap import check_no_training_overlap
from edge_arm import Assistant

MEMORY_KINDS = ("fact", "changed", "kept", "reason", "all", "period", "unknown")
SINGLE_ANSWER_KINDS = ("fact", "changed", "kept")
MAX_MEMORY_COUNT = 3


def is_confident(answer):
    return answer.basis in ("memory", "computed")


def run_simulation(path):
    """Yield each turn of the history in `path` with its answer, starting a new conversation each day."""
    header, *turns = read_jsonl(path)
    check_no_training_overlap(
        turn["say"] for turn in turns if len(turn["say"].split()) >= MIN_OVERLAP_WORDS and "kind" not in turn
    )
    with use_time_zone(header["tz"]):
        clock = Clock(datetime.fromisoformat(turns[0]["at"]))
        with (
            open_temporary_bank(clock=lambda: clock.now.astimezone()) as bank,
            Assistant(bank, model="none") as assistant,
        ):
            for turn in turns:
                previous_date, clock.now = clock.now.date(), datetime.fromisoformat(turn["at"])
                if clock.now.date() != previous_date:
                    assistant.begin()
                yield turn, list(assistant.turn(turn["say"]))[-1]


def score_probe(probe, answer):
    """Return "right", "miss" or "wrong". Only a confident `answer` that fails the checks of `probe` is wrong."""
    if probe.get("unknown"):
        return "right" if answer.basis == "not_told" else "wrong" if is_confident(answer) else "miss"
    if not is_confident(answer):
        return "miss"
    current_reply = remove_earlier_lines(answer.reply)
    is_correct = all(contains_phrase(answer.reply, alternatives) for alternatives in probe["has"])
    is_correct &= not any(contains_phrase(current_reply, alternatives) for alternatives in probe.get("lacks", ()))
    if answer.value and "value" in probe:
        is_correct &= contains_phrase(answer.value, probe["value"])
    if answer.value and "not_value" in probe:
        is_correct &= not contains_phrase(answer.value, probe["not_value"])
    if not is_correct:
        return "wrong"
    has_too_many_memories = probe["kind"] in SINGLE_ANSWER_KINDS and len(answer.memories) > MAX_MEMORY_COUNT
    is_value_missing = probe["kind"] == "reason" and "value" in probe and not answer.value
    return "miss" if has_too_many_memories or is_value_missing else "right"


def report_outcomes(name, results):
    outcomes = Counter(outcome for _, _, outcome in results)
    rates = {outcome: outcomes[outcome] / max(len(results), 1) for outcome in ("right", "miss", "wrong")}
    short_answer_results = [
        outcome == "right" and bool(answer.value) for probe, answer, outcome in results if "value" in probe
    ]
    print_metrics(
        name, probes=len(results), **rates, short_answers=sum(short_answer_results) / max(len(short_answer_results), 1)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="*", type=Path, default=[CASES_DIRECTORY / "lives/held_out"])
    parser.add_argument("--transcript", type=Path, help="write every turn and its reply here; not for held-out lives")
    options = parser.parse_args()
    paths = [path for directory in options.directories for path in sorted(directory.glob("*.jsonl"))]
    turns = [
        (turn, answer, "kind" in turn and score_probe(turn, answer))
        for path in paths
        for turn, answer in run_simulation(path)
    ]
    if options.transcript:
        fields = (
            {
                **turn,
                "outcome": outcome,
                "basis": turn_answer.basis,
                "answer": turn_answer.value,
                "reply": turn_answer.reply,
            }
            for turn, turn_answer, outcome in turns
        )
        options.transcript.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in fields))
    results = [result for result in turns if result[2]]
    report_outcomes("All probes", results)
    report_outcomes("Questions to memory", [result for result in results if result[0]["kind"] in MEMORY_KINDS])
    for kind in dict.fromkeys(probe["kind"] for probe, _, _ in results):
        report_outcomes(f"  {kind}", [result for result in results if result[0]["kind"] == kind])


if __name__ == "__main__":
    main()
