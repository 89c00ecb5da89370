"""Commands that supersede, release, restore, pin or purge memories."""

import sys
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from edge_arm import InputError, Reach
from edge_arm_tui import formatting
from edge_arm_tui.cli.console import (
    ClampedDateTime,
    dry_run_option,
    json_option,
    open_bank,
    print_result,
    require_confirmation,
    yes_option,
)

if TYPE_CHECKING:
    from edge_arm import MemoryBank

_DATE_TYPE = ClampedDateTime(["%Y-%m-%d"])
_literal_option = click.option("--text", "literal", is_flag=True, help="Take a number as words, not as an id.")


def _build_targeted_command(command: Callable[..., None]) -> click.Command:
    for option in (
        json_option,
        dry_run_option,
        click.option("--until", type=_DATE_TYPE, metavar="DATE", help="Said on or before this day."),
        click.option("--since", type=_DATE_TYPE, metavar="DATE", help="Said on or after this day (YYYY-MM-DD)."),
        click.option("--conversation", metavar="ID", help="Said in this conversation."),
        click.option("--source", type=click.Path(), help="Imported from this file or folder."),
        click.option("--person", help="About or by this person."),
        _literal_option,
        click.argument("target", nargs=-1),
    ):
        command = option(command)
    return click.command()(command)


def _parse_target(text: str, literal: bool) -> int | str:
    digits = text.removeprefix("#")
    return int(digits) if digits.isdecimal() and len(digits) < 19 and not literal else text


def _resolve_reach(
    bank: MemoryBank,
    operation: str,
    target: tuple[str, ...],
    literal: bool,
    until: datetime | None,
    everywhere: bool = False,
    **filters: Any,
) -> Reach:
    if bool(target) == bool(until or any(filters.values())):
        raise InputError("Give either an id or description, or some of --person, --source, --conversation and dates.")
    selector = (
        _parse_target(" ".join(target), literal)
        if target
        else bank.select(until=until and until + timedelta(1), **filters)
    )
    if not (reach := bank.preview(operation, selector, everywhere=everywhere)):
        hint = (
            "Add --text if the number is not an id." if isinstance(selector, int) else "Find it with `edge-arm list`."
        )
        raise InputError(f"There is nothing like that to {operation}, so nothing was changed. {hint}")
    return reach


@_build_targeted_command
@click.option("--all", "everything", is_flag=True, help="Erase every memory, message and file name.")
@click.option("--everywhere", is_flag=True, help="Also cut it from memories that seem to have it by coincidence.")
@yes_option
def forget(dry_run: bool, yes: bool, as_json: bool, everywhere: bool, **target: Any) -> None:
    """Erase TARGET everywhere, for good, and prove it. TARGET is an id or a description."""
    with open_bank(run_maintenance=False) as bank:
        reach = _resolve_reach(bank, "purge", everywhere=everywhere, **target)
        lines = formatting.format_reach(reach)
        if reach.stays:
            lines.append("Add --everywhere to cut it from them too.")
        if dry_run:
            print_result(as_json, reach, ["Would erase:", *lines])
            return
        require_confirmation("Erase this for good?", lines, yes)
        receipt = bank.purge(reach, everywhere=everywhere)
    print_result(as_json, receipt, formatting.format_receipt(receipt))
    sys.exit(0 if receipt.verified else 1)


@click.command()
@click.option("--lift", type=int, multiple=True, metavar="ID", help="Let this one's line in again. May be repeated.")
@json_option
def tombstones(lift: tuple[int, ...], as_json: bool) -> None:
    """List what keeps erased lines from being imported again."""
    with open_bank() as bank:
        records = bank.lift(*lift) if lift else bank.tombstones()
    lines = [
        f"{tombstone.id:>5}  {f'{tombstone.at:%Y-%m-%d}' if tombstone.at else 'earlier':<10}  {tombstone.what}"
        + (f" in {tombstone.source}" if tombstone.source else "")
        for tombstone in records
    ]
    if lift:
        lines = ["Lifted:", *lines, "`edge-arm sync` now brings in what they kept out."]
    print_result(as_json, records, lines or ["Nothing has been erased, so nothing is kept out."])


@_build_targeted_command
def release(dry_run: bool, as_json: bool, **target: Any) -> None:
    """Take TARGET out of recall. `restore` brings it back."""
    with open_bank(run_maintenance=not dry_run) as bank:
        reach = _resolve_reach(bank, "release", **target)
        memories = reach.memories if dry_run else bank.release(reach).retired
    print_result(
        as_json, memories, ["Would release:" if dry_run else "Released:", *formatting.format_reach(Reach(memories))]
    )


@_build_targeted_command
def restore(dry_run: bool, as_json: bool, **target: Any) -> None:
    """Undo the release or replacement of TARGET."""
    with open_bank(run_maintenance=not dry_run) as bank:
        reach = _resolve_reach(bank, "restore", **target)
        memories = reach.memories if dry_run else bank.restore(reach).restored
    print_result(
        as_json, memories, ["Would restore:" if dry_run else "Restored:", *formatting.format_reach(Reach(memories))]
    )


@click.command()
@click.argument("target")
@click.argument("new")
@_literal_option
@dry_run_option
@json_option
def correct(target: str, new: str, literal: bool, dry_run: bool, as_json: bool) -> None:
    """Store NEW, and make TARGET history. `restore` undoes that."""
    with open_bank(run_maintenance=not dry_run) as bank:
        reach = bank.preview("supersede", _parse_target(target, literal), new)
        if dry_run:
            print_result(as_json, reach, ["Would replace:", *(formatting.format_reach(reach) or ["nothing"])])
            return
        change = bank.supersede(reach, new)
    lines = [f"Replaced #{memory.id}: {formatting.format_memory_text(memory)}" for memory in change.retired]
    added_lines = [f"Remembered #{memory.id}: {formatting.format_memory_text(memory)}" for memory in change.added]
    print_result(as_json, change, [*(lines or ["Nothing matched, so nothing was replaced."]), *added_lines])


@click.command()
@click.argument("target", nargs=-1, required=True)
@click.option("--off", is_flag=True, help="Unpin it.")
@_literal_option
@json_option
def pin(target: tuple[str, ...], off: bool, literal: bool, as_json: bool) -> None:
    """Keep TARGET from fading, eviction and replacement."""
    with open_bank() as bank:
        memories = bank.pin(_resolve_reach(bank, "pin", target, literal, None), not off)
    print_result(
        as_json, memories, ["Unpinned:" if off else "Pinned:", *formatting.format_reach(Reach(tuple(memories)))]
    )


COMMANDS = (forget, tombstones, release, restore, correct, pin)
