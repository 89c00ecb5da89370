"""An offline assistant and memory store with a fixed disk budget. docs/python.md lists the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from edge_arm import models
from edge_arm.errors import (
    BudgetError,
    DamagedError,
    DiskFullError,
    EdgeArmError,
    InputError,
    ModelError,
    ReadOnlyError,
    StoreError,
)
from edge_arm.records import (
    Change,
    Conversation,
    Count,
    Cut,
    Entry,
    Essential,
    Explanation,
    Hit,
    ImportReport,
    Lesson,
    Memory,
    Message,
    Reach,
    Receipt,
    RepairReport,
    Selection,
    Skip,
    Source,
    Stats,
    Tombstone,
    UpkeepReport,
    Usage,
)
from edge_arm.settings import Settings, format_size
from edge_arm.text.control_characters import replace_control_characters

if TYPE_CHECKING:
    from edge_arm.assistant import Assistant
    from edge_arm.bank import MemoryBank
    from edge_arm.exporters.ics import serialize_calendar
    from edge_arm.organizer.organizer import Organizer
    from edge_arm.organizer.people import Person, PersonCard
    from edge_arm.recovery import repair, restore_backup
    from edge_arm.redaction import mask_record, masked

__all__ = [
    "Assistant",
    "BudgetError",
    "Change",
    "Conversation",
    "Count",
    "Cut",
    "DamagedError",
    "DiskFullError",
    "EdgeArmError",
    "Entry",
    "Essential",
    "Explanation",
    "Hit",
    "ImportReport",
    "InputError",
    "Lesson",
    "Memory",
    "MemoryBank",
    "Message",
    "ModelError",
    "Organizer",
    "Person",
    "PersonCard",
    "Reach",
    "ReadOnlyError",
    "Receipt",
    "RepairReport",
    "Selection",
    "Settings",
    "Skip",
    "Source",
    "Stats",
    "StoreError",
    "Tombstone",
    "UpkeepReport",
    "Usage",
    "format_size",
    "mask_record",
    "masked",
    "models",
    "repair",
    "replace_control_characters",
    "restore_backup",
    "serialize_calendar",
]

# These exports are imported on first access, so that `--help` and the first screen do not load heavy libraries.
_LAZY_EXPORT_MODULES = {
    "Assistant": "assistant",
    "MemoryBank": "bank",
    "Organizer": "organizer.organizer",
    "Person": "organizer.people",
    "PersonCard": "organizer.people",
    "serialize_calendar": "exporters.ics",
    "mask_record": "redaction",
    "masked": "redaction",
    "repair": "recovery",
    "restore_backup": "recovery",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_EXPORT_MODULES[name]}"), name)
