"""Compatibility with format-1.zip, a store and write-ahead log written by the first release.

Every release must open this archive, so never regenerate it.
"""

import json
import shutil
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from edge_arm import MemoryBank
from tests.storage.file_inspection import find_files_containing, list_memory_texts


@pytest.fixture
def format_1_bank(tmp_path, clock):
    """The format 1 store, with its stored vectors.

    A progress callback would indicate re-embedding and fails the test.
    """
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "old")
    clock.advance(days=1)
    with MemoryBank.open(tmp_path / "old", clock=clock, progress=lambda message, *_: pytest.fail(message)) as bank:
        yield bank


def test_format_1_store_opens_with_all_data(format_1_bank):
    memories = {memory.id: memory for memory in format_1_bank.browse()}
    assert {
        id_: (stored_memory.text, stored_memory.kind, stored_memory.status) for id_, stored_memory in memories.items()
    } == {
        1: ("I'm allergic to penicillin.", "fact", "active"),
        2: ("Had porridge today.", "episode", "active"),
        3: ("You might enjoy bouldering.", "episode", "active"),
        4: ("I live in Leeds.", "fact", "superseded"),
        5: ("I live in Porto.", "fact", "active"),
        6: ("The van is blue.", "fact", "released"),
        7: ("Мою кошку зовут Буся", "fact", "active"),
        8: ("Always answer in metric units.", "fact", "active"),
        9: ("The boiler runs at 1.5 bar.", "passage", "stale"),
        11: ("Boiler service is 3 May.", "fact", "active"),
    }
    assert (memories[1].pinned, memories[1].ref, memories[1].at) == (True, "m1", datetime(2025, 3, 3, 9, tzinfo=UTC))
    assert (memories[5].replaces, memories[7].speaker, memories[8].standing) == ((4,), "Zoë", True)
    assert (memories[11].mentions, memories[11].about, memories[11].strength) == (2, date(2025, 5, 3), 0.8)
    assert Path(memories[9].ref).name == "boiler.md"
    assert [message.role for message in format_1_bank.transcript("first")] == ["user", "user", "assistant"]
    assert format_1_bank.explain(10).state == "purged"
    stats = format_1_bank.stats()
    assert (stats.usage.budget, stats.profile, stats.parameters["grace"]) == (5_000_000, "conservative", 12)


def test_format_1_vectors_and_lessons_are_searchable(format_1_bank):
    assert [(lesson.memory, lesson.wording, lesson.in_key) for lesson in format_1_bank.lessons()] == [
        (1, "what to tell the nurse", True)
    ]
    for query, id_ in (("what to tell the nurse", 1), ("oatmeal breakfast", 2)):
        assert format_1_bank.search(query)[0].memory.id == id_


def test_format_1_store_applies_tombstone_and_accepts_writes(format_1_bank, tmp_path):
    path = tmp_path / "chat.jsonl"
    path.write_text(json.dumps({"text": "I'm interviewing at Norvik.", "at": "2024-03-12T10:00:00+00:00"}))
    assert format_1_bank.ingest(path).withheld == 1
    assert format_1_bank.remember("The ladder is in the shed.")[0].id == 12
    assert format_1_bank.purge("where I live").verified
    assert not any(find_files_containing(format_1_bank.path, word) for word in ("norvik", "in porto", "leeds"))
    assert len(list_memory_texts(format_1_bank)) == 9
