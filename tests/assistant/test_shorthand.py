"""Tests of abbreviated, informal messages, without a chat model."""

import pytest

from tests.storage.file_inspection import list_memory_texts


def format_agenda(bank):
    return [(f"{entry.start:%a %H:%M}", entry.text) for entry in bank.organizer.agenda(7)]


@pytest.mark.parametrize(
    ("statement", "question"),
    [
        ("mums birthday is 14 feb", "when is kofis birthday"),
        ("nia's address is 4 mill street", "where does my dad live"),
        ("tomos is learning piano", "what does my husband do"),
        ("kofi's mum lives in leicester", "where does mum live"),
    ],
)
def test_fact_about_one_person_does_not_answer_for_another(chat, statement, question):
    assert chat(statement, 1, question).basis == "not_told"


def test_correction_targets_named_memory_not_last_displayed(bank, chat):
    chat("biscuit vet thurs at 4", "tesco £64.20", "whats coming up", "sorry the tesco one was 46.20")
    assert format_agenda(bank) == [("Thu 16:00", "biscuit vet")]
    assert chat("how much have i spent this week").value == "46.20"


def test_correction_accepts_multiword_value(bank, chat):
    chat("nia's address is 4 mill street", "no thats wrong, its 14 mill street")
    assert list_memory_texts(bank, status="active") == ["nia's address is … 14 mill street"]


def test_time_only_message_reschedules_last_entry(bank, chat):
    chat("remind me tomorrow at 8 to ring mum", "make that half 9")
    assert format_agenda(bank) == [("Tue 09:30", "ring mum")]


def test_cancellation_selects_entry_by_day(bank, chat):
    chat("vet thursday at 4", "vet saturday at 11", "cancel the vet on thursday")
    assert format_agenda(bank) == [("Sat 11:00", "vet")]


def test_partial_title_skips_occurrence(bank, chat):
    chat("efa has swimming every wednesday at 5", "no swimming this week")
    assert format_agenda(bank) == [] != bank.organizer.agenda(14)


def test_time_range_starts_at_first_hour(bank, chat):
    chat("boiler man coming friday between 8 and 12")
    assert [start for start, _ in format_agenda(bank)] == ["Fri 08:00"]


def test_list_item_is_not_constraint(chat):
    assert "Take care" not in chat("need milk, bin bags and dog food", "got the milk and the bin bags").reply


def test_unknown_code_query_does_not_return_other_code(chat):
    assert "otter" not in chat("wifi password is otter4419", "whats the key safe code").reply


def test_snoozed_reminder_is_listed_at_new_time(bank, chat, clock):
    chat("remind me at 10am to check the oven")
    clock.advance(hours=1)
    bank.organizer.snooze(bank.organizer.due()[0], 30)
    assert [f"{entry.start:%H:%M}" for entry in (*bank.organizer.get_open_reminders(), *bank.organizer.today())] == [
        "10:30",
        "10:30",
    ]


def test_reminder_with_duration_stops_recurring(bank, chat):
    chat("remind me every day at 8pm for 3 days to take the antibiotics")
    assert [start for start, _ in format_agenda(bank)] == ["Mon 20:00", "Tue 20:00", "Wed 20:00"]


def test_allergy_violation_warns_without_superseding(bank, chat):
    answer = chat("Dad is allergic to codeine", 30, "the locum has given dad codeine for his back, starting tonight")
    assert "allergic to codeine" in answer.reply and list_memory_texts(bank, status="superseded") == []
