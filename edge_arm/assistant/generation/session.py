"""The chat model and its prompt. A session is loaded lazily and used by one thread at a time."""

import codecs
import math
from collections.abc import Iterator, Sequence
from datetime import date
from threading import Event

from edge_arm import models
from edge_arm.assistant.generation.prompt import Exchange, Prompt


class ChatSession:
    def __init__(self, model_name: str) -> None:
        self.model = models.load_chat_model(model_name)
        self.prompt = Prompt(self.model)
        self.prompt.set_system_prompt(date.today(), [], [])
        self.perplexity = 1.0
        """Perplexity of the last reply."""
        self.capability_score: int | None = None
        """Number of correct answers in the capability check, or None if it has not run."""

    def prefill_prefix(self, stop_event: Event) -> None:
        self.prompt.trim_history()
        with models.convert_model_errors():
            self.model.prefill_prompt(self.prompt.build_prefix_tokens(), stop_event)

    def prefill_exchange(self, exchange: Exchange, stop_event: Event) -> bool:
        self.prompt.trim_to_fit(exchange)
        with models.convert_model_errors():
            return self.model.prefill_prompt(self.prompt.build_tokens(exchange), stop_event)

    def generate_text(
        self, exchange: Exchange, max_tokens: int, temperature: float, stop_event: Event
    ) -> Iterator[str]:
        """Yield text that continues the prefilled prompt, appending each token to `exchange`.

        Decoding is incremental, because one character can span several tokens.
        """
        decoder, log_probabilities = codecs.getincrementaldecoder("utf-8")("replace"), []
        with models.convert_model_errors():
            for token, token_bytes, log_probability in self.model.generate_tokens(max_tokens, temperature, stop_event):
                exchange.tokens.append(token)
                log_probabilities.append(log_probability)
                self.perplexity = math.exp(-sum(log_probabilities) / len(log_probabilities))
                if text := decoder.decode(token_bytes):
                    yield text

    def choose_option(self, question: str, options: Sequence[str], stop_event: Event) -> int | None:
        """Return the index of the most likely of `options`, or None if `stop_event` is set.

        `question` is evaluated after the conversation and is discarded by the next turn.
        """
        return (
            self.model.select_option(options)
            if self.prefill_exchange(self.prompt.build_exchange(question)[0], stop_event)
            else None
        )

    def complete_line(self, request: str, reply_prefix: str, max_tokens: int, stop_event: Event) -> str:
        """Return the first line of the reply to `request`, without adding the exchange to the history."""
        exchange, text = self.prompt.build_exchange(request, reply_prefix)[0], ""
        for chunk in (
            self.generate_text(exchange, max_tokens, 0, stop_event)
            if self.prefill_exchange(exchange, stop_event)
            else ()
        ):
            if "\n" in (text := text + chunk).strip():
                break
        return text.strip().partition("\n")[0]
