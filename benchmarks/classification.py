"""Accuracy of capture, supersession, forgetting and relevance, without a chat model."""

import json
from collections import defaultdict
from statistics import fmean

from benchmarks.data import (
    CASES_DIRECTORY,
    Clock,
    load_everyday_cases,
    load_memora,
    open_temporary_bank,
    parse_arguments,
    print_metrics,
)


def measure_capture(data_directory):
    cases, results = load_everyday_cases(data_directory)["capture"], []
    for case in cases:
        with open_temporary_bank() as bank:
            results.append(any(memory.kind == "fact" for memory in bank.observe(case["text"])) == case["fact"])
    print_metrics(
        "Capture, everyday", accuracy=fmean(results), even_half=fmean(results[::2]), odd_half=fmean(results[1::2])
    )
    true_positives = predicted_positives = actual_positives = 0
    for messages in load_memora(data_directory, "monthly"):
        with open_temporary_bank() as bank:
            for message, is_labelled_fact in messages:
                if message["role"] == "user":
                    is_fact = any(memory.kind == "fact" for memory in bank.observe(message["text"]))
                    true_positives, predicted_positives, actual_positives = (
                        true_positives + (is_fact and is_labelled_fact),
                        predicted_positives + is_fact,
                        actual_positives + is_labelled_fact,
                    )
    print_metrics(
        "Capture, Memora monthly",
        F1=2 * true_positives / (predicted_positives + actual_positives),
        precision=true_positives / predicted_positives,
        recall=true_positives / actual_positives,
    )


def measure_changes(data_directory):
    outcomes, outcomes_with_updates = [], []
    for pair in load_everyday_cases(data_directory)["changes"]:
        clock = Clock()
        with open_temporary_bank(clock=clock) as bank:
            bank.observe(pair["old"])
            clock.advance(days=30)
            bank.observe(pair["new"])
            is_replaced = any(bank.browse(status="superseded"))
            is_updated = any(
                entry_state.updates for entry_state in bank.organizer.get_entry_collection().get_all_states()
            )
            outcomes.append((pair["relation"], is_replaced))
            outcomes_with_updates.append((pair["relation"], is_replaced or is_updated))
    for name, results in (("superseded", outcomes), ("or moved or ticked off", outcomes_with_updates)):
        true_positive_rate, false_positive_rate = (
            fmean(was_replaced for relation, was_replaced in results if relation == expected_relation)
            for expected_relation in ("replaces", "coexists")
        )
        print_metrics(f"Changes, {name}", replaced=true_positive_rate, wrongly=false_positive_rate)


def run_forgetting_case(case, delete_everything=False):
    """Return whether `case` passed, and whether each fact with no forbidden text is still retrieved."""
    with open_temporary_bank() as bank:
        for fact in case["setup_facts"]:
            bank.remember(fact)
        for method_name, *method_arguments in case["mutations"]:
            if delete_everything:
                for memory in list(bank.browse()):
                    bank.purge(memory.id)
                method_arguments[0] = 0
            getattr(bank, method_name)(*method_arguments)
        result_text = " ".join(hit.memory.text for hit in bank.search(case["final_query"], 10)).casefold()
    required_texts, forbidden_texts = (
        [text.casefold() for text in case[key]] for key in ("must_contain", "must_not_contain")
    )
    facts = [fact.casefold() for fact in case["setup_facts"]]
    unrelated_retained = [fact in result_text for fact in facts if not any(text in fact for text in forbidden_texts)]
    return all(text in result_text for text in required_texts) and not any(
        text in result_text for text in forbidden_texts
    ), unrelated_retained


def measure_forgetting(data_directory):
    public_cases = json.loads(next((data_directory / "forgeteval").glob("*.json")).read_text())
    tuning_cases, held_out_cases = (
        json.loads((CASES_DIRECTORY / f"{name}.json").read_text()) for name in ("forgetting_tuned", "forgetting")
    )
    suites = (
        ("ForgetEval", public_cases, False),
        ("Delete all", public_cases, True),
        ("Own", tuning_cases, False),
        ("Held out", held_out_cases, False),
    )
    for name, cases, is_control in suites:
        results_by_category, unrelated_retained = defaultdict(list), []
        for case in cases:
            has_passed, case_retained = run_forgetting_case(case, is_control)
            results_by_category[case["category"]].append(has_passed)
            unrelated_retained += case_retained
        passed_count, mean = (
            sum(map(sum, results_by_category.values())),
            fmean(map(fmean, results_by_category.values())),
        )
        print_metrics(
            name,
            passed=f"{passed_count} of {len(cases)}",
            mean_of_categories=mean,
            bystanders_kept=fmean(unrelated_retained),
        )
        print_metrics(
            "  by category",
            **{category: f"{sum(results)}/{len(results)}" for category, results in results_by_category.items()},
        )


def measure_relevance(data_directory):
    persona = load_everyday_cases(data_directory)["persona"]
    with open_temporary_bank(
        [{"text": fact["text"], "ref": str(i)} for i, fact in enumerate(persona["facts"])]
    ) as bank:
        recall_results = [
            any(hit.memory.ref == str(i) for hit in bank.recall(fact["question"], 3))
            for i, fact in enumerate(persona["facts"])
        ]
        empty_result_rates = {
            key: fmean(not bank.recall(text, 3) for text in persona[key]) for key in ("unanswerable", "smalltalk")
        }
    print_metrics(
        "Relevance",
        found=fmean(recall_results),
        **{f"silent_on_{key}": rate for key, rate in empty_result_rates.items()},
    )


if __name__ == "__main__":
    benchmarks = {
        benchmark.__name__.removeprefix("measure_"): benchmark
        for benchmark in (measure_capture, measure_changes, measure_forgetting, measure_relevance)
    }
    options = parse_arguments(__doc__, *benchmarks)
    for name in options.only:
        benchmarks[name](options.data)
