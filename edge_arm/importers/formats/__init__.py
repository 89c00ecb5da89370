"""Detect a file's format and parse it into messages and documents. Parsers do not access the store."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath

from edge_arm.importers.formats import chat_json, chatgpt, documents, file_names, jsonl, markdown
from edge_arm.importers.formats.base import FileParseError, InputFile, ParsedItem
from edge_arm.importers.formats.docx import package as docx_package
from edge_arm.importers.formats.own_exports import reject_own_export
from edge_arm.importers.formats.tabular import reader as tabular_reader
from edge_arm.importers.formats.whatsapp import reader as whatsapp_reader

MAX_UNCOMPRESSED_BYTES = 20_000_000_000
MAX_DOCX_BYTES = 500_000_000
MAX_COMPRESSION_RATIO = 200
MAX_ARCHIVE_MEMBERS = 200_000
_MAX_ARCHIVE_DEPTH = 2
_JSON_ARRAY_PATTERN = re.compile(r"\s*\[\s*\{")
_JSON_OBJECT_PATTERN = re.compile(r'(?:\[\s*)?\{\s*"')
_RATIO_EXEMPT_BYTES = 10_000_000
_CORRUPT_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError)

FileParser = Callable[[InputFile], Iterator[ParsedItem]]


def parse_file(file: InputFile) -> Iterator[ParsedItem]:
    """Return the parsed items of `file`. Raise FileParseError if the entire file is unparsable."""
    suffix = PurePath(file.name).suffix.lower()
    if suffix and suffix not in PARSERS_BY_SUFFIX:
        raise build_unsupported_error(suffix)
    reject_own_export(file)
    return PARSERS_BY_SUFFIX[suffix](file) if suffix else _detect_parser(file)(file)


def build_unsupported_error(suffix: str, location: str = "") -> FileParseError:
    remedy = file_names.REMEDIES_BY_SUFFIX.get(suffix, f"Save it as one of: {' '.join(PARSERS_BY_SUFFIX)}")
    return FileParseError(f"{suffix} is not a format that can be imported. {remedy}", location)


def select_importable_paths(paths: Iterable[PurePath]) -> list[PurePath]:
    """Return the `paths` of a directory or archive to parse or report, omitting attachments and settings."""
    visible_paths = [path for path in paths if not any(map(file_names.is_hidden, path.parts))]
    export_directories = {path.parent for path in visible_paths if file_names.is_chat_export(path.name)}
    recognized_paths = (
        path
        for path in visible_paths
        if path.suffix.lower() in PARSERS_BY_SUFFIX or path.suffix.lower() in file_names.REMEDIES_BY_SUFFIX
    )
    return sorted(
        path
        for path in recognized_paths
        if not file_names.is_account_file(path.name, path.parent in export_directories)
    )


def _detect_parser(file: InputFile) -> FileParser:
    """Select a parser from the content of `file`, for standard input and files with no extension."""
    if file.read_head(4) == b"%PDF":
        return documents.parse_pdf
    if file.read_head(4) == b"PK\x03\x04":
        return _parse_zip
    text_prefix = file.read_text_sample().lstrip()
    if text_prefix.upper().startswith(("BEGIN:VCALENDAR", "BEGIN:VCARD")):
        return _parse_calendar if text_prefix[:10].upper() == "BEGIN:VCAL" else _parse_contacts
    if text_prefix.startswith("{") and jsonl.is_jsonl_record(text_prefix.partition("\n")[0]):
        return jsonl.parse_jsonl
    if _JSON_OBJECT_PATTERN.match(text_prefix):
        return chat_json.parse_json
    return documents.parse_html if text_prefix[:9].lower().startswith(("<!doctype", "<html")) else _parse_text


def _parse_text(file: InputFile) -> Iterator[ParsedItem]:
    return whatsapp_reader.parse_chat(file) if whatsapp_reader.is_whatsapp_export(file) else documents.parse_text(file)


def _parse_calendar(file: InputFile) -> Iterator[ParsedItem]:
    # Deferred because the icalendar library is slow to import.
    from edge_arm.importers.formats.icalendar import parse_calendar

    return parse_calendar(file)


def _parse_contacts(file: InputFile) -> Iterator[ParsedItem]:
    from edge_arm.importers.formats.vcard import parse_contacts

    return parse_contacts(file)


def _parse_jsonl(file: InputFile) -> Iterator[ParsedItem]:
    return chat_json.parse_json(file) if _JSON_ARRAY_PATTERN.match(file.read_text_sample()) else jsonl.parse_jsonl(file)


def _parse_zip(file: InputFile) -> Iterator[ParsedItem]:
    # Each shard of an export repeats the profiles.
    return chatgpt.deduplicate_profiles(_parse_archive_members(file))


def _parse_archive_members(file: InputFile) -> Iterator[ParsedItem]:
    if file.archive_depth >= _MAX_ARCHIVE_DEPTH:
        raise FileParseError(f"archives are nested more than {_MAX_ARCHIVE_DEPTH} deep. Unpack it first")
    with _translate_archive_errors(), zipfile.ZipFile(file.stream) as archive:
        if "word/document.xml" in archive.namelist():
            yield from _parse_docx(file)
            return
        for member in _select_archive_members(archive):
            name = f"{file.name}/{member.filename}"
            try:
                with _translate_archive_errors(), archive.open(member) as stream:
                    for item in parse_file(
                        replace(file, name=name, stream=stream, archive_depth=file.archive_depth + 1)
                    ):
                        yield item.prefix_location(member.filename) if isinstance(item, FileParseError) else item
            except FileParseError as error:
                yield error.prefix_location(member.filename)


@contextmanager
def _translate_archive_errors() -> Iterator[None]:
    try:
        yield
    except _CORRUPT_ARCHIVE_ERRORS as error:
        raise FileParseError("the archive is damaged or cut short. Download it again") from error
    except RuntimeError as error:
        raise FileParseError("the archive is encrypted or packed in an unusual way. Unpack it first") from error


def _parse_docx(file: InputFile) -> Iterator[ParsedItem]:
    try:
        _check_uncompressed_size(zipfile.ZipFile(file.stream).infolist(), MAX_DOCX_BYTES)
        return docx_package.parse_docx(file)
    except (*_CORRUPT_ARCHIVE_ERRORS, RuntimeError, LookupError, SyntaxError, AttributeError) as error:
        raise FileParseError(
            "it is damaged, locked with a password, or not a Word file. Save it again as .docx"
        ) from error


def _select_archive_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    if len(archive.infolist()) > MAX_ARCHIVE_MEMBERS:
        raise FileParseError(f"the archive holds more than {MAX_ARCHIVE_MEMBERS:,} files. Unpack it and import a part")
    files = [member for member in archive.infolist() if not member.is_dir()]
    importable_paths = set(select_importable_paths(PurePath(member.filename) for member in files))
    members = [member for member in files if PurePath(member.filename) in importable_paths]
    _check_uncompressed_size(members, MAX_UNCOMPRESSED_BYTES)
    return sorted(members, key=lambda member: member.filename)


def _check_uncompressed_size(members: list[zipfile.ZipInfo], limit_bytes: int) -> None:
    """Raise FileParseError if `members` exceed `limit_bytes` or `MAX_COMPRESSION_RATIO`.

    Declared sizes are sufficient, because zipfile never reads past them.
    """
    uncompressed_bytes = sum(member.file_size for member in members)
    compressed_bytes = sum(member.compress_size for member in members)
    if uncompressed_bytes > limit_bytes or uncompressed_bytes > max(
        MAX_COMPRESSION_RATIO * compressed_bytes, _RATIO_EXEMPT_BYTES
    ):
        raise FileParseError(
            f"it unpacks to {uncompressed_bytes // 10**6:,} MB; "
            f"the limits are {limit_bytes // 10**6:,} MB and {MAX_COMPRESSION_RATIO} times its size"
        )


PARSERS_BY_SUFFIX: dict[str, FileParser] = {
    **dict.fromkeys((".txt", ".text"), _parse_text),
    **dict.fromkeys((".md", ".markdown"), markdown.parse_markdown),
    **dict.fromkeys((".html", ".htm"), documents.parse_html),
    **dict.fromkeys((".jsonl", ".ndjson"), _parse_jsonl),
    **dict.fromkeys((".csv", ".tsv"), tabular_reader.parse_table),
    ".json": chat_json.parse_json,
    **dict.fromkeys((".ics", ".ical"), _parse_calendar),
    **dict.fromkeys((".vcf", ".vcard"), _parse_contacts),
    ".pdf": documents.parse_pdf,
    ".docx": _parse_docx,
    ".zip": _parse_zip,
}
