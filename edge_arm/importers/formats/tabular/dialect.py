"""Split the lines of a table into rows and cells."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from edge_arm.importers.formats.base import FileParseError

_DELIMITERS = "\t;|,"
"""Candidates in tie-break order. The comma is last because it is the most likely to occur in a cell."""
_END_SENTINEL = "\uffff"
"""Appended after the last line. It is parsed into a cell only if a quotation mark is unclosed."""


class TableLayout(NamedTuple):
    regular_row_count: int
    column_count: int
    delimiter: str


def detect_layout(sample_lines: list[str]) -> TableLayout:
    """Return the layout that gives the most rows of equal width in `sample_lines`.

    csv.Sniffer is not used because it fails on title lines and decimal commas.
    """
    layouts = (_compute_layout(sample_lines, delimiter) for delimiter in _DELIMITERS)
    return max(layouts, key=lambda layout: (layout.regular_row_count, layout.column_count))


def _compute_layout(sample_lines: list[str], delimiter: str) -> TableLayout:
    width_counts = Counter(map(len, parse_sample_rows(sample_lines, delimiter)))
    width = max(width_counts, key=lambda width: (width_counts[width], width), default=1)
    return TableLayout(width_counts[width] if width > 1 else 0, width, delimiter)


def parse_sample_rows(sample_lines: list[str], delimiter: str) -> list[list[str]]:
    """Return the rows of `sample_lines` up to the first parse error, which the full parse reports."""
    rows = []
    with suppress(FileParseError):
        for _, _, row in _iter_rows(sample_lines, delimiter):
            rows.append(row)
    return rows


def iter_validated_rows(lines: Iterable[str], layout: TableLayout) -> Iterator[list[str]]:
    for line_number, source_lines, row in _iter_rows(chain(lines, [_END_SENTINEL]), layout.delimiter):
        if source_lines == [_END_SENTINEL]:
            return
        if source_lines[-1] == _END_SENTINEL or (len(source_lines) > 1 and _has_merged_rows(source_lines, row, layout)):
            raise FileParseError("a quotation mark is never closed. Remove it, or close it", f"line {line_number}")
        yield row


def _iter_rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield (first line number, source lines, cells) for each non-empty row."""
    source_lines: list[str] = []

    def record_lines() -> Iterator[str]:
        for line in lines:
            source_lines.append(line)
            yield line

    line_number = 1
    try:
        for cells in csv.reader(record_lines(), delimiter=delimiter, skipinitialspace=True):
            row = [cell.strip() for cell in cells]
            if any(row) and not (line_number == 1 and source_lines[0].lower().startswith("sep=")):
                yield line_number, source_lines.copy(), row
            line_number += len(source_lines)
            source_lines.clear()
    except csv.Error as error:
        reason = "a cell is too long, or a quotation mark is never closed. Shorten the cell, or close it"
        raise FileParseError(reason, f"line {line_number}") from error


def _has_merged_rows(source_lines: list[str], row: list[str], layout: TableLayout) -> bool:
    """Return whether the multiline `row` is several rows merged by an unbalanced quotation mark."""
    try:
        # Strict mode is used only for multiline rows, because it rejects harmless cells such as `"Big" tent`.
        list(csv.reader(source_lines, delimiter=layout.delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    is_each_line_full_width = layout.column_count > 1 and all(
        line.count(layout.delimiter) + 1 == layout.column_count for line in source_lines
    )
    # A two-line address can also have full-width lines.
    return is_each_line_full_width and (len(source_lines) > 2 or len(row) != layout.column_count)
