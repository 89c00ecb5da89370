"""Option list whose rows are grouped under headings and associated with records."""

from collections.abc import Iterable

from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option


class GroupedList[T](OptionList):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(compact=True, id=id)
        self.records: list[T | None] = []

    @property
    def current_record(self) -> T | None:
        return self.records[self.highlighted] if self.records and self.highlighted is not None else None

    def set_rows(self, rows: Iterable[tuple[Content, T | None]]) -> None:
        """Replace the options with `rows`, disabling each row whose record is None.

        The cursor stays on the same record, or moves to the enabled row nearest to its previous index.
        """
        rows, previous_record, previous_index, scroll_position = (
            list(rows),
            self.current_record,
            self.highlighted or 0,
            self.scroll_y,
        )
        self.records = [record for _, record in rows]
        self.set_options(Option(text or " ", disabled=record is None) for text, record in rows)
        enabled_indexes = [index for index, record in enumerate(self.records) if record is not None]
        matching_indexes = [index for index in enabled_indexes if self.records[index] == previous_record]
        self.scroll_to(y=scroll_position, animate=False, immediate=True)
        self.highlighted = min(
            matching_indexes or enabled_indexes, key=lambda index: (abs(index - previous_index), -index), default=None
        )

    def clear_rows(self) -> None:
        self.records = []
        self.clear_options()
