"""Parse vCard 2.1 to 4 files (RFC 2426 and 6350) into a passage for each contact detail."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import Any

import vobject

from edge_arm.importers.formats.base import Document, FileParseError, InputFile, ParsedItem
from edge_arm.importers.formats.content_lines import iter_blocks
from edge_arm.storage.fingerprints import compute_series_fingerprint
from edge_arm.temporal.recurrence import Series

_DETAIL_LABELS = {"tel": "phone number", "email": "email address", "adr": "address", "org": "employer", "title": "job"}
_DETAIL_LABELS |= {"url": "website", "note": "note"}
_DATE_LABELS = {"bday": "birthday", "anniversary": "anniversary", "x-anniversary": "anniversary", "x-abdate": "date"}
_PARSED_PROPERTIES = {
    "begin",
    "end",
    "version",
    "uid",
    "fn",
    "n",
    "nickname",
    "x-android-custom",
    "x-ablabel",
    *_DETAIL_LABELS,
    *_DATE_LABELS,
}
"""All other properties, notably photos, are dropped before the card is parsed."""
_TYPE_LABELS = {"cell": "mobile", "iphone": "mobile", "home": "home", "work": "work", "fax": "fax"}
_PLACEHOLDER_YEAR = 1604
"""Apple's placeholder for an unknown year. It is a leap year."""


def parse_contacts(file: InputFile) -> Iterator[ParsedItem]:
    if "BEGIN:VCARD" not in file.read_text_sample().upper():
        raise FileParseError("it is not an address book, as it does not start with BEGIN:VCARD. Export it again")
    for card_number, (_, lines) in enumerate(iter_blocks(file, "VCARD"), 1):
        supported_lines = [line for line in lines if _get_property_name(line) in _PARSED_PROPERTIES]
        try:
            yield from list(
                _iter_contact_details(vobject.readOne("\r\n".join(supported_lines), allowQP=True), file, card_number)
            )
        except vobject.base.VObjectError, ValueError, LookupError, StopIteration:
            yield FileParseError("it is cut short or damaged. Export it again", f"card {card_number}")


def _get_property_name(line: str) -> str:
    return line.partition(":")[0].partition(";")[0].rpartition(".")[2].strip().lower()


def _iter_contact_details(card: Any, file: InputFile, card_number: int) -> Iterator[ParsedItem]:
    def get_values(name: str) -> list[str]:
        return list(filter(None, (_format_value(line.value) for line in card.contents.get(name, ()))))

    name = next(
        iter([*get_values("fn"), *get_values("n"), *get_values("org"), *get_values("nickname")]),
        "A contact with no name",
    )
    uid, details = "".join(get_values("uid")), list[ParsedItem]()
    android_fields = [value.split(";") for value in get_values("x-android-custom")]
    nicknames = [*get_values("nickname"), *(parts[1] for parts in android_fields if parts[0].endswith("/nickname"))]
    for nickname in (
        raw_nickname.strip()
        for value in nicknames
        for raw_nickname in value.split(",")
        if raw_nickname.strip() not in ("", name)
    ):
        details.append(Document(f"{name}'s nickname: {nickname}", name, person_name=name, nickname=nickname))
    for key, base_label in _DETAIL_LABELS.items():
        for line in card.contents.get(key, ()):
            if (value := _format_value(line.value).removeprefix("tel:")) and value != name:
                details.append(
                    Document(f"{name}'s {_format_label(card, line, base_label)}: {value}", name, person_name=name)
                )
    for key, base_label in _DATE_LABELS.items():
        for line in card.contents.get(key, ()):
            fingerprint = compute_series_fingerprint(
                uid or file.build_fallback_id(card_number, name), f"{key} {line.group}"
            )
            annual_event = _build_annual_event(name, _get_custom_label(card, line) or base_label, line, fingerprint)
            details.append(annual_event._replace(has_id=bool(uid)))
    yield from details or (
        [Document(f"Contact: {name}", name, person_name=name)] if get_values("fn") or get_values("n") else []
    )


def _build_annual_event(name: str, label: str, line: Any, fingerprint: int) -> Document:
    """Return a Document with a yearly series, or with text only for an unparsable date such as "circa 1900"."""
    date_text = _format_value(line.value)
    with suppress(ValueError):
        digits = date_text.partition("T")[0].replace("--", str(_PLACEHOLDER_YEAR), 1).replace("-", "")
        day = date.fromisoformat(digits)
        has_year = day.year > _PLACEHOLDER_YEAR and "X-APPLE-OMIT-YEAR" not in line.params
        rule = "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=-1" if (day.month, day.day) == (2, 29) else "FREQ=YEARLY"
        series = Series(fingerprint, (day if has_year else day.replace(2000)).isoformat(), 86_400, rule=rule)
        text = f"{name}'s {label}: {day:%-d %B}" + f" {day.year}" * has_year
        return Document(text, name, series=series, person_name=name)
    return Document(f"{name}'s {label}: {date_text}", name, person_name=name)


def _format_label(card: Any, line: Any, base_label: str) -> str:
    """Return `base_label` prefixed with the custom label or types of `line`.

    vCard 2.1 gives types as bare parameters, and vCard 4 as a single quoted list.
    """
    types = ",".join([*line.params.get("TYPE", ()), *line.singletonparams]).lower().split(",")
    type_labels = dict.fromkeys(_TYPE_LABELS[type_name] for type_name in types if type_name in _TYPE_LABELS)
    return " ".join(filter(None, [_get_custom_label(card, line) or " ".join(type_labels), base_label]))


def _get_custom_label(card: Any, line: Any) -> str:
    """Return the X-ABLabel in the group of `line`. Apple and Google write standard labels as `_$!<Home>!$_`."""
    labels = (
        label_line.value
        for label_line in card.contents.get("x-ablabel", ())
        if line.group and label_line.group == line.group
    )
    return str(next(labels, "")).strip("_$!<>").lower()


def _format_value(value: Any) -> str:
    if isinstance(value, vobject.vcard.Address):
        value = [value.box, value.extended, value.street, value.city, value.region, value.code, value.country]
    if isinstance(value, list):
        return ", ".join(filter(None, map(_format_value, value)))
    if isinstance(value, vobject.vcard.Name):
        return " ".join(filter(None, map(_format_value, (value.given, value.additional, value.family))))
    return ", ".join(filter(None, (" ".join(line.split()) for line in str(value).splitlines())))
