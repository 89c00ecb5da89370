"""Help dialog that lists the key bindings and slash commands."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from edge_arm_tui import actions
from edge_arm_tui.dialogs import Dialog


class HelpDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f1", "dismiss", show=False)]

    def compose(self) -> ComposeResult:
        with self.build_frame("Help", "↑ ↓ scroll · Esc closes"), VerticalScroll():
            yield Static("Enter sends · Ctrl+J new line · ↑ earlier input · Ctrl+P palette")
            for scope, heading in actions.SCOPE_HEADINGS.items():
                command_width = 16 if scope in ("app", "chat") else 0
                lines = [
                    Content.assemble(
                        (f"{actions.format_key(action):<8}", "bold $text-primary"),
                        f"{actions.format_command(action):<{command_width}}{action.help}",
                    )
                    for action in actions.ACTIONS
                    if action.scope == scope
                ]
                yield Static(heading, classes="heading")
                yield Static(Content("\n").join(lines))
