"""Output labels of the parser and the cross-encoder, in head order. See training/README.md."""

from collections.abc import Iterable
from typing import get_args

from edge_arm.text.annotations import Clause, Intent, ParsedMessage, SpanKind

INTENTS: tuple[Intent, ...] = get_args(Intent)
SPAN_KINDS: tuple[SpanKind, ...] = get_args(SpanKind)
"""A word's tag is 0 outside any span, 2n + 1 at the start of a span of kind n, and 2n + 2 inside that span."""
REFERENT_KINDS: tuple[SpanKind, ...] = ("who", "item", "list")
REFERRING_KINDS: tuple[SpanKind, ...] = (*REFERENT_KINDS, "ref")
POSSESSIVES = ("his", "her", "their", "its")
LINK_TYPES = ("ref", "name", "topic")
"""Reference types: a pronoun, an alias of a person or thing, and the implicit topic of a clause."""
RECENCY_RANK_COUNT = 8
"""Number of recency ranks for which the parser learns a referent bias.

It also learns a distance bias: same clause, same message, previous turn or an earlier turn.
"""
MAX_CONTEXT_TURNS, MAX_CONTEXT_WORDS = 3, 48
TURN_SEPARATOR = "|"

PAIR_TASKS = ("change", "question", "about", "advice", "against", "limit", "claim")
"""The prefix word that selects each task of the cross-encoder."""
SUPERSESSION_TASK, ANSWER_TASK, DESCRIPTION_TASK, RELEVANCE_TASK, VIOLATION_TASK, CONSTRAINT_TASK, CLAIM_TASK = (
    PAIR_TASKS
)

ADDITION_INTENTS: tuple[Intent, ...] = ("list_add", "task_add")
REMOVAL_INTENTS: tuple[Intent, ...] = ("list_done", "list_remove", "list_clear")
EVENT_INTENTS: tuple[Intent, ...] = ("event", "event_move", "event_cancel")
AMOUNT_INTENTS: tuple[Intent, ...] = ("amount", "refund", "budget", "credit", "debit")
ORGANIZER_INTENTS: tuple[Intent, ...] = (*ADDITION_INTENTS, *REMOVAL_INTENTS, *EVENT_INTENTS, *AMOUNT_INTENTS, "remind")
STATEMENT_INTENTS: tuple[Intent, ...] = ("fact", "episode", "correct", "instruct", "quote", *ORGANIZER_INTENTS)
AGGREGATE_INTENTS: tuple[Intent, ...] = (
    "ask_total", "ask_count", "ask_average", "ask_highest", "ask_lowest", "ask_latest", "ask_change",
    "ask_budget", "ask_owed",
)  # fmt: skip
QUESTION_INTENTS: tuple[Intent, ...] = (
    "ask", "ask_all", "ask_past", "ask_about", "ask_overview", "ask_source", "ask_reply",
    "ask_list", "ask_tasks", "ask_agenda", "ask_next", "ask_reminders",
    "ask_last", "ask_since", "ask_done", "ask_age", "ask_period", "ask_compare", *AGGREGATE_INTENTS,
)  # fmt: skip
"""Intents that only the user's stored memories can answer."""
REQUEST_INTENTS: tuple[Intent, ...] = ("general", "advice", "draft", "ask_date", "calculate")
SMALL_TALK_INTENTS: tuple[Intent, ...] = ("chat", "greet", "farewell")
ERASURE_INTENTS: tuple[Intent, ...] = ("forget", "forget_about", "forget_all")
_MIN_ORGANIZER_PROBABILITY = 0.2


def promote_organizer_intent(parsed_message: ParsedMessage, clause: Clause) -> Clause:
    """Return `clause` with an amount or event intent if that is probable enough.

    Expenses and appointments are often misclassified as plain statements, so their threshold is lower.
    """
    for intents, kind in ((AMOUNT_INTENTS, "amount"), (EVENT_INTENTS, "time")):
        has_span = any(entity.kind == kind for entity in clause.entities)
        if (
            clause.intent in ("fact", "episode")
            and has_span
            and parsed_message.sum_probabilities(clause, intents) > _MIN_ORGANIZER_PROBABILITY
        ):
            return clause._replace(intent=max(intents, key=parsed_message.intent_probabilities[clause].__getitem__))
    return clause


def is_organizer_candidate(clauses: Iterable[Clause]) -> bool:
    """Return whether the organizer should process a memory with `clauses`."""
    return any(
        clause.intent in (*ORGANIZER_INTENTS, "correct")
        or (clause.intent == "fact" and any(entity.kind == "time" for entity in clause.entities))
        for clause in clauses
    )
