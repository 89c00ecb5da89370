"""The prompt as an append-only token list, so that the model's KV cache stays valid between turns.

An exchange with a templated reply, such as an answer from memory, is evaluated at the end of the prompt and then
dropped, because a small model would imitate the template.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import TYPE_CHECKING

from edge_arm.assistant.templates import is_templated
from edge_arm.records import Message

if TYPE_CHECKING:
    from edge_arm_models.chat.llama import ChatModel

_SYSTEM_PROMPT = "You are a helpful, friendly assistant. Keep answers short. Do not make up facts about the user."
_REPLY_CONTEXT_FRACTION = 0.2
_TRIM_THRESHOLD_FRACTION = 0.65
_TRIM_TARGET_FRACTION = 0.2


@dataclass
class Exchange:
    tokens: list[int]
    """Tokens of the user message, the reply prefix and the reply."""
    memory_ids: Collection[int] = ()


class Prompt:
    def __init__(self, model: ChatModel) -> None:
        self._model = model
        self._first_message_prefix, self._message_prefix, self._reply_prefix = list[int](), list[int](), list[int]()
        self._system_tokens: list[int] = []
        self._retired_ids: set[int] = set()
        self.exchanges: list[Exchange] = []
        self.pending_context_lines: list[str] = []
        """Context lines from exchanges that were dropped. They are prepended to the next retained exchange."""

    def set_system_prompt(self, today: date, instructions: Sequence[str], essentials: Sequence[str]) -> None:
        """Set the system prompt, which precedes all exchanges."""
        model, chat_frame = self._model, self._model.build_prompt_frame(today)
        self._first_message_prefix = model.encode(chat_frame.before_first_message, special_tokens=True)
        self._message_prefix = model.encode(chat_frame.before_message, special_tokens=True)
        self._reply_prefix = model.encode(chat_frame.before_reply, special_tokens=True)
        text = f"{_SYSTEM_PROMPT} Today is {today:%A %-d %B %Y}."
        for heading, lines in (("The user's standing instructions", instructions), ("The user has said", essentials)):
            text += f"\n{heading}:" + "".join(f"\n- {line}" for line in lines) if lines else ""
        self._system_tokens = (
            model.encode(chat_frame.before_system, special_tokens=True) + model.encode(text)[: model.context // 3]
        )

    def build_tokens(self, *extra_exchanges: Exchange) -> list[int]:
        tokens = list(self._system_tokens)
        for i, exchange in enumerate([*self.exchanges, *extra_exchanges]):
            tokens += (self._message_prefix if i else self._first_message_prefix) + exchange.tokens
        return tokens

    def build_prefix_tokens(self) -> list[int]:
        """Return the prefix of the next prompt that is independent of the next message."""
        return self.build_tokens(Exchange([]))

    def build_exchange(self, message: str, reply: str = "") -> tuple[Exchange, bool]:
        """Tokenize `message` and `reply`, and return the exchange and whether `message` was truncated.

        Truncation removes the middle, because a question can be at the start or at the end.
        """
        message_tokens, max_tokens = self._model.encode(message), int(self._model.context * 0.45)
        is_truncated = len(message_tokens) > max_tokens
        if is_truncated:
            message_tokens = (
                message_tokens[: max_tokens // 2] + self._model.encode(" … ") + message_tokens[-max_tokens // 2 :]
            )
        return Exchange(message_tokens + self._reply_prefix + self._model.encode(reply)), is_truncated

    def load_history(self, messages: Sequence[Message]) -> None:
        pairs = pairwise(messages)
        self.exchanges = [
            self.build_exchange(message.text[:2000], reply.text[:2000])[0]
            for message, reply in pairs
            if (message.role, reply.role) == ("user", "assistant")
            if not is_templated(reply.text) and not reply.unsupported
        ]
        self.pending_context_lines = []
        self._truncate_history(int(self._model.context * _TRIM_TARGET_FRACTION))

    def drop_retired_exchanges(self, retired_ids: set[int]) -> None:
        """Drop the exchanges that quote a memory in `retired_ids`."""
        if retired_ids - self._retired_ids:
            self.exchanges = [exchange for exchange in self.exchanges if retired_ids.isdisjoint(exchange.memory_ids)]
            self.pending_context_lines = []
        self._retired_ids = retired_ids

    def trim_history(self) -> None:
        """Trim the history if the prompt exceeds `_TRIM_THRESHOLD_FRACTION` of the context window.

        Trimming is infrequent and large, because the remaining history must be re-evaluated. Call this while idle.
        """
        if len(self.build_tokens()) > self._model.context * _TRIM_THRESHOLD_FRACTION:
            self._truncate_history(int(self._model.context * _TRIM_TARGET_FRACTION))

    def trim_to_fit(self, exchange: Exchange) -> None:
        context_size = self._model.context
        if len(self.build_tokens(exchange)) > context_size * (1 - _REPLY_CONTEXT_FRACTION):
            available_tokens = (
                context_size * (1 - _REPLY_CONTEXT_FRACTION) - len(self._system_tokens) - len(exchange.tokens)
            )
            self._truncate_history(int(min(context_size * _TRIM_TARGET_FRACTION, available_tokens)))

    def _truncate_history(self, token_budget: int) -> None:
        """Keep only the newest exchanges that fit in `token_budget`."""
        kept_exchanges: list[Exchange] = []
        for exchange in reversed(self.exchanges):
            if (token_budget := token_budget - len(exchange.tokens) - len(self._message_prefix)) < 0:
                break
            kept_exchanges.insert(0, exchange)
        self.exchanges = kept_exchanges
