"""Determine from all dates in a file whether the day or the month comes first."""

from collections.abc import Mapping

DATE_ORDERS = ("dmy", "mdy")


def select_date_order(
    invalid_counts: Mapping[str, int],
    hint: str | None,
    *,
    orders_differ: bool,
    reversal_counts: Mapping[str, int] | None = None,
) -> str | None:
    """Return "dmy" or "mdy", or None if the file is ambiguous.

    Prefer the order with the lower `invalid_counts`, then `hint`, then the order with the lower `reversal_counts`
    (decreases between consecutive dates). `orders_differ` is whether any date parses differently in the two orders.
    """
    if invalid_counts["dmy"] != invalid_counts["mdy"]:
        return min(DATE_ORDERS, key=invalid_counts.__getitem__)
    if hint or not orders_differ:
        return hint or "dmy"
    if reversal_counts and reversal_counts["dmy"] != reversal_counts["mdy"]:
        return min(DATE_ORDERS, key=reversal_counts.__getitem__)
    return None
