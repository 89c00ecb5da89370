"""Base class of the tab screens."""

from dataclasses import replace
from typing import ClassVar

from textual.binding import ActiveBinding, Binding, BindingType
from textual.screen import Screen

WIDE_LAYOUT_MIN_COLUMNS = 110


class TabScreen(Screen[None]):
    FOOTER_KEYS: ClassVar[tuple[str, str]]
    """Space-separated footer keys: those shown at 80 columns, and those added in the wide layout."""
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "app.chat", "Chat")]

    @property
    def active_bindings(self) -> dict[str, ActiveBinding]:
        bindings = super().active_bindings
        visible_keys = [
            key
            for key in " ".join(self.FOOTER_KEYS[: 1 + (self.size.width >= WIDE_LAYOUT_MIN_COLUMNS)]).split()
            if key in bindings
        ]
        return {
            key: bindings[key]._replace(binding=replace(bindings[key].binding, show=key in visible_keys))
            for key in (*visible_keys, *bindings)
        }

    def on_resize(self) -> None:
        self.refresh_bindings()

    def on_screen_resume(self) -> None:
        self.reload_content()

    def reload_content(self) -> None:
        """Redraw the screen from the current state of the store."""
        raise NotImplementedError

    async def clear_content(self) -> None:
        """Discard all content loaded from the store. Called after a purge."""
        raise NotImplementedError
