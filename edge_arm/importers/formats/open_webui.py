"""Parse a conversation from an Open WebUI export."""

import re
from collections.abc import Iterator

from edge_arm.importers.formats.base import ChatMessage, Document
from edge_arm.importers.formats.jsonl import parse_timestamp
from edge_arm.importers.formats.message_tree import JsonObject, get_current_branch, join_text_parts

_REASONING_MARKUP_PATTERN = re.compile(
    r"(?P<code>```.*?(?:```|\Z)|`[^`\n]*`)"
    r'|<details\s+type="\w+".*?(?:</details>|\Z)\s*'
    r"|\A\s*<(?P<tag>think|thinking|reasoning)>.*?(?:</(?P=tag)>|\Z)\s*",
    re.DOTALL,
)
"""Matches collapsed reasoning and tool blocks. The `code` group preserves the same markup inside code."""


def parse_conversation(chat: JsonObject) -> Iterator[ChatMessage | Document]:
    chat_data = chat.get("chat") or chat
    history = chat_data.get("history") or {}
    branch_messages = [
        message
        for _, message in get_current_branch(history.get("messages") or {}, history.get("currentId"), "parentId")
    ]
    for message in branch_messages or chat_data["messages"]:
        timestamp = parse_timestamp(message.get("timestamp") or chat.get("created_at") or chat_data.get("timestamp"))
        if message["role"] == "assistant":
            yield ChatMessage(_extract_reply_text(message), "assistant", timestamp=timestamp, ref=message.get("id"))
        elif message["role"] == "user":
            yield ChatMessage(
                join_text_parts(message.get("content"), "type", "text"), timestamp=timestamp, ref=message.get("id")
            )
            for file in message.get("files") or ():
                yield Document(_get_attachment_text(file), str(file.get("name") or ""), timestamp)


def _extract_reply_text(message: JsonObject) -> str:
    items = (item for item in message.get("output") or () if item and item.get("type") == "message")
    texts = ("".join(part.get("text") or "" for part in item.get("content") or ()) for item in items)
    text = "\n".join(filter(str.strip, texts)) or join_text_parts(message.get("content"), "type", "text")
    return _REASONING_MARKUP_PATTERN.sub(lambda match: match["code"] or "", text)


def _get_attachment_text(attachment: JsonObject) -> str:
    file_record = attachment.get("file") or {}
    return (file_record.get("data") or {}).get("content") or ""
