"""Parse a table cell as a date or a number."""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from dateutil import parser

from edge_arm.text.numbers import infer_decimal_separator, parse_number

_NUMERIC_DATE_PATTERN = re.compile(r"(\d{4}|\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d?)\.?(?:[ T,].{0,30})?")
_TEXTUAL_DATE_PATTERN = re.compile(
    r"(?:\w{3,9},? )?(?:\d\d?\.?[ -]?[a-z]{3,9}\.?[ -]?|[a-z]{3,9}\.? \d\d?,? )\d{2,4}\b.{0,30}", re.I
)
_NUMBER_PATTERN = re.compile(
    r"([-+(]?) ?([£$€₹¥]|[A-Z]{3} ?)? ?([-+]?)(\d[\d.,' ]{0,20}\d|\d|[.,]\d+) ?([£$€₹¥]|[A-Za-z]{1,8})? ?([-+)]?)"
)
_ASCII_TRANSLATION_TABLE = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}’", "--  '"
)


class NumericCell(NamedTuple):
    sign: str
    digits: str
    """The digits, including decimal and thousands separators."""
    unit: str

    @property
    def decimal_separator(self) -> str:
        """The decimal separator implied by `digits`. For "1,234" the value is ", or none"."""
        separator, may_group_thousands = infer_decimal_separator(self.digits)
        return f"{separator} or none" if may_group_thousands else separator

    def to_decimal(self, decimal_separator: str) -> Decimal | None:
        """Return the absolute value, or None if `digits` is invalid with `decimal_separator`."""
        return parse_number(self.digits, decimal_separator)


def parse_numeric_cell(cell: str) -> NumericCell | None:
    if not (match := _NUMBER_PATTERN.fullmatch(cell.translate(_ASCII_TRANSLATION_TABLE))):
        return None
    leading_sign, _, inner_sign, digits, unit, trailing_sign = match.groups("")
    sign = (leading_sign or inner_sign or trailing_sign).replace("(", "-").replace(")", "")
    return NumericCell(sign, digits.replace("'", "").replace(" ", ""), unit)


def classify_date_order(cell: str) -> list[str]:
    """Return a label for the day/month orders that `cell` is valid in, or an empty list for a non-date."""
    dates_by_order = {order: day for order in ("dmy", "mdy") if (day := parse_date_cell(cell, order))}
    if len(dates_by_order) == 1:
        return [f"only {order}" for order in dates_by_order]
    return [] if not dates_by_order else ["either" if dates_by_order["dmy"] != dates_by_order["mdy"] else "both"]


@lru_cache(maxsize=1024)
def parse_date_cell(cell: str, order: str) -> date | None:
    with suppress(ValueError, OverflowError):
        if match := _NUMERIC_DATE_PATTERN.fullmatch(cell):
            first_field, _, second_field, third_field = match.groups()
            if len(first_field) == 4:
                return date(int(first_field), int(second_field), int(third_field))
            day, month = (
                (second_field, first_field) if order == "mdy" and match[2] != "." else (first_field, second_field)
            )
            return datetime.strptime(
                f"{day} {month} {third_field}", f"%d %m %{'Y' if len(third_field) == 4 else 'y'}"
            ).date()
        if len(cell) == 8 and cell.startswith(("19", "20")) and cell.isdigit():
            return date.fromisoformat(cell)
        if _TEXTUAL_DATE_PATTERN.fullmatch(cell):
            return parser.parse(cell, dayfirst=True, ignoretz=True).date()
    return None
