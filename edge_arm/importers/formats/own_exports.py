"""Detect edge-arm's human-readable exports, which have no tombstones and could restore erased text."""

import re

from edge_arm.exporters.markers import CALENDAR_PRODUCT_ID, PERSON_PAGE_MARKER
from edge_arm.importers.formats.base import FileParseError, InputFile

_EXPORT_SIGNATURE_PATTERN = re.compile(
    rf"""\W*\#\ Memories\s+\#\#\ \S+\ \d+\s+-\ .*?\*\(\d+-\d\d-\d\d,\ (?:fact|episode|passage)
    | \W*\#\ [^\n]*\s+(?:{re.escape(PERSON_PAGE_MARKER)}
        | (?:Also:\ [^\n]*\s+)?(?:-\ [^\n]*\ \*\(\d\d?\ \w+\ \d{{4}}\)\*\r?\n | \#\#\ Coming\ up\s.*\nAs\ of\ \d))
    | \W*BEGIN:VCALENDAR\s.*?PRODID:{re.escape(CALENDAR_PRODUCT_ID)}""",
    re.DOTALL | re.VERBOSE,
)
_HEAD_BYTES = 4096


def reject_own_export(file: InputFile) -> None:
    """Raise FileParseError for a Markdown, person page or agenda export, unless `file.allows_own_exports`."""
    if not file.allows_own_exports and _EXPORT_SIGNATURE_PATTERN.match(
        file.read_head(_HEAD_BYTES).replace(b"\0", b"").decode(errors="ignore")
    ):
        raise FileParseError("it is edge-arm's own export for reading. To move memories, export them as JSON Lines")
