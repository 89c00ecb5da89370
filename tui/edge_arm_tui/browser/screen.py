"""The memory browser."""

from asyncio import Lock, to_thread
from collections.abc import Callable, Iterator
from datetime import timedelta
from itertools import islice
from pathlib import PurePath
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.content import Content
from textual.widgets import Footer, Input, Static

from edge_arm import Memory, Reach
from edge_arm_tui import actions, labels
from edge_arm_tui.browser.detail import render_explanation
from edge_arm_tui.browser.memory_list import MemoryList
from edge_arm_tui.browser.view_tabs import build_view_tabs
from edge_arm_tui.correction_flow import run_correction_flow
from edge_arm_tui.dialogs import TextInputDialog
from edge_arm_tui.formatting import format_count, truncate_to_line
from edge_arm_tui.purge_flow import run_purge_flow
from edge_arm_tui.tab_screen import TabScreen
from edge_arm_tui.top_bar import TopBar
from edge_arm_tui.workers import get_app, get_session, run_as_job, show_notification

_PAGE_SIZE = 100
_NO_FILTER, _CHAT_SOURCE = "all", "said here"
_PERIOD_DAYS = {"today": 0, "last 7 days": 7, "last 30 days": 30, "last year": 365}
_OLDER_PERIOD = "before that"
_FILTER_VALUES = {
    "kind": (_NO_FILTER, "fact", "episode", "passage"),
    "status": (_NO_FILTER, "active", "pinned", "standing", "essential", "stale", "superseded", "released"),
    "source": (_NO_FILTER, _CHAT_SOURCE),
    "period": (_NO_FILTER, *_PERIOD_DAYS, _OLDER_PERIOD),
    "order": ("newest", "oldest", "strongest", "weakest", "important"),
}
_FILTER_KEYS = {"kind": "k", "status": "s", "source": "f", "period": "w", "order": "o"}
_FILTER_LABELS = labels.KIND_LABELS | labels.STATUS_LABELS | {"standing": "instruction"}
_MAX_SOURCE_FILES = 8


class Panes(Container):
    # Bound on this container so that letters trigger actions in the list and detail pane, but not in the search input.
    BINDINGS: ClassVar[list[BindingType]] = [
        *actions.build_bindings("browser", "screen."),
        *actions.build_bindings("memory", "screen."),
    ]


class BrowserScreen(TabScreen):
    FOOTER_KEYS = "p c h x v ctrl+r f1", "r u ctrl+g escape ctrl+q"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "Back"),
        Binding("down", "focus_list", show=False),
    ]

    def __init__(self, memory_ids: tuple[int, ...] = ()) -> None:
        """Create the screen. If `memory_ids` is given, list only those memories until the search or
        a filter changes.
        """
        super().__init__()
        self._memory_ids = memory_ids
        self._search_input = Input(
            placeholder="Type to search by words or meaning. ↓ goes to the list and its keys.", compact=True
        )
        self._search_input.cursor_blink = self._search_input.select_on_focus = False
        self._list, self._detail, self._filter_line = MemoryList(), Static(markup=False), Static(id="filters")
        self._detail_pane = VerticalScroll(self._detail, id="detail")
        self._filters = {name: values[0] for name, values in _FILTER_VALUES.items()}
        self._default_query = self._build_query()
        self._remaining_memories: Iterator[Memory] = iter(())
        self._list_lock, self._detail_lock = Lock(), Lock()
        self._loaded_query: object = None
        self._is_fully_loaded = False

    def compose(self) -> ComposeResult:
        yield from (TopBar("memory"), build_view_tabs("memories"), self._search_input, self._filter_line)
        yield Panes(self._list, self._detail_pane)
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        (self._list if self._memory_ids else self._search_input).focus()

    def on_input_changed(self) -> None:
        self.reload_content(only_if_changed=True)

    def on_input_submitted(self) -> None:
        self._list.focus()

    def on_resize(self) -> None:
        self.call_after_refresh(self.on_option_list_option_highlighted)

    def on_option_list_option_selected(self) -> None:
        self.action_open()

    @run_as_job
    async def on_option_list_option_highlighted(self) -> None:
        memory = self._list.current_memory
        async with self._detail_lock:
            # Skip stale highlights caused by key repeat.
            if memory and memory is self._list.current_memory:
                explanation = await to_thread(get_session(self).bank.explain, memory.id)
                if memory is self._list.current_memory:
                    self._detail.update(
                        render_explanation(
                            explanation, self._detail_pane.content_size.width - 1, get_app(self).revealed
                        )
                    )

    @run_as_job
    async def on_memory_list_near_end(self) -> None:
        async with self._list_lock:
            if self._list.is_near_end and not self._is_fully_loaded:
                self._list.append_memories(await self._fetch_page(_PAGE_SIZE))
                self._show_filters()

    async def clear_content(self) -> None:
        async with self._list_lock:
            self._search_input.clear()  # The search terms may contain the purged text.
            self._list.blank_rows()
            self._detail.update("")

    @run_as_job
    async def reload_content(self, *, only_if_changed: bool = False) -> None:
        async with self._list_lock:
            query = self._build_query()
            is_same_query, self._loaded_query = query == self._loaded_query, query
            if is_same_query and only_if_changed:  # An earlier call already loaded this query.
                return
            self._remaining_memories = await to_thread(self._query_memories, query)
            self._list.set_memories(
                await self._fetch_page(max((len(self._list.memories) + 1) * is_same_query, _PAGE_SIZE)),
                keep_position=is_same_query,
            )
        self._show_filters()
        self._detail_pane.border_subtitle = "Enter reads, Esc returns" if self._list.memories else ""
        self.set_class(not self._list.memories, "-empty")
        if self._list.memories:
            self.on_option_list_option_highlighted()
        elif any(value is not None for name, value in query.items() if name != "order"):
            self._detail.update("Nothing matches. Type fewer words, or press ↓ and change a filter; a adds one.")
        else:
            self._detail.update("Nothing is remembered yet. Press Esc and tell me something, or Ctrl+O to import.")

    def action_back(self) -> None:
        if self._detail_pane.has_focus:
            self._list.focus()
        else:
            self.call_later(self.app.run_action, "chat")

    def action_open(self) -> None:
        if self._list.current_memory:
            self._detail_pane.focus()

    def action_focus_list(self) -> None:
        self._list.focus()

    def action_search(self) -> None:
        self._search_input.focus()

    def action_select(self) -> None:
        self._list.toggle_selection()
        self._show_filters()

    def action_kind(self) -> None:
        self._cycle_filter("kind")

    def action_status(self) -> None:
        self._cycle_filter("status")

    def action_period(self) -> None:
        self._cycle_filter("period")

    async def action_view(self) -> None:
        await self.app.run_action("replaced")

    def action_order(self) -> None:
        self._cycle_filter("order")

    @run_as_job
    async def action_source(self) -> None:
        paths = [source.path for source in await to_thread(get_session(self).bank.sources)]
        directories = list(dict.fromkeys(str(PurePath(path).parent) for path in paths))
        self._cycle_filter("source", *(paths if len(paths) <= _MAX_SOURCE_FILES else directories))

    def action_pin(self) -> None:
        pinned = not all(memory.pinned for memory in self._list.target_memories)
        self._apply_operation(
            "Pinned" if pinned else "Unpinned", lambda reach: get_session(self).bank.pin(reach, pinned)
        )

    def action_standing(self) -> None:
        is_instruction, bank = not all(memory.standing for memory in self._list.target_memories), get_session(self).bank
        self._apply_operation(
            "Now an instruction:" if is_instruction else "No longer an instruction:",
            lambda reach: bank.instruct(reach, is_instruction),
        )

    def action_essential(self) -> None:
        def toggle_essential(reach: Reach) -> list[Memory]:
            bank = get_session(self).bank
            essential_ids = {essential.memory.id for essential in bank.essentials(get_session(self).assistant.speaker)}
            return bank.mark_essential(reach, not all(memory.id in essential_ids for memory in reach.memories))

        self._apply_operation("Changed the essentials by", toggle_essential)

    def action_hide(self) -> None:
        hidden = not all(memory.hidden for memory in self._list.target_memories)
        ids, app = {memory.id for memory in self._list.target_memories}, get_app(self)
        app.hidden_ids = app.hidden_ids | ids if hidden else app.hidden_ids - ids
        self._apply_operation(
            "Hid" if hidden else "No longer hiding", lambda reach: get_session(self).bank.hide(reach, hidden)
        )

    def action_release(self) -> None:
        self._apply_operation("Set aside", lambda reach: get_session(self).bank.release(reach).retired)

    def action_restore(self) -> None:
        self._apply_operation("Restored", lambda reach: get_session(self).bank.restore(reach).restored)

    def action_unlearn(self) -> None:
        def unlearn_lessons(reach: Reach) -> set[int]:
            bank, ids = get_session(self).bank, {memory.id for memory in reach.memories}
            return {
                lesson.memory
                for lesson in bank.unlearn(*(lesson.id for lesson in bank.lessons() if lesson.memory in ids))
            }

        self._apply_operation("Undid the learning on", unlearn_lessons)

    @run_as_job
    async def action_correct(self) -> None:
        if target_memories := self._list.target_memories:
            await run_correction_flow(get_app(self), target_memories)
            self._list.selected_ids.clear()
            self.reload_content()

    @run_as_job
    async def action_add(self) -> None:
        if text := await TextInputDialog("Add", 'A fact, or an instruction such as "Always use metric".').prompt_text(
            self
        ):
            await to_thread(get_session(self).bank.remember, text, speaker=get_session(self).assistant.speaker)
            self.reload_content()

    def action_purge(self) -> None:
        if target_memories := self._list.target_memories:
            run_purge_flow(get_app(self), Reach(target_memories))

    @run_as_job
    async def _apply_operation(self, message_prefix: str, operation: Callable[[Reach], Any]) -> None:
        changed_records = await to_thread(operation, Reach(self._list.target_memories))
        show_notification(
            self,
            f"{message_prefix} {format_count(len(changed_records), 'memory')}."
            if changed_records
            else "That changes nothing here.",
        )
        self._list.selected_ids.clear()
        self.reload_content()

    def _query_memories(self, query: dict[str, Any]) -> Iterator[Memory]:
        bank, query = get_session(self).bank, dict(query)
        if self._memory_ids and query == self._default_query:
            return filter(None, (bank.explain(id_).memory for id_ in self._memory_ids))
        self._memory_ids = ()
        if query["status"] == "essential":
            return iter(
                {
                    essential.memory.id: essential.memory
                    for essential in bank.essentials(get_session(self).assistant.speaker)
                }.values()
            )
        if period := query.pop("period"):
            midnight = bank.now().replace(hour=0, minute=0, second=0, microsecond=0)
            query["until" if period == _OLDER_PERIOD else "since"] = midnight - timedelta(_PERIOD_DAYS.get(period, 365))
        return bank.browse(**query, by_meaning=True)

    async def _fetch_page(self, count: int) -> list[Memory]:
        memories = await to_thread(lambda: list(islice(self._remaining_memories, count)))
        self._is_fully_loaded = len(memories) < count
        return memories

    def _show_filters(self) -> None:
        segments = []
        for name, value in self._filters.items():
            is_set = value != _NO_FILTER
            label = truncate_to_line(_FILTER_LABELS.get(value) or PurePath(value).name or value, 14) if is_set else name
            key_link = labels.build_action_link(f"screen.{name}", _FILTER_KEYS[name])
            segments.append(Content.assemble(key_link, " ", (label, "bold $foreground" if is_set else "")))
        self._filter_line.update(Content("   ").join(segments))
        count_label = f"{len(self._list.memories):,}{'' if self._is_fully_loaded else '+'}"
        selected_count = len(self._list.selected_ids)
        self._list.border_title = (
            f"{selected_count} selected of {count_label}" if selected_count else f"{count_label} found"
        )

    def _cycle_filter(self, name: str, *extra_values: str) -> None:
        values = [*_FILTER_VALUES[name], *extra_values]
        index = values.index(self._filters[name]) if self._filters[name] in values else -1
        self._filters[name] = values[(index + 1) % len(values)]
        self.reload_content()

    def _build_query(self) -> dict[str, Any]:
        query: dict[str, Any] = {name: None if value == _NO_FILTER else value for name, value in self._filters.items()}
        if query["status"] in ("pinned", "standing"):
            query |= {query["status"]: True, "status": "active"}
        return query | {
            "query": self._search_input.value or None,
            "source": {_CHAT_SOURCE: ""}.get(query["source"], query["source"]),
        }
