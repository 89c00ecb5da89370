"""Parse the framing of DuckDB's write-ahead log (WAL). DuckDB itself validates and decodes the entries.

After a short header, each entry consists of an 8-byte length, an 8-byte checksum and a body that starts with the entry
type. A commit is a sequence of entries terminated by a flush entry, whose bytes are constant.
"""

import re
from collections.abc import Iterator

FLUSH_ENTRY = bytes.fromhex("0500000000000000 e7fe7d722fed3d5e 640064ffff")
USE_TABLE_TYPE, INSERT_TYPE = 25, 26

_FRAME_HEADER_BYTES = 16
_ENTRY_START_PATTERN = re.compile(rb".{4}\0{4}.{8}d\0", re.DOTALL)
"""Matches a length under 4 GB, any checksum, and the tag of the type field."""


def find_commit_offsets(wal_data: bytes) -> list[int]:
    """Return the end offset of each commit in `wal_data`, stopping at the first malformed entry."""
    end_offsets = []
    first_entry_match = _ENTRY_START_PATTERN.search(wal_data)
    position = first_entry_match.start() if first_entry_match else len(wal_data)
    while entry := _read_entry(wal_data, position):
        position += len(entry)
        if entry == FLUSH_ENTRY:
            end_offsets.append(position)
    return end_offsets


def get_header(wal_data: bytes) -> bytes:
    first_entry_match = _ENTRY_START_PATTERN.search(wal_data)
    return wal_data[: first_entry_match.start()] if first_entry_match else b""


def iter_commits(wal_data: bytes) -> Iterator[list[bytes]]:
    """Yield the entries of each well-formed commit in `wal_data`, including commits after a damaged one."""
    for commit_data in wal_data[len(get_header(wal_data)) :].split(FLUSH_ENTRY)[:-1]:
        entries, position = [], 0
        while entry := _read_entry(commit_data, position):
            entries.append(entry)
            position += len(entry)
        if entries and position == len(commit_data):
            yield entries


def get_entry_type(entry: bytes) -> int:
    return entry[_FRAME_HEADER_BYTES + 2]


def _read_entry(wal_data: bytes, position: int) -> bytes:
    if not _ENTRY_START_PATTERN.match(wal_data, position):
        return b""
    end = position + _FRAME_HEADER_BYTES + int.from_bytes(wal_data[position : position + 8], "little")
    return wal_data[position:end] if position + _FRAME_HEADER_BYTES + 2 < end <= len(wal_data) else b""
