"""Screen that lists each superseded memory beside its replacement, with a key binding to restore it."""

from asyncio import Lock, to_thread
from collections.abc import Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.widgets import Footer

from edge_arm import Memory
from edge_arm_tui import actions, labels
from edge_arm_tui.browser.view_tabs import build_view_tabs
from edge_arm_tui.grouped_list import GroupedList
from edge_arm_tui.labels import MUTED_STYLE, style_muted
from edge_arm_tui.tab_screen import TabScreen
from edge_arm_tui.top_bar import TopBar
from edge_arm_tui.workers import get_app, get_session, run_as_job, show_notification

_DATE_COLUMN_WIDTH = 13


class ReplacedScreen(TabScreen):
    FOOTER_KEYS = "u v ctrl+r ctrl+g f1", "escape ctrl+q"
    BINDINGS: ClassVar[list[BindingType]] = [*actions.build_bindings("replaced"), *actions.build_bindings("memory")]

    def __init__(self) -> None:
        super().__init__()
        self._list, self._reload_lock = GroupedList[Memory](), Lock()

    def compose(self) -> ComposeResult:
        yield from (TopBar("memory"), build_view_tabs("replaced"), self._list)
        yield Footer(compact=True, show_command_palette=False)

    def on_resize(self) -> None:
        self.call_after_refresh(self.reload_content)

    async def clear_content(self) -> None:
        async with self._reload_lock:
            self._list.clear_rows()

    @run_as_job
    async def reload_content(self) -> None:
        async with self._reload_lock:
            self._list.set_rows(self._iter_rows(await to_thread(get_session(self).bank.replacements)))

    async def action_view(self) -> None:
        await self.app.run_action("overview")

    @run_as_job
    async def action_undo(self) -> None:
        if old_memory := self._list.current_record:
            await to_thread(get_session(self).bank.restore, old_memory.id)
            show_notification(self, "Undone: both are current.")
            self.reload_content()

    def _iter_rows(self, pairs: list[tuple[Memory, Memory]]) -> Iterator[tuple[Content, Memory | None]]:
        if not pairs:
            yield (
                style_muted(
                    "Nothing has been replaced. When something new takes the place of something old, it shows here."
                ),
                None,
            )
            return
        column_width, revealed = (
            max((self._list.content_size.width - _DATE_COLUMN_WIDTH - 4) // 2, 10),
            get_app(self).revealed,
        )
        yield (
            Content.styled(
                f"{'Replaced':<{_DATE_COLUMN_WIDTH}}{'Before':<{column_width + 3}}Now", labels.HEADING_STYLE
            ),
            None,
        )
        for old_memory, new_memory in pairs:
            old_cell = style_muted(labels.format_record_text(old_memory, revealed)).truncate(
                column_width, ellipsis=True, pad=True
            )
            date_cell = f"{labels.format_date(new_memory.at.date()):<{_DATE_COLUMN_WIDTH}}"
            yield (
                Content.assemble(
                    (date_cell, MUTED_STYLE),
                    old_cell,
                    (" → ", "$text-accent"),
                    labels.format_record_text(new_memory, revealed),
                ),
                old_memory,
            )
