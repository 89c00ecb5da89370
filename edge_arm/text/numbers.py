"""Parse a number whose decimal separator may be a point or a comma."""

from decimal import Decimal


def infer_decimal_separator(digits: str) -> tuple[str, bool]:
    """Return the separator that `digits` implies, or "" for none, and whether it may instead group thousands.

    "1.234,5" gives (",", False), "1,234,567" gives (".", False), and "1,234" gives (",", True).
    """
    separators = [character for character in digits if character in ".,"]
    if len(set(separators)) > 1 or not separators:
        return "".join(separators[-1:]), False
    if len(separators) > 1:
        return "." if separators[0] == "," else ",", False
    integer_part, _, fraction = digits.partition(separators[0])
    return separators[0], len(fraction) == 3 and len(integer_part) <= 3 and bool(integer_part.strip("0"))


def parse_number(digits: str, decimal_separator: str) -> Decimal | None:
    """Return None if the other separator does not group thousands. Indian groups of two digits are accepted."""
    integer_part, _, fraction = digits.partition(decimal_separator or ".")
    first_group, *groups = integer_part.replace(",", ".").split(".")
    if (fraction and not fraction.isdigit()) or any(len(group) not in (2, 3) for group in groups):
        return None
    if groups and len(groups[-1]) != 3:
        return None
    return Decimal(f"{first_group or 0}{''.join(groups)}.{fraction}")
