"""LongMemEval through the assistant, with no chat model. Each question is scored right, miss or wrong."""

import json
from collections import Counter, defaultdict
from datetime import UTC, datetime

from benchmarks.conversations import contains_phrase
from benchmarks.data import Clock, open_temporary_bank, parse_arguments, print_metrics
from benchmarks.lives import is_confident
from edge_arm import Assistant
from edge_arm.text.amounts import replace_number_words


def ask_question(case):
    clock = Clock(datetime.fromisoformat(case["now"]).replace(tzinfo=UTC))
    with open_temporary_bank(case["messages"], clock=clock) as bank, Assistant(bank, model="none") as assistant:
        return list(assistant.turn(case["question"]))[-1]


def score_answer(expected, answer):
    """`expected` is None for a question that the messages do not answer. A number may be in digits or in words."""
    if not is_confident(answer):
        return "right" if expected is None else "miss"
    if expected is None:
        return "wrong"
    return (
        "right"
        if contains_phrase(replace_number_words(answer.reply.lower()), replace_number_words(str(expected).lower()))
        else "wrong"
    )


def main():
    cases = json.loads((parse_arguments(__doc__).data / "longmemeval/questions.json").read_text("utf-8"))
    counts_by_kind = defaultdict(Counter)
    for case in cases:
        outcome = score_answer(case["answer"], ask_question(case))
        for kind in ("All", case["kind"]):
            counts_by_kind[kind][outcome] += 1
    for kind, counts in counts_by_kind.items():
        shares = {outcome: counts[outcome] / counts.total() for outcome in ("right", "miss", "wrong")}
        print_metrics(kind, questions=counts.total(), **shares)


if __name__ == "__main__":
    main()
