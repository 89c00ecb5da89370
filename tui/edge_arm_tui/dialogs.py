"""Modal dialogs for a button choice, a menu and single-line text input."""

from asyncio import to_thread
from collections.abc import Sequence
from glob import escape, iglob
from os.path import expanduser
from typing import ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.dom import DOMNode
from textual.screen import ModalScreen
from textual.suggester import Suggester
from textual.widgets import Button, Input, OptionList, Static

from edge_arm import replace_control_characters
from edge_arm_tui import formatting

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    """Base modal screen. Esc dismisses it with the result None."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Close")]

    @staticmethod
    def build_frame(title: str, hint: str = "Esc closes") -> Vertical:
        container = Vertical(classes="dialog")
        container.border_title, container.border_subtitle = Content(title), Content(hint)
        return container


class ChoiceDialog(Dialog[str]):
    """Dialog whose result is the pressed button's label.

    The first button has focus, so it should be non-destructive.
    """

    AUTO_FOCUS = "Button"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "app.focus_previous", show=False),
        Binding("right", "app.focus_next", show=False),
        Binding("up", "scroll(-1)", show=False),
        Binding("down", "scroll(1)", show=False),
        Binding("pageup", "scroll(-10)", show=False),
        Binding("pagedown", "scroll(10)", show=False),
    ]

    def __init__(self, title: str, lines: Sequence[str], *labels: str) -> None:
        super().__init__()
        self._title, self._lines, self._labels = title, lines, labels or ("Close",)

    def compose(self) -> ComposeResult:
        with self.build_frame(self._title, "↑ ↓ scroll · ← → Enter · Esc closes" if self._labels[1:] else "Esc closes"):
            with VerticalScroll(can_focus=False):
                yield Static(replace_control_characters("\n".join(self._lines)), markup=False)
            with Horizontal(classes="buttons"):
                for label in self._labels:
                    yield Button(label, name=label, compact=True)

    def action_scroll(self, step: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=step, animate=False)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.name)


class MenuDialog(Dialog[int]):
    """Dialog whose result is the index of the selected option. The keys 1 to 9 also select an option."""

    def __init__(self, title: str, description: str, lines: Sequence[str], initial_index: int = 0) -> None:
        super().__init__()
        self._title, self._description = title, description
        rows = (
            Content.assemble((f"{number if number < 10 else ' '} ", "$text-primary"), formatting.truncate_to_line(line))
            for number, line in enumerate(lines, 1)
        )
        self._list = OptionList(*rows, compact=True, classes="menu")
        self._list.highlighted = initial_index

    def compose(self) -> ComposeResult:
        with self.build_frame(self._title, "↑ ↓ Enter, or its number · Esc closes"):
            if self._description:
                yield Static(replace_control_characters(self._description), markup=False, classes="about")
            yield self._list

    def on_key(self, event: events.Key) -> None:
        if event.key in list("123456789")[: self._list.option_count]:
            self.dismiss(int(event.key) - 1)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index)


class PathSuggester(Suggester):
    def __init__(self) -> None:
        super().__init__(use_cache=False, case_sensitive=True)

    async def get_suggestion(self, value: str) -> str | None:
        expanded_prefix = expanduser(value)  # noqa: PTH111  Path would strip the trailing slash.
        first_match = await to_thread(lambda: min(iglob(f"{escape(expanded_prefix)}*"), default=None))  # noqa: PTH207
        return first_match and replace_control_characters(value + first_match[len(expanded_prefix) :])


class TextInputDialog(Dialog[str]):
    def __init__(self, title: str, explanation: str, value: str = "", suggester: Suggester | None = None) -> None:
        super().__init__()
        self._title, self._explanation, self._value, self._suggester = title, explanation, value, suggester

    async def prompt_text(self, node: DOMNode) -> str:
        answer = await node.app.push_screen_wait(self)
        return answer or ""

    def compose(self) -> ComposeResult:
        with self.build_frame(self._title, "Enter confirms · Esc closes"):
            yield Static(replace_control_characters(self._explanation), markup=False)
            yield Input(
                replace_control_characters(" ".join(self._value.split())),
                select_on_focus=False,
                suggester=self._suggester,
            )

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip() or None)
