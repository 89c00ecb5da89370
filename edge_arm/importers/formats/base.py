"""Input and output types of the file parsers."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import IO, Any, NamedTuple

from edge_arm.importers.formats import encoding as text_encoding
from edge_arm.records import Role
from edge_arm.temporal.recurrence import Series
from edge_arm.text.table_amounts import CellAmount

MAX_LINE_LENGTH = 4_000_000
AMBIGUOUS_DATES_MESSAGE = "its dates are ambiguous: day or month could come first. Import it with --dates dmy or mdy"
_ENCODING_SAMPLE_BYTES = 1 << 20
_UNDECODABLE_MESSAGE = "it is not text, or its encoding is mixed or unknown. Save it as UTF-8"


class FileParseError(Exception):
    """A file or part of a file cannot be parsed. Raised for an entire file and yielded for a part."""

    def __init__(self, reason: str, location: str = "") -> None:
        super().__init__(reason)
        self.reason, self.location = reason, location

    def prefix_location(self, outer_location: str) -> FileParseError:
        return FileParseError(self.reason, f"{outer_location}, {self.location}" if self.location else outer_location)


class ChatMessage(NamedTuple):
    text: str
    role: Role = "user"
    speaker: str | None = None
    timestamp: datetime | None = None
    conversation: str | None = None
    ref: str | None = None


class Document(NamedTuple):
    text: str
    title: str = ""
    timestamp: datetime | None = None
    is_continuation: bool = False
    """Whether this is a further chunk of the preceding document."""
    series: Series | None = None
    has_id: bool = False
    """Whether the series fingerprint derives from a UID, and is therefore stable across exports."""
    sequence: int = 0
    """The revision number (SEQUENCE) of a calendar event."""
    table_amounts: tuple[CellAmount, ...] = ()
    person_name: str = ""
    """Name of the contact that this detail belongs to. `text` starts with the name."""
    nickname: str = ""
    """The contact's nickname. `text` ends with the nickname."""


class ImportRemark(NamedTuple):
    """A note for the import report on how the input was interpreted."""

    text: str


class ParseHints(NamedTuple):
    """User-supplied options that resolve ambiguous dates, decimal separators and spending signs."""

    dates: str | None = None
    decimal: str | None = None
    spending: str | None = None


class ExportRecord(NamedTuple):
    """A decoded line of a native JSON Lines export."""

    values: dict[str, Any]


ParsedItem = ChatMessage | Document | ExportRecord | ImportRemark | FileParseError


@dataclass(frozen=True)
class InputFile:
    name: str
    """The file path, prefixed with the path of any enclosing archive. Empty for standard input."""
    stream: IO[bytes]
    hints: ParseHints = ParseHints()  # noqa: RUF009  (an immutable tuple)
    archive_depth: int = 0
    was_erased: Callable[[str], bool] = lambda _line: False
    """Predicate for whether a format 1 tombstone may match a line."""
    allows_own_exports: bool = False

    @property
    def title(self) -> str:
        return PurePath(self.name).stem

    def build_fallback_id(self, item_number: int, title: str) -> str:
        """Return an id for an event or vCard with no UID. It differs by file and contains no `title` text."""
        return f"{self.name or self._get_size()} {item_number} {len(title)}"

    def _get_size(self) -> int:
        position = self.stream.tell()
        size = self.stream.seek(0, io.SEEK_END)
        self.stream.seek(position)
        return size

    def read_head(self, size: int) -> bytes:
        self.stream.seek(0)
        head = self.stream.read(size)
        self.stream.seek(0)
        return head

    def read_text_sample(self) -> str:
        with self.open_text() as text_stream:
            return text_stream.read(4096)

    @contextmanager
    def open_text(self, declared_charset: str = "") -> Iterator[IO[str]]:
        """Open a text stream from offset 0. `declared_charset` is the charset that the file declares."""
        head = self.read_head(_ENCODING_SAMPLE_BYTES)
        encoding = text_encoding.detect_encoding(head, declared_charset)
        if not encoding or text_encoding.is_mojibake(head, encoding):
            raise FileParseError(_UNDECODABLE_MESSAGE)
        text_stream = io.TextIOWrapper(self.stream, encoding)
        try:
            yield text_stream
        except UnicodeError as error:
            raise FileParseError(_UNDECODABLE_MESSAGE) from error
        finally:
            # An abandoned parser generator is finalized after its file is closed.
            if not self.stream.closed:
                text_stream.detach()

    def iter_lines(self, max_line_length: int | None = None) -> Iterator[str]:
        max_line_length = max_line_length or MAX_LINE_LENGTH
        with self.open_text() as text_stream:
            while line := text_stream.readline(max_line_length + 1):
                if len(line) > max_line_length:
                    raise FileParseError(
                        f"it has a line of more than {max_line_length:,} characters. Break it into lines"
                    )
                # NUL characters are invisible in editors, and a crash may leave them in a file.
                yield line.replace("\0", "")
