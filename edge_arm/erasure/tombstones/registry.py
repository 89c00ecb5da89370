"""Create, list and remove the tombstones of a purge."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import tzinfo
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from edge_arm.erasure.plan import PurgePlan
from edge_arm.erasure.tombstones import line_hashes
from edge_arm.erasure.tombstones.line_hashes import RangeHasher, WordSequence
from edge_arm.errors import InputError
from edge_arm.records import Tombstone
from edge_arm.storage.batch import Batch
from edge_arm.storage.fingerprints import (
    compute_line_fingerprint,
    compute_local_fingerprint,
    compute_message_fingerprint,
    compute_path_fingerprint,
)
from edge_arm.storage.queries import memories
from edge_arm.storage.queries import messages as message_queries
from edge_arm.storage.rows import MemoryRow, MessageRow, SourceRow, TombstoneRow, to_datetime
from edge_arm.storage.store import Store


class _ErasedLine(NamedTuple):
    """A line of a file from which words are erased."""

    fingerprint: int
    word_range: range
    erased_word_indexes: tuple[int, ...]


def add_tombstones(
    store: Store, batch: Batch, plan: PurgePlan, timestamp: int, erasure_number: int
) -> list[TombstoneRow]:
    """Add to `batch` a tombstone for each message and line that `plan` edits, and return the tombstones."""
    new_tombstones: list[TombstoneRow] = []
    edited_rows: list[MemoryRow | MessageRow] = [message for message, _ in plan.get_edits(MessageRow)]
    edited_rows += [row for row, remainder in plan.get_edits(MemoryRow) if not _is_context_only_edit(row, remainder)]
    existing_tombstones = store.get_rows(TombstoneRow)
    source_ids = {row.source for row in edited_rows if row.source} | {
        row.source for row in existing_tombstones if row.line_signature and row.source
    }
    for source in store.get_rows(SourceRow, source_ids):
        new_tombstones += _build_line_tombstones(
            store,
            batch,
            plan,
            source,
            [row for row in existing_tombstones if row.source == source.id and row.line_signature],
        )
    for message in (row for row in edited_rows if isinstance(row, MessageRow)):
        if message.source and not message.ref and _has_ref_or_timestamp(message):
            local_fingerprint = compute_local_fingerprint(message.text, message.local_time)
            new_tombstones.append(
                TombstoneRow(
                    id=0, fingerprint=message.fingerprint, source=message.source, local_fingerprint=local_fingerprint
                )
            )
    fingerprints = {row.fingerprint for row in new_tombstones}
    for row in edited_rows:
        for fingerprint in _get_erased_fingerprints(plan, row) - fingerprints:
            fingerprints.add(fingerprint)
            new_tombstones.append(TombstoneRow(id=0, fingerprint=fingerprint, source=row.source))
    saved_tombstones = [
        replace(row, id=store.allocate_id(TombstoneRow), at=timestamp, erasure_number=erasure_number)
        for row in new_tombstones
    ]
    batch.add_rows(*saved_tombstones)
    return saved_tombstones


def get_stored_lines(store: Store, source_id: int) -> list[MemoryRow | MessageRow]:
    """Return the stored passages and undated messages of `source_id`, in file order.

    A message that is no longer in the transcript is represented by its memories.
    """
    rows, messages = (
        memories.select_by_sources(store, [source_id]),
        message_queries.select_by_column(store, "source", [source_id]),
    )
    passages = [row for row in rows if not row.message and (row.status != "superseded" or row.replaced_by)]
    message_ids = {message.id for message in messages}
    undated_rows: list[MemoryRow | MessageRow] = [message for message in messages if not _has_ref_or_timestamp(message)]
    undated_rows += [row for row in rows if row.message and row.message not in message_ids and not row.ref]
    undated_rows.sort(key=lambda row: (row.message if isinstance(row, MemoryRow) else row.id, row.id))
    return [*sorted(passages, key=lambda row: (row.turn, row.id)), *undated_rows]


def to_public_tombstones(store: Store, rows: Iterable[TombstoneRow], zone: tzinfo | None) -> list[Tombstone]:
    paths = {source.id: source.path for source in store.get_rows(SourceRow)}
    return [
        Tombstone(
            row.id,
            to_datetime(row.at).astimezone(zone) if row.at else None,
            paths.get(row.source or 0),
            _describe_tombstone(row),
        )
        for row in rows
    ]


def remove_tombstones(store: Store, ids: Collection[int]) -> list[TombstoneRow]:
    """Delete the tombstones with `ids`, and mark their files for re-import at the next `sync`."""
    with store.transaction() as batch:
        rows = store.get_rows(TombstoneRow, ids)
        batch.delete_rows(TombstoneRow, *(row.id for row in rows))
        if unknown_ids := set(ids).difference(row.id for row in rows):
            raise InputError(
                f"There is no tombstone {min(unknown_ids)}, so none was lifted. `edge-arm tombstones` lists them."
            )
        sources = store.get_rows(SourceRow) if rows else []
        source_ids = {row.source for row in rows}
        has_unknown_source = not source_ids <= {source.id for source in sources}
        for source in sources:
            if (has_unknown_source or source.id in source_ids) and not source.offsets:
                batch.add_rows(replace(source, is_complete=False, imported_count=0))
        store.commit(batch)
    return rows


def _describe_tombstone(row: TombstoneRow) -> str:
    if row.line_signature:
        word_count = len(row.erased_word_indexes) or row.line_signature[0]
        count_label = "1 word" if word_count == 1 else f"{word_count} words"
        return f"{count_label} of a line" if row.erased_word_indexes else f"a line of {count_label}"
    return "a message" if row.at else "a message or a line"


def _is_context_only_edit(row: MemoryRow, remainder: MemoryRow | None) -> bool:
    """Return whether the edit changes only the context text or the referents of `row`, and not its own text."""
    return (
        row.kind != "passage"
        and remainder is not None
        and remainder == replace(row, context_text=remainder.context_text, clauses=remainder.clauses)
    )


def _get_erased_fingerprints(plan: PurgePlan, row: MemoryRow | MessageRow) -> set[int]:
    """Return the fingerprints used to replay the erasure of `row` in a backup or export that was unreachable."""
    if isinstance(row, MessageRow):
        return {row.fingerprint}
    if (
        row.kind == "passage"
        and row.source
        and not row.message
        and (remainder := plan.get_latest_version(row))
        and remainder.text != row.text
    ):
        return set()  # Its erased lines have their own tombstones.
    return set(row.fingerprints)


def _has_ref_or_timestamp(message: MessageRow) -> bool:
    return bool(message.ref) or message.fingerprint == compute_message_fingerprint(
        message.text, None, float(message.at)
    )


def _build_line_tombstones(
    store: Store, batch: Batch, plan: PurgePlan, source: SourceRow, existing_tombstones: Collection[TombstoneRow]
) -> list[TombstoneRow]:
    """Build tombstones that locate the erased lines of `source` relative to its retained words.

    `existing_tombstones` are rehashed too, because the hash of an erased neighbor would allow its secret to be
    brute-forced.
    """
    words, erased_lines = WordSequence(), list[_ErasedLine]()
    for row in get_stored_lines(store, source.id):
        offset = len(words)
        words.add_text(row.text)
        for line in _iter_erased_lines(plan, row, source):
            erased_lines.append(
                line._replace(word_range=range(line.word_range.start + offset, line.word_range.stop + offset))
            )
    retained_mask = np.ones(len(words), np.bool_)
    for line in erased_lines:
        retained_mask[[line.word_range[word_index] for word_index in line.erased_word_indexes] or line.word_range] = (
            False
        )
    original_hasher, retained_hasher = words.build_range_hasher(), words.build_range_hasher(retained_mask)
    batch.add_rows(*_rehash_neighbors(existing_tombstones, original_hasher, retained_hasher))
    file_signature = (source.path_fingerprint or compute_path_fingerprint(source.path), source.version[0])
    return [
        TombstoneRow(
            id=0,
            fingerprint=line.fingerprint,
            source=source.id,
            line_signature=(
                len(line.word_range),
                original_hasher.hash_shape(line.word_range.start, len(line.word_range)),
            ),
            erased_word_indexes=line.erased_word_indexes,
            neighbor_hashes=retained_hasher.hash_neighbors_by_position(line.word_range.start, line.word_range.stop),
            file_signature=file_signature,
        )
        for line in erased_lines
    ]


def _iter_erased_lines(plan: PurgePlan, row: MemoryRow | MessageRow, source: SourceRow) -> Iterator[_ErasedLine]:
    remainder = plan.get_latest_version(row)
    if remainder and remainder.text == row.text:
        return
    if isinstance(row, MessageRow) or row.message:
        original_words, retained_words = (
            [text[start:end] for start, end in line_hashes.find_word_spans(text)]
            for text in (row.text, remainder.text if remainder else "")
        )
        blocks = SequenceMatcher(None, original_words, retained_words, autojunk=False).get_matching_blocks()
        erased_indexes = set(range(len(original_words))).difference(
            *(range(block.a, block.a + block.size) for block in blocks)
        )
        line_ranges = [
            (row.fingerprint if isinstance(row, MessageRow) else row.fingerprints[0], range(len(original_words)))
        ]
    else:
        erased_indexes = (
            plan.erased_word_indexes[row.id] if remainder else set(range(len(line_hashes.find_word_spans(row.text))))
        )
        file_name = source.path.rpartition("/")[2]
        line_ranges = [
            (compute_line_fingerprint(row.text[slice(*span)], file_name), word_range)
            for span, word_range in line_hashes.find_sentence_ranges(row.text)
        ]
    for fingerprint, word_range in line_ranges:
        if line_indexes := tuple(
            word_index - word_range.start for word_index in word_range if word_index in erased_indexes
        ):
            yield _ErasedLine(fingerprint, word_range, () if len(line_indexes) == len(word_range) else line_indexes)


def _rehash_neighbors(
    tombstones: Collection[TombstoneRow], original_hasher: RangeHasher, retained_hasher: RangeHasher
) -> Iterator[TombstoneRow]:
    """Yield the `tombstones` whose neighbor hashes change.

    The hash of a neighbor that is no longer stored becomes 0.
    """
    hashes = {neighbor_hash for row in tombstones for neighbor_hash in row.neighbor_hashes if neighbor_hash}
    starts = defaultdict(list, original_hasher.find_range_starts(hashes, set(map(line_hashes.get_word_count, hashes))))
    for row in tombstones:
        preceding_hash, following_hash = row.neighbor_hashes
        ends = [start + line_hashes.get_word_count(preceding_hash) for start in starts[preceding_hash]]
        neighbor_hashes = (
            retained_hasher.hash_neighbors_by_position(ends[0], ends[0])[0] if ends else 0,
            retained_hasher.hash_neighbors_by_position(starts[following_hash][0], starts[following_hash][0])[1]
            if starts[following_hash]
            else 0,
        )
        if neighbor_hashes != row.neighbor_hashes:
            yield replace(row, neighbor_hashes=neighbor_hashes)
