"""Commands that search, list and explain memories, statistics and lessons."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

import click

from edge_arm import InputError, Stats, format_size
from edge_arm_tui import charts, formatting
from edge_arm_tui.cli.console import COUNT_RANGE, ClampedDateTime, json_option, open_bank, print_result, serialize_hits

_EMPTY_STORE_MESSAGE = "Nothing is remembered yet. Start with `edge-arm remember TEXT` or `edge-arm import PATH`."


@click.command()
@click.argument("query", nargs=-1, required=True)
@click.option("-k", type=COUNT_RANGE, default=10, show_default=True, help="How many to show.")
@click.option("--parts", is_flag=True, help="Show what makes up each score.")
@json_option
def search(query: tuple[str, ...], k: int, parts: bool, as_json: bool) -> None:
    """Show the current memories that best match QUERY."""
    with open_bank() as bank:
        hits = bank.search(" ".join(query), k)
    lines = []
    for hit in hits:
        lines.append(f"{hit.score:5.2f} {formatting.format_memory_line(hit.memory)}")
        if parts:
            lines.append(" " * 13 + formatting.format_score_components(hit))
    print_result(as_json, serialize_hits(hits), lines or [_EMPTY_STORE_MESSAGE])


@click.command("list")
@click.argument("words", nargs=-1)
@click.option("--kind", type=click.Choice(["fact", "episode", "passage"]))
@click.option("--status", type=click.Choice(["active", "stale", "superseded", "released"]))
@click.option("--limit", type=COUNT_RANGE, default=50, show_default=True, help="How many to show.")
@json_option
def list_(words: tuple[str, ...], limit: int, as_json: bool, **filters: Any) -> None:
    """List the memories that hold WORDS, newest first. Retired ones are among them."""
    with open_bank() as bank:
        memories = list(islice(bank.browse(" ".join(words), **filters), limit))
    empty_message = "No memory matches. Try fewer words." if words or any(filters.values()) else _EMPTY_STORE_MESSAGE
    print_result(as_json, memories, [formatting.format_memory_line(memory) for memory in memories] or [empty_message])


@click.command()
@click.argument("id_", metavar="ID", type=int)
@json_option
def why(id_: int, as_json: bool) -> None:
    """Say why a memory is kept, promoted, fading or gone."""
    with open_bank() as bank:
        explanation = bank.explain(id_)
    if explanation.state == "unknown":
        raise InputError(f"{explanation} Find ids with `edge-arm search` or `edge-arm list`.")
    lines = [formatting.format_memory_line(explanation.memory), ""] if explanation.memory else []
    history = ["", "History:", *map(formatting.format_memory_line, explanation.history)] if explanation.history else []
    print_result(as_json, explanation, [*lines, *explanation.reasons, *history])


@click.command()
@json_option
def stats(as_json: bool) -> None:
    """Show counts, strengths, bytes and what would go next."""
    with open_bank() as bank:
        store_stats = bank.stats()
    print_result(as_json, store_stats, _iter_stats_lines(store_stats))


def _iter_stats_lines(store_stats: Stats) -> Iterator[str]:
    usage, counts = store_stats.usage, store_stats.by_kind | store_stats.by_status
    counts |= {"pinned": store_stats.pinned, "consolidated": store_stats.consolidated}
    count_summary = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    yield (
        f"{formatting.format_count(store_stats.memories, 'memory')}: {count_summary}"
        if store_stats.memories
        else _EMPTY_STORE_MESSAGE
    )
    yield (
        f"{usage.used / usage.capacity:.0%} full: {format_size(usage.used)} of room for {format_size(usage.capacity)}. "
        f"The files take {format_size(usage.on_disk)} of the {format_size(usage.budget)} budget."
    )
    yield (
        f"Backups: {store_stats.backups}, "
        f"which take {format_size(store_stats.backup_bytes)} in {store_stats.backup_folder}."
    )
    yield f"Profile: {store_stats.profile}. Learning: {'on' if store_stats.learning else 'off'}."
    if store_stats.memories:
        yield from ("", "Bytes", *charts.render_bar_chart(store_stats.bytes_by_kind, 60, format_size))
        yield from ("", "Strength", *charts.render_bar_chart(charts.count_strength_bands(store_stats), 60))
        yield from (
            "",
            "First to go if room is needed",
            *map(formatting.format_memory_line, store_stats.next_to_go[:5]),
        )


@click.command()
@click.option("--undo", type=int, multiple=True, metavar="ID", help="Undo this lesson. May be repeated.")
@click.option("--undo-since", type=ClampedDateTime(), metavar="DATE", help="Undo all learned since YYYY-MM-DD.")
@json_option
def learned(undo: tuple[int, ...], undo_since: datetime | None, as_json: bool) -> None:
    """List or undo what search has learned from feedback."""
    is_undo = bool(undo or undo_since)
    with open_bank() as bank:
        lessons = bank.unlearn(*undo, since=undo_since) if is_undo else bank.lessons()
    if is_undo and not lessons:
        raise InputError("No lesson matches, so nothing was undone. List them with `edge-arm learned`.")
    lines = [
        (
            f"{'Undone' if is_undo else ''}{lesson.id:>5}  {lesson.at:%Y-%m-%d} "
            f" #{lesson.memory} {formatting.format_lesson(lesson)}"
        )
        for lesson in lessons
    ]
    print_result(as_json, lessons, lines or ["Nothing is learned yet. In the chat, rate a reply as helpful or not."])


COMMANDS = (search, list_, why, stats, learned)
