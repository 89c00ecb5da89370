"""No sequence of operations exceeds the budget, evicts a pinned memory or makes RAM and disk inconsistent."""

import json
import random
from contextlib import suppress
from dataclasses import replace

import pytest

from edge_arm import BudgetError, MemoryBank
from edge_arm.storage import capacity
from edge_arm.storage.batch import Batch
from edge_arm.storage.queries import memories
from edge_arm.storage.rows import EventRow, MemoryRow, MessageRow
from edge_arm.storage.store import Store
from edge_arm.validation import MAX_LABEL_CHARS
from tests.storage.file_inspection import find_files_containing, get_directory_size, monitor_directory_size


class RandomWorkload:
    """Random operations on two banks that share one nearly full store, simulating two processes."""

    def __init__(self, banks, clock, size_samples, seed):
        self.banks, self.clock, self.size_samples, self.rng = banks, clock, size_samples, random.Random(seed)
        self.budget, self.sentence_count = capacity.MIN_BUDGET_BYTES, 100
        self.pinned_ids = {memory.id for memory in self.bank.remember(self.generate_text(3), pin=True)}
        self.bank.observe(self.generate_text(100))
        self.bank.observe(self.generate_text(120))

    @property
    def bank(self):
        return self.rng.choice(self.banks)

    def generate_text(self, count):
        self.sentence_count += count
        return " ".join(
            f"I really love the Opus {n} recordings." for n in range(self.sentence_count - count, self.sentence_count)
        )

    def pick_unpinned_memory(self):
        return self.rng.choice([memory for memory in self.bank.browse() if not memory.pinned])

    def remember_facts(self):
        self.bank.remember(self.generate_text(self.rng.randint(1, 40)))

    def pin_facts(self):
        self.pinned_ids |= {
            memory.id for memory in self.bank.remember(self.generate_text(self.rng.randint(1, 30)), pin=True)
        }

    def observe_message(self):
        text = self.generate_text(2) + "." * self.rng.choice([0, 300, 6000])
        self.bank.observe(text, role=self.rng.choice(["user", "assistant"]), conversation="c")

    def import_file(self):
        path = self.bank.path.with_name(f"{self.sentence_count}.jsonl")
        path.write_text("\n".join(json.dumps({"text": self.generate_text(1)}) for _ in range(self.rng.randint(1, 30))))
        self.bank.ingest(path)

    def recall_with_feedback(self):
        self.bank.recall(f"Do I love the Opus {self.sentence_count - 1} recordings?")
        self.bank.feedback(f"Where is thing {self.sentence_count}?", helpful=[self.pick_unpinned_memory().id])

    def retire_memories(self):
        self.bank.release(self.pick_unpinned_memory().id)
        self.bank.supersede(self.pick_unpinned_memory().id, self.generate_text(1))

    def purge_memory(self):
        memory = self.pick_unpinned_memory()
        assert self.bank.purge(memory.id).verified
        assert not find_files_containing(self.bank.path, memory.text[:40])

    def advance_clock(self):
        self.clock.advance(days=self.rng.choice([1, 20, 400, -4000]))
        self.bank.configure(profile=self.rng.choice(["balanced", "aggressive"]))
        self.bank.consolidate(confirm=True)

    def change_budget(self):
        budget = 2_200_000 - self.budget
        self.bank.configure(budget=budget)
        assert max(self.size_samples, default=0) <= max(budget, self.budget)
        self.size_samples.clear()
        self.budget = budget

    def shuffle_steps(self, round_count):
        steps = [
            self.remember_facts,
            self.pin_facts,
            self.observe_message,
            self.import_file,
            self.recall_with_feedback,
            self.retire_memories,
            self.purge_memory,
            self.advance_clock,
        ]
        steps = [*steps, self.change_budget] * round_count
        return self.rng.sample(steps, len(steps))


def test_random_operations_respect_budget_and_keep_pins(bank, clock):
    bank.configure(budget=capacity.MIN_BUDGET_BYTES)
    with MemoryBank.open(clock=clock) as second_bank, monitor_directory_size(bank.path) as size_samples:
        workload = RandomWorkload([bank, second_bank], clock, size_samples, seed=0)
        initial_ids = {memory.id for memory in bank.browse()}
        for step in workload.shuffle_steps(round_count=4):
            with suppress(BudgetError):
                step()
            assert max([*size_samples, get_directory_size(bank.path)]) <= workload.budget
            first_memories, second_memories = (
                {memory.id: memory for memory in open_bank.browse()} for open_bank in workload.banks
            )
            assert (first_memories, bank.usage()) == (second_memories, second_bank.usage())
            assert workload.pinned_ids <= {id_ for id_, memory in first_memories.items() if memory.pinned}
    assert len(initial_ids - first_memories.keys()) > 20, "expected more than 20 initial memories to be removed"


@pytest.mark.parametrize("length", [1, 40, 900, 2100, 4000, 4200, 9000, 17_000, 100_000])
def test_accounted_row_size_covers_disk_size(tmp_path, length):
    store = Store(tmp_path / "s")
    batch = Batch(store.meta)
    for id_ in range(1, 600_000 // (length + 100)):
        batch.add_rows(MessageRow(id=id_, text=(f"{id_}é" * length)[:length], at=id_, fingerprint=id_ * 7919**3))
    store.commit(batch)
    store.rewrite()
    assert get_directory_size(store.directory.path) <= capacity.estimate_compacted_size(store.used_bytes)
    store.close()


def test_checkpointed_store_stays_within_budget_under_churn(bank, tmp_path):
    bank.remember("A pattern for the rows.")
    [row] = bank.services.store.load_vectors(bank.services.store.get_rows(MemoryRow))
    store, budget = Store(tmp_path / "s"), 12_000_000
    with store.transaction() as batch:
        batch.meta.budget = budget
        store.commit(batch)
    with monitor_directory_size(store.directory.path) as size_samples:
        for iteration in range(70):
            batch = Batch(store.meta)
            for _ in range(1000 if iteration < 6 else 80):
                batch.add_rows(
                    replace(row, id=store.allocate_id(MemoryRow), text="x" * 99),
                    EventRow(id=store.allocate_id(EventRow), memory=1, kind="used", at=iteration),
                )
            excess_row_count = (
                store.used_bytes + 800 * len(batch.upserts) // 2 - capacity.compute_capacity(budget)
            ) // 600
            batch.delete_rows(
                MemoryRow, *sorted(memories.select_all_ids(store))[iteration % 5 :: 5][: max(excess_row_count, 0)]
            )
            store.commit(batch)
    assert store.used_bytes > 0.9 * capacity.compute_capacity(budget)
    assert max(size_samples) <= budget
    store.close()


def test_write_evicting_most_rows_stays_within_budget(clock):
    with MemoryBank.open(budget="4MB", clock=clock) as bank, monitor_directory_size(bank.path) as size_samples:
        for letter in "abc":
            bank.observe("?" * 430_000 + letter, role="assistant", ref=letter * MAX_LABEL_CHARS)
            bank.observe("?" * 430_000 + letter, role="assistant")
        assert bank.usage().used > 1_000_000
    assert max(size_samples) <= 4_000_000
