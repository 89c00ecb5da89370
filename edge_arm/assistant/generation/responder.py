"""ChatResponder: manages the chat model and prompt of one assistant, and streams grounding-checked replies."""

import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice

from edge_arm import models
from edge_arm.assistant import templates
from edge_arm.assistant.events import Event, Notice, Text, Waiting
from edge_arm.assistant.generation import capability_check, generator, grounding
from edge_arm.assistant.generation.session import ChatSession
from edge_arm.assistant.state import REPLAYED_MESSAGE_COUNT, DialogueState, GenerationContext
from edge_arm.bank import MemoryBank
from edge_arm.capture.utterance import MAX_MESSAGE_CHARS
from edge_arm.errors import ModelError
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.records import Memory
from edge_arm.text.sentences import split_sentences
from edge_arm.text.tokens import extract_terms


@dataclass
class Generation:
    """The chat model's output for one turn. The defaults represent a turn that did not use the model."""

    text: str = ""
    tokens_read: int = 0
    perplexity: float | None = None
    unsupported_values: tuple[str, ...] = ()
    error: str | None = None
    essential_ids: list[int] = field(default_factory=list)
    """Ids of the essentials that `text` uses, so that purging an essential also purges this reply."""


class ChatResponder:
    def __init__(self, bank: MemoryBank, model_name: str | None, progress: models.Progress) -> None:
        """Pass None as `model_name` to use the configured model. The model is loaded lazily."""
        self._bank, self._searcher = bank, bank.services.searcher
        self._model_name, self._progress = model_name, progress
        self._session: ChatSession | None = None
        self._load_error: ModelError | None = None
        self._is_downloading = False
        self._lock = threading.RLock()
        self.stop_event, self._interrupt_event = threading.Event(), threading.Event()
        self._cross_encoder = CrossEncoder(progress, "checker")
        self.reset_prompt()

    @property
    def is_downloading(self) -> bool:
        return self._is_downloading and not self._session

    def stop_generation(self) -> None:
        self.stop_event.set()
        self._interrupt_event.set()

    def reset_prompt(self) -> None:
        """Invalidate the prompt, so that it is rebuilt from the store on next use."""
        self._is_history_loaded = False
        self._essential_ids: dict[str, int] = {}
        self._essentials_version: tuple[str | None, int] | None = None

    def unload_model(self) -> None:
        with self._preempt_preparation():
            if self._session:
                self._session.model.close()
            self._session, self._load_error, self._is_history_loaded = None, None, False

    @contextmanager
    def prepare_session(self, state: DialogueState) -> Iterator[tuple[ChatSession | None, threading.Event]]:
        """Load the model and prefill the prompt prefix. Yield the session and its interrupt event."""
        with self._lock:
            self._interrupt_event.clear()
            if session := self._get_current_session(state):
                self._cross_encoder.is_ready()
                session.prefill_prefix(self._interrupt_event)
                capability_check.get_score(session, self._interrupt_event)
            yield session, self._interrupt_event

    def revalidate_essentials_cache(self, speaker: str | None, previous_revision: int) -> None:
        """Mark the cached essentials as valid for the revision after `previous_revision`.

        Call this after a save that changed no memory, because recomputing the essentials is slow.
        """
        current_revision = self._searcher.get_revision()
        if self._essentials_version == (speaker, previous_revision) and current_revision == previous_revision + 1:
            self._essentials_version = speaker, current_revision

    def verify_supersession(self, state: DialogueState, old_text: str, new_text: str) -> bool:
        """Return whether the chat model confirms that `new_text` supersedes `old_text`.

        This is the only model decision that affects the store, so the model must first pass the capability check.
        """
        if self._is_downloading:
            return False
        with suppress(ModelError), self._preempt_preparation():
            session = self._get_current_session(state)
            if session and capability_check.get_score(session, self.stop_event) >= capability_check.MIN_PASSING_SCORE:
                return capability_check.predict_supersession(session, old_text, new_text, self.stop_event)
        return False

    def generate_reply(
        self, state: DialogueState, message: str, context: GenerationContext, memories: Sequence[Memory]
    ) -> Generator[Event, None, Generation]:
        generation = Generation()
        if not self._session and not self._load_error:
            yield Waiting("loading")
        try:
            with self._preempt_preparation():
                if session := self._get_current_session(state):
                    yield from self._stream_reply(session, generation, state, message, context, memories)
        except ModelError as error:
            generation.error = str(error)
            yield Notice(generation.error)
        reply_terms = set(extract_terms(generation.text))
        essentials = self._essential_ids.items()
        generation.essential_ids = [id_ for text, id_ in essentials if grounding.uses_memory(reply_terms, text, "")]
        return generation

    def record_templated_turn(self, message: str, memories: Sequence[Memory]) -> None:
        """Add a turn with a templated reply to the prompt context, because the next turn may refer to it."""
        if self._session:
            generator.add_pending_context(self._session, message, memories)

    def _stream_reply(
        self,
        session: ChatSession,
        generation: Generation,
        state: DialogueState,
        message: str,
        context: GenerationContext,
        memories: Sequence[Memory],
    ) -> Iterator[Event]:
        sources = self._list_grounding_sources(state, message, memories)
        grounding_checker = grounding.GroundingChecker(
            self._cross_encoder, message, sources, context.constraint_texts, is_draft=bool(context.facts)
        )
        stream, tokens_read_before = (
            generator.ResponseStream(session, grounding_checker, self.stop_event),
            session.model.tokens_read,
        )
        for event in stream.iter_events(message, context):
            generation.text += event.text if isinstance(event, Text) else ""
            yield event
        generation.tokens_read = session.model.tokens_read - tokens_read_before
        generation.perplexity = session.perplexity if generation.text else None
        generation.unsupported_values = tuple(stream.unsupported_values)

    def _list_grounding_sources(self, state: DialogueState, message: str, memories: Sequence[Memory]) -> list[str]:
        """Return the speaker's active statements that may be in the prompt. Questions are not evidence."""
        recent_memories = islice(
            self._bank.browse(conversation=state.conversation, status="active"), REPLAYED_MESSAGE_COUNT
        )
        statements = [
            memory.text for memory in recent_memories if memory.role == "user" and memory.speaker == state.speaker
        ]
        unsaved_texts = (
            message[:MAX_MESSAGE_CHARS],
            *(parsed_message.text for parsed_message in state.unsaved_messages),
        )
        statements += [
            sentence for text in unsaved_texts for sentence in split_sentences(text) if not sentence.endswith("?")
        ]
        quotes = [
            f"{memory.text} {templates.format_author(memory)} {templates.format_date(memory)}" for memory in memories
        ]
        quotes += [f"{memory.text}{templates.format_references(memory.refers)}" for memory in memories if memory.refers]
        today = f"{self._bank.now():%A %-d %B %Y}"
        return [*statements, *self._searcher.get_instructions(), *self._essential_ids, *quotes, today]

    @contextmanager
    def _preempt_preparation(self) -> Iterator[None]:
        """Acquire the model lock, interrupting a `prepare_session` call that holds the lock."""
        self._interrupt_event.set()
        while not self._lock.acquire(timeout=0.05):
            self._interrupt_event.set()
        try:
            yield
        finally:
            self._lock.release()

    def _get_current_session(self, state: DialogueState) -> ChatSession | None:
        """Return the session with purged and retired text removed from its prompt.

        Return None if the user disabled the chat model.
        """
        if not (session := self._load_session()):
            return None
        if self._essentials_version != (version := (state.speaker, self._searcher.get_revision())):
            self._essential_ids = {text: memory.id for memory, text in self._bank.essentials(state.speaker)}
            self._essentials_version = version
        instructions = self._searcher.get_instructions()
        session.prompt.set_system_prompt(self._bank.now().date(), instructions, list(self._essential_ids))
        if not self._is_history_loaded:
            self._is_history_loaded = True
            session.model.clear_cache()
            session.prompt.load_history(self._bank.transcript(state.conversation, REPLAYED_MESSAGE_COUNT))
        session.prompt.drop_retired_exchanges(self._searcher.get_retired_ids())
        return session

    def _load_session(self) -> ChatSession | None:
        if self._load_error:
            raise self._load_error
        if not self._session:
            try:
                name = self._model_name or models.select_chat_model(self._report_download)
                self._session = None if name == models.NO_MODEL else ChatSession(name)
            except ModelError as error:
                self._load_error = error
                raise
            finally:
                self._is_downloading = False
        return self._session

    def _report_download(self, operation: str, completed: int, total: int) -> None:
        self._is_downloading = self._is_downloading or total > 0
        self._progress(operation, completed, total)
