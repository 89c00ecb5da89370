"""Tests of intent handling on informal conversations, without a chat model."""

import pytest

from edge_arm import Assistant, MemoryBank, ModelError, models
from edge_arm.assistant import Forgetting, Notice
from edge_arm.nlu.cross_encoder import CrossEncoder
from tests.storage.file_inspection import find_files_containing, list_memory_texts


def get_purge_reach(chat):
    return next(event.reach for event in chat.events if isinstance(event, Forgetting))


def test_reply_starts_with_answer_and_omits_second_candidate(chat):
    answer = chat("my locker is 214", "my bike lock code is 9375", 1, "whats my locker number")
    assert (answer.basis, answer.value, answer.reply) == (
        "memory",
        "214",
        "214. You told me: “my locker is 214” (3 March 2025)",
    )


def test_reference_is_stored_searchable_and_displayed(bank, chat):
    assert "she: " in chat("my sister is called Marta", "she lives in Ghent").reply
    memory = next(hit.memory for hit in bank.search("Marta my sister lives", 2) if "Ghent" in hit.memory.text)
    assert memory.text == "she lives in Ghent" and memory.refers[0][1] in ("Marta", "my sister")
    assert [chat(1, f"where does {name} live?").value for name in ("Marta", "my sister")] == ["Ghent", "Ghent"]
    assert "Porto" in chat("Marta has moved to Porto", 1, "where does my sister live").reply
    assert list_memory_texts(bank, status="superseded") == ["she lives in Ghent"]


def test_same_text_with_different_referents_is_not_merged(bank, chat):
    chat("Marta is my cousin.", "She is a vet.", 1, "Freda is my neighbour.", "She is a vet.")
    assert list_memory_texts(bank).count("She is a vet.") == 2


def test_follow_up_resolves_to_previous_subject(chat):
    chat("Hugo works at Norvik.", "Hugo drives a Saab.", "Marta drives a Clio.", 1, "Where does Hugo work?")
    assert "Saab" in chat("and what does he drive?").value


def test_person_summary_includes_aliases_and_excludes_namesakes(chat):
    chat("my sister is called Marta", "she is a vet", "Marta keeps bees", 1, "Marta Lowe is my dentist")
    reply = chat(1, "tell me about my sister").reply
    assert "vet" in reply and "bees" in reply and "dentist" not in reply


def test_person_purge_includes_pronoun_references(bank, chat, home_directory):
    chat("I play the oboe.", "I have a cousin called Zoltan.", "He is in prison in Antwerp.")
    bank.backup()
    chat("Forget everything about Zoltan")
    assert bank.purge(get_purge_reach(chat)).verified
    assert (
        list_memory_texts(bank) == ["I play the oboe."]
        and find_files_containing(home_directory, "Zoltan") == find_files_containing(home_directory, "Antwerp") == []
    )


@pytest.mark.parametrize("message", ["Zoltan is a welder.", "zoltan is a welder"])
def test_purged_name_is_removed_from_referents(bank, chat, home_directory, message):
    chat(message, "He keeps bees.")
    assert next(bank.browse("bees")).refers
    bank.backup()
    assert bank.purge(next(bank.browse("welder")).id).verified
    assert [(memory.text, memory.refers) for memory in bank.browse()] == [("He keeps bees.", ())]
    assert find_files_containing(home_directory, "oltan") == []
    assert "oltan" not in chat("He also rows.").reply


def test_guest_speaker_persists_until_conversation_ends(bank, chat):
    assert "Sam" in chat("I'm allergic to latex", "This is Sam typing").reply and chat.assistant.speaker == "Sam"
    assert "latex" not in chat("I'm allergic to kiwi", "what am I allergic to?").reply
    with Assistant(bank, model="none") as resumed_assistant:
        resumed_assistant.begin(chat.assistant.conversation)
        assert resumed_assistant.speaker == "Sam"
    assert "kiwi" not in chat(1, "what am I allergic to?").reply and chat.assistant.speaker is None
    reply = chat("what is Sam allergic to?").reply
    assert "kiwi" in reply and "latex" not in reply


def test_supersession_retires_only_affected_clause(bank, chat):
    chat("I'm vegetarian and allergic to sesame.", "I'm not vegetarian any more.")
    assert [memory.text for memory in bank.browse(status="superseded")] == ["I'm vegetarian"]
    assert "sesame" in chat(1, "What am I allergic to?").reply


def test_multi_answer_question_returns_all_answers(chat):
    allergens = ["wasps", "aspirin", "celery", "nickel", "pollen", "mustard", "iodine", "cats"]
    reply = chat(*(f"I'm allergic to {name}." for name in allergens), "What am I allergic to?").reply
    assert all(name in reply for name in allergens)


def test_history_question_returns_all_dated_values(chat):
    chat("The alarm code is 1111.", 30, "The alarm code is now 2222.", 30, "Changed the alarm code to 3333.")
    lines = chat("What was the alarm code before?").reply.splitlines()[-3:]
    expected_rows = [("1111", "3 March"), ("2222", "2 April"), ("3333", "2 May")]
    assert all(code in line and day in line for line, (code, day) in zip(lines, expected_rows, strict=True))


@pytest.mark.parametrize(("answer", "expected_active_count"), [("yes", 1), ("no", 2)])
def test_uncertain_supersession_requires_confirmation(monkeypatch, bank, chat, answer, expected_active_count):
    monkeypatch.setattr(CrossEncoder, "score_supersession", lambda *_: 2.0)
    assert "Does that replace “I live in Leeds.”?" in chat("I live in Leeds.", "I have a flat in Porto.").reply
    assert len(list_memory_texts(bank, status="active")) == 2
    chat(answer)
    assert len(list_memory_texts(bank, status="active")) == expected_active_count and not bank.stats().conflicts


def test_undo_message_reverts_supersession(bank, chat):
    chat("I live in Leeds.", "We moved to Porto.", "undo that")
    assert len(list_memory_texts(bank, status="active")) == 2


@pytest.mark.parametrize(
    ("statement", "question", "value"),
    [
        ("My optician is Mrs Bell.", "whos my opticain", "Mrs Bell"),
        ("the blnaket is in the loft", "where is the blanket?", "loft"),
    ],
)
def test_typo_in_statement_or_question_still_matches(chat, statement, question, value):
    answer = chat("The torch is in the shed.", statement, 1, question)
    assert answer.basis == "memory" and value in answer.reply and "torch" not in answer.reply


@pytest.mark.parametrize(
    ("statement", "question"),
    [("Marta lives in Ghent.", "Where does Marte live?"), ("Box 4821 has the tent.", "What is in box 4812?")],
)
def test_names_and_numbers_are_not_fuzzy_matched(chat, statement, question):
    assert chat(statement, 1, question).basis == "not_told"


def test_typo_correction_replaces_value(bank, chat):
    chat("the vet's number is 01632 960412", "sorry typo, its 01632 960421")
    assert list_memory_texts(bank, status="active") == ["the vet's number is … 01632 960421"]


def test_low_confidence_reply_differs_from_unknown_reply(monkeypatch, chat):
    assert chat("I keep bees.", "What's my passport number?").reply == "You haven't told me that."
    monkeypatch.setattr("edge_arm.assistant.handlers.questions._has_confident_answer", lambda _: False)
    answer = chat("What do I keep?")
    assert (
        answer.basis == "not_told" and "not sure" in answer.reply and answer.memories[0].memory.text == "I keep bees."
    )


@pytest.mark.parametrize("message", ["Delete that.", "pls dont keep that", "scrub my card PIN from your memory"])
def test_forget_request_requires_confirmation_and_is_not_saved(bank, chat, message):
    chat("I play the oboe.", "My card PIN is 4409.", message)
    assert [memory.text for memory in get_purge_reach(chat).memories] == ["My card PIN is 4409."]
    assert len(list_memory_texts(bank)) == 2 and not bank.conversations(message)


def test_instruction_is_revoked_by_message(bank, chat):
    chat("Always answer in French.", "Always use metric units.", 1, "you can stop answering in French now")
    assert list_memory_texts(bank, standing=True, status="active") == ["Always use metric units."]


def test_provenance_question_cites_source_message(chat):
    answer = chat("My landlord is Mr Pike.", 4, "Who's my landlord?", "How do you know that?")
    assert "“My landlord is Mr Pike.” (3 March 2025)" in answer.reply and answer.basis == "memory"


def test_missing_cross_encoder_skips_supersession_and_suggests_download(monkeypatch, clock):
    def pull_offline(name, *_):
        if name == "judge":
            raise ModelError("There is no network.")
        return original_pull(name)

    original_pull, parser = models.pull, models.load_parser_encoder()
    monkeypatch.setattr(models, "_encoder_cache", {"reader": parser})
    monkeypatch.setattr(models, "pull", pull_offline)
    monkeypatch.setattr("edge_arm_models.encoder.get_models_directory", lambda: models.Path("/nonexistent"))
    with MemoryBank.open(clock=clock) as bank, Assistant(bank, model="none") as assistant:
        for message in ("I live in Leeds.", "We moved to Porto.", "Where do I live?"):
            events = list(assistant.turn(message))
        assert len(list_memory_texts(bank, status="active")) == len(events[-1].memories) == 2
        assert events[-1].basis == "not_told"
        assert ["edge-arm models pull" in event.text for event in events if isinstance(event, Notice)] == [True]


def test_search_loads_neither_parser_nor_cross_encoder(monkeypatch, bank):
    bank.remember("I keep bees.")
    for name in ("load_parser_encoder", "load_cross_encoder"):
        monkeypatch.setattr(models, name, lambda *_: pytest.fail("unexpected model load"))
    with MemoryBank.open() as other_bank:
        assert other_bank.search("What do I keep?")[0].memory.text == "I keep bees."


def test_guest_name_may_be_common_word(chat):
    chat("My name is Marta.", "This is Will typing")
    assert chat.assistant.speaker == "Will"


def test_private_forget_removes_private_messages(chat):
    chat.assistant.begin(private=True)
    assert "4410" in chat("my PIN is 4410", "what's my PIN?").reply
    assert "4410" not in chat("forget my PIN", "what's my PIN?").reply


def test_private_owner_facts_are_not_attributed_to_guest(chat):
    chat.assistant.begin(private=True)
    assert chat("I'm allergic to nuts", "This is Sam typing", "what am I allergic to?").basis == "not_told"


def test_week_is_reported_as_date_range(chat):
    answer = chat("I met Priya last week.", "When did I meet Priya?")
    assert "24 February to" in answer.value and "2 March" in answer.value
