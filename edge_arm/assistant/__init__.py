"""The chat assistant. Each turn is an event stream that the CLI, the TUI and the tests consume."""

from edge_arm.assistant.assistant import Assistant
from edge_arm.assistant.events import Answer, Event, Forgetting, Layout, Notice, Recalled, Saved, Text, Waiting

__all__ = ["Answer", "Assistant", "Event", "Forgetting", "Layout", "Notice", "Recalled", "Saved", "Text", "Waiting"]
