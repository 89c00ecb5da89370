"""Classify the files in a directory or archive by name."""

from fnmatch import fnmatchcase

_SUFFIXES_BY_REMEDY = {
    "Save it as .docx": ".doc .docm .dot .dotx .odt .fodt .rtf .pages .wpd .wps .gdoc",
    "Save each sheet as .csv": ".xls .xlsx .xlsm .xlsb .ods .fods .numbers .gsheet",
    "Save it as .pdf": ".ppt .pptx .odp .gslides .xps .djvu .one",
    "Save it as .html": ".mht .mhtml .xhtml .webarchive .enex",
    "Save it as .txt": ".epub .mobi .eml .mbox .msg .org .rst .adoc .tex",
    "Unpack it first": ".7z .rar .tar .tgz .gz .bz2 .xz",
}
REMEDIES_BY_SUFFIX = {suffix: remedy for remedy, suffixes in _SUFFIXES_BY_REMEDY.items() for suffix in suffixes.split()}
"""Conversion advice for document formats that have no parser."""


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "node_modules")


def is_chat_export(name: str) -> bool:
    return _matches_any_pattern(name, "conversations*.json")


def is_manifest(name: str) -> bool:
    return _matches_any_pattern(name, "manifest*.json")


def is_account_file(name: str, is_in_export_directory: bool) -> bool:
    """Return whether `name` is an export's account metadata or the HTML duplicate of its conversations."""
    if _matches_any_pattern(name, "light_metadata-*.zip", "login_history.json"):
        return True
    if is_chat_export(name) or _matches_any_pattern(name, "memories*.json", "projects*.json"):
        return False
    return is_in_export_directory and _matches_any_pattern(name, "*.json", "chat.html")


def _matches_any_pattern(name: str, *patterns: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns)
