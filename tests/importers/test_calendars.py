"""Imports of synthetic calendars in the formats of Google, Apple, Exchange and Thunderbird.

The test clock is set to 3 March 2025.
"""

import io
import os
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from dateutil.rrule import rrulestr
from hypothesis import given
from hypothesis import strategies as st

from edge_arm import InputError, MemoryBank
from edge_arm.temporal.recurrence import MAX_OCCURRENCES, Series


def format_event(uid, *lines, kind="VEVENT"):
    return "\r\n".join([f"BEGIN:{kind}", f"UID:{uid}", *lines, f"END:{kind}"])


def format_calendar(*components):
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", *components, "END:VCALENDAR", ""])


DENTIST_EVENT = format_event(
    "a1@google.com",
    "DTSTART:20250306T150000Z",
    "DTEND:20250306T153000Z",
    "SUMMARY:Dentist check-up",
    "LOCATION:Café Row\\, Otley",
    "DESCRIPTION:Ring 0113 496 0731 if la\r\n te.",
    "BEGIN:VALARM\r\nACTION:DISPLAY\r\nDESCRIPTION:Alarm\r\nTRIGGER:-P0DT0H10M0S\r\nEND:VALARM",
)
CHOIR_EVENT = format_event(
    "B2",
    "DTSTART;TZID=Europe/London:20250107T190000",
    "DTEND;TZID=Europe/London:20250107T203000",
    "RRULE:FREQ=WEEKLY;BYDAY=TU",
    "EXDATE:20250311T190000Z",
    "SUMMARY:Choir practice",
)
MOVED_OCCURRENCE = format_event(
    "B2", "RECURRENCE-ID;TZID=Europe/London:20250318T190000", "DTSTART;TZID=Europe/London:20250319T180000"
)
CANCELLED_OCCURRENCE = format_event("B2", "RECURRENCE-ID;TZID=Europe/London:20250325T190000", "STATUS:CANCELLED")
PERMIT_TASK = format_event("t1", "SUMMARY:Renew the parking permit", "DUE;VALUE=DATE:20250305", kind="VTODO")


@pytest.fixture
def write_calendar(bank, tmp_path):
    def write_components(*components, name="work.ics"):
        path = tmp_path / name
        path.write_text(format_calendar(*components), newline="")
        os.utime(path, ns=(len(components), len("".join(components)) * 10**9))
        return path

    return write_components


def list_agenda(bank, days=35):
    return [(entry.text, f"{entry.start:%d %b %H:%M}") for entry in bank.organizer.agenda(days)]


def test_recurrences_and_exceptions_use_calendar_time_zone(bank, write_calendar):
    bank.ingest(write_calendar(MOVED_OCCURRENCE, DENTIST_EVENT, CHOIR_EVENT, CANCELLED_OCCURRENCE))
    assert list_agenda(bank) == [
        ("Choir practice", "04 Mar 19:00"),
        ("Dentist check-up", "06 Mar 15:00"),
        ("Choir practice", "19 Mar 18:00"),
        ("Choir practice", "01 Apr 18:00"),  # London is on summer time, and the test clock is UTC.
    ]
    moved_event = bank.organizer.agenda(35)[2]
    assert moved_event.end - moved_event.start == timedelta(minutes=90) and moved_event.source.endswith("work.ics")


def test_exchange_zone_names_and_all_day_series_are_parsed(bank, write_calendar):
    zone = "TZID=W. Europe Standard Time"
    bins_event = format_event(
        "x",
        "DTSTART;VALUE=DATE:20250304",
        "DTEND;VALUE=DATE:20250305",
        "RRULE:FREQ=WEEKLY;UNTIL=20250317T230000Z;INTERVAL=1;BYDAY=TU;WKST=MO",
        "SUMMARY;LANGUAGE=en-GB:Bins",
    )
    moved_event = format_event(
        "x", f"RECURRENCE-ID;{zone}:20250311T000000", "DTSTART;VALUE=DATE:20250312", "SUMMARY:Bins"
    )
    bank.ingest(
        write_calendar(bins_event, moved_event, format_event("y", f"DTSTART;{zone}:20250305T100000", "SUMMARY:Review"))
    )
    expected_agenda = [
        ("Bins", "04 Mar 00:00"),
        ("Review", "05 Mar 09:00"),
        ("Bins", "12 Mar 00:00"),
        ("Bins", "18 Mar 00:00"),
    ]
    assert list_agenda(bank) == expected_agenda


def test_calendar_answers_cite_source(bank, chat, write_calendar):
    bank.ingest(write_calendar(DENTIST_EVENT, CHOIR_EVENT, PERMIT_TASK))
    assert "15:00 to 15:30: Dentist check-up (work.ics)" in chat("what's on thursday?").reply
    assert "6 March, 15:00" in chat("when is the dentist?").reply
    assert "4 March, 19:00" in chat("when is choir practice").reply
    assert "Renew the parking permit" in chat("what's on my to-do list").reply
    assert bank.organizer.deliver_reminders() == []


def test_sync_applies_edits_and_deletions_and_keeps_completion(bank, write_calendar):
    bank.ingest(write_calendar(DENTIST_EVENT, CHOIR_EVENT, PERMIT_TASK))
    bank.organizer.done(bank.organizer.lists()["to-do"][0])
    write_calendar(DENTIST_EVENT.replace("0306T15", "0307T09"), PERMIT_TASK.replace("permit", "permit soon"))
    bank.sync()
    assert list_agenda(bank) == [("Dentist check-up", "07 Mar 09:00")] and bank.organizer.lists() == {}


def test_edited_calendar_is_reimported_before_query(bank, chat, write_calendar):
    bank.ingest(write_calendar(CHOIR_EVENT))
    write_calendar(CHOIR_EVENT, DENTIST_EVENT)
    assert "Dentist" in chat("what's on thursday?").reply


def test_duplicate_export_adds_no_events_and_undo_removes_them(bank, write_calendar):
    path = write_calendar(DENTIST_EVENT)
    assert (bank.ingest(path, dry_run=True).added, list_agenda(bank)) == (1, [])
    bank.ingest(path, write_calendar(DENTIST_EVENT, name="copy.ics"))
    assert len(list_agenda(bank)) == 1
    bank.undo_import()
    assert list_agenda(bank) == []


def test_purged_event_and_redacted_number_are_withheld_on_sync(bank, write_calendar):
    bank.ingest(write_calendar(DENTIST_EVENT, CHOIR_EVENT))
    assert bank.purge("0113 496 0731").verified
    assert bank.purge("choir practice").verified
    agenda_before = list_agenda(bank)
    write_calendar(DENTIST_EVENT, CHOIR_EVENT, PERMIT_TASK)
    bank.sync()
    assert [row for row in list_agenda(bank) if "Renew" not in row[0]] == agenda_before and "Choir" not in str(
        agenda_before
    )
    assert not any(b"Choir" in path.read_bytes() or b"496 0731" in path.read_bytes() for path in bank.path.iterdir())


def test_native_export_includes_events(bank, clock, write_calendar, tmp_path):
    bank.ingest(write_calendar(DENTIST_EVENT, CHOIR_EVENT))
    bank.export(export_buffer := io.StringIO())
    with MemoryBank.open(tmp_path / "other", clock=clock) as other_bank:
        other_bank.ingest(io.BytesIO(export_buffer.getvalue().encode()))
        assert list_agenda(other_bank) == list_agenda(bank)


def test_invalid_entry_is_reported_and_import_continues(bank, write_calendar, tmp_path):
    report = bank.ingest(
        write_calendar(format_event("z", "DTSTART:20250231T100000", "SUMMARY:No day"), DENTIST_EVENT, "BEGIN:VEVENT")
    )
    assert [skip.where.rpartition(", ")[2] for skip in report.skipped] == ["entry 1", "entry 3"] and len(
        list_agenda(bank)
    ) == 1
    (tmp_path / "page.ics").write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match="BEGIN:VCALENDAR"):
        bank.ingest(tmp_path / "page.ics")


def test_secondly_rule_expansion_is_limited(bank, write_calendar):
    bank.ingest(write_calendar(format_event("s", "DTSTART:19900101T000000Z", "RRULE:FREQ=SECONDLY", "SUMMARY:Tick")))
    assert 0 < len(list_agenda(bank)) <= MAX_OCCURRENCES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\r\n"])
def test_encoding_and_line_endings_do_not_affect_result(bank, encoding, line_end):
    bank.ingest(io.BytesIO(format_calendar(DENTIST_EVENT).replace("\r\n", line_end).encode(encoding)))
    (memory,) = bank.browse()
    assert memory.text.endswith("Where: Café Row, Otley\nRing 0113 496 0731 if late.") and memory.about == date(
        2025, 3, 6
    )


@given(
    st.sampled_from(["HOURLY", "DAILY", "WEEKLY"]),
    st.integers(1, 9),
    st.sampled_from(["", ";BYDAY=MO,TU,SA"]),
    st.integers(0, 400),
)
def test_series_expansion_from_later_date_matches_dateutil(frequency, interval, byday_clause, offset_days):
    rule, start = f"FREQ={frequency};INTERVAL={interval}{byday_clause}", datetime(2024, 1, 2, 8, 30)
    window_start = datetime(2024, 1, 3) + timedelta(offset_days)
    expected = rrulestr(rule, dtstart=start).between(window_start, window_start + timedelta(9))
    assert (
        Series(0, start.isoformat(), rule=rule).get_start_times(
            window_start, window_start + timedelta(9), ZoneInfo("UTC")
        )
        == expected
    )


def test_purged_event_is_withheld_after_reschedule_and_rename(bank, write_calendar):
    bank.ingest(write_calendar(DENTIST_EVENT, CHOIR_EVENT))
    assert bank.purge(next(bank.browse("dentist")).id).verified
    write_calendar(CHOIR_EVENT, DENTIST_EVENT.replace("0306T15", "0312T09").replace("check-up", "and hygienist"))
    assert bank.sync().withheld and list(bank.browse("dentist")) == []


def test_later_export_cancels_event(bank, write_calendar):
    later_path = write_calendar(DENTIST_EVENT.replace("SUMMARY", "STATUS:CANCELLED\r\nSUMMARY"), name="later.ics")
    bank.ingest(later_path, write_calendar(DENTIST_EVENT))
    assert list_agenda(bank) == []


def test_custom_vtimezone_is_applied(bank, write_calendar):
    zone = (
        "BEGIN:VTIMEZONE\r\nTZID:Customized Time Zone\r\nBEGIN:STANDARD\r\nDTSTART:16010101T000000\r\n"
        "TZOFFSETFROM:+0317\r\nTZOFFSETTO:+0317\r\nEND:STANDARD\r\nEND:VTIMEZONE"
    )
    bank.ingest(
        write_calendar(zone, format_event("c", "DTSTART;TZID=Customized Time Zone:20250305T131700", "SUMMARY:Call"))
    )
    (entry,) = bank.organizer.agenda()
    assert entry.start == datetime(2025, 3, 5, 10, tzinfo=ZoneInfo("UTC")).astimezone().replace(tzinfo=None)
