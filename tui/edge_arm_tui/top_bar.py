"""Header bar of every screen: tabs, current activity, current speaker and budget usage."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from edge_arm import Usage, format_size
from edge_arm_tui.charts import render_gauge

TAB_LABELS = {"chat": "Chat", "today": "Today", "people": "People", "memory": "Memory"}


class ActionLabel(Static):
    """Label that runs an app action on click. It is not focusable, so the input keeps the focus."""

    def __init__(self, label: str, action: str, classes: str = "", id: str | None = None) -> None:
        super().__init__(label, markup=False, classes=classes, id=id)
        self._action = action

    async def on_click(self) -> None:
        await self.app.run_action(self._action)


class TabRow(Horizontal):
    def __init__(self, tab_labels: dict[str, str], current_tab: str, id: str | None = None) -> None:
        """Create a tab for each entry of `tab_labels`, which maps action names to labels."""
        buttons = (
            ActionLabel(label, action, "tab -current" if action == current_tab else "tab")
            for action, label in tab_labels.items()
        )
        super().__init__(*buttons, id=id)


class TopBar(Horizontal):
    def __init__(self, current_tab: str) -> None:
        super().__init__()
        self._current_tab, self._activity_label = current_tab, Static(id="activity", markup=False)
        self._speaker_widget, self._usage_gauge = ActionLabel("", "who", id="typist"), Static(id="gauge", markup=False)

    def compose(self) -> ComposeResult:
        yield from (
            Static("edge-arm", id="brand"),
            TabRow(TAB_LABELS, self._current_tab),
            self._activity_label,
            self._speaker_widget,
            self._usage_gauge,
        )

    def on_mount(self) -> None:
        self.watch(self.app, "usage", self._show_usage)
        self.watch(self.app, "activity", self._show_activity)
        self.watch(self.app, "speaker_label", self._show_speaker)

    def _show_activity(self, activity: str) -> None:
        self._activity_label.update(activity, layout=False)
        self.set_class(bool(activity), "-busy")

    def _show_speaker(self, speaker_label: str) -> None:
        self._speaker_widget.update(speaker_label or "You")
        self._speaker_widget.set_class(bool(speaker_label), "-other")

    def _show_usage(self, usage: Usage | None) -> None:
        if usage:
            used_fraction = usage.used / usage.capacity
            filled_segment, empty_segment = render_gauge(used_fraction, 6)
            usage_label = f" {used_fraction:.0%} of {format_size(usage.budget)}"
            self._usage_gauge.update(Content.assemble((filled_segment, "$text-primary"), empty_segment, usage_label))
