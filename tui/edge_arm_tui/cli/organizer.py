"""Commands that print the lists, the agenda and the reminders without loading a model."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime

import click

import edge_arm
from edge_arm import Entry, InputError, formatting, replace_control_characters
from edge_arm_tui.cli.console import json_option, print_result

_reveal_option = click.option("--reveal", is_flag=True, help="Show hidden entries, passwords and codes.")


@click.command()
@_reveal_option
@json_option
def today(reveal: bool, as_json: bool) -> None:
    """Today's events, and the open tasks and reminders, overdue ones too."""
    with edge_arm.Organizer.open() as organizer:
        _print_entries(as_json, _sanitize_entries(organizer.today(), reveal), organizer.now(), "Nothing is on today.")


@click.command()
@click.option("--days", type=int, default=14, show_default=True, help="How many days, from today.")
@click.option("--ics", is_flag=True, help="Write a calendar file to standard output.")
@_reveal_option
@json_option
def agenda(days: int, ics: bool, reveal: bool, as_json: bool) -> None:
    """What is coming up."""
    if ics and as_json:
        raise InputError("A calendar file is not JSON. Give either --ics or --json.")
    with edge_arm.Organizer.open() as organizer:
        entries, now = _sanitize_entries(organizer.agenda(days), reveal), organizer.now()
    if ics:
        from edge_arm import serialize_calendar

        click.echo(serialize_calendar(entries, datetime.now(UTC)), nl=False)
    else:
        _print_entries(as_json, entries, now, "Nothing is coming up.")


@click.command()
@click.argument("name", nargs=-1)
@_reveal_option
@json_option
def lists(name: tuple[str, ...], reveal: bool, as_json: bool) -> None:
    """Every list with its open items, or the one called NAME."""
    with edge_arm.Organizer.open() as organizer:
        items_by_list = {
            list_name: _sanitize_entries(items, reveal)
            for list_name, items in organizer.lists(" ".join(name) or None).items()
        }
    print_result(
        as_json,
        items_by_list,
        [formatting.format_list_items(*pair) for pair in items_by_list.items()] or ["No list has anything on it."],
    )


@click.command()
@click.option("--notify", is_flag=True, help="Deliver each that has not rung, by reminder_command or on the desktop.")
@_reveal_option
@json_option
def due(notify: bool, reveal: bool, as_json: bool) -> None:
    """The reminders whose time has come and that are not done. Looking does not clear them."""
    with edge_arm.Organizer.open() as organizer:
        if notify:
            from edge_arm.notifications import deliver_due_reminders

            deliver_due_reminders(organizer)
        _print_entries(as_json, _sanitize_entries(organizer.due(), reveal), organizer.now(), "Nothing is due.")


def _sanitize_entries(entries: Iterable[Entry], reveal: bool) -> list[Entry]:
    """Replace control characters, and mask secrets unless `reveal` is set."""
    return [
        replace(entry, text=replace_control_characters(entry.text))
        for entry in (entries if reveal else map(edge_arm.mask_record, entries))
    ]


def _print_entries(as_json: bool, entries: list[Entry], now: datetime, empty_message: str) -> None:
    print_result(as_json, entries, [formatting.format_entry(entry, now.date()) for entry in entries] or [empty_message])


COMMANDS = (today, agenda, lists, due)
