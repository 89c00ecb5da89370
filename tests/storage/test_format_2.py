"""Compatibility with format-2.zip, a store, write-ahead log and index snapshot written by release 2.0.0.

Never regenerate the archive.
"""

import shutil
from pathlib import Path

import pytest

from edge_arm import Assistant, MemoryBank
from tests.importers.samples import to_jsonl, write_file
from tests.storage.file_inspection import find_files_containing


@pytest.fixture
def format_2_bank(tmp_path, clock):
    shutil.unpack_archive(Path(__file__).with_name("format-2.zip"), tmp_path / "old")
    clock.advance(days=1)
    with MemoryBank.open(tmp_path / "old", clock=clock, progress=lambda message, *_: pytest.fail(message)) as bank:
        yield bank


def test_format_2_store_opens_with_all_data(format_2_bank):
    memories = {memory.id: memory for memory in format_2_bank.browse()}
    assert sorted(memories) == [1, 2, 3, *range(5, 19)]
    assert (memories[8].text, memories[8].refers) == ("She lives in Ghent.", (("She", "Marta"),))
    assert (memories[9].status, memories[10].replaces) == ("superseded", (9,))
    assert (memories[17].hidden, memories[17].secrets) == (True, ("4821",))
    assert "I keep bees." in [memory.text for memory, _ in format_2_bank.essentials()]
    assert [(lesson.memory, lesson.wording) for lesson in format_2_bank.lessons()] == [(18, "what is my hobby")]
    assert format_2_bank.usage().budget == 5_000_000


def test_format_2_store_keeps_completions_reschedules_and_snoozes(format_2_bank):
    assert [entry.text for entry in format_2_bank.organizer.lists()["shopping"]] == ["eggs"]
    assert [(entry.text, f"{entry.start:%d %H:%M}") for entry in format_2_bank.organizer.agenda(7)] == [
        ("water the ferns", "05 11:19"),
        ("Choir", "05 19:00"),
        ("Dentist", "07 15:00"),
        ("Odile Varga's birthday", "09 00:00"),
    ]


def test_format_2_store_answers_questions_and_computes_totals(format_2_bank):
    with Assistant(format_2_bank, model="none") as assistant:
        questions = ("Where does my sister live?", "How much did I spend at the garage in February?")
        assert [list(assistant.turn(question))[-1].value for question in questions] == ["Ghent", "120.00"]


def test_format_2_store_applies_tombstone_and_supports_purge(format_2_bank, tmp_path):
    message = {"text": "I'm interviewing at Norvik.", "at": "2024-03-12T10:00:00+00:00"}
    assert format_2_bank.ingest(write_file(tmp_path / "chat.jsonl", to_jsonl(message))).withheld == 1
    assert format_2_bank.purge(8).verified
    assert not any(find_files_containing(format_2_bank.path, word) for word in ("norvik", "ghent"))
