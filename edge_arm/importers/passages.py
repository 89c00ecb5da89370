"""Split a parsed document into pending passages, and compute keys that match them on re-import."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from edge_arm.capture import pending_memories
from edge_arm.capture.utterance import PendingMemory
from edge_arm.erasure.tombstones import line_hashes
from edge_arm.importers.formats.base import Document
from edge_arm.storage.fingerprints import compute_line_fingerprints
from edge_arm.storage.rows import MemoryRow
from edge_arm.text.annotations import Clause, EntitySpan


def iter_pending_passages(document: Document, text: str, timestamp: datetime, path: str) -> Iterator[PendingMemory]:
    """Yield a pending memory for each passage of `text`.

    `text` is `document.text` with previously erased words removed. The first passage receives the document's series or
    table_amounts.
    """
    has_erased_text = text != document.text
    for index, pending_memory in enumerate(pending_memories.iter_passages(text, document.title)):
        pending_memories.annotate_memory(pending_memory, text, timestamp, timestamp)
        series = document.series if not index else None
        if series and (not has_erased_text or series.appears_in(pending_memory.text)):
            pending_memory.series = series
        if not index:
            pending_memory.table_amounts = tuple(
                figure
                for figure in document.table_amounts
                if not has_erased_text or figure.appears_in(pending_memory.text)
            )
        # A single clause makes a purge erase the entire passage.
        if document.series or document.person_name:
            person = document.person_name if document.person_name in text else ""
            entity_spans = _build_name_spans(document) if not (has_erased_text or index) and person else ()
            pending_memory.clauses = (
                Clause("fact", *pending_memory.span, entity_spans, "" if entity_spans else person),
            )
        if pending_memory.series and pending_memory.series.last_day:
            start = datetime.fromisoformat(pending_memory.series.start)
            pending_memory.date_range = (
                start.toordinal(),
                (start + timedelta(seconds=max(pending_memory.series.duration_seconds - 1, 0))).toordinal(),
            )
        pending_memory.fingerprints = (
            *([pending_memory.series.fingerprint] if pending_memory.series else ()),
            *compute_line_fingerprints(pending_memory.text, path),
        )
        yield pending_memory


def compute_passage_key(passage: PendingMemory | MemoryRow) -> object:
    """Return the key that matches a stored `passage` to its re-imported copy.

    Whitespace is normalized, because a partly purged passage may be spaced differently when its file is parsed again.
    """
    text = passage.text
    words = [text[slice(*span)] for span in line_hashes.find_word_spans(text)] if "…" in text else text.split()
    return " ".join(words), passage.series, passage.table_amounts


def _build_name_spans(document: Document) -> tuple[EntitySpan, ...]:
    name_spans = [
        EntitySpan("who", start := document.text.index(document.person_name), start + len(document.person_name))
    ]
    if document.nickname:
        end = len(document.text)
        name_spans.append(EntitySpan("who", end - len(document.nickname), end, document.person_name))
    return tuple(name_spans)
