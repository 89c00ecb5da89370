"""Compare eviction policies by retrieval quality at each capacity. Writes docs/images/retention.svg."""

from collections import defaultdict
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from statistics import fmean

import matplotlib.pyplot as plt

from benchmarks import data as datasets
from benchmarks import strength
from benchmarks.data import Clock, open_temporary_bank, parse_arguments, print_metrics
from benchmarks.recall import compute_recall_at_k
from benchmarks.replay import EvictionReplay, ReplayQuestion, build_replay_days
from edge_arm import Reach

CAPACITY_FRACTIONS = (0.05, 0.1, 0.25, 0.5)
EVICTION_POLICIES = {
    "edge-arm": EvictionReplay.order_by_eviction_priority,
    "ARM as published": EvictionReplay.order_by_arm_weight,
    "least recently used": lambda _, rows: sorted(rows, key=lambda row: (row.trace.at, row.id)),
    "oldest first": lambda _, rows: sorted(rows, key=lambda row: row.id),
    "random": lambda replay, rows: replay.rng.sample(rows, len(rows)),
}


def build_simulation_scorer():
    histories = strength.load_histories(strength.HELD_OUT_USERS)
    return lambda capacity_fraction, policy: fmean(
        is_answered
        for captured_history in histories
        for is_answered in EvictionReplay(captured_history.days, capacity_fraction, policy).answer_results
    )


def build_locomo_scorer(data_directory, stack):
    """Return a function that scores an eviction policy on LoCoMo.

    The speakers' questions count as uses. Evicted memories are released, and then the real search is scored.
    """
    histories = []
    for messages, questions in datasets.load_locomo(data_directory):
        bank = stack.enter_context(
            open_temporary_bank(messages, clock=Clock(datetime.fromisoformat(messages[-1]["at"])))
        )
        questions_by_date = defaultdict(list)
        for message in messages:
            if "?" in message["text"]:
                timestamp = datetime.fromisoformat(message["at"])
                hits = bank.search(message["text"], 3)
                questions_by_date[timestamp.date()].append(
                    ReplayQuestion([hit.memory.id for hit in hits if hit.memory.at < timestamp])
                )
        histories.append((bank, build_replay_days(bank, questions_by_date), questions))

    def score_policy(capacity_fraction, policy):
        scores = []
        for bank, days, questions in histories:
            retained_rows = EvictionReplay(days, capacity_fraction, policy).retained_rows
            evicted_reach = Reach(
                tuple(memory for memory in bank.browse(status="active") if memory.id not in retained_rows)
            )
            bank.release(evicted_reach)
            scores += compute_recall_at_k(bank, questions, 10)
            bank.restore(evicted_reach)
        return fmean(scores)

    return score_policy


def main(data_directory):
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "edge-arm"}
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    with ExitStack() as stack:
        scorers = {
            "A simulated year: questions answered": build_simulation_scorer(),
            "LoCoMo: recall@10": build_locomo_scorer(data_directory, stack),
        }
        for axis, (title, score_policy) in zip(axes, scorers.items(), strict=True):
            for name, policy in EVICTION_POLICIES.items():
                scores = [score_policy(capacity_fraction, policy) for capacity_fraction in CAPACITY_FRACTIONS]
                print_metrics(
                    f"{title}, {name}",
                    **{
                        f"{capacity_fraction:.0%}": score
                        for capacity_fraction, score in zip(CAPACITY_FRACTIONS, scores, strict=True)
                    },
                )
                axis.plot(
                    [100 * capacity_fraction for capacity_fraction in CAPACITY_FRACTIONS],
                    scores,
                    marker="o",
                    label=name,
                )
            axis.set(title=title, xlabel="Capacity, % of all memories' bytes", ylim=(0, 1.02))
    axes[0].legend()
    figure.savefig(Path(__file__).parents[1] / "docs/images/retention.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(parse_arguments(__doc__).data)
