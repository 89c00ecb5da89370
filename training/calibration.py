"""Fit the calibrated probabilities and their thresholds by replaying the validation stores through the product."""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.data import Clock, open_temporary_bank
from edge_arm.capture import supersession_scoring
from edge_arm.nlu.calibration import CALIBRATION_FILE, Calibration, get_calibration
from edge_arm.retrieval.qa import short_answer, timeline
from edge_arm.text.tokens import extract_terms
from training.stores import VALIDATION_PATH, load_stores, overlaps_text

TARGET_PRECISIONS = {"answer": 0.9, "short_answer": 0.95, "supersession": 0.97}
L2_PENALTY = 0.05


def collect_samples():
    """Return the (features, label) pairs of each decision, and each question's candidates as such pairs."""
    samples = {"supersession": [], "short_answer": [], "questions": []}
    for store in load_stores(VALIDATION_PATH):
        clock = Clock()
        with open_temporary_bank(clock=clock) as bank:
            samples["supersession"] += _replay_messages(bank, clock, store)
            for labelled_question in store.questions:
                _collect_answers(bank, labelled_question, samples)
    return samples


def _replay_messages(bank, clock, store):
    """Save the messages of `store`, and return a sample for each statement that could be retired unasked."""
    samples, compute_features = [], supersession_scoring.compute_features

    def record_features(cross_encoder, old_row, new_row, aliases, **options):
        features_by_statement = compute_features(cross_encoder, old_row, new_row, aliases, **options)
        new_index, old_index = int(new_row.ref), int(old_row.ref)
        ended_text = store.changes.get((new_index, old_index), "")
        is_outdated = any(new < new_index and old == old_index for new, old in store.changes)
        for statement, features in features_by_statement.items():
            is_ended = ended_text in old_row.text and overlaps_text(old_row.text, statement.spans, ended_text)
            is_ambiguous = is_outdated or ended_text not in old_row.text
            if not is_ambiguous and not supersession_scoring.needs_confirmation(old_row, statement, new_row, aliases):
                samples.append((features, is_ended))
        return features_by_statement

    with patch.object(supersession_scoring, "compute_features", record_features):
        for index, message in enumerate(store.messages):
            clock.advance(hours=9)
            bank.observe(message, ref=str(index), conversation=str(index))
    return samples


def _collect_answers(bank, labelled_question, samples):
    services = bank.services
    question = services.answerer.parse_question(labelled_question.text)
    candidates = services.answerer.find_answers(question)
    answer_indexes = labelled_question.current_answers | labelled_question.outdated_answers
    samples["questions"].append(
        [
            (
                candidate.features,
                int(candidate.row.ref) in answer_indexes,
                int(candidate.row.ref) in labelled_question.current_answers,
            )
            for candidate in candidates
        ]
    )
    answers = timeline.select_answers(services.cross_encoder, candidates)
    if answers and not question.asks_for_all and short_answer.is_well_formed(question, answers[0]):
        expected_terms = set(extract_terms(labelled_question.current_answers.get(int(answers[0].row.ref), "")))
        terms = set(extract_terms(answers[0].value))
        # A span may be longer or shorter than the label, but may not differ from it by a number.
        has_same_numbers = not any(map(str.isdigit, "".join(terms ^ expected_terms)))
        is_nested = terms >= expected_terms or (terms <= expected_terms and 2 * len(terms) >= len(expected_terms))
        is_correct = bool(expected_terms) and is_nested and (has_same_numbers or terms <= expected_terms)
        samples["short_answer"].append((short_answer.compute_features(question, answers), is_correct))


def fit_regression(samples):
    """Return an L2-regularized logistic regression over the features of `samples`, with a threshold of 1."""
    names = list(samples[0][0])
    inputs = np.array([[*(features[name] for name in names), 1] for features, _ in samples], float)
    labels = np.array([label for _, label in samples], float)

    def compute_loss(weights):
        logits = inputs @ weights
        loss = np.sum(np.logaddexp(0, logits) - labels * logits) + L2_PENALTY * weights @ weights
        return loss, inputs.T @ (expit(logits) - labels) + 2 * L2_PENALTY * weights

    *weights, bias = minimize(compute_loss, np.zeros(len(names) + 1), jac=True).x.round(3).tolist()
    return Calibration(dict(zip(names, weights, strict=True)), bias, 1)


def fit_threshold(outcomes, target_precision):
    """Return the lowest probability above 0.5 at which the (probability, label) `outcomes` reach the precision."""
    probabilities, labels = np.array(sorted(outcomes, reverse=True), float).T
    precisions = np.cumsum(labels) / np.arange(1, len(labels) + 1)
    return float(np.floor(1e4 * probabilities[(precisions >= target_precision) & (probabilities > 0.5)].min()) / 1e4)


def _iter_question_outcomes(calibration, questions):
    """Yield the best probability of each question, and whether the candidates that a reply would show answer it."""
    for candidates in filter(None, questions):
        scored = sorted(
            ((calibration.compute_probability(features), is_current) for features, _, is_current in candidates),
            reverse=True,
        )[: timeline.MAX_ANSWER_COUNT]
        yield scored[0][0], any(is_current and probability >= 0.5 for probability, is_current in scored)


def write_calibrations(samples):
    samples["answer"] = [(features, label) for candidates in samples["questions"] for features, label, _ in candidates]
    calibrations = {}
    for decision, target_precision in TARGET_PRECISIONS.items():
        calibration = fit_regression(samples[decision])
        outcomes = [(calibration.compute_probability(features), label) for features, label in samples[decision]]
        if decision == "answer":
            outcomes = list(_iter_question_outcomes(calibration, samples["questions"]))
        threshold = fit_threshold(outcomes, target_precision)
        accepted = [label for probability, label in outcomes if probability >= threshold]
        negative_count = sum(not label for _, label in samples[decision])
        print(
            f"{decision}: {sum(accepted)} right of {len(accepted)} accepted, "
            f"of {sum(label for _, label in outcomes)} possible"
        )
        print(f"  fitted on {len(samples[decision])} samples, {negative_count} of them negative")
        calibrations[decision] = {"weights": calibration.weights, "bias": calibration.bias, "threshold": threshold}
    Path(str(CALIBRATION_FILE)).write_text(json.dumps(calibrations, indent=2) + "\n")
    get_calibration.cache_clear()


def main(_data_directory=None):
    """Fit twice: the first fit changes which memories are retired, and the features of the short answer."""
    for _ in range(2):
        write_calibrations(collect_samples())


if __name__ == "__main__":
    main()
