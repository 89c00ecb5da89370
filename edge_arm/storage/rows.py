"""The row types of the store. Treat rows as immutable: copy with `dataclasses.replace` and add the copy to a batch.

A field that SQL often filters on has its own column. The other fields share one JSON column, because each column adds
to the cost of every write and every WAL replay.
"""

from dataclasses import dataclass, fields, replace
from datetime import date, datetime, timedelta, timezone
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import msgspec

from edge_arm.records import MemoryKind, MemoryStatus, Message, Role
from edge_arm.scoring.strength import Trace
from edge_arm.storage.stored_fields import decode_record, get_field_names, store_as
from edge_arm.temporal.recurrence import Series
from edge_arm.text.annotated_text import AnnotatedText
from edge_arm.text.annotations import Clause
from edge_arm.text.sentences import ELLIPSIS_SEPARATOR
from edge_arm.text.table_amounts import CellAmount

STDIN_PATH = "(standard input)"
"""The path recorded for a source read from standard input."""

RowT = TypeVar("RowT", bound="Row")

UpdateKind = Literal["done", "removed", "moved", "cancelled", "snoozed", "rung"]
Seconds = int | float
"""A Unix timestamp. Integers are not converted to floats, because they encode shorter."""


@dataclass(slots=True, kw_only=True)
class Row:
    TABLE: ClassVar[str]
    COLUMNS: ClassVar[tuple[str, ...]]

    id: int = store_as("id")
    size: int = store_as("size", 0)
    """Bytes charged to the budget: slightly more than the row occupies in a compacted file."""

    def get_columns(self) -> dict[str, Any]:
        """Return the values of COLUMNS, by stored key."""
        names = get_field_names(type(self))
        return {key: getattr(self, names[key]) for key in self.COLUMNS}

    def get_details(self) -> dict[str, Any]:
        """Return the fields without a column that differ from their defaults, by stored key."""
        row_type: type = type(self)
        return {
            key: value
            for key, name, default in _get_detail_fields(row_type)
            if (value := getattr(self, name)) != default
        }

    def to_record(self) -> list[Any]:
        """Update `size` and return the record: the size, the values of COLUMNS, then the JSON details."""
        details = msgspec.json.encode(self.get_details()).decode()
        values = [*self.get_columns().values(), details]
        text_bytes = sum(len(value.encode()) for value in values if isinstance(value, str))
        # Include an allowance for the unused space that long strings leave at the end of a block.
        self.size = (
            28 + text_bytes + text_bytes * min(text_bytes, 4000) // 12_000 + len(getattr(self, "vector", None) or b"")
        )
        return [self.size, *values]

    @classmethod
    def from_record(cls, record: tuple[Any, ...]) -> Self:
        size, *values, details = record
        stored_values = msgspec.json.decode(details)
        stored_values.update(zip(cls.COLUMNS, values, strict=True), size=size)
        return decode_record(cls, stored_values)


@cache
def _get_detail_fields(row_type: type[Row]) -> list[tuple[str, str, Any]]:
    """Return the stored key, attribute name and default of each field in the JSON column."""
    field_specs = ((field.metadata["key"], field.name, field.default) for field in fields(row_type))
    return [field_spec for field_spec in field_specs if field_spec[0] not in (*row_type.COLUMNS, "size")]


@dataclass(slots=True, kw_only=True)
class TextRow(Row):
    text: str = store_as("text")
    at: Seconds = store_as("at")
    utc_offset: int = store_as("offset", 0)
    """UTC offset of the original time zone, in seconds east."""
    role: Role = store_as("role", "user")
    speaker: str | None = store_as("speaker", None)
    conversation: str | None = store_as("conversation", None)
    ref: str | None = store_as("ref", None)
    turn: int = store_as("turn", 0)
    """Index of the message in its conversation, or of the passage in its document."""
    source: int | None = store_as("source", None)
    """Id of the `SourceRow`, or None if the row was not imported."""

    @property
    def local_time(self) -> datetime:
        return to_datetime(self.at, self.utc_offset)

    def with_origin(self, message: TextRow) -> Self:
        """Return a copy with the time, conversation, position and source of `message`."""
        return replace(
            self,
            at=message.at,
            utc_offset=message.utc_offset,
            conversation=message.conversation,
            ref=message.ref,
            turn=message.turn,
            source=message.source,
        )


class EntryUpdate(NamedTuple):
    """A state change of an entry.

    Stored on the memory that states it or, if made without text, on the entry's memory.
    """

    kind: UpdateKind
    fingerprint: int
    entry_number: int
    clause_index: int = 0
    """Index of the memory's clause that states the update."""
    at: int = 0
    """Unix timestamp of an update made without text, otherwise 0."""
    value: int = 0
    """For "snoozed", the end time. For "rung", the alert time. Otherwise the entry's last date as an ordinal, or 0."""
    occurrence: int = 0
    """For a recurring entry, the wall-clock time of the moved or completed occurrence, or 0 if unspecified."""


@dataclass(slots=True, kw_only=True)
class MemoryRow(TextRow):
    TABLE = "memories"
    COLUMNS = ("id", "text", "vector")

    trace: Trace = store_as("trace")
    importance: float = store_as("importance")
    message: int = store_as("message")
    fingerprints: tuple[int, ...] = store_as("marks")
    """Fingerprints of the messages that stated this memory."""
    kind: MemoryKind = store_as("kind", "episode")
    status: MemoryStatus = store_as("status", "active")
    context_text: str = store_as("cue", "")
    """The surrounding questions or the section heading. Indexed as keywords, never displayed as a memory."""
    is_explicit: bool = store_as("told", False)
    pinned: bool = store_as("pinned", False)
    is_instruction: bool = store_as("standing", False)
    hidden: bool = store_as("hidden", False)
    is_essential: bool | None = store_as("essential", None)
    """True or False if the user added the memory to the essentials or removed it, otherwise None."""
    mention_count: int = store_as("mentions", 1)
    confirmed_at: Seconds | None = store_as("confirmed", None)
    """Timestamp of the latest repetition."""
    date_range: tuple[int, int] | None = store_as("about", None)
    replaces: tuple[int, ...] = store_as("replaces", ())
    replaced_by: int | None = store_as("replaced_by", None)
    conflict: int | None = store_as("conflict", None)
    clauses: tuple[Clause, ...] = store_as("clauses", ())
    """The parser's annotations. Empty for an unparsed memory, a passage or an assistant reply."""
    updates: tuple[EntryUpdate, ...] = store_as("updates", ())
    series: Series | None = store_as("series", None)
    """The schedule of a calendar passage or of a contact's birthday."""
    table_amounts: tuple[CellAmount, ...] = store_as("figures", ())
    """The amounts of an imported table row that are included in totals."""
    organizer_category: Literal["", "waiting", "entries", "amounts", "both"] = store_as("organized", "")
    """The category assigned by the organizer. Entry updates count as "entries"."""
    needs_check: bool = store_as("needs_check", False)
    """True if saved while the cross-encoder was unavailable, and so not yet compared with earlier facts."""
    vector: bytes | None = store_as("vector", None)
    """The int8 embedding. None if not loaded, which preserves the stored value. Empty if not yet computed."""

    def __post_init__(self) -> None:
        """Drop a `series` or amount that an erasure removed from `text`, regardless of how the text was edited."""
        if (self.series or self.table_amounts) and ELLIPSIS_SEPARATOR.strip() in self.text:
            self.series = self.series if self.series and self.series.appears_in(self.text) else None
            self.table_amounts = tuple(amount for amount in self.table_amounts if amount.appears_in(self.text))

    @property
    def annotated_text(self) -> AnnotatedText:
        return AnnotatedText(self.text, self.clauses)

    @property
    def reference_date(self) -> date:
        """The start of `date_range` if that range ended before the memory was stated, otherwise the statement date."""
        statement_date = self.local_time.date()
        return (
            date.fromordinal(self.date_range[0])
            if self.date_range and self.date_range[1] < statement_date.toordinal()
            else statement_date
        )

    @property
    def last_stated_at(self) -> float:
        return self.confirmed_at or self.at

    @property
    def is_protected(self) -> bool:
        """Whether the memory is exempt from decay."""
        return self.pinned or (self.is_instruction and self.status == "active")

    @property
    def is_eviction_exempt(self) -> bool:
        """Whether the memory is exempt from eviction."""
        return self.is_protected or (self.is_explicit and self.status == "active")


@dataclass(slots=True, kw_only=True)
class MessageRow(TextRow):
    TABLE = "messages"
    COLUMNS = ("id", "text", "conversation", "mark", "source")

    fingerprint: int = store_as("mark")
    source_memory_ids: tuple[int, ...] = store_as("drew_on", ())
    unsupported_terms: tuple[str, ...] = store_as("unsupported", ())

    def to_message(self) -> Message:
        return Message(self.role, self.text, self.local_time, self.speaker, self.unsupported_terms)


TextRowT = TypeVar("TextRowT", MemoryRow, MessageRow)


@dataclass(slots=True, kw_only=True)
class LessonRow(Row):
    TABLE = "lessons"
    COLUMNS = ("id", "text", "vector")

    text: str = store_as("text")
    vector: bytes = store_as("vector")
    memory: int = store_as("memory")
    at: Seconds = store_as("at")
    expires_at: Seconds = store_as("expires")
    noise: float = store_as("noise")
    origin: str = store_as("origin", "question")
    """The origin of `text`: "question", "rephrased" or "expansion"."""
    is_trusted: bool = store_as("trusted", True)
    """True for explicit user feedback, False for feedback inferred from a reply."""
    is_helpful: bool = store_as("helpful", True)
    weight: float = store_as("weight", 0)
    """The weight of this lesson in the memory's key vector."""
    day: int | None = store_as("day", None)
    """The midpoint of the date range in the question."""
    conversation: str | None = store_as("conversation", None)


@dataclass(slots=True, kw_only=True)
class SourceRow(Row):
    TABLE = "sources"
    COLUMNS = ("id", "path")

    path: str = store_as("path")
    version: tuple[int, int] = store_as("version")
    """File size and modification time. A content hash would allow a purged secret to be brute-forced."""
    import_run: int = store_as("run")
    is_document: bool = store_as("document", False)
    imported_count: int = store_as("read", 0)
    """Number of messages imported so far, used to resume an import."""
    is_complete: bool = store_as("done", False)
    user_name: str | None = store_as("me", None)
    date_order: str | None = store_as("dates", None)
    decimal_separator: str | None = store_as("decimal", None)
    spending_sign: str | None = store_as("spending", None)
    format: int = store_as("format", 1)
    """The format version of the last import. Format 2 extracts more from notes and tables."""
    first_row_ids: tuple[int, int] | None = store_as("began", None)
    """The first memory id and message id of an unfinished import, used to roll it back completely."""
    required_bytes: int = store_as("needs", 0)
    """Estimated size of the source if it was skipped for lack of space, otherwise 0."""
    is_undone: bool = store_as("undone", False)
    """True if the user removed the source. Directory imports skip it until it is imported explicitly."""
    path_fingerprint: int = store_as("place", 0)
    """Identifies the source's directory and file name in a tombstone without revealing them."""
    is_aligned: bool = store_as("aligned", False)
    """True once the matching format 1 tombstones have been bound to their lines."""
    offsets: tuple[int, ...] = store_as("offsets", ())
    """For an edge-arm export: the id offset of each table, followed by the highest resulting id of each table."""

    def get_assigned_ids(self, row_type: type[Row]) -> range:
        position = LINKED_TABLES.index(row_type)
        return range(self.offsets[position] + 1, self.offsets[position + len(LINKED_TABLES)] + 1)


@dataclass(slots=True, kw_only=True)
class EventRow(Row):
    """An entry of the event log. Contains ids and numbers, never user text."""

    TABLE = "events"
    COLUMNS = ("id", "memory")

    memory: int = store_as("memory")
    kind: str = store_as("what")
    at: int = store_as("at")
    numbers: tuple[int | float, ...] = store_as("numbers", ())


@dataclass(slots=True, kw_only=True)
class TombstoneRow(Row):
    """The record of an erased message or line. No field depends on the erased letters or digits."""

    TABLE = "tombstones"
    COLUMNS = ("id", "mark")

    fingerprint: int = store_as("mark")
    at: int = store_as("at", 0)
    """Timestamp of the purge, or 0 for a format 1 tombstone, which stored only the fingerprint."""
    erasure_number: int = store_as("erasure", 0)
    """Sequence number of the purge."""
    source: int | None = store_as("source", None)
    local_fingerprint: int = store_as("local_mark", 0)
    """The fingerprint by wall-clock time, for a chat whose timestamps have no time zone."""
    line_signature: tuple[int, int] | None = store_as("line", None)
    """For a line without a timestamp or id: its word count and the hash of its word shapes."""
    erased_word_indexes: tuple[int, ...] = store_as("cut", ())
    """Indexes of the erased words in the line. Empty if the entire line was erased."""
    neighbor_hashes: tuple[int, int] = store_as("neighbours", (0, 0))
    """Hashes of the retained words before and after the line. 0 for a side without words."""
    file_signature: tuple[int, int] = store_as("file", (0, 0))
    """The path fingerprint and size of the source file."""

    @property
    def identity(self) -> tuple[int, int, int]:
        """A key that is equal in every copy of the store, regardless of the row id."""
        return self.fingerprint, self.erasure_number, self.at


LINKED_TABLES: tuple[type[Row], ...] = (SourceRow, MemoryRow, LessonRow, MessageRow, EventRow)
"""The tables whose ids other rows may reference, in the order of an export and of `SourceRow.offsets`."""
TABLES: tuple[type[Row], ...] = (*LINKED_TABLES, TombstoneRow)


def to_datetime(timestamp: float, utc_offset: int = 0) -> datetime:
    return datetime.fromtimestamp(timestamp, timezone(timedelta(seconds=utc_offset)))


def get_utc_offset(local_time: datetime) -> int:
    return int((local_time.utcoffset() or timedelta()).total_seconds())
