"""Tombstones withhold purged text, and only that text, on reimport. These tests use only the public API.

tombstones-1.zip is a store written by the first release after importing `FORMAT_1_FILES`, and "My PIN is 4821." from
standard input, and purging one line of each. Never regenerate the archive.
"""

import io
import os
import re
import shutil
import time
from pathlib import Path

import pytest

from benchmarks.erasures.scan import find_files_with_value
from edge_arm import InputError, MemoryBank
from tests.importers.samples import to_jsonl, write_file
from tests.storage.file_inspection import list_memory_texts

WEIGHT_ROWS = ["2025-01-06,81.4", "2025-01-13,83.9", "2025-01-20,80.7"]
LATER_ROWS = ["2025-01-27,80.2", "2025-02-03,79.6"]
ATTIC_TEXT, ALARM_TEXT, CELLAR_TEXT = (
    "The attic is insulated.",
    "The alarm code is QX7-4492-KD.",
    "The cellar floods in March.",
)
ALARM_CODE, SHED_TEXT = "QX7-4492-KD", "The ladder is behind the shed."


def format_csv(*rows):
    return "".join(f"{row}\n" for row in ("date,kg", *rows))


def list_stored_weights(bank, **filters):
    return sorted(re.findall(r"\b\d\d\.\d\b", " ".join(list_memory_texts(bank, **filters))))


def extract_weights(*rows):
    return sorted(row.partition(",")[2] for row in rows)


def purge_row(bank, row):
    [memory] = [memory for memory in bank.browse() if extract_weights(row)[0] in memory.text]
    assert bank.purge(memory.id).verified


def get_stored_text(bank):
    return " ".join(" ".join(list_memory_texts(bank)).split())


@pytest.fixture
def note_path(bank, tmp_path):
    """A note in a watched directory, whose middle sentence has been purged."""
    path = write_file(tmp_path / "notes" / "house.md", f"{ATTIC_TEXT} {ALARM_TEXT} {CELLAR_TEXT}\n")
    bank.ingest(path.parent)
    assert bank.purge(ALARM_CODE).verified
    return path


# A tombstone withholds exactly one line


@pytest.mark.parametrize(("purged_index", "newest_first"), [(1, False), (2, False), (2, True)])
def test_sync_imports_new_rows_adjacent_to_purged_row(bank, tmp_path, purged_index, newest_first):
    order = -1 if newest_first else 1
    bank.ingest(path := write_file(tmp_path / "weight.csv", format_csv(*WEIGHT_ROWS[::order])))
    purge_row(bank, WEIGHT_ROWS[purged_index])
    for rows in (WEIGHT_ROWS + LATER_ROWS[:1], WEIGHT_ROWS + LATER_ROWS):
        write_file(path, format_csv(*rows[::order]))
        report = bank.sync()
        assert list_stored_weights(bank) == extract_weights(*(row for row in rows if row != WEIGHT_ROWS[purged_index]))
        assert report.withheld == 1


def test_file_with_same_name_and_shape_is_fully_imported(bank, tmp_path):
    bank.ingest(write_file(tmp_path / "mine" / "weight.csv", format_csv(*WEIGHT_ROWS)))
    purge_row(bank, WEIGHT_ROWS[1])
    rows = ["2024-05-06,61.1", "2024-05-13,62.2", "2024-05-20,63.3"]
    report = bank.ingest(other_path := write_file(tmp_path / "hers" / "weight.csv", format_csv(*rows)))
    assert (list_stored_weights(bank, source=other_path), report.withheld) == (extract_weights(*rows), 0)


def test_tombstone_from_stdin_withholds_no_other_line(bank, cli_runner):
    cli_runner("import", "-", stdin_bytes=b"My PIN is 4821.\n")
    cli_runner("forget", "--text", "4821", "--yes")
    cli_runner("import", "-", stdin_bytes=b"My cat is Miso.\n")
    assert list_memory_texts(bank) == ["My cat is Miso."]


def test_new_sentence_with_same_shape_is_imported(bank, home_directory, note_path):
    same_shape_text = "The spare tyre is underinflat."
    assert list(map(len, same_shape_text.split())) == list(map(len, ALARM_TEXT.split()))
    write_file(note_path, f"{ATTIC_TEXT} {ALARM_TEXT} {CELLAR_TEXT}\n\n{same_shape_text}\n")
    assert bank.sync().withheld == 1
    assert (same_shape_text in get_stored_text(bank), find_files_with_value(home_directory, ALARM_CODE)) == (True, [])


def test_new_message_with_same_shape_is_imported(bank, home_directory, tmp_path):
    lines = ["I keep bees.", "My PIN is 4821.", "I play chess."]
    bank.ingest(path := write_file(tmp_path / "chat.jsonl", to_jsonl(*lines)))
    assert bank.purge("4821").verified
    write_file(path, to_jsonl(*lines, "My cat is Miso."))
    bank.sync()
    assert (list_memory_texts(bank), find_files_with_value(home_directory, "4821")) == (
        ["I keep bees.", "I play chess.", "My cat is Miso."],
        [],
    )


# Reformatted files

REFORMATTED_NOTES = {
    "bulleted": f"- {ATTIC_TEXT}\n- {ALARM_TEXT}\n- {CELLAR_TEXT}\n",
    "numbered": f"# House\n\n1. {ATTIC_TEXT}\n2. {ALARM_TEXT}\n3. {CELLAR_TEXT}\n",
    "wrapped again": f"{ATTIC_TEXT} The alarm\ncode is\n{ALARM_CODE}. The cellar\nfloods in March.\n",
    "in bold": f"{ATTIC_TEXT} **{ALARM_TEXT}** {CELLAR_TEXT}\n",
    "partly in bold": f"{ATTIC_TEXT} The alarm code is **{ALARM_CODE}**. {CELLAR_TEXT}\n",
    "quoted, with other line ends": f"> {ATTIC_TEXT}\r\n>\r\n> {ALARM_TEXT}\r\n>\r\n> {CELLAR_TEXT}\r\n",
    "with a new neighbour": f"{ATTIC_TEXT} The porch light is on a timer. {ALARM_TEXT} {CELLAR_TEXT}\n",
}


@pytest.mark.parametrize("variant", REFORMATTED_NOTES)
def test_purged_sentence_is_withheld_from_reformatted_note(bank, home_directory, note_path, variant):
    write_file(note_path, f"{REFORMATTED_NOTES[variant]}\n{SHED_TEXT}\n")
    report = bank.sync()
    assert (find_files_with_value(home_directory, ALARM_CODE), report.withheld) == ([], 1)
    assert [get_stored_text(bank).count(text) for text in (ATTIC_TEXT, CELLAR_TEXT, SHED_TEXT)] == [1, 1, 1]
    assert ("porch light" in get_stored_text(bank)) == ("porch light" in REFORMATTED_NOTES[variant])


def test_purged_sentence_is_withheld_across_successive_reformats(bank, home_directory, note_path):
    for variant, text in REFORMATTED_NOTES.items():
        write_file(note_path, text)
        bank.sync()
        assert (
            find_files_with_value(home_directory, ALARM_CODE),
            ATTIC_TEXT in get_stored_text(bank),
            CELLAR_TEXT in get_stored_text(bank),
        ) == ([], True, True), variant


@pytest.fixture
def set_time_zone():
    with pytest.MonkeyPatch.context() as patch:

        def set_zone(zone):
            patch.setenv("TZ", zone)
            time.tzset()

        yield set_zone
    time.tzset()


@pytest.mark.parametrize("name", ["WhatsApp Chat with Bob.txt", "later/WhatsApp Chat with Bob.txt"])
def test_reimport_in_other_time_zone_deduplicates_and_withholds_purged_message(
    bank, home_directory, tmp_path, set_time_zone, name
):
    message_texts = ["I keep bees on the roof.", ALARM_TEXT, "I play chess on Fridays.", "My sister lives in Ghent."]
    lines = [f"13/03/2024, 18:3{n} - {('Ana', 'Bob')[n % 2]}: {text}\n" for n, text in enumerate(message_texts)]
    set_time_zone("GMT0")
    bank.ingest(write_file(tmp_path / "WhatsApp Chat with Bob.txt", "".join(lines[:3])))
    assert bank.purge(ALARM_CODE).verified
    set_time_zone("JST-9")
    bank.ingest(write_file(tmp_path / name, "".join(lines)))
    assert find_files_with_value(home_directory, ALARM_CODE) == []
    messages = [message.text for conversation in bank.conversations() for message in bank.transcript(conversation.id)]
    assert sorted(messages) == sorted(list_memory_texts(bank)) == sorted(set(message_texts) - {ALARM_TEXT})


# Listing and lifting tombstones


def test_sync_imports_line_after_tombstone_is_lifted(bank, tmp_path, clock, note_path):
    bank.ingest(write_file(tmp_path / "weight.csv", format_csv(*WEIGHT_ROWS)))
    purge_row(bank, WEIGHT_ROWS[1])
    tombstones_by_file = {Path(tombstone.source).name: tombstone for tombstone in bank.tombstones()}
    assert (len(bank.tombstones()), set(tombstones_by_file)) == (2, {"house.md", "weight.csv"})
    assert tombstones_by_file["house.md"].at == clock.now
    assert not re.search(
        r"alarm|QX7|83\.9", repr([(tombstone.source, tombstone.what) for tombstone in tombstones_by_file.values()])
    )

    bank.lift(tombstones_by_file["house.md"].id)
    bank.sync()
    assert bank.tombstones() == [tombstones_by_file["weight.csv"]]
    assert [get_stored_text(bank).count(text) for text in (ATTIC_TEXT, ALARM_TEXT, CELLAR_TEXT)] == [1, 1, 1]
    assert list_stored_weights(bank) == extract_weights(WEIGHT_ROWS[0], WEIGHT_ROWS[2])


def test_message_is_imported_once_after_tombstone_is_lifted(bank, tmp_path):
    message_texts = ["I keep bees.", ALARM_TEXT, "I play chess."]
    rows = ({"text": text, "at": f"2024-03-12T10:0{n}:00Z"} for n, text in enumerate(message_texts))
    bank.ingest(write_file(tmp_path / "chat.jsonl", to_jsonl(*rows)))
    bank.purge(ALARM_CODE)
    bank.lift(*(tombstone.id for tombstone in bank.tombstones()))
    bank.sync()
    assert sorted(list_memory_texts(bank)) == sorted(message_texts)


def test_tombstones_command_lists_and_lifts(bank, cli_runner, note_path):
    [tombstone] = cli_runner.json("tombstones")
    output = cli_runner("tombstones")
    assert ("house.md" in output, str(tombstone["id"]) in output, ALARM_CODE in output) == (True, True, False)
    cli_runner("tombstones", "--lift", tombstone["id"])
    cli_runner("sync")
    assert (ALARM_TEXT in get_stored_text(bank), cli_runner.json("tombstones")) == (True, [])


def test_lift_rejects_unknown_tombstone_id(bank, note_path):
    [tombstone] = bank.tombstones()
    with pytest.raises(InputError):
        bank.lift(tombstone.id + 1)
    assert bank.tombstones() == [tombstone]


def test_data_left_by_purge_is_independent_of_secret(tmp_path, clock):
    """A token left by two purges of one PIN, but not by the purge of another PIN, would allow a brute-force search."""

    def collect_remaining_tokens(pin, store_name):
        line, export_buffer = f"My PIN is {pin}.", io.StringIO()
        write_file(tmp_path / "notes" / "house.md", f"{ATTIC_TEXT} {line} {CELLAR_TEXT}\n")
        write_file(tmp_path / "notes" / "chat.jsonl", to_jsonl("I keep bees.", line, {"text": line, "at": 1710237600}))
        for path in (tmp_path / "notes").iterdir():
            os.utime(path, (1710237600, 1710237600))
        with MemoryBank.open(tmp_path / store_name, clock=clock) as bank:
            bank.ingest(tmp_path / "notes")
            assert bank.purge(pin).verified
            bank.export(export_buffer)
            assert bank.tombstones()
            return set(re.findall(r"\w+", export_buffer.getvalue() + repr(bank.tombstones())))

    first_tokens, other_pin_tokens, repeat_tokens = (
        collect_remaining_tokens("4821", "first"),
        collect_remaining_tokens("7365", "other"),
        collect_remaining_tokens("4821", "again"),
    )
    assert (first_tokens & repeat_tokens) - other_pin_tokens == set()


# Undone imports and native exports


def test_undone_file_is_excluded_until_imported_explicitly(bank, home_directory, tmp_path, cli_runner):
    notes_directory = write_file(tmp_path / "notes" / "shed.md", SHED_TEXT).parent
    cli_runner("import", notes_directory)
    secret_path = write_file(notes_directory / "pw.txt", "The router password is Zebrafish42.")
    cli_runner("sync")
    assert "Zebrafish42" in get_stored_text(bank)
    cli_runner("undo-import", "--yes")
    cli_runner("sync")
    assert list_memory_texts(bank) == [SHED_TEXT]

    write_file(secret_path, "The router password is Zebrafish42. It is on the label.")
    write_file(notes_directory / "attic.md", ATTIC_TEXT)
    cli_runner("sync")
    cli_runner("import", notes_directory)
    assert (sorted(list_memory_texts(bank)), find_files_with_value(home_directory / "store", "Zebrafish42")) == (
        [ATTIC_TEXT, SHED_TEXT],
        [],
    )

    cli_runner("import", secret_path)
    assert "Zebrafish42" in get_stored_text(bank)
    write_file(secret_path, "The router password is Plumbogglet.")
    cli_runner("sync")
    assert "Plumbogglet" in get_stored_text(bank)


def test_purged_text_is_withheld_when_undone_file_is_reimported(bank, home_directory, note_path):
    bank.undo_import()
    assert list_memory_texts(bank) == []
    bank.ingest(note_path)
    assert (
        ATTIC_TEXT in get_stored_text(bank),
        CELLAR_TEXT in get_stored_text(bank),
        find_files_with_value(home_directory, ALARM_CODE),
    ) == (True, True, [])


@pytest.mark.parametrize("name", ["memories.md", "old/copy.jsonl"])
def test_sync_skips_export_in_watched_directory(bank, home_directory, tmp_path, cli_runner, name):
    notes_directory = write_file(tmp_path / "notes" / "old" / "shed.md", SHED_TEXT).parent.parent
    cli_runner("import", notes_directory)
    cli_runner("remember", "My PIN is 4821.")
    cli_runner("remember", "I keep bees.")
    cli_runner("export", notes_directory / name)
    cli_runner("forget", "my PIN", "--yes")
    write_file(notes_directory / "attic.md", ATTIC_TEXT)
    cli_runner("sync")
    assert (sorted(list_memory_texts(bank)), find_files_with_value(home_directory, "4821")) == (
        ["I keep bees.", ATTIC_TEXT, SHED_TEXT],
        [],
    )
    assert sorted(Path(source.path).name for source in bank.sources()) == ["attic.md", "shed.md"]


# Format 1 tombstones

FORMAT_1_FILES = {
    "weight.csv": format_csv(*WEIGHT_ROWS),
    "house.md": f"{ATTIC_TEXT} {ALARM_TEXT} {CELLAR_TEXT}\n",
    "chat.jsonl": to_jsonl(
        {"text": "I keep bees.", "at": "2024-03-12T10:00:00Z"},
        {"text": "I'm interviewing at Norvik.", "at": "2024-03-12T10:01:00Z"},
    ),
}


@pytest.fixture
def format_1_bank(home_directory, clock):
    shutil.unpack_archive(Path(__file__).with_name("tombstones-1.zip"), home_directory / "store")
    clock.advance(days=1)
    with MemoryBank.open(clock=clock) as bank:
        yield bank


def test_format_1_tombstone_withholds_purged_text(format_1_bank, home_directory, tmp_path):
    report = format_1_bank.ingest(
        *(write_file(tmp_path / "moved" / name, text) for name, text in FORMAT_1_FILES.items())
    )
    assert (
        report.files,
        find_files_with_value(home_directory, ALARM_CODE),
        find_files_with_value(home_directory, "Norvik"),
    ) == (3, [], [])
    assert set(list_stored_weights(format_1_bank)) == set(extract_weights(WEIGHT_ROWS[0], WEIGHT_ROWS[2]))
    assert [
        text for text in (ATTIC_TEXT, CELLAR_TEXT, "I keep bees.") if text not in get_stored_text(format_1_bank)
    ] == []


@pytest.mark.parametrize("import_unchanged_first", [False, True])
def test_format_1_tombstone_allows_new_rows(format_1_bank, tmp_path, import_unchanged_first):
    path = tmp_path / "moved" / "weight.csv"
    if import_unchanged_first:
        format_1_bank.ingest(write_file(path, FORMAT_1_FILES["weight.csv"]))
    format_1_bank.ingest(write_file(path, format_csv(*WEIGHT_ROWS, *LATER_ROWS)))
    assert set(list_stored_weights(format_1_bank)) == set(extract_weights(WEIGHT_ROWS[0], WEIGHT_ROWS[2], *LATER_ROWS))


def test_format_1_tombstone_allows_other_files_and_stdin(format_1_bank, tmp_path):
    rows = ["2024-05-06,61.1", "2024-05-13,62.2", "2024-05-20,63.3", "2024-05-27,64.4"]
    format_1_bank.ingest(other_path := write_file(tmp_path / "hers" / "weight.csv", format_csv(*rows)))
    format_1_bank.ingest(io.BytesIO(b"My cat is Miso.\n"))
    assert (
        list_stored_weights(format_1_bank, source=other_path),
        "My cat is Miso." in list_memory_texts(format_1_bank),
    ) == (extract_weights(*rows), True)


def test_format_1_tombstone_can_be_listed_and_lifted(format_1_bank, tmp_path):
    format_1_bank.lift(*(tombstone.id for tombstone in format_1_bank.tombstones()))
    report = format_1_bank.ingest(
        *(write_file(tmp_path / "moved" / name, text) for name, text in FORMAT_1_FILES.items())
    )
    assert (report.withheld, format_1_bank.tombstones()) == (0, [])
    assert [text for text in (ALARM_TEXT, "83.9", "Norvik") if text not in get_stored_text(format_1_bank)] == []
