"""Widget that renders a reply incrementally while it is streamed."""

import re
from typing import TYPE_CHECKING

from markdown_it import MarkdownIt
from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.content import Content
from textual.widgets import Markdown, Static

from edge_arm import replace_control_characters
from edge_arm_tui.formatting import truncate_to_line
from edge_arm_tui.labels import MUTED_STYLE

if TYPE_CHECKING:
    from edge_arm.assistant import Answer, Layout

_MARKDOWN_HINT_PATTERN = re.compile(r"\n|\*\*|`")
_INLINE_STYLE_PATTERN = re.compile(r"\*\*([^*\n]+)\*\*|`([^`\n]+)`")
_ATTRIBUTION_PATTERN = re.compile(r"(?:You told me|According to [^“\n]+?): (?=“)")
_MARKDOWN_PARSER = MarkdownIt("gfm-like", {"html": False})


class ReplyView(VerticalGroup):
    """Streamed reply whose Markdown blocks are each mounted once, when complete.

    Textual's Markdown widget rebuilds its last block on every update, which saturates a CPU core for a long list. The
    unfinished block is therefore rendered as a single Static with inline styles only.
    """

    def __init__(self) -> None:
        super().__init__()
        self.text = self._unfinished_block = ""
        self._is_markdown = False
        self._tail = Static(markup=False)
        self._tail.display = False

    def compose(self) -> ComposeResult:
        yield self._tail

    async def append_text(self, text: str, *, markdown: bool) -> None:
        text = replace_control_characters(text if self.text else text.lstrip())
        self.text, self._unfinished_block = self.text + text, self._unfinished_block + text
        self._is_markdown |= markdown and bool(_MARKDOWN_HINT_PATTERN.search(self.text))
        if not self._is_markdown:
            self._update_tail(Content(self._unfinished_block))
            return
        # The incomplete last line may continue the preceding block, so it is not parsed.
        lines = self._unfinished_block.split("\n")
        block_start_lines = [
            token.map[0] for token in _MARKDOWN_PARSER.parse("\n".join(lines[:-1])) if token.map and not token.level
        ]
        if len(block_start_lines) > 1:
            self._unfinished_block = "\n".join(lines[block_start_lines[-1] :])
            await self._mount_block("\n".join(lines[: block_start_lines[-1]]) + "\n")
        segments = _INLINE_STYLE_PATTERN.split(self._unfinished_block)
        styled_segments = [
            (segment, ("", "bold", "$text-accent")[i % 3]) for i, segment in enumerate(segments) if segment
        ]
        self._update_tail(Content.assemble(*styled_segments))

    async def finish_reply(self, answer: Answer | None = None) -> None:
        if self._is_markdown:
            await self._mount_block(self._unfinished_block)
            self._update_tail(Content())
        elif answer and answer.layout:
            self._update_tail(_render_table(answer.layout))
        elif answer and answer.basis in ("memory", "computed"):
            self._update_tail(_highlight_answer(self.text))

    async def _mount_block(self, source: str) -> None:
        await self.mount(Markdown(source, parser_factory=lambda: _MARKDOWN_PARSER, open_links=False), before=self._tail)
        self._tail.add_class("-after-blocks")

    def _update_tail(self, tail: Content) -> None:
        self._tail.display = bool(tail)
        self._tail.update(tail)


def _highlight_answer(text: str) -> Content:
    """Render the answer in bold, followed by the supporting quotation in the muted style.

    If no text precedes the attribution, the quotation is the answer and is rendered in bold.
    """
    if not (match := _ATTRIBUTION_PATTERN.search(text)):
        return Content(text) if "\n" in text else Content.styled(text, "bold")
    if answer_text := text[: match.start()].strip():
        return Content.assemble((answer_text, "bold"), "\n", (text[match.start() :], MUTED_STYLE))
    return Content.assemble((match[0], MUTED_STYLE), (text[match.end() :], "bold"))


def _render_table(layout: Layout) -> Content:
    """Render `layout` as aligned columns, omitting a first cell that repeats the previous row's (such as a date)."""
    widths = [max(map(len, column)) for column in zip(*layout.rows, strict=True)][:-1]
    lines, previous_first_cell = (
        [Content.styled(replace_control_characters(layout.lead), "bold")] if layout.lead else [],
        "",
    )
    for first_cell, *middle_cells, last_cell in layout.rows:
        cells = ("" if first_cell == previous_first_cell and middle_cells else first_cell, *middle_cells)
        prefix = "".join(
            f"{cell:<{width + 1 + bool(middle_cells)}}" for cell, width in zip(cells, widths, strict=True) if width
        )
        lines.append(
            Content.assemble((replace_control_characters(prefix), MUTED_STYLE), truncate_to_line(last_cell, 90))
        )
        previous_first_cell = first_cell
    return Content("\n").join(lines)
