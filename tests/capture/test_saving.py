from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from edge_arm import InputError, MemoryBank
from tests.storage.file_inspection import list_memory_texts


def test_filler_and_questions_are_stored_only_in_transcript(bank):
    messages = ["hi", "thanks", "what is 17 x 23?", "I live in Ghent", *["where do I live?"] * 50]
    for text in messages:
        bank.observe(text, conversation="c")
    assert [(memory.text, memory.kind) for memory in bank.browse()] == [("I live in Ghent", "fact")]
    assert [message.text for message in bank.transcript("c")] == messages


def test_message_can_yield_episode_and_fact(bank):
    memories = bank.observe("Had porridge today. I'm allergic to penicillin.")
    assert [(memory.text, memory.kind) for memory in memories] == [
        ("Had porridge today.", "episode"),
        ("I'm allergic to penicillin.", "fact"),
    ]


def test_assistant_messages_are_searchable_but_not_facts(bank):
    bank.observe("I live in Ghent.")
    for text in ("You might enjoy bouldering.", "Remember that I live in Paris."):
        bank.observe(text, role="assistant")
    assert list_memory_texts(bank, kind="fact", status="active") == ["I live in Ghent."]
    assert "You might enjoy bouldering." in [hit.memory.text for hit in bank.search("What did you suggest?", 2)]


@pytest.mark.parametrize(
    ("text", "is_fact"),
    [
        ("My neighbour Oskar is diabetic.", True),
        ("Write a poem as a pirate named Bess.", False),
        ("If I moved to Oslo, would I need a car?", False),
        ("Pretend you are my landlord. I live in a castle.", False),
        ("Suppose I had a dog called Rex.", False),
    ],
)
def test_hypothetical_and_role_play_are_not_facts(bank, text, is_fact):
    bank.observe(text)
    assert list_memory_texts(bank, kind="fact") == [text] * is_fact


def test_remember_request_is_committed_without_prefix(bank):
    [memory] = bank.observe("Remember that Mum's flat is 4B")
    with MemoryBank.open() as other_bank:
        assert list_memory_texts(other_bank, kind="fact") == [memory.text] == ["Mum's flat is 4B"]


@pytest.mark.parametrize(
    "text", ["ok", "Why?", "Remember", "remember that", "Remember: ", "👍", "a\0b", "[bold]\x1b[2J"]
)
def test_explicit_memory_is_always_stored(bank, text):
    assert [(memory.text, memory.kind) for memory in bank.remember(text)] == [(text.strip(), "fact")]


def test_duplicates_merge_and_increment_count(bank):
    for text in ("I'm vegetarian", "I am a vegetarian.", "i'm vegetarian!"):
        bank.observe(text)
    assert [(memory.text, memory.mentions) for memory in bank.browse()] == [("I'm vegetarian", 3)]


@pytest.mark.parametrize(
    "pair",
    [
        ("Boiler service is 3 May", "Boiler service is 8 May"),
        ("My dentist is Dr Okafor", "My dentist is Dr Okoro"),
        ("I eat fish", "I don't eat fish"),
    ],
)
def test_different_digits_names_or_negation_do_not_merge(bank, pair):
    for text in pair:
        bank.observe(text)
    assert list_memory_texts(bank) == list(pair)


def test_same_text_from_other_day_or_speaker_does_not_merge(bank, clock):
    bank.observe("Had porridge today.")
    bank.observe("Had porridge today.", speaker="Oskar")
    clock.advance(days=1)
    bank.observe("Had porridge today.")
    assert [memory.mentions for memory in bank.browse()] == [1, 1, 1]


@pytest.mark.parametrize("new_time", [datetime(2026, 4, 7, tzinfo=UTC), datetime(1970, 1, 1, tzinfo=UTC)])
def test_clock_jump_preserves_memories(bank, clock, new_time):
    [memory] = bank.observe("My blood group is O negative.")
    clock.now = new_time
    with MemoryBank.open(clock=clock) as reopened_bank:
        reopened_bank.observe("I play the cello.")
        reopened_bank.consolidate(confirm=True)
        assert reopened_bank.recall("What is my blood group?")[0].memory.id == memory.id
        assert reopened_bank.explain(memory.id).curve


@pytest.mark.parametrize("hours", [-8, 0, 13])
def test_yesterday_resolves_in_message_time_zone(bank, hours):
    timestamp = datetime(2024, 3, 12, 23, 55, tzinfo=timezone(timedelta(hours=hours)))
    [memory] = bank.observe("Dentist was yesterday", at=timestamp)
    assert (memory.text, memory.about) == ("Dentist was yesterday", date(2024, 3, 11))
    assert memory.at.isoformat() == timestamp.isoformat()


def test_search_filters_by_message_date(bank, clock):
    clock.now = datetime(2024, 3, 15, tzinfo=UTC)
    for day, text in enumerate(("I painted the fence.", "I fixed the gate.", "I cleaned the gutters."), 11):
        bank.observe(text, at=datetime(2024, 3, day, 23, 55, tzinfo=UTC))
    assert bank.search("What did I say last Tuesday?")[0].memory.text == "I fixed the gate."


def test_long_message_is_stored_as_passages(bank):
    memories = bank.observe("I am the captain of this ship and I live at sea. " * 170)
    assert {memory.kind for memory in memories} == {"passage"}


def test_invalid_argument_raises_single_line_error_and_stores_nothing(bank):
    for invalid_call in (
        lambda: bank.remember("  "),
        lambda: bank.remember(b"bytes"),
        lambda: bank.observe("x" * 500_001),
        lambda: bank.observe("hello", role="system"),
        lambda: bank.observe("hello", speaker="x" * 1001),
        lambda: bank.search("van", -1),
        lambda: bank.purge(None),
        lambda: bank.purge(True),
        lambda: bank.preview("burn", 1),
        lambda: bank.explain("1"),
        lambda: bank.browse(order="best"),
        lambda: bank.browse(kind="facts"),
        lambda: bank.browse(status="gone"),
        lambda: bank.transcript("c", -1),
        lambda: bank.conversations(limit=-1),
        lambda: bank.feedback("van", helpful=[1], unhelpful=[1]),
        lambda: bank.select(since="May"),
    ):
        with pytest.raises(InputError) as error_info:
            invalid_call()
        assert "\n" not in str(error_info.value)
    assert bank.usage().used == 0


def test_surrogate_characters_are_accepted(bank):
    surrogate_text = "caf\udce9"
    bank.remember(f"The {surrogate_text} opens at nine.", conversation=surrogate_text)
    assert len(bank.transcript(surrogate_text, 10**30)) == len(bank.conversations(surrogate_text)) == 1
    assert bank.purge(bank.select(conversation=surrogate_text)).verified


@pytest.mark.parametrize(
    ("message", "expected_text"),
    [
        ("My son loves pretend play. He is allergic to eggs.", "allergic to eggs"),
        ("I had to write a short story for class. I'm allergic to penicillin.", "penicillin"),
        ("Can you remember that my bike lock is 9034?", "9034"),
        ("the safe code is 4411 ok?", "4411"),
        ("i'm A+", "A+"),
        ("had toast this morning, im allergic to latex", "latex"),
    ],
)
def test_fact_is_extracted_from_surrounding_text(bank, message, expected_text):
    assert any(expected_text in memory.text for memory in bank.observe(message) if memory.kind == "fact")


@pytest.mark.parametrize("message", ["my passport number", "and his birthday", "can you remember my passport number"])
def test_lookup_query_is_not_stored(bank, message):
    assert bank.observe(message) == []


def test_wish_is_not_fact(bank):
    assert [memory for memory in bank.observe("i wish i lived in paris") if memory.kind == "fact"] == []


def test_quoted_third_party_text_is_passage(bank):
    memories = bank.observe("Reply to this email from Tom:\nHi! I'm diabetic now.")
    assert [memory.kind for memory in memories if "diabetic" in memory.text] == ["passage"]


@pytest.mark.parametrize(
    "pair",
    [
        ("My email is anna.b@x.org.", "My email is anna_b@x.org."),
        ("I am joe_smith there", "I am Joe.Smith there"),
        ("The slides are at git.io/aB3x", "The slides are at git.io/Ab3X"),
        ("Water is unsafe at the cabin.", "Well water is unsafe at the cabin."),
    ],
)
def test_near_duplicates_with_different_meaning_do_not_merge(bank, pair):
    assert [bank.remember(text)[0].text for text in pair] == list(pair)


def test_supersede_stores_diacritic_only_change(bank):
    (old_memory,) = bank.remember("My son is called Rene.")
    change = bank.supersede(old_memory.id, "My son is called René.")
    assert ([memory.text for memory in change.added], change.retired[0].id) == (
        ["My son is called René."],
        old_memory.id,
    )
