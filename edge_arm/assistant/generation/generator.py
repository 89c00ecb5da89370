"""Generate the chat model's reply, validating each sentence before it is emitted."""

from collections.abc import Iterator, Sequence
from itertools import islice
from threading import Event

from edge_arm.assistant import templates
from edge_arm.assistant.events import Notice, Text, Waiting
from edge_arm.assistant.generation.grounding import GroundingChecker
from edge_arm.assistant.generation.session import ChatSession
from edge_arm.assistant.state import GenerationContext
from edge_arm.records import Memory
from edge_arm.text.sentences import find_sentence_spans
from edge_arm_models.chat.template import THINKING_TAGS

NO_SAFE_SUGGESTION_REPLY = "I have nothing safe to suggest."
_NO_MORE_SUGGESTIONS_REPLY = "I have nothing more that is safe to suggest."
_MAX_REPLY_TOKENS = 2048
_TEMPERATURE, _RETRY_TEMPERATURE = 0.4, 1.0
_MAX_REJECTED_SENTENCES = 4
_DRAFT_OPENING_PREFIX, _DRAFT_CLOSING_PREFIX = "I am writing to share", "Please let me know"
"""Forced sentence prefixes. Without them, a small model continues the fact list with fabricated facts."""
_MAX_CONTEXT_MESSAGE_CHARS = 160
"""Maximum length of a message that is added to the pending prompt context."""


class ResponseStream:
    """The stream of one reply. Rejected sentences are removed from the prompt, so later text cannot use them."""

    def __init__(self, chat_session: ChatSession, grounding_checker: GroundingChecker, stop_event: Event) -> None:
        self._chat_session, self._grounding_checker, self._stop_event = chat_session, grounding_checker, stop_event
        self.unsupported_values: list[str] = []
        self._accepted_text, self._list_header, self._is_unsafe = "", "", False

    def iter_events(self, message: str, context: GenerationContext) -> Iterator[Waiting | Notice | Text]:
        chat_session = self._chat_session
        quotes = templates.format_prompt_quotes(
            context.background_memories, message, lambda text: len(chat_session.model.encode(text))
        )
        lines = dict.fromkeys(
            [
                *chat_session.prompt.pending_context_lines,
                *quotes,
                *templates.format_constraints(context.constraints),
                message,
            ]
        )
        self._exchange, is_truncated = chat_session.prompt.build_exchange("\n".join(lines))
        self._exchange.memory_ids = [memory.id for memory in (*context.constraints, *context.background_memories)]
        self._request_tokens, chat_session.prompt.pending_context_lines = list(self._exchange.tokens), []
        if is_truncated:
            yield Notice("That is more than the model can read at once, so it sees only the start and the end.")
        yield Waiting("reading")
        if chat_session.prefill_exchange(self._exchange, self._stop_event):
            yield Waiting("writing")
        yield from self._iter_draft_text(context.facts) if context.facts else self._iter_reply_text()
        if self._accepted_text and not context.facts and not templates.is_templated(self._accepted_text):
            chat_session.prompt.exchanges.append(self._exchange)

    def _iter_reply_text(self) -> Iterator[Text]:
        """Yield the validated reply text, buffering a list header until one list item passes validation."""
        buffer, has_output = "", False
        for sentence in self._iter_valid_sentences():
            buffer += sentence
            if not sentence.rstrip("*").endswith(":"):
                yield Text(buffer, markdown=True)
                buffer, has_output = "", True
        if self._is_unsafe:
            yield Text(f"\n\n{_NO_MORE_SUGGESTIONS_REPLY}" if has_output else NO_SAFE_SUGGESTION_REPLY, markdown=True)
        elif buffer and not self.unsupported_values:
            yield Text(buffer, markdown=True)

    def _iter_draft_text(self, facts: Sequence[str]) -> Iterator[Text]:
        """Yield a draft that lists `facts` verbatim, between a generated opening and closing sentence."""
        for chunk in (
            "Hello,\n\n",
            _DRAFT_OPENING_PREFIX,
            "".join(f"- {fact}\n" for fact in facts) + "\n",
            _DRAFT_CLOSING_PREFIX,
        ):
            if chunk in (_DRAFT_OPENING_PREFIX, _DRAFT_CLOSING_PREFIX):
                chunk = "".join(f"{sentence}\n\n" for sentence in islice(self._iter_valid_completions(chunk), 1))
            self._accepted_text += chunk
            yield Text(chunk)

    def _iter_valid_completions(self, prefix: str) -> Iterator[str]:
        for temperature in (_TEMPERATURE, _RETRY_TEMPERATURE):
            yield from filter(self._validate_sentence, islice(self._generate_sentences(temperature, prefix), 1))

    def _iter_valid_sentences(self) -> Iterator[str]:
        """Yield validated sentences. Retry once after a rejection, and stop if the retry is also rejected."""
        is_retry = False
        for _ in range(_MAX_REJECTED_SENTENCES):
            for sentence in self._generate_sentences(_RETRY_TEMPERATURE if is_retry else _TEMPERATURE):
                if not self._validate_sentence(sentence):
                    break
                self._accepted_text, is_retry = self._accepted_text + sentence, False
                self._list_header = sentence.strip() if sentence.endswith(":") else self._list_header
                yield sentence
            else:
                return
            if is_retry:
                break
            is_retry = True
        self._discard_rejected_tokens()

    def _validate_sentence(self, sentence: str) -> bool:
        is_list_item = sentence.startswith("\n") and not sentence.strip()[:1].isalpha()
        unsupported_values = self._grounding_checker.find_unsupported_values(
            sentence, self._list_header if is_list_item else ""
        )
        self.unsupported_values += [value for value in unsupported_values if value not in self.unsupported_values]
        self._is_unsafe = not unsupported_values and self._grounding_checker.violates_constraint(sentence.strip())
        return not unsupported_values and not self._is_unsafe

    def _generate_sentences(self, temperature: float, prefix: str = "") -> Iterator[str]:
        """Yield sentences that continue the accepted text, each with its leading whitespace."""
        self._discard_rejected_tokens()
        self._exchange.tokens += self._chat_session.model.encode(prefix)
        buffer = prefix
        if not self._chat_session.prefill_exchange(self._exchange, self._stop_event):
            return
        for chunk in self._chat_session.generate_text(self._exchange, _MAX_REPLY_TOKENS, temperature, self._stop_event):
            buffer = (buffer + chunk).rpartition(THINKING_TAGS[1])[2]
            while THINKING_TAGS[0] not in buffer and len(spans := find_sentence_spans(buffer)) > 1:
                yield buffer[: spans[0][1]]
                buffer = buffer[spans[0][1] :]
        if buffer.removeprefix(prefix).strip() and THINKING_TAGS[0] not in buffer:
            yield buffer

    def _discard_rejected_tokens(self) -> None:
        self._exchange.tokens = self._request_tokens + self._chat_session.model.encode(self._accepted_text)


def add_pending_context(chat_session: ChatSession, message: str, memories: Sequence[Memory]) -> None:
    """Add a turn that did not use the model to the pending context, because the next turn may refer to it."""
    if memories:
        chat_session.prompt.pending_context_lines = templates.format_prompt_quotes(memories[:1], message, len)
    elif len(message) <= _MAX_CONTEXT_MESSAGE_CHARS:
        chat_session.prompt.pending_context_lines = [*chat_session.prompt.pending_context_lines[-1:], message]
