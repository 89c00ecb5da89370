"""Banner above the input that shows due reminders until they are done or snoozed."""

from datetime import date

from textual.content import Content
from textual.widgets import Static

from edge_arm import Entry, formatting
from edge_arm_tui import labels

_ACTION_LINKS_MARKUP = "[@click=screen.done]Ctrl+T done[/]  [@click=screen.snooze]Ctrl+S snooze 10 minutes[/]"


class ReminderBanner(Static):
    def __init__(self) -> None:
        super().__init__(id="banner")
        self.entries: list[Entry] = []
        """The due reminders. The done and snooze actions apply to the first entry."""
        self.display = False

    def set_entries(self, entries: list[Entry], today: date, revealed: bool) -> None:
        self.entries, self.display = entries, bool(entries)
        if not entries:
            self.update("")
            return
        overflow_suffix = f" (and {len(entries) - 1} more)" if entries[1:] else ""
        reminder_line = Content.assemble(
            (f"Reminder: {labels.format_record_text(entries[0], revealed)}", "bold"),
            f" · {formatting.format_entry_time(entries[0], today)}{overflow_suffix}",
        )
        self.update(Content("\n").join([reminder_line, Content.from_markup(_ACTION_LINKS_MARKUP)]))
