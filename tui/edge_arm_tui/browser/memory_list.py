"""Paginated list of memories. Pages are loaded only as the user scrolls to them."""

from collections.abc import Sequence
from dataclasses import replace

from textual.content import Content
from textual.message import Message
from textual.widgets import OptionList

from edge_arm import Memory
from edge_arm_tui import charts, labels
from edge_arm_tui.labels import MUTED_STYLE
from edge_arm_tui.workers import get_app

_PREFETCH_MARGIN_ROWS = 30


class MemoryList(OptionList):
    class NearEnd(Message):
        """Posted when the viewport is within `_PREFETCH_MARGIN_ROWS` of the last loaded row."""

    def __init__(self) -> None:
        super().__init__(compact=True)
        self.memories: list[Memory] = []
        self.selected_ids: set[int] = set()

    @property
    def current_memory(self) -> Memory | None:
        return self.memories[self.highlighted] if self.memories and self.highlighted is not None else None

    @property
    def target_memories(self) -> tuple[Memory, ...]:
        """The selected memories, or the highlighted memory if none is selected."""
        return tuple(memory for memory in self.memories if memory.id in self.selected_ids) or tuple(
            filter(None, [self.current_memory])
        )

    @property
    def is_near_end(self) -> bool:
        return self.scroll_y + self.size.height + _PREFETCH_MARGIN_ROWS > len(self.memories)

    def set_memories(self, memories: Sequence[Memory], *, keep_position: bool) -> None:
        ids = [memory.id for memory in memories]
        cursor_index = min(self.highlighted or 0, len(ids) - 1) if keep_position else 0
        if keep_position and self.current_memory and self.current_memory.id in ids:
            cursor_index = ids.index(self.current_memory.id)
        scroll_position = self.scroll_y if keep_position else 0
        self.memories = list(memories)
        self.selected_ids &= set(ids)
        self.set_options(map(self._build_row, memories))
        self.scroll_to(y=scroll_position, animate=False, immediate=True)
        self.highlighted = cursor_index if ids else None

    def blank_rows(self) -> None:
        """Clear the text of every row, keeping the cursor position for the next `set_memories` call."""
        self.set_memories(
            [replace(memory, text="", speaker=None, secrets=(), repeated_secrets=()) for memory in self.memories],
            keep_position=True,
        )

    def append_memories(self, memories: Sequence[Memory]) -> None:
        self.memories += memories
        self.add_options(map(self._build_row, memories))

    def toggle_selection(self) -> None:
        if self.current_memory and self.highlighted is not None:
            self.selected_ids ^= {self.current_memory.id}
            self.replace_option_prompt_at_index(self.highlighted, self._build_row(self.current_memory))
            self.action_cursor_down()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if self.is_near_end:
            self.post_message(self.NearEnd())

    def action_cursor_up(self) -> None:
        """Move the cursor up. On the first row, focus the search input, because the last row is unknown and the cursor
        cannot wrap.
        """
        if self.highlighted:
            self.highlighted -= 1
        else:
            self.screen.focus_previous()

    def action_cursor_down(self) -> None:
        if self.highlighted is not None:
            self.highlighted = min(self.highlighted + 1, len(self.memories) - 1)

    def _build_row(self, memory: Memory) -> Content:
        is_active = memory.status == "active"
        return Content.assemble(
            "✓ "
            if memory.id in self.selected_ids
            else (f"{charts.get_level_block(memory.strength)} ", "$text-primary"),
            (f"{memory.at:%d %b %y}  ", MUTED_STYLE),
            ("".join(f"{tag} " for tag in labels.get_tags(memory)), "$text-accent"),
            (
                labels.format_record_text(memory, get_app(self).revealed, 200),
                "" if is_active else f"italic {MUTED_STYLE}",
            ),
        )
