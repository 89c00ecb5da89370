"""Search the raw bytes of files for text, independently of DuckDB."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_CHUNK_BYTES = 1 << 17
_OVERLAP_BYTES = 400
_SEPARATORS = bytes(byte for byte in range(32, 127) if not chr(byte).isalnum() and chr(byte) != ",")
"""Bytes ignored when matching a value. Excludes the comma, which delimits numbers in a row's JSON details."""
_LOWERCASE_TABLE = bytes(range(256)).lower()


def list_files(directory: Path) -> list[Path]:
    return [path for path in directory.rglob("*") if path.is_file()]


def count_in_files(files: Iterable[Path], patterns: Sequence[bytes]) -> list[int]:
    counts = [0] * len(patterns)
    for chunk_counts in _iter_chunk_counts(files, patterns):
        counts = [total + count for total, count in zip(counts, chunk_counts, strict=True)]
    return counts


def is_in_files(files: Iterable[Path], pattern: bytes) -> bool:
    return any(count for (count,) in _iter_chunk_counts(files, [pattern]))


def find_values_in_files(files: Iterable[Path], values: Sequence[str]) -> set[str]:
    """Return the `values` that occur in `files`, ignoring case and separators.

    Each value must consist of lowercase letters and digits only.
    """
    matched_values = set()
    for window, _ in _iter_windows(files, _OVERLAP_BYTES) if values else ():
        normalized_window = window.translate(_LOWERCASE_TABLE, _SEPARATORS)
        matched_values |= {
            value for value in values if value.encode() in normalized_window and _has_standalone_match(value, window)
        }
    return matched_values


def _iter_chunk_counts(files: Iterable[Path], patterns: Sequence[bytes]) -> Iterator[list[int]]:
    for window, overlap_length in _iter_windows(files, max(map(len, patterns))) if patterns else ():
        # Count only matches that extend into the new chunk, so that none is counted twice.
        yield [window.count(pattern, max(overlap_length - len(pattern) + 1, 0)) for pattern in patterns]


def _has_standalone_match(value: str, window: bytes) -> bool:
    """Return whether a numeric `value` occurs in `window` outside any longer number or JSON number.

    Digit sequences occur by coincidence in row timestamps and fingerprints. A non-numeric `value` always passes.
    """
    if not value.isdigit():
        return True
    separator_pattern = b"[%s]{0,3}" % re.escape(_SEPARATORS)
    pattern = re.compile(separator_pattern.join(bytes([digit]) for digit in value.encode()) + rb"(?!\d)")
    numeric_prefix_pattern = rb'(?:[\d\[,]|\d\.|":)' if len(value) < 9 else rb'(?:[\[,]|\d\.|":)\d*'
    starts = (match.start() for match in pattern.finditer(window))
    return any(not re.search(numeric_prefix_pattern + rb"\Z", window[max(start - 8, 0) : start]) for start in starts)


def _iter_windows(files: Iterable[Path], overlap: int) -> Iterator[tuple[bytes, int]]:
    """Yield each chunk prefixed with up to `overlap` preceding bytes, and the length of that prefix."""
    for path in files:
        with path.open("rb") as file:
            tail = b""
            while chunk := file.read(_CHUNK_BYTES):
                yield (window := tail + chunk), len(tail)
                tail = window[-overlap:]
