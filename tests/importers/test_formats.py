"""Behaviour common to all formats: format detection, decoding and rejection of invalid files."""

import io
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.importers import formats
from edge_arm.importers.formats import base, chat_json, documents
from edge_arm.importers.formats.base import FileParseError, InputFile
from tests.importers.samples import (
    TEXT_ENCODERS,
    build_chatgpt_chat,
    build_claude_chat,
    build_docx,
    build_open_webui_chat,
    build_pdf,
    build_zip,
    list_item_texts,
    parse_content,
    to_jsonl,
)

SAMPLE_TEXT = "Zoë’s café costs £5."


def format_export(build_chat):
    return json.dumps([build_chat("a", SAMPLE_TEXT)], indent=1, ensure_ascii=False) + "\n"


TEXT_SAMPLES = {
    "note.txt": f"{SAMPLE_TEXT}\n",
    "note.md": f"---\n---\n{SAMPLE_TEXT}\n",
    "page.html": f"<!DOCTYPE html>\n<html><body>\n<p>{SAMPLE_TEXT}</p>\n</body></html>\n",
    "lines.jsonl": to_jsonl(SAMPLE_TEXT),
    "table.csv": f"text,role\n{SAMPLE_TEXT},user\n",
    "table.tsv": f"text\trole\n{SAMPLE_TEXT}\tuser\n",
    "chat.txt": f"13/03/2024, 18:30 - Ana: {SAMPLE_TEXT}\n",
    "chatgpt.json": format_export(build_chatgpt_chat),
    "claude.json": format_export(build_claude_chat),
    "webui.json": format_export(build_open_webui_chat),
}
BINARY_SAMPLES = {"a.pdf": build_pdf("Bins go out on Friday."), "a.docx": build_docx("", "Bins go out on Friday.")}


@pytest.mark.parametrize("encoder_name", TEXT_ENCODERS)
@pytest.mark.parametrize("name", TEXT_SAMPLES)
def test_encoding_and_line_endings_do_not_affect_result(name, encoder_name):
    assert list_item_texts(parse_content(name, TEXT_ENCODERS[encoder_name](TEXT_SAMPLES[name]))) == [SAMPLE_TEXT]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Der Schlüssel liegt unter der Fußmatte."),
        ("cp1252", "Don’t forget: João owes 5 €."),
        ("cp1252", "2024-03-01,gas,£12.50\n2024-03-02,shed,20°C"),
        ("cp1250", "Hasło do sieci jest w książce."),
        ("cp1251", "Ключ лежит под ковриком."),
        ("gbk", "钥匙在蓝色的靴子里。"),
        ("cp932", "鍵は青い箱の中です。"),
        ("utf-16-le", "The key is under the mat."),
        ("utf-8", "\x1b[1mBold\x1b[0m"),
    ],
)
def test_text_encoding_is_detected(encoding, text):
    assert list_item_texts(parse_content("a.txt", text.encode(encoding))) == [text]


@pytest.mark.parametrize(
    ("charset", "encoding", "text"),
    [("ISO-8859-2", "iso8859-2", "ąś"), ("koi8-r", "koi8-r", "да"), ("latin1", "cp1252", "ë’"), ("none", "utf-8", "ë")],
)
def test_html_is_decoded_with_declared_charset(charset, encoding, text):
    page = f'<meta http-equiv="Content-Type" content="text/html; charset={charset}"><p>{text}</p>'
    assert list_item_texts(parse_content("a.html", page.encode(encoding))) == [text]


def test_non_ascii_after_detection_sample_is_decoded_as_utf8_or_rejected(monkeypatch):
    monkeypatch.setattr(base, "_ENCODING_SAMPLE_BYTES", 64)
    text = "Plain words. " * 10 + SAMPLE_TEXT
    assert list_item_texts(parse_content("a.txt", text)) == [text]
    with pytest.raises(FileParseError, match="encoding"):
        parse_content("a.txt", text.encode("cp1252"))


@pytest.mark.parametrize("name", [*TEXT_SAMPLES, *BINARY_SAMPLES])
def test_uppercase_extension_or_archive_does_not_affect_result(name):
    content = (TEXT_SAMPLES | BINARY_SAMPLES)[name]
    assert (
        list_item_texts(parse_content(name.upper(), content))
        == list_item_texts(parse_content("a.zip", build_zip({name: content})))
        == list_item_texts(parse_content(name, content))
    )


@pytest.mark.parametrize("name", [name for name in TEXT_SAMPLES | BINARY_SAMPLES if not name.endswith(("sv", ".md"))])
def test_stream_format_is_detected_from_content(name):
    content = (TEXT_SAMPLES | BINARY_SAMPLES)[name]
    assert list_item_texts(parse_content("", content)) == list_item_texts(parse_content(name, content))


def test_stream_with_long_first_message_is_detected_as_jsonl():
    long_text = "word " * 2000 + "end"
    assert list_item_texts(parse_content("", to_jsonl(long_text, "Next."))) == [long_text, "Next."]


@pytest.mark.parametrize("text", ["{braces} open this note.", "[{not json}] and more", "[2024] was a good year."])
def test_prose_stream_starting_with_bracket_is_detected_as_text(text):
    assert list_item_texts(parse_content("", text)) == [text]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("offset", range(4))
def test_multibyte_character_at_sample_boundary_is_decoded(monkeypatch, encoding, offset):
    monkeypatch.setattr(base, "_ENCODING_SAMPLE_BYTES", 64)
    text = "a" * offset + "😀" * 40
    assert list_item_texts(parse_content("a.txt", text.encode(encoding))) == [text]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("photo.jpg", b"\xff\xd8", "not a format that can be imported"),
        ("photo.txt", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "Save it as UTF-8"),
        ("a.zip", build_zip({"a.txt": "Hello."})[:-30], "damaged or cut short"),
        ("a.docx", b"\xd0\xcf\x11\xe0 an old or locked Word file", "not a Word file"),
        ("a.docx", build_zip({"a.txt": "Hello."}), "not a Word file"),
        ("a.pdf", b"%PDF-1.4 and no more", "damaged"),
        ("a.pdf", build_pdf("Secret.", password="x"), "locked with a password"),
        ("a.pdf", build_pdf(""), "may be a scan"),
        ("a.json", "[" * 200 + "]" * 200, "nested more than 100 deep"),
        ("a.zip", build_zip({"zeros.txt": "0" * 11_000_000}), "200 times its size"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_unparseable_file_is_rejected_with_reason(name, content, reason):
    with pytest.raises(FileParseError, match=reason):
        parse_content(name, content)


@pytest.mark.parametrize(
    ("module", "limit_name", "name", "content", "reason"),
    [
        (base, "MAX_LINE_LENGTH", "a.txt", "x" * 11, "a line of more than 10"),
        (documents, "MAX_HTML_CHARACTERS", "a.html", "<p>Too long.</p>", "limit for a web page"),
        (formats, "MAX_DOCX_BYTES", "a.docx", BINARY_SAMPLES["a.docx"], "it unpacks to"),
        (
            chat_json,
            "MAX_CONVERSATION_CHARACTERS",
            "a.json",
            [build_chatgpt_chat("a", "Hello.")],
            "one conversation in it is over",
        ),
        (formats, "MAX_UNCOMPRESSED_BYTES", "a.zip", build_zip({"a.txt": "x" * 11}), "it unpacks to"),
        (
            formats,
            "MAX_ARCHIVE_MEMBERS",
            "a.zip",
            build_zip({f"{n}.txt": "x" for n in range(11)}),
            "more than 10 files",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_size_limits_are_enforced(monkeypatch, module, limit_name, name, content, reason):
    assert parse_content(name, content)
    monkeypatch.setattr(module, limit_name, 10)
    with pytest.raises(FileParseError, match=reason):
        parse_content(name, content)


def test_archive_nesting_is_limited_to_two_levels():
    inner_archive = build_zip({"note.txt": "Two deep.", "third.zip": build_zip({"note.txt": "Three deep."})})
    assert list_item_texts(parse_content("a.zip", build_zip({"inner.zip": inner_archive}))) == [
        "Two deep.",
        "! inner.zip, third.zip",
    ]


def test_archive_skips_invalid_member_and_ignores_attachments():
    members = {"a.pdf": "no", "b.txt": "Kept.", "c.jpg": b"\xff", "__MACOSX/._b.txt": b"\0", ".obsidian/app.json": {}}
    assert list_item_texts(parse_content("a.zip", build_zip(members))) == ["! a.pdf", "Kept."]


def test_archive_skips_member_with_checksum_error():
    archive = bytearray(build_zip({"a.txt": "Spoilt in transit.", "b.txt": "Kept."}))
    archive[38] ^= 0xFF
    assert list_item_texts(parse_content("a.zip", bytes(archive))) == ["! a.txt", "Kept."]


@pytest.mark.parametrize(
    ("name", "record"),
    [
        ("a.json", json.dumps(build_chatgpt_chat("a", "Hello.")) + ","),
        ("a.jsonl", to_jsonl("Hello.")),
        ("a.txt", "A paragraph.\n\n"),
        ("a.csv", "tent,K7\n"),
    ],
    ids=["json", "jsonl", "txt", "csv"],
)
def test_large_file_is_streamed(name, record):
    buffer = io.BytesIO(("[" * (name == "a.json") + record * (3_000_000 // len(record))).encode())
    stream = formats.parse_file(InputFile(name, buffer))
    assert next(stream).text
    assert buffer.tell() < 300_000


@pytest.mark.parametrize("name", [*TEXT_SAMPLES, *BINARY_SAMPLES])
@given(data=st.data())
def test_corrupted_file_is_parsed_or_raises_parse_error(name, data):
    content = BINARY_SAMPLES.get(name) or TEXT_SAMPLES[name].encode()
    start = data.draw(st.integers(0, len(content)))
    corrupted_content = (
        content[:start] + data.draw(st.binary(max_size=3)) + content[start + data.draw(st.integers(0, 3)) :]
    )
    with suppress(FileParseError):
        assert all(isinstance(text, str) for text in list_item_texts(parse_content(name, corrupted_content)))
