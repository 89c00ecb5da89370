"""Detect the optional header row of a table."""

import re
from collections import Counter

TableRow = list[str]

_CELL_TYPE_PATTERNS = {
    "year": re.compile(r"(?:19|20)\d\d"),
    "date": re.compile(r"\d{1,4}([./-])\d\d?\1\d{1,4}(?:[ T][\d:]+)?|\d{4}-\d\d"),
    "number": re.compile(r"\W*\d[\d\W]*"),
    "address": re.compile(r"[^\s@]+@\S+|https?://\S+"),
    "code": re.compile(r"\D*\d.*", re.DOTALL),
}


def split_header(rows: list[TableRow], column_count: int) -> tuple[list[TableRow], TableRow]:
    """Return the rows above the header, and the header. A title row is a single cell, possibly padded."""
    max_filled_count = max((sum(map(bool, row)) for row in rows if len(row) == column_count), default=0)
    for row_index, row in enumerate(rows[:-1]):
        if len(row) >= max_filled_count and 2 * sum(map(bool, row)) > max_filled_count:
            return ([], []) if _is_data_row(row, rows[row_index + 1 :]) else (rows[:row_index], row)
    return [], []


def _is_data_row(first_row: TableRow, following_rows: list[TableRow]) -> bool:
    """Return whether `first_row` is data, by a per-column vote on cell types in `following_rows`.

    Text above different text gives no evidence, and the default is a header because most tables have one.
    """
    match_count = mismatch_count = 0
    for column_index, cell in enumerate(first_row):
        column = [
            row[column_index]
            for row in following_rows
            if column_index < len(row) and row[column_index] and row != first_row
        ]
        if not cell or not column:
            continue
        [(dominant_type, _)] = Counter(map(_classify_cell, column)).most_common(1)
        if dominant_type == "words":
            match_count += cell in column
        elif _classify_cell(cell) == dominant_type:
            match_count += 1
        else:
            mismatch_count += 1
    return match_count > 0 and match_count >= mismatch_count


def _classify_cell(cell: str) -> str:
    return next((cell_type for cell_type, pattern in _CELL_TYPE_PATTERNS.items() if pattern.fullmatch(cell)), "words")
