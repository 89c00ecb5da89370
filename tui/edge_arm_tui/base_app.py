"""Base app class that gives screens the session, background jobs and synchronization with the store."""

import asyncio
from asyncio import to_thread
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from time import monotonic
from typing import Any

from textual.app import App
from textual.dom import DOMNode
from textual.message import Message
from textual.reactive import var
from textual.screen import ModalScreen
from textual.timer import Timer

import edge_arm
from edge_arm import DamagedError, EdgeArmError, ModelError, Usage, replace_control_characters
from edge_arm_tui import formatting
from edge_arm_tui.dialogs import ChoiceDialog
from edge_arm_tui.session import AppClosingError, BankOpener, Session
from edge_arm_tui.tab_screen import TabScreen

_IDLE_SECONDS = 60


class Progressed(Message):
    def __init__(self, task_name: str, completed: int, total: int) -> None:
        super().__init__()
        self.task_name, self.completed, self.total = task_name, completed, total


class BaseApp(App[EdgeArmError | None]):
    usage: var[Usage | None] = var(None)
    activity = var("")
    speaker_label = var("")
    """Label with the current speaker and the private mode. Empty for the owner in a non-private conversation."""

    def __init__(self, opener: BankOpener) -> None:
        super().__init__()
        self.session = Session(opener, self._post_progress)
        self.bank_opened = asyncio.Event()
        self.revealed = False
        self.hidden_ids: set[int] = set()
        """Ids of the memories hidden in this app instance, which the chat may have rendered earlier."""
        self._erasure_count, self._last_refresh_hour = 0, datetime.min
        self._progress_starts: dict[str, tuple[float, int]] = {}
        self._refresh_lock, self._prepare_lock, self._repair_lock = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()
        self._maintenance_timer: Timer | None = None
        self._last_model_error, self._last_turn_time, self._source_sync_lock = "", 0.0, asyncio.Lock()
        self._has_prompted_for_date = False

    def show_notification(self, text: str, *, is_error: bool = False) -> None:
        timeout_seconds = (10 if is_error else 3) + len(text) / 20
        self.notify(
            replace_control_characters(text),
            severity="error" if is_error else "information",
            timeout=timeout_seconds,
            markup=False,
        )

    def start_job(self, owner: DOMNode, callback: Callable[[], Awaitable[Any]], name: str) -> None:
        """Run `callback` in a worker of `owner` once the bank is open.

        The worker is cancelled when `owner` is removed. An EdgeArmError is shown as a notification.
        """

        async def run_job() -> None:
            await self.bank_opened.wait()
            try:
                await callback()
            except DamagedError as error:
                await self.offer_repair(str(error))
            except EdgeArmError as error:
                self.show_notification(str(error), is_error=True)
            except AppClosingError:
                pass

        owner.run_worker(run_job, name, description=name)  # type: ignore[arg-type]

    @contextmanager
    def show_activity(self, label: str) -> Iterator[None]:
        self.activity = label
        try:
            yield
        finally:
            self.activity = ""

    def update_speaker_label(self) -> None:
        assistant = self.session.assistant
        name = f"{formatting.truncate_to_line(assistant.speaker, 14)} is typing" if assistant.speaker else ""
        self.speaker_label = " · ".join(filter(None, ["Private" * assistant.private, name]))

    def prepare_next_turn(self) -> None:
        """Prepare the assistant for the next turn in the background while the user types."""
        self.start_job(self, self._prepare_assistant, "prepare")

    def start_maintenance(self) -> None:
        self.start_job(self, self._run_maintenance, "keep_up")

    def sync_if_idle(self) -> None:
        if not self.activity and monotonic() - self._last_turn_time >= _IDLE_SECONDS:
            self.start_job(self, self._sync_sources, "sync")

    async def refresh_from_store(self) -> None:
        """Reload the active screen if the store has changed, possibly in another process.

        After a purge, also discard all previously rendered content, because it may contain purged text.
        """
        bank = self.session.bank
        async with self._refresh_lock:
            usage, erasure_count, now = await to_thread(lambda: (bank.usage(), bank.erasures(), bank.now()))
            hour = now.replace(minute=0, second=0, microsecond=0)
            was_purged, has_changed = (
                erasure_count != self._erasure_count,
                (usage, hour) != (self.usage, self._last_refresh_hour),
            )
            self.usage, self._erasure_count, self._last_refresh_hour = usage, erasure_count, hour
            if was_purged:
                self.clear_notifications()
                while isinstance(self.screen, ModalScreen):
                    await self.screen.dismiss()
                self._clipboard = ""
                for tab_screen in self.screen_stack:
                    if isinstance(tab_screen, TabScreen):
                        await tab_screen.clear_content()
                self.prepare_next_turn()
            if (was_purged or has_changed) and isinstance(screen := self.screen, TabScreen):
                screen.reload_content()

    async def offer_repair(self, error_message: str) -> bool:
        """Ask the user to repair the store, and return whether the repair was accepted and succeeded."""
        if self._repair_lock.locked():
            return False
        async with self._repair_lock:
            dialog = ChoiceDialog(
                "The memory is damaged", [error_message, "", formatting.REPAIR_DESCRIPTION], "Repair", "Not now"
            )
            if await self.push_screen_wait(dialog) != "Repair":
                return False
            try:
                with self.show_activity("Repairing"):
                    report = await to_thread(edge_arm.repair, self.session.bank.path if self.session.is_open else None)
            except EdgeArmError as error:
                self.show_notification(str(error), is_error=True)
                return False
            if self.bank_opened.is_set():
                await self.refresh_from_store()
            await self.push_screen_wait(ChoiceDialog("Repaired", formatting.format_repair_report(report)))
            return True

    def on_progressed(self, event: Progressed) -> None:
        if not event.total:
            self.show_notification(event.task_name)
        elif event.completed >= event.total:
            self._progress_starts.pop(event.task_name, None)
            self.activity = ""
        else:
            start_time, initial_completed = self._progress_starts.setdefault(
                event.task_name, (monotonic(), event.completed)
            )
            self.activity = formatting.format_progress(
                event.task_name, event.completed, event.total, initial_completed, monotonic() - start_time
            )

    def _post_progress(self, task_name: str, completed: int, total: int) -> None:
        self.post_message(Progressed(task_name, completed, total))

    async def _prepare_assistant(self) -> None:
        if self._maintenance_timer:
            self._maintenance_timer.stop()
        self._maintenance_timer, self._last_turn_time = (
            self.set_timer(_IDLE_SECONDS, self.start_maintenance),
            monotonic(),
        )
        try:
            # A call blocked in its thread would miss the stop request at shutdown.
            async with self._prepare_lock:
                if not self.session.is_closing:
                    await to_thread(self.session.assistant.prepare)
        except ModelError as error:
            if self._last_model_error != str(error):
                self._last_model_error, self.activity = str(error), ""
                self.show_notification(f"{error} Memory still works.", is_error=True)

    async def _sync_sources(self) -> None:
        def abort_if_closing(task_name: str, completed: int, total: int) -> None:
            if self.session.is_closing and completed < total:
                raise AppClosingError

        if not self._source_sync_lock.locked():
            async with self._source_sync_lock:
                await to_thread(self.session.bank.sync, abort_if_closing)

    async def _run_maintenance(self) -> None:
        report = await to_thread(self.session.bank.consolidate)
        self.sync_if_idle()
        if report.held and not self._has_prompted_for_date:
            self._has_prompted_for_date = True
            lines = [formatting.format_deferred_expiry(report), f"Is today {datetime.now():%-d %B %Y}?"]
            choice = await self.push_screen_wait(ChoiceDialog("Check the clock", lines, "Keep them", "Yes, expire"))
            if choice == "Yes, expire":
                await to_thread(self.session.bank.consolidate, confirm=True)
