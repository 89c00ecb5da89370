"""Parse iCalendar files (RFC 5545) into a passage and a series for each event and task."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from dateutil.rrule import rrulestr
from icalendar import Calendar, Component, vRecur
from icalendar.timezone import tzid_from_tzinfo

from edge_arm.exporters.markers import CALENDAR_UID_SUFFIX
from edge_arm.importers.formats.base import Document, FileParseError, ImportRemark, InputFile, ParsedItem
from edge_arm.importers.formats.content_lines import iter_blocks
from edge_arm.storage.fingerprints import compute_series_fingerprint
from edge_arm.temporal.recurrence import Series

MAX_RECURRENCE_COUNT = 20_000
_WEEKDAYS = {
    day[:2].upper(): day for day in ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
}
_UNITS_BY_FREQUENCY = {"SECONDLY": "second", "MINUTELY": "minute", "HOURLY": "hour", "DAILY": "day", "WEEKLY": "week"}
_UNITS_BY_FREQUENCY |= {"MONTHLY": "month", "YEARLY": "year"}
_PARSE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, OverflowError)
DateOrDatetime = date | datetime


def parse_calendar(file: InputFile) -> Iterator[ParsedItem]:
    """Parse `file` by component in two passes, because an override may precede or follow its series."""
    if "BEGIN:VCALENDAR" not in file.read_text_sample().upper():
        raise FileParseError("it is not a calendar, as it does not start with BEGIN:VCALENDAR. Export it again")
    overridden_occurrences, master_events = defaultdict[str, list[DateOrDatetime]](list), dict[str, tuple[str, int]]()
    for name, lines in iter_blocks(file, "VTIMEZONE", "VEVENT", "VTODO"):
        with suppress(*_PARSE_ERRORS):  # Errors are reported in the second pass.
            if name == "VTIMEZONE":
                # Registers the time zone in the icalendar library's cache.
                Calendar.from_ical("\r\n".join(["BEGIN:VCALENDAR", *lines, "END:VCALENDAR"]))
            elif any(line.upper().startswith(("RECURRENCE-ID", "RRULE")) for line in lines):
                component = _parse_component(lines)
                if "RECURRENCE-ID" in component:
                    overridden_occurrences[str(component["UID"])].append(component["RECURRENCE-ID"].dt)
                else:
                    master_events[str(component["UID"])] = (
                        _get_property_text(component, "SUMMARY"),
                        _compute_duration_seconds(component),
                    )
    component_number = 0
    for component_number, (_, lines) in enumerate(iter_blocks(file, "VEVENT", "VTODO"), 1):
        try:
            yield from _iter_component_items(
                file, component_number, _parse_component(lines), overridden_occurrences, master_events
            )
        except FileParseError as error:
            yield error.prefix_location(f"entry {component_number}")
        except _PARSE_ERRORS:
            yield FileParseError(
                "its time or its repeat cannot be read. Correct it in the calendar", f"entry {component_number}"
            )
    if not component_number:
        yield Document("")


def _parse_component(lines: list[str]) -> Any:
    with warnings.catch_warnings(action="ignore"):  # The warnings would include file content.
        return Component.from_ical("\r\n".join(lines))


def _iter_component_items(
    file: InputFile,
    component_number: int,
    component: Any,
    overridden_occurrences: dict[str, list[DateOrDatetime]],
    master_events: dict[str, tuple[str, int]],
) -> Iterator[ParsedItem]:
    status, uid, is_task = (
        _get_property_text(component, "STATUS").upper(),
        _get_property_text(component, "UID"),
        component.name == "VTODO",
    )
    if uid.endswith(CALENDAR_UID_SUFFIX) and not file.allows_own_exports:
        raise FileParseError("it came from edge-arm's own export of the agenda")
    recurrence_id = component.get("RECURRENCE-ID")
    if status == "CANCELLED" and recurrence_id:
        return
    master_title, master_duration_seconds = master_events.get(uid, ("", 0)) if recurrence_id else ("", 0)
    title = " ".join(_get_property_text(component, "SUMMARY").split()) or master_title or "Untitled"
    start = component.get("DUE" if is_task else "DTSTART") or recurrence_id
    if not start and not is_task:
        raise FileParseError("it has no start. Give it one in the calendar")
    if start and start.params.get("TZID") and isinstance(start.dt, datetime) and not start.dt.tzinfo:
        yield ImportRemark(f"The time zone of “{title}” is unknown, so its time is taken as local.")
    if recurrence_id and recurrence_id.params.get("RANGE"):
        yield ImportRemark(f"A change to “{title}” from some day on was read as a change to that day alone.")
    fingerprint = compute_series_fingerprint(
        uid or file.build_fallback_id(component_number, title), str(recurrence_id.dt) if recurrence_id else ""
    )
    series = Series(fingerprint, is_task=is_task)
    if start:
        series = _apply_schedule(
            series, component, start.dt, [] if recurrence_id else overridden_occurrences.get(uid, [])
        )
        series = series._replace(
            duration_seconds=0 if is_task else _compute_duration_seconds(component, master_duration_seconds)
        )
    is_done = is_task and (status == "COMPLETED" or "COMPLETED" in component)
    attendee_names = ", ".join(
        filter(None, (str(attendee.params.get("CN", "")) for attendee in _get_property_values(component, "ATTENDEE")))
    )
    fields = {
        "Due" if is_task else "When": _format_schedule(series),
        "Task": ("done" if is_done else "to do") * is_task,
    }
    fields |= {"Where": " ".join(_get_property_text(component, "LOCATION").split()), "With": attendee_names}
    fields["Status"] = "cancelled" * (status == "CANCELLED")
    series = series._replace(is_closed=is_done or status == "CANCELLED")
    lines = [
        title,
        *(f"{name}: {value}" for name, value in fields.items() if value),
        _get_property_text(component, "DESCRIPTION"),
    ]
    yield Document(
        "\n".join(lines).strip(), file.title, series=series, has_id=bool(uid), sequence=_get_sequence(component)
    )


def _apply_schedule(
    series: Series, component: Any, start: DateOrDatetime, overridden_occurrences: list[DateOrDatetime]
) -> Series:
    zone = start.tzinfo if isinstance(start, datetime) else None
    zone_name = _get_zone_name(zone)

    def to_wall_clock_time(timestamp: DateOrDatetime) -> DateOrDatetime:
        """Convert `timestamp` to the naive time of the series, or to a date for an all-day series.

        Exchange identifies an all-day occurrence by its midnight in an arbitrary time zone.
        """
        if not isinstance(timestamp, datetime):
            return timestamp
        if not isinstance(start, datetime):
            return (timestamp + timedelta(hours=12) if _is_utc(timestamp.tzinfo) else timestamp).date()
        return (timestamp.astimezone(zone if zone_name else None) if timestamp.tzinfo else timestamp).replace(
            tzinfo=None
        )

    def format_timestamps(timestamps: list[Any]) -> tuple[str, ...]:
        start_times = (timestamp[0] if isinstance(timestamp, tuple) else timestamp for timestamp in timestamps)
        return tuple(sorted({to_wall_clock_time(timestamp).isoformat() for timestamp in start_times}))

    excluded_dates, additional_dates = (
        [date_value.dt for date_list in _get_property_values(component, key) for date_value in date_list.dts]
        for key in ("EXDATE", "RDATE")
    )
    series = series._replace(start=to_wall_clock_time(start).isoformat(), zone=zone_name)
    series = series._replace(
        excluded_dates=format_timestamps([*excluded_dates, *overridden_occurrences]),
        additional_dates=format_timestamps(additional_dates),
    )
    for rule in _get_property_values(component, "RRULE")[:1] if not series.is_task else ():
        until_times = [to_wall_clock_time(timestamp) for timestamp in rule.get("UNTIL", ())]
        series = series._replace(
            rule=_normalize_recurrence_rule(rule, datetime.fromisoformat(series.start), until_times)
        )
    return series


def _normalize_recurrence_rule(rule: vRecur, start: datetime, until_times: list[DateOrDatetime]) -> str:
    """Return `rule` as text with COUNT converted to UNTIL, so that expansion can start at any later time."""
    parts = {name: values for name, values in rule.items() if name.startswith(("FREQ", "INTERVAL", "BY", "WKST"))}
    is_selective = {"BYSETPOS", "BYYEARDAY", "BYWEEKNO"} & parts.keys() or {"BYMONTH", "BYMONTHDAY"} <= parts.keys()
    occurrence_count = int(rule.get("COUNT", [0])[0])
    if (is_selective and parts["FREQ"][0] not in ("MONTHLY", "YEARLY")) or occurrence_count > MAX_RECURRENCE_COUNT:
        raise FileParseError(f"its repeat is too intricate, or counts over {MAX_RECURRENCE_COUNT:,} times. Simplify it")
    if int(parts.get("INTERVAL", [1])[0]) < 1:
        raise ValueError
    rule_text = ";".join(f"{name}={','.join(map(str, values))}" for name, values in parts.items())
    occurrences = list(islice(rrulestr(rule_text, dtstart=start), occurrence_count or 1))
    if not occurrences:
        return ""
    for last_occurrence in occurrences[-1:] if occurrence_count else until_times:
        has_time = isinstance(last_occurrence, datetime)
        rule_text += (
            f";UNTIL={last_occurrence if has_time else datetime.combine(last_occurrence, time.max):%Y%m%dT%H%M%S}"
        )
    return rule_text


def _compute_duration_seconds(component: Any, default_seconds: int = 0) -> int:
    """Return the duration of `component` in seconds. The end date of an all-day event is exclusive."""
    start, end = (component[key].dt if key in component else None for key in ("DTSTART", "DTEND"))
    min_seconds = 0 if isinstance(start, datetime) else 86_400
    if "DURATION" in component:
        return max(int(component["DURATION"].dt.total_seconds()), min_seconds)
    with suppress(TypeError):  # `start` or `end` is missing, or their types differ.
        return max(int((end - start).total_seconds()), min_seconds)  # type: ignore[operator]
    return max(default_seconds, min_seconds)


def _format_schedule(series: Series) -> str:
    if not series.start:
        return ""
    start = datetime.fromisoformat(series.start)
    end = start + timedelta(seconds=series.duration_seconds - series.is_all_day)
    text = f"{start:%A %-d %B %Y}" + ("" if series.is_all_day else f", {start:%H:%M}")
    if end.date() > start.date():
        text += f" to {end:%A %-d %B %Y}"
    elif end > start and not series.is_all_day:
        text += f" to {end:%H:%M}"
    text += f" ({series.zone})" if series.zone else ""
    if parts := dict(part.split("=") for part in series.rule.split(";") if part):
        interval, period = parts.get("INTERVAL", "1"), _UNITS_BY_FREQUENCY[parts["FREQ"]]
        text += f", then every {period}" if interval == "1" else f", then every {interval} {period}s"
        if period == "week" and "," in parts.get("BYDAY", ""):
            text += f" on {', '.join(_WEEKDAYS[day[-2:]] for day in parts['BYDAY'].split(','))}"
        if "UNTIL" in parts:
            text += f" until {datetime.fromisoformat(parts['UNTIL']):%-d %B %Y}"
    return text


def _get_sequence(component: Any) -> int:
    return int(sequence) if (sequence := _get_property_text(component, "SEQUENCE")).isdecimal() else 0


def _get_zone_name(zone: tzinfo | None) -> str:
    """Return the IANA name of `zone`, or "" for a file-defined zone, whose times are converted to local."""
    with suppress(ValueError, LookupError, OSError):
        return ZoneInfo(tzid_from_tzinfo(zone) or "").key
    return ""


def _is_utc(zone: tzinfo | None) -> bool:
    return zone is UTC or str(zone) == "UTC"


def _get_property_values(component: Any, name: str) -> list[Any]:
    value = component.get(name, [])
    return value if isinstance(value, list) else [value]


def _get_property_text(component: Any, name: str) -> str:
    return " ".join(map(str, _get_property_values(component, name))).strip()
