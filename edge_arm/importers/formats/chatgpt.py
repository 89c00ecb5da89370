"""Parse a conversation from a ChatGPT export."""

import json
import re
from collections.abc import Iterable, Iterator

from edge_arm.importers.formats.base import ChatMessage, FileParseError, ParsedItem
from edge_arm.importers.formats.jsonl import parse_timestamp
from edge_arm.importers.formats.message_tree import JsonObject, get_current_branch, join_text_parts

PROFILE_CONVERSATION_ID = "ChatGPT about me"
"""Conversation id and ref of the profile text that the user entered in ChatGPT's settings."""
_WIDGET_PATTERN = re.compile(r"( ?)\ue200([^\ue200\ue201]*)(?:\ue201|\Z)")
"""Matches a widget: a type and arguments separated by U+E202. An interrupted reply may omit its end."""
_RESIDUAL_MARKUP_PATTERN = re.compile(" ?【[^【】†]*†[^【】]*】|[\ue200-\ue206]")


def parse_conversation(chat: JsonObject) -> Iterator[ChatMessage]:
    if chat.get("is_do_not_remember"):
        raise FileParseError("ChatGPT was told not to remember it")
    if not chat.get("mapping"):
        raise FileParseError("the conversation has no messages")
    for node_id, node in get_current_branch(chat["mapping"], chat.get("current_node"), "parent"):
        message = node.get("message") or {}
        role = (message.get("author") or {}).get("role")
        timestamp = parse_timestamp(message.get("create_time") or chat.get("create_time"))
        if profile := _extract_profile_text(message):
            yield ChatMessage(
                profile, timestamp=timestamp, conversation=PROFILE_CONVERSATION_ID, ref=PROFILE_CONVERSATION_ID
            )
        elif role in ("user", "assistant") and _is_visible_message(message):
            text = join_text_parts(message["content"].get("parts"), "content_type", "audio_transcription")
            yield ChatMessage(
                _RESIDUAL_MARKUP_PATTERN.sub("", _WIDGET_PATTERN.sub(_extract_widget_text, text)),
                role,
                timestamp=timestamp,
                ref=node_id,
            )


def deduplicate_profiles(items: Iterable[ParsedItem]) -> Iterator[ParsedItem]:
    """Yield `items` with each distinct profile text once, because every conversation repeats it.

    Profiles come last, oldest first, each with the timestamp of its first occurrence.
    """
    profiles: dict[str, ChatMessage] = {}
    for item in items:
        if isinstance(item, ChatMessage) and item.ref == PROFILE_CONVERSATION_ID:
            profiles[item.text] = min(profiles.get(item.text, item), item, key=_get_sort_timestamp)
        else:
            yield item
    yield from sorted(profiles.values(), key=_get_sort_timestamp)


def _get_sort_timestamp(message: ChatMessage) -> float:
    return message.timestamp.timestamp() if message.timestamp else float("inf")


def _is_visible_message(message: JsonObject) -> bool:
    if not message.get("content") or (message.get("metadata") or {}).get("is_visually_hidden_from_conversation"):
        return False
    is_text_content = message["content"].get("content_type", "text") in ("text", "multimodal_text")
    return is_text_content and message.get("recipient") in (None, "all")


def _extract_profile_text(message: JsonObject) -> str:
    """Return the profile text in `message` without ChatGPT's instructions, which end at a code fence."""
    fields = (message.get("metadata") or {}).get("user_context_message_data") or {}
    wrapped_text = (message.get("content") or {}).get("user_profile") or ""
    _, fence, fenced_text = wrapped_text.partition("```")
    unwrapped_text = fenced_text.rstrip().removesuffix("```") if fence else wrapped_text
    profile: str = fields.get("about_user_message") or unwrapped_text
    return profile.strip()


def _extract_widget_text(widget_match: re.Match[str]) -> str:
    """Return the inline text of an entity or link widget, or "" for citations, images and cards."""
    leading_space, (widget_type, *arguments) = widget_match[1], widget_match[2].split("\ue202")
    if not arguments:
        return ""
    if widget_type in ("url", "link_title", "video"):
        return leading_space + arguments[0]
    if widget_type in ("entity", "product_entity"):
        return leading_space + _parse_entity_name(arguments[0])
    return ""


def _parse_entity_name(argument: str) -> str:
    if not argument.startswith("["):
        return argument
    try:
        return str(json.loads(argument)[1])
    except ValueError, IndexError, RecursionError:
        return ""
