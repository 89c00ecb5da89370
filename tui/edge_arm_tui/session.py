"""The app's bank and assistant. Their calls block, so they are made from worker threads."""

from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

import edge_arm
from edge_arm.models import Progress

if TYPE_CHECKING:
    from edge_arm import Assistant, MemoryBank

BankOpener = Callable[[Progress], "MemoryBank"]

OPENING_TASK_NAME = "Opening the memory"
_PROGRESS_INTERVAL_SECONDS = 0.25


class AppClosingError(Exception):
    """Raised to abort a download or an import when the app quits. An aborted import resumes on the next run."""


class Session:
    bank: MemoryBank
    assistant: Assistant

    def __init__(self, opener: BankOpener, progress_callback: Progress) -> None:
        self._opener, self._progress_callback = opener, progress_callback
        self._last_progress_time = 0.0
        self.is_open = self.is_closing = False
        self.pending_messages: deque[str] = deque()
        """Messages submitted outside a private conversation and not yet processed."""

    def open(self) -> None:
        self.bank = self._opener(self.report_progress)
        self.assistant = edge_arm.Assistant(self.bank, progress=self.report_progress)
        self.is_open = True

    def report_progress(self, task_name: str, completed: int, total: int) -> None:
        # Saving pending messages requires an open bank.
        if self.is_closing and 0 < completed < total and not (self.pending_messages and task_name == OPENING_TASK_NAME):
            raise AppClosingError
        if completed >= total or monotonic() - self._last_progress_time > _PROGRESS_INTERVAL_SECONDS:
            self._last_progress_time = monotonic()
            self._progress_callback(task_name, completed, total)

    def request_stop(self) -> None:
        self.is_closing = True
        if self.is_open:
            self.assistant.stop()

    def close(self) -> None:
        """Save the `pending_messages`, then close the assistant and the bank."""
        if self.is_open:
            from edge_arm.assistant import Recalled, Saved

            with self.bank, self.assistant:
                if self.pending_messages and self.assistant.private:
                    self.assistant.begin()
                while self.pending_messages:
                    for event in self.assistant.turn(self.pending_messages[0]):
                        if isinstance(event, Saved | Recalled):
                            break
                    self.pending_messages.popleft()
