"""Find credentials by the form of their label, as in `pwd: …`, a table cell, or a phrase below its heading."""

import re
from collections.abc import Iterator

from edge_arm.text.sentences import Span

_PHRASE_LABEL_PATTERN = (
    r"pass[ _-]?phrase|(?:recovery|seed|secret|backup|mnemonic|wallet)[ _-]?(?:phrase|words|seed)|mnemonic"
)
LABEL_PATTERN = (
    rf"{_PHRASE_LABEL_PATTERN}|pass(?:[ _-]?(?:word|code|key)|wd|wort)|pwd?|pin(?:[ _-]?(?:code|number))?|puk|cv[cv]2?"
    r"|t?otp(?:auth|secret)?|psk|secret|token"
    r"|(?:api|access|auth|secret|private|license|licence|recovery|encryption|wifi)[ _-]?(?:key|token)"
    r"|(?:security|recovery|backup|access|alarm|door|gate|safe|unlock|2fa)[ _-]?codes?|security[ _-]?answer"
)
"""Valid for both Python's `re` and DuckDB's RE2. Match it case-insensitively."""

_BOUNDED_LABEL_PATTERN = rf"(?:(?<![^\W_])|(?-i:(?<=[a-z])(?=[A-Z])))(?:{LABEL_PATTERN})s?"
_QUALIFIER_PATTERN = r"(?: ?\d{1,2}| \([^()\n]{1,40}\)| (?:for|of|to) [^:=;.\n]{1,40}?)?"
_FIELD_PATTERN = re.compile(
    rf"{_BOUNDED_LABEL_PATTERN}{_QUALIFIER_PATTERN}[*_`\"']{{0,3}}[ \t]*(?:::?|=|[ \t][-–—](?=\s))[*_]{{0,2}}(?=\s|\S)",
    re.I,
)
_SHORT_FIELD_PATTERN = re.compile(r"\bpass[ \t]*[:=][ \t]*((?=\S*[\d!@#$%&*])\S{5,})", re.IGNORECASE)
_HEADING_PATTERN = re.compile(
    rf"^[#*_ ]*(?:[\w'’]+ ){{0,3}}{_BOUNDED_LABEL_PATTERN}[*_ ]*$", re.IGNORECASE | re.MULTILINE
)
_STATED_PHRASE_PATTERN = re.compile(
    rf"\b(?:{_PHRASE_LABEL_PATTERN}){_QUALIFIER_PATTERN} (?:is|are|was)(?: now)? ", re.IGNORECASE
)
_NEXT_CELL_PATTERN = re.compile(r"; [^\W\d][\w ./()-]{0,40}: ")
_SENTENCE_END_PATTERN = re.compile(r"(?<=[^\W\d]{2})[.!?](?:\s|$)|\n|$")
_LINE_END_PATTERN = re.compile(r"\n|$")
_BLOCK_END_PATTERN = re.compile(r"\n\s*\n|\n#|\n[^\W\d][\w ]{0,40}: |$")
_WHITESPACE_PATTERN = re.compile(r"\s*")
_MAX_VALUE_LENGTH = 2000


def find_labelled_secrets(text: str) -> list[Span]:
    """Return the span of every value that follows a credential label, in text order."""
    spans = [match.span(1) for match in _SHORT_FIELD_PATTERN.finditer(text)]
    for label_end, terminator in _find_labels(text):
        start = _WHITESPACE_PATTERN.match(text, label_end).end()  # type: ignore[union-attr]
        limit = start + _MAX_VALUE_LENGTH
        if "\n" in text[label_end:start]:
            if _BLOCK_END_PATTERN.match(text, start - 1, limit):  # The field is empty, and another one follows.
                continue
            terminator = _BLOCK_END_PATTERN
        end_matches = (pattern.search(text, start, limit) for pattern in (terminator, _NEXT_CELL_PATTERN))
        value = text[start : min(match.start() for match in end_matches if match)].rstrip()
        if value.strip("…*_`"):
            spans.append((start, start + len(value)))
    return sorted(spans)


def _find_labels(text: str) -> Iterator[tuple[int, re.Pattern[str]]]:
    """Yield the end offset of each label, with the pattern that terminates its value."""
    for label, terminator in (
        (_FIELD_PATTERN, _LINE_END_PATTERN),
        (_HEADING_PATTERN, _BLOCK_END_PATTERN),
        (_STATED_PHRASE_PATTERN, _SENTENCE_END_PATTERN),
    ):
        yield from ((match.end(), terminator) for match in label.finditer(text))
