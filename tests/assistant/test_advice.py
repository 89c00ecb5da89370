"""Tests of advice and drafts: the context passed to the chat model and the filtering of its output."""

import pytest

from edge_arm import Assistant, InputError, MemoryBank
from edge_arm.assistant import Text
from edge_arm.assistant.generation.generator import NO_SAFE_SUGGESTION_REPLY
from tests.fake_chat_backend import install_scripted_model

NUT_ALLERGY = "I'm allergic to nuts."
SNACK_REQUEST = "Any ideas for a snack?"


def get_memory_texts(answer):
    return [hit.memory.text for hit in answer.memories]


def get_system_prompt(model):
    return model.prompts[-1].partition("⟦im_end⟧")[0]


def test_constraint_is_ranked_first_and_precedes_request(monkeypatch, bank, send_message):
    for message in ("I love salty snacks.", NUT_ALLERGY, "My locker is number 212."):
        bank.observe(message)
    model = install_scripted_model(monkeypatch, "Try some popcorn.")
    answer = send_message(SNACK_REQUEST)
    assert (answer.reply, get_memory_texts(answer)) == ("Try some popcorn.", [NUT_ALLERGY, "I love salty snacks."])
    assert NUT_ALLERGY in model.prompts[0].partition(f"\n{SNACK_REQUEST}")[0].splitlines()[-1]


def test_relevant_memories_are_returned_without_chat_model(bank):
    bank.observe(NUT_ALLERGY)
    with Assistant(bank, model="none") as assistant:
        answer = list(assistant.turn(SNACK_REQUEST))[-1]
    assert (answer.basis, get_memory_texts(answer)) == ("model", [NUT_ALLERGY])


@pytest.mark.parametrize(
    ("replies", "expected_reply"),
    [
        (["Have some almonds. They are good.", "Try some popcorn."], "Try some popcorn."),
        (["Some ideas:\n- Almonds\n- Pears", "\n- Cashews"], NO_SAFE_SUGGESTION_REPLY),
        (["Try a pear. Or have walnuts.", " Or an apple."], "Try a pear. Or an apple."),
    ],
)
def test_constraint_violations_are_filtered_from_reply(monkeypatch, bank, assistant, replies, expected_reply):
    bank.observe(NUT_ALLERGY)
    model = install_scripted_model(monkeypatch, *replies)
    assert "".join(event.text for event in assistant.turn(SNACK_REQUEST) if isinstance(event, Text)) == expected_reply
    assert "lmonds" not in model.prompts[-1] and "walnuts" not in model.prompts[-1]


def test_reply_is_streamed_by_sentence(monkeypatch, assistant):
    install_scripted_model(monkeypatch, "Lima is in Peru. It is by the sea.")
    chunks = [
        event.text for event in assistant.turn("Explain where the capital of Peru lies.") if isinstance(event, Text)
    ]
    assert chunks == ["Lima is in Peru.", " It is by the sea."]


def test_reasoning_block_is_removed(monkeypatch, send_message):
    install_scripted_model(monkeypatch, "<think>Hm. A capital. Let me see.</think>Lima.")
    assert send_message("What is the capital of Peru?").reply == "Lima."


def test_general_question_retrieves_no_memories(monkeypatch, bank, send_message):
    bank.observe(NUT_ALLERGY)
    install_scripted_model(monkeypatch, "Almonds grow on trees.")
    answer = send_message("Which country grows the most coffee?")
    assert (answer.reply, answer.memories) == ("Almonds grow on trees.", ())


def test_statement_violating_constraint_quotes_constraint(bank, clock, assistant, send_message):
    send_message("Mum is allergic to penicillin")
    clock.advance(days=30)
    assistant.begin()
    assert "allergic" not in send_message("the doctor has given Dad penicillin").reply
    assert "allergic" not in send_message("Mum has bought a new kettle").reply
    answer = send_message("the doctor has given Mum penicillin")
    assert answer.basis == "saved" and "“Mum is allergic to penicillin”" in answer.reply


def test_measurements_are_listed_without_model(monkeypatch, send_message):
    model = install_scripted_model(monkeypatch, default="It was 130/80, which is normal.")
    send_message("mum's blood pressure was 152/94")
    send_message("mum's blood pressure 148/90 this morning")
    reply = send_message("show me mum's blood pressure readings").reply
    assert "152/94" in reply and "148/90" in reply and model.prompts == []


def test_draft_without_facts_is_not_generated(monkeypatch, send_message):
    model = install_scripted_model(monkeypatch, "Dear doctor, I take 20 mg of lisinopril.")
    answer = send_message("Write a note to my doctor listing my medication.")
    assert (answer.basis, answer.reply, model.prompts) == ("not_told", "You haven't told me that.", [])


def test_draft_quotes_memories_and_drops_ungrounded_claims(monkeypatch, bank, assistant, send_message):
    bank.observe("I take 5 mg of amlodipine.")
    replies = " that I take 20 mg of lisinopril.", " my medication. I also smoke.", " what you think."
    install_scripted_model(monkeypatch, *replies)
    answer = send_message("Write a note to my doctor listing my medication.")
    assert answer.reply == (
        "Hello,\n\nI am writing to share my medication.\n\n"
        "- I take 5 mg of amlodipine.\n\nPlease let me know what you think."
    )
    assert (answer.basis, answer.unsupported) == ("memory", ("20",))
    assert not any(b"lisinopril" in path.read_bytes() for path in bank.path.iterdir())


def test_prompt_includes_current_date_and_resolved_relative_dates(monkeypatch, bank, clock, send_message):
    bank.observe("I hurt my knee yesterday and must not run.")
    clock.advance(days=2)
    model = install_scripted_model(monkeypatch)
    send_message("What's a good way to get fit?")
    assert (
        "Today is Wednesday 5 March 2025." in get_system_prompt(model) and "yesterday: 2 March 2025" in model.prompts[0]
    )


def test_essentials_reflect_supersessions_and_purges(monkeypatch, bank, clock, send_message):
    for message in ("My name is Ada.", "I live in Leeds.", NUT_ALLERGY, "I own a kayak."):
        bank.observe(message)
    bank.observe("I'm allergic to kiwi.", speaker="Sam")
    model = install_scripted_model(monkeypatch)
    send_message("Tell me a joke")
    assert get_system_prompt(model).endswith(f"\n- My name is Ada.\n- I live in Leeds.\n- {NUT_ALLERGY}")
    clock.advance(days=30)
    bank.observe("We moved to Porto.")
    with MemoryBank.open(clock=clock) as other_bank:
        other_bank.purge("my nut allergy")
    send_message("Tell me a joke")
    assert get_system_prompt(model).endswith("\n- My name is Ada.\n- We moved to Porto.")


def test_essential_purged_during_turn_is_excluded_from_prompt(monkeypatch, bank, clock, assistant, send_message):
    (allergy_memory,) = bank.observe(NUT_ALLERGY)
    model, original_save = install_scripted_model(monkeypatch), bank.services.save_message
    send_message("Tell me a joke")
    assistant.prepare()

    def save_after_concurrent_purge(message):
        monkeypatch.setattr(bank.services, "save_message", original_save)
        with MemoryBank.open(clock=clock) as other_bank:
            other_bank.purge(allergy_memory.id)
        return original_save(message)

    monkeypatch.setattr(bank.services, "save_message", save_after_concurrent_purge)
    send_message("Tell me another joke")
    assert [NUT_ALLERGY in prompt for prompt in model.prompts] == [True, False]


def test_essentials_are_editable_and_length_limited(bank):
    (residence_memory,), (kayak_memory,) = bank.observe("I live in Leeds."), bank.observe("I own a kayak.")
    bank.mark_essential(residence_memory.id, False)
    bank.mark_essential(kayak_memory.id)
    assert [essential.words for essential in bank.essentials()] == ["I own a kayak."]
    with pytest.raises(InputError, match="160 characters"):
        bank.mark_essential(bank.remember("My motto is " + "onward and " * 20 + "upward.")[0].id)


def test_constraint_applies_to_private_and_follow_up_turns(monkeypatch, assistant, send_message):
    install_scripted_model(monkeypatch, "Try a pear.", default="Have some almonds.")
    assistant.begin(private=True)
    send_message(NUT_ALLERGY)
    assert [send_message(message).reply for message in (SNACK_REQUEST, "hmm", SNACK_REQUEST)] == [
        "Try a pear.",
        NO_SAFE_SUGGESTION_REPLY,
        NO_SAFE_SUGGESTION_REPLY,
    ]


def test_superseded_memory_is_not_grounding_source(monkeypatch, send_message):
    install_scripted_model(monkeypatch, "You live in Leeds.")
    send_message("I live in Leeds.")
    send_message("I moved to York.")
    assert send_message("Tell me a joke").unsupported == ("Leeds",)


def test_purge_preserves_current_speaker(bank, assistant, send_message):
    send_message("My locker code is 4471.")
    send_message("I keep bees.")
    assistant.speaker = "Sam"
    bank.purge("my locker code")
    send_message(NUT_ALLERGY)
    assert [memory.text for memory in bank.browse(speaker="Sam")] == [NUT_ALLERGY]
