"""The parser's output types: clauses, each with an intent and entity spans."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from edge_arm.records import EntryKind

Intent = Literal[
    "fact", "episode", "chat", "fiction", "paste", "keep", "correct", "instruct", "uninstruct", "speaker",
    "forget", "forget_about", "forget_all", "undo", "yes", "no",
    "ask", "ask_all", "ask_past", "ask_about", "ask_overview", "ask_source", "ask_reply", "general", "advice", "draft",
    "list_add", "task_add", "list_done", "list_remove", "list_clear", "ask_list", "ask_tasks",
    "event", "event_move", "event_cancel", "ask_agenda", "ask_next", "remind", "ask_reminders",
    "amount", "refund", "budget", "credit", "debit",
    "ask_total", "ask_count", "ask_average", "ask_highest", "ask_lowest", "ask_latest", "ask_change",
    "ask_budget", "ask_owed", "ask_last", "ask_since", "ask_done", "ask_age", "ask_date", "calculate",
    "help", "greet", "quote", "ask_period", "ask_compare", "farewell",
]  # fmt: skip
SpanKind = Literal["who", "ref", "item", "list", "time", "amount", "secret", "value"]


class EntitySpan(NamedTuple):
    """The character span of a tagged entity."""

    kind: SpanKind
    start: int
    end: int
    referent: str = ""
    """The referent of a pronoun, or an earlier alias of the same person or thing."""


class EntrySpan(NamedTuple):
    """The span of a clause that defines an organizer entry: an item, an event or a reminder."""

    number: int
    """Stable when the text is shortened. Updates identify the entry by this number and the memory's fingerprint."""
    kind: EntryKind
    start: int
    end: int
    list_name: str = ""
    last_day: int = 0
    """Date ordinal of the last day of a non-recurring event."""
    is_timed: bool = True
    """False for a task without a time expression, which avoids parsing its text again at each startup."""


class Clause(NamedTuple):
    intent: Intent
    start: int
    end: int
    entities: tuple[EntitySpan, ...] = ()
    topic: str = ""
    """The implicit subject of the clause, carried over from earlier text."""
    entry_spans: tuple[EntrySpan, ...] = ()


@dataclass(frozen=True)
class ParsedMessage:
    """The parser's output for one message."""

    text: str
    clauses: tuple[Clause, ...]
    intent_probabilities: Mapping[Clause, Mapping[Intent, float]]
    fact_probabilities: Mapping[Clause, float]
    """For each clause, the probability that it should be stored as a fact."""

    def sum_probabilities(self, clause: Clause, intents: Iterable[Intent]) -> float:
        return sum(self.intent_probabilities[clause][intent] for intent in intents)

    def get_entity_texts(self, clause: Clause, *kinds: SpanKind) -> list[str]:
        return [self.text[entity.start : entity.end] for entity in clause.entities if entity.kind in kinds]
