"""The intent handler for statements."""

from dataclasses import replace

from edge_arm.assistant import quotes, templates
from edge_arm.assistant.events import Saved
from edge_arm.assistant.handlers import organizer
from edge_arm.assistant.state import HandlerResult, Turn
from edge_arm.capture.supersession_scoring import Supersession
from edge_arm.nlu.labels import (
    ADDITION_INTENTS,
    AMOUNT_INTENTS,
    EVENT_INTENTS,
    REMOVAL_INTENTS,
    promote_organizer_intent,
)
from edge_arm.redaction import masked
from edge_arm.text.amounts import parse_amounts, parse_amounts_at_spans

_MAX_CONSTRAINT_CHECK_ROWS = 3
_PRIVATE_REFUSALS_BY_INTENT = {
    "remind": "A reminder cannot be set",
    **dict.fromkeys(EVENT_INTENTS, "The agenda cannot be changed"),
    **dict.fromkeys((*ADDITION_INTENTS, *REMOVAL_INTENTS), "A list cannot be changed"),
    **dict.fromkeys(AMOUNT_INTENTS, "An amount cannot be logged"),
    "instruct": "A standing instruction cannot be set",
}


def build_saved_event(turn: Turn) -> Saved:
    conflicting_candidates = turn.services.answerer.get_by_ids(
        row.conflict for row in turn.save_result.rows if row.conflict
    )
    updating_ids = [row.id for row in turn.save_result.rows if row.updates]
    entry_states = (
        entry_state
        for id_ in updating_ids
        for entry_state in turn.services.organizer.get_entry_collection().find_by_memory(id_)
        if not entry_state.is_open
    )
    closed_entries = tuple(
        turn.services.organizer.annotate_secrets(
            entry_state.to_entry() for entry_state in entry_states if entry_state.entry_span.kind != "event"
        )
    )
    return Saved(
        turn.save_result.change, tuple(candidate.hit.memory for candidate in conflicting_candidates), closed_entries
    )


def acknowledge_statement(turn: Turn) -> HandlerResult:
    result = _build_acknowledgement(turn)
    if warning := _build_constraint_warning(turn):
        return replace(result, text=f"{result.text}\n\n{warning.text}", hits=[*warning.hits, *result.hits])
    return result


def explain_private_refusal(turn: Turn) -> str:
    """Return the refusal for a request that a private conversation does not support, or an empty string."""
    intents = (
        {promote_organizer_intent(turn.parsed_message, clause).intent for clause in turn.parsed_message.clauses}
        if turn.dialogue_state.private
        else ()
    )
    refusal = next((text for intent, text in _PRIVATE_REFUSALS_BY_INTENT.items() if intent in intents), "")
    return refusal and f"{refusal} in a private conversation, which stores nothing. Say it again in an ordinary one."


def _build_acknowledgement(turn: Turn) -> HandlerResult:
    change, uncertain_supersessions = turn.save_result.change, turn.save_result.uncertain_supersessions
    if turn.dialogue_state.private:
        return HandlerResult(
            explain_private_refusal(turn) or f"{templates.ACKNOWLEDGEMENT_PREFIX}, for this conversation only."
        )
    if not uncertain_supersessions and (result := organizer.describe_entry_changes(turn)):
        return result
    if (
        turn.clause.intent in AMOUNT_INTENTS
        and not parse_amounts(turn.parsed_message.text)
        and any(map(str.isdigit, turn.parsed_message.text))
    ):
        return HandlerResult(
            "I kept your words, but could not read the amount, so it is in no total. Say it again as 12.50."
        )
    if turn.clause.intent == "correct" and not change.retired and not uncertain_supersessions:
        return HandlerResult("I kept that, but could not tell what it corrects. Say the whole of it again.")
    speaker_suffix = f" for {turn.dialogue_state.speaker}" if turn.dialogue_state.speaker else ""
    references = [pair for memory in change.added for pair in memory.refers]
    entities = (
        entity
        for clause in turn.parsed_message.clauses
        if clause.intent in AMOUNT_INTENTS
        for entity in clause.entities
    )
    spans = [(entity.start, entity.end) for entity in entities if entity.kind == "amount"]
    amounts_text = ", ".join(map(str, parse_amounts_at_spans(turn.parsed_message.text, spans)))
    amounts_suffix = f": {amounts_text}" if amounts_text else ""
    text = f"{templates.ACKNOWLEDGEMENT_PREFIX}{speaker_suffix}{amounts_suffix}"
    text += f"{templates.format_references(references)}."
    added_ids = tuple(memory.id for memory in change.added)
    if not uncertain_supersessions:
        return HandlerResult(text, quoted_ids=added_ids if references or amounts_text else ())
    supersession = next(iter(uncertain_supersessions))
    (old_candidate,) = turn.services.answerer.wrap_rows([supersession.old_row])
    masked_text = masked(replace(old_candidate.hit.memory, text=supersession.superseded_text))
    question = f"{text} Does that replace “{masked_text}”? Until you say yes, I keep both."
    return HandlerResult(
        question,
        quoted_ids=(*added_ids, supersession.old_row.id),
        on_confirmation=lambda is_yes: _resolve_supersession(turn, supersession, is_yes),
    )


def _build_constraint_warning(turn: Turn) -> HandlerResult | None:
    """Return a warning that quotes each constraint that the statement violates, or None."""
    answerer, retired_ids = turn.services.answerer, {memory.id for memory in turn.save_result.change.retired}
    statement_rows = [
        row for row in turn.save_result.rows if not row.is_instruction and not row.replaces and not row.conflict
    ]
    violated_rows = {
        row.id: row
        for new_row in statement_rows[:_MAX_CONSTRAINT_CHECK_ROWS]
        for row in turn.services.constraint_retriever.find_violated_constraints(new_row)
    }
    candidates = answerer.wrap_rows(
        row
        for row in violated_rows.values()
        if row.id not in retired_ids and row.message != turn.save_result.message_id
    )
    quoted_text = " ".join(quotes.format_answer(turn, [candidate]) for candidate in candidates)
    return (
        HandlerResult(f"Take care. {quoted_text}", hits=[candidate.hit for candidate in candidates])
        if candidates
        else None
    )


def _resolve_supersession(turn: Turn, supersession: Supersession, should_supersede: bool) -> HandlerResult:
    if should_supersede:
        turn.dialogue_state.last_change = turn.services.capture_service.confirm_supersessions(
            turn.save_result, [supersession]
        ).change
        return HandlerResult("Replaced. The old one is kept as history.")
    turn.bank.settle(supersession.new_row.id, replace=False)
    return HandlerResult("Both are kept.")
