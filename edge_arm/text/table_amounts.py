"""An amount read from a cell of an imported table."""

from typing import NamedTuple


class CellAmount(NamedTuple):
    number: str
    """A decimal string. Outgoing money is positive."""
    unit: str
    column: str

    def appears_in(self, text: str) -> bool:
        cells = (part.removeprefix(self.column) for part in text.split("; ") if part.startswith(self.column))
        return any(
            "…" not in cell and _extract_significant_digits(cell) == _extract_significant_digits(self.number)
            for cell in cells
        )


def _extract_significant_digits(text: str) -> str:
    return "".join(filter(str.isdigit, text)).strip("0")
