"""Imports of synthetic vCard files in the formats of Apple, Google, Android and Thunderbird."""

import io

import pytest

APPLE_VCARD = """BEGIN:VCARD
VERSION:3.0
N:Quill;Marta;;;
FN:Marta Quill
NICKNAME:Marty
ORG:Norvik;
TEL;type=CELL;type=VOICE;type=pref:07700 900123
item1.ADR;type=HOME:;;12 Elm Row\\nFlat 2;Otley;;LS21 1AA;
item2.EMAIL;type=INTERNET:marta@fern.example
item2.X-ABLabel:_$!<Work>!$_
BDAY;X-APPLE-OMIT-YEAR=1604:1604-03-09
PHOTO;ENCODING=b;TYPE=JPEG:/9j/not
 base64!
END:VCARD
"""
ANDROID_VCARD = """BEGIN:VCARD
VERSION:2.1
N;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:=4D=C3=BC=6C=6C=
=65=72;=4A=C3=B6=72=67;;;
TEL;CELL:+49 151 2345678
X-ANDROID-CUSTOM:vnd.android.cursor.item/nickname;Jogi;1;;;
PHOTO;ENCODING=BASE64;JPEG:/9j/4AAQ
 SkZJRg

END:VCARD
"""
VERSION_4_VCARD = """BEGIN:VCARD
VERSION:4.0
FN:Tomas Brandt
TEL;VALUE=uri;TYPE="voice,work":tel:+44-113-496-0555
BDAY:--0229
NOTE:Allergic to cats. Parks on the left.
END:VCARD
"""
EXPECTED_TEXTS = [
    "Marta Quill's nickname: Marty",
    "Marta Quill's mobile phone number: 07700 900123",
    "Marta Quill's work email address: marta@fern.example",
    "Marta Quill's home address: 12 Elm Row, Flat 2, Otley, LS21 1AA",
    "Marta Quill's employer: Norvik",
    "Marta Quill's birthday: 9 March",
    "Jörg Müller's nickname: Jogi",
    "Jörg Müller's mobile phone number: +49 151 2345678",
    "Tomas Brandt's work phone number: +44-113-496-0555",
    "Tomas Brandt's note: Allergic to cats. Parks on the left.",
    "Tomas Brandt's birthday: 29 February",
]


def list_texts_by_id(bank):
    return [memory.text for memory in sorted(bank.browse(), key=lambda memory: memory.id)]


@pytest.fixture
def address_book(bank, tmp_path):
    (path := tmp_path / "contacts.vcf").write_text(APPLE_VCARD + ANDROID_VCARD + VERSION_4_VCARD)
    bank.ingest(path)
    return path


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\r\n"), ("utf-8-sig", "\r\r\n"), ("utf-16", "\n")])
def test_every_vcard_version_is_parsed_without_photo(bank, encoding, line_end):
    report = bank.ingest(
        io.BytesIO((APPLE_VCARD + ANDROID_VCARD + VERSION_4_VCARD).replace("\n", line_end).encode(encoding))
    )
    assert (list_texts_by_id(bank), report.skipped) == (EXPECTED_TEXTS, [])


def test_truncated_vcard_is_reported(bank):
    report = bank.ingest(io.BytesIO((APPLE_VCARD.replace("END:VCARD\n", "") + VERSION_4_VCARD).encode()))
    assert list_texts_by_id(bank) == EXPECTED_TEXTS[-3:] and report.skipped[0].where.endswith("card 1")


def test_vcards_without_uid_in_separate_files_keep_their_birthdays(bank, tmp_path):
    for name, day in (("Ines Roe", 10), ("Omar Lee", 11)):
        (path := tmp_path / f"contacts-{day}.vcf").write_text(
            f"BEGIN:VCARD\nVERSION:3.0\nFN:{name}\nBDAY:1980-03-{day}\nEND:VCARD\n"
        )
        bank.ingest(path)
    assert [entry.text for entry in bank.organizer.agenda()] == ["Ines Roe's birthday", "Omar Lee's birthday"]


def test_contact_is_found_by_name_relation_or_nickname(bank, chat, address_book):
    chat("my sister is called Marta")
    for question in ("What's Marta's phone number?", "whats my sisters number", "what is Marty's mobile number"):
        assert "07700 900123" in chat(1, question).reply, question
    assert "9 March" in chat(1, "when is Marta's birthday?").reply
    assert chat(1, "What is Tomas's email address?").basis == "not_told"


def test_birthdays_recur_yearly_in_agenda(bank, address_book):
    entries = [(entry.text, f"{entry.start:%d %b %Y}") for entry in bank.organizer.agenda(365)]
    assert entries == [("Marta Quill's birthday", "09 Mar 2025"), ("Tomas Brandt's birthday", "28 Feb 2026")]


def test_purged_contact_is_withheld_on_sync(bank, address_book):
    assert bank.purge(bank.select(person="Marta Quill")).verified
    address_book.write_text(VERSION_4_VCARD + APPLE_VCARD + ANDROID_VCARD + "\n")
    bank.sync()
    assert list_texts_by_id(bank) == EXPECTED_TEXTS[6:] and len(bank.organizer.agenda(365)) == 1
    assert not any(b"Marta" in path.read_bytes() or b"Marty" in path.read_bytes() for path in bank.path.iterdir())
