"""Summary of today's events, due reminders and open lists: compact above the input, full in the sidebar."""

from dataclasses import dataclass
from datetime import date, timedelta

from textual.content import Content

from edge_arm import Entry, Organizer, formatting
from edge_arm_tui import labels
from edge_arm_tui.formatting import truncate_to_line
from edge_arm_tui.labels import MUTED_STYLE, style_heading, style_muted

_MAX_SIDEBAR_ENTRIES = 5
_ENDED_EVENT_GRACE_PERIOD = timedelta(hours=1)
_MAX_COMPACT_ENTRIES = 12
"""Maximum number of entries per line of the compact summary. More never fit on one line."""


@dataclass(frozen=True)
class DaySummary:
    today: date
    today_entries: list[Entry]
    due_entries: list[Entry]
    upcoming_entries: list[Entry]
    lists: dict[str, list[Entry]]


def load_day_summary(organizer: Organizer) -> DaySummary:
    now, due_entries = organizer.now(), organizer.due()
    today = now.date()
    week_entries = [entry for entry in organizer.agenda(7) if entry not in due_entries and entry.kind != "item"]
    week_entries = [entry for entry in week_entries if entry.end and entry.end > now - _ENDED_EVENT_GRACE_PERIOD]
    today_entries = [entry for entry in week_entries if entry.start and entry.start.date() <= today]
    return DaySummary(
        today,
        today_entries,
        due_entries,
        [entry for entry in week_entries if entry not in today_entries],
        organizer.lists(),
    )


def render_compact_summary(summary: DaySummary, revealed: bool) -> Content:
    def format_timed_entry(entry: Entry) -> str:
        return f"{'' if entry.all_day else f'{entry.start:%H:%M} '}{labels.format_record_text(entry, revealed, 40)}"

    rows = {
        f"{summary.today:%a %-d %b}": [
            format_timed_entry(entry) for entry in summary.today_entries[:_MAX_COMPACT_ENTRIES]
        ]
        or ["Nothing more is on today"],
        "Due": [labels.format_record_text(entry, revealed, 40) for entry in summary.due_entries[:_MAX_COMPACT_ENTRIES]],
        "Open": [f"{truncate_to_line(name, 24)} {len(items)}" for name, items in summary.lists.items()],
    }
    lines = (
        Content.assemble((f"{label:<11}", "bold $text-accent" if label == "Due" else MUTED_STYLE), " · ".join(parts))
        for label, parts in rows.items()
        if parts
    )
    return Content("\n").join(lines)


def render_sidebar_summary(summary: DaySummary, revealed: bool) -> Content:
    def build_rows(entries: list[Entry], width: int, prefixes: list[str]) -> list[Content]:
        visible_rows = [
            Content.assemble((f"{prefix:<{width}}", MUTED_STYLE), labels.format_record_text(entry, revealed, 60))
            for prefix, entry in zip(prefixes, entries[:_MAX_SIDEBAR_ENTRIES], strict=False)
        ]
        return (
            [*visible_rows, style_muted(f"and {len(entries) - len(visible_rows)} more")]
            if entries[len(visible_rows) :]
            else visible_rows
        )

    today_rows = build_rows(
        summary.today_entries,
        9,
        [formatting.format_time_range(entry).partition("–")[0] for entry in summary.today_entries],
    )
    sections = [
        [style_heading(f"{summary.today:%A %-d %B}"), *(today_rows or [style_muted("Nothing more is on today.")])]
    ]
    if summary.due_entries:
        sections.append(
            [
                Content.styled("Due", "bold $text-accent"),
                *build_rows(summary.due_entries, 2, ["☐"] * _MAX_SIDEBAR_ENTRIES),
            ]
        )
    if summary.upcoming_entries:
        sections.append(
            [
                style_heading("This week"),
                *build_rows(
                    summary.upcoming_entries,
                    9,
                    [f"{upcoming_entry.start:%a %-d}" for upcoming_entry in summary.upcoming_entries],
                ),
            ]
        )
    for name, items in summary.lists.items():
        sections.append(
            [style_heading(name[:1].upper() + name[1:]), *build_rows(items, 2, ["☐"] * _MAX_SIDEBAR_ENTRIES)]
        )
    return Content("\n\n").join(Content("\n").join(section) for section in sections)
