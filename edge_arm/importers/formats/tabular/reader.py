"""Parse CSV as messages if the header has message fields, otherwise as a passage per row.

Rows with a date and amounts are included in totals.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from dateutil import parser

from edge_arm.importers.formats import jsonl
from edge_arm.importers.formats.base import (
    AMBIGUOUS_DATES_MESSAGE,
    Document,
    FileParseError,
    ImportRemark,
    InputFile,
    ParsedItem,
)
from edge_arm.importers.formats.date_order import select_date_order
from edge_arm.importers.formats.documents import to_local_noon
from edge_arm.importers.formats.tabular import column_inference, dialect, headers

_SAMPLE_LINE_COUNT = 50
_VALID_YEARS = range(1900, 2200)
_MESSAGE_FIELDS = {"role", "speaker", "at", "conversation", "ref"}
_YEAR_LAST_DATE_PATTERN = re.compile(r"(\d\d?)[./-](\d\d?)[./-]\d{2,4}\b")
_COMPLETE_DATE_PATTERN = re.compile(
    r"\d{4}[./]\d\d?[./]\d|\d\d?[ -][a-z]{3,9}[ -]\d{4}|[a-z]{3,9} \d\d?, \d{4}", re.IGNORECASE
)
"""Matches only complete dates, because dateutil fills missing fields from the current date."""


def parse_table(file: InputFile) -> Iterator[ParsedItem]:
    sample_lines = list(islice(file.iter_lines(), _SAMPLE_LINE_COUNT))
    layout = dialect.detect_layout(sample_lines)
    title_rows, header = headers.split_header(
        dialect.parse_sample_rows(sample_lines, layout.delimiter), layout.column_count
    )
    field_names = [name.lower() for name in header]

    def iter_rows() -> Iterator[list[str]]:
        return islice(dialect.iter_validated_rows(file.iter_lines(), layout), len(title_rows) + bool(header), None)

    if "text" in field_names and _MESSAGE_FIELDS.intersection(field_names):
        date_order = _infer_date_order(
            (dict(zip(field_names, row, strict=False)).get("at", "") for row in iter_rows()), file.hints.dates
        )
        yield from _parse_message_rows((dict(zip(field_names, row, strict=False)) for row in iter_rows()), date_order)
        return
    title = " ".join(filter(None, chain([file.title], *title_rows)))
    try:
        schema = column_inference.infer_table_schema(
            header, _iter_rows_until_error(iter_rows()), file.hints, title, layout.delimiter
        )
    except column_inference.AmbiguousTableError as error:
        schema = None
        yield ImportRemark(f"Not counted in totals, as {error}.")
    if schema:
        yield ImportRemark(str(schema))
        yield from _parse_amount_rows(schema, header, iter_rows(), title)
    else:
        yield from (Document(format_row_text(header, row), title) for row in iter_rows())


def format_row_text(header: list[str], row: list[str]) -> str:
    named_cells = zip([*header, *[""] * len(row)], row, strict=False)
    return "; ".join(f"{name}: {cell}" if name else cell for name, cell in named_cells if cell)


def _iter_rows_until_error(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    with suppress(FileParseError):  # The error is reported when the rows are stored.
        yield from rows


def _parse_amount_rows(
    schema: column_inference.TableSchema, header: list[str], rows: Iterator[list[str]], title: str
) -> Iterator[ParsedItem]:
    """Yield a Document per row, appending a row with no date or amount to the preceding description."""
    pending_document, uncounted_row_count = None, 0
    for row in rows:
        text = format_row_text(header, row)
        if (
            pending_document
            and pending_document.table_amounts
            and not schema.date_column.get_cell(row)
            and not schema.has_figures(row)
            and len(pending_document.text) < 500
        ):
            pending_document = pending_document._replace(text=f"{pending_document.text}; {text}")
            continue
        if pending_document:
            yield pending_document
        day = schema.parse_row_date(row)
        day = day if day and day.year in _VALID_YEARS else None
        pending_document = Document(
            text, title, to_local_noon(day) if day else None, table_amounts=schema.parse_row_figures(row) if day else ()
        )
        uncounted_row_count += schema.has_figures(row) and not (
            day and (pending_document.table_amounts or schema.has_zero_amount(row))
        )
    if pending_document:
        yield pending_document
    if uncounted_row_count:
        yield ImportRemark(
            f"Rows that are not counted, as pending or with no date or amount to be read: {uncounted_row_count:,}."
        )


def _parse_message_rows(rows: Iterable[dict[str, str]], date_order: str) -> Iterator[ParsedItem]:
    for row_number, values in enumerate(rows, 1):
        # Spreadsheets save timestamps in non-ISO formats.
        year_last_match = _YEAR_LAST_DATE_PATTERN.match(timestamp_text := values.get("at", ""))
        if year_last_match or _COMPLETE_DATE_PATTERN.match(timestamp_text):
            with suppress(ValueError, OverflowError):
                timestamp = parser.parse(timestamp_text, dayfirst=bool(year_last_match) and date_order == "dmy")
                # dateutil falls back to the other date order if the requested order is invalid.
                if not year_last_match or timestamp.day == int(year_last_match[1 + (date_order == "mdy")]):
                    values["at"] = timestamp.isoformat()
        try:
            yield jsonl.parse_message_record(values)
        except FileParseError as error:
            yield error.prefix_location(f"row {row_number}")


def _infer_date_order(timestamp_texts: Iterable[str], hint: str | None) -> str:
    field_pairs = dict.fromkeys(
        (int(match[1]), int(match[2])) for match in filter(None, map(_YEAR_LAST_DATE_PATTERN.match, timestamp_texts))
    )
    invalid_counts = {
        "dmy": sum(month > 12 for _, month in field_pairs),
        "mdy": sum(month > 12 for month, _ in field_pairs),
    }
    # If both orders have as many invalid dates, the first unambiguous date decides. The other rows are reported.
    tie_breaker = hint or next(("dmy" if pair[0] > 12 else "mdy" for pair in field_pairs if max(pair) > 12), None)
    if date_order := select_date_order(
        invalid_counts,
        tie_breaker,
        orders_differ=any(first_field != second_field for first_field, second_field in field_pairs),
    ):
        return date_order
    raise FileParseError(AMBIGUOUS_DATES_MESSAGE)
