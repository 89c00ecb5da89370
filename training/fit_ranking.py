"""Fit the ranking weights on public data: python -m training.fit_ranking DATA. Copy them to WEIGHTS manually.

Cross-validation holds out LoCoMo by dialogue and HotpotQA by fifth. Only the training claims of SciFact are used.
"""

from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks import data as sets
from edge_arm.retrieval.ranking import WEIGHTS
from training.sources import load_personas

FOLD_COUNT = 5
MAX_CANDIDATE_COUNT = 70
SIGMOID_SCALE = 18
RANK_CUTOFFS = {"LoCoMo": 10, "HotpotQA": 5, "SciFact": 3, "personas": 3}
DATASET_WEIGHTS = {"LoCoMo": 2, "HotpotQA": 1, "SciFact": 1, "personas": 1}
FIXED_SIGNALS = {*WEIGHTS["meaning"], "reply", "history", "strength", *WEIGHTS["learned"]}
"""Signals that are not fitted. The semantic weights fix the scale, and the data sets do not cover the others."""
INITIAL_WEIGHTS = {name: weight for part in WEIGHTS.values() for name, weight in part.items()}


class RankingCase(NamedTuple):
    fold: int
    signals: np.ndarray
    """One row of ranking signals for the top-ranked memory of each message or document."""
    relevance_mask: np.ndarray
    relevant_count: int


def iter_cases(bank, questions, fold=None):
    origins = {memory.id: sets.get_source_name(memory) for memory in bank.browse()}
    for question_index, (question, evidence, *_) in enumerate(questions):
        query, best_index_by_origin = bank.services.searcher.build_query(question), {}
        with bank.services.index_manager.lock_index() as index:
            ranking = bank.services.searcher.rank_memories(index, query, 40)
        for i, id_ in enumerate(ranking.ids):
            best_index_by_origin.setdefault(origins[id_], i)
        candidate_names = [
            name for rank, name in enumerate(best_index_by_origin) if rank < MAX_CANDIDATE_COUNT or name in evidence
        ]
        signals = ranking.signals[[best_index_by_origin[name] for name in candidate_names]]
        yield RankingCase(
            question_index % FOLD_COUNT if fold is None else fold,
            signals,
            np.isin(candidate_names, list(evidence)),
            len(evidence),
        )


def collect_cases(data_directory):
    cases_by_dataset = {name: [] for name in RANK_CUTOFFS}
    for fold, (messages, questions) in enumerate(sets.load_locomo(data_directory)):
        with sets.open_temporary_bank(messages) as bank:
            cases_by_dataset["LoCoMo"] += iter_cases(bank, questions, fold)
    for name, (documents, questions, *_) in (
        ("HotpotQA", sets.load_hotpot(data_directory)),
        ("SciFact", sets.load_scifact(data_directory)),
    ):
        with sets.open_temporary_bank() as bank:
            sets.ingest_documents(bank, documents)
            cases_by_dataset[name] += iter_cases(bank, questions)
    for persona in load_personas()[:8]:
        with sets.open_temporary_bank([{"text": fact[0], "ref": fact[0]} for fact in persona["facts"]]) as bank:
            cases_by_dataset["personas"] += iter_cases(bank, [(fact[1], {fact[0]}) for fact in persona["facts"]])
    return cases_by_dataset


def fit_weights(cases_by_dataset):
    """Return the weights that maximize a differentiable count of relevant results ranked within the cutoff."""
    signal_differences, positive_indices, cutoffs, sample_weights = [], [], [], []
    for name, dataset_cases in cases_by_dataset.items():
        for case in dataset_cases:
            for row in case.signals[case.relevance_mask]:
                signal_differences.append(case.signals[~case.relevance_mask] - row)
                positive_indices += [len(cutoffs)] * len(signal_differences[-1])
                cutoffs.append(RANK_CUTOFFS[name])
                sample_weights.append(DATASET_WEIGHTS[name] / len(dataset_cases) / case.relevant_count)
    signal_differences, positive_indices, cutoffs, sample_weights = (
        np.vstack(signal_differences),
        np.array(positive_indices),
        np.array(cutoffs),
        np.array(sample_weights),
    )

    def compute_loss(weights):
        outrank_probabilities = expit(SIGMOID_SCALE * signal_differences @ weights)
        ranks = np.bincount(positive_indices, outrank_probabilities, len(cutoffs)) + 0.5
        miss_probabilities = expit(2 * np.log(ranks / cutoffs))
        pair_gradients = (
            (sample_weights * miss_probabilities * (1 - miss_probabilities) * 2 / ranks)[positive_indices]
            * outrank_probabilities
            * (1 - outrank_probabilities)
            * SIGMOID_SCALE
        )
        return (
            sample_weights @ miss_probabilities + 0.02 * weights @ weights,
            pair_gradients @ signal_differences + 0.04 * weights,
        )

    bounds = [(weight, weight) if name in FIXED_SIGNALS else (0, 0.4) for name, weight in INITIAL_WEIGHTS.items()]
    return minimize(compute_loss, list(INITIAL_WEIGHTS.values()), jac=True, bounds=bounds, options={"maxiter": 40}).x


def compute_recall(case, weights, cutoff):
    return case.relevance_mask[np.argsort(-case.signals @ weights)[:cutoff]].sum() / case.relevant_count


def print_report(cases_by_dataset):
    weights_by_fold = [
        fit_weights(
            {
                dataset_name: [training_case for training_case in dataset_cases if training_case.fold != fold]
                for dataset_name, dataset_cases in cases_by_dataset.items()
            }
        )
        for fold in range(FOLD_COUNT)
    ]
    weights = fit_weights(cases_by_dataset)
    for name, dataset_cases in cases_by_dataset.items():
        sets.print_metrics(
            f"{name} recall@{RANK_CUTOFFS[name]}",
            in_sample=fmean(compute_recall(case, weights, RANK_CUTOFFS[name]) for case in dataset_cases),
            cross_validated=fmean(
                compute_recall(case, weights_by_fold[case.fold], RANK_CUTOFFS[name]) for case in dataset_cases
            ),
        )
    print(dict(zip(INITIAL_WEIGHTS, weights.round(2).tolist(), strict=True)))


if __name__ == "__main__":
    print_report(collect_cases(sets.parse_arguments(__doc__).data))
