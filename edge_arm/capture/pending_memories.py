"""Build pending memories from messages. This is the slow part of a write, so it runs outside the lock."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from edge_arm.capture import extraction
from edge_arm.capture.importance import compute_importance
from edge_arm.capture.utterance import MAX_MESSAGE_CHARS, PendingMemory, Utterance
from edge_arm.nlu.constraints import POSSIBLE_CONSTRAINT_LOGIT, compute_constraint_logit
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.retrieval.embedding import Embedding
from edge_arm.temporal.periods import parse_period
from edge_arm.text.annotated_text import AnnotatedText, shift_clauses
from edge_arm.text.sentences import find_sentence_spans, split_sentences
from edge_arm.text.tokens import extract_terms

_MAX_REPLY_EPISODE_CHARS = 700
_MAX_PASSAGE_CHARS = 900
_MAX_CONTEXT_CHARS = 240
_MAX_FILLER_TERMS = 2
_HEADING_PATTERN = re.compile(r"#{1,6} \S")


def estimate_memory_texts(utterance: Utterance) -> list[str]:
    """Estimate the memory texts of `utterance` without a model.

    The count is slightly too high, because extraction merges adjacent episodes.
    """
    if utterance.is_document or utterance.role == "assistant":
        return [
            utterance.text[slice(*pending_memory.span)]
            for pending_memory in (iter_passages if utterance.is_document else _split_reply)(utterance.text)
        ]
    return [
        sentence
        for sentence in split_sentences(utterance.text)
        if extract_terms(sentence) and not sentence.endswith("?")
    ]


def extract_questions(text: str) -> str:
    """Return the questions in `text`. They are not memories, but are context for adjacent statements."""
    return " ".join(sentence for sentence in split_sentences(text[-MAX_MESSAGE_CHARS:]) if sentence.endswith("?"))[
        -_MAX_CONTEXT_CHARS:
    ]


def iter_passages(text: str, title: str = "") -> Iterator[PendingMemory]:
    """Split `text` into passages of complete sentences.

    A heading starts a new passage, and becomes the context text of the following passages.
    """
    heading, start, end = "", None, 0
    for sentence_start, sentence_end in find_sentence_spans(text):
        is_heading = bool(_HEADING_PATTERN.match(text, sentence_start))
        if start is not None and (sentence_end - start > _MAX_PASSAGE_CHARS or (is_heading and end - start > 80)):
            yield PendingMemory(
                (start, end), "passage", context_text=_build_context_text(title, heading, text[start:end])
            )
            start = None
        if is_heading:
            heading = text[sentence_start:sentence_end].lstrip("# ")
        start, end = sentence_start if start is None else start, sentence_end
    if start is not None:
        yield PendingMemory((start, end), "passage", context_text=_build_context_text(title, heading, text[start:end]))


def build_pending_memories(
    embedding: Embedding, utterances: Sequence[Utterance], now: datetime, cross_encoder: CrossEncoder | None = None
) -> None:
    """Set the pending memories of each of the already parsed `utterances`, including their vectors.

    `cross_encoder` detects constraints. Imports omit it, because imported content can be imported again.
    """
    for utterance in utterances:
        if utterance.parsed_message:
            paste_offset = extraction.find_paste_offset(utterance, utterance.parsed_message)
            pasted_passages = iter_passages(
                utterance.text[paste_offset:], utterance.text[:paste_offset][-_MAX_CONTEXT_CHARS:]
            )
            utterance.pending_memories = extraction.extract_memories(utterance, utterance.parsed_message)
            utterance.pending_memories += [
                replace(passage, span=(passage.span[0] + paste_offset, passage.span[1] + paste_offset))
                for passage in pasted_passages
            ]
        elif utterance.is_document:
            utterance.pending_memories = list(iter_passages(utterance.text))
        elif utterance.is_memorable:
            utterance.pending_memories = _split_reply(utterance.text)
        for pending_memory in utterance.pending_memories:
            annotate_memory(pending_memory, utterance.text, utterance.timestamp, now, cross_encoder)
    embed_memories(
        embedding,
        [pending_memory for source_utterance in utterances for pending_memory in source_utterance.pending_memories],
    )


def annotate_memory(
    pending_memory: PendingMemory,
    text: str,
    timestamp: datetime,
    now: datetime,
    cross_encoder: CrossEncoder | None = None,
) -> None:
    pending_memory.text = text[slice(*pending_memory.span)]
    period = parse_period(pending_memory.text, timestamp.date()) if pending_memory.kind != "passage" else None
    pending_memory.date_range = (period.first_day.toordinal(), period.last_day.toordinal()) if period else None
    is_upcoming = bool(period and period.first_day > now.date())
    is_vital = pending_memory.kind == "fact" and _is_vital(pending_memory, cross_encoder)
    importance_score = compute_importance(
        pending_memory.text,
        pending_memory.fact_probability,
        is_explicit=pending_memory.is_explicit,
        is_upcoming=is_upcoming,
        is_vital=is_vital,
    )
    pending_memory.importance = 0.3 if pending_memory.kind == "passage" else importance_score


def embed_memories(embedding: Embedding, pending_memories: Sequence[PendingMemory]) -> None:
    unembedded_memories = [pending_memory for pending_memory in pending_memories if pending_memory.vector is None]
    for pending_memory, vector in zip(
        unembedded_memories,
        embedding.embed_texts([pending_memory.text for pending_memory in unembedded_memories]),
        strict=True,
    ):
        pending_memory.vector = vector


def _is_vital(pending_memory: PendingMemory, cross_encoder: CrossEncoder | None) -> bool:
    """Return whether the models detect a secret or a possible constraint in `pending_memory`.

    The constraint check is skipped for explicit memories, which are never evicted.
    """
    annotated_text = AnnotatedText(
        pending_memory.text, tuple(shift_clauses(pending_memory.clauses, -pending_memory.span[0]))
    )
    needs_constraint_check = not pending_memory.is_explicit and any(
        clause.intent == "fact" for clause in pending_memory.clauses
    )
    return bool(
        annotated_text.get_secrets()
        or (
            cross_encoder
            and needs_constraint_check
            and compute_constraint_logit(cross_encoder, annotated_text) > POSSIBLE_CONSTRAINT_LOGIT
        )
    )


def _split_reply(text: str) -> list[PendingMemory]:
    """Split an assistant reply into at most 4 multi-sentence episodes. Replies never produce facts."""
    pending_memories: list[PendingMemory] = []
    for start, end in find_sentence_spans(text[:MAX_MESSAGE_CHARS]):
        if text[end - 1] == "?" or (text[end - 1] == "!" and len(extract_terms(text[start:end])) <= _MAX_FILLER_TERMS):
            continue
        if pending_memories and end - pending_memories[-1].span[0] <= _MAX_REPLY_EPISODE_CHARS:
            pending_memories[-1].span = (pending_memories[-1].span[0], end)
        else:
            pending_memories.append(PendingMemory((start, end), "episode"))
    return pending_memories[:4]


def _build_context_text(title: str, heading: str, passage: str) -> str:
    return " ".join(part for part in (title, heading) if part not in passage)[:_MAX_CONTEXT_CHARS].strip()
