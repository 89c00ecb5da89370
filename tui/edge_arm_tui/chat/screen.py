"""The chat screen."""

import asyncio
from asyncio import to_thread
from collections.abc import Callable, Iterable
from time import monotonic
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Footer, Static

from edge_arm import Change, EdgeArmError, Entry, Memory, notifications
from edge_arm_tui import actions, labels
from edge_arm_tui.chat import clipboard, day_summary
from edge_arm_tui.chat.composer import Composer
from edge_arm_tui.chat.conversations import ConversationsDialog
from edge_arm_tui.chat.reinterpret_flow import run_reinterpret_flow
from edge_arm_tui.chat.reminder_banner import ReminderBanner
from edge_arm_tui.chat.streaming import stream_turn_events
from edge_arm_tui.chat.turn_view import TurnView
from edge_arm_tui.dialogs import TextInputDialog
from edge_arm_tui.formatting import WITHHELD_NOTICE, parse_slash_command
from edge_arm_tui.purge_flow import run_purge_flow
from edge_arm_tui.tab_screen import TabScreen
from edge_arm_tui.top_bar import TopBar
from edge_arm_tui.workers import get_app, get_session, run_as_job, show_notification

_DELIVERY_RETRY_SECONDS = 60
_MAX_MOUNTED_TURNS = 20
"""Maximum number of mounted turns. Every redraw lays out all of them, so older turns are unmounted."""
_WELCOME_MARKUP = """[b]Type as you would to a person.[/] It all stays on this machine. Try:

  [$text-secondary]The spare key is under the green watering can.[/]
  [$text-secondary]Add milk and bread to the shopping list.[/]
  [$text-secondary]Remind me in 2 minutes to stretch.[/]

[@click=app.import]Ctrl+O imports[/] your notes, calendar, contacts or bank statements."""
_RETURNING_USER_MARKUP = "[$text-muted]Tell me something, or ask. [@click=screen.chats]F3[/] has your earlier chats.[/]"
_PRIVATE_MODE_MARKUP = (
    "[b]This conversation is private.[/] I can recall, but I store nothing of it. [b]Ctrl+N[/] ends it."
)
_EARLIER_LINK_MARKUP = "[@click=screen.earlier]/earlier shows older messages[/]"


class ChatScreen(TabScreen):
    AUTO_FOCUS = "Composer"
    FOOTER_KEYS = "f1 ctrl+g f2 f3 ctrl+n ctrl+q", "ctrl+y ctrl+r ctrl+o f9"
    BINDINGS: ClassVar[list[BindingType]] = [
        *actions.build_bindings("chat"),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._composer, self.banner = Composer(), ReminderBanner()
        self._intro_text = Static(_WELCOME_MARKUP, id="opening")
        self._transcript_view = VerticalScroll(self._intro_text, id="log", can_focus=False)
        self._sidebar, self._compact_summary = Static(id="aside", markup=False), Static(id="glance", markup=False)
        self._command_hints, self._greeting = Static(id="hints", markup=False), ""
        self._turn_lock, self.input_ready = asyncio.Lock(), asyncio.Event()
        self._mounted_turn_limit = _MAX_MOUNTED_TURNS
        self._stop_count, self._next_delivery_time = 0, 0.0
        self._is_private = False
        """Set immediately on request. The assistant switches mode later, once `_turn_lock` is acquired."""

    def compose(self) -> ComposeResult:
        chat_column = Vertical(
            self._transcript_view, self._compact_summary, self.banner, self._command_hints, self._composer, id="talk"
        )
        yield from (
            TopBar("chat"),
            Horizontal(chat_column, self._sidebar),
            Footer(compact=True, show_command_palette=False),
        )

    def on_mount(self) -> None:
        self.set_focus(self._composer)
        self.input_ready.set()

    def on_resize(self) -> None:
        self.call_after_refresh(self.reload_content)

    def on_text_area_changed(self) -> None:
        command = parse_slash_command(self._composer.text)
        completions = actions.find_completions(command[0]) if command else []
        if completions or self._command_hints.display:
            lines = [f"{actions.format_command(action):<16}{action.help}" for action in completions]
            self._command_hints.display = bool(completions)
            self._command_hints.update(
                "\n".join(lines) if len(lines) < 5 else "  ".join(f"/{action.name}" for action in completions)
            )

    async def on_composer_sent(self) -> None:
        text = self._composer.submitted_messages.pop(0)
        if not (command := parse_slash_command(text)):
            self._send_message(text)
            return
        name, argument = command
        completions = (
            [actions.SLASH_COMMANDS[name]] if name in actions.SLASH_COMMANDS else actions.find_completions(name)
        )
        if len(completions) != 1 or (argument and not completions[0].argument):
            self._composer.insert(text)
            show_notification(
                self, "That is no command. F1 lists them; to send it as a message, leave out the slash.", is_error=True
            )
            return
        namespace = self.app if completions[0].scope == "app" else self
        await self.app.run_action(("", completions[0].name, tuple(filter(None, [argument]))), namespace)

    def action_page(self, step: int) -> None:
        self._transcript_view.scroll_page_up(animate=False) if step < 0 else self._transcript_view.scroll_page_down(
            animate=False
        )

    def action_stop(self) -> None:
        self._stop_count += 1
        if self._turn_lock.locked():
            get_session(self).assistant.stop()

    def action_new(self) -> None:
        self._begin_conversation(None)

    def action_private(self) -> None:
        self._begin_conversation(None, private=True)

    def action_helpful(self) -> None:
        self._rate_last_answer(True)

    def action_unhelpful(self) -> None:
        self._rate_last_answer(False)

    async def action_evidence(self) -> None:
        if turn := next((turn for turn in reversed(self.query(TurnView)) if turn.recalled_hits), None):
            await self.app.run_action(("app", "memories", tuple(hit.memory.id for hit in turn.recalled_hits)))
        else:
            show_notification(self, "No answer here rests on a memory yet.")

    @run_as_job
    async def action_meant(self) -> None:
        if not (turn := self._find_last_saving_turn()):
            show_notification(self, "Nothing was saved here, so there is nothing to put right.")
        elif result := await run_reinterpret_flow(get_app(self), turn.change):
            turn.replace_change(*result)
            self.reload_content()

    @run_as_job
    async def action_copy(self) -> None:
        replies = [turn.reply.text for turn in self.query(TurnView) if turn.reply.text]
        if text := self.get_selected_text() or "".join(replies[-1:]):
            await clipboard.copy_text(get_app(self), text)
        else:
            show_notification(self, "There is no reply to copy yet.")

    @run_as_job
    async def action_remember(self, text: str = "") -> None:
        if self._is_private:
            show_notification(self, "A private conversation stores nothing. Ctrl+N ends it.", is_error=True)
        elif text := text or await TextInputDialog("Remember", "What should I keep?").prompt_text(self):
            self._send_message(f"Remember that {text}")

    @run_as_job
    async def action_forget(self, text: str = "") -> None:
        if text := text or await TextInputDialog("Forget", "Describe what to erase.").prompt_text(self):
            run_purge_flow(get_app(self), text)

    @run_as_job
    async def action_undo(self) -> None:
        if not (turn := self._find_last_saving_turn()):
            show_notification(self, "Nothing was saved here, so there is nothing to undo.")
            return
        undo_change = await to_thread(get_session(self).bank.undo, turn.change)
        if undo_change.restored:
            restored_text, added_text = (
                _quote_memories(memories) for memories in (undo_change.restored, turn.change.added)
            )
            turn.replace_change(
                Change(turn.change.added), f"Undone, so both are current: {restored_text} and {added_text}."
            )
        elif undo_change.retired:
            turn.replace_change(
                Change(),
                f"Undone. I took back {_quote_memories(undo_change.retired)}. F2 can restore it, or erase it for good.",
            )
        else:
            turn.replace_change(Change(), "You had said that before, so it stays. F2 can set it aside.")
        self.reload_content()

    @run_as_job
    async def action_done(self) -> None:
        await self._resolve_reminder(get_session(self).bank.organizer.done)

    @run_as_job
    async def action_snooze(self) -> None:
        await self._resolve_reminder(get_session(self).bank.organizer.snooze)

    async def show_due_reminders(self) -> None:
        """Show the due reminders in the banner, newest first, until they are done or snoozed.

        The terminal bell sounds once per reminder.
        """
        organizer, displayed_entries = get_session(self).bank.organizer, self.banner.entries
        due_entries, now = await to_thread(lambda: (organizer.due(include_imported=False)[::-1], organizer.now()))
        new_entries = [entry for entry in due_entries if entry not in displayed_entries]
        if due_entries != displayed_entries:
            self.banner.set_entries(due_entries, now.date(), get_app(self).revealed)
            self.reload_content()
        has_undelivered = await to_thread(organizer.has_undelivered_reminders) if new_entries else False
        if has_undelivered:
            self.app.bell()
        if new_entries and self.app.screen is not self:
            show_notification(self, f"Reminder: {labels.format_record_text(new_entries[0], False)}")
        if new_entries or (due_entries and monotonic() >= self._next_delivery_time):
            self._next_delivery_time = monotonic() + _DELIVERY_RETRY_SECONDS
            self._deliver_reminders()

    @run_as_job
    async def _deliver_reminders(self) -> None:
        """Deliver the due reminders.

        If a `reminder_command` is configured, the app may be unattended, so only that command counts as delivery.
        """
        organizer = get_session(self).bank.organizer
        if await to_thread(notifications.get_reminder_command):
            await to_thread(notifications.deliver_due_reminders, organizer)
        else:
            await to_thread(organizer.deliver_reminders)

    async def _resolve_reminder(self, operation: Callable[[Entry], None]) -> None:
        if not self.banner.entries:
            show_notification(self, "No reminder is ringing.")
            return
        await to_thread(operation, self.banner.entries[0])
        await self.show_due_reminders()

    @run_as_job
    async def action_chats(self) -> None:
        if not (selection := await self.app.push_screen_wait(ConversationsDialog())):
            return
        operation, conversation = selection
        bank = get_session(self).bank
        if operation == "resume":
            self._begin_conversation(conversation)
        else:
            run_purge_flow(get_app(self), await to_thread(bank.select, conversation=conversation))

    @run_as_job
    async def action_earlier(self) -> None:
        if not get_session(self).assistant.private:
            self._mounted_turn_limit += _MAX_MOUNTED_TURNS
            async with self._turn_lock:
                await self._rebuild_transcript()
            self._transcript_view.scroll_home(animate=False)

    @run_as_job
    async def reload_content(self) -> None:
        bank, revealed = get_session(self).bank, get_app(self).revealed
        summary = await to_thread(day_summary.load_day_summary, bank.organizer)
        self._sidebar.update(day_summary.render_sidebar_summary(summary, revealed))
        self._compact_summary.update(day_summary.render_compact_summary(summary, revealed))
        self.banner.set_entries(self.banner.entries, summary.today, revealed)
        for turn in self.query(TurnView):
            turn.update_notes()
        if not self._greeting:
            self._greeting = _RETURNING_USER_MARKUP if await to_thread(lambda: any(bank.browse())) else _WELCOME_MARKUP
            self._intro_text.update(self._greeting)

    async def clear_content(self) -> None:
        """Clear and redraw the chat, first stopping any reply in progress, which may contain purged text."""
        if self._turn_lock.locked():
            get_session(self).assistant.stop()
        async with self._turn_lock:
            self._sidebar.update("")
            self._compact_summary.update("")
            self._composer.clear_input_history()
            await self.show_due_reminders()
            await self._rebuild_transcript()

    async def _rebuild_transcript(self) -> None:
        """Replace the mounted turns with the messages of the stored transcript."""
        session, limit = get_session(self), 2 * self._mounted_turn_limit
        messages = await to_thread(session.bank.transcript, session.assistant.conversation, limit)
        with self.app.batch_update():
            await self._transcript_view.query(TurnView).remove()
            turn = None
            for message in messages:
                if message.role == "user" or not turn or turn.reply.text:
                    message_text = f"{message.speaker}: {message.text}" if message.speaker else message.text
                    await self._transcript_view.mount(turn := TurnView(message_text if message.role == "user" else ""))
                if message.role == "assistant":
                    text = WITHHELD_NOTICE if message.unsupported else message.text
                    await turn.reply.append_text(text, markdown="“" not in text)
                    await turn.reply.finish_reply()
        private = session.assistant.private
        get_app(self).update_speaker_label()
        self._intro_text.update(
            _EARLIER_LINK_MARKUP if messages else _PRIVATE_MODE_MARKUP if private else self._greeting or _WELCOME_MARKUP
        )
        self._intro_text.display = len(messages) in (0, limit)
        self._transcript_view.anchor(bool(messages))
        if not messages:
            self._transcript_view.scroll_home(animate=False)

    def _find_last_saving_turn(self) -> TurnView | None:
        return next((turn for turn in reversed(self.query(TurnView)) if turn.change.added), None)

    def _send_message(self, text: str) -> None:
        if not self._is_private:
            get_session(self).pending_messages.append(text)
        self._run_turn(self._add_turn(text), text, self._is_private, self._stop_count)

    def _add_turn(self, text: str) -> TurnView:
        self._intro_text.display = self._intro_text.display and bool(self.query(TurnView))
        self._transcript_view.mount(turn := TurnView(text))
        turn.update_notes(wait_status="waiting")
        self._transcript_view.anchor()
        return turn

    @run_as_job
    async def _run_turn(self, turn: TurnView, text: str, private: bool, initial_stop_count: int) -> None:
        from edge_arm.assistant import Forgetting

        session, reach = get_session(self), None
        async with self._turn_lock:
            if not private:
                session.pending_messages.popleft()
            if not turn.is_attached:  # The transcript was rebuilt while this turn was queued.
                turn = self._add_turn(text)
            turns = list(self.query(TurnView))
            for previous_turn in turns[: turns.index(turn)][-1:]:
                previous_turn.update_notes(show_key_hints=False)
            try:
                async for event in stream_turn_events(
                    session.assistant, text, lambda: session.is_closing or self._stop_count != initial_stop_count
                ):
                    if isinstance(event, Forgetting):
                        reach = event.reach
                    else:
                        await turn.apply_event(event)
            except EdgeArmError as error:
                turn.update_notes(wait_status="", notice=str(error))
                self._composer.insert("" if self._composer.text else text)
            get_app(self).update_speaker_label()
            if excess_turns := turns[: turns.index(turn)][: -self._mounted_turn_limit]:
                await self._transcript_view.remove_children(excess_turns)
                self._intro_text.update(_EARLIER_LINK_MARKUP)
                self._intro_text.display = not session.assistant.private
        if reach:
            run_purge_flow(get_app(self), reach, on_cancel=lambda: turn.update_notes(notice="Nothing was erased."))
        await get_app(self).refresh_from_store()
        self.reload_content()
        if not self._turn_lock.locked():
            get_app(self).prepare_next_turn()

    def _begin_conversation(self, conversation: str | None, *, private: bool = False) -> None:
        self._is_private = private
        self._composer.clear_input_history()
        self.action_stop()
        self._switch_conversation(conversation, private)

    @run_as_job
    async def _switch_conversation(self, conversation: str | None, private: bool) -> None:
        async with self._turn_lock:
            await to_thread(get_session(self).assistant.begin, conversation, private=private)
            self._mounted_turn_limit = _MAX_MOUNTED_TURNS
            await self._rebuild_transcript()
        self.reload_content()
        get_app(self).prepare_next_turn()

    @run_as_job
    async def _rate_last_answer(self, helpful: bool) -> None:
        turn = next((turn for turn in reversed(self.query(TurnView)) if turn.answer), None)
        answer = turn.answer if turn else None
        lessons = await to_thread(get_session(self).assistant.rate, answer, helpful) if answer else []
        if turn and lessons:
            turn.update_notes(
                notice=f"Learned: that {'answers' if helpful else 'does not answer'} this question.",
                show_key_hints=False,
            )
            get_app(self).prepare_next_turn()
        else:
            show_notification(
                self, "Nothing was learned: the last reply used no memory, the chat is private, or learning is off."
            )


def _quote_memories(memories: Iterable[Memory]) -> str:
    return " and ".join(f"“{labels.format_record_text(memory, False, 80)}”" for memory in memories)
