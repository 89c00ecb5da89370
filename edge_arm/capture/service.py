"""Save one live message: an explicit memory, an observed message, or a replacement for existing memories."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from edge_arm.capture import pending_memories
from edge_arm.capture.corrections import apply_correction
from edge_arm.capture.editor import load_target_rows
from edge_arm.capture.splitting import prepare_splits
from edge_arm.capture.supersession import SupersessionDetector, retire_memory
from edge_arm.capture.supersession_scoring import Supersession
from edge_arm.capture.utterance import PendingMemory, Utterance
from edge_arm.capture.writer import MemoryWriter
from edge_arm.errors import WRITE_REJECTION_ERRORS, InputError
from edge_arm.maintenance.eviction import commit_within_budget
from edge_arm.nlu.constraints import POSSIBLE_CONSTRAINT_LOGIT, compute_constraint_logit
from edge_arm.nlu.context import ParserContext
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.nlu.labels import STATEMENT_INTENTS, promote_organizer_intent
from edge_arm.nlu.parser import parse_message
from edge_arm.records import ACTIVE_STATUSES, Change, Reach
from edge_arm.relations.views import to_memories
from edge_arm.retrieval.embedding import Embedding
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.scoring.eviction_priority import MIN_VITAL_IMPORTANCE
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import memories, messages
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store
from edge_arm.temporal.periods import parse_period
from edge_arm.text.annotations import Clause, ParsedMessage
from edge_arm.text.tokens import extract_terms

_RECENT_MEMORY_COUNT = 50
_CORRECTION_WINDOW_SECONDS = 3600
_MIN_CORRECTION_PROBABILITY = 0.6


class SaveResult(NamedTuple):
    change: Change
    """The created or merged memories and the memories that they superseded, as committed."""
    refusal: str | None = None
    """The reason why a standing instruction in the message was rejected."""
    uncertain_supersessions: Collection[Supersession] = ()
    """Supersessions whose probability was too low to apply without confirmation."""
    message_id: int = 0
    """Id of the message in the transcript."""
    rows: tuple[MemoryRow, ...] = ()
    """The rows of `change.added`."""


class CaptureService:
    def __init__(
        self, store: Store, index_manager: IndexManager, embedding: Embedding, clock: Clock, cross_encoder: CrossEncoder
    ) -> None:
        self._store, self._index_manager, self._embedding, self._clock = store, index_manager, embedding, clock
        self._cross_encoder = cross_encoder
        self._reset_context()
        store.add_erasure_callback(self._reset_context)

    def save_utterance(self, utterance: Utterance) -> SaveResult:
        self._parse_utterance(utterance)
        if correction := self._resolve_correction(utterance):
            old_row, text = correction
            # Keep the original timestamp, so that relative dates such as "yesterday" resolve to the same day.
            explicit_period = parse_period(utterance.text, utterance.timestamp.date())
            timestamp = utterance.timestamp if explicit_period else old_row.local_time
            fact = PendingMemory(
                (0, len(text)),
                "fact",
                fact_probability=1,
                clauses=_parse_corrected_text(text, old_row),
                original_timestamp=timestamp,
            )
            pending_memories.annotate_memory(fact, text, timestamp, self._clock.now(), self._cross_encoder)
            pending_memories.embed_memories(self._embedding, [fact])
            return self._load_result(
                self._write_replacement(replace(utterance, pending_memories=[fact]), [(old_row, old_row.text)])
            )
        pending_memories.build_pending_memories(self._embedding, [utterance], self._clock.now(), self._cross_encoder)
        with self._index_manager.begin_transaction() as (batch, index):
            self._embedding.check_embedder_identity(self._store)
            writer = MemoryWriter(self._store, index, self._clock, batch)
            writer.add_utterance(utterance)
            write_result = writer.commit()
        uncertain_supersessions = self._create_detector().detect_supersessions(
            write_result.new_rows,
            allow_retire=not utterance.is_explicit,
            has_timestamp=lambda _: utterance.has_explicit_timestamp,
        )
        return self._load_result(write_result.rows)._replace(
            refusal=write_result.refusal,
            uncertain_supersessions=uncertain_supersessions,
            message_id=write_result.last_message_id,
        )

    def confirm_supersessions(
        self, save_result: SaveResult, uncertain_supersessions: Collection[Supersession]
    ) -> SaveResult:
        """Apply `uncertain_supersessions` and return the updated `save_result`."""
        self._create_detector().apply_supersessions(
            [replace(supersession, should_retire=True) for supersession in uncertain_supersessions]
        )
        return self._load_result(row.id for row in save_result.rows)._replace(
            refusal=save_result.refusal, message_id=save_result.message_id
        )

    def supersede_memories(self, reach: Reach, utterance: Utterance) -> SaveResult:
        targets = load_target_rows(self._index_manager, reach, ACTIVE_STATUSES)
        if len({row.speaker for row, _ in targets}) == 1:
            utterance.speaker = targets[0][0].speaker
        self._parse_utterance(utterance)
        pending_memories.build_pending_memories(self._embedding, [utterance], self._clock.now())
        added_rows = self._index_manager.get_rows(*self._write_replacement(utterance, targets))
        retired_rows = [
            row for row in self._index_manager.get_rows(*(row.id for row, _ in targets)) if row.status == "superseded"
        ]
        return self._build_result(added_rows, retired_rows)

    def run_deferred_checks(self) -> None:
        """Run the supersession and constraint checks that were skipped while the cross-encoder was unavailable."""
        if not self._cross_encoder.is_ready(retry_now=True):
            return
        unchecked_ids = [row.id for row in memories.select_unchecked(self._store)]
        detectors = {is_bulk: self._create_detector(is_bulk=is_bulk) for is_bulk in (False, True)}
        constraint_ids = set()
        for row in (
            row for id_ in unchecked_ids for row in self._index_manager.get_rows(id_) if row.status == "active"
        ):
            detectors[bool(row.source)].detect_supersessions(
                [row], allow_retire=not row.is_explicit, has_timestamp=lambda _: True
            )
            if (
                row.kind == "fact"
                and not row.source
                and compute_constraint_logit(self._cross_encoder, row.annotated_text) > POSSIBLE_CONSTRAINT_LOGIT
            ):
                constraint_ids.add(row.id)
        with suppress(*WRITE_REJECTION_ERRORS), self._index_manager.begin_transaction() as (batch, index):
            for row in index.get_rows(unchecked_ids):
                importance = max(row.importance, MIN_VITAL_IMPORTANCE) if row.id in constraint_ids else row.importance
                batch.add_rows(replace(row, needs_check=False, importance=importance))
            batch.meta.has_unchecked_memories = not set(unchecked_ids).issuperset(
                unchecked_row.id for unchecked_row in memories.select_unchecked(self._store)
            )
            commit_within_budget(self._store, self._clock, batch)

    def _reset_context(self) -> None:
        self._parser_context = ParserContext()

    def _parse_utterance(self, utterance: Utterance) -> None:
        # Detecting a purge by another process resets the parser context.
        self._index_manager.drop_erased_text()
        utterance.parse_text(self._parser_context, is_sequential=not utterance.is_explicit)

    def _create_detector(self, *, is_bulk: bool = False) -> SupersessionDetector:
        return SupersessionDetector(
            self._store, self._index_manager, self._embedding, self._clock, self._cross_encoder, is_bulk=is_bulk
        )

    def _load_result(self, ids: Iterable[int]) -> SaveResult:
        with self._index_manager.lock_index() as index:
            added_rows = index.get_rows(ids)
            retired_rows = index.get_rows(id_ for row in added_rows if row.mention_count == 1 for id_ in row.replaces)
        return self._build_result(added_rows, retired_rows)

    def _build_result(self, added_rows: list[MemoryRow], retired_rows: list[MemoryRow]) -> SaveResult:
        change = Change(
            to_memories(self._store, self._clock, added_rows), to_memories(self._store, self._clock, retired_rows)
        )
        return SaveResult(change, rows=tuple(added_rows))

    def _write_replacement(self, utterance: Utterance, targets: list[tuple[MemoryRow, str]]) -> list[int]:
        """Write `utterance`, supersede `targets` in the same commit, and return the ids of the new memories."""
        splits = prepare_splits(self._store, self._embedding, targets)
        if utterance.allow_instruction and any(row.is_instruction for row, _ in targets):
            utterance.pending_memories[0].is_instruction = True
        with self._index_manager.begin_transaction() as (batch, index):
            self._embedding.check_embedder_identity(self._store)
            writer = MemoryWriter(self._store, index, self._clock, batch, retiring_ids=splits.keys())
            writer.add_utterance(utterance)
            if writer.result.refusal:
                raise InputError(writer.result.refusal)
            added_ids = list(writer.result.rows)
            for id_ in splits.keys() - added_ids if added_ids else ():
                retire_memory(self._store, index, self._clock, batch, splits[id_], added_ids[0])
            writer.commit()
        return added_ids

    def _resolve_correction(self, utterance: Utterance) -> tuple[MemoryRow, str] | None:
        """Return the target row and corrected text for a correction such as "actually it's 4C", else None."""
        value = (
            _extract_corrected_value(utterance.parsed_message)
            if utterance.parsed_message and not utterance.is_explicit
            else None
        )
        if not value:
            return None
        assert utterance.parsed_message
        topics = (
            utterance.parsed_message.get_entity_texts(clause, "item") for clause in utterance.parsed_message.clauses
        )
        topic_terms = set(extract_terms(" ".join(text for texts in topics for text in texts))) - set(
            extract_terms(value)
        )
        for row in self._find_named_rows(utterance) or self._find_last_referenced_rows(utterance):
            is_recent = (
                abs(self._clock.now().timestamp() - max(row.last_stated_at, row.trace.at)) < _CORRECTION_WINDOW_SECONDS
            )
            is_from_speaker = row.role == "user" and row.kind != "passage" and row.speaker == utterance.speaker
            is_correctable = is_from_speaker and is_recent and row.status == "active" and not row.pinned
            names_another_topic = topic_terms and topic_terms.isdisjoint(
                extract_terms(row.annotated_text.resolve_references())
            )
            if (
                is_correctable
                and not names_another_topic
                and (text := apply_correction(row.text, value, self._compute_similarities))
            ):
                return row, text
        return None

    def _compute_similarities(self, word: str, candidates: Sequence[str]) -> list[float]:
        vectors = self._embedding.embed_texts([word, *candidates])
        return [float(vectors[0] @ vector) for vector in vectors[1:]]

    def _find_named_rows(self, utterance: Utterance) -> list[MemoryRow]:
        """Return the recent row that best matches the entities in a message like "the Tesco one was 46.20".

        The newest row wins a tie. The list is empty if no row matches half of the entity terms.
        """
        parsed_message = utterance.parsed_message
        entity_names = (
            [
                name
                for clause in parsed_message.clauses
                for name in parsed_message.get_entity_texts(clause, "item", "who")
            ]
            if parsed_message
            else []
        )
        if not (query_terms := set(extract_terms(" ".join(entity_names)))):
            return []
        recent_rows = sorted(
            memories.select_recently_written(self._store, _RECENT_MEMORY_COUNT), key=lambda row: -row.id
        )
        speaker_rows = (
            row for row in recent_rows if row.role == "user" and not row.source and row.speaker == utterance.speaker
        )
        overlap_counts = [
            (len(query_terms.intersection(extract_terms(row.annotated_text.resolve_references()))), row)
            for row in speaker_rows
            if row.status == "active"
        ]
        return [
            row for count, row in sorted(overlap_counts, key=lambda pair: -pair[0]) if 2 * count >= len(query_terms)
        ][:1]

    def _find_last_referenced_rows(self, utterance: Utterance) -> list[MemoryRow]:
        """Return the source memory of the last reply, or else the memories of the user's last message."""
        latest_messages = messages.select_by_conversation(self._store, utterance.conversation, 2)
        for message in reversed(latest_messages):
            # A list or agenda reply has many source memories, so the target is ambiguous.
            if message.source_memory_ids:
                rows = self._index_manager.get_rows(*message.source_memory_ids)
                is_listing = len(rows) > 1 and rows[0].organizer_category and rows[0].message != latest_messages[0].id
                return [] if is_listing else rows[:1]
        fingerprints = {
            message.fingerprint
            for message in latest_messages
            if message.role == "user" and message.speaker == utterance.speaker
        }
        recent_rows = memories.select_recently_written(self._store, _RECENT_MEMORY_COUNT)
        return [
            row
            for row in recent_rows
            if row.role == "user" and row.kind != "passage" and fingerprints.intersection(row.fingerprints)
        ]


def _extract_corrected_value(parsed_message: ParsedMessage) -> str | None:
    """Return the new value in a correction, or None if the message also contains another statement."""
    correction_clauses = [
        clause
        for clause in parsed_message.clauses
        if parsed_message.intent_probabilities[clause]["correct"] > _MIN_CORRECTION_PROBABILITY
    ]
    if any(
        clause.intent in STATEMENT_INTENTS and clause not in correction_clauses for clause in parsed_message.clauses
    ):
        return None
    values = (
        entity_text
        for clause in correction_clauses
        for entity_text in parsed_message.get_entity_texts(clause, "value", "amount", "time", "secret")
    )
    numbers = [
        word
        for clause in correction_clauses
        for word in parsed_message.text[clause.start : clause.end].split()
        if word[0].isdigit()
    ]
    return next(values, numbers[0].rstrip(".,!") if len(numbers) == 1 else None)


def _parse_corrected_text(text: str, old_row: MemoryRow) -> tuple[Clause, ...]:
    """Parse the corrected `text`, copying the intents, referents and topic from `old_row`."""
    referents, topic = (
        dict(old_row.annotated_text.get_references()),
        old_row.clauses[0].topic if old_row.clauses else "",
    )
    parsed_message = parse_message(text)
    clauses = [promote_organizer_intent(parsed_message, clause) for clause in parsed_message.clauses]
    if len(clauses) == len(old_row.clauses):
        clauses = [
            clause._replace(intent=old_clause.intent)
            for clause, old_clause in zip(clauses, old_row.clauses, strict=True)
        ]
    for i, clause in enumerate(clauses):
        entities = [
            entity._replace(referent=referents.get(text[entity.start : entity.end], entity.referent))
            for entity in clause.entities
        ]
        clauses[i] = clause._replace(entities=tuple(entities), topic=clause.topic if i else topic)
    return tuple(clauses)
