"""Write messages and their pending memories to the store, merging duplicates."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal

from edge_arm.capture.instructions import can_add_instruction, format_instruction_refusal
from edge_arm.capture.pending_memories import extract_questions
from edge_arm.capture.utterance import MAX_MESSAGE_CHARS, PendingMemory, Utterance
from edge_arm.maintenance.eviction import LOW_WATERMARK, commit_within_budget
from edge_arm.nlu.labels import ORGANIZER_INTENTS, is_organizer_candidate
from edge_arm.retrieval.index.index import Index
from edge_arm.retrieval.index.vectors import quantize_vector
from edge_arm.scoring import strength
from edge_arm.storage.batch import Batch
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import messages
from edge_arm.storage.rows import MemoryRow, MessageRow, get_utc_offset
from edge_arm.storage.store import Store
from edge_arm.text.annotated_text import shift_clauses
from edge_arm.text.annotations import Clause
from edge_arm.text.synonyms import extract_attributes
from edge_arm.text.tokens import canonicalize_text

_MAX_FINGERPRINTS = 24
_ADDRESS_PATTERN = re.compile(r"(?<![\w@./+-])[\w+-]*(?:[@_/]|\w\w\.\w\w)[\w@./+%=?-]*\w")


@dataclass
class WriteResult:
    rows: dict[int, MemoryRow] = field(default_factory=dict)
    """The created or merged rows, keyed by id."""
    new_rows: list[MemoryRow] = field(default_factory=list)
    merged_count: int = 0
    evicted_count: int = 0
    last_message_id: int = 0
    """Id of the last message written."""
    refusal: str | None = None
    """The reason why a standing instruction was rejected."""


class MemoryWriter:
    """Adds messages and memories to the batch of one transaction."""

    def __init__(
        self,
        store: Store,
        index: Index,
        clock: Clock,
        batch: Batch,
        *,
        first_import_message_id: int | None = None,
        retiring_ids: Collection[int] = (),
    ) -> None:
        """`first_import_message_id` is set for an import: a message with a lower id may be a re-imported one.

        `retiring_ids` are the ids of the memories that `batch` will retire.
        """
        self._store, self._index, self._clock, self.batch = store, index, clock, batch
        self._is_import, self._first_import_message_id = (
            first_import_message_id is not None,
            first_import_message_id or 0,
        )
        self._now, self._profile = clock.get_trace_timestamp(), store.meta.decay_profile
        self._step = store.meta.step if self._is_import else clock.advance_step(batch)
        self._retiring_ids = retiring_ids
        self.result = WriteResult()
        self._ids_by_duplicate_key: dict[tuple[object, ...], int] = {}
        self._last_messages: dict[str | None, MessageRow | None] = {}

    def prefetch_last_messages(self, conversations: set[str]) -> None:
        """Load the last message of each of `conversations` in one scan instead of one scan per conversation."""
        if conversations:
            self._last_messages |= dict.fromkeys(conversations)
            self._last_messages |= {
                row.conversation: row for row in messages.select_last_per_conversation(self._store, conversations)
            }

    def add_utterance(self, utterance: Utterance, source_id: int | None = None) -> None:
        previous_message = self._get_previous_message(utterance.conversation)
        is_document = len(utterance.text) > MAX_MESSAGE_CHARS and utterance.role == "user"
        message = MessageRow(
            id=self._store.allocate_id(MessageRow),
            text=utterance.text[:200] + " …" if is_document else utterance.text,
            at=_compact_timestamp(utterance.timestamp.timestamp()),
            utc_offset=get_utc_offset(utterance.timestamp),
            role=utterance.role,
            speaker=utterance.speaker,
            conversation=utterance.conversation,
            ref=utterance.ref,
            turn=previous_message.turn + 1 if previous_message else 0,
            source=source_id,
            fingerprint=utterance.fingerprint,
            source_memory_ids=utterance.source_memory_ids,
        )
        self.batch.add_rows(message)
        self.result.last_message_id = message.id
        if utterance.conversation:
            self._last_messages[utterance.conversation] = message
        # A question is stored as the context text of the first statement after it.
        preceding_questions = (
            extract_questions(previous_message.text)
            if previous_message and utterance.pending_memories and utterance.role == "user"
            else ""
        )
        for i, pending_memory in enumerate(utterance.pending_memories):
            row = self.build_row(pending_memory, message, pin=utterance.should_pin)
            if pending_memory.kind == "passage":
                self.insert_row(replace(row, turn=i))
            elif (
                utterance.require_instruction
                and pending_memory.is_instruction
                and not row.is_instruction
                and not self._is_existing_instruction(row)
            ):
                self.result.refusal = format_instruction_refusal(pending_memory.text)
            else:
                self._merge_or_insert(
                    replace(row, context_text=preceding_questions) if preceding_questions and not i else row
                )

    def build_row(self, pending_memory: PendingMemory, message: MessageRow, *, pin: bool = False) -> MemoryRow:
        assert pending_memory.vector is not None
        row = MemoryRow(
            at=message.at,
            role=message.role,
            speaker=message.speaker,
            id=0,
            text=pending_memory.text,
            kind=pending_memory.kind,
            context_text=pending_memory.context_text,
            clauses=_rebase_clauses(pending_memory),
            series=pending_memory.series,
            table_amounts=pending_memory.table_amounts,
            updates=pending_memory.updates,
            organizer_category=_get_organizer_category(pending_memory),
            # Imported text never becomes an explicit memory or an instruction.
            is_explicit=pending_memory.is_explicit and not self._is_import,
            is_instruction=pending_memory.is_instruction
            and not self._is_import
            and self._can_add_instruction(pending_memory),
            pinned=pin,
            date_range=pending_memory.date_range,
            importance=pending_memory.importance if message.role == "user" else 0,
            message=message.id,
            fingerprints=pending_memory.fingerprints or (message.fingerprint,),
            trace=strength.create_trace(self._now, self._step, self._profile),
            vector=quantize_vector(pending_memory.vector),
        ).with_origin(message)
        if pending_memory.original_timestamp and pending_memory.original_timestamp < message.local_time:
            return replace(
                row,
                at=_compact_timestamp(pending_memory.original_timestamp.timestamp()),
                utc_offset=get_utc_offset(pending_memory.original_timestamp),
                confirmed_at=message.at,
            )
        return row

    def insert_row(self, row: MemoryRow) -> MemoryRow:
        row = replace(row, id=self._store.allocate_id(MemoryRow))
        self.batch.add_rows(row)
        self.result.rows[row.id] = row
        self.result.new_rows.append(row)
        return row

    def commit(self) -> WriteResult:
        result, import_limit = self.result, LOW_WATERMARK if self._is_import else None
        result.evicted_count = len(
            commit_within_budget(self._store, self._clock, self.batch, import_limit=import_limit).memories
        )
        return result

    def _get_previous_message(self, conversation: str | None) -> MessageRow | None:
        if conversation is None or conversation in self._last_messages:
            return self._last_messages.get(conversation)
        return messages.get_last_message(self._store, conversation)

    def _can_add_instruction(self, pending_memory: PendingMemory) -> bool:
        return can_add_instruction(self._index, self.batch, pending_memory.text, self._retiring_ids)

    def _is_existing_instruction(self, row: MemoryRow) -> bool:
        duplicate_row = self._find_stored_duplicate(row, _build_duplicate_key(row))
        return bool(duplicate_row and duplicate_row.is_instruction)

    def _merge_or_insert(self, row: MemoryRow) -> None:
        key = _build_duplicate_key(row)
        duplicate_row = self.result.rows.get(self._ids_by_duplicate_key.get(key, 0)) or self._find_stored_duplicate(
            row, key
        )
        # Two identical messages in one second.
        if duplicate_row and row.fingerprints[0] in key and duplicate_row.message >= self._first_import_message_id:
            duplicate_row = None
        if duplicate_row is None:
            self._ids_by_duplicate_key[key] = self.insert_row(row).id
            return
        self._ids_by_duplicate_key[key] = duplicate_row.id
        self.result.merged_count += 1
        if not (
            row.fingerprints[0] in duplicate_row.fingerprints and duplicate_row.message < self._first_import_message_id
        ):
            duplicate_row = self._merge_rows(duplicate_row, row)
            self.batch.add_rows(duplicate_row)
        self.result.rows[duplicate_row.id] = duplicate_row

    def _find_stored_duplicate(self, row: MemoryRow, key: tuple[object, ...]) -> MemoryRow | None:
        for stored_row in self._index.get_rows(self._index.find_duplicate_candidates(row.text)):
            # A correction is never merged as a duplicate, however small the difference.
            is_correction = stored_row.id in self._retiring_ids and stored_row.text.rstrip(".!") != row.text.rstrip(
                ".!"
            )
            if stored_row.kind == "passage" or is_correction or _build_duplicate_key(stored_row) != key:
                continue
            # A live repeat of a retired statement creates a new memory. An imported repeat does so only if it is newer.
            if stored_row.status == "active" or (
                self._is_import and (row.fingerprints[0] in stored_row.fingerprints or row.at <= stored_row.at)
            ):
                return stored_row
        return None

    def _merge_rows(self, duplicate_row: MemoryRow, row: MemoryRow) -> MemoryRow:
        fingerprints = tuple(dict.fromkeys(duplicate_row.fingerprints + row.fingerprints))
        trace = (
            duplicate_row.trace
            if self._is_import
            else strength.record_use(duplicate_row.trace, 1, self._now, self._step, self._profile)
        )
        return replace(
            duplicate_row,
            mention_count=duplicate_row.mention_count + 1,
            fingerprints=fingerprints[:1] + fingerprints[1:][-_MAX_FINGERPRINTS:],
            trace=trace,
            kind="fact" if row.kind == "fact" else duplicate_row.kind,
            importance=max(duplicate_row.importance, row.importance),
            is_explicit=duplicate_row.is_explicit or row.is_explicit,
            pinned=duplicate_row.pinned or row.pinned,
            is_instruction=duplicate_row.is_instruction or row.is_instruction,
            source=duplicate_row.source if self._is_import else None,
            confirmed_at=row.at if row.at > duplicate_row.last_stated_at else duplicate_row.confirmed_at,
        )


def _build_duplicate_key(row: MemoryRow) -> tuple[object, ...]:
    """Return a key that is equal for duplicate rows.

    A different word, digit or negation changes the key, as does "today" stated on a different day.
    """
    tokens = row.text.rstrip(". ").split() if "secret" in extract_attributes(row.text) else []
    # Case and punctuation are significant in passwords and addresses.
    exact_tokens = (
        [token for token in tokens[:-1] if any(map(str.isdigit, token))]
        + tokens[-1:]
        + _ADDRESS_PATTERN.findall(row.text)
    )
    referents = sorted(referent.lower() for _, referent in row.annotated_text.get_references())
    # Organizer statements are not merged across messages: two purchases count twice, and "need milk" after "got the
    # milk" reopens the item.
    message_fingerprint = (
        row.fingerprints[:1] if any(clause.intent in ORGANIZER_INTENTS for clause in row.clauses) else ()
    )
    return (
        row.speaker,
        row.role,
        row.date_range,
        canonicalize_text(row.text),
        *exact_tokens,
        *referents,
        *message_fingerprint,
    )


def _get_organizer_category(pending_memory: PendingMemory) -> Literal["", "waiting", "entries", "amounts"]:
    if pending_memory.series or pending_memory.updates or any(clause.entry_spans for clause in pending_memory.clauses):
        return "entries"
    if pending_memory.table_amounts:
        return "amounts"
    return "waiting" if is_organizer_candidate(pending_memory.clauses) else ""


def _rebase_clauses(pending_memory: PendingMemory) -> tuple[Clause, ...]:
    clauses = shift_clauses(pending_memory.clauses, -pending_memory.span[0])
    return tuple(clause._replace(end=min(clause.end, len(pending_memory.text))) for clause in clauses)


def _compact_timestamp(seconds: float) -> float:
    return int(seconds) if seconds.is_integer() else seconds
