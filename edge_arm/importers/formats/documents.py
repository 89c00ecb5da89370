"""Parse text, HTML and PDF files."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from itertools import chain
from typing import Any

from edge_arm.importers.formats.base import Document, FileParseError, InputFile, ParsedItem

MAX_HTML_CHARACTERS = 50_000_000
MAX_HTML_TAGS = 400_000
"""Limits memory use: each parsed tag takes several hundred bytes."""
_CHUNK_CHARACTERS = 100_000
_FILE_NAME_DATE_PATTERN = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_. ]?)(\d\d)\2(\d\d)(?!\d)")
_CHARSET_PATTERN = re.compile(rb"""<(?:meta|\?xml)\s[^<>]*?(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_BLOCK_SELECTOR = "p, div, li, tr, br, h1, h2, h3, h4, h5, h6, section, article, blockquote, pre, dt, dd"


def parse_text(file: InputFile) -> Iterator[ParsedItem]:
    return iter_document_chunks(file, file.iter_lines())


def parse_file_name_date(file: InputFile) -> datetime | None:
    """Return local noon on the date in the name of `file`, as used by daily notes, or None."""
    if match := _FILE_NAME_DATE_PATTERN.search(file.title):
        with suppress(ValueError):
            return to_local_noon(date(int(match[1]), int(match[3]), int(match[4])))
    return None


def to_local_noon(day: date) -> datetime:
    return datetime.combine(day, time(12)).astimezone()


def parse_html(file: InputFile) -> Iterator[ParsedItem]:
    from selectolax.lexbor import LexborHTMLParser

    charset_match = _CHARSET_PATTERN.search(file.read_head(4096))
    # HTML's default encoding.
    with file.open_text(charset_match[1].decode() if charset_match else "windows-1252") as text_stream:
        html = text_stream.read(MAX_HTML_CHARACTERS + 1)
    if len(html) > MAX_HTML_CHARACTERS:
        raise FileParseError(f"it is over {MAX_HTML_CHARACTERS // 10**6} MB, the limit for a web page. Save it as text")
    if html.count("<") > MAX_HTML_TAGS:
        raise FileParseError(
            f"it has over {MAX_HTML_TAGS:,} tags, the limit for a web page. Save it as text, or a table as CSV"
        )
    page = LexborHTMLParser(html)
    page.strip_tags(["script", "style", "noscript", "template", "nav", "svg"])
    # Newlines in HTML source are insignificant, so block boundaries are marked with U+2029.
    for node in page.css(_BLOCK_SELECTOR):
        node.insert_before("\u2029" + "# " * bool(re.fullmatch(r"h\d", node.tag or "")))
        node.insert_after("\u2029")
    for node in page.css("td, th"):
        node.insert_after(" ")
    blocks = (page.body.text() if page.body else "").split("\u2029")
    title = page.css_first("title")
    return iter_document_chunks(
        file, iter_paragraphs(" ".join(block.split()) for block in blocks), title.text().strip() if title else ""
    )


def parse_pdf(file: InputFile) -> Iterator[ParsedItem]:
    import pypdf

    logging.getLogger("pypdf").disabled = True  # pypdf warnings include file content.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        pdf = pypdf.PdfReader(file.stream)
        if pdf.is_encrypted and not pdf.decrypt(""):
            raise FileParseError("it is locked with a password. Save an unlocked copy")
        documents = iter_document_chunks(
            file, iter_paragraphs(chain((page.extract_text() for page in pdf.pages), _iter_form_values(pdf)))
        )
        first_document = next(documents)
        if not first_document.text.strip():
            raise FileParseError("it has no text, so it may be a scan. Run it through text recognition first")
        yield first_document
        yield from documents
    except pypdf.errors.DependencyError as error:
        raise FileParseError("it is locked with a password. Save an unlocked copy") from error
    except (pypdf.errors.PyPdfError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FileParseError("it is damaged, or is not a PDF. Save it again") from error


def _iter_form_values(pdf: Any) -> Iterator[str]:
    """Yield "label: value" for each completed form field of `pdf`, which the page text omits.

    The value of a checked box is a PDF name such as /Yes.
    """
    for name, field in (pdf.get_fields() or {}).items():
        value = field.get("/V")
        values = value if isinstance(value, list) else [value]
        display_text = ", ".join(
            item.removeprefix("/") for item in values if isinstance(item, str) and item not in ("", "/Off")
        )
        if display_text:
            yield f"{field.get('/TU') or name}: {display_text}"


def iter_paragraphs(texts: Iterable[str]) -> Iterator[str]:
    return (text + "\n\n" for text in texts if text.strip(" #\n"))


def iter_document_chunks(file: InputFile, lines: Iterable[str], title: str = "") -> Iterator[Document]:
    """Yield `lines` as Document chunks, split at paragraph boundaries where possible."""
    buffered_lines: list[str] = []
    character_count, is_continuation, timestamp = 0, False, parse_file_name_date(file)
    title = title or file.title
    for line in lines:
        buffered_lines.append(line)
        character_count += len(line)
        if character_count > _CHUNK_CHARACTERS * (1 if not line.strip() or line.endswith("\n\n") else 2):
            yield Document("".join(buffered_lines), title, timestamp, is_continuation)
            buffered_lines, character_count, is_continuation = [], 0, True
    yield Document("".join(buffered_lines), title, timestamp, is_continuation)
