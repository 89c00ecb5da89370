"""Detect the encoding of a file from its first bytes."""

_DEFAULT_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_FALLBACK_ENCODINGS = ["cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "gb18030", "cp932"]
"""Additional candidates when no charset is declared.

With more candidates, such as Big5, chardet misdetects Western tables that have few accented characters.
"""
_SUPERSET_ENCODINGS = {"ascii": "utf-8", "iso8859-1": "cp1252"}
_CONTROL_CODE_TRANSLATION = bytes.maketrans(b"\a\b\x1a\x1b", b"    ")
"""Replaces terminal control codes with spaces, because chardet classifies text with many as binary."""


def detect_encoding(head: bytes, declared_charset: str) -> str | None:
    """Return the encoding of `head`, or None if it is not text."""
    import chardet
    from chardet.registry import lookup_encoding

    declared_encoding = lookup_encoding(declared_charset)
    detection_result = chardet.detect(
        head.translate(_CONTROL_CODE_TRANSLATION),
        include_encodings=[*_DEFAULT_ENCODINGS, declared_encoding]
        if declared_encoding
        else _DEFAULT_ENCODINGS + _FALLBACK_ENCODINGS,
        max_bytes=len(head) + 1,
        no_match_encoding=None,
        compat_names=False,
    )
    encoding = detection_result["encoding"]
    return _SUPERSET_ENCODINGS.get(encoding, encoding) if encoding else None


def is_mojibake(head: bytes, encoding: str) -> bool:
    """Return whether decoding `head` as `encoding` produces mojibake.

    A single invalid byte causes UTF-8 to be detected as a code page, which corrupts all other accented characters.
    """
    if encoding.startswith("utf"):
        return False
    from ftfy.badness import is_bad

    return is_bad(head.decode(encoding, "replace"))
