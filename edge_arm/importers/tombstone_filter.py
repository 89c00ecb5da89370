"""Remove previously erased text from a file's messages and documents before they are stored."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import numpy as np

from edge_arm.erasure.tombstones import format_v1, line_hashes, registry
from edge_arm.erasure.tombstones.format_v1 import Line
from edge_arm.erasure.tombstones.line_matcher import ErasedLineMatcher, FileText, LineFilterResult, StoredText
from edge_arm.importers.formats.base import ChatMessage, Document, FileParseError, ParsedItem
from edge_arm.storage.fingerprints import (
    compute_line_fingerprint,
    compute_line_fingerprints,
    compute_local_fingerprint,
    compute_message_fingerprint,
)
from edge_arm.storage.rows import STDIN_PATH, SourceRow, TombstoneRow
from edge_arm.storage.store import Store

_MIN_UNIQUE_SHAPE_WORD_COUNT = 25
"""Minimum word count at which two messages are assumed not to have the same shape by coincidence."""


def compute_chat_fingerprint(message: ChatMessage, path: str) -> int:
    if message.timestamp or message.ref:
        return compute_message_fingerprint(
            message.text, message.ref, message.timestamp.timestamp() if message.timestamp else None
        )
    return compute_line_fingerprint(message.text, PurePath(path).name)


@dataclass
class FileErasureMask:
    """Mask of the erased words in a file. Messages and documents must be passed in file order."""

    kept_word_mask: np.ndarray[tuple[int], np.dtype[np.bool_]] | None = None
    withheld_count: int = 0
    tombstones: list[TombstoneRow] = field(default_factory=list)
    """The file's updated tombstones, to be saved with its source row. New tombstones have id 0."""
    _word_offset: int = 0

    def is_message_allowed(self, message: ChatMessage) -> bool:
        return bool(message.timestamp or message.ref) or not self._consume_erased_indices(message.text)

    def remove_erased_words(self, document: Document) -> str:
        erased_indices = self._consume_erased_indices(document.text)
        return line_hashes.remove_words(document.text, erased_indices) if erased_indices else document.text

    def _consume_erased_indices(self, text: str) -> set[int]:
        if self.kept_word_mask is None:
            return set()
        start = self._word_offset
        self._word_offset += len(line_hashes.find_word_spans(text))
        return set(np.flatnonzero(~self.kept_word_mask[start : self._word_offset]).tolist())


class TombstoneFilter:
    """Filter over a snapshot of the store's tombstones, taken at construction."""

    def __init__(self, store: Store) -> None:
        self._store = store
        with store.transaction():
            rows, self.erasure_count = store.get_rows(TombstoneRow), store.meta.erasure_count
            self._source_ids = (
                {source.id for source in store.get_rows(SourceRow) if source.path != STDIN_PATH} if rows else set()
            )
        self._fingerprints = {fingerprint for row in rows for fingerprint in (row.fingerprint, row.local_fingerprint)}
        self._format_1_fingerprints = {row.fingerprint for row in rows if not row.at}
        self._line_matcher = ErasedLineMatcher(rows)

    @contextmanager
    def ignore_local_erasures(self) -> Iterator[None]:
        """Add erasures made in the block to `erasure_count`. Must be used inside a transaction.

        An import rollback leaves no tombstone and is ignored, but a concurrent purge must still be detected.
        """
        initial_erasure_count = self._store.meta.erasure_count
        yield
        self.erasure_count += self._store.meta.erasure_count - initial_erasure_count

    def was_message_erased(self, message: ChatMessage, path: str) -> bool:
        """Return whether a tombstone matches `message` by timestamp or id.

        Call only for a message that is not in the store.
        """
        if not self._fingerprints:
            return False
        if not (message.timestamp or message.ref):
            is_unique = len(message.text.split()) >= _MIN_UNIQUE_SHAPE_WORD_COUNT
            return is_unique and compute_chat_fingerprint(message, path) in self._fingerprints
        if compute_chat_fingerprint(message, path) in self._fingerprints:
            return True
        if message.ref or not message.timestamp:
            return False
        if compute_local_fingerprint(message.text, message.timestamp) in self._fingerprints:
            return True
        return bool(self._format_1_fingerprints) and not self._format_1_fingerprints.isdisjoint(
            format_v1.iter_fingerprints_for_all_zones(message.text, message.timestamp)
        )

    def was_series_erased(self, document: Document) -> bool:
        """Return whether a tombstone matches the series id, which is stable across event edits."""
        return bool(document.has_id and document.series and document.series.fingerprint in self._fingerprints)

    def was_fingerprint_erased(self, fingerprint: int) -> bool:
        return fingerprint in self._fingerprints

    def was_line_erased(self, path: str, line: str) -> bool:
        """Return whether a format 1 tombstone matches `line` in the file at `path`."""
        return bool(self._format_1_fingerprints) and not self._format_1_fingerprints.isdisjoint(
            compute_line_fingerprints(line, path)
        )

    def build_erasure_mask(
        self, source: SourceRow, parse_items: Callable[[], Iterable[ParsedItem]], now: int
    ) -> FileErasureMask:
        """Return the erasure mask for `source`.

        If any line tombstones exist, `parse_items` is called for a first pass that locates the erased lines.
        """
        legacy_fingerprints = set() if source.is_aligned else self._format_1_fingerprints
        if not (self._line_matcher.tombstones or legacy_fingerprints):
            return FileErasureMask()
        file_text, candidate_lines = FileText(source.version[0]), list[Line]()
        for item in _iter_undated_items(parse_items()):
            start, sentences = len(file_text.words), file_text.add_text(item.text)
            if legacy_fingerprints and isinstance(item, ChatMessage):
                candidate_lines += [Line(item.text, range(start, len(file_text.words)))] if sentences else []
            elif legacy_fingerprints:
                candidate_lines += (Line(*sentence) for sentence in sentences)
        source_tombstones = [row for row in self._line_matcher.tombstones if self._can_match_by_shape(row, source)]
        stored_lines = StoredText(
            [row.text for row in registry.get_stored_lines(self._store, source.id)] if source.id else []
        )
        match_result = self._line_matcher.filter_erased_lines(file_text, stored_lines, source_tombstones)
        erasure_mask = FileErasureMask(
            match_result.retained_mask,
            match_result.line_count,
            [row for row in match_result.updated_tombstones if self._belongs_to_source(row, source)],
        )
        if candidate_lines:
            self._apply_format_1_tombstones(erasure_mask, match_result, source, file_text, candidate_lines, now)
        return erasure_mask

    def _can_match_by_shape(self, tombstone: TombstoneRow, source: SourceRow) -> bool:
        """Return whether `tombstone` may match a line of `source` by shape alone."""
        if source.id:
            return tombstone.source == source.id
        had_no_neighbours = not any(tombstone.neighbor_hashes) and tombstone.file_signature[1] == source.version[0]
        return had_no_neighbours or (
            source.path != STDIN_PATH
            and tombstone.source not in self._source_ids
            and tombstone.file_signature[0] == source.path_fingerprint
        )

    def _belongs_to_source(self, tombstone: TombstoneRow, source: SourceRow) -> bool:
        return tombstone.source == source.id or (tombstone.source not in self._source_ids and source.path != STDIN_PATH)

    def _apply_format_1_tombstones(
        self,
        erasure_mask: FileErasureMask,
        match_result: LineFilterResult,
        source: SourceRow,
        file_text: FileText,
        candidate_lines: list[Line],
        now: int,
    ) -> None:
        word_runs = file_text.words.build_range_hasher()
        candidate_lines = [
            line
            for line in candidate_lines
            if match_result.retained_mask[line.word_range.start : line.word_range.stop].all()
        ]
        erased_lines = format_v1.find_erased_lines(
            self._store, source, candidate_lines, word_runs, self._format_1_fingerprints
        )
        for _, word_range in erased_lines:
            match_result.retained_mask[word_range.start : word_range.stop] = False
        remaining_runs = file_text.words.build_range_hasher(match_result.retained_mask)
        erasure_mask.withheld_count += len(erased_lines)
        tombstone_template = TombstoneRow(
            id=0, fingerprint=0, at=now, file_signature=(source.path_fingerprint, source.version[0])
        )
        erasure_mask.tombstones += (
            replace(
                tombstone_template,
                fingerprint=fingerprint,
                line_signature=(len(word_range), word_runs.hash_shape(word_range.start, len(word_range))),
                neighbor_hashes=remaining_runs.hash_neighbors_by_position(word_range.start, word_range.stop),
            )
            for fingerprint, word_range in erased_lines
        )


def _iter_undated_items(items: Iterable[ParsedItem]) -> Iterator[ChatMessage | Document]:
    try:
        for item in items:
            if isinstance(item, Document) or (isinstance(item, ChatMessage) and not (item.timestamp or item.ref)):
                yield item
    except FileParseError:
        return  # The main import pass reports the error at the same position.
