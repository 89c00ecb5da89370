"""Widget for a turn: the user message, the reply, and notes on the evidence used and the memories saved."""

from dataclasses import replace
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.content import Content
from textual.widgets import Static

from edge_arm import Change, Entry, Hit, Memory, replace_control_characters
from edge_arm_tui import labels
from edge_arm_tui.chat.reply_view import ReplyView
from edge_arm_tui.formatting import WITHHELD_NOTICE, format_count
from edge_arm_tui.workers import get_app

if TYPE_CHECKING:
    from edge_arm.assistant import Answer, Event

_MAX_MESSAGE_CHARS = 1200
_MAX_LISTED_MEMORIES = 5
_QUOTE_PREFIX_CHARS = 40
"""Number of leading characters of a memory that the reply must contain for the memory to count as quoted."""


class TurnView(VerticalGroup):
    def __init__(self, message: str) -> None:
        super().__init__()
        self._message_text, self.reply = message, ReplyView()
        self.answer: Answer | None = None
        self.change = Change()
        self.recalled_hits: tuple[Hit, ...] = ()
        self._conflicting_memories: tuple[Memory, ...] = ()
        self._completed_entries: tuple[Entry, ...] = ()
        self._notice_texts: list[str] = []
        self._wait_status, self._show_key_hints = "", False
        overflow_suffix = (
            f" … and {format_count(len(message[_MAX_MESSAGE_CHARS:].split()), 'more word')}"
            if len(message) > _MAX_MESSAGE_CHARS
            else ""
        )
        self._message_widget = Static(
            replace_control_characters(message[:_MAX_MESSAGE_CHARS]) + overflow_suffix, classes="message", markup=False
        )
        self._notes_widget = Static(classes="notes", markup=False)
        self._message_widget.display, self._notes_widget.display = bool(message), False

    def compose(self) -> ComposeResult:
        yield from (self._message_widget, self.reply, self._notes_widget)

    async def apply_event(self, event: Event) -> None:
        from edge_arm.assistant import Answer, Notice, Recalled, Saved, Text, Waiting

        match event:
            case Waiting(wait_status):
                self.update_notes(wait_status=wait_status)
            case Notice(notice):
                self.update_notes(notice=notice)
            case Saved(change, conflicting_memories, completed_entries):
                self._conflicting_memories, self._completed_entries = conflicting_memories, completed_entries
                self.update_notes(change=change)
            case Recalled(hits):
                self.recalled_hits = hits
            case Text(text_chunk, markdown):
                await self.reply.append_text(text_chunk, markdown=markdown)
            case Answer():
                self.answer = event
                await self.reply.finish_reply(event)
                self.update_notes(notice=WITHHELD_NOTICE if event.unsupported else None)
                self.update_notes(wait_status="", notice="Stopped." if event.stopped else None, show_key_hints=True)

    def replace_change(self, change: Change, notice: str) -> None:
        """Replace the turn's change and notices with `change` and `notice`, after an undo or a reinterpretation."""
        self._conflicting_memories, self._completed_entries, self._notice_texts = (), (), []
        self.update_notes(change=change, notice=notice)

    def update_notes(
        self,
        *,
        wait_status: str | None = None,
        change: Change | None = None,
        notice: str | None = None,
        show_key_hints: bool | None = None,
    ) -> None:
        self._wait_status = self._wait_status if wait_status is None else wait_status
        self._show_key_hints = self._show_key_hints if show_key_hints is None else show_key_hints
        self.change = change or self.change
        self._notice_texts += [notice] if notice and notice not in self._notice_texts else []
        lines = [*self._build_evidence_lines(), *self._build_change_lines()]
        lines += [
            Content.styled(replace_control_characters(notice_text), "$text-accent")
            for notice_text in self._notice_texts
        ]
        lines += (
            [Content.styled(f"{self._wait_status.capitalize()}…", "italic")]
            if self._wait_status
            else self._build_action_links()
        )
        self._notes_widget.display = bool(lines)
        self._notes_widget.update(Content("\n").join(lines))

    def _format_text(self, memory: Memory | Entry) -> str:
        if isinstance(memory, Memory) and self.is_attached and memory.id in get_app(self).hidden_ids:
            memory = replace(memory, hidden=True)
        return labels.format_record_text(memory, self.is_attached and get_app(self).revealed, 110)

    def _build_evidence_lines(self) -> list[Content]:
        """Return the lines that cite the recalled memories. A memory quoted in the reply is cited by date only."""
        if not self.answer or self.answer.layout:
            return []
        memories = [hit.memory for hit in self.recalled_hits]
        is_listed = self.answer.basis == "computed" and len(memories) > 1
        quoted_memories = [
            memory for memory in memories if is_listed or f"“{memory.text[:_QUOTE_PREFIX_CHARS]}" in self.reply.text
        ]
        quoted_memories = memories if len(memories) == 1 and "“" in self.reply.text else quoted_memories
        prefix = "bears on it" if self.answer.basis == "model" else "from"
        lines = [
            f"{prefix} {labels.format_origin(memory)} · {self._format_text(memory)}"
            for memory in memories
            if memory not in quoted_memories
        ]
        if origin_labels := list(dict.fromkeys(map(labels.format_origin, quoted_memories))):
            lines.insert(0, f"from {', '.join(origin_labels[:3])}{' and more' * (len(origin_labels) > 3)}")
        return [Content(line) for line in lines[: _MAX_LISTED_MEMORIES + 1]]

    def _build_change_lines(self) -> list[Content]:
        if self._completed_entries:
            return [Content(f"ticked off {', '.join(map(self._format_text, self._completed_entries))}")]
        added_memories, lines = self.change.added, []
        for memory in added_memories[: 1 if len(added_memories) > _MAX_LISTED_MEMORIES else _MAX_LISTED_MEMORIES]:
            kind_label = "an instruction" if memory.standing else "a fact" if memory.kind == "fact" else ""
            repeat_suffix = f", said {memory.mentions} times" if memory.mentions > 1 else ""
            text_suffix = (
                "" if memory.text.strip(" .") == self._message_text.strip(" .") else f": {self._format_text(memory)}"
            )
            lines.append(f"saved{f' as {kind_label}' if kind_label else ''}{repeat_suffix}{text_suffix}")
        lines += [f"and {len(added_memories) - 1} more"] if len(added_memories) > _MAX_LISTED_MEMORIES else []
        replacement_lines = [f"replaced “{self._format_text(memory)}”" for memory in self.change.retired]
        replacement_lines += [f"may contradict “{self._format_text(memory)}”" for memory in self._conflicting_memories]
        if len(lines) == len(replacement_lines) == 1:
            return [Content(f"{lines[0]} · {replacement_lines[0]}")]
        return [Content(line) for line in (*lines, *replacement_lines)]

    def _build_action_links(self) -> list[Content]:
        labels_by_action: dict[str, str] = {}
        if self.recalled_hits:
            labels_by_action |= {"evidence": "^L open", "helpful": "F5 helpful", "unhelpful": "F6 not helpful"}
        if self.change.added:
            labels_by_action |= {"undo": "F7 undo", "meant": "^F I meant…"}
        links = [labels.build_action_link(f"screen.{action}", text) for action, text in labels_by_action.items()]
        return [Content("  ").join(links)] if links and self._show_key_hints else []
