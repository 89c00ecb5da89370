"""Parse messages with the preceding turns as context.

The turns' text is cached, so recreate the context after an erasure.
"""

from collections import deque
from collections.abc import Hashable

from edge_arm.nlu import labels
from edge_arm.nlu.parser import parse_message
from edge_arm.text.annotations import ParsedMessage

_MAX_THREADS = 32


class ParserContext:
    def __init__(self) -> None:
        self._turns: dict[Hashable, deque[ParsedMessage]] = {}

    def parse_message(self, text: str, thread: Hashable) -> ParsedMessage:
        """Parse `text` with the previous turns of `thread`, or without context if `thread` is None.

        A thread is one speaker in one conversation, because "my sister" has a different referent for each speaker.
        """
        if thread is None:
            return parse_message(text)
        turns = self._turns.pop(thread, None) or deque(maxlen=labels.MAX_CONTEXT_TURNS)
        turns.append(parsed_message := parse_message(text, list(turns)))
        self._turns = dict([*self._turns.items(), (thread, turns)][-_MAX_THREADS:])
        return parsed_message
