import io
from itertools import pairwise

from edge_arm import MemoryBank, Organizer
from edge_arm.maintenance import eviction
from edge_arm.organizer.entry_fields import resolve_list_name
from edge_arm.storage.rows import MemoryRow
from tests.storage.file_inspection import find_files_containing, list_memory_texts


def get_item_texts(bank, name="shopping"):
    return [entry.text for entry in bank.organizer.lists(name)[name]]


def test_list_supports_add_continue_complete_and_show(bank, chat):
    assert chat("add milk to my shopping list", "also eggs and bread").reply == "Shopping: milk, eggs, bread."
    answer = chat("got the milk", "take eggs off the list", 1, "whats on the shopping list")
    assert (answer.reply, answer.basis) == ("Shopping: bread.", "computed")
    assert [hit.memory.text for hit in answer.memories] == ["also eggs and bread"]


def test_open_item_is_not_duplicated_and_completed_item_reopens(bank, chat):
    chat("add milk to the shopping list", "add milk to the shopping list")
    assert get_item_texts(bank) == ["milk"]
    chat("got the milk", "add milk to the shopping list")
    assert get_item_texts(bank) == ["milk"]


def test_same_item_on_two_lists_is_independent(bank, chat):
    chat("add batteries to the shopping list", "add batteries to the camping list")
    chat("take batteries off the shopping list")
    assert (get_item_texts(bank), get_item_texts(bank, "camping")) == ([], ["batteries"])


def test_ambiguous_list_is_resolved_by_clarification(bank, chat):
    chat("add batteries to the shopping list", "add batteries to the camping list", 1)
    assert chat("got the batteries").reply == "Which list did you mean: shopping or camping?"
    assert chat("the camping one").reply == "Camping: nothing."
    assert get_item_texts(bank) == ["batteries"]


def test_task_is_completed_by_paraphrase_and_undo_reopens_it(bank, chat):
    chat("I need to ring the bank.", "I need to book the boiler service.", 1, "rang the bank")
    assert get_item_texts(bank, "to-do") == ["book the boiler service"]
    chat("undo")
    assert get_item_texts(bank, "to-do") == ["ring the bank", "book the boiler service"]


def test_clearing_list_preserves_other_lists(bank, chat):
    chat("add tea and jam to the shopping list", "I need to mow the lawn", "clear my shopping list")
    assert list(bank.organizer.lists()) == ["to-do"]


def test_item_and_update_are_previewed_and_purged_together(bank, chat, home_directory):
    chat("add quinces and bread to the shopping list", "got the quinces", "add tea to the shopping list")
    reach = bank.preview("purge", next(bank.browse("got")).id)
    assert sum("quinces" in memory.text for memory in reach.memories) == 2
    assert bank.purge(reach).verified and find_files_containing(home_directory, "quinces") == []
    assert get_item_texts(bank) == ["bread", "tea"]


def test_item_and_update_are_evicted_together_before_open_item(bank, chat):
    chat("add tea to the shopping list", 1, "add milk to the shopping list", "got the milk", "I keep bees.")
    store, rows = bank.services.store, bank.services.store.get_rows(MemoryRow)
    assert "tea" in eviction.sort_for_eviction(bank.services.clock.get_decay_context(), rows)[-1].text
    with store.transaction() as batch:
        eviction.evict_victims(
            store,
            bank.services.clock,
            batch,
            eviction.EvictionVictims([row for row in rows if row.text == "got the milk"]),
        )
        store.commit(batch)
    assert get_item_texts(bank) == ["tea"] and not any("milk" in text for text in list_memory_texts(bank))


def test_export_preserves_update_links_with_duplicates(bank, chat, clock, tmp_path):
    def export_bank():
        bank.export(output := io.StringIO())
        return io.BytesIO(output.getvalue().encode())

    chat("add milk, jam and tea to the shopping list")
    earlier_export = export_bank()
    chat("got the milk")
    bank.organizer.done(bank.organizer.lists()["shopping"][0])
    with (
        MemoryBank.open(tmp_path / "other", clock=clock) as existing_bank,
        MemoryBank.open(tmp_path / "new", clock=clock) as empty_bank,
    ):
        existing_bank.remember("I keep bees.")
        existing_bank.ingest(earlier_export)
        existing_bank.ingest(export_bank())
        empty_bank.ingest(export_bank())
        assert get_item_texts(existing_bank) == get_item_texts(empty_bank) == get_item_texts(bank) == ["tea"]


def test_consolidate_adds_legacy_items_to_list(bank):
    from tests.maintenance.test_reparsing import clear_parsed_fields

    bank.observe("Add milk and bread to my shopping list.", conversation="c")
    bank.observe("Got the milk.", conversation="c")
    clear_parsed_fields(bank)
    assert bank.organizer.lists() == {}
    bank.consolidate()
    assert get_item_texts(bank) == ["bread"]


def test_two_entries_in_one_message_are_both_stored(bank):
    bank.observe("Add tea to the shopping list. Dentist tomorrow at 3pm.")
    assert [len(bank.organizer.lists()["shopping"]), len(bank.organizer.agenda())] == [1, 1]


def test_incremental_entry_collection_equals_rebuilt_collection(bank, chat, clock):
    steps = [
        lambda: chat("add milk and eggs to the shopping list"),
        lambda: chat("dentist on thursday at 3pm", "got the milk"),
        lambda: chat("when is the dentist", "move the dentist to friday"),
        lambda: bank.organizer.done(bank.organizer.lists()["shopping"][0]),
        lambda: bank.release(next(bank.browse("got")).id),
        lambda: bank.demote(next(bank.browse("move")).id),
        lambda: bank.purge(next(bank.browse("eggs")).id),
    ]
    states = []
    for step in steps:
        step()
        with Organizer.open(bank.path, clock=clock) as reopened_organizer:
            states.append((reopened_organizer.lists(), reopened_organizer.agenda()))
        assert (bank.organizer.lists(), bank.organizer.agenda()) == states[-1]
    assert all(previous_state != next_state for previous_state, next_state in pairwise(states))


def test_numbered_or_explicitly_named_lists_stay_distinct(bank):
    assert resolve_list_name("christmas 2026", ["christmas 2025"]) is None
    bank.entry_editor.add_items("tape", "shipping")
    assert [entry.list_name for entry in bank.organizer.lists()["shipping"]] == ["shipping"]
