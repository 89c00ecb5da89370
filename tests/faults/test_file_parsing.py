"""Imports of files that are prone to parsing errors into a real store."""

import pytest

from edge_arm import InputError
from tests.importers.samples import (
    build_chatgpt_chat,
    build_claude_chat,
    build_docx_package,
    build_docx_paragraph,
    build_docx_run,
    build_docx_table,
    build_open_webui_chat,
    build_zip,
    write_file,
)


def get_stored_text(bank, **filters):
    return "\n".join(memory.text for memory in bank.browse(**filters))


def list_transcript_texts(bank, conversation):
    return [message.text for message in bank.transcript(conversation)]


def get_skip_reasons(report, directory):
    return {skip.where.removeprefix(f"{directory}/"): skip.why for skip in report.skipped}


def test_docx_import_includes_all_visible_text(bank, tmp_path):
    content_control = f"<w:sdt><w:sdtContent>{build_docx_run('AB-12345')}</w:sdtContent></w:sdt>"
    body = build_docx_paragraph(
        build_docx_run("Ana is "),
        f"<w:ins>{build_docx_run('not ')}</w:ins>",
        build_docx_run("allergic to nuts. Policy number: "),
        content_control,
    )
    body += build_docx_table([build_docx_table([build_docx_paragraph(build_docx_run("The broker is Oskar."))])])
    bank.ingest(write_file(tmp_path / "policy.docx", build_docx_package(body)))
    assert get_stored_text(bank) == "Ana is not allergic to nuts. Policy number: AB-12345\n\nThe broker is Oskar."


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.html", '<meta charset="windows-1250"><p>Klucz leży w Łodzi.</p>'.encode("cp1250"), "Klucz leży w Łodzi."),
        ("a.txt", "Мама живёт в Киеве.".encode("cp1251"), "Мама живёт в Киеве."),
        ("a.txt", "我的猫叫豆豆。".encode("gbk"), "我的猫叫豆豆。"),
        ("a.txt", b"The key\0 is in the boot.", "The key is in the boot."),
    ],
    ids=["declared", "cp1251", "gbk", "nul"],
)
def test_non_utf8_text_is_decoded_correctly(bank, tmp_path, name, content, text):
    bank.ingest(write_file(tmp_path / name, content))
    assert get_stored_text(bank) == text


def test_utf8_file_with_invalid_byte_is_rejected(bank, tmp_path):
    content = "Zoë lives in Málaga and pays 5 € for a café.\n\nМама живёт в Киеве.\n\n".encode() + b"Don\x92t forget.\n"
    with pytest.raises(InputError, match="encoding"):
        bank.ingest(write_file(tmp_path / "a.txt", content))


def test_csv_without_header_keeps_every_row(bank, tmp_path):
    bank.ingest(
        write_file(tmp_path / "a.csv", "Ana,0471 22 33 44,Ghent\nBob,0113 496 0000,Leeds\nCara,22 123 4567,Porto\n")
    )
    expected_rows = ["Ana; 0471 22 33 44; Ghent", "Bob; 0113 496 0000; Leeds", "Cara; 22 123 4567; Porto"]
    assert sorted(get_stored_text(bank).splitlines()) == expected_rows


@pytest.mark.parametrize(
    "timestamps",
    [
        ("2025/4/27 上午9:15", "2025/4/27 中午12:15", "2025/4/27 晚上9:15"),
        ("27/4/2025, 9:15 a. m.", "27/4/2025, 12:15 p. m.", "27/4/2025, 9:15 p. m."),
        ("27.04.25, 9:15 vorm.", "27.04.25, 12:15 mittags", "27.04.25, 9:15 abends"),
        ("2025-04-27, 9 h 15", "2025-04-27, 12 h 15", "2025-04-27, 21 h 15"),
        ("٢٧/٤/٢٠٢٥، ٩:١٥ ص", "٢٧/٤/٢٠٢٥، ١٢:١٥ م", "٢٧/٤/٢٠٢٥، ٩:١٥ م"),
    ],
    ids=["zh", "es", "de", "fr", "ar"],
)
def test_localized_whatsapp_export_is_parsed(bank, tmp_path, timestamps):
    lines = ["Rui: PTT-20250427-WA0003.opus (archivo adjunto)", "Lia: I am allergic to nuts.", "Rui: My van is red."]
    export_text = "".join(f"{timestamp} - {line}\n" for timestamp, line in zip(timestamps, lines, strict=True))
    bank.ingest(write_file(tmp_path / "WhatsApp Chat.txt", export_text))
    messages = [(message.speaker, message.at.hour, message.text) for message in bank.transcript("WhatsApp Chat")]
    assert messages == [("Lia", 12, "I am allergic to nuts."), ("Rui", 21, "My van is red.")]


def test_dated_line_inside_whatsapp_message_is_kept(bank, tmp_path):
    list_message = "Here is my list\n14/03/2024 10:00 - dentist in Ghent\nand bring the forms"
    replies = "".join(f"15/03/2024, 09:0{minute} - Ana: I own {minute} kayaks.\n" for minute in range(2, 7))
    bank.ingest(write_file(tmp_path / "chat.txt", f"13/03/2024, 18:30 - Bob: {list_message}\n{replies}"))
    assert list_transcript_texts(bank, "chat")[0] == list_message


def test_unparseable_whatsapp_export_raises_input_error(bank, tmp_path):
    with pytest.raises(InputError, match="WhatsApp export, but its dates and times are not understood"):
        bank.ingest(write_file(tmp_path / "WhatsApp Chat with Ana.txt", "Wednesday at six | Ana | Hello\n"))


def test_attachment_is_imported_as_document(bank, tmp_path):
    chat = build_claude_chat("a", "Can you check this?")
    chat["chat_messages"][0]["attachments"] = [{"file_name": "paste.txt", "extracted_content": "I owe 1,450 euros."}]
    bank.ingest(write_file(tmp_path / "conversations.json", [chat]))
    assert get_stored_text(bank, kind="passage") == "I owe 1,450 euros."
    assert list_transcript_texts(bank, "a") == ["Can you check this?"]


@pytest.mark.parametrize("manifest_name", ["", "manifest-1.json"])
def test_claude_manifest_imports_listed_archives(bank, tmp_path, manifest_name):
    directory = tmp_path / "export"
    archives = [f"{category}-000.zip" for category in ("light_metadata", "conversations", "memories", "projects")]
    write_file(directory / "manifest-1.json", {"data_files": [{"filename": name} for name in archives]})
    write_file(directory / archives[0], build_zip({"users.json": [{"full_name": "Ana"}]}))
    write_file(directory / archives[1], build_zip({"conversations.json": [build_claude_chat("a", "I keep bees.")]}))
    write_file(directory / archives[2], build_zip({"memories/1.json": {"conversations_memory": "Ana is a pilot."}}))
    report = bank.ingest(directory / manifest_name)
    assert (list_transcript_texts(bank, "a"), get_stored_text(bank, kind="passage")) == (
        ["I keep bees."],
        "Ana is a pilot.",
    )
    [(location, reason)] = get_skip_reasons(report, directory).items()
    assert (location, "Download it" in reason) == ("projects-000.zip", True)


def test_chatgpt_profile_is_imported_once_as_user_message(bank, tmp_path):
    chats = [build_chatgpt_chat(name, "", "Hello.") for name in "abc"]
    for chat in chats:
        profile = "The user provided the following.\nUser profile:\n```I live in Porto.```"
        message = chat["mapping"][f"{chat['conversation_id']}0"]["message"]
        message["content"] = {"content_type": "user_editable_context", "user_profile": profile}
    shards = {"conversations-000.json": chats[:2], "conversations-001.json": chats[2:]}
    bank.ingest(write_file(tmp_path / "export.zip", build_zip(shards)))
    assert list_transcript_texts(bank, "ChatGPT about me") == ["I live in Porto."]
    assert [memory.kind != "passage" for memory in bank.browse("Porto")] == [True]


def test_replies_are_stored_without_markup(bank, tmp_path):
    marked_up_reply = 'Ask \ue200entity\ue202["people","Hilde Maren",0]\ue201. \ue200cite\ue202turn0search2\ue201'
    reasoning_reply = (
        '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> Hm.\n</details>\nAsk Hilde Maren.'
    )
    structured_chat = build_open_webui_chat("c", "Who?", "")
    structured_chat["chat"]["history"]["messages"]["c1"]["output"] = [
        {"type": "reasoning", "content": [{"type": "output_text", "text": "Hm."}]},
        {"type": "message", "content": [{"type": "output_text", "text": "Ask Hilde Maren."}]},
    ]
    bank.ingest(
        write_file(
            tmp_path / "a.json",
            [
                build_chatgpt_chat("a", "Who?", marked_up_reply),
                build_open_webui_chat("b", "Who?", reasoning_reply),
                structured_chat,
            ],
        )
    )
    assert [list_transcript_texts(bank, name) for name in "abc"] == [["Who?", "Ask Hilde Maren."]] * 3


def test_directory_import_reports_unsupported_files(bank, tmp_path):
    directory = tmp_path / "notes"
    for name in ("keys.txt", "will.odt", "Budget.XLSX", "photo.jpg", ".trash/old.doc", "inner/bins.txt"):
        write_file(directory / name, f"This is {name}.")
    write_file(directory / "more.zip", build_zip({"letter.doc": "x", "photo.jpg": "x"}))
    (directory / "linked").symlink_to(write_file(tmp_path / "elsewhere/a.txt", "Far away.").parent)
    (directory / "shortcut").symlink_to(directory / "inner")
    report = bank.ingest(directory)
    remedies = {
        location: reason.rpartition(". ")[2] for location, reason in get_skip_reasons(report, directory).items()
    }
    assert report.files == 2
    assert remedies == {
        "linked": "Import it by its own name",
        "Budget.XLSX": "Save each sheet as .csv",
        "will.odt": "Save it as .docx",
        "more.zip, letter.doc": "Save it as .docx",
    }


def test_unclosed_quote_does_not_merge_csv_rows(bank, tmp_path):
    csv_text = 'Item,Note\nmap,old\ntent,"torn\nskates,blunt\nrope,"long, red"\n'
    report = bank.ingest(write_file(tmp_path / "kit.csv", csv_text))
    assert list(get_skip_reasons(report, tmp_path)) == ["kit.csv, line 3"]
    assert get_stored_text(bank) == "Item: map; Note: old"
