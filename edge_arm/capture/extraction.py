"""Select the clauses of a parsed message to store, and classify each as a fact or an episode."""

import re
from dataclasses import replace

from edge_arm.capture.utterance import PendingMemory, Utterance
from edge_arm.nlu import rules
from edge_arm.nlu.labels import (
    ADDITION_INTENTS,
    QUESTION_INTENTS,
    REQUEST_INTENTS,
    SMALL_TALK_INTENTS,
    STATEMENT_INTENTS,
    promote_organizer_intent,
)
from edge_arm.text.annotations import Clause, ParsedMessage
from edge_arm.text.names import is_latin
from edge_arm.text.sentences import find_first_person_quotes
from edge_arm.text.tokens import extract_terms

MIN_FACT_PROBABILITY = 0.5
_MIN_STATEMENT_PROBABILITY = 0.15
"""Minimum statement probability at which a clause is stored. It is low to favour recall."""
_MIN_INTENT_PROBABILITY = 0.6
_MAX_FILLER_TERMS = 2
"""A greeting or a "remember that" clause with more terms than this is treated as having content."""
_MAX_MERGED_CHARS = 320
_CODE_BLOCK_PATTERN = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)


def extract_memories(utterance: Utterance, parsed_message: ParsedMessage) -> list[PendingMemory]:
    """Return the pending memories of `utterance`.

    Adjacent clauses are merged into one memory, unless a new sentence states a new fact.
    """
    text, pending_memories = utterance.text, list[PendingMemory]()
    clauses = _select_user_clauses(utterance, parsed_message)
    has_save_request = any(
        clause.intent == "keep" and parsed_message.intent_probabilities[clause]["keep"] > _MIN_INTENT_PROBABILITY
        for clause in clauses
    )
    quotation_spans = find_first_person_quotes(text)
    for clause in clauses:
        pending_memory = _build_pending_memory(utterance, parsed_message, clause, has_save_request)
        # Keep quoted text in the same memory as its attribution.
        is_quoted = clause.intent == "quote" or any(start < clause.start < end for start, end in quotation_spans)
        if pending_memories and is_quoted:
            pending_memories[-1] = _merge_memories(
                pending_memories[-1], PendingMemory((clause.start, clause.end), "episode", clauses=(clause,))
            )
        elif pending_memory and pending_memories and _should_merge(text, pending_memories[-1], pending_memory):
            pending_memories[-1] = _merge_memories(pending_memories[-1], pending_memory)
        elif pending_memory:
            pending_memories.append(pending_memory)
    if utterance.is_explicit and not pending_memories:
        pending_memories = [
            PendingMemory(
                (clauses[0].start, clauses[-1].end),
                "fact",
                MIN_FACT_PROBABILITY,
                is_explicit=True,
                clauses=tuple(clauses),
            )
        ]
    for pending_memory in pending_memories:
        start, end = pending_memory.span
        pending_memory.span = start, start + (len(text[start:end].rstrip(" ,;")) or end - start)
    return pending_memories


def find_paste_offset(utterance: Utterance, parsed_message: ParsedMessage) -> int:
    """Return the offset at which pasted text starts, or the text length if there is none."""
    paste_clauses = (
        clause
        for clause in parsed_message.clauses
        if parsed_message.intent_probabilities[clause]["paste"] > _MIN_INTENT_PROBABILITY and not utterance.is_explicit
    )
    return next((clause.end for clause in paste_clauses), len(utterance.text))


def _select_user_clauses(utterance: Utterance, parsed_message: ParsedMessage) -> list[Clause]:
    """Return the user's own clauses, excluding pasted text, code blocks and text from a fiction clause on."""
    if utterance.is_explicit:
        return list(parsed_message.clauses)
    fiction_starts = (
        clause.start
        for clause in parsed_message.clauses
        if parsed_message.intent_probabilities[clause]["fiction"] > _MIN_INTENT_PROBABILITY
    )
    end = min(find_paste_offset(utterance, parsed_message), next(fiction_starts, len(utterance.text)))
    code_spans = [match.span() for match in _CODE_BLOCK_PATTERN.finditer(utterance.text)]
    return [
        candidate_clause
        for candidate_clause in parsed_message.clauses
        if candidate_clause.start < end
        and not any(code_start <= candidate_clause.start < code_end for code_start, code_end in code_spans)
    ]


def _build_pending_memory(
    utterance: Utterance, parsed_message: ParsedMessage, clause: Clause, has_save_request: bool
) -> PendingMemory | None:
    clause_text, fact_probability = utterance.text[clause.start : clause.end], parsed_message.fact_probabilities[clause]
    if (intent_probability := parsed_message.intent_probabilities[clause]["fact"]) > _MIN_INTENT_PROBABILITY:
        fact_probability = max(fact_probability, intent_probability)
    has_content = len(extract_terms(clause_text)) > _MAX_FILLER_TERMS or any(map(str.isdigit, clause_text))
    if parsed_message.intent_probabilities[clause]["keep"] > _MIN_INTENT_PROBABILITY and not has_content:
        return None
    request_probability = parsed_message.sum_probabilities(clause, (*QUESTION_INTENTS, *REQUEST_INTENTS))
    is_statement = (
        parsed_message.sum_probabilities(clause, STATEMENT_INTENTS)
        >= max(_MIN_STATEMENT_PROBABILITY, request_probability / 2)
        or fact_probability >= MIN_FACT_PROBABILITY
    )
    is_statement = is_statement or (clause.intent == "keep" and len(parsed_message.clauses) > 1)
    is_statement = is_statement or (has_content and clause.intent in ("chat", "keep", "yes", "no"))
    is_statement = is_statement or (_is_not_english(clause_text) and not clause_text.endswith(("?", "？")))
    is_explicit = utterance.is_explicit or (
        has_save_request
        and (is_statement or (clause.intent not in SMALL_TALK_INTENTS and not clause_text.endswith("?")))
    )
    if not (is_explicit or is_statement):
        return None
    is_instruction = (
        parsed_message.intent_probabilities[clause]["instruct"] > _MIN_INTENT_PROBABILITY
        and utterance.allow_instruction
        and not utterance.speaker
    )
    span, clause = (clause.start, clause.end), promote_organizer_intent(parsed_message, clause)
    # Splitting a command into list items would mangle it.
    if clause.intent in ADDITION_INTENTS and rules.contains_code(clause_text):
        clause = clause._replace(intent="episode")
    if is_explicit or is_instruction or fact_probability >= MIN_FACT_PROBABILITY:
        return PendingMemory(
            span, "fact", max(fact_probability, MIN_FACT_PROBABILITY), is_explicit, is_instruction, (clause,)
        )
    return PendingMemory(span, "episode", fact_probability, clauses=(clause,))


def _is_not_english(text: str) -> bool:
    """Return whether `text` appears to be non-English. Such text is stored, as its parse is unreliable."""
    tokens = text.split()
    return not is_latin("".join(filter(str.isalpha, text))) or (
        len(tokens) > 4 and len(extract_terms(text)) >= len(tokens)
    )


def _should_merge(text: str, first: PendingMemory, second: PendingMemory) -> bool:
    gap = text[first.span[1] : second.span[0]]
    if gap.strip() or first.is_instruction != second.is_instruction:
        return False
    if "\n" not in gap and text[first.span[0] : first.span[1]].rstrip("\"'”’)")[-1:] not in ".!?…。！？":
        return second.span[1] - first.span[0] <= 2 * _MAX_MERGED_CHARS
    if first.is_instruction or first.kind != second.kind or second.span[1] - first.span[0] > _MAX_MERGED_CHARS:
        return False
    starts_with_reference = any(
        entity.kind == "ref" and entity.start == second.span[0] for entity in second.clauses[0].entities
    )
    is_value_only = not any(map(str.isalpha, text[slice(*second.span)]))
    return first.kind == "episode" or starts_with_reference or is_value_only


def _merge_memories(first: PendingMemory, second: PendingMemory) -> PendingMemory:
    return replace(
        first,
        span=(first.span[0], second.span[1]),
        kind="fact" if "fact" in (first.kind, second.kind) else "episode",
        fact_probability=max(first.fact_probability, second.fact_probability),
        is_explicit=first.is_explicit or second.is_explicit,
        clauses=first.clauses + second.clauses,
    )
