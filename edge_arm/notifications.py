"""Deliver due reminders outside the app, through the user's command or as a desktop notification."""

import asyncio
import logging
import shlex
import shutil
import subprocess
from contextlib import suppress
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from edge_arm.errors import EdgeArmError, InputError
from edge_arm.records import Entry
from edge_arm.redaction import masked
from edge_arm.settings import Settings, expand_path, get_settings_path
from edge_arm.text.control_characters import replace_control_characters

if TYPE_CHECKING:
    from edge_arm.organizer.organizer import Organizer

__all__ = ["DeliveryError", "deliver_due_reminders", "get_reminder_command", "set_reminder_command"]

TIMEOUT_SECONDS = 45
_SET_COMMAND_HINT = "`edge-arm config reminder_command COMMAND`"


class DeliveryError(EdgeArmError):
    """A reminder was not delivered. The reminder stays due, and the next attempt retries it."""


def get_reminder_command() -> str | None:
    return Settings.load().reminder_command


def set_reminder_command(command: str | None) -> None:
    """Save `command`, a program and its arguments in shell-style quoting. None selects desktop notifications."""
    if command is not None:
        _parse_command(command)
    Settings.update(reminder_command=command)


def deliver_due_reminders(organizer: Organizer) -> list[Entry]:
    """Send each undelivered due reminder, and return the delivered entries. Raises DeliveryError."""
    if not organizer.has_undelivered_reminders():
        return []
    # The app and the timer both poll at the start of each minute. Only the lock holder delivers.
    with suppress(Timeout), FileLock(get_settings_path().with_name("reminders.lock"), blocking=False):
        return organizer.deliver_reminders(_send_reminders)
    return []


def send_notification(title: str, detail: str) -> None:
    if command := get_reminder_command():
        _run_command(_parse_command(command), f"{detail}: {title}\n")
    else:
        asyncio.run(_notify_desktop(title, detail))


def _send_reminders(entries: list[Entry]) -> None:
    for entry in entries:
        title = replace_control_characters(" ".join(masked(entry).split()))
        send_notification(title, f"Reminder for {entry.start:%A %H:%M}")


def _parse_command(command: str) -> list[str]:
    try:
        program, *arguments = shlex.split(command)
    except ValueError as error:
        raise InputError("reminder_command must be a program and its arguments, with every quote closed.") from error
    if not (executable := shutil.which(expand_path(program))):
        raise InputError(f"reminder_command names {program!r}, which is not an executable. Give its full path.")
    return [executable, *arguments]


def _run_command(arguments: list[str], text: str) -> None:
    """Run `arguments` with `text` on standard input. Output is discarded, as it could leak `text` to a log."""
    try:
        subprocess.run(
            arguments,
            input=text.encode(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=TIMEOUT_SECONDS,
            check=True,
        )
    except subprocess.CalledProcessError as error:
        cause = f"exited with code {error.returncode}"
    except subprocess.TimeoutExpired:
        cause = f"did not finish in {TIMEOUT_SECONDS} s"
    except OSError as error:
        cause = f"could not be started ({error.strerror})"
    else:
        return
    raise DeliveryError(f"{arguments[0]} {cause}, so the reminder stays due. Correct it with {_SET_COMMAND_HINT}.")


async def _notify_desktop(title: str, detail: str) -> None:
    """Show a desktop notification with critical urgency, which keeps it visible until dismissed.

    User text belongs in `title`, because `detail` may be parsed as markup.
    """
    from desktop_notifier import DesktopNotifier, Urgency

    # The log records contain the notification text.
    logging.getLogger("desktop_notifier").setLevel(logging.CRITICAL)
    notifier, dispatch_event = DesktopNotifier(app_name="edge-arm"), asyncio.Event()
    with suppress(Exception):  # The library has no base exception.
        async with asyncio.timeout(TIMEOUT_SECONDS):
            if await notifier.get_capabilities():  # The dummy backend has none, and reports every send as dispatched.
                await notifier.send(title, detail, Urgency.Critical, timeout=0, on_dispatched=dispatch_event.set)
    if not dispatch_event.is_set():
        raise DeliveryError(
            f"No desktop took the notification, so the reminder stays due. Log in to one, or set {_SET_COMMAND_HINT}."
        )
