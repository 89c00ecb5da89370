"""Detect a stored secret shown unmasked in the app, a notification, an MCP response or a calendar export."""

import re
from datetime import UTC, datetime

from edge_arm import mask_record, masked, serialize_calendar
from edge_arm.redaction import withhold_secrets


def list_exposures(bank, secret, hidden_text):
    """Return the name of each output that contains `secret` or `hidden_text`, ignoring case and spacing."""
    organizer = bank.organizer
    memories = [memory for memory in bank.browse() if memory.role == "user"]
    entries = [
        *organizer.agenda(30),
        *organizer.get_open_reminders(),
        *(list_entry for items in organizer.lists().values() for list_entry in items),
    ]
    visible_records = [record for record in (*memories, *entries) if not record.hidden]
    outputs = {
        "memories": [masked(memory) for memory in memories],
        "entries": [repr(mask_record(entry)) for entry in entries],
        "calendar": [serialize_calendar(map(mask_record, entries), datetime.now(UTC)).decode().replace("\r\n ", "")],
        "MCP": [
            withhold_secrets(record.text, (*record.secrets, *record.repeated_secrets)) for record in visible_records
        ],
    }
    search_strings = _normalize_text(secret), _normalize_text(hidden_text)
    return [
        name
        for name, texts in outputs.items()
        if any(search_string in _normalize_text(text) for text in texts for search_string in search_strings)
    ]


def _normalize_text(text):
    return re.sub(r"[^a-z0-9]", "", text.lower())
