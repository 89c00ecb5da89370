"""Lists, the agenda and reminders, computed deterministically from the parser's intents and entity spans."""
