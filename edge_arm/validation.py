"""Validate text and datetime arguments."""

from datetime import MAXYEAR, MINYEAR, datetime

from edge_arm.errors import InputError

MAX_MESSAGE_CHARS = 500_000
MAX_LABEL_CHARS = 1_000


def validate_text(text: str, field_name: str = "message", max_chars: int = MAX_MESSAGE_CHARS) -> str:
    if not isinstance(text, str):
        raise InputError(f"The {field_name} must be text, not {type(text).__name__}.")
    if len(text) > max_chars:
        remedy = "Save it as a file and import that." if max_chars == MAX_MESSAGE_CHARS else "Shorten it."
        raise InputError(f"The {field_name} has {len(text):,} characters and the limit is {max_chars:,}. {remedy}")
    if not text.strip():
        raise InputError(f"The {field_name} is empty. Type something first.")
    return replace_surrogates(text)


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates in `text`, which DuckDB rejects."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def to_aware_datetime(timestamp: datetime) -> datetime:
    """Validate `timestamp` and return it timezone-aware. A naive value is interpreted as local time."""
    if not isinstance(timestamp, datetime):
        raise InputError(f"A time must be a datetime, not {type(timestamp).__name__}.")
    if not MINYEAR < timestamp.year < MAXYEAR:  # A timezone conversion could overflow the datetime range.
        raise InputError(f"A time cannot be in the year {timestamp.year}. Give the real one, or none.")
    return timestamp if timestamp.tzinfo else timestamp.astimezone()
