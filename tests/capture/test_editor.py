import pytest

from edge_arm import Change, InputError
from edge_arm.capture.instructions import MAX_INSTRUCTIONS
from tests.storage.file_inspection import generate_notes, list_memory_texts


def test_released_memory_is_excluded_from_search_until_restored(bank):
    [memory] = bank.remember("The van is blue.")
    assert bank.release("the van").retired[0].status == "released"
    assert bank.search("van") == bank.recall("What colour is the van?") == []
    assert bank.restore("the van").restored[0].id == memory.id
    assert bank.search("van")[0].memory.status == "active"


def test_releasing_clause_preserves_other_clauses(bank):
    bank.remember("I live in Berlin and work at Norvik.")
    bank.release("where I work")
    assert (list_memory_texts(bank, status="active"), list_memory_texts(bank, status="released")) == (
        ["I live in Berlin"],
        ["work at Norvik."],
    )


def test_supersede_keeps_history_transfers_pin_and_is_reversible(bank):
    [old_memory] = bank.remember("I live in Leeds.", pin=True)
    change = bank.supersede("where I live", "I live in Porto.")
    [new_memory] = change.added
    assert ([memory.id for memory in change.retired], new_memory.replaces, new_memory.pinned) == (
        [old_memory.id],
        (old_memory.id,),
        True,
    )
    assert [hit.memory.id for hit in bank.search("Where do I live?")] == [new_memory.id]
    bank.restore(old_memory.id)
    assert len(list_memory_texts(bank, status="active")) == 2
    assert bank.purge(new_memory.id).ids == (new_memory.id,)


def test_supersede_without_match_stores_text(bank):
    change = bank.supersede("my trombone", "I play the tuba.")
    assert ([memory.text for memory in change.added], change.retired) == (["I play the tuba."], ())


def test_statement_cannot_supersede_itself(bank):
    [memory] = bank.remember("I live in Leeds.")
    assert not bank.supersede(memory.id, "I live in Leeds!").retired
    assert list_memory_texts(bank, status="active") == [memory.text]


def test_old_address_resolves_to_superseded_memory(bank):
    [old_memory] = bank.remember("My address is 4 Elm Row.")
    bank.supersede(old_memory.id, "My address is 9 Quay Street.")
    assert bank.purge("my old address").ids == (old_memory.id,)


def test_value_only_correction_replaces_last_value(bank):
    bank.observe("Remember that Mum's flat is 4B", conversation="c")
    bank.observe("actually it's 4C", conversation="c")
    assert list_memory_texts(bank, status="active") == ["Mum's flat is … 4C"]


@pytest.mark.parametrize("replace", [True, False])
def test_conflict_between_explicit_facts_requires_resolution(bank, replace):
    [old_memory], [new_memory] = bank.remember("I live in Leeds."), bank.remember("We moved to Porto.")
    assert [(newer_memory.id, older_memory.id) for newer_memory, older_memory in bank.stats().conflicts] == [
        (new_memory.id, old_memory.id)
    ]
    bank.settle(new_memory.id, replace=replace)
    assert (bank.stats().conflicts, len(list_memory_texts(bank, status="active"))) == ((), 2 - replace)


def test_instruction_count_is_limited(bank):
    *allowed_memories, extra_memory = bank.remember(" ".join(generate_notes(0, MAX_INSTRUCTIONS + 1)))
    for memory in allowed_memories:
        bank.instruct(memory.id)
    with pytest.raises(InputError, match="Take one off"):
        bank.instruct(extra_memory.id)
    bank.instruct(allowed_memories[0].id, False)
    assert bank.instruct(extra_memory.id)[0].standing


def test_undo_restores_superseded_then_releases_added(bank):
    [old_memory] = bank.remember("I live in Leeds.")
    change = bank.supersede(old_memory.id, "I live in Porto.")
    assert [memory.id for memory in bank.undo(change).restored] == [old_memory.id]
    assert [memory.status for memory in bank.browse()] == ["active", "active"]
    assert [memory.text for memory in bank.undo(change).retired] == ["I live in Porto."]
    assert bank.undo(change) == Change()
    assert [memory.text for memory in bank.browse(status="active")] == ["I live in Leeds."]


def test_undo_preserves_previously_stored_duplicate(bank):
    bank.observe("I keep bees.")
    assert bank.undo(Change(tuple(bank.observe("I keep bees.")))) == Change()
