"""Write edge-arm's exports: JSON Lines for lossless re-import, and human-readable Markdown."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date
from itertools import groupby
from typing import IO, Any

from edge_arm import formatting
from edge_arm.exporters.markers import EXPORT_KEY, PERSON_PAGE_MARKER
from edge_arm.organizer.people import PersonCard
from edge_arm.records import Memory
from edge_arm.redaction import masked
from edge_arm.storage.rows import LINKED_TABLES, MemoryRow, Row, TombstoneRow
from edge_arm.storage.store import Store

EXPORT_FORMAT_VERSION = 3
END_MARKER = "end"
EXPORTED_META_KEYS = ("step", "step_day", "budget", "profile", "parameters", "learning", "folders")
"""Keys of the store settings that an export includes."""
_EXPORT_ROW_TYPES: tuple[type[Row], ...] = (TombstoneRow, *LINKED_TABLES)
_MARKUP_PATTERN = re.compile(r"[\\`*_\[\]<>|~&#]|^[-+=]|^\d+[.)]")
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def write_jsonl(store: Store, output: IO[str]) -> int:
    """Write a consistent snapshot of `store` as JSON Lines and return the memory count.

    The output is a header, the tombstones, a line per row, and an end marker.
    """
    memory_count = 0
    with store.transaction():
        try:
            for values in _iter_export_records(store):
                line = json.dumps(values, ensure_ascii=False, default=lambda data: base64.b64encode(data).decode())
                output.write(re.sub("[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line) + "\n")
                memory_count += values.get("table") == MemoryRow.TABLE
            return memory_count
        except OSError as error:
            failure = error  # Raising inside the transaction would report it as a store error.
    raise failure


def write_markdown(memories: Iterable[Memory], output: IO[str]) -> int:
    memory_count = 0
    output.write("# Memories\n")
    for month, group in groupby(memories, key=lambda memory: f"{memory.at:%B %Y}"):
        output.write(f"\n## {month}\n\n")
        for memory in group:
            text = "  \n  ".join(filter(None, map(_escape_markdown, memory.text.splitlines())))
            output.write(
                f"- {text} *({memory.at:%Y-%m-%d}, {_escape_markdown(', '.join(_iter_memory_labels(memory)))})*\n"
            )
            memory_count += 1
    return memory_count


def write_person_card(card: PersonCard, today: date, output: IO[str]) -> int:
    """Write `card` as Markdown and return the fact count.

    The page is meant to be printed and shared, so hidden memories are omitted and codes are masked.
    """
    facts = [memory for memory in card.facts if not memory.hidden]
    output.write(f"# {_escape_markdown(card.person.name)}\n\n")
    output.write(f"{PERSON_PAGE_MARKER}\n\n")
    if card.person.other_names:
        output.write(f"Also: {_escape_markdown(', '.join(card.person.other_names))}\n\n")
    for memory in facts:
        output.write(f"- {_escape_markdown(masked(memory))} *({memory.at:%-d %B %Y})*\n")
    dated_entries = [replace(entry, text=masked(entry)) for entry in card.dates if not entry.hidden]
    output.write(
        "\n## Coming up\n\n" * bool(dated_entries)
        + "".join(
            f"- {_escape_markdown(formatting.format_entry(dated_entry, today))}\n" for dated_entry in dated_entries
        )
    )
    output.write(f"\nAs of {today:%-d %B %Y}.\n")
    return len(facts)


def _iter_export_records(store: Store) -> Iterator[dict[str, Any]]:
    meta = {key: value for key, value in store.meta.to_dict().items() if key in EXPORTED_META_KEYS}
    yield {
        EXPORT_KEY: EXPORT_FORMAT_VERSION,
        "embedder": store.meta.embedder,
        "highest": store.get_highest_ids(),
        "meta": meta,
    }
    for row in store.iter_rows(*_EXPORT_ROW_TYPES):
        yield {"table": row.TABLE} | row.get_columns() | row.get_details()
    yield {"table": END_MARKER}


def _iter_memory_labels(memory: Memory) -> Iterator[str]:
    yield memory.kind
    if memory.status != "active":
        yield memory.status
    if memory.pinned:
        yield "pinned"
    if speaker := "the assistant" if memory.role == "assistant" else memory.speaker:
        yield speaker
    if memory.kind == "passage" and memory.ref:
        yield memory.ref


def _escape_markdown(text: str) -> str:
    return _MARKUP_PATTERN.sub(
        lambda match: f"{match[0][:-1]}\\{match[0][-1]}", _CONTROL_CHARACTER_PATTERN.sub(" ", text).strip()
    )
