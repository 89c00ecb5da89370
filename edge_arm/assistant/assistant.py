"""Assistant: the turn loop. It parses a message, saves it, routes it to a handler and streams the response."""

import uuid
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Self

from edge_arm.assistant import routing, speakers, templates
from edge_arm.assistant.events import Answer, Event, Forgetting, Notice, Recalled, Saved, Text, Waiting
from edge_arm.assistant.feedback_tracker import FeedbackTracker
from edge_arm.assistant.generation import generator
from edge_arm.assistant.generation.responder import ChatResponder, Generation
from edge_arm.assistant.handlers import commands, statements
from edge_arm.assistant.state import DialogueState, HandlerResult, Turn
from edge_arm.bank import MemoryBank
from edge_arm.capture.service import SaveResult
from edge_arm.capture.utterance import MAX_MESSAGE_CHARS, create_utterance
from edge_arm.errors import WRITE_REJECTION_ERRORS
from edge_arm.nlu.context import ParserContext
from edge_arm.nlu.labels import ERASURE_INTENTS, QUESTION_INTENTS, STATEMENT_INTENTS
from edge_arm.progress import Progress, ignore_progress
from edge_arm.records import Change, Lesson
from edge_arm.text.annotations import ParsedMessage
from edge_arm.text.sentences import split_sentences
from edge_arm.validation import MAX_LABEL_CHARS, validate_text

_DOWNLOADING_REPLY = "The chat model is still downloading. Until then I can save, find and organize."
_PRIVATE_DROPPED_REPLY = "I no longer hold anything that was said in this private conversation."


class Assistant:
    """A chat assistant for one conversation at a time.

    `turn` and `prepare` may run on different threads, and `stop` may be called from any thread.
    """

    def __init__(self, bank: MemoryBank, *, model: str | None = None, progress: Progress = ignore_progress) -> None:
        """`model` is a catalogue name, a GGUF file path or "none". It defaults to the configured model."""
        self._bank, self._services = bank, bank.services
        # Required by every turn, so fail early if the download fails.
        self._services.embedding.load_embedder()
        self._responder = ChatResponder(bank, model, progress)
        self._feedback_tracker = FeedbackTracker(self._services.feedback_learner, self._services.searcher)
        self._services.store.add_erasure_callback(self._mark_state_erased)
        self.begin()

    def begin(self, conversation: str | None = None, *, private: bool = False) -> None:
        """Start a new conversation, or resume `conversation`.

        If `private` is True, memories can be recalled, but nothing is stored or reinforced.
        """
        self._state = DialogueState(conversation or uuid.uuid4().hex[:12], private)
        self._reload_state(restore_speaker=True)

    @property
    def conversation(self) -> str:
        return self._state.conversation

    @property
    def private(self) -> bool:
        return self._state.private

    @property
    def speaker(self) -> str | None:
        """The name of the guest who is typing in this conversation, or None for the owner."""
        return self._state.speaker

    @speaker.setter
    def speaker(self, name: str | None) -> None:
        """The name of the guest speaker in this conversation, or None for the owner."""
        self._state.speaker = validate_text(name, "name", MAX_LABEL_CHARS) if name else None
        self._state.parser_context = ParserContext()

    def turn(self, message: str) -> Iterator[Event]:
        """Process `message` and yield the turn's events. The last event is an `Answer`."""
        message = validate_text(message)
        self._responder.stop_event.clear()
        turn = self._parse_message(message)
        # A purge request contains its target, so it is never saved.
        if turn.intent in ERASURE_INTENTS and not turn.is_document:
            yield from self._request_erasure(turn)
            return
        if (speaker := speakers.detect_speaker(turn)) != self.speaker:
            self.speaker = speaker
        save_error = yield from self._save_turn(turn, message)
        yield Waiting("recalling")
        result = self._route_turn(turn, has_save_failed=bool(save_error))
        if (refusal := statements.explain_private_refusal(turn)) not in result.text:
            result.preface = f"{refusal}\n\n"
            yield Text(result.preface)
        if load_error := self._services.cross_encoder.load_error:
            yield Notice(load_error)
        result.quoted_ids += tuple(sorted(turn.quoted_ids - {hit.memory.id for hit in result.hits}))
        turn.record_result(result)
        yield Recalled(tuple(result.hits))
        yield from self._stream_response(turn, result, message, save_error)

    def stop(self) -> None:
        """Request cancellation of the current turn. Text that was already generated is kept."""
        self._responder.stop_generation()

    def prepare(self) -> None:
        """Load the model, trim the history and prefill the prompt, to reduce the latency of the next turn.

        A call to `turn` interrupts this method. It also clears the model's cache after a purge by any process.
        """
        if self._is_state_erased():
            self._reload_state()
        with (
            self._responder.prepare_session(self._state) as (session, interrupt_event),
            suppress(*WRITE_REJECTION_ERRORS),
        ):
            if session:
                self._feedback_tracker.expand_queries(session, interrupt_event)

    def rate(self, answer: Answer, helpful: bool) -> list[Lesson]:
        """Record the user's rating of the memories behind a recent `answer`."""
        return self._feedback_tracker.rate_answer(answer, helpful)

    def unload(self) -> None:
        """Unload the chat model. The next turn loads the model that is configured at that time."""
        self._responder.unload_model()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.unload()

    def _parse_message(self, message: str) -> Turn:
        """Parse `message` into a `Turn`. For a pasted document, only the last sentence is parsed."""
        if self._is_state_erased():
            self._reload_state()
        is_document = len(message) > MAX_MESSAGE_CHARS
        parsed_message = self._state.parser_context.parse_message(
            split_sentences(message)[-1] if is_document else message, ""
        )
        clause = routing.select_primary_clause(parsed_message)
        return Turn(
            self._bank,
            self._services,
            self._state,
            parsed_message,
            clause,
            routing.select_intent(parsed_message, clause),
            is_document,
        )

    def _save_turn(self, turn: Turn, message: str) -> Generator[Event, None, str | None]:
        """Save `message`, and return the error message if the store rejected the write."""
        if self.private:
            self._state.record_unsaved(turn.parsed_message)
            return None
        yield Waiting("saving")
        error = None
        try:
            turn.save_result = self._save_message(message, None if turn.is_document else turn.parsed_message)
        except WRITE_REJECTION_ERRORS as refusal:
            yield Notice(error := str(refusal))
        yield statements.build_saved_event(turn)
        return error

    def _save_message(self, message: str, parsed_message: ParsedMessage | None) -> SaveResult:
        utterance = create_utterance(message, self._bank.now(), speaker=self.speaker, conversation=self.conversation)
        previous_revision = self._services.store.revision
        result = self._services.save_message(
            replace(utterance, require_instruction=True, parsed_message=parsed_message)
        )
        if result.change == Change():
            self._responder.revalidate_essentials_cache(self.speaker, previous_revision)
        verify_supersession = self._responder.verify_supersession
        if confirmed_supersessions := [
            supersession
            for supersession in result.uncertain_supersessions
            if verify_supersession(self._state, supersession.superseded_text, supersession.new_row.text)
        ]:
            result = self._services.capture_service.confirm_supersessions(result, confirmed_supersessions)
        if result.change.added:
            self._state.last_change = result.change
        return result

    def _request_erasure(self, turn: Turn) -> Iterator[Event]:
        preceding_text = commands.extract_preceding_statement(turn.parsed_message)
        if preceding_text and commands.extract_purge_description(turn.parsed_message) and not self.private:
            try:
                yield Saved(self._save_message(preceding_text, None).change)
            # Continue, because the purge may free the required space.
            except WRITE_REJECTION_ERRORS as refusal:
                yield Notice(str(refusal))
        result = routing.HANDLERS[turn.intent](turn)
        # Reset the context, so that a later "it" cannot store the purge target and a "yes" cannot confirm an earlier
        # question.
        self._state.parser_context, self._state.last_result = ParserContext(), None
        if self._state.unsaved_by_speaker:
            self._reload_state()
            has_purge_reply = result.reach or turn.intent == "forget_all"
            result.text = f"{_PRIVATE_DROPPED_REPLY} {result.text}" if has_purge_reply else _PRIVATE_DROPPED_REPLY
        if result.reach:
            yield Forgetting(result.reach)
        yield Text(result.text)
        yield Answer(result.text)

    def _route_turn(self, turn: Turn, *, has_save_failed: bool) -> HandlerResult:
        if has_save_failed and (turn.intent in STATEMENT_INTENTS or turn.is_document):
            return HandlerResult("I could not save that.")
        if turn.is_document and (passage_count := len(turn.save_result.rows)):
            return HandlerResult(f"I kept that as a document of {passage_count} passages. Ask me about it.")
        previous_result = turn.dialogue_state.last_result
        if (
            previous_result
            and previous_result.on_clarification
            and (result := previous_result.on_clarification(turn.parsed_message.text))
        ):
            return result
        if turn.save_result.refusal:
            return HandlerResult(turn.save_result.refusal)
        if turn.intent in (*QUESTION_INTENTS, "draft"):
            turn.sync_stale_sources()
        return routing.HANDLERS["general" if turn.is_document else turn.intent](turn)

    def _stream_response(
        self, turn: Turn, result: HandlerResult, message: str, save_error: str | None
    ) -> Iterator[Event]:
        generation, memories = Generation(), [hit.memory for hit in result.hits]
        # The download can take an hour and would block other turns.
        if result.generation_context and self._responder.is_downloading:
            result = replace(
                result, text=_DOWNLOADING_REPLY if result.basis == "model" else result.text, generation_context=None
            )
        if result.generation_context:
            generation = yield from self._responder.generate_reply(
                turn.dialogue_state, message, result.generation_context, memories
            )
        elif turn.intent in STATEMENT_INTENTS or result.basis in ("memory", "computed"):
            self._responder.record_templated_turn(message, memories)
        if generation.unsupported_values and not generation.text:  # Every generated sentence was rejected.
            is_advice = bool(result.generation_context and result.generation_context.constraint_texts)
            result = (
                replace(result, text=generator.NO_SAFE_SUGGESTION_REPLY)
                if is_advice
                else HandlerResult(templates.NO_ANSWER_REPLY, "not_told")
            )
        text, is_stopped = generation.text, self._responder.stop_event.is_set()
        if not text and not is_stopped:
            yield Text(text := result.text)
        answer = Answer(
            reply=(result.preface + text).strip(),
            memories=tuple(result.hits),
            unsupported=generation.unsupported_values,
            tokens_read=generation.tokens_read,
            stopped=self._responder.stop_event.is_set(),
            error=generation.error or save_error,
            basis=result.basis,
            value=result.value,
            layout=result.layout,
        )
        # Do not save the reply after a purge during the turn, because it may contain purged text.
        if not self.private and answer.reply and not self._is_state_erased() and turn.dialogue_state is self._state:
            with suppress(*WRITE_REJECTION_ERRORS):
                self._save_reply(result, message, answer, generation)
        yield answer

    def _save_reply(self, result: HandlerResult, message: str, answer: Answer, generation: Generation) -> None:
        perplexity = None if answer.unsupported or answer.stopped else generation.perplexity
        utterance = create_utterance(answer.reply, self._bank.now(), role="assistant", conversation=self.conversation)
        utterance.source_memory_ids = (
            *(hit.memory.id for hit in result.hits),
            *result.quoted_ids,
            *generation.essential_ids,
        )
        utterance.is_memorable = (
            bool(perplexity) and not utterance.source_memory_ids and not templates.is_templated(answer.reply)
        )
        self._services.save_message(utterance)
        self._feedback_tracker.record_answer(answer, result, message, perplexity, self.conversation)

    def _mark_state_erased(self) -> None:
        """Flag the state for reloading between turns, because this callback can run on any thread."""
        self._has_pending_erasure = True

    def _is_state_erased(self) -> bool:
        self._services.index_manager.drop_erased_text()  # This also detects a purge by another process.
        return self._has_pending_erasure

    def _reload_state(self, *, restore_speaker: bool = False) -> None:
        """Discard the in-memory conversation state and rebuild it from the transcript."""
        self._has_pending_erasure = False
        self._responder.reset_prompt()
        self._feedback_tracker.clear()
        self._state = self._state.rebuild_from_transcript(self._bank, restore_speaker=restore_speaker)
