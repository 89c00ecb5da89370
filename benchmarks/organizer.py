"""Accuracy of lists, agenda, totals and dates on conversations, crowdsourced requests and imported chats."""

import json
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from statistics import fmean

from benchmarks import data as datasets
from benchmarks.answers import compute_term_f1
from benchmarks.conversations import ORGANIZER_KINDS, contains_phrase, score_cases
from benchmarks.data import CASES_DIRECTORY, START_TIME, Clock, open_temporary_bank, parse_arguments, print_metrics
from edge_arm import Assistant
from edge_arm.text.tokens import extract_terms

GENERAL_KNOWLEDGE_INTENTS = """
    definition recipe tell_joke fun_fact spelling translate nutrition_info calories cook_time ingredients_list
    ingredient_substitution food_last
"""
REMINDER_BOILERPLATE_TERMS = set(
    extract_terms("remind reminder set make create new please need want like later something forget add help thing")
)


def measure_conversations(data_directory):
    score_cases("Organizer, held out", CASES_DIRECTORY / "organizer.jsonl", ORGANIZER_KINDS)
    for name in ("everyday", "failed"):
        score_cases(f"Organizer, {name}", data_directory / f"conversations/{name}.jsonl", ORGANIZER_KINDS)


def compute_expected_date(utterance):
    """Return the date in `utterance`, computed independently of the product for the few forms in the data set."""
    number_words = dict(
        zip(["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"], range(1, 11), strict=True)
    )
    match = re.search(rf"(\d+|{'|'.join(number_words)}|a) (day|week)s?", utterance)
    if match:
        days = (int(match[1]) if match[1].isdigit() else number_words.get(match[1], 1)) * (
            7 if match[2] == "week" else 1
        )
        return START_TIME + timedelta(-days if "ago" in utterance else days)
    return START_TIME + timedelta(("tomorrow" in utterance) * (1 + ("after" in utterance)) - ("yesterday" in utterance))


def measure_requests(data_directory):
    utterances_by_intent, results_by_category = defaultdict(list), defaultdict(list)
    for line in (data_directory / "requests/clinc_val.tsv").read_text("utf-8").splitlines()[1:]:
        utterances_by_intent[line.split("\t")[0]].append(line.split("\t")[1])
    facts = [{"text": fact["text"]} for fact in datasets.load_everyday_cases(data_directory)["persona"]["facts"]]
    with open_temporary_bank(facts, clock=Clock()) as bank, Assistant(bank, model="none") as assistant:

        def send_messages(*messages):
            """Send `messages` in a new conversation, then release the memories that they added.

            Return the last answer and whether a fact was stored.
            """
            assistant.begin()
            existing_ids = {memory.id for memory in bank.browse()}
            answer = [list(assistant.turn(message))[-1] for message in messages][-1]
            added_memories = [memory for memory in bank.browse() if memory.id not in existing_ids]
            for memory in added_memories:
                bank.release(memory.id)
            return answer, any(memory.kind == "fact" for memory in added_memories)

        bank.observe("Add quinces to my shopping list.")
        bank.observe("Put descale the kettle on my to-do list.")
        for utterance in (
            utterance for intent in GENERAL_KNOWLEDGE_INTENTS.split() for utterance in utterances_by_intent[intent]
        ):
            answer, stored_fact = send_messages(utterance)
            results_by_category["world"].append(answer.basis == "model" and not stored_fact)
        for intent, item in (("shopping_list", "quinces"), ("todo_list", "kettle")):
            results_by_category["lists"] += [
                contains_phrase(send_messages(utterance)[0].reply, item) for utterance in utterances_by_intent[intent]
            ]
        for utterance in utterances_by_intent["date"]:
            answer = send_messages(utterance)[0]
            results_by_category["dates"].append(
                answer.basis == "computed" and f"{compute_expected_date(utterance):%-d %B %Y}" in answer.reply
            )
        for utterance in utterances_by_intent["reminder_update"]:
            if task_terms := set(extract_terms(utterance)) - REMINDER_BOILERPLATE_TERMS:
                reply = send_messages(utterance, "What are my reminders?")[0].reply
                results_by_category["reminders"].append(bool(task_terms & set(extract_terms(reply))))
    print_metrics(
        "Requests", **{name: f"{sum(results)}/{len(results)}" for name, results in results_by_category.items()}
    )


def measure_memora(data_directory):
    """Score totals and to-do lists on Memora, excluding the first persona, which was used in training."""
    directories, exact_sum_results, task_scores = sorted((data_directory / "memora/monthly").iterdir()), [], []
    for directory, messages in list(zip(directories, datasets.load_memora(data_directory, "monthly"), strict=True))[1:]:
        questions = json.loads(next(directory.glob("evaluation*.json")).read_text())["questions"]
        clock = Clock(datetime.fromisoformat(questions["reasoning"][0]["question_date"]).replace(hour=22, tzinfo=UTC))
        with (
            open_temporary_bank([message for message, _ in messages], clock=clock) as bank,
            Assistant(bank, model="none") as assistant,
        ):
            for case in (*questions["reasoning"], *questions["remembering"]):
                evidence = case["memory_evidence"]
                sums = [evidence[key] for key in ("category_total", "total_amount", "total_steps") if key in evidence]
                assistant.begin(private=True)
                answer = list(assistant.turn(case["question"]))[-1]
                if sums:
                    exact_sum_results.append(contains_phrase(answer.reply, f"{sums[0]:.2f}|{sums[0]}"))
                elif "remaining_tasks" in evidence:
                    task_scores.append(
                        compute_task_f1(
                            (answer.value or "").split(", "), [task["value"] for task in evidence["remaining_tasks"]]
                        )
                    )
    print_metrics(
        "Memora", sums_exact=f"{sum(exact_sum_results)}/{len(exact_sum_results)}", to_do_F1=fmean(task_scores)
    )


def compute_task_f1(actual_tasks, expected_tasks):
    """Return the F1 of `actual_tasks` against `expected_tasks`. Two tasks match at a term F1 of at least 0.5."""
    match_count = sum(
        any(compute_term_f1(actual_task, expected_task) >= 0.5 for actual_task in actual_tasks)
        for expected_task in expected_tasks
    )
    return 2 * match_count / (len(actual_tasks) + len(expected_tasks))


if __name__ == "__main__":
    benchmarks = {
        benchmark.__name__.removeprefix("measure_"): benchmark
        for benchmark in (measure_conversations, measure_requests, measure_memora)
    }
    options = parse_arguments(__doc__, *benchmarks)
    for name in options.only:
        benchmarks[name](options.data)
