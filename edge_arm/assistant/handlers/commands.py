"""Intent handlers for commands that modify the memory store."""

from collections.abc import Iterable

from edge_arm.assistant.handlers import statements
from edge_arm.assistant.state import HandlerResult, Turn
from edge_arm.nlu.context import ParserContext
from edge_arm.nlu.labels import ERASURE_INTENTS, STATEMENT_INTENTS
from edge_arm.records import ALL_STATUSES, Change, Memory
from edge_arm.redaction import masked
from edge_arm.targets.description_search import TargetRequest
from edge_arm.text.annotated_text import AnnotatedText
from edge_arm.text.annotations import Clause, ParsedMessage
from edge_arm.text.tokens import extract_terms

_PURGE_ALL_REFUSAL = "Nothing is erased. To erase all that I hold, run `edge-arm forget --all`, which asks first."
_UNSAVED_STATEMENT_NOTICE = " A request to forget is never saved, so tell me what is new in a message of its own."
_MIN_INSTRUCTION_MATCH_LOGIT = -3


def preview_purge(turn: Turn) -> HandlerResult:
    """Return a purge preview for confirmation. Nothing is purged until the front end confirms."""
    parsed_message, bank = turn.parsed_message, turn.bank
    description, preceding_text = extract_purge_description(parsed_message), extract_preceding_statement(parsed_message)
    if not description:
        reach = bank.preview("purge", preceding_text or turn.dialogue_state.recent_reach)
    elif turn.clause.intent == "forget_about" and (
        person_names := parsed_message.get_entity_texts(turn.clause, "who")
    ) == [description]:
        reach = bank.preview("purge", bank.select(person=person_names[0]))
    else:
        description = f"everything about {description}" if turn.clause.intent == "forget_about" else description
        request = TargetRequest.from_clause(description, parsed_message, turn.clause)
        reach = bank.preview("purge", turn.services.target_resolver.resolve_request(request, ALL_STATUSES))
    text = "Confirm, and I will erase it for good." if reach else "I found nothing like that, so nothing is erased."
    has_trailing_statement = any(
        clause.intent in STATEMENT_INTENTS and clause.start > turn.clause.start for clause in parsed_message.clauses
    )
    return HandlerResult(text + _UNSAVED_STATEMENT_NOTICE if has_trailing_statement else text, reach=reach or None)


def extract_purge_description(parsed_message: ParsedMessage) -> str:
    """Return the description of the purge target, or an empty string if the request is only a back-reference."""
    annotated_text = AnnotatedText(parsed_message.text, parsed_message.clauses)
    for clause in _find_purge_clauses(parsed_message):
        entities = [entity for entity in clause.entities if entity.kind != "ref"]
        if entities:
            reference_starts = [
                reference.start
                for reference in clause.entities
                if reference.referent and reference.end + 1 == entities[0].start
            ]
            span = min([entities[0].start, *reference_starts]), entities[-1].end
            statement = annotated_text.split_statements(split_coordinated=False)[parsed_message.clauses.index(clause)]
            return annotated_text.resolve_references(
                [statement._replace(clause=clause._replace(topic=""), spans=(span,))]
            )
        if clause.intent == "forget_about" and (
            referents := [reference.referent for reference in clause.entities if reference.referent]
        ):
            return referents[0]
        if not clause.entities and len(extract_terms(annotated_text.get_span_text(clause))) > 2:
            return annotated_text.get_span_text(clause).partition(" ")[2].rstrip(".!?")
    return ""


def extract_preceding_statement(parsed_message: ParsedMessage) -> str:
    first_purge_clause = _find_purge_clauses(parsed_message)[0]
    has_statement = any(
        clause.intent in STATEMENT_INTENTS
        for clause in parsed_message.clauses
        if clause.start < first_purge_clause.start
    )
    return parsed_message.text[: first_purge_clause.start].strip() if has_statement else ""


def refuse_purge_all(_turn: Turn) -> HandlerResult:
    return HandlerResult(_PURGE_ALL_REFUSAL)


def greet_speaker(turn: Turn) -> HandlerResult:
    speaker = turn.dialogue_state.speaker
    if speaker:
        return HandlerResult(
            f"Hello, {speaker}. What you say in this conversation is kept as yours, not as the owner's."
        )
    return HandlerResult("Welcome back. What you say is kept as yours.")


def release_instruction(turn: Turn) -> HandlerResult:
    instructions = list(turn.bank.browse(standing=True, status="active"))
    request, cross_encoder = turn.clause_text, turn.services.cross_encoder
    scores = {memory.id: cross_encoder.score_description(request, memory.text) for memory in instructions}
    best_match = max(instructions, key=lambda memory: scores[memory.id], default=None)
    is_unambiguous = len(instructions) == 1 and len(extract_terms(request)) <= 3
    if (
        not best_match
        or turn.dialogue_state.private
        or (scores[best_match.id] < _MIN_INSTRUCTION_MATCH_LOGIT and not is_unambiguous)
    ):
        return (
            statements.acknowledge_statement(turn)
            if turn.save_result.change.added
            else HandlerResult("I follow no such standing instruction.")
        )
    turn.dialogue_state.last_change = turn.bank.release(best_match.id)
    return HandlerResult(f"I no longer follow “{best_match.text}”.", quoted_ids=(best_match.id,))


def undo_last_change(turn: Turn) -> HandlerResult:
    change = turn.dialogue_state.last_change
    undo_result = turn.bank.undo(change)
    turn.dialogue_state.parser_context = (
        ParserContext()
    )  # Prevent later pronouns from resolving to the undone statement.
    if undo_result.restored:
        text = f"Undone. {_quote_memories(undo_result.restored)} is current again"
        if change.added:
            text += f", and {_quote_memories(change.added)} no longer replaces it. Say undo again to take that back too"
        return HandlerResult(
            f"{text}.", quoted_ids=tuple(memory.id for memory in (*undo_result.restored, *change.added))
        )
    turn.dialogue_state.last_change = Change()
    if not undo_result.retired:
        return HandlerResult("There is nothing to undo.")
    text = f"Undone. I took back {_quote_memories(undo_result.retired)}, so it is out of recall."
    return HandlerResult(text, quoted_ids=tuple(memory.id for memory in undo_result.retired))


def _quote_memories(memories: Iterable[Memory]) -> str:
    return " and ".join(f"“{masked(memory)}”" for memory in memories)


def handle_confirmation(turn: Turn) -> HandlerResult:
    last_result = turn.dialogue_state.last_result
    if last_result and last_result.on_confirmation:
        return last_result.on_confirmation(turn.intent == "yes")
    return HandlerResult("All right.", "model")


def _find_purge_clauses(parsed_message: ParsedMessage) -> list[Clause]:
    return [
        clause for clause in parsed_message.clauses if parsed_message.sum_probabilities(clause, ERASURE_INTENTS) > 0.5
    ]
