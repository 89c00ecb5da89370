"""Separate the stored format from Python's names: each persisted field declares the key that it is stored under."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, field, fields
from typing import Any

import msgspec

_FIELD_NAMES: dict[type, dict[str, str]] = {}


def store_as(key: str, default: Any = MISSING, *, factory: Callable[[], Any] | None = None) -> Any:
    """Declare a dataclass field with its key in stores, exports and SQL. A released `key` never changes."""
    metadata = {"key": key}
    return field(default_factory=factory, metadata=metadata) if factory else field(default=default, metadata=metadata)


def get_field_names(record_type: type) -> dict[str, str]:
    """Map each stored key of `record_type` to its attribute name."""
    if record_type not in _FIELD_NAMES:
        _FIELD_NAMES[record_type] = {
            declared_field.metadata["key"]: declared_field.name for declared_field in fields(record_type)
        }
    return _FIELD_NAMES[record_type]


def decode_record[T](record_type: type[T], values: Mapping[str, Any]) -> T:
    """Build a record from stored keys, ignoring unknown ones. Raises ValueError if a value has the wrong type."""
    names = get_field_names(record_type)
    return msgspec.convert({names[key]: value for key, value in values.items() if key in names}, record_type)
