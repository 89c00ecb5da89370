"""Tests of events and reminders. The clock starts on Monday 3 March 2025 at 09:00."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from icalendar import Calendar

from edge_arm import InputError, Organizer, models


def format_entries(entries):
    return [(f"{entry.start:%a %-d %H:%M}", entry.text) for entry in entries]


def test_event_is_confirmed_rescheduled_and_cancelled(bank, chat):
    assert chat("dentist on Thursday at 3pm").reply == "Thursday 6 March, 15:00: dentist."
    assert chat("move the dentist to Friday", 1, "when's the dentist?").reply == "Friday 7 March, 15:00: dentist."
    chat("the dentist is cancelled")
    assert bank.organizer.agenda() == []
    chat("undo")
    assert format_entries(bank.organizer.agenda()) == [("Fri 7 15:00", "dentist")]


def test_single_occurrence_is_skipped(bank, chat):
    chat("choir every Thursday at 7pm", "no choir this week")
    assert format_entries(bank.organizer.agenda()) == [("Thu 13 19:00", "choir")]


def test_schedule_conflict_is_reported(chat):
    assert "clashes with physio" in chat("physio on Friday at 10am", "haircut on Friday at 10.30am").reply


def test_past_event_is_excluded_and_empty_day_is_computed(chat):
    answer = chat("I have a physio appointment tomorrow at 3pm.", 30, "What's on tomorrow?")
    assert (answer.basis, answer.reply) == ("computed", "Nothing is on then.")


def test_invalid_date_is_stored_as_text_and_reported(bank, chat):
    assert "31 February" in chat("dentist on 31 February at 3pm").reply
    assert bank.organizer.agenda(400) == [] and len(list(bank.browse())) == 1
    assert "past" in chat("meeting today at 8am").reply


def test_future_price_does_not_replace_current_price(chat):
    chat("My rent is £900 a month.", "My rent is going up to £950 from 1 May.")
    assert ["900" in chat(days, "How much is my rent?").reply.splitlines()[0] for days in (1, 70)] == [True, False]


def test_reminder_fires_once_and_stays_due_until_done(bank, chat, clock):
    organizer = bank.organizer
    chat("remind me in 20 minutes to take the loaf out")
    assert organizer.deliver_reminders() == organizer.due() == []
    clock.advance(hours=30)  # Simulate 30 hours of downtime.
    with Organizer.open(clock=clock) as other_organizer:
        (entry,) = other_organizer.deliver_reminders()
    assert organizer.deliver_reminders() == [] and organizer.due() == organizer.today() == [entry]
    organizer.snooze(entry)
    assert organizer.due() == []
    clock.advance(minutes=10)
    organizer.done(organizer.deliver_reminders()[0])
    assert organizer.due() == organizer.get_open_reminders() == []


def test_reminder_survives_failed_notification_and_clock_jump(bank, chat, clock):
    chat("remind me tomorrow at 8am to call the vet")
    correct_time = clock.now
    clock.now = correct_time.replace(year=2090)
    assert len(bank.organizer.deliver_reminders()) == 1
    clock.now = correct_time
    clock.advance(days=1)
    with pytest.raises(ZeroDivisionError):
        bank.organizer.deliver_reminders(lambda _: 1 / 0)
    assert [entry.text for entry in bank.organizer.deliver_reminders()] == ["call the vet"]


def test_dst_change_preserves_wall_times_and_elapsed_delays(bank, chat, clock):
    clock.now = datetime(2025, 3, 30, 0, 30, tzinfo=ZoneInfo("Europe/London"))
    chat("remind me in 2 hours to check the kiln", "remind me every day at 8:15am to feed the tortoise")
    assert [start for start, _ in format_entries(bank.organizer.agenda(2))] == [
        "Sun 30 03:30",
        "Sun 30 08:15",
        "Mon 31 08:15",
    ]


def test_recurring_reminder_keeps_only_last_completion(bank, chat, clock):
    chat("remind me every day at 8am to water the ferns")
    for _ in range(3):
        clock.advance(days=1)
        bank.organizer.done(bank.organizer.deliver_reminders()[0])
    assert len(bank.organizer.get_entry_collection().get_open_states("reminder")[0].updates) == 2


def test_untimed_reminder_is_listed_and_imported_reminder_never_fires(bank, chat, clock, tmp_path):
    assert "descale the kettle" in chat("remind me to descale the kettle", "what are my reminders?").reply
    message = {"text": "Remind me at 10am to call the vet.", "at": clock.now.isoformat()}
    (path := tmp_path / "chat.jsonl").write_text(json.dumps(message))
    bank.ingest(path)
    clock.advance(hours=2)
    assert bank.organizer.deliver_reminders() == []


def test_organizer_commands_load_no_model(cli_runner, monkeypatch):
    cli_runner("models", "use", "none")
    cli_runner("ask", "add [milk] and tea to the shopping list", "dentist tomorrow at 3pm", "I need to mow the lawn")
    for name in ("load_embedder", "load_parser_encoder", "load_cross_encoder"):
        monkeypatch.setattr(models, name, lambda *_: pytest.fail("unexpected model load"))
    assert "tea" in cli_runner("lists", "shopping") and list(cli_runner.json("lists")) == ["shopping", "to-do"]
    assert [entry["text"] for entry in cli_runner.json("today")] == ["mow the lawn"] and cli_runner.json("due") == []
    (event,) = Calendar.from_ical(cli_runner("agenda", "--ics")).walk("VEVENT")
    assert (event["summary"], event.start.hour) == ("dentist", 15) and "15:00: dentist" in cli_runner("agenda")
    assert "no list called" in cli_runner.error("lists", "camping") and "days" in cli_runner.error(
        "agenda", "--days", 0
    )


def test_agenda_rejects_invalid_argument(bank):
    with pytest.raises(InputError):
        bank.organizer.agenda("soon")


def test_recurrence_can_exclude_weekday(bank, chat):
    chat("remind me to take my tablets every day except sunday at 9pm")
    assert [f"{entry.start:%a}" for entry in bank.organizer.agenda(7)] == ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat"]


def test_rescheduling_series_preserves_skipped_occurrences(bank, chat):
    chat("choir every Thursday at 7pm", "no choir this week")
    bank.entry_editor.reschedule_entry(bank.organizer.agenda()[0], "8pm")
    assert format_entries(bank.organizer.agenda()) == [("Thu 13 20:00", "choir")]


def test_move_affects_only_selected_occurrence(bank, chat):
    chat("choir every Tuesday at 7pm")
    bank.entry_editor.reschedule_entry(bank.organizer.agenda()[0], "Sunday")
    assert [start for start, _ in format_entries(bank.organizer.agenda())] == ["Sun 9 19:00", "Tue 11 19:00"]


def test_moved_event_keeps_duration(bank, chat):
    chat("lisbon 10-14 march")
    bank.entry_editor.reschedule_entry(bank.organizer.agenda()[0], "17 March")
    (trip,) = bank.organizer.agenda(30)
    assert (trip.start, trip.end) == (datetime(2025, 3, 17), datetime(2025, 3, 22))


def test_reminder_stays_scheduled_after_redaction(bank, chat):
    (card_memory,) = bank.remember("My card number is 4111 1111 1111 1234.")
    chat("remind me on Friday at 3pm to cancel card 4111 1111 1111 1234")
    assert bank.purge(card_memory.id).verified
    ((start, text),) = format_entries(bank.organizer.agenda())
    assert (start, "4111" in text) == ("Fri 7 15:00", False)


def test_moved_occurrence_can_be_moved_again(bank, chat):
    chat("choir every Tuesday at 7pm")
    for new_time in ("Friday", "8pm"):
        bank.entry_editor.reschedule_entry(bank.organizer.agenda()[0], new_time)
    assert [start for start, _ in format_entries(bank.organizer.agenda())] == ["Fri 7 20:00", "Tue 11 19:00"]


def test_move_selects_correct_occurrence_on_shared_day(bank, chat):
    chat("I have swimming every Tuesday and Thursday at 6pm")
    bank.entry_editor.reschedule_entry(bank.organizer.agenda()[0], "Thursday 9am")
    bank.entry_editor.reschedule_entry(bank.organizer.agenda()[1], "Thursday 8pm")
    assert [start for start, _ in format_entries(bank.organizer.agenda(7))] == ["Thu 6 09:00", "Thu 6 20:00"]


def test_restated_recurrence_preserves_skipped_occurrences(bank, chat):
    chat("I have yoga every Tuesday at 6pm", "Yoga is cancelled on 11 March", "Yoga has moved to every Tuesday at 7pm")
    assert [start for start, _ in format_entries(bank.organizer.agenda(17))] == ["Tue 4 19:00", "Tue 18 19:00"]


@pytest.mark.parametrize("adjective", ["monthly", "quarterly"])
def test_frequency_adjective_does_not_create_recurrence(bank, chat, adjective):
    chat(f"Remind me at 4pm to send the {adjective} report")
    assert format_entries(bank.organizer.agenda(200)) == [("Mon 3 16:00", f"send the {adjective} report")]
