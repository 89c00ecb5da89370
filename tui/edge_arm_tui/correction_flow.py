"""Dialog sequence that supersedes memories with corrected text in the TUI."""

from asyncio import to_thread

import edge_arm
from edge_arm import Memory, Reach
from edge_arm_tui import labels
from edge_arm_tui.base_app import BaseApp
from edge_arm_tui.dialogs import TextInputDialog


async def run_correction_flow(app: BaseApp, memories: tuple[Memory, ...]) -> None:
    old_text = "\n".join(labels.format_record_text(memory, app.revealed, 140) for memory in memories[:5])
    is_unmasked = app.revealed or edge_arm.masked(memories[0]) == memories[0].text
    new_text = await TextInputDialog(
        "Correct", f"This becomes history:\n{old_text}", memories[0].text if is_unmasked else ""
    ).prompt_text(app)
    if new_text and new_text != memories[0].text:
        await to_thread(app.session.bank.supersede, Reach(memories), new_text)
