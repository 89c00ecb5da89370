from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm.importers.formats.base import ChatMessage, Document, FileParseError
from tests.importers.samples import build_zip, list_item_texts, parse_content


@pytest.mark.parametrize(
    "header",
    [
        "13/03/2024, 18:30 - ",
        "3/13/24, 6:30\u202fPM - ",
        "13/3/24, 6:30 p.\xa0m. - ",
        "13.03.24, 18:30 - ",
        "13-03-2024 18:30 - ",
        "13/03/2024 à 18:30 - ",
        "13.3.2024 klo 18.30 - ",
        "2024-03-13 18:30 - ",
        "[13/03/2024, 18:30:00] ",
        "\u200e[3/13/24, 6:30:00\u202fPM] ",
        "[13.03.24, 18:30:00] ~\u202f",
        "[2024/3/13 18:30:00] ",
        "[18:30, 13/03/2024] ",
        "[6:30 PM, 3/13/2024] ",
        "2024/3/13 下午6:30 - ",
        "2024/3/13 晚上6:30 - ",
        "13.03.24, 6:30 abends - ",
        "13/03/2024, 6:30 in the evening - ",
        "13/3/24 6:30 de la tarde - ",
        "2024-03-13, 18 h 30 - ",
        "[2024-03-13, 18 h 30 min 00 s] ",
        "١٣\u200f/٣\u200f/٢٠٢٤، ٦:٣٠ م - ",
        "१३/३/२४, शाम ६:३० - ",
        "24. 3. 13. 오후 6:30 - ",
        "13.03.2024 ÖS 6:30 - ",
        "13.03.24 г., 18:30 ч. - ",
        "[13/3/2567 BE, 18:30:00] ",
    ],
)
def test_headers_are_parsed_for_each_platform_and_locale(header):
    timestamp = datetime(2024, 3, 13, 18, 30).astimezone()
    assert parse_content("Ana.txt", f"{header}Ana Ruiz: Note: buy milk\n") == [
        ChatMessage("Note: buy milk", "user", "Ana Ruiz", timestamp, "Ana")
    ]


@given(st.datetimes(datetime(2010, 1, 1), datetime(2040, 1, 1)), st.booleans(), st.sampled_from(["dmy", "mdy"]))
def test_timestamp_round_trips(timestamp, is_12_hour_clock, order):
    day = f"{timestamp:%d/%m/%y}" if order == "dmy" else f"{timestamp:%m/%d/%y}"
    time = f"{timestamp:%I:%M} {'PM' if timestamp.hour > 11 else 'AM'}" if is_12_hour_clock else f"{timestamp:%H:%M}"
    [entry] = parse_content("a.txt", f"{day}, {time} - Ana: Hi\n", order)
    assert entry.timestamp == timestamp.replace(second=0, microsecond=0, fold=0).astimezone()


@pytest.mark.parametrize(
    ("time", "hour"),
    [("凌晨12:15", 0), ("中午12:15", 12), ("1:15 nachm.", 13), ("रात 11:15", 23), ("रात 2:15", 2), ("11:15 siang", 11)],
)
def test_day_period_can_span_noon_or_midnight(time, hour):
    assert parse_content("a.txt", f"13/03/2024, {time} - Ana: Hi\n")[0].timestamp.hour == hour


@pytest.mark.parametrize(
    ("text", "location"),
    [
        ("13 March 2024 at half past six - Ana: Hi\n", ""),
        ("1403/1/15, 18:30 - Ana: Hi\n", ""),
        ("13/03/2024, 6:30 pm - Ana: Hi\n13/03/2024, 7:30 teatime - Bob: Hello\n", "line 2"),
    ],
)
def test_unparseable_export_raises_parse_error(text, location):
    with pytest.raises(FileParseError, match="not understood") as exc_info:
        parse_content("Chat de WhatsApp con Ana.txt", text)
    assert exc_info.value.location == location


def test_note_about_whatsapp_is_parsed_as_document():
    assert parse_content("WhatsApp tips.txt", "Mute the group.") == [Document("Mute the group.", "WhatsApp tips")]


@pytest.mark.parametrize(
    "typed_line",
    [
        "14/03/2024 10:00 - Dentist: bring the forms",
        "20/03/2024, 10:00 - dentist",
        "13/03/2024, 18:30 - dentist\nand bring the forms",
    ],
)
def test_typed_dated_line_remains_in_message(typed_line):
    text = f"13/03/2024, 18:30 - Bob: My list\n{typed_line}\n13/03/2024, 18:31 - Ana: Thanks\n"
    assert list_item_texts(parse_content("WhatsApp Chat.txt", text)) == [f"My list\n{typed_line}", "Thanks"]


def test_text_before_first_message_is_reported():
    assert list_item_texts(parse_content("a.txt", "\nOur trip\n13/03/2024, 18:30 - Ana: One\n")) == ["! line 2", "One"]


def test_concatenated_android_and_iphone_exports_are_parsed():
    text = "13/03/2024, 18:30 - Ana: One\n[14/03/2024, 09:00:00] Ana: Two\n"
    assert list_item_texts(parse_content("a.txt", text)) == ["One", "Two"]


@pytest.mark.parametrize(
    ("line", "expected_texts"),
    [
        ("13/03/2024, 18:30 - Ana: Mietvertrag 2.pdf (Datei angehängt)", []),
        ("13/03/2024, 18:30 - Ana: IMG-20240313-WA0001.jpg (liitetiedosto)\nOur new van", ["Our new van"]),
        ("13/03/2024, 18:30 - Ana: Se eliminó este mensaje.", []),
        ("13/03/2024, 18:30 - Ana: Vale <Se editó este mensaje.>", ["Vale"]),
        ("13/03/2024, 18:30 - Ana: Read lease.pdf (the new one)", ["Read lease.pdf (the new one)"]),
        ("13/03/2024, 18:30 - Ana a renommé le groupe en « Voyage : Galles »", []),
        ("\u200e[13/03/2024, 18:30:00] Ana: Our new van \u200e<attached: 01-PHOTO.jpg>", ["Our new van"]),
    ],
)
def test_localized_system_text_is_removed(line, expected_texts):
    assert list_item_texts(parse_content("_chat.txt", f"{line}\n")) == expected_texts


def format_chat(*days):
    return "".join(f"{day}/2024, 09:00 - Ana: Hi\n" for day in days)


@pytest.mark.parametrize(("days", "month"), [(("03/04", "13/04"), 4), (("03/04", "03/13"), 3)])
def test_date_order_is_inferred_from_later_line(days, month):
    assert parse_content("a.txt", format_chat(*days))[0].timestamp.month == month


def test_date_order_is_inferred_from_chronology():
    assert parse_content("a.txt", format_chat("12/03", "01/04"))[0].timestamp.month == 3


def test_ambiguous_dates_require_date_order():
    with pytest.raises(FileParseError, match="--dates dmy or mdy"):
        parse_content("a.txt", format_chat("03/04", "03/05"))
    assert [
        parse_content("a.txt", format_chat("03/04", "03/05"), order)[0].timestamp.month for order in ("dmy", "mdy")
    ] == [4, 3]


def test_line_without_header_continues_message():
    text = "13/03/2024, 18:30 - Ana: Bring:\ntent\n\nBob: skates\n13/03/2024, 18:31 - Bob: Will do\n"
    assert list_item_texts(parse_content("a.txt", text)) == ["Bring:\ntent\n\nBob: skates", "Will do"]


def test_notices_and_attachments_are_omitted():
    lines = [
        "Messages and calls are end-to-end encrypted. Tap to learn more.",
        "Ana created group “Camping”",
        "Ana added you",
        "Bob changed the subject from “Camping” to “Trip: Wales”",
        "Ana: <Media omitted>",
        "Ana: This message was deleted",
        "Ana: IMG-001.jpg (file attached)",
        "Ana: See you <This message was edited>",
    ]
    assert list_item_texts(
        parse_content("WhatsApp Chat.txt", "".join(f"13/03/2024, 18:30 - {line}\n" for line in lines))
    ) == ["See you"]


def test_group_export_with_leading_notices_is_detected_as_chat():
    lines = ["Ana created group “Camping”", *(f"Ana added {name}" for name in "BCDEFG"), "Ana: Hello", "Bob: Hi"]
    assert list_item_texts(parse_content("a.txt", "".join(f"13/03/2024, 18:30 - {line}\n" for line in lines))) == [
        "Hello",
        "Hi",
    ]


def test_iphone_archive_name_sets_conversation_name():
    text = "[13.03.24, 18:30:00] Ana: \u200eBild weggelassen\n[13.03.24, 18:31:00] Ana: Hallo\n"
    [entry] = parse_content("/a/Chat with Ana.zip", build_zip({"_chat.txt": text, "photo.jpg": b"\xff"}))
    assert (entry.text, entry.conversation) == ("Hallo", "Chat with Ana")


@pytest.mark.parametrize(
    "lines",
    [
        ["Walked to the lake.", "Rain all day.", "Lunch: soup."],
        ["Walked to the lake.", "Lunch: soup."],
        ["Lunch: soup.", "Weight: 71 kg.", "Slept badly.", "Lunch: eggs."],
    ],
)
def test_diary_with_dated_lines_is_parsed_as_document(lines):
    text = "".join(f"13/03/2024, 18:30 - {line}\n" for line in lines)
    assert parse_content("diary.txt", text) == [Document(text, "diary")]
