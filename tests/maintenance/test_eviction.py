import json

import pytest

from edge_arm import BudgetError, InputError, MemoryBank
from edge_arm.maintenance.eviction import sort_for_eviction
from edge_arm.storage.queries.memories import select_rows_without_text
from tests.storage.file_inspection import generate_notes, get_directory_size, list_memory_texts, monitor_directory_size

MB = 1_000_000
ESSENTIAL_FACTS = ["I'm allergic to penicillin.", "My blood group is O negative.", "My passport number is K4471920."]


@pytest.fixture
def small_bank(clock):
    with MemoryBank.open(budget=MB, clock=clock) as bank:
        yield bank


def fill_bank(bank, first_number=0, count=300):
    for start in range(first_number, first_number + count, 50):
        bank.observe(generate_preferences(1000 + start, 50))


def generate_preferences(first_number, count):
    return " ".join(f"I really love the Opus {n} recordings." for n in range(first_number, first_number + count))


def test_eviction_keeps_essential_facts_and_recent_memories(small_bank, clock):
    for text in ESSENTIAL_FACTS:
        small_bank.observe(text)
    [old_episode] = small_bank.observe("Had porridge today.")
    with monitor_directory_size(small_bank.path) as size_samples:
        for week in range(16):
            clock.advance(days=7)
            small_bank.observe(generate_preferences(100 + 25 * week, 25))
        [recent_episode] = small_bank.observe("Had soup for lunch today.")
        [recent_fact] = small_bank.observe("I like tea.")
        small_bank.observe(generate_preferences(600, 20))
    assert (recent_episode.kind, recent_fact.kind) == ("episode", "fact")
    assert max(size_samples) <= MB
    assert small_bank.stats().memories < 300
    assert {*ESSENTIAL_FACTS, recent_episode.text, recent_fact.text} <= set(list_memory_texts(small_bank))
    assert old_episode.text not in list_memory_texts(small_bank)


def test_eviction_order_is_retired_replies_imports_episodes_facts(bank, tmp_path):
    bank.remember("The gate code is 4821.", pin=True)
    bank.remember("The ladder is in the shed.")
    [fact] = bank.observe("I'm allergic to penicillin.")
    [episode] = bank.observe("Had porridge today.")
    (tmp_path / "note.txt").write_text("Bleed the radiators before winter.")
    bank.ingest(tmp_path / "note.txt")
    [passage] = bank.browse(kind="passage")
    [reply] = bank.observe("You might enjoy bouldering.", role="assistant")
    [retired_memory] = bank.release(bank.remember("The van is blue.")[0].id).retired
    assert [candidate.id for candidate in bank.stats().next_to_go] == [
        memory.id for memory in (retired_memory, reply, passage, episode, fact)
    ]


def test_eviction_keeps_used_memory_and_deletes_lessons_of_evicted_memory(small_bank):
    unused_memory, used_memory = small_bank.observe("I really love my tent. I really love my skates.")
    small_bank.feedback("camping gear", helpful=[unused_memory.id])
    assert small_bank.recall("Do I love my skates?", k=1)[0].memory.id == used_memory.id
    small_bank.release(unused_memory.id)
    fill_bank(small_bank)
    assert used_memory.text in list_memory_texts(small_bank)
    assert small_bank.explain(unused_memory.id).memory is None
    assert small_bank.lessons() == []


def test_write_is_rejected_without_loss_when_pins_fill_budget(small_bank):
    pinned_texts = []
    with pytest.raises(BudgetError, match="release or forget"):
        for start in range(0, 400, 20):
            pinned_texts += [
                memory.text for memory in small_bank.remember(" ".join(generate_notes(start, 20)), pin=True)
            ]
    assert list_memory_texts(small_bank, pinned=True) == pinned_texts
    assert small_bank.observe("I'm allergic to penicillin.")
    small_bank.pin(all_memories := small_bank.select(everything=True), False)
    small_bank.release(all_memories)
    assert small_bank.remember("The gate code is 4821.", pin=True)[0].pinned
    assert get_directory_size(small_bank.path) <= MB


def test_message_exceeding_budget_is_rejected_atomically(small_bank):
    small_bank.observe(ESSENTIAL_FACTS[0])
    with pytest.raises(BudgetError, match="nothing was saved"):
        small_bank.remember(" ".join(generate_notes(0, 330)))
    assert list_memory_texts(small_bank) == ESSENTIAL_FACTS[:1]


def test_oversized_import_evicts_nothing(small_bank, tmp_path):
    local_texts = [
        memory.text
        for text in ("Had porridge today.", *ESSENTIAL_FACTS)
        for memory in small_bank.observe(text, conversation="c")
    ]
    path = tmp_path / "chat.jsonl"
    path.write_text("\n".join(json.dumps({"text": generate_preferences(100 + 5 * n, 5)}) for n in range(80)))
    with monitor_directory_size(small_bank.path) as size_samples:
        report = small_bank.ingest(path)
    assert (report.evicted, report.left_out) == (0, [str(path)])
    assert max(size_samples) <= MB
    assert list_memory_texts(small_bank, source="") == local_texts
    assert len(small_bank.transcript("c")) == 4


def test_lowering_budget_evicts_previewed_memories(bank):
    [pinned_memory] = bank.remember("The gate code is 4821.", pin=True)
    fill_bank(bank, count=400)
    preview = bank.configure(budget="1MB", dry_run=True)
    assert (bank.stats().memories, bank.usage().budget) == (401, 256 * MB)
    assert bank.configure(budget="1MB").evicted == preview.evicted
    assert bank.stats().memories == 401 - len(preview.evicted) < 300
    assert pinned_memory.text in list_memory_texts(bank)
    assert get_directory_size(bank.path) <= MB
    assert "to stay within the budget" in str(bank.explain(preview.evicted[-1]))
    with MemoryBank.open() as reopened_bank:
        assert reopened_bank.usage().budget == MB


def test_budget_smaller_than_pinned_memories_changes_nothing(bank):
    bank.remember(" ".join(generate_notes(0, 330)), pin=True)
    with pytest.raises(BudgetError, match="not changed"):
        bank.configure(budget="1MB", profile="aggressive")
    stats = bank.stats()
    assert (stats.pinned, stats.usage.budget, stats.profile) == (330, 256 * MB, "balanced")


@pytest.mark.parametrize("budget", [0, -5, "999kB", "lots", True])
def test_invalid_budget_is_rejected(bank, budget):
    with pytest.raises(InputError):
        bank.configure(budget=budget)
    assert bank.usage().budget == 256 * MB


def test_maintenance_frees_space_proactively_without_evicting_facts(small_bank):
    fill_bank(small_bank, count=200)
    reply_count = 0
    while small_bank.usage().used <= 0.986 * small_bank.usage().capacity:
        small_bank.observe(
            f"Option {reply_count} " + "is worth a look, " * 25 * (small_bank.usage().used < 170_000), role="assistant"
        )
        reply_count += 1
    used_bytes_before = small_bank.usage().used
    preview = small_bank.consolidate(dry_run=True)
    assert small_bank.usage().used == used_bytes_before
    assert small_bank.consolidate() == preview
    assert small_bank.usage().used < 0.96 * small_bank.usage().capacity
    assert len(list_memory_texts(small_bank, kind="fact")) == 200


def test_essential_fact_is_evicted_after_frequently_used_memory(bank, clock):
    [essential_memory] = bank.observe("I must never take ibuprofen because of my kidneys.")
    [used_memory] = bank.observe("The ladder is in the shed.")
    [unused_memory] = bank.observe("The hose is in the garage.")
    for _ in range(7):
        bank.observe("Had porridge today.")
        bank.recall("Where is the ladder?", 1)
        clock.advance(days=1)
    bank.consolidate()
    assert bank.explain(used_memory.id).state == "consolidated"
    ordered_ids = [
        row.id
        for row in sort_for_eviction(
            bank.services.clock.get_decay_context(), select_rows_without_text(bank.services.store)
        )
    ]
    assert ordered_ids[-2:] == [used_memory.id, essential_memory.id] and unused_memory.id in ordered_ids
