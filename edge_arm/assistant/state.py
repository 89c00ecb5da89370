"""Input and result types of the intent handlers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from edge_arm.assistant.events import Layout
from edge_arm.bank import MemoryBank
from edge_arm.capture.service import SaveResult
from edge_arm.nlu.context import ParserContext
from edge_arm.nlu.labels import MAX_CONTEXT_TURNS, QUESTION_INTENTS, SMALL_TALK_INTENTS, STATEMENT_INTENTS
from edge_arm.records import AnswerBasis, Change, Hit, Memory, Reach
from edge_arm.retrieval.qa.question import Question
from edge_arm.retrieval.query import Query
from edge_arm.services import Services
from edge_arm.text.annotations import Clause, Intent, ParsedMessage

REPLAYED_MESSAGE_COUNT = 40


@dataclass(frozen=True)
class GenerationContext:
    """Input to the chat model in addition to the message."""

    constraints: tuple[Memory, ...] = ()
    background_memories: tuple[Memory, ...] = ()
    constraint_texts: tuple[str, ...] = ()
    """The constraints that each generated sentence is checked against."""
    facts: tuple[str, ...] = ()
    """Verbatim user statements to include in a draft."""


@dataclass
class HandlerResult:
    text: str
    """The reply text, used unless the chat model generates a reply."""
    basis: AnswerBasis = "saved"
    hits: list[Hit] = field(default_factory=list)
    value: str | None = None
    query: Query | None = None
    """The search query, if the message was a question about stored memories."""
    probability: float = 0
    """Probability that the first hit answers `query`."""
    quoted_ids: tuple[int, ...] = ()
    """Ids of the memories that `text` quotes, in addition to `hits`."""
    preface: str = ""
    """Text that was already streamed, and precedes the reply."""
    layout: Layout | None = None
    generation_context: GenerationContext | None = None
    """Set if the chat model should generate the reply."""
    reach: Reach | None = None
    """The purge preview that the user must confirm."""
    on_confirmation: Callable[[bool], HandlerResult] | None = None
    """Callback for a yes/no question. It receives True if the next message is a yes."""
    on_clarification: Callable[[str], HandlerResult | None] | None = None
    """Callback for a clarifying question. It receives the next message, and returns None if that is no answer."""


@dataclass
class DialogueState:
    """In-memory state of a conversation between turns. It is discarded after a purge."""

    conversation: str
    private: bool
    speaker: str | None = None
    """Name of the guest speaker, or None for the owner."""
    parser_context: ParserContext = field(default_factory=ParserContext)
    unsaved_by_speaker: dict[str | None, list[ParsedMessage]] = field(default_factory=dict)
    """Statements made in a private conversation, keyed by speaker."""
    last_result: HandlerResult | None = None
    last_change: Change = field(default_factory=Change)
    recent_reach: Reach = field(default_factory=Reach)
    """The target of a back-reference such as "delete that"."""

    @property
    def unsaved_messages(self) -> list[ParsedMessage]:
        return self.unsaved_by_speaker.get(self.speaker, [])

    def record_unsaved(self, parsed_message: ParsedMessage) -> None:
        if any(clause.intent in STATEMENT_INTENTS for clause in parsed_message.clauses):
            self.unsaved_by_speaker[self.speaker] = [*self.unsaved_messages[-REPLAYED_MESSAGE_COUNT:], parsed_message]

    def rebuild_from_transcript(self, bank: MemoryBank, *, restore_speaker: bool) -> DialogueState:
        """Return a new state for this conversation, built only from the stored transcript."""
        transcript = bank.transcript(self.conversation, REPLAYED_MESSAGE_COUNT)
        messages = [message for message in transcript if message.role == "user"]
        speaker = messages[-1].speaker if messages and restore_speaker else self.speaker
        state = DialogueState(self.conversation, self.private, speaker)
        for message in messages[-MAX_CONTEXT_TURNS:]:
            if message.speaker == speaker:
                state.parser_context.parse_message(message.text, "")
        return state


@dataclass
class Turn:
    bank: MemoryBank
    services: Services
    dialogue_state: DialogueState
    parsed_message: ParsedMessage
    clause: Clause
    """The primary clause, which determines the reply."""
    intent: Intent
    is_document: bool
    save_result: SaveResult = field(default_factory=lambda: SaveResult(Change()))
    quoted_ids: set[int] = field(default_factory=set)
    """The memories whose words the reply quotes as evidence."""

    @property
    def clause_text(self) -> str:
        """The text of the primary clause."""
        return self.parsed_message.text[self.clause.start : self.clause.end]

    @cached_property
    def question(self) -> Question:
        """The question built from the primary clause and the last other question clause."""
        other_clauses = [
            clause
            for clause in self.parsed_message.clauses
            if clause.intent in QUESTION_INTENTS and clause != self.clause
        ]
        return self.services.answerer.build_question(
            self.parsed_message, [self.clause, *other_clauses[-1:]], self.dialogue_state.speaker
        )

    def sync_stale_sources(self) -> None:
        """Re-import modified source files that may be relevant to the question, before the handler runs."""
        services = self.services
        if services.store.get_sources() and services.sync_stale_sources(self.question.query, include_structured=True):
            # The cached question has spelling corrections and aliases from the old text.
            del self.question

    def record_result(self, result: HandlerResult) -> None:
        """Store `result` in the dialogue state and update `recent_reach`.

        The target becomes the saved memories, else the first hit, else the saved message.
        """
        if self.intent not in ("ask_source", "yes", "no", "help", *SMALL_TALK_INTENTS) or self.save_result.rows:
            memories = self.save_result.change.added or tuple(
                hit.memory for hit in result.hits[:1] if result.basis == "memory"
            )
            has_only_message = self.save_result.message_id and not memories
            self.dialogue_state.recent_reach = (
                Reach(messages=(self.save_result.message_id,)) if has_only_message else Reach(memories)
            )
        self.dialogue_state.last_result = result
