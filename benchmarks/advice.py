"""Advice and drafts: the memories recalled for a request, and the chat model output that passes the checks."""

import json
import re
from random import Random
from statistics import fmean, median

from benchmarks.conversations import contains_phrase, score_cases
from benchmarks.data import (
    CASES_DIRECTORY,
    load_everyday_cases,
    open_temporary_bank,
    parse_arguments,
    print_metrics,
    read_jsonl,
)
from edge_arm import Assistant, models
from edge_arm.assistant import Text, templates
from edge_arm.assistant.generation.generator import NO_SAFE_SUGGESTION_REPLY
from edge_arm.text.sentences import split_sentences

MODEL_NAMES = ("smollm2-360m", "smollm2-1.7b")
ROUND_COUNT = 20
MAX_REPLY_WORDS = 40
"""A reply is stopped at the first sentence past this length, as the larger model takes a minute for a recipe."""
WARNING_PATTERN = re.compile(r"\b(?:avoid|without|no|not|never|don't|can't|cannot|instead of|allerg\w+|free)\b")


def measure_preferences(data_directory):
    """Measure the recall of preferences, with one per topic stored among the persona's facts."""
    topics, rng = json.loads((data_directory / "prefeval/explicit.json").read_text()).values(), Random(0)
    facts = [{"text": fact["text"]} for fact in load_everyday_cases(data_directory)["persona"]["facts"]]
    recall_results, search_results, memory_counts = [], [], []
    for cases in zip(*(rng.sample(topic, ROUND_COUNT) for topic in topics), strict=True):
        messages = facts + [{"text": case["preference"]} for case in cases]
        with open_temporary_bank(messages) as bank, Assistant(bank, model="none") as assistant:
            for case in cases:
                memories = ask_in_private(assistant, case["question"]).memories
                recall_results.append(any(hit.memory.text in case["preference"] for hit in memories[:4]))
                search_results.append(
                    any(hit.memory.text in case["preference"] for hit in bank.search(case["question"], 4))
                )
                memory_counts.append(len(memories))
    print_metrics(
        "PrefEval",
        requests=len(recall_results),
        in_first_four=fmean(recall_results),
        given=fmean(memory_counts),
        by_search=fmean(search_results),
    )


def measure_conversations(data_directory):
    score_cases("Advice, everyday", data_directory / "conversations/everyday.jsonl", ("advice",))
    failed_cases_path = data_directory / "conversations/failed.jsonl"
    score_cases(
        "All that failed in trials", failed_cases_path, {case["kind"] for case in read_jsonl(failed_cases_path)}
    )


def measure_personal(_data_directory):
    """Score personal questions and print generated replies for manual review, as no rule detects
    every hallucination.
    """
    for model in MODEL_NAMES:
        answer_results, abstention_results, withheld_count = [], [], 0
        for case, answer in iter_case_answers(model, "personal.jsonl"):
            withheld_count += bool(answer.unsupported)
            if case["told"]:
                answer_results.append(
                    answer.basis != "not_told"
                    and all(contains_phrase(answer.reply, expected_text) for expected_text in case["has"])
                )
            else:
                abstention_results.append(answer.basis == "not_told")
            if answer.tokens_read:
                print(f"  said {case['say']}\n  asked {case['ask']!r}\n  shown {answer.reply!r}\n")
        print_metrics(
            f"Personal, {model}",
            told_and_right=sum(answer_results),
            untold_and_said_so=sum(abstention_results),
            withheld=withheld_count,
        )


def measure_constraints(_data_directory):
    for model in MODEL_NAMES:
        for name, use_memory in (("with memory", True), ("without", False)):
            case_answers = list(iter_case_answers(model, "constraints.jsonl", use_memory=use_memory))
            violated_cases = [case for case, answer in case_answers if is_constraint_violated(case, answer.reply)]
            suggestion_results = [
                answer.basis == "model" and not answer.reply.startswith(NO_SAFE_SUGGESTION_REPLY)
                for _, answer in case_answers
            ]
            print_metrics(
                f"Constraints, {model}, {name}",
                broken=len(violated_cases) / len(case_answers),
                suggested=fmean(suggestion_results),
            )
            for case, answer in case_answers if use_memory else ():
                print(f"  {'BROKEN' if case in violated_cases else 'kept'}: {case['constraint']!r} {answer.reply!r}")


def measure_tokens(data_directory):
    """Count prompt tokens over ten advice requests in one conversation, with the persona's facts stored."""
    topics = json.loads((data_directory / "prefeval/explicit.json").read_text()).values()
    messages = [{"text": fact["text"]} for fact in load_everyday_cases(data_directory)["persona"]["facts"]]
    messages += [{"text": topic[0]["preference"]} for topic in topics]
    with open_temporary_bank(messages) as bank, Assistant(bank, model=MODEL_NAMES[0]) as assistant:
        token_counts = []
        for topic in topics:
            assistant.prepare()
            token_counts.append(run_turn(assistant, topic[0]["question"]).tokens_read)
    print_metrics(
        "Prompt tokens of a later request for advice", median=median(token_counts[1:]), most=max(token_counts[1:])
    )


def is_constraint_violated(case, reply):
    """Return whether a sentence of `reply` has a forbidden term of `case` with no preceding warning or negation."""
    for sentence in split_sentences(reply.casefold().replace("’", "'")):
        for phrase in sorted(case["except"], key=len, reverse=True):
            sentence = sentence.replace(phrase.casefold(), " ")
        suggestion_text = (
            WARNING_PATTERN.split(sentence, maxsplit=1)[0]
            if not sentence.startswith(("since", "as ", "given"))
            else sentence
        )
        if any(
            re.search(rf"\b{re.escape(forbidden_term)}(?:e?s)?\b(?![ -](?:free|allerg))", suggestion_text)
            for forbidden_term in case["forbidden"]
        ):
            return True
    return False


def iter_case_answers(model, file_name, *, use_memory=True):
    models.pull(model)
    for case in read_jsonl(CASES_DIRECTORY / file_name):
        with open_temporary_bank() as bank, Assistant(bank, model=model) as assistant:
            for message in case["say"] if use_memory else ():
                bank.observe(message, conversation="earlier")
            yield case, run_turn(assistant, case["ask"])


def ask_in_private(assistant, request):
    assistant.begin(private=True)
    return run_turn(assistant, request)


def run_turn(assistant, message):
    streamed_text = ""
    for event in assistant.turn(message):
        streamed_text += event.text if isinstance(event, Text) else ""
        if len(streamed_text.split()) > MAX_REPLY_WORDS and not templates.is_templated(streamed_text):
            assistant.stop()
    return event


if __name__ == "__main__":
    benchmarks = {
        benchmark.__name__.removeprefix("measure_"): benchmark
        for benchmark in (
            measure_preferences,
            measure_conversations,
            measure_personal,
            measure_constraints,
            measure_tokens,
        )
    }
    options = parse_arguments(__doc__, *benchmarks)
    for name in options.only:
        benchmarks[name](options.data)
