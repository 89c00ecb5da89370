"""Write entries as an iCalendar file (RFC 5545)."""

from collections.abc import Iterable
from datetime import datetime

from icalendar import Calendar, Event

from edge_arm.exporters.markers import CALENDAR_PRODUCT_ID, CALENDAR_UID_SUFFIX
from edge_arm.records import Entry


def serialize_calendar(entries: Iterable[Entry], now: datetime) -> bytes:
    """Serialize `entries` as iCalendar, with a separate event for each occurrence.

    Times are floating (no time zone), which calendar applications display as local time.
    """
    calendar = Calendar()
    calendar.add("version", "2.0")
    calendar.add("prodid", CALENDAR_PRODUCT_ID)
    for entry in entries:
        if entry.start and entry.end:
            event = Event()
            event.add("uid", f"{entry.memories[0]}-{entry.number}-{entry.start:%Y%m%dT%H%M}{CALENDAR_UID_SUFFIX}")
            event.add("dtstamp", now)
            event.add("summary", entry.text)
            event.add("dtstart", entry.start.date() if entry.all_day else entry.start)
            if entry.end > entry.start:
                event.add("dtend", entry.end.date() if entry.all_day else entry.end)
            calendar.add_component(event)
    return bytes(calendar.to_ical())
