"""Tokenize text independently of markup and line breaks, and hash word ranges so that they can be located later.

A word's *shape* is its length and its character class: letters, digits or both. Only the shapes of erased words are
stored.
"""

import re
import zlib
from array import array
from collections.abc import Collection, Iterable

import numpy as np
from numpy.typing import NDArray

from edge_arm.nlu.secret_values import redact_spans
from edge_arm.text.sentences import Span, find_sentence_spans
from edge_arm.text.tokens import UNSPACED_SCRIPT_RANGES

NEIGHBOR_WORD_COUNT = 10

_WORD_PATTERN = re.compile(
    (
        rf"^[ \t>]*\d{{1,3}}[.)](?=\s)|\[[ xX]\]|</?\w{{1,8}}>|"
        rf"(?P<word>[{UNSPACED_SCRIPT_RANGES}]|[^\W_{UNSPACED_SCRIPT_RANGES}]+)"
    ),
    re.MULTILINE,
)
"""Matches words in the group "word". List numbers, checkboxes and simple tags are matched as markup."""
_HASH_BASE = 0x9E3779B97F4A7C15
_HASH_BASE_INVERSE = pow(_HASH_BASE, -1, 2**64)

HashArray = NDArray[np.uint64]


def find_word_spans(text: str) -> list[Span]:
    return [match.span() for match in _WORD_PATTERN.finditer(text) if match["word"]]


def find_word_indexes(text: str, spans: Collection[Span]) -> set[int]:
    """Return the indexes of the words in `text` that overlap `spans`."""
    words = enumerate(find_word_spans(text))
    return {
        word_index
        for word_index, (start, end) in words
        if any(span_start < end and start < span_end for span_start, span_end in spans)
    }


def find_sentence_ranges(text: str) -> list[tuple[Span, range]]:
    """Return the span and word index range of each sentence in `text` that contains a word."""
    starts = np.array([start for start, _ in find_word_spans(text)], np.int64)
    sentence_ranges = ((span, range(*np.searchsorted(starts, span).tolist())) for span in find_sentence_spans(text))
    return [(span, word_range) for span, word_range in sentence_ranges if word_range]


def remove_words(text: str, erased_indexes: Collection[int]) -> str:
    """Remove the words at `erased_indexes`. A fully erased sentence is dropped; elsewhere an ellipsis replaces them."""
    words, fragments, position = find_word_spans(text), [], 0
    for (start, end), word_range in find_sentence_ranges(text):
        spans: list[Span] = []
        for word_index in filter(erased_indexes.__contains__, word_range):
            is_contiguous = spans and word_index - 1 in erased_indexes
            spans.append(
                (spans.pop()[0] if is_contiguous else words[word_index][0] - start, words[word_index][1] - start)
            )
        if spans:
            is_fully_erased = all(map(erased_indexes.__contains__, word_range))
            fragments += [text[position:start], "\n\n" if is_fully_erased else redact_spans(text[start:end], spans)]
            position = end
    if not fragments:
        return text
    remainder = re.sub(r"\s*\n\n\s*", "\n\n", "".join([*fragments, text[position:]])).strip()
    return remainder if find_word_spans(remainder) else ""


class WordSequence:
    """The content hashes and shapes of the words of a file, or of its stored rows."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._content_hashes, self._shapes = array("I"), array("I")
        for text in texts:
            self.add_text(text)

    def add_text(self, text: str) -> None:
        for start, end in find_word_spans(text):
            word = text[start:end]
            self._content_hashes.append(zlib.crc32(word.lower().encode()))
            self._shapes.append(3 * len(word) + (0 if word.isalpha() else 1 if word.isdigit() else 2))

    def build_range_hasher(self, retained_mask: NDArray[np.bool_] | None = None) -> RangeHasher:
        positions = np.arange(len(self)) if retained_mask is None else np.flatnonzero(retained_mask)
        return RangeHasher(np.array(self._content_hashes, np.uint64), np.array(self._shapes, np.uint64), positions)

    def __len__(self) -> int:
        return len(self._shapes)


class RangeHasher:
    """Computes the hash of any range over a subsequence of a text's words in constant time."""

    def __init__(self, content_hashes: HashArray, shapes: HashArray, positions: NDArray[np.int64]) -> None:
        self.positions = positions
        """The index in the full text of each word of the subsequence."""
        powers = np.cumprod(np.full(len(positions), _HASH_BASE, np.uint64))
        self._inverse_powers = np.cumprod(np.full(len(positions) + 1, _HASH_BASE_INVERSE, np.uint64)) * np.uint64(
            _HASH_BASE
        )
        self._content_prefix_sums, self._shape_prefix_sums = (
            np.concatenate([np.zeros(1, np.uint64), np.cumsum(values[positions] * powers)])
            for values in (content_hashes, shapes)
        )

    def __len__(self) -> int:
        return len(self.positions)

    def hash_shape(self, start: int, word_count: int) -> int:
        """Return the shape hash of `word_count` words from `start`, or 0 if the range is empty or out of bounds."""
        return self._hash_range(self._shape_prefix_sums, start, word_count)

    def hash_content(self, start: int, word_count: int) -> int:
        return self._hash_range(self._content_prefix_sums, start, word_count)

    def hash_all_ranges(self, word_count: int) -> HashArray:
        """Return the content hash of every range of `word_count` words, indexed by start."""
        if word_count > len(self):
            return np.zeros(0, np.uint64)
        sums = (
            self._content_prefix_sums[word_count:] - self._content_prefix_sums[:-word_count]
        ) * self._inverse_powers[: len(self) - word_count + 1]
        return np.asarray(sums >> np.uint64(24) << np.uint64(4) | np.uint64(min(word_count, 15)), np.uint64)

    def hash_neighbors(self, start: int, end: int) -> tuple[int, int]:
        """Return the hashes of the words before `start` and from `end`. The low 4 bits of a hash are its word count."""
        preceding_count, following_count = min(start, NEIGHBOR_WORD_COUNT), min(len(self) - end, NEIGHBOR_WORD_COUNT)
        return self.hash_content(start - preceding_count, preceding_count), self.hash_content(end, following_count)

    def hash_neighbors_by_position(self, start: int, end: int) -> tuple[int, int]:
        """Return the neighbor hashes of a range whose `start` and `end` are word indexes in the full text."""
        start_index, end_index = np.searchsorted(self.positions, (start, end)).tolist()
        return self.hash_neighbors(start_index, end_index)

    def find_range_starts(self, hashes: Collection[int], word_counts: Iterable[int]) -> dict[int, list[int]]:
        """Return the start indexes of the ranges that have any of `hashes`.

        `word_counts` are the range lengths to try.
        """
        starts_by_hash: dict[int, list[int]] = {}
        for word_count in word_counts:
            for start, content_hash in enumerate(self.hash_all_ranges(word_count).tolist()):
                if content_hash in hashes:
                    starts_by_hash.setdefault(content_hash, []).append(start)
        return starts_by_hash

    def _hash_range(self, prefix_sums: HashArray, start: int, word_count: int) -> int:
        if not word_count or start < 0 or start + word_count > len(self):
            return 0
        total = (
            (int(prefix_sums[start + word_count]) - int(prefix_sums[start])) * int(self._inverse_powers[start]) % 2**64
        )
        return total >> 24 << 4 | min(word_count, 15)


def get_word_count(neighbor_hash: int) -> int:
    """Return the number of words that `neighbor_hash` covers."""
    return neighbor_hash & 15
