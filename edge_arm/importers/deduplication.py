"""Detect messages that an earlier import already stored, from any file."""

from edge_arm.importers.formats.base import ChatMessage
from edge_arm.storage.queries import messages
from edge_arm.storage.rows import MessageRow, SourceRow
from edge_arm.storage.store import Store

_PREFIX_LENGTH = 200
"""Characters of text to compare. The transcript stores only this prefix of a pasted document."""


class ImportedMessageIndex:
    def __init__(self, store: Store, chat_messages: list[ChatMessage], *, first_message_id: int) -> None:
        """Index the stored rows that may match `chat_messages`.

        `first_message_id` is the first id of the current import; only lower ids are indexed.
        """
        texts = [message.text for message in chat_messages]
        stored_rows = messages.select_by_prefix(store, texts, _PREFIX_LENGTH) if texts and first_message_id > 1 else []
        self._known_keys = {
            (row.text[:_PREFIX_LENGTH], key)
            for row in stored_rows
            if row.id < first_message_id
            for key in _build_row_keys(row)
        }

    def contains_message(self, message: ChatMessage, fingerprint: int, source: SourceRow) -> bool:
        return any(
            (message.text[:_PREFIX_LENGTH], key) in self._known_keys
            for key in _build_message_keys(message, fingerprint, source)
        )


def _build_row_keys(row: MessageRow) -> list[object]:
    """Return the keys, any of which identifies `row` on re-import."""
    return [row.fingerprint, ("file", row.source), ("time", row.local_time.replace(tzinfo=None), row.speaker, row.ref)]


def _build_message_keys(message: ChatMessage, fingerprint: int, source: SourceRow) -> list[object]:
    # Timestamps without a time zone give different fingerprints when parsed in another zone.
    if message.timestamp:
        return [fingerprint, ("time", message.timestamp.replace(tzinfo=None), message.speaker, message.ref)]
    return [fingerprint] if message.ref else [fingerprint, ("file", source.id)]
