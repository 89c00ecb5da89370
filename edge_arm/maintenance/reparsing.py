"""Parse memories that have no clauses: those from an older store, and those shortened by a purge."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from edge_arm.errors import WRITE_REJECTION_ERRORS
from edge_arm.maintenance.eviction import commit_within_budget
from edge_arm.nlu.context import ParserContext
from edge_arm.nlu.labels import is_organizer_candidate, promote_organizer_intent
from edge_arm.nlu.parser import parse_message
from edge_arm.progress import Progress
from edge_arm.storage.clock import Clock
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store
from edge_arm.text.annotations import ParsedMessage

_BATCH_SIZE = 64
_MAX_ROWS_PARSED_IN_RAM = 200


def parse_unparsed_rows(rows: Iterable[MemoryRow]) -> dict[int, MemoryRow]:
    """Return parsed copies, by id, of the user's statements in `rows` that have no clauses. Write nothing.

    Each row is parsed without context, so that a preview and the subsequent command get the same clauses.
    """
    unparsed_rows = (row for row in rows if not row.clauses and row.role == "user" and row.kind != "passage")
    return {
        row.id: _attach_clauses(row, parse_message(row.text)) for row in islice(unparsed_rows, _MAX_ROWS_PARSED_IN_RAM)
    }


def _attach_clauses(row: MemoryRow, parsed_message: ParsedMessage) -> MemoryRow:
    clauses = tuple(promote_organizer_intent(parsed_message, clause) for clause in parsed_message.clauses)
    return replace(row, clauses=clauses, organizer_category="waiting" if is_organizer_candidate(clauses) else "")


def reparse_memories(store: Store, clock: Clock, memory_ids: Sequence[int], progress: Progress) -> None:
    """Parse `memory_ids` in committed batches, so an exception from `progress` or a kill loses at most one batch."""
    parser_context, erasure_count = ParserContext(), store.meta.erasure_count
    for start in range(0, len(memory_ids), _BATCH_SIZE):
        if len(memory_ids) > _BATCH_SIZE:
            progress("Reading older memories", start, len(memory_ids))
        if erasure_count != store.meta.erasure_count:
            parser_context, erasure_count = ParserContext(), store.meta.erasure_count
        rows = sorted(store.get_rows(MemoryRow, memory_ids[start : start + _BATCH_SIZE]), key=lambda row: row.id)
        if not backfill_clauses(store, clock, rows, parser_context):
            break
    if len(memory_ids) > _BATCH_SIZE:
        progress("Reading older memories", len(memory_ids), len(memory_ids))


def backfill_clauses(store: Store, clock: Clock, rows: Sequence[MemoryRow], parser_context: ParserContext) -> bool:
    """Store the parsed clauses of `rows` without evicting memories. Return False if the write is refused."""
    erasure_count = store.meta.erasure_count
    parsed_messages = {
        row.id: parser_context.parse_message(row.text, (row.conversation, row.speaker) if row.conversation else None)
        for row in rows
    }
    try:
        with store.transaction() as batch:
            # Otherwise the parsed clauses may refer to text that was just erased.
            if store.meta.erasure_count == erasure_count:
                unchanged_rows = (
                    row
                    for row in store.get_rows(MemoryRow, parsed_messages)
                    if row.text == parsed_messages[row.id].text
                )
                batch.add_rows(*(_attach_clauses(row, parsed_messages[row.id]) for row in unchanged_rows))
                commit_within_budget(store, clock, batch, import_limit=1)
    except WRITE_REJECTION_ERRORS:
        return False
    return True
