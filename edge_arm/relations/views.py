"""Convert memory rows to public `Memory` records."""

from collections.abc import Iterable
from datetime import date

from edge_arm.records import Memory
from edge_arm.relations.known_secrets import KnownSecrets
from edge_arm.storage import source_paths
from edge_arm.storage.clock import Clock
from edge_arm.storage.rows import STDIN_PATH, MemoryRow, SourceRow
from edge_arm.storage.store import Store


class MemoryConverter:
    """Converts rows to `Memory` records at one point in time, checking each source file for staleness once."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._decay_context = store, clock.get_decay_context()
        self._known_secrets = store.get_cache(KnownSecrets)
        self._is_stale_by_source: dict[int, bool] = {}

    def __call__(self, row: MemoryRow) -> Memory:
        document = self._store.get_sources().get(row.source) if row.source and row.kind == "passage" else None
        if document and document.id not in self._is_stale_by_source:
            self._is_stale_by_source[document.id] = is_stale(document)
        return Memory(
            id=row.id,
            text=row.text,
            kind=row.kind,
            status="stale"
            if row.status == "active" and document and self._is_stale_by_source[document.id]
            else row.status,
            at=row.local_time,
            speaker=row.speaker,
            ref=document.path if document else row.ref,
            pinned=row.pinned,
            role=row.role,
            conversation=row.conversation,
            mentions=row.mention_count,
            strength=self._decay_context.compute_strength(row),
            consolidated=row.trace.consolidated,
            standing=row.is_instruction,
            about=date.fromordinal(row.date_range[0]) if row.date_range else None,
            replaces=row.replaces,
            conflict=row.conflict,
            refers=tuple(row.annotated_text.get_references()),
            hidden=row.hidden,
            secrets=row.annotated_text.get_secrets(),
            repeated_secrets=self._known_secrets.find_secrets(row.text),
        )


def to_memories(store: Store, clock: Clock, rows: Iterable[MemoryRow]) -> tuple[Memory, ...]:
    return tuple(map(MemoryConverter(store, clock), rows))


def is_stale(source: SourceRow) -> bool:
    if source.path == STDIN_PATH:
        return False
    try:
        path = source_paths.resolve_source_file(source)
        return not path or source_paths.get_file_version(path) != source.version
    except OSError:
        return True
