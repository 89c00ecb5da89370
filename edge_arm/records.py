"""The record types that the public API returns."""

from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Literal, NamedTuple

MemoryKind = Literal["fact", "episode", "passage"]
MemoryStatus = Literal["active", "stale", "superseded", "released"]
ACTIVE_STATUSES = ("active",)
RETIRED_STATUSES = ("superseded", "released")
ALL_STATUSES = ACTIVE_STATUSES + RETIRED_STATUSES
"""The status filters that an operation can apply to its target."""
Role = Literal["user", "assistant"]
EntryKind = Literal["item", "event", "reminder"]
SHOPPING_LIST_NAME, TASK_LIST_NAME = "shopping", "to-do"
"""The names of the two default lists."""
AnswerBasis = Literal["memory", "computed", "saved", "not_told", "model"]


@dataclass(frozen=True)
class Memory:
    """A stored text, verbatim. An ellipsis marks a span that a correction or a purge removed."""

    id: int
    text: str
    kind: MemoryKind
    status: MemoryStatus
    at: datetime
    speaker: str | None
    ref: str | None
    pinned: bool
    role: Role
    conversation: str | None
    mentions: int
    """The number of times that the statement was made."""
    strength: float
    consolidated: bool
    standing: bool
    """Whether the memory is an instruction that applies to every turn."""
    about: date | None
    """The first day of the date range that `text` mentions, if any."""
    replaces: tuple[int, ...]
    conflict: int | None
    """The id of an earlier memory that this memory may contradict."""
    refers: tuple[tuple[str, str], ...] = ()
    """(pronoun, referent) pairs such as ("she", "Ana"). The pronoun is empty for an implicit topic."""
    hidden: bool = False
    """Whether the user marked the memory to be masked in unrequested output."""
    secrets: tuple[str, ...] = ()
    """The substrings of `text` that the parser tagged as a password, a number or an address."""
    repeated_secrets: tuple[str, ...] = field(default=(), compare=False)
    """The substrings of `text` that are tagged as a password or a code in any memory."""


class Essential(NamedTuple):
    memory: Memory
    words: str
    """The text of the relevant clauses of `memory`."""


@dataclass(frozen=True)
class Entry:
    """A list item, or a single occurrence of an event or a reminder."""

    kind: EntryKind
    text: str
    memories: tuple[int, ...]
    """The id of the memory that created the entry, followed by the ids of those that rescheduled it."""
    number: int
    """The index that distinguishes this entry from the other entries of the same memory."""
    list_name: str = ""
    start: datetime | None = None
    """Naive local time. None for a list item and for an unscheduled reminder."""
    end: datetime | None = None
    all_day: bool = False
    repeats: bool = False
    source: str | None = None
    """The path of the file from which the entry was imported."""
    hidden: bool = False
    secrets: tuple[str, ...] = ()
    repeated_secrets: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Hit:
    memory: Memory
    score: float
    parts: dict[str, float]
    """The score components by name. They sum to `score`."""


@dataclass(frozen=True)
class Message:
    role: Role
    text: str
    at: datetime
    speaker: str | None
    unsupported: tuple[str, ...] = ()
    """For a reply stored in format 1, the values that were not grounded in any user message."""


@dataclass(frozen=True)
class Conversation:
    id: str
    title: str
    at: datetime
    messages: int
    hidden: bool = False
    secrets: tuple[str, ...] = ()
    """`hidden` and `secrets` are copied from the memories extracted from the title message."""
    repeated_secrets: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Selection:
    """The filters passed to `MemoryBank.select`. They select the same data in a backup as in the store."""

    source: str | None = None
    conversation: str | None = None
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class Cut:
    """An edit that a purge makes to a text other than its direct target."""

    place: Literal["memory", "message", "source", "backup"]
    id: int
    before: str
    after: str
    """The text after the purge. Empty if the entire text is deleted."""


@dataclass(frozen=True)
class Reach:
    """The data that an operation would affect. Pass it as the target to operate on exactly this data."""

    memories: tuple[Memory, ...] = ()
    """If only one clause of a memory is targeted, `Memory.text` is that clause."""
    messages: tuple[int, ...] = ()
    """The ids of transcript rows that were selected directly, such as by conversation or date range."""
    sources: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    """Names, identifiers and topics of which a purge removes every occurrence from the transcripts."""
    echoes: int = 0
    """The number of additional transcript rows that a purge would edit, as they state or quote the target."""
    cuts: tuple[Cut, ...] = ()
    """The edits to those rows, to other memories and file names containing the value, and to backup-only text."""
    stays: tuple[Memory, ...] = ()
    """Retained memories that contain a short value coincidentally, or contain only a similar value."""
    backups: int = 0
    """The number of backups that contain the target."""
    damaged: tuple[str, ...] = ()
    """Corrupt copies that contain the target. They cannot be edited, so a purge would delete them."""
    in_files: bool = False
    """Whether the target's bytes remain in the store's files although no row contains them."""
    selection: Selection | None = None
    sought: int | str | None = None
    """The requested id or description, if it matched no memory in the store."""

    def __bool__(self) -> bool:
        has_other_matches = self.cuts or self.backups or self.damaged or self.in_files
        return bool(self.memories or self.messages or self.sources or has_other_matches)


Target = int | str | Reach
"""A memory id, a description, or the result of `MemoryBank.preview` or `MemoryBank.select`."""


@dataclass(frozen=True)
class Change:
    added: tuple[Memory, ...] = ()
    retired: tuple[Memory, ...] = ()
    restored: tuple[Memory, ...] = ()


@dataclass(frozen=True)
class Count:
    """The number of occurrences of a purge's target in one location, before and after the purge."""

    before: int
    after: int


@dataclass(frozen=True)
class Receipt:
    """The result of a purge. It contains none of the erased text."""

    deleted: bool = False
    verified: bool = False
    ids: tuple[int, ...] = ()
    places: dict[str, Count] = field(default_factory=dict)
    problem: str | None = None
    cut: tuple[int, ...] = ()
    """The ids of the memories from which the value was removed."""
    stays: tuple[int, ...] = ()
    """The ids of retained memories that contain a short value coincidentally, or contain only a similar value."""


@dataclass(frozen=True)
class Tombstone:
    """A marker that blocks the re-import of an erased message or line. It contains none of the erased text."""

    id: int
    at: datetime | None
    """The time of the erasure, if known."""
    source: str | None
    what: str


@dataclass(frozen=True)
class RepairReport:
    damaged: bool = False
    """False if the store needed no repair."""
    backup: Path | None = None
    """The backup from which the store was rebuilt."""
    set_aside: Path | None = None
    """The directory that now contains the corrupt files."""
    memories: int = 0
    """The number of memories in the repaired store."""
    salvaged: int = 0
    """The number of memories recovered from the corrupt files or from lost writes."""
    lost: tuple[int, ...] = ()
    """The ids of memories that were created after the backup and could not be recovered."""


@dataclass(frozen=True)
class Lesson:
    """A feedback record stating whether `memory` answers the query text `wording`."""

    id: int
    memory: int
    wording: str
    helpful: bool
    origin: str
    """The source of `wording`: "question", "rephrased" or "expansion"."""
    trusted: bool
    """True for explicit user feedback, and False for feedback inferred from a reply."""
    at: datetime
    expires: datetime
    in_key: bool
    """Whether `wording` is currently part of the memory's search key."""


@dataclass(frozen=True)
class Explanation:
    id: int
    state: str
    """The retention state of the memory.

    For an active memory: "pinned", "standing", "consolidated", "kept", "fading" or "faded". For any other stored
    memory, its status. For a missing memory: "purged", "evicted", "expired", "gone" or "unknown".
    """
    reasons: tuple[str, ...]
    memory: Memory | None = None
    context: tuple[Message, ...] = ()
    history: tuple[Memory, ...] = ()
    uses: tuple[datetime, ...] = ()
    curve: tuple[tuple[datetime, float], ...] = ()
    """(time, strength) samples from creation until 30 days from now, assuming no further use."""
    lessons: tuple[Lesson, ...] = ()

    def __str__(self) -> str:
        return " ".join(self.reasons)


@dataclass(frozen=True)
class Usage:
    budget: int
    capacity: int
    """The bytes of `budget` available for data. The remainder is reserved for rewriting the store."""
    used: int
    on_disk: int


@dataclass(frozen=True)
class Stats:
    memories: int
    by_kind: dict[str, int]
    by_status: dict[str, int]
    pinned: int
    consolidated: int
    usage: Usage
    bytes_by_kind: dict[str, int]
    strengths: tuple[int, ...]
    """A histogram of memory strength, with 10 bins of equal width."""
    growth: dict[str, int]
    """The number of memories by month of their timestamp."""
    next_to_go: tuple[Memory, ...]
    fading: tuple[Memory, ...]
    conflicts: tuple[tuple[Memory, Memory], ...]
    coming_up: tuple[Memory, ...]
    profile: str
    parameters: dict[str, float]
    learning: bool
    backups: int
    backup_bytes: int
    """The total size of all managed backups, including corrupt copies."""
    backup_folder: str
    """The directory of the automatic backups."""


@dataclass(frozen=True)
class UpkeepReport:
    promoted: tuple[int, ...] = ()
    evicted: tuple[int, ...] = ()
    expired: tuple[int, ...] = ()
    held: tuple[int, ...] = ()
    """The ids of memories whose expiry awaits confirmation, as the clock jumped since the last maintenance."""
    messages_dropped: int = 0
    bytes_freed: int = 0
    backup: Path | None = field(default=None, compare=False)
    """The path of the automatic backup, if one was created."""


@dataclass(frozen=True)
class Skip:
    """An input that an import could not parse, with its location and the reason."""

    where: str
    why: str


@dataclass(frozen=True)
class Source:
    path: str
    run: int
    """The number of the import run that first read the file."""
    memories: int
    stale: bool


@dataclass
class ImportReport:
    files: int = 0
    unchanged: int = 0
    conversations: int = 0
    messages: int = 0
    added: int = 0
    merged: int = 0
    removed: int = 0
    """The number of passages deleted because the edited file no longer contains them."""
    withheld: int = 0
    """The number of messages and sentences skipped because they were purged earlier."""
    evicted: int = 0
    replaced: int = 0
    """The number of statements superseded by a later statement in the import."""
    replacements: list[tuple[Memory, Memory]] = field(default_factory=list)
    """The (superseded memory, successor) pairs that `replaced` counts."""
    left_out: list[str] = field(default_factory=list)
    """The files that exceeded the budget. `sync` imports them once there is capacity."""
    bytes_added: int = 0
    speakers: list[str] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    excluded: int = 0
    remarks: dict[str, list[str]] = field(default_factory=dict)
    """Notes by file path: how a table's columns were interpreted, or why totals exclude the table."""
