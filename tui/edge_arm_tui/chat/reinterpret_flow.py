"""Dialog sequence that lets the user correct the interpretation of a misparsed message."""

from asyncio import to_thread

from textual.suggester import SuggestFromList

from edge_arm import Change, Memory, Reach
from edge_arm_tui import labels
from edge_arm_tui.base_app import BaseApp
from edge_arm_tui.dialogs import MenuDialog, TextInputDialog

_MAX_OPTIONS_PER_GROUP = 3
_LIST_ITEM_OPTION, _NOT_A_FACT_OPTION, _KEEP_BOTH_OPTION, _OTHER_LIST_OPTION = "item", "no fact", "both", "other list"


async def run_reinterpret_flow(app: BaseApp, change: Change) -> tuple[Change, str] | None:
    """Ask the user how to reinterpret the message that caused `change`, and apply the selection.

    Return the resulting change and a notice that describes it, or None if the user cancels.
    """
    bank, new_memory = app.session.bank, change.added[-1]
    similar_hits, list_names = await to_thread(lambda: (bank.search(new_memory.text, 8), list(bank.organizer.lists())))
    saved_ids = {memory.id for memory in change.added}
    candidates = sorted(
        (hit.memory for hit in similar_hits if hit.memory.id not in saved_ids),
        key=lambda other_memory: other_memory.id != new_memory.conflict,
    )
    options: list[tuple[str, tuple[str, str] | Memory]] = []
    if change.retired or new_memory.conflict:
        options.append(("Keep both", (_KEEP_BOTH_OPTION, "")))
    for candidate in [memory for memory in candidates if memory.kind != "passage"][:_MAX_OPTIONS_PER_GROUP]:
        options.append((f"This replaces “{labels.format_record_text(candidate, app.revealed, 50)}”", candidate))
    options += [
        (f"This is a list item: {list_name}", (_LIST_ITEM_OPTION, list_name))
        for list_name in (list_names or ["shopping"])[-_MAX_OPTIONS_PER_GROUP:]
    ]
    options += [
        ("This is an item on another list…", (_OTHER_LIST_OPTION, "")),
        ("This is not a fact", (_NOT_A_FACT_OPTION, "")),
    ]
    menu = MenuDialog(
        "What did you mean?", labels.format_record_text(new_memory, app.revealed, 140), [label for label, _ in options]
    )
    if (selected_index := await app.push_screen_wait(menu)) is None:
        return None
    selection = options[selected_index][1]
    if isinstance(selection, Memory):
        settle_change = await to_thread(bank.settle, new_memory.id, replace=True, older=selection.id)
        return Change(change.added, (*change.retired, *settle_change.retired)), ""
    option_kind, list_name = selection
    if option_kind == _OTHER_LIST_OPTION and not (
        list_name := await TextInputDialog("List", "Which list?", suggester=SuggestFromList(list_names)).prompt_text(
            app
        )
    ):
        return None
    await to_thread(bank.restore, Reach(change.retired))
    await to_thread(bank.settle, new_memory.id, replace=False)
    if option_kind == _KEEP_BOTH_OPTION:
        return Change(change.added), "Both are kept."
    if option_kind == _NOT_A_FACT_OPTION:
        return Change(tuple(await to_thread(bank.demote, Reach(change.added)))), "Kept as a passing remark."
    await to_thread(bank.entry_editor.add_memory_to_list, new_memory.id, list_name)
    return Change(change.added), f"It is on the list: {list_name}."
