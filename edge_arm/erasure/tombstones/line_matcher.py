"""Exclude erased lines, and only those lines, when a file is re-imported.

In any file, a tombstone matches its line by the adjacent retained words. In its source file, the line's shape suffices
if those words have changed too. Each tombstone matches one line, and never a line that the store still contains.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_arm.erasure.tombstones import line_hashes
from edge_arm.erasure.tombstones.line_hashes import RangeHasher, WordSequence
from edge_arm.storage.rows import TombstoneRow

_MAX_SEARCH_ROUNDS = 12
"""The search repeats, because removing one line may expose the neighbors of another."""
_MIN_DISTINCTIVE_WORD_COUNT = 4
"""Minimum word count at which a matching neighbor hash is evidence that another file is a copy."""

TombstoneGroup = list[TombstoneRow]
"""The tombstones of lines that had the same neighbor hashes."""


class LineMatch(NamedTuple):
    tombstone: TombstoneRow
    start: int

    @property
    def length(self) -> int:
        assert self.tombstone.line_signature
        return self.tombstone.line_signature[0]


class FileText:
    """The words of a file, and the word indexes of its sentence boundaries."""

    def __init__(self, size: int = 0) -> None:
        self.words, self.size = WordSequence(), size
        self.sentence_starts: set[int] = set()
        self.sentence_ends: set[int] = set()

    def add_text(self, text: str) -> list[tuple[str, range]]:
        """Append `text` and return its sentences, each with its word index range."""
        offset = len(self.words)
        self.words.add_text(text)
        sentence_ranges = [
            (text[slice(*span)], range(word_range.start + offset, word_range.stop + offset))
            for span, word_range in line_hashes.find_sentence_ranges(text)
        ]
        self.sentence_starts.update(word_range.start for _, word_range in sentence_ranges)
        self.sentence_ends.update(word_range.stop for _, word_range in sentence_ranges)
        return sentence_ranges


class StoredText:
    """The text of a file that the store still contains."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts, self._hasher = texts, WordSequence(texts).build_range_hasher()
        self._hashes_by_length: dict[int, line_hashes.HashArray] = {}
        self._line_shapes: set[int] | None = None

    def has_range(self, content_hash: int, length: int) -> bool:
        if length not in self._hashes_by_length:
            self._hashes_by_length[length] = np.sort(self._hasher.hash_all_ranges(length))
        sorted_hashes = self._hashes_by_length[length]
        position = int(np.searchsorted(sorted_hashes, np.uint64(content_hash)))
        return position < len(sorted_hashes) and int(sorted_hashes[position]) == content_hash

    def has_line_shape(self, shape: int) -> bool:
        if self._line_shapes is None:
            text = FileText()
            word_ranges = [word_range for stored_text in self._texts for _, word_range in text.add_text(stored_text)]
            self._line_shapes = {
                self._hasher.hash_shape(word_range.start, len(word_range)) for word_range in word_ranges
            }
        return shape in self._line_shapes


class LineFilterResult(NamedTuple):
    retained_mask: np.ndarray[tuple[int], np.dtype[np.bool_]]
    """For each word of the file, whether it is imported."""
    line_count: int
    updated_tombstones: list[TombstoneRow]
    """The file's own tombstones, with updated neighbor hashes."""


class ErasedLineMatcher:
    """Matches line tombstones against files. Create one instance per import."""

    def __init__(self, tombstones: Iterable[TombstoneRow]) -> None:
        self.tombstones = [row for row in tombstones if row.line_signature]
        self._tombstones_by_neighbor: dict[int, list[TombstoneRow]] = defaultdict(list)
        for row in self.tombstones:
            for neighbor_hash in set(filter(None, row.neighbor_hashes)):
                self._tombstones_by_neighbor[neighbor_hash].append(row)
        self._neighbor_lengths = set(map(line_hashes.get_word_count, self._tombstones_by_neighbor))

    def filter_erased_lines(
        self, text: FileText, stored_text: StoredText, source_tombstones: Sequence[TombstoneRow]
    ) -> LineFilterResult:
        search = _LineSearch(text, stored_text, source_tombstones)
        for _ in range(_MAX_SEARCH_ROUNDS):
            hasher = text.words.build_range_hasher(search.retained_mask)
            starts = hasher.find_range_starts(self._tombstones_by_neighbor, self._neighbor_lengths)
            candidates = {
                row.id: row for neighbor_hash in starts for row in self._tombstones_by_neighbor[neighbor_hash]
            }
            matches = search.match_by_neighbors(hasher, candidates.values(), starts) or search.match_by_shape(hasher)
            if not matches:
                break
            search.apply_matches(hasher, matches)
        return search.build_result()


class _LineSearch:
    def __init__(self, text: FileText, stored_text: StoredText, source_tombstones: Sequence[TombstoneRow]) -> None:
        self._text, self._stored_text, self._source_tombstones = (
            text,
            stored_text,
            {row.id: row for row in source_tombstones},
        )
        self.retained_mask = np.ones(len(text.words), np.bool_)
        self._ranges_by_tombstone: dict[int, set[tuple[int, int]]] = defaultdict(set)
        """The matched word ranges in the full text, by tombstone id."""
        self._deleted_line_ids: set[int] = set()
        self._shared_neighbors: dict[int | None, set[int]] = defaultdict(set)
        """By source id, the neighbor hashes from that source that also occur in this file."""

    def match_by_neighbors(
        self, hasher: RangeHasher, candidates: Iterable[TombstoneRow], starts: dict[int, list[int]]
    ) -> list[LineMatch]:
        groups: dict[tuple[object, ...], TombstoneGroup] = defaultdict(list)
        for row in sorted(candidates, key=lambda row: row.id):
            if row.id not in self._ranges_by_tombstone:
                groups[row.source, row.neighbor_hashes].append(row)
        for group in groups.values():
            self._shared_neighbors[group[0].source] |= {
                neighbor_hash
                for neighbor_hash in group[0].neighbor_hashes
                if neighbor_hash in starts and line_hashes.get_word_count(neighbor_hash) >= _MIN_DISTINCTIVE_WORD_COUNT
            }
        return [
            match
            for group in groups.values()
            if self._is_source_file(group[0])
            for match in self._match_group(hasher, group, starts)
        ]

    def match_by_shape(self, hasher: RangeHasher) -> list[LineMatch]:
        """Match the file's own unmatched tombstones to complete sentences by shape, in file order."""
        pending_tombstones = _ShapeQueue(
            row
            for id_, row in self._source_tombstones.items()
            if id_ not in self._ranges_by_tombstone and id_ not in self._deleted_line_ids
        )
        matches: list[LineMatch] = []
        next_free_index, positions = 0, hasher.positions.tolist()
        for start, position in enumerate(positions if pending_tombstones.lengths else ()):
            if start < next_free_index or position not in self._text.sentence_starts:
                continue
            valid_lengths = [
                word_count
                for word_count in pending_tombstones.lengths
                if start + word_count <= len(hasher) and self._is_sentence_end(positions, start + word_count)
            ]
            if match := self._pop_first_match(
                hasher, pending_tombstones, [(start, word_count) for word_count in valid_lengths]
            ):
                matches.append(match)
                next_free_index = start + match.length
        return matches

    def apply_matches(self, hasher: RangeHasher, matches: Iterable[LineMatch]) -> None:
        for match in matches:
            word_indexes = hasher.positions[match.start : match.start + match.length]
            self.retained_mask[
                word_indexes[list(match.tombstone.erased_word_indexes)]
                if match.tombstone.erased_word_indexes
                else word_indexes
            ] = False
            self._ranges_by_tombstone[match.tombstone.id].add((int(word_indexes[0]), int(word_indexes[-1]) + 1))

    def build_result(self) -> LineFilterResult:
        hasher, updated_tombstones = self._text.words.build_range_hasher(self.retained_mask), []
        for id_, word_ranges in self._ranges_by_tombstone.items():
            if id_ in self._source_tombstones and len(word_ranges) == 1:
                updated_tombstones.append(
                    replace(
                        self._source_tombstones[id_],
                        neighbor_hashes=hasher.hash_neighbors_by_position(*next(iter(word_ranges))),
                    )
                )
        return LineFilterResult(
            self.retained_mask, len(set().union(*self._ranges_by_tombstone.values())), updated_tombstones
        )

    def _is_source_file(self, row: TombstoneRow) -> bool:
        """Return whether this file is the source of `row` or a copy of it.

        Notes created from one template share about one line and do not count as copies.
        """
        if row.id in self._source_tombstones or row.file_signature[1] == self._text.size:
            return True
        distinctive_count = sum(
            line_hashes.get_word_count(neighbor_hash) >= _MIN_DISTINCTIVE_WORD_COUNT
            for neighbor_hash in row.neighbor_hashes
        )
        return len(self._shared_neighbors[row.source]) >= max(distinctive_count, 1)

    def _is_sentence_end(self, positions: list[int], end: int) -> bool:
        """Return whether `end` is a sentence end, ignoring words that were already removed."""
        next_position = positions[end] if end < len(positions) else len(self.retained_mask)
        return positions[end - 1] + 1 in self._text.sentence_ends or next_position in self._text.sentence_ends

    def _match_group(self, hasher: RangeHasher, group: TombstoneGroup, starts: dict[int, list[int]]) -> list[LineMatch]:
        """Match the tombstones in `group` between their neighbors.

        If the two neighbors indicate different lines, either may be the erased line, so both are excluded.
        """
        preceding_hash, following_hash = group[0].neighbor_hashes
        group_starts = [start + line_hashes.get_word_count(preceding_hash) for start in starts.get(preceding_hash, ())]
        group_ends = starts.get(following_hash, [])
        are_neighbors_adjacent = not set(group_starts if preceding_hash else [0]).isdisjoint(
            group_ends if following_hash else [len(hasher)]
        )
        # In a table, another row of this shape is a new row. In prose, it is this line at a new position.
        if are_neighbors_adjacent:
            self._deleted_line_ids.update(
                row.id
                for row in group
                if row.line_signature and self._stored_text.has_line_shape(row.line_signature[1])
            )
            return []
        forward_sequences = [
            list(self._iter_adjacent_matches(hasher, group, position, forward=True)) for position in group_starts
        ]
        for sequence in forward_sequences:
            if sequence and sequence[-1].start + sequence[-1].length in group_ends:
                return sequence
        backward_sequences = [
            self._iter_adjacent_matches(hasher, group, position, forward=False) for position in group_ends
        ]
        return [match for sequence in (*forward_sequences, *backward_sequences) for match in sequence]

    def _iter_adjacent_matches(
        self, hasher: RangeHasher, group: TombstoneGroup, position: int, *, forward: bool
    ) -> Iterator[LineMatch]:
        pending_tombstones = _ShapeQueue(group if forward else reversed(group))
        while True:
            candidate_ranges = [
                (position if forward else position - word_count, word_count)
                for word_count in pending_tombstones.lengths
            ]
            if not (match := self._pop_first_match(hasher, pending_tombstones, candidate_ranges)):
                return
            yield match
            position += match.length if forward else -match.length

    def _pop_first_match(
        self, hasher: RangeHasher, pending_tombstones: _ShapeQueue, candidate_ranges: list[tuple[int, int]]
    ) -> LineMatch | None:
        """Pop and match the earliest pending tombstone whose shape equals that of any of `candidate_ranges`."""
        ranked_ranges = [
            (pending_tombstones.get_rank(word_count, hasher.hash_shape(start, word_count)), start, word_count)
            for start, word_count in candidate_ranges
        ]
        for _, start, word_count in sorted(ranked_range for ranked_range in ranked_ranges if ranked_range[0] >= 0):
            if not self._stored_text.has_range(hasher.hash_content(start, word_count), word_count):
                return LineMatch(
                    pending_tombstones.pop_tombstone(word_count, hasher.hash_shape(start, word_count)), start
                )
        return None


class _ShapeQueue:
    """Unmatched tombstones in order, grouped by word count and shape."""

    def __init__(self, tombstones: Iterable[TombstoneRow]) -> None:
        self._queues: dict[tuple[int, int], list[tuple[int, TombstoneRow]]] = defaultdict(list)
        self.lengths: Counter[int] = Counter()
        for rank, row in reversed(list(enumerate(tombstones))):
            assert row.line_signature
            self._queues[row.line_signature].append((rank, row))
            self.lengths[row.line_signature[0]] += 1

    def get_rank(self, length: int, shape: int) -> int:
        queue = self._queues.get((length, shape))
        return queue[-1][0] if queue else -1

    def pop_tombstone(self, length: int, shape: int) -> TombstoneRow:
        self.lengths -= Counter([length])
        return self._queues[length, shape].pop()[1]
