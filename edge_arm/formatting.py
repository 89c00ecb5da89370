"""Format entries as text, shared by the chat and the command line."""

from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import PurePath

from edge_arm.records import Entry


def format_day(day: date, today: date) -> str:
    is_within_half_year = abs((day - today).days) < 180
    return f"{day:%A %-d %B}" if is_within_half_year else f"{day:%A %-d %B %Y}"


def format_entry_time(entry: Entry, today: date) -> str:
    if not entry.start or not entry.end:
        return ""
    first_day, last_day = entry.start.date(), (entry.end - timedelta(seconds=1)).date()
    text = format_day(first_day, today)
    if not entry.all_day:
        text += f", {entry.start:%H:%M}"
    if last_day > first_day + timedelta(not entry.all_day):
        return f"{text} to {format_day(last_day, today)}"
    return f"{text} to {entry.end:%H:%M}" if entry.end > entry.start and not entry.all_day else text


def format_short_day(entry: Entry, today: date) -> str:
    if not entry.start:
        return ""
    first_day = entry.start.date()
    year_suffix = f" {first_day.year}" if abs((first_day - today).days) >= 180 else ""
    return {0: "Today", 1: "Tomorrow"}.get((first_day - today).days, f"{first_day:%a %-d %b}{year_suffix}")


def format_time_range(entry: Entry) -> str:
    if not entry.start or not entry.end:
        return ""
    last_day = (entry.end - timedelta(seconds=1)).date()
    if last_day > entry.start.date() + timedelta(not entry.all_day):
        return f"to {last_day:%-d %b}"
    if entry.all_day:
        return "all day"
    return f"{entry.start:%H:%M}" + (f"–{entry.end:%H:%M}" if entry.end > entry.start else "")


def get_entry_tags(entry: Entry) -> list[str]:
    tags = [
        tag
        for tag, is_applicable in (("reminder", entry.kind == "reminder"), ("repeats", entry.repeats))
        if is_applicable
    ]
    return [*tags, PurePath(entry.source).name] if entry.source else tags


def format_entry_text(entry: Entry) -> str:
    return f"{entry.text} ({', '.join(get_entry_tags(entry))})" if get_entry_tags(entry) else entry.text


def format_entry(entry: Entry, today: date) -> str:
    return f"{format_entry_time(entry, today)}: {format_entry_text(entry)}" if entry.start else format_entry_text(entry)


def format_entries(entries: Iterable[Entry], today: date) -> str:
    return "\n".join(f"- {format_entry(entry, today)}" for entry in entries)


def format_list_items(list_name: str, entries: Iterable[Entry]) -> str:
    return f"{list_name[:1].upper()}{list_name[1:]}: {', '.join(entry.text for entry in entries) or 'nothing'}"
