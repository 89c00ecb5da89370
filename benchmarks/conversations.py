"""Run short conversations through the assistant without a chat model, and score the last reply."""

import os
import re
import time
from collections import defaultdict
from contextlib import contextmanager
from datetime import datetime
from statistics import fmean

from benchmarks.data import CASES_DIRECTORY, Clock, open_temporary_bank, parse_arguments, print_metrics, read_jsonl
from benchmarks.overlap import check_no_training_overlap
from edge_arm import Assistant
from edge_arm.assistant import Forgetting
from edge_arm.nlu.context import ParserContext
from edge_arm.text.tokens import extract_terms

UNDERSTANDING_KINDS = ("references", "about", "changes", "kept", "typos", "unknown", "general", "forget")
ORGANIZER_KINDS = ("lists", "agenda", "totals", "when")
TIME_STEP_PATTERN = re.compile(r"\+(\d+)([hd])")
MIN_OVERLAP_WORDS = 7
"""Minimum words for the overlap check. Shorter turns, such as "where do I live?", occur in any large corpus."""


@contextmanager
def use_time_zone(name):
    previous_zone = os.environ.get("TZ")
    os.environ["TZ"] = name
    time.tzset()
    try:
        yield
    finally:
        os.environ.pop("TZ") if previous_zone is None else os.environ.update(TZ=previous_zone)
        time.tzset()


def contains_phrase(text, entry):
    """Return whether `text` has one of the `|`-separated alternatives of `entry`, as whole words or numbers."""
    text, entry = (re.sub(r"(?<=\d),(?=\d{3})", "", part.casefold()) for part in (text, entry))
    return any(re.search(rf"(?<!\w){re.escape(alternative)}(?!\w)", text) for alternative in entry.split("|"))


def remove_earlier_lines(reply):
    return "\n".join(line for line in reply.splitlines() if not line.startswith("Earlier"))


def run_conversation(case):
    """Run `case` and return the last answer, the text of its purge preview, and whether the last turn stored a fact."""
    with use_time_zone(case.get("tz", "UTC")):
        clock = Clock(datetime.fromisoformat(case["now"]).astimezone())
        with (
            open_temporary_bank(clock=lambda: clock.now.astimezone()) as bank,
            Assistant(bank, model="none") as assistant,
        ):
            for message in case["say"]:
                if step := TIME_STEP_PATTERN.fullmatch(message):
                    hours = int(step[1]) * (24 if step[2] == "d" else 1)
                    clock.advance(hours=hours)
                    if hours >= 24:
                        assistant.begin()
                else:
                    list(assistant.turn(message))
                    clock.advance(seconds=20)
            fact_count = len(list(bank.browse(kind="fact")))
            events = list(assistant.turn(case["ask"]))
            purge_preview_text = [
                memory.text for event in events if isinstance(event, Forgetting) for memory in event.reach.memories
            ]
            return events[-1], " ".join(purge_preview_text), len(list(bank.browse(kind="fact"))) > fact_count


def is_case_passed(case, answer, purge_preview_text, stored_fact):
    if case.get("unknown"):
        return answer.basis == "not_told"
    if case.get("general"):
        return answer.basis in ("model", "computed") and not stored_fact
    texts = {
        "has": answer.reply,
        "recalls": " ".join(hit.memory.text for hit in answer.memories),
        "erases": purge_preview_text,
    }
    key = next((key for key in texts if key in case), "has")
    if "has" in case and answer.basis == "not_told":
        return False
    expected_phrases, forbidden_phrases = case.get(key, ()), case.get("lacks", ())
    return all(contains_phrase(texts[key], phrase) for phrase in expected_phrases) and not any(
        contains_phrase(remove_earlier_lines(texts[key]), phrase) for phrase in forbidden_phrases
    )


def score_cases(name, path, kinds):
    cases = [case for case in read_jsonl(path) if case["kind"] in kinds]
    check_no_training_overlap(
        text for case in cases for text in (*case["say"], case["ask"]) if len(text.split()) >= MIN_OVERLAP_WORDS
    )
    results_by_kind, false_abstentions = defaultdict(list), []
    for case in cases:
        answer, *side_effects = run_conversation(case)
        results_by_kind[case["kind"]].append(is_case_passed(case, answer, *side_effects))
        false_abstentions += [answer.basis == "not_told"] if "has" in case else []
    summary_by_kind = {kind: f"{sum(results)}/{len(results)}" for kind, results in results_by_kind.items()}
    print_metrics(
        name,
        passed=f"{sum(map(sum, results_by_kind.values()))} of {len(cases)}",
        denied=fmean(false_abstentions or [0]),
        **summary_by_kind,
    )


def measure_understanding(data_directory):
    score_cases("Understanding, held out", CASES_DIRECTORY / "conversations.jsonl", UNDERSTANDING_KINDS)
    for name in ("everyday", "failed"):
        score_cases(f"Understanding, {name}", data_directory / f"conversations/{name}.jsonl", UNDERSTANDING_KINDS)


def measure_references(_data_directory):
    """Score reference resolution in the last turn. The baseline picks the most recently named subject."""
    results_by_method = defaultdict(list)
    for line in (CASES_DIRECTORY / "references.txt").read_text("utf-8").splitlines():
        turns, word, expected_names = line.split("\t")
        context = ParserContext()
        *earlier_messages, last_message = (context.parse_message(turn, "") for turn in turns.split(" >> "))
        entity_spans = [entity_span for clause in last_message.clauses for entity_span in clause.entities]
        referents = [
            span.referent
            for span in entity_spans
            if contains_phrase(word, last_message.text[span.start : span.end])
            or contains_phrase(last_message.text[span.start : span.end], word)
        ]
        subjects = [
            entity_texts[0]
            for parsed_message in earlier_messages
            for earlier_clause in parsed_message.clauses
            if (entity_texts := parsed_message.get_entity_texts(earlier_clause, "who", "item"))
        ]
        predictions = {
            "reader": next(filter(None, [*referents, last_message.clauses[0].topic]), ""),
            "latest_subject": "".join(subjects[-1:]),
        }
        for name, prediction in predictions.items():
            results_by_method[name].append(
                any(_is_same_name(prediction, expected_name) for expected_name in expected_names.split("|"))
            )
    print_metrics(
        "References",
        cases=len(results_by_method["reader"]),
        **{name: fmean(results) for name, results in results_by_method.items()},
    )


def _is_same_name(first, second):
    first, second = set(extract_terms(first)), set(extract_terms(second))
    return bool(first and second) and (first <= second or second <= first)


if __name__ == "__main__":
    benchmarks = {
        benchmark.__name__.removeprefix("measure_"): benchmark
        for benchmark in (measure_understanding, measure_references)
    }
    options = parse_arguments(__doc__, *benchmarks)
    for name in options.only:
        benchmarks[name](options.data)
