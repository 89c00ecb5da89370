"""Fit the eviction and ranking weights of strength, and measure the gain on held-out users at 5% capacity."""

import argparse
import pickle
from contextlib import contextmanager
from datetime import timedelta
from itertools import product
from statistics import fmean, median
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.data import START_TIME, Clock, open_temporary_bank, print_metrics
from benchmarks.replay import EvictionReplay, ReplayQuestion, build_replay_days
from benchmarks.simulated_user import TEMPLATES, SimulatedUser, cache_model_outputs
from benchmarks.stores import CACHE_DIRECTORY
from edge_arm.retrieval import ranking
from edge_arm.scoring import eviction_priority
from edge_arm.scoring.strength import PROFILES, DecayProfile

SIMULATED_DAYS, CAPACITY_FRACTION = 365, 0.05
_TOPIC_KINDS = list(TEMPLATES["topics"])
TUNING_USERS, HELD_OUT_USERS = (
    dict.fromkeys(seeds, kinds) for seeds, kinds in (((1, 2), _TOPIC_KINDS[::2]), ((3, 4), _TOPIC_KINDS[1::2]))
)
"""Topic kinds by seed. The tuning and held-out users share no topic kind."""
_ABLATIONS = {"θ 1": {"threshold": 1}, "θ 10": {"threshold": 10}, "γ 0": {"grace": 0}, "γ 20": {"grace": 20}}
_ABLATIONS |= {"α 0.8": {"alpha": 0.8}, "α 1": {"alpha": 1}}


class CapturedHistory(NamedTuple):
    days: list
    essential_facts: list[ReplayQuestion]


def load_histories(topic_kinds_by_seed):
    """Return the captured history for each seed. Capture takes minutes, so histories are cached between runs.

    Delete the cache after a change to capture or search.
    """
    CACHE_DIRECTORY.mkdir(exist_ok=True)
    with cache_model_outputs():
        for seed, topic_kinds in topic_kinds_by_seed.items():
            if not (path := CACHE_DIRECTORY / f"life-{seed}.pickle").exists():
                path.write_bytes(
                    pickle.dumps(tuple(_capture_history(SimulatedUser(seed, SIMULATED_DAYS, topic_kinds))))
                )
    return [
        CapturedHistory(*pickle.loads((CACHE_DIRECTORY / f"life-{seed}.pickle").read_bytes()))
        for seed in topic_kinds_by_seed
    ]


def _capture_history(simulated_user):
    clock, ids_by_text, facts_by_date = Clock(), {}, {}
    with open_temporary_bank(clock=clock, upkeep=False) as bank, bank.services.store.transaction():
        for day in range(SIMULATED_DAYS):
            clock.now, messages = START_TIME + timedelta(day), simulated_user.generate_day(day)
            facts_by_date[clock.now.date()] = [message.queried_fact for message in messages if message.queried_fact]
            for message in messages:
                if not message.is_question and message.text not in TEMPLATES["small_talk"]:
                    clock.advance(minutes=20)
                    ids_by_text[message.text] = [
                        memory.id for memory in bank.observe(message.text, conversation=str(day))
                    ]
        facts = {fact for facts in (*facts_by_date.values(), simulated_user.essential_facts) for fact in facts}
        questions = {
            fact: ReplayQuestion(ids_by_text[fact.text], _get_search_scores(bank, fact.question)) for fact in facts
        }
        days = build_replay_days(
            bank, {query_date: [questions[fact] for fact in facts] for query_date, facts in facts_by_date.items()}
        )
    return CapturedHistory(days, [questions[fact] for fact in simulated_user.essential_facts])


def _get_search_scores(bank, question):
    with patch.dict(ranking.WEIGHTS["strength"], strength=0):
        return {hit.memory.id: hit.score for hit in bank.search(question, 100)}


@contextmanager
def override_weights(ranking_weight, **eviction_weights):
    with (
        patch.dict(eviction_priority.WEIGHTS, eviction_weights),
        patch.dict(ranking.WEIGHTS["strength"], strength=ranking_weight),
    ):
        yield


def compute_metrics(histories, **options):
    replays = [EvictionReplay(captured_history.days, CAPACITY_FRACTION, **options) for captured_history in histories]
    essential_results = [
        replay.is_answered(question)
        for replay, captured_history in zip(replays, histories, strict=True)
        for question in captured_history.essential_facts
    ]
    days_until_deletion = [days for replay in replays for days in replay.days_from_use_to_deletion]
    return {
        "answered": fmean(is_answered for replay in replays for is_answered in replay.answer_results),
        "vital facts lost": essential_results.count(False),
        "held at the end": fmean(len(replay.retained_rows) for replay in replays),
        "median days from last use to deletion": median(days_until_deletion or [0]),
    }


def fit_weights():
    """Print the metrics of each candidate weight. Choose the best candidate that loses no essential fact."""
    histories, ranking_weight = load_histories(TUNING_USERS), ranking.WEIGHTS["strength"]["strength"]
    for strength_weight, log_decay_scale in product((0.3, 1, 3), (3, 10, 30, 100)):
        with override_weights(ranking_weight, strength=strength_weight, log_decay_scale=log_decay_scale):
            print_metrics(
                f"Eviction: strength {strength_weight}, log_decay_scale {log_decay_scale}", **compute_metrics(histories)
            )
    for ranking_weight in (0, 0.03, 0.1, 0.2, 0.4):
        with override_weights(ranking_weight):
            print_metrics(f"Ranking: strength {ranking_weight}", **compute_metrics(histories))


def measure_gain():
    histories = load_histories(HELD_OUT_USERS)
    with override_weights(0, strength=0):
        print_metrics("Without strength", **compute_metrics(histories, strengthen_on_use=False))
    for name, profile in PROFILES.items():
        print_metrics(name.capitalize(), **compute_metrics(histories, profile=profile))
    print_metrics(
        "Answered",
        **{
            name: compute_metrics(histories, profile=DecayProfile(**overrides))["answered"]
            for name, overrides in _ABLATIONS.items()
        },
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["fit", "gain"], default=["fit", "gain"])
    for name in parser.parse_args().only:
        {"fit": fit_weights, "gain": measure_gain}[name]()
