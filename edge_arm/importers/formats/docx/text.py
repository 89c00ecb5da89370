"""Extract the visible text of WordprocessingML elements, with tracked changes accepted."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

_IGNORED_TAGS = {"del", "moveFrom", "rt", "pPr", "rPr", "sdtPr"}
"""Tags for deleted text, the origin of moved text, ruby annotations and properties."""
_CHARACTERS_BY_TAG = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_MATH_OPERATORS_BY_TAG = {"den": "/", "sup": "^"}
_NOTE_TYPES_BY_TAG = {"footnoteReference": "footnote", "endnoteReference": "endnote", "commentReference": "comment"}
_SYMBOLS_BY_FONT = {
    "Symbol": {"6D": "µ", "B0": "°", "B1": "±", "A3": "≤", "B3": "≥", "B4": "×", "B9": "≠", "AE": "→", "2D": "−"},
    "Wingdings": {"6F": "☐", "A8": "☐", "FD": "☒", "FE": "☑", "FB": "✗", "FC": "✓", "E0": "→"},
}
"""Unicode equivalents of character codes in fonts that render symbols instead of letters."""
_MAX_NESTING_DEPTH = 20
"""Maximum depth of field nesting and of style inheritance."""


class StoryTextExtractor:
    """Text extractor for a Word story (body, header or footer) whose elements have no namespaces."""

    def __init__(self, styles: Iterable[Element], notes: Iterable[Element]) -> None:
        self._styles = {style.get("styleId"): style for style in styles if style.tag == "style"}
        self._notes = {(note.tag, note.get("id")): note for note in notes}
        self._field_states: list[str] = []
        """Stack with the state of each open field: "code" or "result"."""

    def extract_lines(self, parent: Element) -> list[str]:
        """Return a line per paragraph and table row. Notes and text boxes follow their anchor paragraph."""
        lines: list[str] = []
        fragments: list[str] = []
        note_lines: list[str] = []
        for block in _iter_outermost_elements(parent, "p", "tr"):
            if block.tag == "tr":
                lines.append(
                    " | ".join(" ".join(self.extract_lines(cell)) for cell in _iter_outermost_elements(block, "tc"))
                )
                continue
            style = _get_child_value(block, "pPr/pStyle")
            fragments += self._iter_text_fragments(block, style, note_lines)
            if not _is_paragraph_mark_deleted(block):
                text = "".join(fragments).replace("~~~~", "")
                lines += [f"# {text}" if self._is_heading(style) else text, *note_lines]
                fragments, note_lines = [], []
        return [line for line in (*lines, "".join(fragments), *note_lines) if line.strip(" |#")]

    def _iter_text_fragments(self, parent: Element, style: str | None, note_lines: list[str]) -> Iterator[str]:
        for child in _iter_visible_children(parent):
            if child.tag == "r":
                yield self._extract_run_text(child, style, note_lines)
            elif child.tag == "fldChar":
                yield self._process_field_character(child)
            elif child.tag == "txbxContent":
                note_lines += self.extract_lines(child)
            elif child.tag in _NOTE_TYPES_BY_TAG:
                note_lines += self.extract_lines(
                    self._notes.pop((_NOTE_TYPES_BY_TAG[child.tag], child.get("id")), child)
                )
            else:
                if "code" not in self._field_states[-_MAX_NESTING_DEPTH:]:
                    yield _get_element_text(child)
                yield from self._iter_text_fragments(child, style, note_lines)

    def _extract_run_text(self, run: Element, style: str | None, note_lines: list[str]) -> str:
        is_hidden = self._has_toggle("vanish", run, style)
        # A hidden run is still processed, because it may open or close a field.
        text = "".join(self._iter_text_fragments(run, style, [] if is_hidden else note_lines))
        if is_hidden:
            return ""
        is_strikethrough = self._has_toggle("strike", run, style) or self._has_toggle("dstrike", run, style)
        return f"~~{text}~~" if is_strikethrough and text else text

    def _process_field_character(self, field_character: Element) -> str:
        """Update the field stack for `field_character` and return its form value.

        A field code may contain nested fields, whose results are then part of that code.
        """
        character_type = field_character.get("fldCharType")
        if character_type == "begin":
            self._field_states.append("code")
        elif self._field_states:
            self._field_states[-1:] = ["result"] if character_type == "separate" else []
        return _get_form_field_value(field_character)

    def _has_toggle(self, toggle: str, run: Element, paragraph_style: str | None) -> bool:
        """Return whether `toggle` applies to `run`.

        Direct formatting takes precedence. Otherwise the character and paragraph style values are combined by XOR.
        """
        if (run_setting := run.find(f"rPr/{toggle}")) is not None:
            return _is_enabled(run_setting)
        return self._has_style_toggle(toggle, _get_child_value(run, "rPr/rStyle")) != self._has_style_toggle(
            toggle, paragraph_style
        )

    def _has_style_toggle(self, toggle: str, style_id: str | None) -> bool:
        for _ in range(_MAX_NESTING_DEPTH):
            if style_id is None or (style := self._styles.get(style_id)) is None:
                break
            if (setting := style.find(f"rPr/{toggle}")) is not None:
                return _is_enabled(setting)
            style_id = _get_child_value(style, "basedOn")
        return False

    def _is_heading(self, style_id: str | None) -> bool:
        """Return whether `style_id` is a heading, by the style name, which unlike the id is never localized."""
        style = self._styles.get(style_id)
        return style is not None and (_get_child_value(style, "name") or "").lower().startswith(("heading", "title"))


def _iter_visible_children(parent: Element) -> Iterator[Element]:
    for child in parent:
        # Equivalent representations of the content for different Word versions.
        if child.tag == "AlternateContent":
            text_choices = (choice for choice in child if choice.find(".//t") is not None)
            yield from _iter_visible_children(next(text_choices, child[-1] if len(child) else child))
        elif child.tag not in _IGNORED_TAGS and not _is_omitted(child):
            yield child


def _is_omitted(element: Element) -> bool:
    """Return whether `element` is a deleted row or a content control that shows only its placeholder."""
    if element.tag == "sdt":
        return _is_enabled(element.find("sdtPr/showingPlcHdr"))
    return element.tag == "tr" and element.find("trPr/del") is not None


def _iter_outermost_elements(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the outermost descendants of `parent` whose tag is in `tags`."""
    for child in _iter_visible_children(parent):
        if child.tag in tags:
            yield child
        else:
            yield from _iter_outermost_elements(child, *tags)


def _is_paragraph_mark_deleted(paragraph: Element) -> bool:
    """Return whether the end mark of `paragraph` was deleted, which merges it with the next paragraph."""
    return any(paragraph.find(f"pPr/rPr/{revision_tag}") is not None for revision_tag in ("del", "moveFrom"))


def _get_element_text(element: Element) -> str:
    if element.tag == "t":
        return element.text or ""
    if element.tag == "sym":
        return _SYMBOLS_BY_FONT.get(element.get("font", ""), {}).get(element.get("char", "")[-2:].upper(), "\ufffd")
    if element.tag == "textpath":  # WordArt.
        return element.get("string", "")
    if element.tag in _MATH_OPERATORS_BY_TAG and element.find(".//t") is not None:
        return _MATH_OPERATORS_BY_TAG[element.tag]
    return _CHARACTERS_BY_TAG.get(element.tag, "")


def _get_form_field_value(field_character: Element) -> str:
    """Return the value of a legacy checkbox or dropdown, which is stored in `field_character`, not a result."""
    if (checkbox := field_character.find("ffData/checkBox")) is not None:
        checked_element = checkbox.find("checked")
        return "☒" if _is_enabled(checkbox.find("default") if checked_element is None else checked_element) else "☐"
    if (dropdown := field_character.find("ffData/ddList")) is not None:
        entries = {str(index): entry.get("val", "") for index, entry in enumerate(dropdown.findall("listEntry"))}
        return entries.get(_get_child_value(dropdown, "result") or _get_child_value(dropdown, "default") or "0", "")
    return ""


def _get_child_value(parent: Element, path: str) -> str | None:
    element = parent.find(path)
    return None if element is None else element.get("val")


def _is_enabled(setting: Element | None) -> bool:
    return setting is not None and setting.get("val") not in ("0", "false", "off")
