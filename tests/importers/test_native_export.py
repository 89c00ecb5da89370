"""Round trips of edge-arm's native export format."""

import io
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from edge_arm import InputError, MemoryBank
from tests.conftest import Clock
from tests.importers.samples import to_jsonl, write_file
from tests.storage.file_inspection import find_files_containing, generate_notes, list_memory_texts, read_directory_files

STATEMENTS = st.sampled_from(["I live in Leeds.", "We moved to Porto.", "Had soup today.", "Always answer briefly."])
TEXTS = STATEMENTS | st.text(st.sampled_from('aé猫😀 "\\\n\r\0\x85\u2028\ufeff.'), min_size=1).filter(str.strip)
OPERATIONS = [
    "remember",
    "observe",
    "reply",
    "document",
    "supersede",
    "release",
    "pin",
    "purge",
    "recall",
    "teach",
    "tune",
]


def apply_operation(bank, directory, operation, text):
    latest_id = max((memory.id for memory in bank.browse()), default=0)
    {
        "remember": lambda: bank.remember(text, speaker="Zoë", ref="r1"),
        "observe": lambda: bank.observe(text, conversation="c"),
        "reply": lambda: bank.observe(text, role="assistant", conversation="c"),
        "document": lambda: bank.ingest(write_file(directory / f"{latest_id}.md", "Note: " + text.replace("\0", ""))),
        "supersede": lambda: bank.supersede(latest_id, text),
        "release": lambda: bank.release(latest_id),
        "pin": lambda: bank.pin(latest_id),
        "purge": lambda: bank.purge(latest_id),
        "recall": lambda: bank.recall(text),
        "teach": lambda: bank.feedback(text, helpful=[latest_id] if latest_id else []),
        "tune": lambda: bank.configure(budget="9MB", profile="conservative", parameters={"grace": len(text)}),
    }[operation]()


def get_bank_state(bank):
    """Return all state of `bank` that is observable through the public API."""
    memories, stats = list(bank.browse()), bank.stats()
    backup_fields = dict.fromkeys(("backups", "backup_bytes", "backup_folder"))
    return {
        "memories": memories,
        "explanations": [bank.explain(memory.id) for memory in memories],
        "lessons": bank.lessons(),
        "transcript": bank.transcript("c"),
        "ranking": {hit.memory.id: round(hit.score, 3) for hit in bank.search("Where do I live?")},
        "stats": replace(stats, usage=stats.usage.budget, bytes_by_kind=None, **backup_fields),
    }


def export_to_string(bank, format="jsonl"):
    output = io.StringIO()
    bank.export(output, format)
    return output.getvalue()


@pytest.fixture
def other_bank(tmp_path, clock):
    with MemoryBank.open(tmp_path / "other", clock=clock) as opened_bank:
        yield opened_bank


@settings(max_examples=10)
@given(st.lists(st.tuples(st.sampled_from(OPERATIONS), TEXTS), min_size=3, max_size=7))
@example([(operation, f"My locker is number {n}.") for n, operation in enumerate(OPERATIONS)])
def test_export_round_trips(history):
    clock = Clock()
    with tempfile.TemporaryDirectory() as name, MemoryBank.open(Path(name, "first"), clock=clock) as source_bank:
        for operation, text in history:
            clock.advance(days=2)
            apply_operation(source_bank, Path(name), operation, text)
        with MemoryBank.open(Path(name, "second"), clock=clock) as target_bank:
            assert target_bank.ingest(write_file(Path(name, "all.jsonl"), export_to_string(source_bank))).skipped == []
            assert get_bank_state(target_bank) == get_bank_state(source_bank)


def test_export_merges_into_nonempty_store_and_can_be_undone(bank, other_bank, tmp_path):
    [old_memory] = bank.remember("I live in Leeds.")
    bank.supersede(old_memory.id, "I live in Porto.")
    other_bank.remember("I keep bees.")
    other_bank.ingest(write_file(tmp_path / "all.jsonl", export_to_string(bank)))
    [porto_memory] = other_bank.browse("Porto")
    assert [other_bank.explain(id_).memory.text for id_ in porto_memory.replaces] == ["I live in Leeds."]
    other_bank.undo_import()
    assert list_memory_texts(other_bank) == ["I keep bees."]
    assert find_files_containing(other_bank.path, "Porto") == []


def test_reimporting_export_adds_nothing(bank, other_bank, tmp_path):
    [memory] = bank.observe("I keep bees.", conversation="c")
    bank.feedback("Any pets?", helpful=[memory.id])
    path = write_file(tmp_path / "all.jsonl", export_to_string(bank))
    other_bank.ingest(path)
    for store in (bank, other_bank):
        state_before = get_bank_state(store)
        assert store.ingest(write_file(path, path.read_bytes()), io.BytesIO(path.read_bytes())).added == 0
        assert get_bank_state(store) == state_before


def test_newer_export_with_same_name_adds_new_memories(bank, other_bank, tmp_path):
    for text in ("I keep bees.", "I play chess."):
        bank.remember(text)
        assert other_bank.ingest(write_file(tmp_path / "all.jsonl", export_to_string(bank))).added == 1
        other_bank.remember(text.replace("I ", "We "))
    assert [memory.text for memory in other_bank.undo_import().memories] == ["I play chess."]
    other_bank.undo_import()
    assert list_memory_texts(other_bank) == ["We keep bees.", "We play chess."]


def test_older_export_does_not_restore_purged_text(bank, other_bank, tmp_path):
    bank.observe("I'm interviewing at Norvik.", conversation="c")
    bank.observe("Good luck at Norvik, you will do well.", role="assistant", conversation="c")
    bank.remember("I keep bees.")
    old_export = write_file(tmp_path / "old.jsonl", export_to_string(bank))
    bank.purge("Norvik")
    other_bank.ingest(write_file(tmp_path / "new.jsonl", export_to_string(bank)))
    for store in (bank, other_bank):
        assert store.ingest(old_export).withheld
        assert find_files_containing(store.path, "Norvik") == []


def test_dry_run_of_export_import_writes_nothing(bank, other_bank, tmp_path):
    bank.remember("I keep bees.")
    other_bank.search("bees")  # The first use of the embedder writes its identity to the store.
    contents_before, path = (
        read_directory_files(other_bank.path),
        write_file(tmp_path / "all.jsonl", export_to_string(bank)),
    )
    assert other_bank.ingest(path, dry_run=True).added == 1
    assert read_directory_files(other_bank.path) == contents_before
    other_bank.ingest(path)
    assert get_bank_state(other_bank) == get_bank_state(bank)


def test_interrupted_export_import_resumes(bank, other_bank, tmp_path):
    bank.configure(budget="1MB")
    bank.remember(" ".join(generate_notes(0, 80)))
    path = write_file(tmp_path / "all.jsonl", export_to_string(bank))

    def interrupt_after_first_write(*_):
        if list_memory_texts(other_bank):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        other_bank.ingest(path, progress=interrupt_after_first_write)
    assert 0 < other_bank.ingest(path).added < 80
    assert list(other_bank.browse()) == list(bank.browse())


def test_truncated_export_is_reported_and_full_export_completes_import(bank, other_bank, tmp_path):
    bank.remember("I keep bees. My car is red.")
    full_export = export_to_string(bank)
    for truncated_export in (full_export[: full_export.index("My car")], "".join(full_export.splitlines(True)[:2])):
        [skip] = other_bank.ingest(write_file(tmp_path / "all.jsonl", truncated_export)).skipped
        assert "cut short" in skip.why
        assert list_memory_texts(other_bank) == ["I keep bees."]
    other_bank.ingest(write_file(tmp_path / "all.jsonl", full_export))
    assert list_memory_texts(other_bank) == list_memory_texts(bank)


def test_export_from_other_embedder_is_reembedded(bank, other_bank, tmp_path):
    bank.remember("I keep bees. My car is red.")
    header, first_record, second_record, *remaining_records = map(json.loads, export_to_string(bank).splitlines())
    first_record["vector"], second_record["vector"] = second_record["vector"], first_record["vector"]
    other_bank.ingest(
        write_file(
            tmp_path / "all.jsonl",
            to_jsonl(header | {"embedder": "another"}, first_record, second_record, *remaining_records),
        )
    )
    assert other_bank.search("honey", 1)[0].memory.text == "I keep bees."


def test_export_with_invalid_field_is_rejected(bank, other_bank, tmp_path):
    bank.remember("I keep bees.")
    header, memory, *remaining_records = map(json.loads, export_to_string(bank).splitlines())
    edits = [{"text": None}, {"kind": "dream"}, {"at": 1e15}, {"trace": [1]}, {"id": 99}, {"colour": 1}]
    edits += [{"trace": [1, 1, 0.3, 0, 0, 0, 0, False]}, {"about": [0, 0]}, {"marks": []}]
    for n, edit in enumerate(edits):
        with pytest.raises(InputError, match="changed or damaged"):
            other_bank.ingest(write_file(tmp_path / f"{n}.jsonl", to_jsonl(header, memory | edit, *remaining_records)))
    assert other_bank.search("bees") == []


def test_export_from_newer_release_is_rejected(bank):
    with pytest.raises(InputError, match="Upgrade edge-arm"):
        bank.ingest(io.BytesIO(to_jsonl({"edge_arm_export": 4}).encode()))


def test_markdown_export_renders_text_verbatim(bank, clock):
    statements = ["My sign reads <b>*hi*</b> &amp; [x](y) `z`", "# is my favourite key", "- 5 degrees suits me"]
    for text in statements:
        bank.remember(text, pin=True)
        clock.advance(days=20)
    page = LexborHTMLParser(MarkdownIt().render(export_to_string(bank, "markdown")))
    assert [node.text() for node in page.css("h2")] == ["March 2025", "April 2025"]
    assert [node.text().rpartition(" (")[0] for node in page.css("li")] == statements
    assert page.css_first("em").text() == "(2025-03-03, fact, pinned)"


def test_undo_import_of_export_keeps_locally_repeated_memory(bank, clock, tmp_path):
    with MemoryBank.open(tmp_path / "other", clock=clock) as source_bank, (tmp_path / "all.jsonl").open("w") as output:
        for text in ("I am allergic to penicillin.", "I keep bees.", "I keep bees."):
            source_bank.remember(text)
        source_bank.export(output)
    bank.ingest(tmp_path / "all.jsonl")
    clock.advance(days=1)
    bank.remember("I am allergic to penicillin.", pin=True)
    bank.undo_import()
    assert [memory.text for memory in bank.browse()] == ["I am allergic to penicillin."]
