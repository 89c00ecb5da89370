"""The index snapshot file. It is derived from the database and may be deleted at any time.

Layout: the named sections, a table of their offsets, the length of that table, and a checksum of all preceding bytes.
"""

import mmap
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO

import msgspec
from xxhash import xxh32

from edge_arm.errors import WRITE_REJECTION_ERRORS
from edge_arm.storage import capacity
from edge_arm.storage.directory import fsync_path
from edge_arm.storage.store import Store

Sections = Mapping[str, Sequence[memoryview]]
"""The buffers of each section, by name. Separate buffers avoid concatenating large data in RAM."""
_SectionOffsets = dict[str, tuple[int, int]]
_ALIGNMENT_BYTES = 64
_FOOTER_FIELD_BYTES = 4
_CHUNK_BYTES = 1 << 18


def read_snapshot(store: Store) -> dict[str, memoryview] | None:
    """Return the memory-mapped sections, or None if the snapshot is missing or damaged."""
    try:
        with store.directory.snapshot_path.open("rb") as file:
            return _map_sections(file) if _has_valid_checksum(file) else None
    except OSError:
        return None


def write_snapshot(store: Store, sections: Sections) -> dict[str, memoryview] | None:
    """Write `sections` and return them memory-mapped, or None if the budget or the disk has insufficient space."""
    buffers, directory = list(_iter_file_buffers(sections)), store.directory
    size = sum(buffer.nbytes for buffer in buffers) + _FOOTER_FIELD_BYTES
    with suppress(*WRITE_REJECTION_ERRORS), store.transaction():
        delete_snapshot(store)  # The old and new snapshots together might exceed the budget.
        if not store.is_writable() or size > capacity.compute_snapshot_limit(
            store.budget, directory.get_file_sizes()[0], store.used_bytes
        ):
            return None
        try:
            directory.temporary_path.touch(0o600)
            with directory.temporary_path.open("wb") as file:
                checksum, mapped_bytes = xxh32(), 0
                for buffer in buffers:
                    file.write(buffer)
                    checksum.update(buffer)
                    mapped_bytes += buffer.nbytes
                    if mapped_bytes > _CHUNK_BYTES and isinstance(buffer.obj, mmap.mmap):
                        release_pages(buffer)
                        mapped_bytes = 0
                file.write(checksum.digest())
            fsync_path(directory.temporary_path)
            directory.temporary_path.replace(directory.snapshot_path)
        finally:
            directory.delete_temporary_file()
        with directory.snapshot_path.open("rb") as snapshot_file:
            return _map_sections(snapshot_file)
    return None


def release_pages(section: memoryview) -> None:
    """Release the resident pages of the snapshot that backs `section`. They may remain in the OS page cache."""
    if isinstance(section.obj, mmap.mmap):
        section.obj.madvise(mmap.MADV_DONTNEED)


def delete_snapshot(store: Store) -> None:
    with store.transaction():
        if store.is_writable():
            store.directory.delete_snapshot()


def _map_sections(file: IO[bytes]) -> dict[str, memoryview]:
    data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    length = int.from_bytes(data[-2 * _FOOTER_FIELD_BYTES : -_FOOTER_FIELD_BYTES])
    section_offsets = msgspec.json.decode(
        data[-2 * _FOOTER_FIELD_BYTES - length : -2 * _FOOTER_FIELD_BYTES], type=_SectionOffsets
    )
    return {name: data[start:end] for name, (start, end) in section_offsets.items()}


def _iter_file_buffers(sections: Sections) -> Iterator[memoryview]:
    section_offsets: _SectionOffsets = {}
    position = 0
    for name, buffers in sections.items():
        size = sum(buffer.nbytes for buffer in buffers)
        section_offsets[name] = (position, position + size)
        yield from buffers
        yield memoryview(bytes(-size % _ALIGNMENT_BYTES))
        position += size + -size % _ALIGNMENT_BYTES
    table = msgspec.json.encode(section_offsets)
    yield memoryview(table + len(table).to_bytes(_FOOTER_FIELD_BYTES))


def _has_valid_checksum(file: IO[bytes]) -> bool:
    """Verify the checksum of `file` in chunks. Reading through the memory map would make the entire file resident."""
    remaining_bytes, checksum = os.fstat(file.fileno()).st_size - _FOOTER_FIELD_BYTES, xxh32()
    if remaining_bytes <= _FOOTER_FIELD_BYTES:
        return False
    while chunk := file.read(min(remaining_bytes, _CHUNK_BYTES)):
        checksum.update(chunk)
        remaining_bytes -= len(chunk)
    return file.read() == checksum.digest()
