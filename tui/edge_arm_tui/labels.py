"""Display text for memories and entries, with secrets masked unless the user has revealed them."""

from dataclasses import replace
from datetime import date
from pathlib import PurePath

from textual.content import Content

import edge_arm
from edge_arm import Entry, Memory
from edge_arm_tui.formatting import format_memory_text, truncate_to_line

KIND_LABELS = {"fact": "fact", "episode": "remark", "passage": "from a file"}
STATUS_LABELS = {"active": "current", "superseded": "replaced", "released": "set aside", "stale": "file changed"}
MUTED_STYLE, HEADING_STYLE = "$text-muted", "bold $text-primary"


def format_record_text(record: Memory | Entry, revealed: bool, width: int = 300) -> str:
    text = record.text if revealed else edge_arm.masked(record)
    return (
        format_memory_text(replace(record, text=text), width)
        if isinstance(record, Memory)
        else truncate_to_line(text, width)
    )


def get_tags(memory: Memory) -> list[str]:
    """Return the tags that distinguish `memory` from an ordinary active memory."""
    flags_by_tag = {
        STATUS_LABELS[memory.status]: memory.status != "active",
        "pinned": memory.pinned,
        "instruction": memory.standing,
        "lasting": memory.consolidated and memory.status == "active" and not (memory.pinned or memory.standing),
    }
    return [tag for tag in flags_by_tag if flags_by_tag[tag]]


def format_origin(memory: Memory) -> str:
    """Format the date of `memory` and, for a passage, the name of its source file."""
    return format_date(memory.at.date()) + (
        f" · {truncate_to_line(PurePath(memory.ref).name, 40)}" if memory.kind == "passage" and memory.ref else ""
    )


def format_date(value: date) -> str:
    return f"{value:%-d %b %Y}"


def style_heading(text: str) -> Content:
    return Content.styled(truncate_to_line(text), HEADING_STYLE)


def style_muted(text: str) -> Content:
    return Content.styled(text, MUTED_STYLE)


def build_action_link(action: str, text: str) -> Content:
    """Return a link that runs `action`. `text` is parsed as markup, so it must not be user input."""
    return Content.from_markup(f"[@click={action}]{text}[/]")
