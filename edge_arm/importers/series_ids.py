"""Distinguish different events that share a UID, which some calendar generators produce."""

from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import NamedTuple

from edge_arm.importers.formats.base import Document
from edge_arm.storage.fingerprints import compute_series_fingerprint
from edge_arm.storage.rows import MemoryRow
from edge_arm.text.tokens import extract_terms


class _Event(NamedTuple):
    title: str
    start: str
    path: str
    sequence: int = 0


class SeriesIdResolver:
    def __init__(self, stored_rows: Iterable[tuple[MemoryRow, str]], was_erased: Callable[[int], bool]) -> None:
        """`stored_rows` pairs each imported row with its file path. `was_erased` takes a series fingerprint."""
        self._stored_events = {
            row.series.fingerprint: _Event(_get_title(row.text), row.series.start, path)
            for row, path in stored_rows
            if row.series
        }
        self._parsed_events: dict[int, _Event] = {}
        self._was_erased = was_erased

    def resolve_series_id(self, document: Document, path: str) -> tuple[Document, str]:
        """Return `document` and a report remark, with a new fingerprint if its UID identifies another event."""
        if not (document.series and document.has_id):
            return document, ""
        fingerprint, event = (
            document.series.fingerprint,
            _Event(_get_title(document.text), document.series.start, path, document.sequence),
        )
        distinct_fingerprint = compute_series_fingerprint(str(fingerprint), f"{event.start} {len(event.title)}")
        distinct_document = document._replace(series=document.series._replace(fingerprint=distinct_fingerprint))
        stored_event = self._stored_events.get(fingerprint)
        conflicting_event = self._parsed_events.get(fingerprint) or (
            stored_event if stored_event and stored_event.path != path else None
        )
        self._parsed_events.setdefault(fingerprint, event)
        if distinct_fingerprint in self._stored_events or self._was_erased(distinct_fingerprint):
            return distinct_document, ""
        if not conflicting_event or conflicting_event[:2] == event[:2]:
            return document, ""
        location = (
            "another entry of this file"
            if conflicting_event.path == path
            else f"an entry of {PurePath(conflicting_event.path).name}"
        )
        if _are_different_events(event, conflicting_event):
            return distinct_document, f"“{event.title}” has the same UID as {location}. Both are kept."
        is_renamed = event.title != conflicting_event.title
        return document, f"“{event.title}” has the same UID as {location}, and was taken as an edit of it." * is_renamed


def _are_different_events(first_event: _Event, second_event: _Event) -> bool:
    """Return whether two events with the same UID are distinct, rather than revisions of an event.

    Within a file, a revision has a different SEQUENCE. A later export rarely changes both the start time and the entire
    title.
    """
    if first_event.path == second_event.path:
        return first_event.sequence == second_event.sequence
    return first_event.start != second_event.start and set(extract_terms(first_event.title)).isdisjoint(
        extract_terms(second_event.title)
    )


def _get_title(text: str) -> str:
    return text.partition("\n")[0]
