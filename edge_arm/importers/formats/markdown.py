"""Parse Markdown notes. Each table row becomes a passage, and images and drawings are omitted."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, pairwise

from edge_arm.importers.formats.base import Document, InputFile, ParsedItem
from edge_arm.importers.formats.documents import iter_document_chunks, parse_file_name_date
from edge_arm.importers.formats.jsonl import parse_timestamp
from edge_arm.importers.formats.tabular.reader import format_row_text

MAX_LINE_LENGTH = 30_000_000
"""Higher than the default limit, because an embedded image occupies a single line."""
_FRONT_MATTER_PATTERN = re.compile(r"\s*---[ \t]*\n(.{0,20000}?\n)??(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_DATA_URI_PATTERN = re.compile(r"data:[\w/+.-]{1,80};base64,[A-Za-z0-9+/=]*")
_DELIMITER_ROW_PATTERN = re.compile(r"[ |]*:?-+:?(?: *\| *:?-+:?)*[ |]*")
_CELL_SEPARATOR_PATTERN = re.compile(r"(?<!\\)\|(?![^\[\]]{0,200}\]\])")
"""Matches a cell-separating pipe, excluding escaped pipes and the pipe in [[target|label]]."""


def parse_markdown(file: InputFile) -> Iterator[ParsedItem]:
    """Parse `file` as Markdown, keeping front matter as text.

    A YAML parser would reject much front matter, and convert NO to false and 0123 to 83.
    """
    # Format 1 tombstones match only the verbatim text of a line.
    is_verbatim = any(
        file.was_erased(line) for line in file.iter_lines(MAX_LINE_LENGTH) if "|" in line or "base64," in line
    )
    lines = file.iter_lines(MAX_LINE_LENGTH) if is_verbatim else _strip_images(file.iter_lines(MAX_LINE_LENGTH))
    timestamp, is_first = parse_file_name_date(file), True
    for is_table, line_group in groupby(_flag_table_lines(lines), key=lambda pair: pair[1] and not is_verbatim):
        group_lines = (line for line, _ in line_group)
        for document in _parse_table_rows(file, group_lines) if is_table else iter_document_chunks(file, group_lines):
            if is_first and (front_matter_match := _FRONT_MATTER_PATTERN.match(document.text)):
                front_matter_text = front_matter_match[1] or ""
                date_match = re.search(
                    r"^(?:date|created): *[\"']?([\d-]{10}[\dT:+.Z-]*)", front_matter_text, re.MULTILINE
                )
                document = document._replace(text=f"{front_matter_text}\n{document.text[front_matter_match.end() :]}")
                timestamp = timestamp or (parse_timestamp(date_match[1]) if date_match else None)
            yield document._replace(timestamp=timestamp)
            is_first = False


def _strip_images(lines: Iterable[str]) -> Iterator[str]:
    """Yield `lines` without data URIs and Excalidraw drawing data.

    Excalidraw stores a drawing in a code block under the heading "Drawing", after the drawing's text elements.
    """
    is_excalidraw, is_in_drawing_block, previous_line = False, False, ""
    for line in lines:
        is_excalidraw = is_excalidraw or line.startswith("excalidraw-plugin:")
        follows_drawing_heading = previous_line.startswith("#") and previous_line.strip("# \n") == "Drawing"
        if is_in_drawing_block:
            is_in_drawing_block = not line.startswith("```")
        elif line.startswith("```compressed-json") or (follows_drawing_heading and line.startswith("```json")):
            is_in_drawing_block = True
        elif not (is_excalidraw and line.startswith(("==⚠", "%%", "excalidraw-plugin:"))):
            yield _DATA_URI_PATTERN.sub("", line)
        previous_line = line if line.strip() else previous_line


def _flag_table_lines(lines: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yield (line, is_table) pairs. A table is identified by the delimiter row under its first line."""
    is_table = is_code = False
    for line, next_line in pairwise(chain(lines, [""])):
        is_code ^= line.lstrip().startswith(("```", "~~~"))
        starts_table = (
            "|" in next_line and len(next_line) < 2000 and bool(_DELIMITER_ROW_PATTERN.fullmatch(next_line.strip()))
        )
        is_table = "|" in line and not is_code and (is_table or starts_table)
        yield line, is_table


def _parse_table_rows(file: InputFile, lines: Iterator[str]) -> Iterator[Document]:
    def split_cells(line: str) -> list[str]:
        return [
            cell.strip().replace("\\|", "|") for cell in _CELL_SEPARATOR_PATTERN.split(line.strip().removeprefix("|"))
        ]

    header, _ = split_cells(next(lines)), next(lines)
    for line in lines:
        yield Document(format_row_text(header, split_cells(line)), file.title)
