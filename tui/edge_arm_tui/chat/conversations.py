"""Dialog that lists conversations to search, resume or delete."""

from asyncio import to_thread
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input, OptionList

import edge_arm
from edge_arm import Conversation
from edge_arm_tui.dialogs import Dialog
from edge_arm_tui.formatting import truncate_to_line
from edge_arm_tui.workers import get_app, get_session, run_as_job


class ConversationsDialog(Dialog[tuple[str, str]]):
    """Dialog whose result is the operation ("resume" or "delete") and the conversation id."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("enter", "choose('resume')", priority=True),
        Binding("ctrl+d", "choose('delete')", priority=True),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._search_input, self._list = Input(placeholder="Search every message"), OptionList(compact=True)
        self._conversations: list[Conversation] = []

    def compose(self) -> ComposeResult:
        with self.build_frame("Conversations", "Enter resumes · Ctrl+D deletes · Esc closes"):
            yield from (self._search_input, self._list)

    def on_mount(self) -> None:
        self.on_input_changed()

    @run_as_job
    async def on_input_changed(self) -> None:
        query = self._search_input.value
        conversations = await to_thread(get_session(self).bank.conversations, query)
        if query == self._search_input.value:
            self._conversations, revealed = conversations, get_app(self).revealed
            rows = [
                Content.assemble(
                    (f"{conversation.at:%d %b %Y} {conversation.messages:>4}  ", "dim"),
                    truncate_to_line(conversation.title if revealed else edge_arm.masked(conversation)),
                )
                for conversation in conversations
            ]
            placeholder = "None has those words. Try fewer." if query else "None yet. Press Esc and say something."
            self._list.set_options(rows or [Content(placeholder)])
            self._list.highlighted = 0 if conversations else None

    def on_option_list_option_selected(self) -> None:
        self.action_choose("resume")

    def action_move(self, step: int) -> None:
        if self._conversations:
            self._list.highlighted = ((self._list.highlighted or 0) + step) % len(self._conversations)

    def action_choose(self, operation: str) -> None:
        if self._conversations:
            self.dismiss((operation, self._conversations[self._list.highlighted or 0].id))
