"""Select the transactions to retain when a bank statement file is overwritten.

Banks use the same file name for every download, so each statement overwrites the previous month's.
"""

from collections.abc import Sequence
from datetime import date

from edge_arm.storage.rows import MemoryRow
from edge_arm.text.table_amounts import CellAmount


class StatementPeriod:
    """Transactions and row text hashes collected during the current parse of a file."""

    def __init__(self) -> None:
        self._transactions: set[tuple[date, tuple[CellAmount, ...]]] = set()
        self._text_hashes: set[int] = set()

    def add_row(self, text: str, day: date, table_amounts: tuple[CellAmount, ...]) -> None:
        self._text_hashes.add(hash(text))
        if table_amounts:
            self._transactions.add((day, table_amounts))

    def select_retained(self, missing_rows: Sequence[MemoryRow], *, shares_rows: bool) -> list[MemoryRow]:
        """Return the transactions to retain among `missing_rows`, the stored rows absent from this parse.

        If the file was edited, these are the transactions outside its date range; if it is a different statement, all
        of them. A row whose text is still present was only parsed differently. `shares_rows` is whether any stored row
        is unchanged.
        """
        transactions = [row for row in missing_rows if row.table_amounts and hash(row.text) not in self._text_hashes]
        is_edit = shares_rows or len(transactions) == 1 or any(self._contains_transaction(row) for row in transactions)
        if not (self._transactions and is_edit):
            return transactions
        days = [day for day, _ in self._transactions]
        first_day, last_day = min(days), max(days)
        return [row for row in transactions if not first_day <= row.reference_date <= last_day]

    def _contains_transaction(self, row: MemoryRow) -> bool:
        return (row.reference_date, row.table_amounts) in self._transactions
