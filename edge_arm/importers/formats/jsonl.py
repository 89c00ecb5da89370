"""Parse JSON Lines: the generic message format and edge-arm's native export."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from dateutil.parser import isoparse

from edge_arm.exporters.markers import EXPORT_KEY
from edge_arm.importers.formats.base import ChatMessage, ExportRecord, FileParseError, InputFile, ParsedItem
from edge_arm.records import Role

_ROLES_BY_ALIAS: dict[str, Role] = {"user": "user", "human": "user", "assistant": "assistant", "ai": "assistant"}
_MAX_EPOCH_SECONDS = 10**11
_EPOCH_PATTERN = re.compile(r"\d{9,13}(?:\.\d+)?")


def parse_jsonl(file: InputFile) -> Iterator[ParsedItem]:
    is_native_export = False
    for line_number, line in enumerate(file.iter_lines(), 1):
        if not line.strip():
            continue
        try:
            values = json.loads(line.lstrip("\ufeff"))
            is_native_export = is_native_export or (isinstance(values, dict) and EXPORT_KEY in values)
            yield ExportRecord(values) if is_native_export else parse_message_record(values)
        except ValueError, RecursionError:
            yield FileParseError("it is not valid JSON. Write one object on each line", f"line {line_number}")
        except FileParseError as error:
            yield error.prefix_location(f"line {line_number}")


def is_jsonl_record(line: str) -> bool:
    with suppress(ValueError, RecursionError):
        return not {"text", EXPORT_KEY}.isdisjoint(json.loads(line))
    return False


def parse_message_record(values: Any) -> ChatMessage:
    if not isinstance(values, dict) or not isinstance(values.get("text"), str):
        raise FileParseError('it has no "text". Write a message like {"text": "..."}')
    role = parse_role(values.get("role") or "user")
    speaker, conversation, ref = (_normalize_label(values.get(key)) for key in ("speaker", "conversation", "ref"))
    timestamp = parse_timestamp(values.get("at"))
    if values.get("at") and not timestamp:
        raise FileParseError('its "at" is not an ISO 8601 time. Write it like 2024-03-12T18:30:00+01:00')
    return ChatMessage(values["text"], role, speaker, timestamp, conversation, ref)


def parse_role(value: Any) -> Role:
    if not (role := _ROLES_BY_ALIAS.get(str(value).strip().lower())):
        raise FileParseError('its "role" is neither "user" nor "assistant"')
    return role


def parse_timestamp(value: Any) -> datetime | None:
    """Parse `value` as ISO 8601, or as Unix seconds or milliseconds. A time with no zone is local."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, str) and _EPOCH_PATTERN.fullmatch(value):
            value = float(value)
        if isinstance(value, str):
            timestamp = isoparse(value.strip())
            return (timestamp if timestamp.tzinfo else timestamp.astimezone()) if 1 < timestamp.year < 9999 else None
        if isinstance(value, int | float | Decimal) and value > 0:
            return datetime.fromtimestamp(float(value) / (1000 if value > _MAX_EPOCH_SECONDS else 1), UTC).astimezone()
    return None


def _normalize_label(value: Any) -> str | None:
    return None if value is None else str(value).strip() or None
