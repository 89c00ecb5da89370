"""Support for format 1 tombstones, which are bare fingerprints.

Such a fingerprint matches every line of the same shape in a file of the same name. When the file is imported, each
fingerprint is bound to the lines that were erased, and excludes no other line afterward.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import PurePath
from typing import NamedTuple

from edge_arm.erasure.tombstones import registry
from edge_arm.erasure.tombstones.line_hashes import RangeHasher
from edge_arm.erasure.tombstones.line_matcher import StoredText
from edge_arm.storage.fingerprints import compute_line_fingerprint, compute_message_fingerprint
from edge_arm.storage.queries import events, memories
from edge_arm.storage.rows import STDIN_PATH, SourceRow
from edge_arm.storage.store import Store

_UTC_OFFSETS_SECONDS = range(-12 * 3600, 14 * 3600 + 1, 900)
_MAX_ID_SCAN_DISTANCE = 200


class Line(NamedTuple):
    text: str
    word_range: range


def iter_fingerprints_for_all_zones(text: str, local_time: datetime) -> Iterator[int]:
    """Yield the fingerprint of `text` at `local_time` for every UTC offset.

    Format 1 hashed the absolute time, which for a chat without time zones depends on the zone at import.
    """
    wall_timestamp = local_time.replace(tzinfo=UTC).timestamp()
    return (compute_message_fingerprint(text, None, wall_timestamp - offset) for offset in _UTC_OFFSETS_SECONDS)


def find_erased_lines(
    store: Store, source: SourceRow, lines: Sequence[Line], hasher: RangeHasher, fingerprints: Collection[int]
) -> list[tuple[int, range]]:
    """Return the fingerprint and word range of each of `lines` for which any of `fingerprints` was created."""
    file_name = PurePath(source.path).name
    related_sources = [
        row for row in store.get_rows(SourceRow) if PurePath(row.path).name == file_name or _has_same_size(row, source)
    ]
    file_names = {file_name, *(PurePath(row.path).name for row in related_sources)}
    matching_lines = [
        (fingerprint, line.word_range)
        for line in lines
        for fingerprint in {compute_line_fingerprint(line.text, related_name) for related_name in file_names}
        if fingerprint in fingerprints
    ]
    if not matching_lines:
        return []
    for related_source in sorted(related_sources, key=lambda row: row.id != source.id):
        stored_text = StoredText([row.text for row in registry.get_stored_lines(store, related_source.id)])
        stored_ranges = [
            line.word_range
            for line in lines
            if stored_text.has_range(
                hasher.hash_content(line.word_range.start, len(line.word_range)), len(line.word_range)
            )
        ]
        if stored_ranges:
            starts = {word_range.start for word_range in stored_ranges}
            unstored_lines = [
                (fingerprint, word_range)
                for fingerprint, word_range in matching_lines
                if word_range.start not in starts
            ]
            original_word_count = len(hasher) * related_source.version[0] / max(source.version[0], 1)
            missing_word_count = original_word_count - sum(map(len, stored_ranges))
            return _exclude_added_lines(
                unstored_lines,
                range(stored_ranges[0].start, stored_ranges[-1].start),
                _count_purged_at_boundaries(store, related_source),
                missing_word_count,
            )
    is_same_file = not related_sources or any(
        row.id == source.id or row.version[0] == source.version[0] for row in related_sources
    )
    return matching_lines if is_same_file and source.path != STDIN_PATH else []


def _has_same_size(row: SourceRow, source: SourceRow) -> bool:
    return row.version[0] == source.version[0] >= 40


def _exclude_added_lines(
    unstored_lines: list[tuple[int, range]],
    stored_range: range,
    purged_counts: tuple[int, int],
    missing_word_count: float,
) -> list[tuple[int, range]]:
    """Return the `unstored_lines` that existed at the time of the purge.

    A line between two stored lines already existed, since new lines are added at either end. `missing_word_count`
    estimates, from the earlier file size, how many of the file's words are not stored.
    """
    first_start, last_start, ranges_by_fingerprint = stored_range.start, stored_range.stop, defaultdict(list)
    for fingerprint, word_range in unstored_lines:
        ranges_by_fingerprint[fingerprint].append(word_range)
    erased_ranges = []
    for fingerprint, word_ranges in ranges_by_fingerprint.items():
        interior_ranges = [word_range for word_range in word_ranges if first_start < word_range.start < last_start]
        leading_count, trailing_count = (
            count or int(not interior_ranges and not any(purged_counts)) for count in purged_counts
        )
        preceding_ranges, following_ranges = (
            [word_range for word_range in word_ranges if word_range.start < first_start],
            [word_range for word_range in word_ranges if word_range.start > last_start],
        )
        boundary_ranges = [*preceding_ranges[::-1][:leading_count], *following_ranges[:trailing_count]] or (
            [] if interior_ranges else [*preceding_ranges[-1:], *following_ranges[:1]]
        )
        # The memories purged at the boundaries belonged to another file.
        if interior_ranges and missing_word_count < (len(interior_ranges) + 0.5) * len(interior_ranges[0]):
            boundary_ranges = []
        erased_ranges += [(fingerprint, word_range) for word_range in (*interior_ranges, *boundary_ranges)]
    return erased_ranges


def _count_purged_at_boundaries(store: Store, source: SourceRow) -> tuple[int, int]:
    """Count the purged memory ids immediately before the first and immediately after the last memory of `source`."""
    rows = sorted(memories.select_by_sources(store, [source.id]), key=lambda row: (row.turn, row.id))
    if not rows:
        return 0, 0
    counts = []
    for boundary_id, step in ((rows[0].id, -1), (rows[-1].id, 1)):
        adjacent_ids = range(boundary_id + step, boundary_id + step * _MAX_ID_SCAN_DISTANCE, step)
        purged_ids = {
            event.memory for event in events.select_by_memories(store, adjacent_ids) if event.kind == "purged"
        }
        counts.append(
            next(
                (distance for distance, id_ in enumerate(adjacent_ids) if id_ not in purged_ids), _MAX_ID_SCAN_DISTANCE
            )
        )
    return counts[0], counts[1]
