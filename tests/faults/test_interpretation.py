"""Descriptions, names and identifiers resolve to the intended memories only."""

import json

import pytest

from edge_arm.assistant import Forgetting
from tests.storage.file_inspection import find_files_containing, list_memory_texts
from tests.test_mcp import call_tool, create_client


def remember_facts(bank, *facts):
    for fact in facts:
        bank.remember(fact)


@pytest.mark.parametrize(
    ("person", "expected_text"),
    [("Mary Day", "Mary Day lives in Hull."), ("May", "May is my cousin."), ("will", "Will is my landlord.")],
)
def test_person_selection_excludes_similar_names_months_and_verbs(bank, person, expected_text):
    remember_facts(
        bank, "Mary Day lives in Hull.", "Mary Smith is my dentist.", "May is my cousin.", "My lease ends in May."
    )
    remember_facts(bank, "Will is my landlord.", "The roof will need mending.")
    reach = bank.preview("purge", bank.select(person=person))
    assert [memory.text for memory in reach.memories] == [expected_text]
    texts_before = set(list_memory_texts(bank))
    assert bank.purge(reach).verified and set(list_memory_texts(bank)) == texts_before - {expected_text}


@pytest.mark.parametrize(
    "facts",
    [
        ["Noor is on the Maple fundraising committee.", "Tom is on the Maple fundraising committee."],
        ["Noor and Tom are on the Maple fundraising committee."],
    ],
)
def test_release_retires_only_named_persons_membership(bank, facts):
    remember_facts(bank, *facts, "Noor keeps the minutes.")
    bank.release("Noor Maple fundraising committee")
    active_texts = list_memory_texts(bank, status="active")
    assert [text for text in active_texts if "Noor" in text] == ["Noor keeps the minutes."]
    assert any("Tom" in text and "committee" in text for text in active_texts)


def test_person_selection_ignores_shared_title(bank):
    remember_facts(bank, "Resident Jin lives on Oak Street.", "Resident Kai lives on Pine Street.")
    assert [memory.text for memory in bank.select(person="Jin").memories] == ["Resident Jin lives on Oak Street."]


def test_purge_removes_every_spelling_of_name(bank, home_directory):
    remember_facts(bank, "The project is RED-FINCH.", "Old notes spell it Red Finch.", "A finch nests in the porch.")
    assert bank.purge("RED-FINCH project").verified
    assert (
        list_memory_texts(bank) == ["A finch nests in the porch."]
        and find_files_containing(home_directory, "Red Finch") == []
    )


def test_supersede_retires_every_earlier_value(bank):
    remember_facts(bank, "Noor first kept her photos on a stick.", "Later Noor kept her photos in Dropbox.")
    remember_facts(bank, "Noor now keeps her photos on a stick again.", "Noor plays the flute.")
    bank.supersede("Noor photo storage", "Noor keeps her photos on a NAS.")
    assert sorted(list_memory_texts(bank, status="active")) == [
        "Noor keeps her photos on a NAS.",
        "Noor plays the flute.",
    ]


def test_similar_description_retires_nothing(bank):
    bank.remember("I take 10 mg of ramipril.", pin=True)
    bank.remember("I'm allergic to penicillin.", pin=True)
    assert bank.supersede("my metformin dose", "I take 500 mg of metformin.").retired == ()
    assert bank.release("my nut allergy").retired == ()


def test_fact_about_second_vehicle_supersedes_nothing(bank, tmp_path):
    messages = ["Uma keeps the bicycle in locker 25012 in Ghent.", "Uma keeps the scooter in locker 6302 in Ghent."]
    rows = [{"text": text, "at": f"2024-03-0{day}T10:00:00"} for day, text in enumerate(messages, 1)]
    (path := tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert bank.ingest(path).replaced == 0


@pytest.mark.parametrize("message", ["Forget that", "Forget my question about divorce"])
def test_question_can_be_purged(bank, chat, home_directory, message):
    chat("I play the oboe.", "How do I file for divorce?")
    bank.backup()
    chat(message)
    (reach,) = (event.reach for event in chat.events if isinstance(event, Forgetting))
    assert [cut.before for cut in reach.cuts][:1] == ["How do I file for divorce?"]
    assert bank.purge(reach).verified
    assert find_files_containing(home_directory, "divorce") == [] and list_memory_texts(bank) == ["I play the oboe."]


@pytest.mark.parametrize(("flags", "is_revealed"), [((), False), (("--allow-secrets",), True)])
async def test_client_receives_secrets_only_with_allow_secrets_flag(bank, flags, is_revealed):
    remember_facts(bank, "I bank with Monzo and my PIN is 4821.", "the wifi password is larch otter")
    async with create_client(*flags) as client:
        responses = [
            await call_tool(client, "recall", query=query) for query in ("Which bank do I use?", "wifi password")
        ]
        responses.append(await call_tool(client, "release", target=1))
    assert "Monzo" in str(responses[0])
    assert [secret in str(responses) for secret in ("4821", "larch", "otter")] == [is_revealed] * 3


def test_exact_identifier_match_ranks_first(bank, chat):
    items = ["rope", "tent", "paint", "skates", "maps", "jars", "cables"]
    bank.remember("\n".join(f"Box {row}{n} holds the {items[n % 7]}." for row in "ABC" for n in range(100)))
    for row, n in (("B", 63), ("A", 7), ("C", 36), ("B", 6)):
        answer = chat(f"What is in box {row}{n}?")
        assert [hit.memory.text for hit in answer.memories] == [f"Box {row}{n} holds the {items[n % 7]}."]
