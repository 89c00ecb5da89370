"""Format records as text for both the command line and the TUI."""

import re
from collections.abc import Sequence
from itertools import groupby

from edge_arm import (
    Cut,
    Hit,
    ImportReport,
    Lesson,
    Memory,
    Reach,
    Receipt,
    RepairReport,
    UpkeepReport,
    format_size,
    replace_control_characters,
)

_COMMAND_PATTERN = re.compile(r"[/\\／]+\s*([^\s/]*)(?:\s+(.*))?", re.DOTALL)

STATE_LABELS = {"episode": "remark", "superseded": "replaced", "released": "set aside", "standing": "instruction"}
WITHHELD_NOTICE = "The chat model wrote something about you that you never said. It is left out."
REPAIR_DESCRIPTION = (
    "The damaged files are set aside. The best backup is taken, with all that is newer and still readable."
)

_CUT_HEADINGS = {
    "memory": "It is cut out of these memories, whose other words stay:",
    "message": "From the conversations:",
    "source": "From the names of imported files:",
    "backup": "Only in a backup:",
}
_LOCATION_LABELS = {
    "memories": "memories",
    "transcripts": "messages",
    "lessons": "what search learned",
    "vectors": "search by meaning",
    "keywords": "search by words",
    "files": "traces in the files",
    "backups": "backups",
}


def parse_slash_command(text: str) -> tuple[str, str] | None:
    """Split a slash command into its lowercase name and its argument.

    Return None if `text` is not a slash command, for example if it is a file path.
    """
    match = _COMMAND_PATTERN.fullmatch(text.strip())
    return (match[1].lower(), match[2] or "") if match else None


def truncate_to_line(text: str, width: int = 300) -> str:
    line = replace_control_characters(" ".join(text[: 2 * width].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def format_count(count: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def get_memory_state(memory: Memory) -> str:
    if memory.status != "active":
        return memory.status
    return "standing" if memory.standing else "pinned" if memory.pinned else memory.kind


def format_memory_text(memory: Memory, width: int = 300) -> str:
    speaker = "assistant" if memory.role == "assistant" else memory.speaker
    return truncate_to_line(f"{speaker}: {memory.text}" if speaker else memory.text, width)


def format_memory_line(memory: Memory) -> str:
    return f"{memory.id:>5}  {memory.at:%Y-%m-%d}  {get_memory_state(memory):<10}  {format_memory_text(memory)}"


def collapse_to_line(text: str) -> str:
    return replace_control_characters(" ".join(text.split()))


def format_reach(reach: Reach) -> list[str]:
    """Return the preview lines for `reach`, untruncated so that the user can read all that a purge deletes."""
    lines = [
        (
            f"#{memory.id} {format_memory_text(memory, len(memory.text) + 1100)} "
            f"({STATE_LABELS.get(get_memory_state(memory), get_memory_state(memory))})"
        )
        for memory in reach.memories
    ]
    for location, heading in _CUT_HEADINGS.items():
        if cuts := [cut for cut in reach.cuts if cut.place == location]:
            lines += [heading, *map(_format_cut, cuts)]
    if reach.messages and not reach.echoes:
        lines.append(f"{format_count(len(reach.messages), 'message')} in the transcripts")
    if reach.sources:
        lines.append(f"All that was read from {format_count(len(reach.sources), 'file')}. The files are not touched.")
    if reach.in_files:
        lines.append("No memory says it any longer, but it is still in the store's files.")
    if reach.backups:
        lines.append(f"It goes from {format_count(reach.backups, 'backup')} too.")
    if reach.damaged:
        lines += ["These damaged copies hold it and cannot be cleaned, so they are deleted:"]
        lines += [f"  {replace_control_characters(path)}" for path in reach.damaged]
    if reach.stays:
        lines += ["These have the same characters, but seem to be about something else. Each stays as it is:"]
        lines += [f"  #{memory.id} {collapse_to_line(memory.text)}" for memory in reach.stays]
    return lines


def _format_cut(cut: Cut) -> str:
    id_prefix = f"#{cut.id} " if cut.place == "memory" else ""
    return f"  {id_prefix}{collapse_to_line(cut.before)}" + (
        f"\n    becomes: {collapse_to_line(cut.after)}" if cut.after else ""
    )


def format_receipt(receipt: Receipt) -> list[str]:
    if not receipt.deleted:
        return [receipt.problem or "Nothing matched, so nothing was erased."]
    summary = f"Erased {format_count(len(receipt.ids), 'memory')}" if receipt.ids else "Erased it"
    if receipt.cut:
        summary += f", and cut it out of {format_count(len(receipt.cut), 'other memory')}"
    if not receipt.verified:
        verification_message = f"NOT verified. {receipt.problem}"
    elif receipt.stays:
        retained_ids = ", ".join(f"#{id_}" for id_ in receipt.stays)
        verification_message = (
            f"Verified: it is gone from the store and its backups. The same characters are in {retained_ids} by "
            f"coincidence, and {'that stays as it is' if len(receipt.stays) == 1 else 'each stays as it is'}."
        )
    else:
        verification_message = "Verified: it is in no file of the store or its backups."
    location_lines = [
        f"{_LOCATION_LABELS[location]:<21}{count.before:>6} before {count.after:>4} after"
        for location, count in receipt.places.items()
        if count.before or count.after
    ]
    return [f"{summary}. {verification_message}", *location_lines]


def format_repair_report(report: RepairReport) -> list[str]:
    if not report.damaged:
        return [f"The store is sound, with {format_count(report.memories, 'memory')}. There is nothing to repair."]
    lines = [f"Repaired. The store has {format_count(report.memories, 'memory')}."]
    if report.backup:
        lines.append(f"From the backup {report.backup}: {report.memories - report.salvaged:,}.")
    lines.append(f"Salvaged from what was damaged: {report.salvaged:,}.")
    if report.lost:
        lines.append(f"{format_count(len(report.lost), 'memory')} did not come back: {_format_id_ranges(report.lost)}.")
    else:
        lines.append("No memory is known to be lost.")
    if report.set_aside:
        lines.append(f"The damaged files are in {report.set_aside}. Delete that when you are content.")
    return [replace_control_characters(line) for line in lines]


def _format_id_ranges(ids: Sequence[int]) -> str:
    id_ranges = [
        [id_ for _, id_ in id_range] for _, id_range in groupby(enumerate(ids), lambda pair: pair[1] - pair[0])
    ]
    return ", ".join(
        f"#{id_range[0]}" if len(id_range) == 1 else f"#{id_range[0]} to #{id_range[-1]}" for id_range in id_ranges
    )


def format_import_report(report: ImportReport, *, dry_run: bool = False) -> list[str]:
    parsed_counts = [(report.conversations, "conversation"), (report.messages, "message")]
    content_summary = ", ".join(format_count(count, noun) for count, noun in parsed_counts if count)
    counts_by_label = {
        "unchanged files": report.unchanged,
        "excluded files": report.excluded,
        "repeats merged": report.merged,
        "old passages removed": report.removed,
        "kept out because they were erased": report.withheld,
        "evicted to stay in the budget": report.evicted,
    }
    lines = [
        f"{'Would import' if dry_run else 'Imported'} {format_count(report.files, 'file')}"
        f"{f' ({content_summary})' if content_summary else ''}: "
        f"{'about ' if dry_run else ''}{format_count(report.added, 'new memory')}, "
        f"{format_size(max(report.bytes_added, 0))}.",
        *(f"{label.capitalize()}: {count:,}" for label, count in counts_by_label.items() if count),
    ]
    if report.replacements:
        lines.append(f"{format_count(report.replaced, 'memory')} replaced. `edge-arm restore ID` brings one back:")
        lines += [
            (
                f"  #{old_memory.id} {format_memory_text(old_memory, 120)}\n    by "
                f"#{new_memory.id} {format_memory_text(new_memory, 120)}"
            )
            for old_memory, new_memory in report.replacements
        ]
    lines += [f"{path}: {remark}" for path, remarks in report.remarks.items() for remark in remarks]
    if report.skipped:
        lines += [f"{len(report.skipped)} skipped:", *(f"  {item.where}: {item.why}" for item in report.skipped)]
    return [replace_control_characters(item) for item in lines]


def format_maintenance_report(report: UpkeepReport, *, dry_run: bool = False) -> list[str]:
    amounts_by_verb = {
        "promote": format_count(len(report.promoted), "memory") if report.promoted else "",
        "evict": format_count(len(report.evicted), "memory") if report.evicted else "",
        "expire": format_count(len(report.expired), "memory") if report.expired else "",
        "discard": format_count(report.messages_dropped, "old message") if report.messages_dropped else "",
        "free": format_size(report.bytes_freed) if report.bytes_freed else "",
    }
    lines = [
        f"Would {verb} {amount}." if dry_run else f"{verb.removesuffix('e').capitalize()}ed {amount}."
        for verb, amount in amounts_by_verb.items()
        if amount
    ]
    return [*lines, f"Backed up to {report.backup}."] if report.backup else lines


def format_deferred_expiry(report: UpkeepReport) -> str:
    return f"{format_count(len(report.held), 'faded memory')} would expire, but a long time seems to have passed."


def format_score_components(hit: Hit) -> str:
    return ", ".join(f"{name} {value:+.2f}" for name, value in hit.parts.items() if abs(value) >= 0.005)


def format_lesson(lesson: Lesson) -> str:
    evidence = "your verdict" if lesson.trusted else "a reply"
    details = [lesson.origin, f"from {evidence}", f"until {lesson.expires:%b %Y}"]
    if lesson.in_key:
        details.insert(2, "search finds it by this")
    return (
        f"{'answers' if lesson.helpful else 'does not answer'} "
        f"“{truncate_to_line(lesson.wording)}” ({', '.join(details)})"
    )


def format_progress(task_name: str, completed: int, total: int, initial_completed: int, elapsed_seconds: float) -> str:
    """Format the percentage complete and the estimated time remaining.

    `initial_completed` is the value that `completed` had `elapsed_seconds` ago.
    """
    remaining_seconds = (
        (total - completed) * elapsed_seconds / (completed - initial_completed)
        if completed > initial_completed
        else None
    )
    return f"{task_name} {completed / total:.0%}" + (
        "" if remaining_seconds is None else f", {remaining_seconds // 60:.0f}:{int(remaining_seconds % 60):02} left"
    )
