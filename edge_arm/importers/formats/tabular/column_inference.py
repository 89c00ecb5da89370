"""Infer the date and amount columns of a table, so that its rows can be included in totals."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

from edge_arm.importers.formats.base import ParseHints
from edge_arm.importers.formats.date_order import select_date_order
from edge_arm.importers.formats.tabular import cells
from edge_arm.importers.formats.tabular.cells import NumericCell
from edge_arm.nlu import rules
from edge_arm.text.amounts import UNSPECIFIED_CURRENCY, parse_column_unit
from edge_arm.text.table_amounts import CellAmount
from edge_arm.text.tokens import normalize_for_matching

TableRow = list[str]
_DIRECTIONS_BY_INDICATOR = dict.fromkeys(("dr", "d", "debit", "dbit", "af", "s"), 1) | dict.fromkeys(
    ("cr", "c", "credit", "crdt"), -1
)
_DIRECTIONS_BY_INDICATOR |= {"bij": -1, "h": -1}
_SYMBOLS_BY_CURRENCY_CODE = {"GBP": "£", "USD": "$", "EUR": "€", "INR": "₹", "JPY": "¥"}
_CURRENCY_PATTERN = re.compile(
    rf"[£$€₹¥]|\b(?:{'|'.join(_SYMBOLS_BY_CURRENCY_CODE)}|CHF|SEK|NOK|DKK|PLN|CZK|AUD|CAD|NZD|ZAR)\b"
)
_MIN_DOMINANT_FRACTION = 0.8


class AmbiguousTableError(Exception):
    """A table has several interpretations. The message names the ambiguity and the flag that resolves it."""


@dataclass
class ColumnProfile:
    """Feature counts over the cells of a column. Memory use is independent of the row count."""

    index: int
    name: str
    feature_counts: Counter[str] = field(default_factory=Counter)

    def record_cell(self, cell: str, row: TableRow) -> None:
        features = [
            "filled",
            *(["way"] if cell.lower() in _DIRECTIONS_BY_INDICATOR else ()),
            *(["code"] if _CURRENCY_PATTERN.fullmatch(cell) else ()),
        ]
        if date_order_labels := cells.classify_date_order(cell):
            features += ["date", *date_order_labels]
        elif number := cells.parse_numeric_cell(cell):
            features += ["number", f"sign {number.sign}", f"decimal {number.decimal_separator}"]
            features += ["currency"] * bool(_CURRENCY_PATTERN.search(cell)) + ["cents"] * (
                number.digits[-3:-2] in (".", ",")
            )
            features += ["euros"] * ("€" in cell)
            features += ["repaid"] * bool(
                number.sign == "-" and rules.REPAYMENT_DESCRIPTION_PATTERN.search(normalize_for_matching(" ".join(row)))
            )
        self.feature_counts.update(features)

    def has_dominant_feature(self, feature: str) -> bool:
        return self.feature_counts[feature] > _MIN_DOMINANT_FRACTION * self.feature_counts["filled"]

    def matches_name(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(normalize_for_matching(self.name).replace("_", " ")))

    def has_money_name(self, *, is_likely_money: bool) -> bool:
        """Return whether the column name denotes money.

        An ambiguous name such as "Total" or "Time in bed" needs `is_likely_money`, cents or negative values.
        """
        name = normalize_for_matching(self.name).replace("_", " ")
        if not (is_likely_money or self.feature_counts["cents"] or self.feature_counts["sign -"]):
            name = rules.AMBIGUOUS_MONEY_COLUMN_PATTERN.sub("", name)
        return any(
            pattern.search(name)
            for pattern in (rules.MONEY_COLUMN_PATTERN, rules.OUTFLOW_COLUMN_PATTERN, rules.INFLOW_COLUMN_PATTERN)
        )

    def get_cell(self, row: TableRow) -> str:
        return row[self.index] if self.index < len(row) else ""

    def __str__(self) -> str:
        return f"“{self.name}”" if self.name else f"column {self.index + 1}"


class TableSchema:
    def __init__(
        self, columns: list[ColumnProfile], date_column: ColumnProfile, hints: ParseHints, title: str, delimiter: str
    ) -> None:
        """Raise AmbiguousTableError if the date order, spending sign or decimal separator is ambiguous."""
        self.date_column, self._date_order = date_column, _infer_date_order(date_column, hints)
        numeric_columns = [candidate for candidate in columns if candidate.has_dominant_feature("number")]
        self._has_balance = any(candidate.matches_name(rules.BALANCE_COLUMN_PATTERN) for candidate in numeric_columns)
        numeric_columns = [
            candidate for candidate in numeric_columns if not candidate.matches_name(rules.BALANCE_COLUMN_PATTERN)
        ]
        self._direction_column = next(
            (candidate for candidate in columns if candidate.has_dominant_feature("way")), None
        )
        self._currency_column = next(
            (candidate for candidate in columns if candidate.has_dominant_feature("code")), None
        )
        self._money_columns = self._select_money_columns(numeric_columns, hints)
        self._measure_columns = (
            []
            if self._money_columns
            else [
                candidate
                for candidate in numeric_columns
                if candidate.name and not candidate.matches_name(rules.IDENTIFIER_COLUMN_PATTERN)
            ]
        )
        currency_match = _CURRENCY_PATTERN.search(
            " ".join([*(column.name for column, _ in self._money_columns), title])
        )
        self._default_currency = currency_match[0] if currency_match else UNSPECIFIED_CURRENCY
        amount_columns = [*(column for column, _ in self._money_columns), *self._measure_columns]
        self._decimal_separator = _infer_decimal_separator(
            amount_columns, hints, delimiter, is_money=bool(self._money_columns)
        )

    def __bool__(self) -> bool:
        return bool(self._money_columns or self._measure_columns)

    def __str__(self) -> str:
        order_label = {"dmy": " (day first)", "mdy": " (month first)"}.get(self._date_order, "")
        descriptions = [
            f"dates from {self.date_column}{order_label}",
            *(f"{candidate} as a measure" for candidate in self._measure_columns),
        ]
        for column, default_direction in self._money_columns:
            if len(self._money_columns) > 1 or column.matches_name(rules.INFLOW_COLUMN_PATTERN):
                descriptions.append(f"{column} as money {'out' if default_direction > 0 else 'in'}")
            elif self._direction_column:
                descriptions.append(f"money from {column}, out or in as {self._direction_column} says")
            else:
                descriptions.append(
                    f"money from {column}, with spending {'positive' if default_direction > 0 else 'negative'}"
                )
        return (
            f"Counted in totals: "
            f"{', '.join(descriptions)}{', with a decimal comma' * (self._decimal_separator == ',')}."
        )

    def parse_row_date(self, row: TableRow) -> date | None:
        """Return the date of `row`, or None if the date is invalid or the payment is not booked."""
        is_booked = not any(len(cell) < 20 and rules.UNBOOKED_STATUS_PATTERN.fullmatch(cell.lower()) for cell in row)
        return cells.parse_date_cell(self.date_column.get_cell(row), self._date_order) if is_booked else None

    def parse_row_figures(self, row: TableRow) -> tuple[CellAmount, ...]:
        figures = []
        for column, default_direction in self._money_columns:
            if (number := cells.parse_numeric_cell(column.get_cell(row))) and (
                value := number.to_decimal(self._decimal_separator)
            ):
                currency_match = _CURRENCY_PATTERN.search(
                    f"{column.get_cell(row)} {self._currency_column.get_cell(row) if self._currency_column else ''}"
                )
                currency = currency_match[0] if currency_match else self._default_currency
                signed_value = value * self._get_direction(number, column, default_direction, row)
                figures.append(
                    CellAmount(str(signed_value), _SYMBOLS_BY_CURRENCY_CODE.get(currency, currency), column.name)
                )
        for column in self._measure_columns:
            if (number := cells.parse_numeric_cell(column.get_cell(row))) and (
                value := number.to_decimal(self._decimal_separator)
            ) is not None:
                unit = parse_column_unit(f"{number.unit} {column.name}")
                figures.append(CellAmount(str(value * Decimal(-1 if number.sign == "-" else 1)), unit, column.name))
        return tuple(figures)

    def has_figures(self, row: TableRow) -> bool:
        return any(
            column.get_cell(row) for column in (*self._measure_columns, *(column for column, _ in self._money_columns))
        )

    def has_zero_amount(self, row: TableRow) -> bool:
        return not any(digit in column.get_cell(row) for column, _ in self._money_columns for digit in "123456789")

    def _get_direction(self, number: NumericCell, column: ColumnProfile, default_direction: int, row: TableRow) -> int:
        """Return 1 for an outflow and -1 for an inflow. `default_direction` applies to unsigned amounts."""
        if explicit_direction := _DIRECTIONS_BY_INDICATOR.get(number.unit.lower()) or (
            self._direction_column and _DIRECTIONS_BY_INDICATOR.get(self._direction_column.get_cell(row).lower())
        ):
            return explicit_direction
        # Some banks put a minus sign on every debit, others only on reversed debits.
        if len(self._money_columns) > 1:
            is_usually_negative = 2 * column.feature_counts["sign -"] > column.feature_counts["number"]
            return -default_direction if (number.sign == "-") != is_usually_negative else default_direction
        return (
            -default_direction
            if number.sign == "-" or (number.sign == "+" and default_direction > 0)
            else default_direction
        )

    def _select_money_columns(
        self, numeric_columns: list[ColumnProfile], hints: ParseHints
    ) -> list[tuple[ColumnProfile, int]]:
        """Return the money columns in `numeric_columns`, each with the direction of its unsigned amounts."""
        outflow_columns, inflow_columns = (
            [candidate for candidate in numeric_columns if candidate.matches_name(name_pattern)][:1]
            for name_pattern in (rules.OUTFLOW_COLUMN_PATTERN, rules.INFLOW_COLUMN_PATTERN)
        )
        if outflow_columns and inflow_columns and outflow_columns != inflow_columns:
            return [(outflow_columns[0], 1), (inflow_columns[0], -1)]
        is_money = self._has_balance or self._currency_column or self._direction_column
        currency_columns = [
            candidate
            for candidate in numeric_columns
            if candidate.feature_counts["currency"] or _CURRENCY_PATTERN.search(candidate.name)
        ]
        currency_columns += [
            candidate
            for candidate in numeric_columns
            if candidate.has_dominant_feature("cents") and (is_money or not candidate.name)
        ]
        money_named_columns = [
            candidate
            for candidate in numeric_columns
            if not parse_column_unit(candidate.name) or candidate in currency_columns
        ]
        money_named_columns = [
            candidate
            for candidate in money_named_columns
            if candidate.has_money_name(is_likely_money=bool(is_money) or candidate in currency_columns)
        ]
        money_named_columns.sort(
            key=lambda candidate: (
                not candidate.matches_name(rules.MONEY_COLUMN_PATTERN),
                normalize_for_matching(candidate.name) not in ("amount", "total"),
                len(candidate.name),
            )
        )
        for column in money_named_columns[:1] or currency_columns[:1]:
            return [(column, self._infer_unsigned_direction(column, hints))]
        return []

    def _infer_unsigned_direction(self, column: ColumnProfile, hints: ParseHints) -> int:
        feature_counts = column.feature_counts
        if hints.spending:
            return 1 if hints.spending == "positive" else -1
        if not feature_counts["sign -"]:
            return -1 if column.matches_name(rules.INFLOW_COLUMN_PATTERN) or not feature_counts["sign "] else 1
        if (
            self._direction_column
            or 2 * feature_counts["sign -"] >= feature_counts["number"]
            or (self._has_balance and feature_counts["repaid"] < feature_counts["sign -"])
        ):
            return -1
        if (
            feature_counts["repaid"] == feature_counts["sign -"] and not self._has_balance
        ):  # On a card statement, only repayments and refunds are negative.
            return 1
        raise AmbiguousTableError(
            f"spending in {column} could be either sign. Import it with --spending negative or positive"
        )


def infer_table_schema(
    header: TableRow, rows: Iterable[TableRow], hints: ParseHints, title: str, delimiter: str
) -> TableSchema | None:
    """Return the schema of `rows`, or None if there are no dates or amounts. May raise AmbiguousTableError."""
    columns = [ColumnProfile(index, name) for index, name in enumerate(header)]
    for row in rows:
        columns += [ColumnProfile(index, "") for index in range(len(columns), len(row))]
        for column, cell in zip(columns, row, strict=False):
            if cell:
                column.record_cell(cell, row)
    date_columns = [column for column in columns if 2 * column.feature_counts["date"] > column.feature_counts["filled"]]
    if not date_columns or not any(column.has_dominant_feature("number") for column in columns):
        return None
    date_column = min(date_columns, key=lambda column: column.matches_name(rules.POSTING_DATE_COLUMN_PATTERN))
    return TableSchema(columns, date_column, hints, title, delimiter) or None


def _infer_date_order(column: ColumnProfile, hints: ParseHints) -> str:
    """Return "dmy" or "mdy" for `column`, or "" if both orders give the same dates and there is no hint."""
    # A column that mixes dmy-only and mdy-only dates is ambiguous.
    invalid_counts = {"dmy": bool(column.feature_counts["only mdy"]), "mdy": bool(column.feature_counts["only dmy"])}
    orders_differ = any(invalid_counts.values()) or bool(column.feature_counts["either"])
    if not (order := select_date_order(invalid_counts, hints.dates, orders_differ=orders_differ)):
        raise AmbiguousTableError(
            f"the day or the month could come first in {column}. Import it with --dates dmy or mdy"
        )
    return order if orders_differ or hints.dates else ""


def _infer_decimal_separator(columns: list[ColumnProfile], hints: ParseHints, delimiter: str, *, is_money: bool) -> str:
    """Return the decimal separator of `columns`.

    In money columns and comma-delimited files, "1,234" has a thousands separator. In comma-delimited files, "1.459" is
    a decimal price.
    """
    has_default_separator = is_money or delimiter == ","
    if hints.decimal:
        return "," if hints.decimal == "comma" else "."
    feature_counts = sum((column.feature_counts for column in columns), Counter[str]())
    observed_separators = [separator for separator in ".," if feature_counts[f"decimal {separator}"]]
    if len(observed_separators) == 1:
        return observed_separators[0]
    is_money_in_thousands = (
        is_money
        and (delimiter != "," or feature_counts["euros"])
        and feature_counts["decimal . or none"]
        and not feature_counts["decimal , or none"]
    )
    if observed_separators or (
        not has_default_separator and (feature_counts["decimal . or none"] or feature_counts["decimal , or none"])
    ):
        raise AmbiguousTableError(
            "its numbers could have a decimal point or a comma. Import it with --decimal point or comma"
        )
    return (
        ","
        if is_money_in_thousands and any(candidate.matches_name(rules.MONEY_COLUMN_PATTERN) for candidate in columns)
        else "."
    )
