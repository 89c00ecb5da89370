"""Overview screen: charts of the store's statistics, unresolved conflicts and decaying memories."""

from asyncio import Lock, to_thread
from collections.abc import Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Grid
from textual.content import Content
from textual.widgets import Footer, Static

from edge_arm import Memory, Stats, format_size
from edge_arm_tui import actions, charts, labels
from edge_arm_tui.browser.view_tabs import build_view_tabs
from edge_arm_tui.dialogs import ChoiceDialog
from edge_arm_tui.formatting import format_count
from edge_arm_tui.grouped_list import GroupedList
from edge_arm_tui.tab_screen import TabScreen
from edge_arm_tui.top_bar import TopBar
from edge_arm_tui.workers import get_app, get_session, run_as_job

_KIND_LABELS = {"fact": "facts", "episode": "remarks", "passage": "files"}
_KEEP_BOTH_LABEL, _KEEP_NEWER_LABEL = "Both are true", "The newer replaces it"


class OverviewScreen(TabScreen):
    FOOTER_KEYS = "v ctrl+r ctrl+g f9 f1", "escape ctrl+q"
    BINDINGS: ClassVar[list[BindingType]] = actions.build_bindings("memory")

    def __init__(self) -> None:
        super().__init__()
        self._charts = [Static(classes="chart", markup=False) for _ in range(3)]
        self._list = GroupedList[tuple[Memory, ...]]()
        self._stats: Stats | None = None
        self._stats_lock = Lock()

    def compose(self) -> ComposeResult:
        yield from (TopBar("memory"), build_view_tabs("overview"), Grid(*self._charts, id="charts"), self._list)
        yield Footer(compact=True, show_command_palette=False)

    def on_resize(self) -> None:
        self.call_after_refresh(self._show_charts)

    async def clear_content(self) -> None:
        async with self._stats_lock:
            self._stats = None
            self._list.clear_rows()

    @run_as_job
    async def reload_content(self) -> None:
        async with self._stats_lock:
            self._stats = await to_thread(get_session(self).bank.stats)
            self._show_charts()
            self._list.set_rows(self._iter_rows(self._stats))

    async def action_view(self) -> None:
        await self.app.run_action("memories")

    @run_as_job
    async def on_option_list_option_selected(self) -> None:
        match self._list.current_record:
            case (newer_memory, older_memory):
                lines = [
                    f"{version.at:%-d %b %Y}: {labels.format_record_text(version, get_app(self).revealed)}"
                    for version in (older_memory, newer_memory)
                ]
                if choice := await self.app.push_screen_wait(
                    ChoiceDialog("Settle a conflict", lines, _KEEP_BOTH_LABEL, _KEEP_NEWER_LABEL)
                ):
                    await to_thread(get_session(self).bank.settle, newer_memory.id, replace=choice == _KEEP_NEWER_LABEL)
                    self.reload_content()
            case (memory,):
                self.app.call_later(self.app.run_action, ("app", "memories", (memory.id,)))

    def _show_charts(self) -> None:
        if not (stats := self._stats):
            return
        kind_chart, strength_chart, growth_chart = self._charts
        usage = stats.usage
        lines = charts.render_bar_chart(
            {_KIND_LABELS.get(kind, kind): size_bytes for kind, size_bytes in stats.bytes_by_kind.items()},
            kind_chart.content_size.width,
            format_size,
        )
        kind_chart.update(("\n\n" if kind_chart.content_size.height >= 2 * len(lines) - 1 else "\n").join(lines))
        kind_chart.border_title = "Budget by kind"
        kind_chart.border_subtitle = f"room for {format_size(max(usage.capacity - usage.used, 0))}"
        strength_chart.update(
            "\n".join(charts.render_column_chart(stats.strengths, *strength_chart.content_size, ("faded", "strong")))
        )
        strength_chart.border_title, strength_chart.border_subtitle = "Strength", f"{stats.consolidated:,} lasting"
        placeholder_lines = ["None yet. Press Esc and tell me something."]
        growth_chart.update(
            "\n".join(
                charts.render_growth_chart(stats.growth, *growth_chart.content_size)
                if stats.growth
                else placeholder_lines
            )
        )
        growth_chart.border_title, growth_chart.border_subtitle = "Growth", format_count(stats.memories, "memory")

    def _iter_rows(self, stats: Stats) -> Iterator[tuple[Content, tuple[Memory, ...] | None]]:
        def format_text(memory: Memory, width: int = 300) -> str:
            return labels.format_record_text(memory, get_app(self).revealed, width)

        sections: list[tuple[str, str, list[tuple[str, tuple[Memory, ...]]]]] = [
            (
                "Conflicts to settle (Enter)",
                "None. When two statements disagree, you decide here.",
                [
                    (f"{format_text(new_memory, 60)}  ≠  {format_text(old_memory, 60)}", (new_memory, old_memory))
                    for new_memory, old_memory in stats.conflicts
                ],
            ),
            (
                "Fading soon",
                "Nothing. What goes unused for a week shows here, where you can pin it.",
                [
                    (f"{charts.get_level_block(fading_memory.strength)} {format_text(fading_memory)}", (fading_memory,))
                    for fading_memory in stats.fading
                ],
            ),
        ]
        for section_index, (title, placeholder, rows) in enumerate(sections):
            yield from [(Content(), None)] if section_index else ()
            yield labels.style_heading(title), None
            yield from ((Content(text), memories) for text, memories in rows)
            yield from () if rows else [(labels.style_muted(placeholder), None)]
