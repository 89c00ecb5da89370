"""Parse WhatsApp text exports, separating message starts, system notices and continuation lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from edge_arm.importers.formats.base import AMBIGUOUS_DATES_MESSAGE, ChatMessage, FileParseError, InputFile, ParsedItem
from edge_arm.importers.formats.date_order import DATE_ORDERS, select_date_order
from edge_arm.importers.formats.whatsapp import system_messages as notices
from edge_arm.importers.formats.whatsapp.timestamps import LineTimestamp, parse_line_timestamp

_UNRECOGNIZED_TIMESTAMPS_MESSAGE = (
    "it looks like a WhatsApp export, but its dates and times are not understood. "
    "Export it again with the phone set to English, or rename it to .md to import it as a document"
)
_EXPORT_NAME_PATTERN = re.compile(
    r"^_chat|whatsapp.?(?:chat|聊天)|(?:chat|conversa|discussion|чат).{1,4}whatsapp", re.IGNORECASE
)
_SPEAKER_PATTERN = re.compile(r'((?:[^:"“”„«「]|["“„«「][^:"“”„«»「」]*["“”»」]){1,80}):(?: |$)(.*)')
"""Matches "speaker: text". A colon inside quotation marks is part of a notice, such as a group rename."""
_IPHONE_NOTICE_PATTERN = re.compile(r"^([^\]]*\] [^:]*: )\u200e.*|^(\u200e\[[^\]]*\] [^:]*: [^\u200e]*)\u200e.*")
"""Matches system-generated text, which iPhone exports prefix with U+200E in every language."""
_INVISIBLE_CHARACTER_TRANSLATION = str.maketrans(
    {**dict.fromkeys("\u200e\u200f\u061c\u202a\u202b\u202c\u2068\u2069\ufeff\n"), "\u202f": " ", "\xa0": " "}
)
_MAX_CLOCK_SKEW = timedelta(hours=1)


class _ParsedLine(NamedTuple):
    number: int
    text: str
    timestamp: LineTimestamp | None
    speaker: str | None
    message_text: str


@dataclass
class _MessageBlock:
    """A timestamped line and the following lines that have no timestamp."""

    timestamp: datetime
    speaker: str | None
    lines: list[str]


def is_whatsapp_export(file: InputFile) -> bool:
    """Return whether `file` is a WhatsApp export.

    Diaries and logs also have timestamped lines, and parsing them as chats would drop the lines with no speaker. In a
    chat, such lines mention a member.
    """
    name = PurePath(file.name).name
    lines = [_parse_line(0, raw_line) for raw_line in file.read_text_sample().splitlines() if raw_line.strip()]
    if lines and _has_export_name(name, lines[:3]):
        return True
    if not any(line.timestamp and line.timestamp.time_fields for line in lines[:3]):
        return False
    speakers = [line.speaker for line in lines if line.speaker]
    notice_texts = [line.timestamp.remaining_text for line in lines if line.timestamp and not line.speaker]
    notices_without_speaker = [
        notice_text for notice_text in notice_texts if not any(speaker in notice_text for speaker in speakers)
    ]
    unrecognized_notices = [
        notice_text for notice_text in notices_without_speaker if not notices.is_placeholder(notice_text)
    ]
    return 5 * len(unrecognized_notices) < len(speakers)


def _has_export_name(name: str, first_lines: list[_ParsedLine]) -> bool:
    """Return whether `name` is an export file name. Unrecognized localized names also require a date."""
    has_date = any(re.match(r"\[?\d+[./:-] ?\d", line.text) for line in first_lines)
    return bool(_EXPORT_NAME_PATTERN.search(name)) or ("whatsapp" in name.lower() and has_date)


def parse_chat(file: InputFile) -> Iterator[ParsedItem]:
    path = PurePath(file.name)
    # iPhone exports use the same file name for every chat and put the chat name on the archive.
    conversation = path.parent.name.removesuffix(".zip") if path.stem == "_chat" else path.stem
    timestamp_style, members, daily_timestamps = _scan_timestamps(file)
    date_order = _infer_date_order(daily_timestamps, file.hints.dates)
    first_line = next((line for line in _iter_parsed_lines(file) if line.text.strip()), None)
    if first_line and not first_line.timestamp:
        yield FileParseError(
            "it comes before the first message. Move it to a note of its own", f"line {first_line.number}"
        )
    for message in _iter_messages(_iter_blocks(file, timestamp_style, members, date_order)):
        if text := notices.extract_user_text(message.lines):
            yield ChatMessage(text, "user", message.speaker, message.timestamp, conversation)


def _iter_messages(blocks: Iterator[_MessageBlock]) -> Iterator[_MessageBlock]:
    pending_blocks: list[_MessageBlock] = []
    for block in blocks:
        if block.speaker:
            yield from _merge_continuation_blocks(pending_blocks, block.timestamp)
            pending_blocks = [block]
        elif pending_blocks:
            pending_blocks.append(block)
    yield from _merge_continuation_blocks(pending_blocks, None)


def _merge_continuation_blocks(
    pending_blocks: list[_MessageBlock], next_message_time: datetime | None
) -> Iterator[_MessageBlock]:
    """Yield the first of `pending_blocks`, extended with the following blocks that are not notices.

    A notice is a single line whose timestamp is in chronological order with the adjacent messages.
    """
    if not pending_blocks:
        return
    message, *speakerless_blocks = pending_blocks
    for block in speakerless_blocks:
        is_out_of_order = block.timestamp < message.timestamp - _MAX_CLOCK_SKEW or (
            next_message_time and block.timestamp > next_message_time + _MAX_CLOCK_SKEW
        )
        if is_out_of_order or any(map(str.strip, block.lines[1:])):
            message.lines += block.lines
    yield message


def _iter_blocks(
    file: InputFile, timestamp_style: tuple[object, ...], members: set[str], date_order: str
) -> Iterator[_MessageBlock]:
    block = None
    for line in _iter_parsed_lines(file):
        # A timestamp in another style is message text, unless a member's name follows, as in concatenated exports.
        starts_block = line.timestamp and (line.timestamp.style == timestamp_style or line.speaker in members)
        if starts_block and line.timestamp and (block_time := line.timestamp.to_datetime(date_order)):
            if block:
                yield block
            block = _MessageBlock(block_time, line.speaker, [line.message_text])
        elif block:
            block.lines.append(line.text)
    if block:
        yield block


def _scan_timestamps(file: InputFile) -> tuple[tuple[object, ...], set[str], list[LineTimestamp]]:
    """Return the export's timestamp style, its speakers, and the first timestamp of each day."""
    timestamp_style = next(
        (line.timestamp.style for line in _iter_parsed_lines(file) if line.timestamp and line.speaker), None
    )
    # Fallback for an export that contains only notices.
    timestamp_style = timestamp_style or next(
        (line.timestamp.style for line in _iter_parsed_lines(file) if line.timestamp), None
    )
    if timestamp_style is None:
        raise FileParseError(_UNRECOGNIZED_TIMESTAMPS_MESSAGE)
    members: set[str] = set()
    daily_timestamps: list[LineTimestamp] = []
    for line in _iter_parsed_lines(file):
        if not (line.timestamp and line.speaker and line.timestamp.style == timestamp_style):
            continue
        if not line.timestamp.time_fields:
            raise FileParseError(_UNRECOGNIZED_TIMESTAMPS_MESSAGE, f"line {line.number}")
        members.add(line.speaker)
        if not daily_timestamps or daily_timestamps[-1].date_fields != line.timestamp.date_fields:
            daily_timestamps.append(line.timestamp._replace(remaining_text=""))
    if daily_timestamps and not any(
        timestamp.to_datetime(date_order) for timestamp in daily_timestamps for date_order in DATE_ORDERS
    ):
        raise FileParseError(_UNRECOGNIZED_TIMESTAMPS_MESSAGE)
    return timestamp_style, members, daily_timestamps


def _infer_date_order(daily_timestamps: list[LineTimestamp], hint: str | None) -> str:
    """Return the order with the fewest invalid dates, else `hint`, else the most chronological order."""
    times_by_order = {
        date_order: [timestamp.to_datetime(date_order) for timestamp in daily_timestamps] for date_order in DATE_ORDERS
    }
    invalid_counts = {date_order: times_by_order[date_order].count(None) for date_order in DATE_ORDERS}
    reversal_counts = {
        date_order: sum(
            current_time < previous_time
            for previous_time, current_time in pairwise(filter(None, times_by_order[date_order]))
        )
        for date_order in DATE_ORDERS
    }
    orders_differ = times_by_order["dmy"] != times_by_order["mdy"]
    if date_order := select_date_order(
        invalid_counts, hint, orders_differ=orders_differ, reversal_counts=reversal_counts
    ):
        return date_order
    raise FileParseError(AMBIGUOUS_DATES_MESSAGE)


def _iter_parsed_lines(file: InputFile) -> Iterator[_ParsedLine]:
    return (_parse_line(line_number, raw_line) for line_number, raw_line in enumerate(file.iter_lines(), 1))


def _parse_line(line_number: int, raw_line: str) -> _ParsedLine:
    text = raw_line.translate(_INVISIBLE_CHARACTER_TRANSLATION)
    timestamp = parse_line_timestamp(
        _IPHONE_NOTICE_PATTERN.sub(r"\1\2", raw_line).translate(_INVISIBLE_CHARACTER_TRANSLATION)
    )
    if timestamp and (speaker_match := _SPEAKER_PATTERN.match(timestamp.remaining_text)):
        return _ParsedLine(line_number, text, timestamp, speaker_match[1].strip("~ "), speaker_match[2])
    return _ParsedLine(line_number, text, timestamp, None, text)
