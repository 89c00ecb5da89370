"""Parse JSON exports of ChatGPT, Claude and Open WebUI, streaming one conversation at a time."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import PurePath
from typing import IO, Any

import ijson

from edge_arm.exporters.markers import EXPORT_KEY
from edge_arm.importers.formats import chatgpt, claude, jsonl, open_webui
from edge_arm.importers.formats.base import ChatMessage, Document, FileParseError, InputFile, ParsedItem
from edge_arm.importers.formats.message_tree import JsonObject

MAX_JSON_DEPTH = 100
MAX_CONVERSATION_CHARACTERS = 100_000_000
_CHUNK_CHARACTERS = 1 << 16
_ESCAPE_PATTERN = re.compile(
    r"\\(?:(?P<unfinished>[\\u0-9a-f]{0,10}\Z)|\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<half>ud[89a-f]\w\w))", re.IGNORECASE
)


def parse_json(file: InputFile) -> Iterator[ParsedItem]:
    if file.read_text_sample().lstrip().startswith(f'{{"{EXPORT_KEY}"'):
        return jsonl.parse_jsonl(file)
    return chatgpt.deduplicate_profiles(_parse_json_values(file))


def _parse_json_values(file: InputFile) -> Iterator[ParsedItem]:
    for item_number, value in enumerate(_iter_top_level_values(file), 1):
        try:
            yield from _parse_json_value(value, f"{PurePath(file.name).name}#{item_number}")
        except FileParseError as error:
            yield error.prefix_location(f"item {item_number}")
        except AttributeError, KeyError, TypeError:
            yield FileParseError("its messages are not laid out as in an export", f"conversation {item_number}")


def _iter_top_level_values(file: InputFile) -> Iterator[Any]:
    """Yield each item of a top-level array, or each top-level object."""
    depth, item_depth, character_count, builder = 0, 0, 0, ijson.ObjectBuilder()
    for event, value in _iter_parser_events(file):
        if event == "read":
            if (character_count := character_count + value) > MAX_CONVERSATION_CHARACTERS:
                raise FileParseError(f"one conversation in it is over {MAX_CONVERSATION_CHARACTERS // 10**6} MB")
            continue
        depth += event.startswith("start_") - event.startswith("end_")
        if depth > MAX_JSON_DEPTH:
            raise FileParseError(f"its JSON is nested more than {MAX_JSON_DEPTH} deep, so it is no chat export")
        if (event, depth) in (("start_array", 1), ("end_array", 0)):
            item_depth = depth
            continue
        builder.event(event, value)
        if depth == item_depth:
            yield builder.value
            character_count, builder = 0, ijson.ObjectBuilder()


def _iter_parser_events(file: InputFile) -> Iterator[tuple[str, Any]]:
    """Yield ijson events up to the first syntax error, and a "read" event with each chunk's length."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    with file.open_text() as text_stream:
        for chunk in chain(_iter_sanitized_chunks(text_stream), [""]):
            yield "read", len(chunk)
            try:
                parser.send(chunk.encode()) if chunk else parser.close()
            except (ijson.JSONError, ValueError, ArithmeticError) as error:
                yield from events
                raise FileParseError("its JSON is broken or cut short. Export it again") from error
            yield from events
            events.clear()


def _iter_sanitized_chunks(text_stream: IO[str]) -> Iterator[str]:
    """Yield chunks of `text_stream` with unpaired surrogate escapes replaced by "?".

    A message truncated inside an emoji contains an unpaired surrogate, which would make ijson reject the file.
    """
    partial_escapes: list[str] = []

    def sanitize_escape(escape_match: re.Match[str]) -> str:
        if escape_match["unfinished"] is not None:
            partial_escapes.append(escape_match[0])
            return ""
        return "?" if escape_match["half"] else escape_match[0]

    while chunk := text_stream.read(_CHUNK_CHARACTERS):
        if chunk := _ESCAPE_PATTERN.sub(sanitize_escape, partial_escapes.pop() + chunk if partial_escapes else chunk):
            yield chunk


def _parse_json_value(value: Any, fallback_id: str) -> list[ChatMessage | Document]:
    """Return the items of `value` as a list, so that a malformed conversation gives no partial result."""
    if not isinstance(value, dict):
        raise FileParseError("it is not a conversation or a message")
    if "text" in value:
        return [jsonl.parse_message_record(value)]
    conversation_id = str(value.get("conversation_id") or value.get("uuid") or value.get("id") or fallback_id)
    for keys, parser in _PARSERS_BY_KEYS:
        if not keys.isdisjoint(value):
            return [_set_default_conversation(item, conversation_id) for item in parser(value) if item.text.strip()]
    raise FileParseError("it is not a conversation from ChatGPT, Claude or Open WebUI")


def _set_default_conversation(item: ChatMessage | Document, conversation_id: str) -> ChatMessage | Document:
    if isinstance(item, ChatMessage) and not item.conversation:
        return item._replace(conversation=conversation_id)
    return item


_PARSERS_BY_KEYS: list[tuple[set[str], Callable[[JsonObject], Iterator[ChatMessage | Document]]]] = [
    ({"mapping", "current_node"}, chatgpt.parse_conversation),
    ({"chat_messages"}, claude.parse_conversation),
    ({"conversations_memory", "project_memories", "memory_files"}, claude.parse_memories),
    ({"prompt_template", "docs"}, claude.parse_project),
    ({"data_files"}, claude.reject_manifest),
    ({"chat", "history", "messages"}, open_webui.parse_conversation),
]
