"""Imports of a notes directory: file names, tables, images and synchronization of edits."""

import io
import os

import pytest
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, TextStringObject

from edge_arm import InputError
from edge_arm.importers.formats import documents

NOTES = {
    "2025-02-14.md": "Sowed the leeks and oiled the gate.",
    "2025-02-20 Boat trip.md": "Saw seals off the point.",
    "Ines Varga.md": "Birthday: 7 November\nLikes: chess\n",
    "Piet Olsen.md": "Birthday: 2 April\nLikes: sailing\n",
    "club.md": "# Club\n\n| Member | Peg |\n|---|--:|\n| Abi Rao | 14 |\n| Ugo Rao | 15 |\n\nDues are paid in May.",
}


@pytest.fixture
def notes_directory(bank, tmp_path):
    (directory := tmp_path / "vault").mkdir()
    for name, text in NOTES.items():
        (directory / name).write_text(text)
    bank.ingest(directory)
    return directory


def list_matching_texts(bank, query=None):
    return [memory.text for memory in bank.browse(query)]


def test_note_file_name_sets_title_and_date(bank, chat, notes_directory):
    assert "leeks" in chat("What did I do on 14 February 2025?").reply
    reply = chat(1, "When is Ines's birthday?").reply
    assert "7 November" in reply and "April" not in reply
    assert bank.purge("Ines Varga").verified
    bank.sync()
    assert list_matching_texts(bank, "chess") == [] != list_matching_texts(bank, "sailing")
    assert not any(b"Varga" in path.read_bytes() for path in bank.path.iterdir())


def test_table_row_includes_column_names(chat, notes_directory):
    assert "“Member: Ugo Rao; Peg: 15”" in chat("What is Ugo Rao's peg number?").reply


def test_images_and_drawings_are_omitted(bank, notes_directory):
    (notes_directory / "plan.excalidraw.md").write_text(
        "---\nexcalidraw-plugin: parsed\n---\n==⚠ Switch view ⚠==\n## Text Elements\nShed roof\n%%\n## Drawing\n"
        + "```compressed-json\n"
        + "N4KAkARALgngDgUwgLgAQQQDwMYEMA2AlgCYBOuA7hADTgQBuCpAzoQPYB2KqATLZMzYBXU\n\n" * 200
        + "```\n%%"
    )
    (notes_directory / "roof.md").write_text(
        f"The felt is green. ![felt](data:image/png;base64,{'iVBORw0K' * 700_000})"
    )
    assert bank.sync().added == 2 and list_matching_texts(bank, "felt") == ["The felt is green. ![felt]()"]


def test_renamed_note_is_stored_once_under_new_name(bank, notes_directory):
    (pinned_memory,) = bank.pin(next(bank.browse("leeks")).id)
    (notes_directory / "2025-02-14.md").rename(notes_directory / "2025-02-15.md")
    report = bank.sync()
    (memory,) = bank.browse("leeks")
    assert (report.added, report.skipped, memory.id, memory.status) == (0, [], pinned_memory.id, "active")
    assert memory.ref.endswith("2025-02-15.md") and memory.at.day == 15


def test_edited_note_is_reimported_before_query(bank, chat, notes_directory):
    (notes_directory / "club.md").write_text(NOTES["club.md"].replace("15", "71"))
    os.utime(notes_directory / "club.md", (1, 1))
    assert chat("What is Ugo Rao's peg number?").value == "71"


def test_exclude_patterns_persist_across_syncs(bank, cli_runner, tmp_path):
    for name in ("a/keep.md", "a/private/diary.md", "a/x.TMP.md", "a/old.odt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"The note called {name}.")
    report = cli_runner.json("import", "a", "--exclude", "private/", "--exclude", "*.tmp.md", "--exclude", "*.odt")
    assert (report["files"], report["excluded"], report["skipped"]) == (1, 3, [])
    (tmp_path / "a/private/more.md").write_text("More of it.")
    assert bank.sync().added == bank.ingest(tmp_path / "a").added == 0
    assert bank.ingest(tmp_path / "a", exclude=["*.tmp.md"]).added == 2


def test_pdf_form_values_are_imported(bank):
    writer = PdfWriter()
    writer.add_blank_page(100, 100)
    fields = [
        DictionaryObject(
            {
                NameObject(key): value
                for key, value in (
                    ("/T", TextStringObject(name)),
                    ("/FT", NameObject("/Tx")),
                    ("/V", TextStringObject(value)),
                )
            }
        )
        for name, value in (("Policy number", "KX-2210"), ("Unused", ""))
    ]
    writer.root_object[NameObject("/AcroForm")] = DictionaryObject(
        {NameObject("/Fields"): ArrayObject(map(writer._add_object, fields))}
    )
    writer.write(buffer := io.BytesIO())
    bank.ingest(io.BytesIO(buffer.getvalue()))
    assert list_matching_texts(bank) == ["Policy number: KX-2210"]


def test_html_exceeding_tag_limit_is_rejected(bank):
    with pytest.raises(InputError, match="tags, the limit"):
        bank.ingest(io.BytesIO(b"<html><table>" + b"<td>1" * documents.MAX_HTML_TAGS))
