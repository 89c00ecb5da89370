"""Make a user's text safe to print."""

import re

_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def replace_control_characters(text: str) -> str:
    """Replace control characters, which can send terminal escape sequences or reorder the displayed text."""
    return _CONTROL_CHARACTER_PATTERN.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))
