"""Parse Claude's export: conversations, memories, projects and the archive manifest."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import PurePath
from typing import Any, NoReturn

from edge_arm.importers.formats.base import ChatMessage, Document, FileParseError, InputFile
from edge_arm.importers.formats.jsonl import parse_role, parse_timestamp
from edge_arm.importers.formats.message_tree import JsonObject, get_current_branch, join_text_parts

_MEMORY_TITLE = "Claude's memory"
_MAX_MANIFEST_CHARACTERS = 1_000_000


def parse_conversation(chat: JsonObject) -> Iterator[ChatMessage | Document]:
    for message in _select_current_branch(chat):
        timestamp = _parse_local_time(message.get("created_at") or chat.get("created_at"))
        text = join_text_parts(message.get("content"), "type", "text") or message.get("text") or ""
        yield ChatMessage(text, parse_role(message["sender"]), timestamp=timestamp, ref=message.get("uuid"))
        for attachment in message.get("attachments") or ():
            yield Document(attachment.get("extracted_content") or "", str(attachment.get("file_name") or ""), timestamp)


def parse_memories(account: JsonObject) -> Iterator[Document]:
    """Yield the memories in `account` as documents, because Claude wrote them rather than the user."""
    yield Document(account.get("conversations_memory") or "", _MEMORY_TITLE)
    for text in (account.get("project_memories") or {}).values():
        yield Document(text or "", _MEMORY_TITLE)
    for file in account.get("memory_files") or ():
        title = f"{_MEMORY_TITLE} {PurePath(file.get('path') or '').stem}".strip()
        yield Document(file.get("content") or "", title, _parse_local_time(file.get("updated_at")))


def parse_project(project: JsonObject) -> Iterator[Document]:
    if project.get("is_starter_project"):  # A default guide included in every account.
        return
    name, timestamp = str(project.get("name") or ""), _parse_local_time(project.get("created_at"))
    yield Document(project.get("description") or "", name, timestamp)
    yield Document(project.get("prompt_template") or "", name, timestamp)
    for file in project.get("docs") or ():
        title = f"{name} {file.get('filename') or ''}".strip()
        yield Document(file.get("content") or "", title, _parse_local_time(file.get("created_at")) or timestamp)


def reject_manifest(_: JsonObject) -> NoReturn:
    raise FileParseError("it only lists the archives of a Claude export. Download them by its links, and import them")


def parse_archive_names(manifest: InputFile) -> list[str]:
    """Return the archive file names in `manifest`, or an empty list if it is not a Claude manifest."""
    with (
        suppress(FileParseError, ValueError, LookupError, TypeError, RecursionError),
        manifest.open_text() as text_stream,
    ):
        return [
            PurePath(archive_entry["filename"]).name
            for archive_entry in json.loads(text_stream.read(_MAX_MANIFEST_CHARACTERS))["data_files"]
        ]
    return []


def _select_current_branch(chat: JsonObject) -> list[JsonObject]:
    messages = [message for message in chat["chat_messages"] or () if message]
    if not any(message.get("parent_message_uuid") for message in messages):
        return messages
    nodes = {message["uuid"]: message for message in messages}
    return [
        message
        for _, message in get_current_branch(nodes, chat.get("current_leaf_message_uuid"), "parent_message_uuid")
    ]


def _parse_local_time(value: Any) -> datetime | None:
    """Parse the UTC timestamp `value` into local time, in which relative dates such as "yesterday" apply."""
    timestamp = parse_timestamp(value)
    return timestamp.astimezone() if timestamp else None
