"""Helpers shared by the commands: opening the bank, output, progress and confirmation prompts."""

import dataclasses
import json
import sys
from collections.abc import Iterable
from datetime import date, datetime
from time import monotonic
from typing import TYPE_CHECKING, Any

import click

import edge_arm
from edge_arm import Hit, InputError, replace_control_characters

if TYPE_CHECKING:
    from rich.progress import Progress

    from edge_arm import MemoryBank

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON alone.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would happen, and change nothing.")

COUNT_RANGE = click.IntRange(1, 1_000_000)

_REDRAW_INTERVAL_SECONDS = 0.2
_PROGRESS_DELAY_SECONDS = 0.5


class ClampedDateTime(click.DateTime):
    """Local date parameter, clamped to the years 1000 to 9000 so that date arithmetic cannot overflow."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        parsed_date: datetime = super().convert(value, param, ctx)
        return min(max(parsed_date, datetime(1000, 1, 1)), datetime(9000, 1, 1))


def open_bank(*, run_maintenance: bool = True) -> MemoryBank:
    return edge_arm.MemoryBank.open(progress=ProgressLine(), upkeep=run_maintenance)


def print_result(as_json: bool, value: object, lines: Iterable[str]) -> None:
    if as_json:
        click.echo(json.dumps(value, default=_to_json_value))
    else:
        for line in lines:
            click.echo(replace_control_characters(line))


def print_notice(text: str) -> None:
    click.echo(replace_control_characters(text), err=True)


def serialize_hits(hits: Iterable[Hit]) -> list[dict[str, Any]]:
    return [dataclasses.asdict(hit.memory) | {"score": hit.score, "parts": hit.parts} for hit in hits]


def require_confirmation(question: str, lines: Iterable[str], skip_confirmation: bool) -> None:
    """Print `lines` and ask `question`, unless `skip_confirmation` is set. Raise if the user does not confirm."""
    if skip_confirmation:
        return
    for line in lines:
        print_notice(f"  {line}")
    if not sys.stdin.isatty():
        raise InputError("There is no terminal to ask on, so nothing was changed. Add --yes to go ahead.")
    click.confirm(question, abort=True, err=True)


class ProgressLine:
    """Progress callback that draws a bar on stderr after `_PROGRESS_DELAY_SECONDS`.

    If stderr is not a terminal, only notices (calls with `total` 0) are printed.
    """

    def __init__(self) -> None:
        self._task_name, self._start_time, self._last_draw_time = "", 0.0, 0.0
        self._bar: Progress | None = None

    def __call__(self, task_name: str, completed: int, total: int) -> None:
        if task_name != self._task_name or completed >= total:
            self._clear_bar()
            self._task_name, self._start_time = task_name, monotonic()
        if not total:
            print_notice(task_name)
        elif sys.stderr.isatty() and monotonic() > max(
            self._start_time + _PROGRESS_DELAY_SECONDS, self._last_draw_time + _REDRAW_INTERVAL_SECONDS
        ):
            self._bar, self._last_draw_time = self._bar or self._create_bar(task_name), monotonic()
            self._bar.update(self._bar.task_ids[0], completed=completed, total=total, refresh=True)

    def _create_bar(self, task_name: str) -> Progress:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        console = Console(stderr=True, get_time=lambda: monotonic())
        bar = Progress(console=console, transient=True, auto_refresh=False, redirect_stdout=False)
        bar.add_task(escape(replace_control_characters(task_name)))
        bar.start()
        # Restore the cursor even if the command fails.
        click.get_current_context().call_on_close(self._clear_bar)
        return bar

    def _clear_bar(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None


def _to_json_value(value: Any) -> object:
    if isinstance(value, date):
        return value.isoformat()
    return dataclasses.asdict(value) if dataclasses.is_dataclass(type(value)) else str(value)
