"""Table of all app actions, the source of the key bindings, slash commands, palette and help."""

from typing import NamedTuple

from textual.binding import Binding, BindingType


class Action(NamedTuple):
    scope: str
    name: str
    """Suffix of the scope's `action_NAME` method. In the app and chat scopes, also the slash command name."""
    key: str
    title: str
    help: str
    argument: str = ""


SCOPE_HEADINGS = {
    "app": "Anywhere",
    "chat": "In the chat",
    "today": "In Today",
    "people": "In People",
    "memory": "In Memory",
    "browser": "In the list of memories",
    "replaced": "In Recently replaced",
}
_PRIORITY_SCOPES = ("app", "chat")
"""Scopes with priority bindings and slash commands. Other scopes bind letters, which text inputs must receive."""
ACTIONS = (
    Action("app", "help", "f1", "Help", "Show keys and commands"),
    Action("app", "tab", "ctrl+g", "Next tab", "Go to the next tab"),
    Action("app", "chat", "", "Chat", "Go to the chat; so does Esc"),
    Action("app", "today", "", "Today", "See the week, the reminders and the lists"),
    Action("app", "people", "", "People", "See everyone who is known"),
    Action("app", "memory", "f2", "Memory", "Browse what is remembered"),
    Action("app", "replaced", "", "Recently replaced", "See what was replaced, and undo it"),
    Action("app", "overview", "f4", "Overview", "See the budget, conflicts and what is fading"),
    Action("app", "reveal", "ctrl+r", "Reveal", "Show codes and hidden memories, or mask them"),
    Action("app", "who", "ctrl+y", "Who is typing", "Say who is typing", argument="NAME"),
    Action("app", "import", "ctrl+o", "Import", "Read a file, folder or chat export", argument="PATH"),
    Action("app", "sync", "", "Sync", "Read again the imported files that have changed"),
    Action("app", "settings", "f9", "Settings", "Change the budget, profile or model"),
    Action("app", "theme", "", "Theme", "Change the colours"),
    Action("app", "quit", "ctrl+q", "Quit", "Leave; all is saved"),
    Action("chat", "chats", "f3", "Chats", "Resume, search or delete conversations"),
    Action("chat", "new", "ctrl+n", "New", "Start a new conversation"),
    Action("chat", "private", "", "Private chat", "Start one that stores nothing"),
    Action("chat", "stop", "escape", "Stop", "Stop the reply"),
    Action("chat", "evidence", "ctrl+l", "Open", "Open the memories behind the last answer"),
    Action("chat", "helpful", "f5", "Helpful", "The last memories answered me"),
    Action("chat", "unhelpful", "f6", "Not helpful", "The last memories were wrong"),
    Action("chat", "undo", "f7", "Undo", "Take back what was last saved or replaced"),
    Action("chat", "meant", "ctrl+f", "I meant", "Put right how the last message was taken"),
    Action("chat", "done", "ctrl+t", "Done", "Tick off the reminder that is ringing"),
    Action("chat", "snooze", "ctrl+s", "Snooze", "Have it ring again in 10 minutes"),
    Action("chat", "copy", "f8", "Copy", "Copy the selection or the last reply"),
    Action("chat", "earlier", "", "Earlier", "Show earlier messages"),
    Action("chat", "remember", "", "Remember", "Keep this as a fact", argument="TEXT"),
    Action("chat", "forget", "", "Forget", "Erase this for good, after a preview", argument="TEXT"),
    Action("today", "side", "right,left", "Other side", "Go between the week and the lists"),
    Action("today", "tick", "space", "Tick", "Tick it off, or open it again"),
    Action("today", "add", "a", "Add", "Add an item, an event or a reminder"),
    Action("today", "move", "m", "Move", "Give it another day or time"),
    Action("today", "snooze", "z", "Snooze", "Put off a due reminder for 10 minutes"),
    Action("today", "undo", "u", "Undo", "Take back the last change made here"),
    Action("people", "side", "right,left", "Other side", "Go between the names and the card"),
    Action("people", "search", "slash", "Find", "Find a name"),
    Action("people", "correct", "c", "Correct", "Replace the fact under the cursor"),
    Action("people", "forget", "x", "Erase", "Erase that fact, or the person, after a preview"),
    Action("memory", "view", "v", "Next view", "Go to All, Recently replaced or Overview"),
    Action("browser", "open", "enter", "Read", "Read it in full; Esc returns to the list"),
    Action("browser", "pin", "p", "Pin", "Pin or unpin: it never fades"),
    Action("browser", "correct", "c", "Correct", "Replace it; the old becomes history"),
    Action("browser", "hide", "h", "Hide", "Mask it wherever it shows unasked, or stop that"),
    Action("browser", "release", "r", "Set aside", "Take it out of recall"),
    Action("browser", "restore", "u", "Restore", "Bring back what was set aside or replaced"),
    Action("browser", "purge", "x", "Erase", "Erase it for good, after a preview"),
    Action("browser", "unlearn", "l", "Unlearn", "Undo what was learned about it"),
    Action("browser", "standing", "i", "Instruction", "Make it hold in every turn, or stop that"),
    Action("browser", "essential", "e", "Essential", "Have the chat model always know it, or stop that"),
    Action("browser", "add", "a", "Add", "Add a fact or a standing instruction"),
    Action("browser", "select", "space", "Select", "Choose several to act on at once"),
    Action("browser", "search", "slash", "Search", "Search by words and by meaning"),
    Action("browser", "kind", "k", "Kind", "Filter by kind"),
    Action("browser", "status", "s", "Status", "Filter by status"),
    Action("browser", "source", "f", "Source", "Filter by source"),
    Action("browser", "period", "w", "When", "Filter by when it was said"),
    Action("browser", "order", "o", "Order", "Change the order"),
    Action("replaced", "undo", "u", "Undo", "Make the old one current again"),
)
SLASH_COMMANDS = {action.name: action for action in ACTIONS if action.scope in _PRIORITY_SCOPES}


def build_bindings(scope: str, namespace: str = "") -> list[BindingType]:
    return [
        Binding(
            action.key, namespace + action.name, action.title, priority=scope in _PRIORITY_SCOPES, tooltip=action.help
        )
        for action in ACTIONS
        if action.scope == scope and action.key
    ]


def find_completions(prefix: str) -> list[Action]:
    """Return the actions whose slash command starts with `prefix`, with an exact match first."""
    return sorted(
        (action for name, action in SLASH_COMMANDS.items() if name.startswith(prefix)),
        key=lambda action: action.name != prefix,
    )


def format_key(action: Action) -> str:
    return {"escape": "Esc", "slash": "/", "right,left": "← →"}.get(action.key) or (
        action.key.title() if action.key[1:] else action.key
    )


def format_command(action: Action) -> str:
    return f"/{action.name} {action.argument}".strip() if action.scope in _PRIORITY_SCOPES else ""
