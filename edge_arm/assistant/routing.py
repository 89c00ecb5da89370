"""The intent-to-handler table, and selection of the primary clause and intent of a message."""

from collections.abc import Callable

from edge_arm.assistant.handlers import (
    advice,
    commands,
    dates,
    organizer,
    questions,
    small_talk,
    statements,
    summaries,
    totals,
)
from edge_arm.assistant.state import HandlerResult, Turn
from edge_arm.nlu.labels import (
    ERASURE_INTENTS,
    QUESTION_INTENTS,
    REQUEST_INTENTS,
    SMALL_TALK_INTENTS,
    STATEMENT_INTENTS,
)
from edge_arm.text.annotations import Clause, Intent, ParsedMessage

HANDLERS: dict[Intent, Callable[[Turn], HandlerResult]] = {
    **dict.fromkeys((*STATEMENT_INTENTS, "keep"), statements.acknowledge_statement),
    **dict.fromkeys(QUESTION_INTENTS, questions.answer_question),
    **dict.fromkeys((*REQUEST_INTENTS, "chat", "fiction", "paste"), advice.delegate_to_model),
    "advice": advice.answer_advice,
    "draft": advice.prepare_draft,
    "ask_about": summaries.answer_topic,
    "ask_period": summaries.answer_period,
    "ask_compare": summaries.show_comparison_parts,
    "help": small_talk.show_help,
    "greet": small_talk.return_greeting,
    "farewell": small_talk.return_greeting,
    "ask_overview": summaries.show_overview,
    "ask_past": questions.answer_history,
    "ask_source": questions.show_source,
    "ask_reply": questions.show_earlier_reply,
    "ask_list": summaries.answer_list,
    "ask_tasks": organizer.show_list,
    "ask_agenda": dates.answer_agenda,
    "ask_next": organizer.show_next_event,
    "ask_reminders": organizer.show_reminders,
    "ask_total": totals.answer_total,
    "ask_count": totals.answer_count,
    "ask_average": totals.answer_average,
    **dict.fromkeys(("ask_highest", "ask_lowest", "ask_latest"), totals.answer_extreme),
    "ask_change": totals.answer_change,
    "ask_budget": totals.answer_budget,
    "ask_owed": totals.answer_balance,
    "ask_last": dates.answer_last_occurrence,
    "ask_since": dates.answer_duration,
    "ask_done": dates.answer_completion,
    "ask_age": dates.answer_age,
    "ask_date": dates.answer_date,
    "calculate": dates.answer_calculation,
    "forget": commands.preview_purge,
    "forget_about": commands.preview_purge,
    "forget_all": commands.refuse_purge_all,
    "speaker": commands.greet_speaker,
    "uninstruct": commands.release_instruction,
    "undo": commands.undo_last_change,
    "yes": commands.handle_confirmation,
    "no": commands.handle_confirmation,
}

_INTENT_GROUP_PRECEDENCE: tuple[tuple[Intent, ...], ...] = (
    ERASURE_INTENTS,
    ("uninstruct",),
    ("fiction", "paste"),
    QUESTION_INTENTS,
    REQUEST_INTENTS,
    STATEMENT_INTENTS,
    ("speaker",),
    ("undo",),
    ("yes", "no"),
    ("keep",),
    ("help",),
    SMALL_TALK_INTENTS,
)
"""Intent groups in priority order. A message with several intents is routed by the first matching group."""
_MIN_INTENT_PROBABILITY = 0.5
_MIN_QUESTION_TYPE_PROBABILITY = 0.33
"""Below this probability for its specific intent, a question is routed as the generic "ask" intent."""


def select_primary_clause(parsed_message: ParsedMessage) -> Clause:
    """Return the clause that determines the reply.

    If no clause has a confident intent, return the clause with the highest question probability.
    """
    for intents in _INTENT_GROUP_PRECEDENCE:
        for clause in reversed(parsed_message.clauses):
            is_statement = (
                parsed_message.fact_probabilities[clause] > _MIN_INTENT_PROBABILITY
                and intents in (QUESTION_INTENTS, REQUEST_INTENTS)
                and clause.intent not in intents
            )
            if parsed_message.sum_probabilities(clause, intents) > _MIN_INTENT_PROBABILITY and not is_statement:
                return clause
    return max(parsed_message.clauses, key=lambda clause: parsed_message.sum_probabilities(clause, QUESTION_INTENTS))


def select_intent(parsed_message: ParsedMessage, clause: Clause) -> Intent:
    """Return the intent by which `clause` is routed.

    A low-confidence command is never executed: it falls back to "fact" (save) or "ask" (search).
    """
    intents = max(_INTENT_GROUP_PRECEDENCE, key=lambda intents: parsed_message.sum_probabilities(clause, intents))
    if parsed_message.sum_probabilities(clause, intents) > _MIN_INTENT_PROBABILITY or intents in (
        STATEMENT_INTENTS,
        REQUEST_INTENTS,
        SMALL_TALK_INTENTS,
    ):
        intent = max(intents, key=parsed_message.intent_probabilities[clause].__getitem__)
        return (
            "ask"
            if intents == QUESTION_INTENTS
            and parsed_message.intent_probabilities[clause][intent] < _MIN_QUESTION_TYPE_PROBABILITY
            else intent
        )
    return "fact" if parsed_message.fact_probabilities[clause] > _MIN_INTENT_PROBABILITY else "ask"
