"""People screen: a searchable list of known people and the PersonCard of the highlighted person."""

from asyncio import Lock, to_thread
from collections.abc import Iterator
from datetime import date
from pathlib import PurePath
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Footer, Input, OptionList

from edge_arm import Memory, Reach, formatting
from edge_arm_tui import actions, labels
from edge_arm_tui.correction_flow import run_correction_flow
from edge_arm_tui.formatting import truncate_to_line
from edge_arm_tui.grouped_list import GroupedList
from edge_arm_tui.labels import MUTED_STYLE, style_heading, style_muted
from edge_arm_tui.purge_flow import run_purge_flow
from edge_arm_tui.tab_screen import TabScreen
from edge_arm_tui.top_bar import TopBar
from edge_arm_tui.workers import get_app, get_session, run_as_job, show_notification

if TYPE_CHECKING:
    from edge_arm import Person, PersonCard

_MAX_LISTED_PEOPLE = 500


class Panes(Horizontal):
    # Bound on this container so that letters trigger actions in the panes, but not in the search input.
    BINDINGS: ClassVar[list[BindingType]] = actions.build_bindings("people", "screen.")


class PeopleScreen(TabScreen):
    AUTO_FOCUS = "#names"
    FOOTER_KEYS = "c x slash ctrl+r ctrl+g f1", "escape ctrl+q"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("down", "app.focus('names')", show=False)]

    def __init__(self) -> None:
        super().__init__()
        self._search_input = Input(placeholder="/ finds a name", compact=True, select_on_focus=False)
        self._search_input.cursor_blink = False
        self._name_list: GroupedList[Person] = GroupedList("names")
        self._card = GroupedList[Memory]("card")
        self._people: list[Person] = []
        self._list_lock, self._card_lock = Lock(), Lock()

    def compose(self) -> ComposeResult:
        yield from (TopBar("people"), self._search_input, Panes(self._name_list, self._card))
        yield Footer(compact=True, show_command_palette=False)

    async def clear_content(self) -> None:
        async with self._list_lock, self._card_lock:
            self._people, self._card.border_title = [], ""
            self._search_input.clear()
            self._name_list.clear_rows()
            self._card.clear_rows()

    @run_as_job
    async def reload_content(self) -> None:
        async with self._list_lock:
            self._people = await to_thread(get_session(self).bank.people.list_people)
            self.on_input_changed()

    def on_input_changed(self) -> None:
        query = self._search_input.value.strip().casefold()
        matches = [
            candidate
            for candidate in self._people
            if query in " ".join([candidate.name, *candidate.other_names]).casefold()
        ]
        overflow_rows = (
            [(style_muted(f"and {len(matches) - _MAX_LISTED_PEOPLE:,} more"), None)]
            if len(matches) > _MAX_LISTED_PEOPLE
            else []
        )
        self._name_list.set_rows(
            [
                *((Content(truncate_to_line(person.name)), person) for person in matches[:_MAX_LISTED_PEOPLE]),
                *overflow_rows,
            ]
        )
        self._name_list.border_title = f"{len(matches):,} known"
        self._show_card()

    def on_input_submitted(self) -> None:
        self._name_list.focus()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if event.option_list is self._name_list:
            self._show_card()

    def on_option_list_option_selected(self) -> None:
        self._card.focus()

    def action_side(self) -> None:
        (self._name_list if self._card.has_focus else self._card).focus()

    def action_search(self) -> None:
        self._search_input.focus()

    @run_as_job
    async def action_correct(self) -> None:
        if self._card.has_focus and (memory := self._card.current_record) and memory.status != "superseded":
            await run_correction_flow(get_app(self), (memory,))
            self.reload_content()
        else:
            show_notification(self, "Press → and choose a current fact on the card first.")

    @run_as_job
    async def action_forget(self) -> None:
        if self._card.has_focus and (memory := self._card.current_record):
            run_purge_flow(get_app(self), Reach((memory,)))
        elif person := self._name_list.current_record:
            run_purge_flow(get_app(self), await to_thread(get_session(self).bank.select, person=person.name))

    @run_as_job
    async def _show_card(self) -> None:
        person, bank = self._name_list.current_record, get_session(self).bank
        async with self._card_lock:
            if not person:
                placeholder = (
                    "Nobody has that name." if self._people else "Nobody yet. Try: my sister Ana lives in Leeds."
                )
                self._card.border_title = ""
                self._card.set_rows([(style_muted(placeholder), None)])
            elif person is self._name_list.current_record:  # Skip stale highlights caused by key repeat.
                card, now = await to_thread(lambda: (bank.people.build_person_card(person), bank.now()))
                self._card.border_title = Content(truncate_to_line(person.name))
                self._card.set_rows(self._iter_card_rows(card, now.date()))

    def _iter_card_rows(self, card: PersonCard, today: date) -> Iterator[tuple[Content, Memory | None]]:
        revealed = get_app(self).revealed

        def build_dated_row(memory: Memory, style: str = "") -> tuple[Content, Memory]:
            text = labels.format_record_text(memory, revealed)
            return Content.assemble((f"{memory.at:%b %Y}  ", MUTED_STYLE), (text, style)), memory

        date_lines = [
            f"{formatting.format_entry_time(entry, today)}: {labels.format_record_text(entry, revealed)}"
            for entry in card.dates
        ]
        chat_source_labels = ["what you told me"] * any(
            memory.kind != "passage" for memory in (*card.facts, *card.history)
        )
        sections: dict[str, list[tuple[Content, Memory | None]]] = {
            "Also called": [(Content(truncate_to_line(", ".join(card.person.other_names))), None)]
            * bool(card.person.other_names),
            "Now": [build_dated_row(memory) for memory in card.facts],
            "Dates": [(Content(line), None) for line in date_lines],
            "Before": [build_dated_row(memory, f"italic {MUTED_STYLE}") for memory in card.history],
            "From": [
                (
                    style_muted(
                        truncate_to_line(
                            ", ".join([*chat_source_labels, *(PurePath(path).name for path in card.sources)])
                        )
                    ),
                    None,
                )
            ],
        }
        for section_index, (title, rows) in enumerate(pair for pair in sections.items() if pair[1]):
            yield from [(Content(), None)] if section_index else ()
            yield from ((style_heading(title), None), *rows)
