"""Parse the syntax shared by iCalendar and vCard: BEGIN/END blocks of optionally folded lines."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace

from edge_arm.importers.formats.base import FileParseError, InputFile

MAX_FILE_BYTES = 100_000_000
_LINE_FOLD_PATTERN = re.compile(rb"\r*\n[ \t]")


def iter_blocks(file: InputFile, *block_names: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the name and unfolded lines of each block whose name is in `block_names`."""
    block_name, block_lines = "", list[str]()
    for line in _iter_unfolded_lines(file):
        keyword, _, argument = line.strip().upper().partition(":")
        if keyword == "BEGIN" and argument in block_names:
            if block_name:  # The previous block has no END line, which its parser reports.
                yield block_name, block_lines
            block_name, block_lines = argument, []
        if block_name:
            block_lines.append(line)
        if block_name and (keyword, argument) == ("END", block_name):
            yield block_name, block_lines
            block_name = ""
    if block_name:
        yield block_name, block_lines


def _iter_unfolded_lines(file: InputFile) -> Iterator[str]:
    """Yield the unfolded lines of `file`.

    A fold may split a multibyte character, so bytes are joined before decoding. UTF-16 is joined after decoding.
    """
    data = file.read_head(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise FileParseError(f"it is over {MAX_FILE_BYTES // 10**6} MB, the limit for its kind. Export it in parts")
    fragments: list[str] = []
    for line in replace(file, stream=io.BytesIO(_LINE_FOLD_PATTERN.sub(b"", data))).iter_lines(MAX_FILE_BYTES):
        if not (line := line.rstrip("\n")).strip():
            continue
        if fragments and line[0] in " \t":
            fragments.append(line[1:])
        elif fragments and fragments[-1].endswith("=") and "QUOTED-PRINTABLE" in fragments[0].partition(":")[0].upper():
            fragments[-1:] = [fragments[-1][:-1], line]
        else:
            yield "".join(fragments).rstrip()
            fragments = [line]
    yield "".join(fragments).rstrip()
