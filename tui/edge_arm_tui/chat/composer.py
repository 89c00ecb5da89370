"""Multi-line message input with history and slash command completion."""

from textual import events
from textual.message import Message
from textual.widgets import TextArea

from edge_arm import replace_control_characters
from edge_arm_tui import actions

_MAX_HISTORY_ENTRIES = 100


class Composer(TextArea):
    class Sent(Message):
        """Posted when Enter submits a message."""

    def __init__(self) -> None:
        super().__init__(placeholder="Tell me something, or ask. / lists commands.", highlight_cursor_line=False)
        self.cursor_blink = False  # Blinking would wake the process twice per second.
        self.submitted_messages: list[str] = []
        self._input_history: list[str] = []
        self._history_offset, self._draft_text = 0, ""

    def clear_input_history(self) -> None:
        self._input_history, self._history_offset, self._draft_text = [], 0, ""

    async def _on_key(self, event: events.Key) -> None:
        if (
            event.key == "tab"
            and self.text.startswith("/")
            and (completions := actions.find_completions(self.text[1:].lower()))
        ):
            event.stop()
            event.prevent_default()
            suffix = completions[0].name[len(self.text) - 1 :]
            self.insert(f"{suffix} " if completions[0].argument else suffix, self.document.end)
        elif event.key in ("up", "down") and self._navigate_history(1 if event.key == "up" else -1):
            event.stop()
            event.prevent_default()
        elif event.key in ("enter", "ctrl+j", "shift+enter", "alt+enter"):
            event.stop()
            event.prevent_default()
            if event.key != "enter":
                self.replace("\n", *self.selection, maintain_selection_offset=False)
            elif self.text.strip():
                # Read the text immediately, because key events that are already queued belong to the next message.
                self.submitted_messages.append(self.text.strip())
                self._input_history, self._history_offset = (
                    [*self._input_history[-_MAX_HISTORY_ENTRIES:], self.submitted_messages[-1]],
                    0,
                )
                self.load_text("")  # Also clears the undo history.
                self.post_message(self.Sent())

    def _navigate_history(self, step: int) -> bool:
        """Move `step` entries back in the input history, preserving the draft, and return whether it moved.

        It applies only when the cursor is on the first line (positive `step`) or the last line (negative `step`).
        """
        is_boundary_line = self.navigator.is_first_wrapped_line if step > 0 else self.navigator.is_last_wrapped_line
        if not is_boundary_line(self.cursor_location) or not 0 <= self._history_offset + step <= len(
            self._input_history
        ):
            return False
        self._draft_text, self._history_offset = (
            self._draft_text if self._history_offset else self.text,
            self._history_offset + step,
        )
        self.load_text(self._input_history[-self._history_offset] if self._history_offset else self._draft_text)
        self.move_cursor(self.document.end)
        return True

    async def _on_paste(self, event: events.Paste) -> None:
        event.text = replace_control_characters(event.text.replace("\r\n", "\n").replace("\r", "\n"))
