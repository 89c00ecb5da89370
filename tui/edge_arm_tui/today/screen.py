"""Today screen: an editable view of the week's agenda, the reminders and all lists."""

from asyncio import Lock, to_thread
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from itertools import groupby
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Footer

from edge_arm import Change, Entry, formatting
from edge_arm_tui import actions, labels
from edge_arm_tui.dialogs import MenuDialog, TextInputDialog
from edge_arm_tui.formatting import truncate_to_line
from edge_arm_tui.grouped_list import GroupedList
from edge_arm_tui.labels import MUTED_STYLE, style_heading, style_muted
from edge_arm_tui.tab_screen import TabScreen
from edge_arm_tui.top_bar import TopBar
from edge_arm_tui.workers import get_app, get_session, run_as_job, show_notification

_AGENDA_DAYS = 7
_MAX_ENTRIES = 200
"""Maximum number of entries shown for the agenda and for each list."""
Row = tuple[Content, Entry | None]


class WeekSummary(NamedTuple):
    today: date
    due_entries: list[Entry]
    agenda: list[Entry]
    other_reminders: list[Entry]
    """Reminders that are due after the agenda period or have no time."""
    lists: dict[str, list[Entry]]


class TodayScreen(TabScreen):
    FOOTER_KEYS = "space a m z u ctrl+g f1", "ctrl+r escape ctrl+q"
    BINDINGS: ClassVar[list[BindingType]] = actions.build_bindings("today")

    def __init__(self) -> None:
        super().__init__()
        self._agenda, self._lists = GroupedList[Entry]("agenda"), GroupedList[Entry]("lists")
        self._completed_entries: list[Entry] = []
        """Entries marked done on this screen, which remain visible until the screen is closed."""
        self._undo_stack: list[Callable[[], object]] = []
        self._reload_lock, self._list_names = Lock(), list[str]()

    def compose(self) -> ComposeResult:
        yield from (TopBar("today"), Horizontal(self._agenda, self._lists))
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self._agenda.border_title, self._lists.border_title = "This week", "Lists"

    async def clear_content(self) -> None:
        async with self._reload_lock:
            self._completed_entries, self._undo_stack = [], []
            self._agenda.clear_rows()
            self._lists.clear_rows()

    @run_as_job
    async def reload_content(self) -> None:
        async with self._reload_lock:
            week = await to_thread(self._load_week)
            self._list_names = list(week.lists)
            self._agenda.set_rows(self._iter_agenda_rows(week))
            self._lists.set_rows(self._iter_list_rows(week))

    def on_option_list_option_selected(self) -> None:
        self.action_tick()

    def action_side(self) -> None:
        self.focus_next()

    @run_as_job
    async def action_tick(self) -> None:
        if not (entry := self._current_entry) or entry.kind == "event":
            show_notification(self, "Only items and reminders are ticked off. To cancel an event, say so in the chat.")
            return
        is_done = entry not in self._completed_entries
        await to_thread(self._set_done, entry, is_done)
        self._undo_stack.append(partial(self._set_done, entry, not is_done))
        self.reload_content()

    @run_as_job
    async def action_add(self) -> None:
        editor, entry = get_session(self).bank.entry_editor, self._current_entry
        list_names = list(dict.fromkeys([*self._list_names, "shopping", "to-do"]))
        list_name = entry.list_name if entry and self._lists.has_focus else ""
        list_names.sort(key=lambda candidate_name: candidate_name != list_name)
        options = [
            *(f"An item: {truncate_to_line(option_name)}" for option_name in list_names),
            "An item on a new list",
            "An event",
            "A reminder",
        ]
        initial_index = 0 if self._lists.has_focus else len(options) - 2
        if (selected_index := await self.app.push_screen_wait(MenuDialog("Add", "", options, initial_index))) is None:
            return
        if selected_index > len(list_names):
            if text := await TextInputDialog(
                options[selected_index], "What, and when? Such as: dentist friday 3pm"
            ).prompt_text(self):
                await self._apply_change(
                    partial(editor.add_event, text, as_reminder=selected_index == len(options) - 1)
                )
            return
        list_name = (
            list_names[selected_index]
            if selected_index < len(list_names)
            else await TextInputDialog("A new list", "What is it called?").prompt_text(self)
        )
        if list_name and (
            text := await TextInputDialog(
                f"Add to {truncate_to_line(list_name, 40)}", "Commas part several."
            ).prompt_text(self)
        ):
            await self._apply_change(partial(editor.add_items, text, list_name))

    @run_as_job
    async def action_move(self) -> None:
        if not (entry := self._current_entry) or not entry.start:
            show_notification(self, "Only what has a day can be moved.")
        elif time_text := await TextInputDialog(
            "Move", f"{self._format_text(entry)}\nTo which day or time?"
        ).prompt_text(self):
            await self._apply_change(partial(get_session(self).bank.entry_editor.reschedule_entry, entry, time_text))

    @run_as_job
    async def action_snooze(self) -> None:
        organizer, entry = get_session(self).bank.organizer, self._current_entry
        if not entry or entry not in await to_thread(organizer.due):
            show_notification(self, "Only a reminder that is due can be snoozed. m moves any other.")
            return
        await to_thread(organizer.snooze, entry)
        self._undo_stack.append(partial(organizer.cancel_snooze, entry))
        show_notification(self, "It will ring again in 10 minutes.")
        self.reload_content()

    @run_as_job
    async def action_undo(self) -> None:
        if not self._undo_stack:
            show_notification(self, "Nothing was changed here, so there is nothing to undo.")
            return
        await to_thread(self._undo_stack.pop())
        self.reload_content()

    @property
    def _current_entry(self) -> Entry | None:
        return (self._lists if self._lists.has_focus else self._agenda).current_record

    def _set_done(self, entry: Entry, is_done: bool) -> None:
        get_session(self).bank.organizer.done(entry, is_done)
        self._completed_entries = (
            [*self._completed_entries, entry]
            if is_done
            else [completed_entry for completed_entry in self._completed_entries if completed_entry != entry]
        )

    async def _apply_change(self, operation: Callable[[], Change]) -> None:
        self._undo_stack.append(partial(get_session(self).bank.undo, await to_thread(operation)))
        self.reload_content()

    def _load_week(self) -> WeekSummary:
        organizer = get_session(self).bank.organizer
        due_entries, lists = organizer.due(), organizer.lists()
        agenda = [entry for entry in organizer.agenda(_AGENDA_DAYS) if entry not in due_entries][:_MAX_ENTRIES]
        displayed_keys = {(entry.memories[0], entry.number) for entry in (*due_entries, *agenda)}
        other_reminders = [
            entry for entry in organizer.get_open_reminders() if (entry.memories[0], entry.number) not in displayed_keys
        ]
        return WeekSummary(organizer.now().date(), due_entries, agenda, other_reminders, lists)

    def _iter_agenda_rows(self, week: WeekSummary) -> Iterator[Row]:
        def get_display_date(entry: Entry) -> date:
            return max(entry.start.date(), week.today) if entry.start else week.today

        sections = {"Due": week.due_entries, f"Today, {week.today:%A %-d %B}": []}
        for entry_date, entries in groupby(week.agenda, key=get_display_date):
            sections[f"{'Today, ' * (entry_date == week.today)}{entry_date:%A %-d %B}"] = list(entries)
        sections |= {
            "Other reminders": week.other_reminders,
            "Done": [
                completed_entry for completed_entry in self._completed_entries if completed_entry.kind == "reminder"
            ],
        }
        separator_rows: list[Row] = []
        for title, section_entries in sections.items():
            if section_entries or title.startswith("Today"):
                yield from (
                    *separator_rows,
                    (Content.styled(title, "bold $text-accent") if title == "Due" else style_heading(title), None),
                )
                is_dated = title in ("Due", "Other reminders", "Done")
                for entry in section_entries:
                    is_today = entry.start and entry.start.date() == week.today
                    prefix = (
                        formatting.format_short_day(entry, week.today)
                        if is_dated and not is_today
                        else formatting.format_time_range(entry)
                    )
                    yield self._build_row(entry, f"{prefix:<12}"), entry
                yield from () if section_entries else [(style_muted("Nothing is on. a adds something."), None)]
                separator_rows = [(Content(), None)]

    def _iter_list_rows(self, week: WeekSummary) -> Iterator[Row]:
        lists = {name: items[:_MAX_ENTRIES] for name, items in week.lists.items()}
        for entry in (entry for entry in self._completed_entries if entry.kind == "item"):
            lists.setdefault(entry.list_name, []).append(entry)
        for section_index, (name, items) in enumerate(sorted(lists.items())):
            yield from [(Content(), None)] if section_index else ()
            yield style_heading(name[:1].upper() + name[1:]), None
            for entry in sorted(items, key=lambda entry: (entry.memories[0], entry.number)):
                yield self._build_row(entry, ""), entry
        if not lists:
            yield style_muted("None yet. a adds an item."), None

    def _build_row(self, entry: Entry, prefix: str) -> Content:
        is_done = entry in self._completed_entries
        checkbox = "" if entry.kind == "event" else "☑ " if is_done else "☐ "
        notes = " · ".join(note for note in formatting.get_entry_tags(entry) if note != "reminder")
        return Content.assemble(
            (prefix, MUTED_STYLE),
            checkbox,
            (self._format_text(entry), f"strike {MUTED_STYLE}" if is_done else ""),
            (f"  {truncate_to_line(notes)}", MUTED_STYLE),
        )

    def _format_text(self, entry: Entry) -> str:
        return labels.format_record_text(entry, get_app(self).revealed)
