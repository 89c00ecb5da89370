"""Dialog sequence that confirms and runs a purge in the TUI."""

from asyncio import to_thread
from collections.abc import Callable

from edge_arm import Reach
from edge_arm_tui import formatting
from edge_arm_tui.base_app import BaseApp
from edge_arm_tui.dialogs import ChoiceDialog
from edge_arm_tui.workers import run_as_job

_ERASE_EVERYWHERE_LABEL = "Erase there too"


@run_as_job
async def run_purge_flow(app: BaseApp, target: Reach | str, on_cancel: Callable[[], object] = lambda: None) -> None:
    """Preview the purge of `target`, ask for confirmation, purge, and show the receipt.

    `on_cancel` is called if the user declines. The worker belongs to `app`, so it outlives the screen that started it.
    """
    bank = app.session.bank
    if not (reach := await to_thread(bank.preview, "purge", target)):
        app.show_notification("I found nothing like that, so nothing is erased.")
        return
    choices = ["Keep", "Erase", _ERASE_EVERYWHERE_LABEL] if reach.stays else ["Keep", "Erase"]
    lines = [*formatting.format_reach(reach), "", "This cannot be undone."]
    if (choice := await app.push_screen_wait(ChoiceDialog("Erase for good?", lines, *choices))) in (None, "Keep"):
        on_cancel()
        return
    with app.show_activity("Erasing"):
        receipt = await to_thread(bank.purge, reach, everywhere=choice == _ERASE_EVERYWHERE_LABEL)
        await app.refresh_from_store()
    await app.push_screen(ChoiceDialog("Receipt", formatting.format_receipt(receipt)))
