"""Copy text to the system clipboard or through the terminal."""

import os
from asyncio import to_thread
from contextlib import suppress

from edge_arm_tui.base_app import BaseApp


async def copy_text(app: BaseApp, text: str) -> None:
    """Copy `text` through the terminal and, outside SSH, to the system clipboard.

    Over SSH only the terminal can access the user's clipboard, and it does not report success.
    """
    import pyperclip

    app.copy_to_clipboard(text)
    if "SSH_CONNECTION" not in os.environ:
        with suppress(pyperclip.PyperclipException):
            await to_thread(pyperclip.copy, text)
            app.show_notification("Copied.")
            return
    app.show_notification(
        "Sent to your terminal, which may not support copying. If not, hold Shift and select with the mouse."
    )
