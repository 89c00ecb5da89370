"""Utterance and PendingMemory: a message and its memories before they are written to the store."""

from dataclasses import dataclass, field
from datetime import datetime

from edge_arm.errors import InputError
from edge_arm.nlu.context import ParserContext
from edge_arm.records import MemoryKind, Role
from edge_arm.scoring.gam_rag import Vector
from edge_arm.storage.fingerprints import compute_message_fingerprint
from edge_arm.storage.rows import EntryUpdate
from edge_arm.temporal.recurrence import Series
from edge_arm.text.annotations import Clause, ParsedMessage
from edge_arm.text.sentences import Span
from edge_arm.text.table_amounts import CellAmount
from edge_arm.validation import MAX_LABEL_CHARS, to_aware_datetime, validate_text

MAX_MESSAGE_CHARS = 8_000
"""A longer message is treated as a pasted document instead of a user statement."""


@dataclass
class Utterance:
    text: str
    timestamp: datetime
    fingerprint: int
    role: Role = "user"
    speaker: str | None = None
    conversation: str | None = None
    ref: str | None = None
    is_explicit: bool = False
    should_pin: bool = False
    has_explicit_timestamp: bool = True
    """False for a live message, which is ordered as the newest regardless of the clock."""
    source_memory_ids: tuple[int, ...] = ()
    is_memorable: bool = True
    """False for a reply that is stored only in the transcript, such as one that repeats a memory."""
    allow_instruction: bool = True
    """Whether the text may create a standing instruction. False for input from an MCP client."""
    require_instruction: bool = False
    """If True, an instruction that exceeds the limits is rejected. If False, it is stored as a fact."""
    parsed_message: ParsedMessage | None = None
    """None for an assistant reply or a pasted document, which are not parsed."""
    pending_memories: list[PendingMemory] = field(default_factory=list)

    @property
    def is_document(self) -> bool:
        return len(self.text) > MAX_MESSAGE_CHARS and self.role == "user" and not self.is_explicit

    def parse_text(self, context: ParserContext, *, is_sequential: bool = False) -> None:
        """Set `parsed_message` using `context`.

        Without a conversation, the previous message is used as context only if `is_sequential` is True.
        """
        if not self.parsed_message and self.role == "user" and not self.is_document:
            context_key = (self.conversation, self.speaker) if self.conversation or is_sequential else None
            self.parsed_message = context.parse_message(self.text, context_key)


@dataclass
class PendingMemory:
    span: Span
    kind: MemoryKind
    fact_probability: float = 0
    is_explicit: bool = False
    is_instruction: bool = False
    clauses: tuple[Clause, ...] = ()
    """The clauses, with offsets relative to the message text."""
    original_timestamp: datetime | None = None
    """For a correction, the timestamp of the corrected statement."""
    context_text: str = ""
    text: str = ""
    vector: Vector | None = None
    importance: float = 0
    date_range: tuple[int, int] | None = None
    fingerprints: tuple[int, ...] = ()
    """One fingerprint per sentence. Set only for a passage of a file."""
    series: Series | None = None
    table_amounts: tuple[CellAmount, ...] = ()
    updates: tuple[EntryUpdate, ...] = ()
    """Completions inherited from the previous version of an edited passage, or an unambiguous reschedule."""


def create_utterance(
    text: str,
    now: datetime,
    *,
    role: Role = "user",
    at: datetime | None = None,
    speaker: str | None = None,
    conversation: str | None = None,
    ref: str | None = None,
) -> Utterance:
    """Validate the caller's arguments and return an `Utterance`. Raise `InputError` if one is invalid."""
    if role not in ("user", "assistant"):
        raise InputError(f'The role cannot be {role!r}. Use "user" or "assistant".')
    labels = {"speaker": speaker, "conversation": conversation, "ref": ref}
    speaker, conversation, ref = (
        None if label in (None, "") else validate_text(str(label), field_name, MAX_LABEL_CHARS)
        for field_name, label in labels.items()
    )
    text, timestamp = validate_text(text), to_aware_datetime(at) if at else now
    return Utterance(
        text,
        timestamp,
        compute_message_fingerprint(text, ref, timestamp.timestamp()),
        role,
        speaker,
        conversation,
        ref,
        has_explicit_timestamp=bool(at),
    )
