"""Commands for import, export, backup, repair and the MCP server."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

import click

import edge_arm
from edge_arm import InputError, format_size
from edge_arm_tui import formatting
from edge_arm_tui.cli.console import (
    ProgressLine,
    dry_run_option,
    json_option,
    open_bank,
    print_notice,
    print_result,
    require_confirmation,
    yes_option,
)


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(allow_dash=True, readable=False))
@click.option("--me", metavar="NAME", help="Which speaker in a chat is you.")
@click.option("--dates", type=click.Choice(["dmy", "mdy"]), help="The order of dates, where a file leaves it open.")
@click.option(
    "--decimal", type=click.Choice(["point", "comma"]), help="The decimal sign, where a table leaves it open."
)
@click.option("--spending", type=click.Choice(["negative", "positive"]), help="How a statement signs what was spent.")
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave this out of a folder, also in every sync.")
@dry_run_option
@json_option
def import_(
    paths: tuple[str, ...], me: str | None, exclude: tuple[str, ...], dry_run: bool, as_json: bool, **hints: str
) -> None:
    """Read files, folders and chat exports. - is standard input. Run it again to resume."""
    sources = [sys.stdin.buffer if path == "-" else path for path in paths]
    with open_bank(run_maintenance=not dry_run) as bank:
        report = bank.ingest(
            *sources, me=me, exclude=exclude or None, dry_run=dry_run, progress=ProgressLine(), **hints
        )
        usage = bank.usage()
    used_bytes = usage.used + report.bytes_added if dry_run else usage.used
    usage_message = f"The store {'would be' if dry_run else 'is'} {min(used_bytes / usage.capacity, 1):.0%} full."
    if used_bytes > usage.capacity:
        usage_message += (
            f" About {format_size(used_bytes - usage.capacity)} would be left out; raise the budget to take it all."
        )
    lines = [*formatting.format_import_report(report, dry_run=dry_run), usage_message]
    if report.speakers and not me:
        lines.append(f"Speakers: {', '.join(report.speakers[:8])}. If one is you, import again with --me NAME.")
    print_result(as_json, report, lines)


@click.command()
@json_option
def sync(as_json: bool) -> None:
    """Read again the imported files that have changed."""
    with open_bank() as bank:
        report = bank.sync(ProgressLine())
    print_result(as_json, report, formatting.format_import_report(report))


@click.command()
@json_option
def sources(as_json: bool) -> None:
    """List the imported files. Each has the number of the import that read it."""
    with open_bank() as bank:
        source_records = bank.sources()
    lines = [
        (
            f"{source.run:>4}  {formatting.format_count(source.memories, 'memory'):>16} "
            f" {source.path}{' (stale)' if source.stale else ''}"
        )
        for source in source_records
    ]
    print_result(as_json, source_records, lines or ["Nothing is imported yet. Start with `edge-arm import PATH`."])


@click.command("undo-import")
@click.argument("number", type=click.IntRange(1), required=False)
@yes_option
@json_option
def undo_import(number: int | None, yes: bool, as_json: bool) -> None:
    """Take back an import. That is the latest, or NUMBER from `sources`."""
    with open_bank() as bank:
        if not (reach := bank.undo_import(number, dry_run=True)):
            raise InputError("There is no such import. List them with `edge-arm sources`.")
        require_confirmation("Take this out?", formatting.format_reach(reach), yes)
        reach = bank.undo_import(number)
    memory_count_text, file_count_text = (
        formatting.format_count(len(reach.memories), "memory"),
        formatting.format_count(len(reach.sources), "file"),
    )
    print_result(
        as_json,
        {"memories": len(reach.memories), "sources": reach.sources},
        [f"Took out {memory_count_text} from {file_count_text}."],
    )


@click.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@click.option("--format", "format_", type=click.Choice(["jsonl", "markdown"]), help="By default, from FILE's ending.")
@click.option("--person", metavar="NAME", help="Only their current facts, as one page of Markdown.")
@json_option
def export(file: Path | None, format_: Literal["jsonl", "markdown"] | None, person: str | None, as_json: bool) -> None:
    """Write everything to a new FILE, or to standard output. JSON Lines imports back whole."""
    if person is not None and format_ == "jsonl":
        raise InputError("A person's page is Markdown. Leave out --format.")
    format_ = format_ or (
        "markdown" if person is not None or (file and file.suffix.lower() in (".md", ".markdown")) else "jsonl"
    )
    file = None if str(file) == "-" else file
    if as_json and not file and format_ == "markdown":
        raise InputError("Markdown on standard output is not JSON. Name a FILE, or leave out --json.")
    try:
        with (
            open_bank() as bank,
            _create_private_file(file) if file else click.open_file("-", "w", "utf-8") as output_file,
        ):
            count = bank.export(output_file, format_) if person is None else bank.export_person(output_file, person)
            output_file.flush()
    except BrokenPipeError:
        raise  # The consumer closed the pipe; click exits silently.
    except OSError as error:
        destination = file or "to standard output"
        raise InputError(
            f"Cannot write {destination}: {error.strerror}. Name a new file on a disk with room."
        ) from error
    if not file:
        return
    print_result(
        as_json, {"memories": count, "path": file}, [f"Wrote {formatting.format_count(count, 'memory')} to {file}."]
    )
    print_notice("What you erase later stays in this file until you delete it.")


@contextmanager
def _create_private_file(path: Path) -> Iterator[IO[str]]:
    """Create `path` with mode 0o600, and delete it on failure so that no partial export remains."""
    with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as output_file:
        try:
            yield output_file
        except BaseException:
            path.unlink()
            raise


@click.command()
@click.argument("folder", type=click.Path(), required=False)
@json_option
def backup(folder: str | None, as_json: bool) -> None:
    """Copy the store now, beside the daily backups. Without FOLDER, the last five are kept."""
    with open_bank() as bank:
        path = bank.backup(folder)
    print_result(as_json, {"path": path}, [f"Backed up to {path}."])
    if folder:
        print_notice("What you erase later stays in this folder until you delete it.")


@click.command("restore-backup")
@click.argument("folder", type=click.Path(), required=False)
@yes_option
@json_option
def restore_backup(folder: str | None, yes: bool, as_json: bool) -> None:
    """Go back to the latest backup, or to FOLDER. What was erased stays erased."""
    path = edge_arm.restore_backup(folder, dry_run=True)
    require_confirmation("Go back?", [f"To {path}.", "The store as it is now will be kept among the backups."], yes)
    path = edge_arm.restore_backup(path)
    print_result(as_json, {"path": path}, [f"Restored {path}."])


@click.command()
@yes_option
@json_option
def repair(yes: bool, as_json: bool) -> None:
    """Mend a damaged store, from the best backup and all that is newer and readable."""
    if (report := edge_arm.repair(dry_run=True)).damaged:
        require_confirmation("Repair it?", [formatting.REPAIR_DESCRIPTION], yes)
        report = edge_arm.repair()
    print_result(as_json, report, formatting.format_repair_report(report))


@click.command()
@click.option("--allow-purge", is_flag=True, help="Let the client erase memories for good.")
@click.option("--allow-secrets", is_flag=True, help="Let the client read passwords, codes, numbers and addresses.")
def mcp(allow_purge: bool, allow_secrets: bool) -> None:
    """Serve the memory to an MCP client. It speaks over standard input and output."""
    try:
        from edge_arm.mcp import run_server
    except ModuleNotFoundError as error:
        raise InputError("The MCP SDK is not installed. Install edge-arm with its extra: edge-arm[mcp].") from error
    with open_bank() as bank:
        run_server(bank, allow_purge=allow_purge, allow_secrets=allow_secrets)


COMMANDS = (import_, sync, sources, undo_import, export, backup, restore_backup, repair, mcp)
