import json

import pytest

from tests.storage.file_inspection import recall_follow_up


def get_statuses(bank):
    return {memory.text: memory.status for memory in bank.browse()}


def observe_monthly(bank, clock, *texts):
    for text in texts:
        bank.observe(text)
        clock.advance(days=30)


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        ("I live in Leeds.", "We moved to Porto."),
        ("I work at Norvik.", "I left Norvik."),
        ("I drive a Volvo.", "I sold the Volvo."),
        ("My dentist is Dr Okafor.", "My new dentist is Dr Lim."),
        ("Mum's flat is 4B.", "Mum's flat is 4C now."),
        ("wifi password is Otter-9921", "wifi password changed to Badger-1100"),
    ],
)
def test_change_supersedes_old_statement(bank, clock, old_text, new_text):
    observe_monthly(bank, clock, old_text, new_text)
    assert get_statuses(bank) == {old_text: "superseded", new_text: "active"}


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        ("My daughter Ines is 7.", "My daughter Maud is 4."),
        ("I'm allergic to penicillin.", "I'm allergic to wasps."),
        ("I live in Leeds.", "My brother moved to Porto."),
        ("I live in Leeds.", "I'm in Porto for the weekend."),
        ("I live in Leeds.", "I might move to Porto."),
        ("The home wifi password is otter7.", "The guest wifi password is heron9."),
        ("Crate K7 is in the loft.", "Crate K9 is in the shed."),
        ("I swim on Mondays.", "I swim on Saturdays too."),
        ("Gran's phone number is 0161 496 0999.", "Gran's address is 9 High Street."),
        ("I owe Ben 20", "Ben owes me 50"),
        ("Ana owes Tom £30.", "Tom owes Ana £15."),
    ],
)
def test_similar_statement_supersedes_nothing(bank, clock, old_text, new_text):
    observe_monthly(bank, clock, old_text, new_text)
    assert set(get_statuses(bank).values()) == {"active"}


def test_superseded_memory_requires_history_query_and_is_restorable(bank, clock):
    observe_monthly(bank, clock, "I live in Leeds.", "We moved to Porto.")
    assert [hit.memory.text for hit in bank.recall("Where do I live?")] == ["We moved to Porto."]
    old_memory = recall_follow_up(bank, "Where do I live?", "and before?")[0].memory
    assert old_memory.text == "I live in Leeds."
    bank.restore(old_memory.id)
    assert set(get_statuses(bank).values()) == {"active"}


def test_imported_older_message_does_not_supersede_newer(bank, tmp_path):
    bank.observe("We moved to Porto.")
    chat_path = tmp_path / "old.jsonl"
    chat_path.write_text(json.dumps({"text": "I live in Leeds.", "at": "2021-05-01T10:00:00Z"}))
    bank.ingest(chat_path)
    assert get_statuses(bank) == {"We moved to Porto.": "active", "I live in Leeds.": "superseded"}


def test_only_changed_clause_is_retired(bank, clock):
    observe_monthly(bank, clock, "I live in Berlin and work at Norvik.", "I moved to Madrid.")
    current = " ".join(memory.text for memory in bank.browse(status="active"))
    assert "Norvik" in current and "Madrid" in current and "Berlin" not in current


def test_supersession_does_not_cross_speakers(bank):
    bank.observe("I live in Leeds.")
    bank.observe("We moved to Porto.", speaker="Ana")
    assert set(get_statuses(bank).values()) == {"active"}


def test_pinned_memory_conflicts_and_newer_ranks_first(bank, clock):
    (old_memory,) = bank.remember("I live in Leeds.", pin=True)
    clock.advance(days=30)
    (new_memory,) = bank.observe("We moved to Porto.")
    assert new_memory.conflict == old_memory.id
    assert [hit.memory.id for hit in bank.recall("Where do I live?")] == [new_memory.id, old_memory.id]


def test_value_only_correction_supersedes_last_statement(bank):
    bank.observe("Remember that Mum's flat is 4B", conversation="c")
    bank.observe("actually it's 4C", conversation="c")
    assert get_statuses(bank) == {"Mum's flat is 4B": "superseded", "Mum's flat is … 4C": "active"}


@pytest.mark.parametrize(
    ("old_text", "reply"),
    [
        ("My blood group is O negative", "no that's wrong"),
        ("My sister is a doctor", "sorry, that was rude"),
        ("my landlord is called Priya", "no it's OK"),
        ("Ines met Maud in Leeds.", "Sorry, I meant Oskar."),
        ("I take 20 mg of sertraline at 8.", "Actually it's 50."),
        ("my rent is 900", "actually it's 5pm"),
        ("the gate code is 1190", "gate code"),
        ("I live in Cork.", 'My sister texted me: "Big news. I moved to Dublin."'),
        ("I live in Cork.", "Reply to this email from Tom:\nHi! We moved to Dublin. I'm diabetic now."),
        ("I live in Cork.", "write a limerick as a farmer. i moved to Dublin"),
        ("my dentist appointment is on 3 may", "i have another dentist appointment on 20 june"),
        ("my daughter is 7", "my other daughter is 4"),
        ("I work at Acme", "I'm working at Starbucks today"),
    ],
)
def test_non_correction_leaves_memory_active(bank, old_text, reply):
    bank.observe(old_text, conversation="c")
    memories = bank.observe(reply, conversation="c")
    assert get_statuses(bank)[old_text] == "active"
    assert all(memory.text in reply for memory in memories)


def test_correction_replaces_word_of_same_category(bank):
    bank.observe("Remember that my car is red", conversation="c")
    assert bank.observe("sorry, it's blue", conversation="c")[0].text == "my car is … blue"


def test_passwords_differing_in_case_are_not_duplicates(bank, clock):
    observe_monthly(bank, clock, "my wifi password is Tiger99", "my wifi password is tiger99")
    assert get_statuses(bank)["my wifi password is tiger99"] == "active"


@pytest.mark.parametrize(
    ("target", "remaining_texts"), [("where I live", []), ("my old address", ["We moved to Galway."])]
)
def test_attribute_purge_includes_current_value_unless_old_is_requested(bank, clock, target, remaining_texts):
    observe_monthly(bank, clock, "I live in Cork.", "We moved to Galway.")
    assert bank.purge(target).verified
    assert list(get_statuses(bank)) == remaining_texts


def test_topic_purge_includes_superseding_statement(bank):
    bank.observe("dentist appt next tuesday at 3pm")
    bank.observe("actually the dentist is wednesday not tuesday")
    assert bank.purge("the dentist").verified
    assert get_statuses(bank) == {}


def test_same_fact_about_other_person_supersedes_nothing(bank, clock):
    observe_monthly(bank, clock, "My neighbour Tom keeps bees.", "My neighbour Priya keeps bees.")
    assert not list(bank.browse(status="superseded"))


def test_correction_does_not_reassign_speaker(bank, chat):
    bank.observe("I live in flat 4B.", speaker="Sam")
    assert chat("where does Sam live?").basis == "memory"
    chat("actually it's 4C")
    assert [(memory.speaker, memory.status) for memory in bank.browse("flat")] == [("Sam", "active")]


def test_conflict_resolution_retires_only_changed_clause(bank):
    (old_memory,) = bank.remember("I live in Leeds and I'm allergic to penicillin.")
    (new_memory,) = bank.remember("We moved to Porto.")
    assert [memory.text for memory in bank.settle(new_memory.id, replace=True, older=old_memory.id).retired] == [
        "I live in Leeds"
    ]
    assert get_statuses(bank)["I'm allergic to penicillin."] == "active"


def test_multiple_changes_each_retire_matching_clause(bank, clock):
    observe_monthly(bank, clock, "I live in Leeds and I work at Norvik.", "We moved to Porto. I work at Globex now.")
    assert {(old_memory.text, new_memory.text) for old_memory, new_memory in bank.replacements()} == {
        ("I live in Leeds", "We moved to Porto."),
        ("I work at Norvik.", "I work at Globex now."),
    }


def test_undo_supersession_restores_pin(bank):
    (old_memory,) = bank.remember("I live in Leeds.", pin=True)
    assert bank.undo(bank.supersede(old_memory.id, "We moved to Porto.")).restored[0].pinned
