"""Search quality on LoCoMo, HotpotQA and SciFact, before and after feedback, with ranking ablations."""

import math
import random
from contextlib import ExitStack
from statistics import fmean
from unittest.mock import patch

from benchmarks import data as datasets
from benchmarks.data import (
    group_ids_by_source,
    ingest_documents,
    open_temporary_bank,
    parse_arguments,
    print_metrics,
    search_source_names,
)
from edge_arm.retrieval.ranking import WEIGHTS

_DISABLED_WEIGHTS_BY_METHOD = {"both": (), "GAM-RAG alone": ("key", "key_words"), "ERM alone": ("gate",)}


def compute_recall_at_k(bank, questions, k):
    return [
        len(evidence & {*search_source_names(bank, question, k)}) / len(evidence)
        for question, evidence, *_ in questions
    ]


def compute_ndcg(bank, claims):
    def compute_dcg(hits):
        return sum(hit / math.log2(rank) for rank, hit in enumerate(hits, 2))

    return [
        compute_dcg(source_name in relevant_names for source_name in search_source_names(bank, claim, 10))
        / compute_dcg([1] * len(relevant_names))
        for claim, relevant_names in claims
    ]


def run_ablation(name, compute_scores):
    metrics = {"all": fmean(compute_scores())}
    for component, weights in WEIGHTS.items():
        if component != "learned":
            with patch.dict(weights, dict.fromkeys(weights, 0)):
                metrics[f"no {component}"] = fmean(compute_scores())
    print_metrics(name, **metrics)


def iter_method_results(compute_scores):
    for method, disabled_weights in _DISABLED_WEIGHTS_BY_METHOD.items():
        with patch.dict(WEIGHTS["learned"], dict.fromkeys(disabled_weights, 0)):
            yield method, compute_scores()


def submit_feedback(bank, questions, error_rate=0.0):
    """Submit feedback for `questions`, incorrect with probability `error_rate`.

    Incorrect feedback marks the best non-evidence hit as helpful and the evidence as unhelpful.
    """
    ids_by_source, rng = group_ids_by_source(bank), random.Random(0)
    for question, evidence, *_ in questions:
        evidence_ids = [id_ for name in evidence for id_ in ids_by_source[name]]
        if rng.random() < error_rate:
            distractor_ids = [hit.memory.id for hit in bank.search(question, 20) if hit.memory.id not in evidence_ids][
                :1
            ]
            bank.feedback(question, helpful=distractor_ids, unhelpful=evidence_ids)
        else:
            bank.feedback(question, helpful=evidence_ids)


def measure_locomo(data_directory):
    with ExitStack() as stack:
        banks = [
            (stack.enter_context(open_temporary_bank(messages)), questions)
            for messages, questions in datasets.load_locomo(data_directory)
        ]

        def compute_scores(question_slice=slice(None)):
            return [
                recall
                for bank, questions in banks
                for recall in compute_recall_at_k(bank, questions[question_slice], 10)
            ]

        def score_splits():
            return {
                "taught": fmean(compute_scores(slice(0, None, 2))),
                "others": fmean(compute_scores(slice(1, None, 2))),
            }

        run_ablation("LoCoMo turn recall@10", compute_scores)
        print_metrics("LoCoMo, not learning", **score_splits())
        for error_rate in (0, 0.2):
            for bank, questions in banks:
                bank.unlearn(*(lesson.id for lesson in bank.lessons()))
                submit_feedback(bank, questions[::2], error_rate)
            for method, metrics in iter_method_results(score_splits):
                print_metrics(f"LoCoMo, {error_rate:.0%} of verdicts wrong, {method}", **metrics)


def measure_hotpot(data_directory):
    documents, questions = datasets.load_hotpot(data_directory)
    with open_temporary_bank() as bank:
        ingest_documents(bank, documents)
        run_ablation("HotpotQA recall@5", lambda: compute_recall_at_k(bank, questions, 5))


def measure_scifact(data_directory):
    documents, training_claims, test_claims = datasets.load_scifact(data_directory)
    with open_temporary_bank() as bank:
        ingest_documents(bank, documents)
        run_ablation("SciFact nDCG@10, cold", lambda: compute_ndcg(bank, test_claims))
        submit_feedback(bank, training_claims)
        print_metrics(
            "SciFact nDCG@10, after feedback",
            **dict(iter_method_results(lambda: fmean(compute_ndcg(bank, test_claims)))),
        )


if __name__ == "__main__":
    benchmarks = {
        benchmark.__name__.removeprefix("measure_"): benchmark
        for benchmark in (measure_locomo, measure_hotpot, measure_scifact)
    }
    options = parse_arguments(__doc__, *benchmarks)
    for name in options.only:
        benchmarks[name](options.data)
