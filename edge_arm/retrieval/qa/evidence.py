"""Expand the clauses that answer a question to the whole, adjacent sentences in which they were said."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from edge_arm.redaction import MASK
from edge_arm.relations.known_secrets import KnownSecrets
from edge_arm.storage.queries import memories, messages
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store
from edge_arm.text.annotated_text import AnnotatedText
from edge_arm.text.sentences import ELLIPSIS_SEPARATOR, Span, find_sentence_spans
from edge_arm.text.tokens import extract_terms, is_first_person

_MAX_EVIDENCE_LENGTH = 480
"""Characters beyond which no neighbouring sentence is added."""
_REPLACED_MARKER, _WITHHELD_MARKER = "[since replaced]", "[left out]"


@dataclass(frozen=True)
class Evidence:
    text: str
    references: tuple[tuple[str, str], ...]
    """Each pronoun whose referent is not in `text`, with that referent."""
    memory_ids: tuple[int, ...]
    """The memories whose words `text` contains."""


def build_evidence(store: Store, quotes: Sequence[tuple[MemoryRow, AnnotatedText]], query_text: str) -> list[Evidence]:
    """Return the evidence for each pair of a row and its answering clauses."""
    message_ids = {row.message for row, _ in quotes if row.kind != "passage" and row.role == "user"}
    with store.transaction():
        message_texts = {message.id: message.text for message in messages.select_by_column(store, "id", message_ids)}
        partial_ids = {row.message for row, _ in quotes if message_texts.get(row.message, row.text) != row.text}
        sibling_rows = memories.select_by_messages(store, partial_ids)
    evidence = []
    for row, quote in quotes:
        text = message_texts.get(row.message, row.text) if row.kind != "passage" else row.text
        siblings = [other for other in sibling_rows if other.message == row.message and other.id != row.id]
        if row.kind == "passage" or not _locate_text(text, row.text):
            text, siblings = _mark_correction(row, text), []
        evidence.append(_select_sentences(store, text, [row, *siblings], quote, query_text))
    return evidence


def _mark_correction(row: MemoryRow, message_text: str) -> str:
    """Return the text of `row`. If a bare correction was joined to earlier words, bracket the corrected value."""
    pieces = row.text.split(ELLIPSIS_SEPARATOR)
    if not row.replaces or len(pieces) == 1 or message_text == row.text:
        return row.text
    return " ".join(f"[corrected: {piece}]" if piece.lstrip("$£€") in message_text else piece for piece in pieces)


def _locate_text(text: str, excerpt: str) -> list[Span]:
    """Return the span in `text` of each piece of `excerpt`, in order, or [] if one is missing."""
    spans: list[Span] = []
    for piece in [excerpt] if excerpt in text else excerpt.split(ELLIPSIS_SEPARATOR):
        if (start := text.find(piece, spans[-1][1] if spans else 0)) < 0:
            return []
        spans.append((start, start + len(piece)))
    return spans


def _overlaps(span: Span, other_spans: Sequence[Span]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in other_spans)


def _select_sentences(
    store: Store, text: str, rows: list[MemoryRow], quote: AnnotatedText, query_text: str
) -> Evidence:
    """Return the sentences of `text` around `quote`. `rows` are the memories of `text`, the answering one first."""
    spans_by_id = {row.id: _locate_text(text, row.text) for row in rows}
    quote_spans = _locate_text(text, quote.text) or [(0, len(text))]
    sentences = find_sentence_spans(text) or [(0, len(text))]
    indexes = [index for index, span in enumerate(sentences) if _overlaps(span, quote_spans)] or [0]
    if sentences[indexes[-1]][1] - sentences[indexes[0]][0] > _MAX_EVIDENCE_LENGTH:
        query_terms = set(extract_terms(query_text))
        indexes = [max(indexes, key=lambda i: len(query_terms.intersection(extract_terms(text[slice(*sentences[i])]))))]

    def can_add(index: int, span: Span) -> bool:
        owners = [row for row in rows if _overlaps(sentences[index], spans_by_id[row.id])]
        is_current = all(row is rows[0] or (row.status == "active" and not row.hidden) for row in owners)
        return bool(owners) and is_current and span[1] - span[0] <= _MAX_EVIDENCE_LENGTH

    first, last = indexes[0], indexes[-1]
    while (
        last + 1 < len(sentences)
        and can_add(last + 1, (sentences[first][0], sentences[last + 1][1]))
        and _is_dependent(text[slice(*sentences[last + 1])], rows)
    ):
        last += 1
    if (
        first
        and can_add(first - 1, (sentences[first - 1][0], sentences[last][1]))
        and _is_dependent(text[slice(*sentences[first])], rows)
    ):
        first -= 1
    window = sentences[first][0], sentences[last][1]
    quoted_rows = [row for row in rows if row is rows[0] or _overlaps(window, spans_by_id[row.id])]
    evidence_text = _mark_unavailable_clauses(text, window, quoted_rows, spans_by_id)
    secrets = [secret for row in quoted_rows for secret in row.annotated_text.get_secrets()]
    for secret in sorted((*secrets, *store.get_cache(KnownSecrets).find_secrets(evidence_text)), key=len, reverse=True):
        if secret not in quote.text:  # The question did not ask for it.
            evidence_text = evidence_text.replace(secret, MASK)
    references = tuple(pair for pair in quote.get_references() if pair[1] not in evidence_text)
    return Evidence(evidence_text, references, tuple(row.id for row in quoted_rows))


def _is_dependent(sentence: str, rows: list[MemoryRow]) -> bool:
    """Return whether `sentence` has a pronoun or no subject of its own, and so needs the sentence before it."""
    clauses = [clause for row in rows for clause in row.clauses if row.annotated_text.get_span_text(clause) in sentence]
    kinds = {entity.kind for clause in clauses for entity in clause.entities}
    if "ref" in kinds or any(clause.topic or clause.intent == "quote" for clause in clauses):
        return True
    return "who" not in kinds and not is_first_person(sentence)


def _mark_unavailable_clauses(
    text: str, window: Span, rows: list[MemoryRow], spans_by_id: dict[int, list[Span]]
) -> str:
    """Return the `window` of `text`, with a marker for each clause that is replaced, released or hidden."""
    markers = [""] * len(text)
    unavailable_rows = [row for row in rows[1:] if row.status != "active" or row.hidden]
    for row in (*unavailable_rows, *(row for row in rows if row not in unavailable_rows)):
        marker = _REPLACED_MARKER if row.status == "superseded" else _WITHHELD_MARKER
        for start, end in spans_by_id[row.id]:  # A subject that two clauses share stays visible.
            markers[start:end] = [marker if row in unavailable_rows else ""] * (end - start)
    runs = groupby(range(*window), key=markers.__getitem__)
    return "".join(marker or "".join(text[position] for position in positions) for marker, positions in runs)
