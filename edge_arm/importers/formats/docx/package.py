"""Locate and parse the text-bearing parts of a DOCX package."""

import posixpath
import sys
import zipfile
from collections.abc import Iterator
from itertools import chain
from xml.etree.ElementTree import Element, iterparse

from edge_arm.importers.formats import documents
from edge_arm.importers.formats.base import FileParseError, InputFile, ParsedItem
from edge_arm.importers.formats.docx.text import StoryTextExtractor

_EMBEDDED_CONTENT_MESSAGE = (
    "it has content from another program that Word has yet to convert. Open it in Word and save it again"
)


def parse_docx(file: InputFile) -> Iterator[ParsedItem]:
    with zipfile.ZipFile(file.stream) as package:
        main_part = _find_related_parts(package, "")["officeDocument"][0]
        related_parts = _find_related_parts(package, main_part)

        def parse_parts(*relationship_types: str) -> list[Element]:
            return [
                _parse_xml_part(package, name)
                for relationship_type in relationship_types
                for name in related_parts.get(relationship_type, ())
            ]

        styles = list(chain(*parse_parts("styles")))
        notes = chain(*parse_parts("footnotes", "endnotes", "comments"))
        body = _parse_xml_part(package, main_part).find("body")
        if body is None:
            raise LookupError("the main part has no body element, as in a workbook or a presentation")
        lines = StoryTextExtractor(styles, notes).extract_lines(body)
        # Section headers are mostly duplicates of each other.
        auxiliary_lines = (
            line
            for part in parse_parts("diagramData", "header", "footer")
            for line in StoryTextExtractor(styles, ()).extract_lines(part)
        )
        lines += dict.fromkeys(auxiliary_lines)
    skip_errors = (
        [FileParseError(_EMBEDDED_CONTENT_MESSAGE)] if "aFChunk" in related_parts or "afChunk" in related_parts else []
    )
    return chain(documents.iter_document_chunks(file, documents.iter_paragraphs(lines)), skip_errors)


def _find_related_parts(package: zipfile.ZipFile, part: str) -> dict[str, list[str]]:
    """Return the names of the parts that `part` references, by relationship type. Part names vary by producer."""
    directory, name = posixpath.split(part)
    relationships_path, part_names = posixpath.join(directory, "_rels", f"{name}.rels"), set(package.namelist())
    related_parts: dict[str, list[str]] = {}
    if relationships_path in part_names:
        for relationship in _parse_xml_part(package, relationships_path):
            target = posixpath.normpath(posixpath.join("/", directory, relationship.get("Target", ""))).lstrip("/")
            if target in part_names:
                related_parts.setdefault(posixpath.basename(relationship.get("Type", "")), []).append(target)
    return related_parts


def _parse_xml_part(package: zipfile.ZipFile, part: str) -> Element:
    """Parse `part` and strip XML namespaces, the only difference between strict and transitional text."""
    with package.open(part) as stream:
        for _, element in iterparse(stream):
            element.tag = sys.intern(element.tag.rpartition("}")[2])
            if element.keys():
                element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
    root: Element = element
    return root
