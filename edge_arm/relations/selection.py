"""Select rows by source, conversation or time range."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edge_arm.records import Selection
from edge_arm.relations import duplicates
from edge_arm.storage.queries import memories
from edge_arm.storage.queries import messages as message_queries
from edge_arm.storage.rows import MemoryRow, MessageRow, SourceRow
from edge_arm.storage.store import Store

_UNBOUNDED_TIME_RANGE = (-1e18, 1e18)


class SelectedRows(NamedTuple):
    memories: list[MemoryRow]
    """The selected memories, excluding those that also originate from an unselected message."""
    message_ids: list[int]
    sources: list[SourceRow]
    """The sources that are selected in full."""


def select_rows(store: Store, selection: Selection) -> SelectedRows:
    """Return the rows that match every condition of `selection`, or all rows if it has no condition."""
    start_time = selection.since.timestamp() if selection.since else _UNBOUNDED_TIME_RANGE[0]
    end_time = selection.until.timestamp() if selection.until else _UNBOUNDED_TIME_RANGE[1]
    sources = store.get_rows(SourceRow)
    if selection.source:
        sources = [source for source in sources if Path(source.path).is_relative_to(selection.source)]
    has_filter = bool(selection.conversation or selection.since or selection.until)
    if selection.source and not has_filter:
        return select_imported_rows(store, sources)
    rows = memories.select_by_time_range(store, selection.conversation, start_time, end_time)
    if not (has_filter or selection.source):
        return SelectedRows(
            rows, message_queries.select_filtered_ids(store, None, None, *_UNBOUNDED_TIME_RANGE), sources
        )
    source_ids = [source.id for source in sources] if selection.source else None
    message_ids = message_queries.select_filtered_ids(store, source_ids, selection.conversation, start_time, end_time)
    # A correction has the timestamp of the corrected statement, not that of its own message.
    rows = list({row.id: row for row in (*rows, *memories.select_by_messages(store, message_ids))}.values())
    if source_ids is not None:
        source_id_set = set(source_ids)
        rows = [row for row in rows if row.source in source_id_set]
    return SelectedRows(duplicates.filter_exclusive_rows(store, rows, message_ids), message_ids, [])


def select_imported_rows(store: Store, sources: Sequence[SourceRow]) -> SelectedRows:
    """Return the rows imported from `sources`. Rows of an edge-arm export are found by their id range."""
    source_ids = [source.id for source in sources]
    rows = {row.id: row for row in memories.select_by_sources(store, source_ids)}
    message_ids = message_queries.select_filtered_ids(store, source_ids, None, *_UNBOUNDED_TIME_RANGE)
    for export in (source for source in sources if source.offsets):
        rows |= {row.id: row for row in memories.select_by_id_range(store, export.get_assigned_ids(MemoryRow))}
        message_ids += message_queries.select_ids_in_range(store, export.get_assigned_ids(MessageRow))
    return SelectedRows(duplicates.filter_exclusive_rows(store, rows.values(), message_ids), message_ids, list(sources))
