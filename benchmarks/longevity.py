"""Simulate ten years of one user in 64 MB, turn by turn, without a chat model. Writes docs/images/years.svg."""

import argparse
import copy
import shutil
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from unittest.mock import patch

import matplotlib.pyplot as plt

from benchmarks.data import START_TIME, Clock, print_metrics
from benchmarks.simulated_user import SimulatedUser, cache_model_outputs
from edge_arm import Assistant, MemoryBank
from edge_arm.storage.backups import BackupManager

DAYS_PER_YEAR = 365
_TIMED_DAYS = 6


class DiskUsageSampler(threading.Thread):
    """A thread that polls the directory size, so that it also records the peak during a rewrite."""

    def __init__(self, directory):
        super().__init__(daemon=True)
        self.directory, self.peak_bytes, self.stop_event = directory, 0, threading.Event()

    def run(self):
        while not self.stop_event.wait(0.02):
            with suppress(FileNotFoundError):
                self.peak_bytes = max(self.peak_bytes, sum(path.stat().st_size for path in self.directory.iterdir()))


def get_answer(assistant, text):
    return list(assistant.turn(text))[-1]


def is_answered(answer, fact):
    return answer.basis == "memory" and fact.answer.lower() in answer.reply.lower()


def simulate_years(directory, year_count, budget_bytes):
    """Simulate `year_count` years and return the user, the clock, the yearly metrics and the midyear snapshots.

    Each snapshot is a copy of the store and of the simulated user.
    """
    simulated_user, clock, metrics, midyear_snapshots = (
        SimulatedUser(0, year_count * DAYS_PER_YEAR),
        Clock(),
        defaultdict(list),
        [],
    )
    with (
        MemoryBank.open(directory / "store", budget=budget_bytes, clock=clock) as bank,
        Assistant(bank, model="none") as assistant,
    ):
        sampler = DiskUsageSampler(bank.path)
        sampler.start()
        for year in range(year_count):
            answer_results, start_time = [], time.process_time()
            for day in range(year * DAYS_PER_YEAR, (year + 1) * DAYS_PER_YEAR):
                if day % DAYS_PER_YEAR == DAYS_PER_YEAR // 2:
                    midyear_snapshots.append(
                        (shutil.copytree(bank.path, directory / f"year {year + 1}"), copy.deepcopy(simulated_user), day)
                    )
                with (
                    bank.services.store.transaction()
                ):  # Holding the lock avoids reopening the DuckDB file at each commit.
                    for message in _iter_day_messages(simulated_user, clock, assistant, day):
                        if not message.is_question:
                            bank.observe(message.text, conversation=assistant.conversation)
                        elif (answer := get_answer(assistant, message.text)) and message.queried_fact:
                            answer_results.append(is_answered(answer, message.queried_fact))
                if day % 30 == 29:
                    _import_month(bank, simulated_user, directory / "files")
            year_metrics = {
                "memories": bank.stats().memories,
                "peak MB": sampler.peak_bytes / 1e6,
                "answered": fmean(answer_results),
            }
            print_metrics(f"Year {year + 1}", **year_metrics, cpu_seconds=time.process_time() - start_time)
            for name, value in year_metrics.items():
                metrics[name].append(value)
            sampler.peak_bytes = 0
        sampler.stop_event.set()
    return simulated_user, clock, metrics, midyear_snapshots


def _iter_day_messages(simulated_user, clock, assistant, day):
    clock.now = START_TIME + timedelta(day)
    assistant.begin()
    for message in simulated_user.generate_day(day):
        clock.advance(minutes=20)
        yield message


def _import_month(bank, simulated_user, directory):
    directory.mkdir(exist_ok=True)
    today = bank.now().date()
    (note := directory / f"diary {today}.md").write_text(simulated_user.generate_diary())
    (statement := directory / f"statement {today}.csv").write_text(
        simulated_user.generate_bank_statement(today - timedelta(30))
    )
    bank.ingest(note, statement)


def report_lost_memories(path, simulated_user, clock):
    with MemoryBank.open(path, clock=clock) as bank, Assistant(bank, model="none") as assistant:

        def iter_unanswered_facts(facts):
            for fact in facts:
                assistant.begin(private=True)
                if not is_answered(get_answer(assistant, fact.question), fact):
                    yield fact.text

        items = {entry.text for entries in bank.organizer.lists().values() for entry in entries}
        agenda_dates = {entry.start.date() for entry in bank.organizer.agenda(DAYS_PER_YEAR)}
        for name, expected_items, lost_items in (
            (
                "Vital facts",
                simulated_user.essential_facts,
                list(iter_unanswered_facts(simulated_user.essential_facts)),
            ),
            (
                "Things that changed",
                simulated_user.current_facts,
                list(iter_unanswered_facts(simulated_user.current_facts.values())),
            ),
            (
                "Open items",
                simulated_user.open_items,
                [item for item in simulated_user.open_items if item not in items],
            ),
            (
                "Future events",
                simulated_user.future_events,
                [event_text for event_text, day in simulated_user.future_events.items() if day not in agenda_dates],
            ),
        ):
            print_metrics(name, said=len(expected_items), lost=lost_items)


def measure_turn_times(midyear_snapshots):
    """Return the mean turn duration in milliseconds for each of `midyear_snapshots`, without model caching.

    The years are interleaved to spread timing noise evenly. The first day is an untimed warm-up.
    """
    durations_by_year = [[] for _ in midyear_snapshots]
    with ExitStack() as stack:
        simulations = []
        for path, simulated_user, day in midyear_snapshots:
            bank = stack.enter_context(MemoryBank.open(path, clock=(clock := Clock(START_TIME + timedelta(day)))))
            simulations.append((simulated_user, clock, Assistant(bank, model="none"), day))
        for day_offset in range(_TIMED_DAYS + 1):
            for (simulated_user, clock, assistant, day), durations in zip(simulations, durations_by_year, strict=True):
                for message in _iter_day_messages(simulated_user, clock, assistant, day + day_offset):
                    start_time = time.process_time()
                    get_answer(assistant, message.text)
                    durations += [time.process_time() - start_time] if day_offset else []
    return [1000 * fmean(durations) for durations in durations_by_year]


def plot_metrics(metrics, budget_bytes):
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "edge-arm"}
    figure, axes = plt.subplots(1, 4, figsize=(11, 2.8), layout="constrained")
    titles = {
        "peak MB": "Peak on disk, MB",
        "memories": "Memories",
        "answered": "Questions answered",
        "ms": "A turn, ms",
    }
    for axis, (name, title) in zip(axes, titles.items(), strict=True):
        axis.plot(range(1, len(metrics[name]) + 1), metrics[name], marker="o")
        axis.set(title=title, xlabel="Year", ylim=(0, 1.15 * max(metrics[name])))
    axes[0].axhline(budget_bytes / 1e6, color="grey", linestyle="--")
    axes[0].set_ylim(0, 1.1 * budget_bytes / 1e6)
    figure.savefig(Path(__file__).parents[1] / "docs/images/years.svg", metadata={"Date": None, "Creator": None})


def main(year_count, budget_bytes, directory):
    # Backups do not count toward the budget, and daily backups would dominate the run time.
    with patch.object(BackupManager, "is_due", lambda _, today, __: today.day == 1):
        with cache_model_outputs():
            simulated_user, clock, metrics, midyear_snapshots = simulate_years(directory, year_count, budget_bytes)
        report_lost_memories(directory / "store", simulated_user, clock)
        metrics["ms"] = measure_turn_times(midyear_snapshots)
    print_metrics("A turn, ms", **{f"year {year}": ms for year, ms in enumerate(metrics["ms"], 1)})
    print_metrics("In all", last_year_to_first=metrics["ms"][-1] / metrics["ms"][0], peak_MB=max(metrics["peak MB"]))
    plot_metrics(metrics, budget_bytes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=10)
    parser.add_argument("--budget", type=int, default=64_000_000, help="in bytes")
    parser.add_argument("--keep", type=Path, help="a new output directory for the stores")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary_directory:
        main(options.years, options.budget, options.keep or Path(temporary_directory))
