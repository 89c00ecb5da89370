"""Add and reschedule entries from explicit user input, without model-based intent classification."""

from dataclasses import replace

from edge_arm.capture import pending_memories
from edge_arm.capture.utterance import PendingMemory, create_utterance
from edge_arm.capture.writer import MemoryWriter
from edge_arm.errors import InputError
from edge_arm.maintenance.eviction import commit_within_budget
from edge_arm.nlu.parser import parse_message
from edge_arm.organizer import entry_fields
from edge_arm.organizer.entry_state import encode_occurrence
from edge_arm.organizer.organizer import Organizer
from edge_arm.records import Change, Entry
from edge_arm.relations.views import to_memories
from edge_arm.retrieval.embedding import Embedding
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.storage.clock import Clock
from edge_arm.storage.rows import EntryUpdate, MemoryRow
from edge_arm.storage.store import Store
from edge_arm.temporal.parser import parse_time
from edge_arm.temporal.time_expression import InvalidTimeError, TimeExpression
from edge_arm.text.annotations import Clause, EntitySpan, EntrySpan
from edge_arm.validation import MAX_LABEL_CHARS, validate_text


class EntryEditor:
    """Stores each addition or rescheduling as a verbatim memory, which `MemoryBank.undo` can revert."""

    def __init__(
        self, store: Store, index_manager: IndexManager, embedding: Embedding, clock: Clock, organizer: Organizer
    ) -> None:
        self._store, self._index_manager, self._embedding, self._clock = store, index_manager, embedding, clock
        self._organizer = organizer

    def add_items(self, text: str, list_name: str) -> Change:
        """Add the comma-separated items in `text` to the list `list_name`."""
        text, name = validate_text(text, "item", MAX_LABEL_CHARS), self._resolve_list_name(list_name)
        spans = entry_fields.split_comma_spans(text)
        entry_spans = tuple(EntrySpan(number, "item", *span, name) for number, span in enumerate(spans))
        return self._save_entry_memory(text, Clause("list_add", 0, len(text), entry_spans=entry_spans))

    def add_event(self, text: str, *, as_reminder: bool = False) -> Change:
        """Add an event or a reminder from `text`, such as "dentist friday 3pm". Only an event requires a time."""
        text = validate_text(text, "entry", MAX_LABEL_CHARS)
        time_entities = tuple(
            entity for clause in parse_message(text).clauses for entity in clause.entities if entity.kind == "time"
        )
        time_expression = self._parse_time(text, is_required=not as_reminder)
        last_day = (
            0
            if as_reminder
            else entry_fields.get_last_day_ordinal(
                time_expression and time_expression.resolve_date(self._organizer.now())
            )
        )
        entry_span = EntrySpan(0, "reminder" if as_reminder else "event", 0, len(text), last_day=last_day)
        return self._save_entry_memory(
            text, Clause("remind" if as_reminder else "event", 0, len(text), time_entities, entry_spans=(entry_span,))
        )

    def reschedule_entry(self, entry: Entry, time_text: str) -> Change:
        """Reschedule `entry` to `time_text`, which specifies a day, a time or both."""
        time_text, entry_state = (
            validate_text(time_text, "time", MAX_LABEL_CHARS),
            self._organizer.get_entry_state(entry),
        )
        last_day = entry_state.compute_rescheduled_last_day(
            self._parse_time(time_text, is_required=True), self._organizer.now()
        )
        occurrence = encode_occurrence(entry.start) if entry_state.is_recurring and entry.start else 0
        update = EntryUpdate("moved", *entry_state.address, value=last_day, occurrence=occurrence)
        return self._save_entry_memory(
            time_text,
            Clause("event_move", 0, len(time_text), (EntitySpan("time", 0, len(time_text)),), entry_state.label),
            update,
        )

    def add_memory_to_list(self, memory_id: int, list_name: str) -> None:
        """Reclassify the misclassified memory `memory_id` as items on the list `list_name`."""
        name = self._resolve_list_name(list_name)
        with self._index_manager.begin_transaction() as (batch, index):
            for row in index.get_rows([memory_id]):
                item_spans = [
                    (entity_span.start, entity_span.end)
                    for clause in row.clauses
                    for entity_span in clause.entities
                    if entity_span.kind == "item"
                ]
                first_number = self._organizer.get_entry_collection().get_next_number(row.fingerprints[0])
                entry_spans = (
                    EntrySpan(number, "item", *span, name)
                    for number, span in enumerate(item_spans or [(0, len(row.text))], first_number)
                )
                entities = tuple(entity for clause in row.clauses for entity in clause.entities)
                clause = Clause("list_add", 0, len(row.text), entities, entry_spans=tuple(entry_spans))
                batch.add_rows(replace(row, clauses=(clause,), updates=(), organizer_category="entries"))
            commit_within_budget(self._store, self._clock, batch)

    def _resolve_list_name(self, name: str) -> str:
        name = validate_text(name, "list's name", MAX_LABEL_CHARS)
        return (
            entry_fields.find_equivalent_list(name, list(self._organizer.get_entry_collection().group_items_by_list()))
            or name
        )

    def _parse_time(self, text: str, *, is_required: bool) -> TimeExpression | None:
        try:
            time_expression = parse_time(text, self._organizer.now())
        except InvalidTimeError as error:
            raise InputError(f"“{error}” is no date or time that I know. Give one such as Friday 3pm.") from error
        if is_required and not time_expression:
            raise InputError("I found no day or time in that. Give one such as Friday 3pm.")
        return time_expression

    def _save_entry_memory(self, text: str, clause: Clause, *updates: EntryUpdate) -> Change:
        now = self._clock.now()
        # The `ref` makes the fingerprint differ from that of another entry added within the same second.
        utterance = create_utterance(text, now, ref=f"entry {self._store.get_highest_ids().get(MemoryRow.TABLE, 0)}")
        utterance.pending_memories = [PendingMemory((0, len(text)), "episode", 0.5, clauses=(clause,), updates=updates)]
        pending_memories.annotate_memory(utterance.pending_memories[0], text, now, now)
        pending_memories.embed_memories(self._embedding, utterance.pending_memories)
        with self._index_manager.begin_transaction() as (batch, index):
            writer = MemoryWriter(self._store, index, self._clock, batch)
            writer.add_utterance(utterance)
            write_result = writer.commit()
        return Change(to_memories(self._store, self._clock, write_result.rows.values()))
