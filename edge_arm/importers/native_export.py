"""Import edge-arm's JSON Lines export into an empty store, or merge it into a populated store."""

import base64
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from edge_arm.exporters.markers import EXPORT_KEY
from edge_arm.exporters.memories import END_MARKER, EXPORT_FORMAT_VERSION, EXPORTED_META_KEYS
from edge_arm.importers.formats.base import ExportRecord, FileParseError, ParsedItem
from edge_arm.maintenance.eviction import commit_within_budget
from edge_arm.records import ImportReport
from edge_arm.relations import deletion, entry_updates, history
from edge_arm.relations.deletion import DeletionCause
from edge_arm.relations.views import MemoryConverter
from edge_arm.retrieval.index.vectors import quantize_vector
from edge_arm.scoring.strength import PROFILES
from edge_arm.storage import capacity, source_paths
from edge_arm.storage.batch import Batch
from edge_arm.storage.clock import Clock
from edge_arm.storage.metadata import Meta
from edge_arm.storage.queries import memories, messages
from edge_arm.storage.rows import (
    LINKED_TABLES,
    STDIN_PATH,
    EntryUpdate,
    EventRow,
    LessonRow,
    MemoryRow,
    MessageRow,
    Row,
    SourceRow,
    TombstoneRow,
)
from edge_arm.storage.store import Store
from edge_arm.storage.stored_fields import decode_record, get_field_names
from edge_arm_models.embedder import Embedder

_MAX_NUMERIC_VALUE = 2**62
"""Exclusive bound on numbers in an export: above any nanosecond mtime, below the BIGINT limit."""
_ROW_TYPES_BY_TABLE: dict[str, type[Row]] = {kind.TABLE: kind for kind in LINKED_TABLES}
_TABLES_BY_REFERENCE_FIELD = {
    **dict.fromkeys(("replaces", "replaced_by", "conflict", "drew_on", "memory"), "memories"),
    "message": "messages",
    "source": "sources",
}


def import_native_export(
    store: Store,
    clock: Clock,
    embedder: Embedder,
    source: SourceRow,
    items: Iterator[ParsedItem],
    report: ImportReport,
    dry_run: bool,
    report_progress: Callable[[], None],
) -> None:
    try:
        loader = NativeExportLoader(store, clock, embedder, report, dry_run)
        loader.load_header(source, _get_record_values(next(items)))
        for item in items:
            if isinstance(item, FileParseError) and next(items, None) is None:
                break  # The export is truncated in the middle of its last line.
            loader.load_record(_get_record_values(item))
            report_progress()
        loader.finish_import()
    except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise FileParseError("a line of this export was changed or damaged. Export it again") from error


class NativeExportLoader:
    """Loader that offsets imported ids by the store's highest ids.

    This preserves all references between rows, and leaves the ids unchanged in an empty store.
    """

    def __init__(self, store: Store, clock: Clock, embedder: Embedder, report: ImportReport, dry_run: bool) -> None:
        self._store, self._clock, self._embedder, self._report, self._dry_run = store, clock, embedder, report, dry_run
        self._pending_rows: list[Row] = []
        self._pending_bytes = self._line_number = 0
        self._is_complete = False
        self._tombstones: list[TombstoneRow] = []
        self._updates: dict[int, tuple[EntryUpdate, ...]] = {}
        """Entry updates for memories that already exist in the store, keyed by local id."""
        self._skipped_memory_ids: dict[int, int | None] = {}
        """Maps each skipped memory id to the id of its local copy, or to None if it was erased locally."""
        self._superseded_rows: list[MemoryRow] = []
        """Memories superseded in the export that may be active locally, alone or in a compound memory."""
        self._source_id_map: dict[int, int] = {}
        self._unused_sources: dict[int, SourceRow] = {}

    def load_header(self, source: SourceRow, header: dict[str, Any]) -> None:
        if header[EXPORT_KEY] > EXPORT_FORMAT_VERSION:
            raise FileParseError("a newer edge-arm wrote this export. Upgrade edge-arm")
        store, export_meta = self._store, decode_record(Meta, _validate_numeric_range(header["meta"]))
        self._has_same_embedder = header["embedder"] == self._embedder.identity
        with store.transaction() as batch:
            self._local_only_tombstones = {row.identity for row in store.get_rows(TombstoneRow)}
            """Identities of the local tombstones that the export does not contain."""
            self._local_tombstones, self._erased_fingerprints = set(self._local_only_tombstones), set[int]()
            self._existing_memory_ids, self._existing_message_fingerprints = (
                memories.map_statements_to_ids(store),
                messages.select_fingerprints(store),
            )
            self._source_ids_by_path = {
                row.path: row.id for row in store.get_sources().values() if row.path != STDIN_PATH
            }
            if not self._existing_memory_ids:
                _adopt_export_settings(batch, export_meta)
            self._step_offset = batch.meta.step - export_meta.step
            self._source = (
                source
                if source.offsets and source.imported_count
                else self._reserve_id_ranges(source, header["highest"])
            )
            self._id_offsets = dict(zip(_ROW_TYPES_BY_TABLE, self._source.offsets, strict=False))
            if not self._dry_run:
                batch.add_rows(self._source)
                commit_within_budget(store, self._clock, batch, import_limit=1)

    def load_record(self, values: dict[str, Any]) -> None:
        table = values.pop("table")
        self._line_number += 1
        if table in (END_MARKER, TombstoneRow.TABLE):
            self._collect_tombstones(table, values)
            return
        if not self._erased_fingerprints and self._local_only_tombstones:
            self._erased_fingerprints = {fingerprint for fingerprint, _, _ in self._local_only_tombstones}
        row = self._decode_and_remap_row(_ROW_TYPES_BY_TABLE[table], values)
        if accepted_row := self._filter_row(row):
            source = self._unused_sources.pop(getattr(accepted_row, "source", None) or 0, None)
            if self._line_number > self._source.imported_count:
                self._buffer_rows(*filter(None, (source, accepted_row)))

    def finish_import(self) -> None:
        # Otherwise a source with no imported rows may have been erased locally.
        if not self._local_only_tombstones:
            self._buffer_rows(*self._unused_sources.values())
        with self._store.transaction() as batch:
            for row in self._tombstones if self._is_complete else ():
                source = row.source and row.source + self._id_offsets[SourceRow.TABLE]
                row = replace(row, source=self._source_id_map.get(source or 0, source))
                batch.add_rows(replace(row, id=0 if self._dry_run else self._store.allocate_id(TombstoneRow)))
            self._commit_rows(batch)
        if not self._dry_run:
            with self._store.transaction() as batch:
                self._merge_histories(batch)
                self._commit_rows(batch, is_done=self._is_complete)
        if not self._is_complete:
            raise FileParseError("the export is cut short. What it held was imported; export it again for the rest")

    def _reserve_id_ranges(self, source: SourceRow, highest_ids: dict[str, int]) -> SourceRow:
        store = self._store
        start_ids = [store.get_highest_ids()[table] for table in _ROW_TYPES_BY_TABLE]
        end_ids = [
            start + int(highest_ids.get(table, 0)) for start, table in zip(start_ids, _ROW_TYPES_BY_TABLE, strict=True)
        ]
        _validate_numeric_range(end_ids)
        if not self._dry_run:
            store.reserve_ids(dict(zip(_ROW_TYPES_BY_TABLE, end_ids, strict=True)))
            source = replace(source, id=source.id or store.allocate_id(SourceRow))
        return replace(source, offsets=(*start_ids, *end_ids), required_bytes=0)

    def _collect_tombstones(self, table: str, values: dict[str, Any]) -> None:
        """Buffer tombstones to be stored last, because they also match partly exported messages."""
        # A format 1 export ends with a plain list of fingerprints.
        if table == END_MARKER or "marks" in values:
            rows = [
                decode_record(TombstoneRow, {"id": 1, "mark": fingerprint})
                for fingerprint in _validate_numeric_range(values.get("marks", ()))
            ]
            self._is_complete = True
        else:
            rows = [decode_record(TombstoneRow, _validate_numeric_range(values))]
        for row in rows:
            self._local_only_tombstones.discard(row.identity)
            if row.identity not in self._local_tombstones:
                self._tombstones.append(row)

    def _decode_and_remap_row(self, row_type: type[Row], values: dict[str, Any]) -> Row:
        values["id"] += self._id_offsets[row_type.TABLE]
        for name, table in _TABLES_BY_REFERENCE_FIELD.items():
            if value := values.get(name):
                id_offset = self._id_offsets[table]
                values[name] = (
                    [referenced_id + id_offset for referenced_id in value]
                    if isinstance(value, list)
                    else value + id_offset
                )
        if values.get("source"):
            values["source"] = self._source_id_map.get(values["source"], values["source"])
        if "vector" in row_type.COLUMNS:
            values["vector"] = base64.b64decode(values["vector"])
            if not self._has_same_embedder or len(values["vector"]) != self._embedder.width:
                values["vector"] = quantize_vector(self._embedder.embed([values["text"]])[0])
        if row_type is SourceRow:
            values |= {"run": self._source.import_run, "offsets": [], "began": None}
        row = decode_record(row_type, _validate_numeric_range(values))
        if (
            row.id not in self._source.get_assigned_ids(row_type)
            or not values.keys() <= get_field_names(row_type).keys()
        ):
            raise ValueError
        if isinstance(row, MemoryRow):
            row.trace = row.trace._replace(step=row.trace.step + self._step_offset)
            if not row.fingerprints or row.trace.stability <= 0:
                raise ValueError
            # Raises for a row that cannot be converted to a Memory.
            MemoryConverter(self._store, self._clock)(row)
        return row

    def _filter_row(self, row: Row) -> Row | None:
        """Return the row to store for `row`, or None if it is skipped."""
        if isinstance(row, SourceRow):
            self._register_source(row)
            return None
        if isinstance(row, MessageRow):
            self._report.messages += 1
            source_memory_ids = [
                self._skipped_memory_ids.get(memory_id, memory_id) for memory_id in row.source_memory_ids
            ]
            if (
                row.fingerprint in self._erased_fingerprints
                or row.fingerprint in self._existing_message_fingerprints
                or None in source_memory_ids
            ):
                return None
            return replace(row, source_memory_ids=tuple(filter(None, source_memory_ids)))
        if isinstance(row, LessonRow | EventRow):
            # A lesson has no fingerprint, and its text may quote erased content.
            may_quote_erased_text = isinstance(row, LessonRow) and self._report.withheld > 0
            return None if row.memory in self._skipped_memory_ids or may_quote_erased_text else row
        assert isinstance(row, MemoryRow)
        return row if self._is_new_memory(row) else None

    def _register_source(self, row: SourceRow) -> None:
        """Map the id of source `row`, and defer storing it until a row references it."""
        masked_source_ids = (
            source_id
            for path, source_id in self._source_ids_by_path.items()
            if source_paths.MASK_CHARACTER in path and source_paths.matches_mask(path, row.path)
        )
        existing_source_id = self._source_ids_by_path.get(row.path) or next(masked_source_ids, None)
        self._source_id_map[row.id] = existing_source_id or row.id
        if row.path == STDIN_PATH or not (existing_source_id or row.path == self._source.path):
            self._unused_sources[row.id] = row

    def _is_new_memory(self, row: MemoryRow) -> bool:
        existing_id = self._existing_memory_ids.get((row.text, row.at, row.speaker))
        if row.replaced_by:
            self._superseded_rows.append(row)
        if existing_id == row.id or not (existing_id or self._erased_fingerprints.intersection(row.fingerprints)):
            return True
        self._skipped_memory_ids[row.id] = existing_id
        if existing_id and row.updates:
            self._updates[existing_id] = row.updates
        self._report.merged += bool(existing_id)
        self._report.withheld += not existing_id
        return False

    def _buffer_rows(self, *rows: Row) -> None:
        for row in rows:
            self._pending_rows.append(row)
            row.to_record()
            self._pending_bytes += row.size
        if self._pending_bytes > min(self._store.capacity // 8, 500_000):
            with self._store.transaction() as batch:
                self._commit_rows(batch)

    def _merge_histories(self, batch: Batch) -> None:
        """Redirect links to local copies, and apply supersessions made since an earlier export."""
        store, imported_id_range, converter = (
            self._store,
            self._source.get_assigned_ids(MemoryRow),
            MemoryConverter(self._store, self._clock),
        )
        linked_rows = [
            row for row in memories.select_referencing(store, self._skipped_memory_ids) if row.id in imported_id_range
        ]
        batch.add_rows(*(history.remap_links(row, self._skipped_memory_ids) for row in linked_rows))
        for row in memories.get_latest_versions(store, batch, self._updates).values():
            if (merged_row := entry_updates.merge_manual_updates(row, self._updates[row.id])) != row:
                batch.add_rows(merged_row)
        existing_rows = [
            row
            for row in memories.select_by_fingerprints(store, {row.fingerprints[0] for row in self._superseded_rows})
            if row.id not in imported_id_range
        ]
        for row in self._superseded_rows:
            if not row.replaced_by or row.replaced_by in self._skipped_memory_ids:
                continue
            for local_row in (
                candidate_row
                for candidate_row in existing_rows
                if candidate_row.status == "active"
                and (candidate_row.at, candidate_row.fingerprints[0]) == (row.at, row.fingerprints[0])
            ):
                successor = memories.get_latest_versions(store, batch, [row.replaced_by]).get(row.replaced_by)
                if local_row.text == row.text and successor:
                    history.link_successor(batch, local_row, successor)
                    self._report.replacements.append((converter(local_row), converter(successor)))
                elif (remainder := local_row.annotated_text.remove_excerpt(row.text)) and remainder.text:
                    # The export stores the clauses as separate memories, each with its own status.
                    deletion.delete_memories(store, batch, DeletionCause.REMOVED_FROM_SOURCE, [local_row.id])

    def _commit_rows(self, batch: Batch, *, is_done: bool = False) -> None:
        if not self._dry_run:
            batch.add_rows(
                *self._pending_rows, replace(self._source, imported_count=self._line_number, is_complete=is_done)
            )
            self._report.evicted += len(commit_within_budget(self._store, self._clock, batch, import_limit=1).memories)
        self._report.added += sum(isinstance(row, MemoryRow) for row in self._pending_rows)
        self._report.bytes_added += self._pending_bytes
        self._pending_rows, self._pending_bytes = [], 0


def _adopt_export_settings(batch: Batch, export_meta: Meta) -> None:
    """Copy `export_meta` settings to an empty store, including the budget unless one is set locally."""
    local_budget = batch.meta.budget
    PROFILES[export_meta.profile].adjusted(export_meta.parameters)
    batch.meta.update_fields({key: value for key, value in export_meta.to_dict().items() if key in EXPORTED_META_KEYS})
    if local_budget or (export_meta.budget or 0) < capacity.MIN_BUDGET_BYTES:
        batch.meta.budget = local_budget
    # Makes an expiring profile require confirmation before it deletes the imported memories.
    batch.meta.expired_at = 0


def _validate_numeric_range[T](value: T) -> T:
    """Return `value`, or raise ValueError if it contains a number beyond `_MAX_NUMERIC_VALUE`.

    Exports can be edited, and a stored out-of-range number would break every later search.
    """
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _validate_numeric_range(item)
    elif isinstance(value, int | float) and not abs(value) < _MAX_NUMERIC_VALUE:
        raise ValueError
    return value


def _get_record_values(item: ParsedItem) -> dict[str, Any]:
    if not isinstance(item, ExportRecord):
        raise TypeError
    return item.values
