"""Batch parsed items and commit each batch together with the parse offsets of its files."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from edge_arm.capture import pending_memories
from edge_arm.capture.supersession import SupersessionDetector
from edge_arm.capture.utterance import PendingMemory, Utterance
from edge_arm.capture.writer import MemoryWriter
from edge_arm.errors import BudgetError
from edge_arm.importers import passages
from edge_arm.importers.deduplication import ImportedMessageIndex
from edge_arm.importers.formats.base import ChatMessage, Document
from edge_arm.importers.rollback import roll_back_import
from edge_arm.importers.series_ids import SeriesIdResolver
from edge_arm.importers.statement_periods import StatementPeriod
from edge_arm.importers.tombstone_filter import FileErasureMask, TombstoneFilter, compute_chat_fingerprint
from edge_arm.maintenance.eviction import get_available_import_bytes
from edge_arm.nlu.context import ParserContext
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.organizer.organizer import Organizer
from edge_arm.records import ImportReport, Skip
from edge_arm.relations import deletion
from edge_arm.relations.deletion import DeletionCause
from edge_arm.retrieval.embedding import Embedding
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.settings import format_size
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import memories
from edge_arm.storage.rows import (
    STDIN_PATH,
    EntryUpdate,
    MemoryRow,
    MessageRow,
    SourceRow,
    TombstoneRow,
    get_utc_offset,
)
from edge_arm.storage.store import Store
from edge_arm.validation import replace_surrogates

MAX_LISTED_PER_FILE = 20
"""Maximum number of skipped parts, and separately of remarks, that a report lists per file."""
_MAX_BATCH_ITEMS = 800
_MAX_BATCH_CHARACTERS = 120_000
_ROW_OVERHEAD_BYTES = 640
"""Estimated size of a memory excluding its text, used for dry runs."""
_MAX_SPEAKERS = 200
_MAX_WATCHED_DIRECTORIES = 1000


class ConcurrentPurgeError(Exception):
    """A purge ran during the import, so the files must be filtered against the new tombstones."""


class PassagePosition(NamedTuple):
    turn: int
    context_text: str
    timestamp: datetime

    def apply_to_row(self, row: MemoryRow) -> MemoryRow:
        return replace(
            row,
            turn=self.turn,
            context_text=self.context_text,
            at=int(self.timestamp.timestamp()),
            utc_offset=get_utc_offset(self.timestamp),
        )


@dataclass(eq=False)
class FileImportState:
    """State of a partly imported file."""

    source: SourceRow
    erasure_mask: FileErasureMask
    unmatched_passages: dict[object, list[MemoryRow]]
    """Passages from the previous import that the current parse has not matched yet, by passage key."""
    is_explicit: bool
    available_bytes: int
    """Space available for imports when parsing of the file began."""
    parsed_item_count: int = 0
    turn: int = 0
    pending_messages: list[ChatMessage] = field(default_factory=list)
    utterances: list[Utterance] = field(default_factory=list)
    passages: list[tuple[PendingMemory, int, datetime]] = field(default_factory=list)
    updated_positions: dict[int, PassagePosition] = field(default_factory=dict)
    entry_updates: dict[int, tuple[EntryUpdate, ...]] = field(default_factory=dict)
    """Entry updates by series fingerprint, preserved when the calendar event is edited."""
    period: StatementPeriod = field(default_factory=StatementPeriod)
    shares_rows: bool = False
    """Whether a transaction from the previous import is still in the file."""
    message_count: int = 0
    conversation_count: int = 0
    added_count: int = 0
    withheld_count: int = 0
    is_parsed: bool = False
    is_over_budget: bool = False


class ImportBatchWriter:
    def __init__(
        self,
        store: Store,
        index_manager: IndexManager,
        embedding: Embedding,
        clock: Clock,
        cross_encoder: CrossEncoder,
        report: ImportReport,
        *,
        dry_run: bool,
    ) -> None:
        self._store, self._index_manager, self._embedding, self._clock = store, index_manager, embedding, clock
        self._report, self._dry_run = report, dry_run
        self.supersession_detector, self._parser_context = (
            SupersessionDetector(store, index_manager, embedding, clock, cross_encoder, is_bulk=True),
            ParserContext(),
        )
        self._organizer, self._cross_encoder = Organizer(store, clock), cross_encoder
        with store.transaction():
            self.tombstone_filter, self._initial_used_bytes = TombstoneFilter(store), store.used_bytes
            self._first_message_id = store.get_highest_ids()[MessageRow.TABLE] + 1
        # A batch must be small enough to be logged and then compacted within the minimum budget.
        self._max_batch_bytes = store.capacity // 8
        self._pending_files: list[FileImportState] = []
        self._item_count = self._character_count = self._unfinished_run_id = 0
        self._conversation: str | None = None

    def begin_file(self, source: SourceRow, erasure_mask: FileErasureMask, *, is_explicit: bool) -> FileImportState:
        passages_by_key = defaultdict(list)
        for row in (
            self._stored_passages.pop(source.id or STDIN_PATH, ()) if source.id or source.path == STDIN_PATH else ()
        ):
            passages_by_key[passages.compute_passage_key(row)].append(row)
        self._current_file = FileImportState(
            source,
            erasure_mask,
            passages_by_key,
            is_explicit,
            get_available_import_bytes(self._store),
            withheld_count=erasure_mask.withheld_count,
        )
        self._current_file.entry_updates = {
            row.fingerprints[0]: row.updates for rows in passages_by_key.values() for row in rows if row.updates
        }
        self._report.withheld += erasure_mask.withheld_count
        return self._current_file

    def add_item(self, item: ChatMessage | Document) -> bool:
        """Add `item` to the current batch. Return False if its text is blank."""
        if not item.text.strip():
            return False
        if isinstance(item, ChatMessage):
            self._add_message(item)
        else:
            self._add_document(item)
        return True

    def end_file(self) -> None:
        self._retain_transactions(self._current_file)
        self._current_file.is_parsed = True
        self._report.files += 1
        self._record_pending_item(0)

    def finish_import(self, directories: list[str], is_still_watched: Callable[[str], bool]) -> None:
        """Flush the last batch and watch `directories`, plus the previous entries that `is_still_watched` accepts."""
        self._flush_batch()
        if self._dry_run:
            return
        with self._store.transaction() as batch:
            batch.meta.watched_directories = tuple(
                dict.fromkeys([*filter(is_still_watched, batch.meta.watched_directories), *directories])
            )[-_MAX_WATCHED_DIRECTORIES:]
            if self._unfinished_run_id:
                batch.meta.unfinished_import = 0
            self._store.commit(batch)
        self._report.bytes_added = self._store.used_bytes - self._initial_used_bytes
        self._report.replacements += self.supersession_detector.get_applied_supersessions()
        self._report.replaced = len(self._report.replacements)

    def add_remark(self, text: str) -> None:
        remarks = self._report.remarks.setdefault(self._current_file.source.path, [])
        if len(remarks) < MAX_LISTED_PER_FILE:
            remarks.append(replace_surrogates(text))

    def report_over_budget(self, source: SourceRow) -> None:
        remedy = "import it again" if source.path == STDIN_PATH else "run `edge-arm sync`"
        reason = (
            f"it does not fit in the budget of {format_size(self._store.budget)}, so it was left out whole. "
            f"Raise that with `edge-arm config budget SIZE`, and {remedy}"
        )
        self._report.left_out.append(source.path)
        self._report.skipped.append(Skip(source.path, reason))

    @cached_property
    def _stored_passages(self) -> dict[int | str, list[MemoryRow]]:
        """Passages from earlier imports, by source, excluding those removed from their file and kept as history."""
        sources, passages_by_source = self._store.get_sources(), defaultdict[int | str, list[MemoryRow]](list)
        for row in sorted(memories.select_imported_passages(self._store), key=lambda row: row.id):
            source = sources.get(row.source or 0)
            if source and not row.message and (row.status != "superseded" or row.replaced_by):
                passages_by_source[STDIN_PATH if source.path == STDIN_PATH else source.id].append(row)
        return passages_by_source

    @cached_property
    def _series_id_resolver(self) -> SeriesIdResolver:
        paths = {source_id: source.path for source_id, source in self._store.get_sources().items()}
        stored_rows = ((row, paths.get(row.source or 0, "")) for row in memories.select_series(self._store))
        return SeriesIdResolver(stored_rows, self.tombstone_filter.was_fingerprint_erased)

    def _retain_transactions(self, file: FileImportState) -> None:
        missing_rows = [row for rows in file.unmatched_passages.values() for row in rows]
        retained_ids = {row.id for row in file.period.select_retained(missing_rows, shares_rows=file.shares_rows)}
        if retained_ids and file.source.path != STDIN_PATH:
            file.unmatched_passages = {
                key: [row for row in rows if row.id not in retained_ids]
                for key, rows in file.unmatched_passages.items()
            }
            self.add_remark(f"Transactions from earlier versions of this file that are kept: {len(retained_ids):,}.")

    def _add_message(self, message: ChatMessage) -> None:
        file, report = self._current_file, self._report
        is_new_conversation = message.conversation is not None and message.conversation != self._conversation
        file.parsed_item_count, file.message_count, file.conversation_count = (
            file.parsed_item_count + 1,
            file.message_count + 1,
            file.conversation_count + is_new_conversation,
        )
        report.messages += 1
        report.conversations += is_new_conversation
        self._conversation = message.conversation
        if message.speaker and message.speaker not in report.speakers and len(report.speakers) < _MAX_SPEAKERS:
            report.speakers.append(message.speaker)
        if file.erasure_mask.is_message_allowed(message) and file.parsed_item_count > file.source.imported_count:
            file.pending_messages.append(message)
            self._record_pending_item(len(message.text))

    def _add_document(self, document: Document) -> None:
        file = self._current_file
        source = file.source = replace(file.source, is_document=True)
        modification_time = (
            datetime.fromtimestamp(source.version[1] / 1e9, UTC).astimezone() if source.version[1] else None
        )
        timestamp = document.timestamp or modification_time or self._clock.now()
        text = file.erasure_mask.remove_erased_words(document)
        if document.series:
            document, remark = self._series_id_resolver.resolve_series_id(document, source.path)
            if remark and not self.tombstone_filter.was_series_erased(document) and text == document.text:
                self.add_remark(remark)
        if self.tombstone_filter.was_series_erased(document):
            # Otherwise the erasure mask has already counted the document.
            self._report.withheld += text == document.text
            return
        # The gap in turn numbers keeps separate documents from being treated as adjacent.
        file.turn += 0 if document.is_continuation else 3
        for pending_memory in passages.iter_pending_passages(document, text, timestamp, source.path):
            file.turn += 1
            if file.unmatched_passages:
                file.period.add_row(pending_memory.text, timestamp.date(), pending_memory.table_amounts)
            if matching_rows := file.unmatched_passages.get(passages.compute_passage_key(pending_memory)):
                row = matching_rows.pop(0)
                file.shares_rows |= bool(row.table_amounts)
                # The passage's position may have changed, and a file rename may change its title and date.
                position = PassagePosition(file.turn, pending_memory.context_text, document.timestamp or row.local_time)
                if position != (row.turn, row.context_text, row.local_time) and source.path != STDIN_PATH:
                    file.updated_positions[row.id] = position
            elif not file.is_over_budget:
                pending_memory.updates = (
                    file.entry_updates.get(pending_memory.fingerprints[0], ()) if pending_memory.series else ()
                )
                file.passages.append((pending_memory, file.turn, timestamp))
                self._record_pending_item(len(pending_memory.text))

    def _record_pending_item(self, character_count: int) -> None:
        if self._current_file not in self._pending_files[-1:] and not self._current_file.is_over_budget:
            self._pending_files.append(self._current_file)
        self._item_count += 1
        self._character_count += character_count
        estimated_bytes = self._item_count * _ROW_OVERHEAD_BYTES + self._character_count * 8
        if (
            self._item_count >= _MAX_BATCH_ITEMS
            or self._character_count >= _MAX_BATCH_CHARACTERS
            or estimated_bytes >= self._max_batch_bytes
        ):
            self._flush_batch()

    def _flush_batch(self) -> None:
        pending_files = self._pending_files
        self._filter_messages(pending_files)
        if self._dry_run:
            self._estimate_batch(pending_files)
        else:
            for file in pending_files:
                if self._exceeds_budget(file):
                    self._roll_back_file(file)
            pending_files = [file for file in pending_files if not file.is_over_budget]
            utterances = [utterance for file in pending_files for utterance in file.utterances]
            for utterance in utterances:
                utterance.parse_text(self._parser_context)
            pending_memories.build_pending_memories(self._embedding, utterances, self._clock.now())
            pending_memories.embed_memories(
                self._embedding, [pending_memory for file in pending_files for pending_memory, _, _ in file.passages]
            )
            self._commit_or_roll_back(pending_files)
        for file in pending_files:
            file.pending_messages, file.utterances, file.passages = [], [], []
        self._pending_files, self._item_count, self._character_count = [], 0, 0

    def _filter_messages(self, pending_files: list[FileImportState]) -> None:
        """Convert pending messages to utterances, skipping erased messages and duplicates from any file."""
        imported_messages = ImportedMessageIndex(
            self._store,
            [message for file in pending_files for message in file.pending_messages],
            first_message_id=self._first_message_id,
        )
        for file in pending_files:
            for message in file.pending_messages:
                utterance = self._build_utterance(message, file.source)
                if imported_messages.contains_message(message, utterance.fingerprint, file.source):
                    continue
                if self.tombstone_filter.was_message_erased(message, file.source.path):
                    self._report.withheld += 1
                    file.withheld_count += 1
                else:
                    file.utterances.append(utterance)

    def _build_utterance(self, message: ChatMessage, source: SourceRow) -> Utterance:
        fingerprint = compute_chat_fingerprint(message, source.path)
        labels = message.role, message.speaker, message.conversation, message.ref
        return Utterance(
            message.text,
            message.timestamp or self._clock.now(),
            fingerprint,
            *labels,
            has_explicit_timestamp=message.timestamp is not None,
        )

    def _estimate_batch(self, pending_files: list[FileImportState]) -> None:
        for file in pending_files:
            texts = [pending_memory.text for pending_memory, _, _ in file.passages]
            texts += [
                text for utterance in file.utterances for text in pending_memories.estimate_memory_texts(utterance)
            ]
            self._report.added += len(texts)
            self._report.removed += len(_get_removed_passages(file))
            self._report.bytes_added += sum(_ROW_OVERHEAD_BYTES + len(text) for text in texts)
            self._report.bytes_added += sum(150 + len(utterance.text) for utterance in file.utterances)

    def _exceeds_budget(self, file: FileImportState) -> bool:
        """Return whether the passages of `file` cannot fit, before the expensive embedding step.

        The check allows a margin, because evicting old log rows and replies may free more space.
        """
        min_required_bytes = sum(
            self._embedding.get_width() + len(pending_memory.text) for pending_memory, _, _ in file.passages
        )
        return (
            min_required_bytes - sum(row.size for row in _get_removed_passages(file))
            > max(get_available_import_bytes(self._store), 0) + self._max_batch_bytes // 4
        )

    def _commit_or_roll_back(self, files: list[FileImportState]) -> None:
        try:
            self._commit_files(files)
        except BudgetError:
            if len(files) == 1:
                self._roll_back_file(files[0])
                return
            for file in files:
                self._commit_or_roll_back([file])

    def _commit_files(self, files: Sequence[FileImportState]) -> None:
        store, report = self._store, self._report
        if not files:
            return
        with self._index_manager.begin_transaction() as (batch, index):
            if self.tombstone_filter.erasure_count != store.meta.erasure_count:
                raise ConcurrentPurgeError
            self._embedding.check_embedder_identity(store)
            writer = MemoryWriter(store, index, self._clock, batch, first_import_message_id=self._first_message_id)
            writer.prefetch_last_messages(
                {utterance.conversation for file in files for utterance in file.utterances if utterance.conversation}
            )
            batch.meta.unfinished_import = max(file.source.import_run for file in files)
            # Another process may have imported the same file concurrently.
            source_ids_by_path = {
                row.path: row.id for row in store.get_sources().values() if row.path != STDIN_PATH and not row.offsets
            }
            sources = [self._write_file_rows(writer, file, source_ids_by_path.get(file.source.path)) for file in files]
            write_result = writer.commit()
        self._unfinished_run_id = batch.meta.unfinished_import
        for file, source in zip(files, sources, strict=True):
            file.source, file.erasure_mask.tombstones = source, []
            file.added_count += sum(row.source == source.id for row in write_result.new_rows)
            report.removed += len(_get_removed_passages(file))
        report.added += len(write_result.new_rows)
        report.merged += write_result.merged_count
        report.evicted += write_result.evicted_count
        undated_fingerprints = {
            utterance.fingerprint
            for file in files
            for utterance in file.utterances
            if not utterance.has_explicit_timestamp
        }
        self.supersession_detector.detect_supersessions(
            write_result.new_rows,
            allow_retire=True,
            has_timestamp=lambda row: row.fingerprints[0] not in undated_fingerprints,
        )
        utterance = (row.id for row in write_result.new_rows if row.clauses and row.message)
        self._organizer.link_entries(self._index_manager.get_rows(*utterance), self._cross_encoder)

    def _write_file_rows(
        self, writer: MemoryWriter, file: FileImportState, existing_source_id: int | None
    ) -> SourceRow:
        store, batch, highest_ids = self._store, writer.batch, self._store.get_highest_ids()
        if file.withheld_count and not (file.source.id or file.utterances or file.passages):
            return file.source  # All content was withheld, so only the file name would be stored.
        source = replace(
            file.source,
            id=existing_source_id or file.source.id or store.allocate_id(SourceRow),
            imported_count=max(file.parsed_item_count, file.source.imported_count),
            first_row_ids=file.source.first_row_ids
            or (highest_ids[MemoryRow.TABLE] + 1, highest_ids[MessageRow.TABLE] + 1),
            is_aligned=True,
        )
        batch.add_rows(
            replace(source, is_complete=True, first_row_ids=None, required_bytes=0) if file.is_parsed else source
        )
        for row in file.erasure_mask.tombstones:
            batch.add_rows(replace(row, id=row.id or store.allocate_id(TombstoneRow), source=source.id))
        for utterance in file.utterances:
            writer.add_utterance(utterance, source.id)
        for pending_memory, turn, timestamp in file.passages:
            origin_message = MessageRow(
                id=0,
                text="",
                at=int(timestamp.timestamp()),
                utc_offset=get_utc_offset(timestamp),
                source=source.id,
                fingerprint=0,
            )
            writer.insert_row(replace(writer.build_row(pending_memory, origin_message), turn=turn))
        if file.is_parsed:
            batch.add_rows(
                *(
                    file.updated_positions[row.id].apply_to_row(row)
                    for row in store.get_rows(MemoryRow, file.updated_positions)
                )
            )
            removed_rows = store.get_rows(MemoryRow, [row.id for row in _get_removed_passages(file)])
            # Pinned memories removed from their file are kept as superseded.
            batch.add_rows(*(replace(row, status="superseded") for row in removed_rows if row.pinned))
            deletion.delete_memories(
                store, batch, DeletionCause.REMOVED_FROM_SOURCE, [row.id for row in removed_rows if not row.pinned]
            )
        return source

    def _roll_back_file(self, file: FileImportState) -> None:
        """Roll back the current import of `file`, so that it is atomic. Rows from earlier imports are kept."""
        store, source, report = self._store, file.source, self._report
        file.is_over_budget = True
        report.files, report.added = report.files - file.is_parsed, report.added - file.added_count
        report.messages, report.conversations = (
            report.messages - file.message_count,
            report.conversations - file.conversation_count,
        )
        self.report_over_budget(source)
        with store.transaction(), self.tombstone_filter.ignore_local_erasures():
            # A file in a watched directory is rediscovered without a source row.
            roll_back_import(
                store, self._clock, source, file.available_bytes, keep_source=bool(source.id or file.is_explicit)
            )


def _get_removed_passages(file: FileImportState) -> list[MemoryRow]:
    is_complete = file.is_parsed and file.source.path != STDIN_PATH
    return [row for rows in file.unmatched_passages.values() for row in rows] if is_complete else []
