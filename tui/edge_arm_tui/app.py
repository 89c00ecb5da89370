"""The Textual app: screen navigation, global actions, and opening the bank in the background."""

from asyncio import to_thread
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

from textual.app import SystemCommand
from textual.binding import BindingType
from textual.screen import ModalScreen, Screen
from textual.suggester import SuggestFromList
from textual.timer import Timer

import edge_arm
from edge_arm import DamagedError, EdgeArmError, Settings, replace_control_characters
from edge_arm_tui import actions, formatting, themes
from edge_arm_tui.base_app import BaseApp
from edge_arm_tui.browser.overview import OverviewScreen
from edge_arm_tui.browser.replacements import ReplacedScreen
from edge_arm_tui.browser.screen import BrowserScreen
from edge_arm_tui.chat.screen import ChatScreen
from edge_arm_tui.dialogs import ChoiceDialog, MenuDialog, PathSuggester, TextInputDialog
from edge_arm_tui.help import HelpDialog
from edge_arm_tui.people.screen import PeopleScreen
from edge_arm_tui.session import OPENING_TASK_NAME, AppClosingError, BankOpener
from edge_arm_tui.settings import change_settings
from edge_arm_tui.tab_screen import WIDE_LAYOUT_MIN_COLUMNS, TabScreen
from edge_arm_tui.today.screen import TodayScreen
from edge_arm_tui.workers import run_as_job

_POLL_INTERVAL_SECONDS = 1
_SYNC_INTERVAL_SECONDS = 300
_REVEAL_TIMEOUT_SECONDS = 60
_SCOPES_BY_SCREEN: dict[type, tuple[str, ...]] = {
    ChatScreen: ("chat",),
    TodayScreen: ("today",),
    PeopleScreen: ("people",),
    BrowserScreen: ("memory", "browser"),
    ReplacedScreen: ("memory", "replaced"),
    OverviewScreen: ("memory",),
}


class EdgeArmApp(BaseApp):
    TITLE = "edge-arm"
    CSS_PATH = "app.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE_LAYOUT_MIN_COLUMNS, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = actions.build_bindings("app")

    def __init__(self, opener: BankOpener | None = None, *, demo: bool = False) -> None:
        super().__init__(opener or (lambda progress: edge_arm.MemoryBank.open(progress=progress)))
        self.chat_screen, self._is_demo = ChatScreen(), demo
        self._saved_theme = Settings.load().theme
        self._last_store_error = ""
        self._mask_timer: Timer | None = None
        for theme in (themes.DARK_THEME, themes.LIGHT_THEME):
            self.register_theme(theme)
        self.theme = themes.DARK_THEME.name

    def get_default_screen(self) -> Screen[Any]:
        return self.chat_screen

    async def on_mount(self) -> None:
        for theme in self.available_themes.values():
            # The custom themes replace Textual's defaults. With NO_COLOR, ANSI themes render black on black.
            if theme.name in ("textual-dark", "textual-light") or (theme.ansi and self.no_color):
                self.unregister_theme(theme.name)
        self.theme = self._saved_theme if self._saved_theme in self.available_themes else self.theme
        self._saved_theme = self.theme
        self.theme_changed_signal.subscribe(self, lambda _: self._save_theme())
        await self.chat_screen.input_ready.wait()  # Otherwise keys typed during startup are dropped.
        self.run_worker(self._open_session())

    def on_unmount(self) -> None:
        self.session.request_stop()

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return {"rule": "#777777"}

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for action in actions.ACTIONS:
            if action.scope in ("app", *_SCOPES_BY_SCREEN.get(type(screen), ())):
                key_hint = f" ({actions.format_key(action)})" if action.key else ""
                target = self if action.scope == "app" else screen
                yield SystemCommand(action.title, action.help + key_hint, partial(self.run_action, action.name, target))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        """Disable every action in `SLASH_COMMANDS` except quit while a modal dialog is open."""
        is_app_action = action != "quit" and action in actions.SLASH_COMMANDS
        return not (is_app_action and isinstance(self.screen, ModalScreen))

    def action_help(self) -> None:
        self.push_screen(HelpDialog())

    def action_theme(self) -> None:
        self.search_themes()

    def action_tab(self) -> None:
        next_screen_classes = {ChatScreen: TodayScreen, TodayScreen: PeopleScreen, PeopleScreen: BrowserScreen}
        screen_class = next_screen_classes.get(type(self.screen))  # type: ignore[arg-type]
        self._navigate_to(screen_class() if screen_class else None)

    def action_chat(self) -> None:
        self._navigate_to(None)

    def action_today(self) -> None:
        self._navigate_to(TodayScreen())

    def action_people(self) -> None:
        self._navigate_to(PeopleScreen())

    def action_memory(self) -> None:
        self._navigate_to(None if isinstance(self.screen, BrowserScreen) else BrowserScreen())

    def action_memories(self, *ids: int) -> None:
        self._navigate_to(BrowserScreen(ids))

    def action_replaced(self) -> None:
        self._navigate_to(ReplacedScreen())

    def action_overview(self) -> None:
        self._navigate_to(None if isinstance(self.screen, OverviewScreen) else OverviewScreen())

    def action_reveal(self) -> None:
        self._set_revealed(not self.revealed)

    @run_as_job
    async def action_who(self, name: str = "") -> None:
        if not name:
            speakers = await to_thread(self.session.bank.speakers)
            selected_index = await self.push_screen_wait(
                MenuDialog("Who is typing?", "", ["You", *speakers, "Someone else…"])
            )
            is_new_speaker = selected_index == len(speakers) + 1
            if selected_index is None or (
                is_new_speaker
                and not (name := await TextInputDialog("Who is typing?", "What is their name?").prompt_text(self))
            ):
                return
            name = name or ["", *speakers][selected_index]
        self.session.assistant.speaker = name
        self.update_speaker_label()

    @run_as_job
    async def action_settings(self) -> None:
        await change_settings(self)

    @run_as_job
    async def action_import(self, path: str = "") -> None:
        dialog = TextInputDialog(
            "Import", "A file, a folder or a chat export. → completes the path.", suggester=PathSuggester()
        )
        if not (path := path or await dialog.prompt_text(self)):
            return
        ingest = partial(self.session.bank.ingest, path.strip("'\""), progress=self.session.report_progress)
        with self.show_activity("Importing"):
            preview = await to_thread(ingest, dry_run=True)
            question = f"{', '.join(preview.speakers[:8])} speak here. Type the name that is you, or press Esc."
            dialog = TextInputDialog(
                "Who are you?", question, suggester=SuggestFromList(preview.speakers, case_sensitive=False)
            )
            own_speaker_name = await self.push_screen_wait(dialog) if preview.speakers else None
            report = await to_thread(ingest, me=own_speaker_name)
        await self.refresh_from_store()
        report.replacements = [
            (edge_arm.mask_record(old_memory), edge_arm.mask_record(new_memory))
            for old_memory, new_memory in report.replacements
        ]
        # Too long for a transient notification.
        if report.replacements or report.skipped or report.remarks:
            await self.push_screen(ChoiceDialog("Imported", formatting.format_import_report(report)))
        else:
            self.show_notification("\n".join(formatting.format_import_report(report)))

    @run_as_job
    async def action_sync(self) -> None:
        with self.show_activity("Reading"):
            report = await to_thread(self.session.bank.sync, self.session.report_progress)
        await self.refresh_from_store()
        report.replacements = [
            (edge_arm.mask_record(old_memory), edge_arm.mask_record(new_memory))
            for old_memory, new_memory in report.replacements
        ]
        self.show_notification("\n".join(formatting.format_import_report(report)))

    async def _open_session(self) -> None:
        self.activity = OPENING_TASK_NAME
        try:
            try:
                await to_thread(self.session.open)
            except DamagedError as error:
                if not await self.offer_repair(str(error)):
                    raise
                await to_thread(self.session.open)
            if losses := await to_thread(self.session.bank.losses):
                self.clear_notifications()
                await self.offer_repair(" ".join(losses))
            self._erasure_count = await to_thread(self.session.bank.erasures)
        except EdgeArmError as error:
            self.exit(error)
            return
        except AppClosingError:
            return
        self.activity = ""
        self.bank_opened.set()
        self._poll_store()
        self.set_interval(_POLL_INTERVAL_SECONDS, self._poll_store)
        self.set_interval(_SYNC_INTERVAL_SECONDS, self.sync_if_idle)
        self.prepare_next_turn()
        self.start_maintenance()
        if self._is_demo:
            self.show_notification(
                "Six months of an invented life. Ask it something, or press Ctrl+G to go through the tabs."
            )

    @run_as_job
    async def _poll_store(self) -> None:
        if not self._refresh_lock.locked():
            try:
                await self.refresh_from_store()
                await self.chat_screen.show_due_reminders()
                self._last_store_error = ""
            except EdgeArmError as error:
                if self._last_store_error != str(error):  # Report the error once, not on every poll.
                    self._last_store_error = str(error)
                    raise

    @run_as_job
    async def _save_theme(self) -> None:
        if self.theme != self._saved_theme:
            self._saved_theme = self.theme
            await to_thread(Settings.update, theme=self.theme)

    def _navigate_to(self, tab_screen: TabScreen | None) -> None:
        """Switch to `tab_screen` and mask secrets again. None selects the chat, at the bottom of the screen stack."""
        self._set_revealed(False)
        if tab_screen and self.screen is self.chat_screen:
            self.push_screen(tab_screen)
        elif tab_screen:
            self.switch_screen(tab_screen)
        elif self.screen is not self.chat_screen:
            self.pop_screen()

    def _set_revealed(self, revealed: bool) -> None:
        if self._mask_timer:
            self._mask_timer.stop()
        self._mask_timer = (
            self.set_timer(_REVEAL_TIMEOUT_SECONDS, partial(self._set_revealed, False)) if revealed else None
        )
        has_changed, self.revealed = revealed != self.revealed, revealed
        for tab_screen in self.screen_stack if has_changed else ():
            if isinstance(tab_screen, TabScreen):
                tab_screen.reload_content()


def run_app(opener: BankOpener | None = None, *, demo: bool = False) -> None:
    app = EdgeArmApp(opener, demo=demo)
    try:
        error = app.run()
        app.session.close()
    finally:
        for message in app.session.pending_messages:
            print(f"Not saved: {replace_control_characters(message)}")
    if error:
        raise error
    raise SystemExit(app.return_code)
