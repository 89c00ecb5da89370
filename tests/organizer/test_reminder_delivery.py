"""Tests that neither completing another occurrence nor a failed delivery suppresses a reminder."""

import json
import shlex
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from desktop_notifier import Capability, Urgency
from desktop_notifier.backends.dummy import DummyNotificationCenter

from edge_arm import MemoryBank, doctor, notifications
from edge_arm.errors import EdgeArmError

DAILY_REMINDER = "remind me every day at 10pm to water the ferns"


def list_due_days(bank):
    return [f"{entry.start:%a}" for entry in bank.organizer.due()]


@pytest.mark.parametrize("method", ["key", "message"])
def test_completing_previous_occurrence_does_not_suppress_next(bank, chat, clock, method):
    chat(DAILY_REMINDER)
    clock.advance(hours=23)
    [entry] = bank.organizer.deliver_reminders()
    if method == "key":
        bank.organizer.done(entry)
    else:
        assert "Monday 3 March, 22:00" in chat("I watered the ferns").reply
    assert list_due_days(bank) == []
    clock.advance(hours=14)
    assert [f"{entry.start:%a %H:%M}" for entry in bank.organizer.deliver_reminders()] == ["Tue 22:00"]


def test_time_zone_change_after_completion_does_not_suppress_next(bank, chat, clock):
    chat(DAILY_REMINDER)
    clock.advance(hours=13, minutes=30)
    bank.organizer.done(bank.organizer.due()[0])
    clock.now = datetime(2025, 3, 4, 22, 1, tzinfo=ZoneInfo("Asia/Tokyo"))
    with MemoryBank.open(clock=clock) as reopened_bank:
        assert [f"{entry.start:%a}" for entry in reopened_bank.organizer.deliver_reminders()] == ["Tue"]


def test_completing_future_occurrence_is_isolated_and_reversible(bank, chat, clock):
    chat(DAILY_REMINDER)
    monday, _, wednesday = bank.organizer.agenda(3)
    bank.organizer.done(wednesday)
    bank.organizer.done(monday)
    assert [f"{entry.start:%a}" for entry in bank.organizer.agenda(4)] == ["Tue", "Thu"]
    bank.organizer.done(wednesday, False)
    assert [f"{entry.start:%a}" for entry in bank.organizer.agenda(4)] == ["Tue", "Wed", "Thu"]


def test_message_shortly_before_occurrence_completes_it(bank, chat, clock):
    chat(DAILY_REMINDER)
    clock.advance(days=1, hours=12, minutes=30)
    assert "Tuesday 4 March, 22:00" in chat("I watered the ferns").reply
    clock.advance(hours=1)
    assert list_due_days(bank) == []


def test_snoozed_occurrence_is_completed_under_original_time(bank, chat, clock):
    chat(DAILY_REMINDER)
    clock.advance(hours=13)
    bank.organizer.snooze(bank.organizer.due()[0], minutes=180)
    clock.advance(hours=4)
    bank.organizer.done(bank.organizer.due()[0])
    assert list_due_days(bank) == []
    clock.advance(hours=21)
    assert list_due_days(bank) == ["Tue"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("remind me at 6pm to ring mum", "A reminder cannot be set"),
        ("remind me at 6pm to ring mum. what is my blood group?", "A reminder cannot be set"),
        ("dentist thursday at 3pm", "The agenda cannot be changed"),
        ("add milk to the shopping list", "A list cannot be changed"),
    ],
)
def test_private_conversation_reports_unsupported_actions(bank, chat, message, expected):
    chat.assistant.begin(private=True)
    assert f"{expected} in a private conversation" in chat(message).reply
    assert list(bank.browse()) == []


@pytest.fixture
def create_due_reminder(bank, clock):
    """A function that creates an overdue reminder, dated one hour before the system clock that the CLI uses."""
    clock.now = datetime.now(UTC) - timedelta(hours=1)
    return lambda task: bank.observe(f"Remind me in 10 minutes to {task}")


@pytest.fixture
def set_command(cli_runner, tmp_path):
    def configure_command(condition="True"):
        """Set a reminder command that logs its input `text` if `condition` is true, and otherwise exits with 3."""
        code = f"import sys; text = sys.stdin.read(); open('log', 'a').write(text) if {condition} else sys.exit(3)"
        cli_runner("config", "reminder_command", shlex.join([sys.executable, "-c", code]))
        return tmp_path / "log"

    return configure_command


def test_delivery_requires_exit_code_zero_and_happens_once(cli_runner, create_due_reminder, set_command):
    create_due_reminder("feed the cat")
    create_due_reminder("call the vet")
    log_path = set_command("'vet' in text")
    error = cli_runner.error("due", "--notify")
    assert "exited with code 3" in error and "cat" not in error.partition("exited")[2]
    set_command()
    cli_runner("due", "--notify")
    cli_runner("due", "--notify")
    assert [line.partition(": ")[2] for line in log_path.read_text().splitlines()] == ["call the vet", "feed the cat"]
    assert len(cli_runner.json("due")) == 2


def test_reminder_command_receives_masked_text_on_stdin(cli_runner, bank, create_due_reminder, set_command, tmp_path):
    bank.remember("My wifi password is Tulip-7731x.")
    create_due_reminder("give Tulip-7731x to the lodger $(touch injected)")
    log_path = set_command()
    cli_runner("due", "--notify")
    assert "give •••• to the lodger $(touch injected)" in log_path.read_text()
    assert not (tmp_path / "injected").exists()


@pytest.mark.parametrize(("command", "expected"), [("no-such-program", "not an executable"), ("say 'hi", "quote")])
def test_invalid_reminder_command_is_rejected(cli_runner, command, expected):
    assert expected in cli_runner.error("config", "reminder_command", command)
    assert cli_runner.json("config", "reminder_command") == {"reminder_command": "none"}


@pytest.fixture
def desktop(monkeypatch):
    class FakeDesktop(DummyNotificationCenter):
        capabilities, is_refusing, received = frozenset({Capability.TITLE}), False, []

        async def _get_capabilities(self):
            return self.capabilities

        async def _send(self, notification):
            if self.is_refusing:
                raise RuntimeError("refused")
            self.received.append(notification)

    monkeypatch.setattr("desktop_notifier.main.get_backend_class", lambda: FakeDesktop)
    return FakeDesktop


@pytest.mark.parametrize(("attribute", "value"), [("is_refusing", True), ("capabilities", frozenset())])
def test_undelivered_desktop_notification_is_retried(
    cli_runner, create_due_reminder, desktop, monkeypatch, attribute, value
):
    create_due_reminder("feed the cat")
    with monkeypatch.context() as patch_context:
        patch_context.setattr(desktop, attribute, value)
        assert "stays due" in cli_runner.error("due", "--notify")
    cli_runner("due", "--notify")
    cli_runner("due", "--notify")
    assert [(notification.title, notification.urgency) for notification in desktop.received] == [
        ("feed the cat", Urgency.Critical)
    ]


def test_doctor_reports_reminder_delivery_status(create_due_reminder, desktop, set_command):
    desktop.is_refusing = True
    assert "only while the app is open" in doctor._check_reminders()
    create_due_reminder("feed the cat")
    with pytest.raises(EdgeArmError, match="Your reminders reach you only while the app is open"):
        doctor._check_reminders()
    set_command("False")
    with pytest.raises(notifications.DeliveryError, match="exited with code 3"):
        doctor._check_reminders()
    log_path = set_command()
    assert "reminder_command took a test notification" in doctor._check_reminders()
    assert "a test" in log_path.read_text()


def test_imported_reminder_does_not_run_command(cli_runner, bank, clock, create_due_reminder, set_command, tmp_path):
    message = {"text": "Remind me in 10 minutes to call the vet.", "at": clock.now.isoformat()}
    (path := tmp_path / "chat.jsonl").write_text(json.dumps(message))
    bank.ingest(path)
    log_path = set_command()
    cli_runner("due", "--notify")
    assert not log_path.exists()
