"""Extract addresses, numbers and codes, in canonical forms that ignore formatting but distinguish similar values."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from dateutil.parser import parse

from edge_arm.text.calendar_names import MONTH_PATTERN
from edge_arm.text.tokens import STOP_WORDS, normalize_text

_DAY_PATTERN = r"\d\d?(?:st|nd|rd|th)?"
_STRUCTURED_IDENTIFIER_PATTERN = re.compile(
    r"""(?<![\w.@/"+-])(?:
        (?P<email>"?[\w.+-]+"?@[\w-]+(?:\.[\w-]+)+)
      | (?P<ip>\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d))
      | (?P<date>(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|"""
    rf"""(?:{_DAY_PATTERN}\ {MONTH_PATTERN}|{MONTH_PATTERN}\ {_DAY_PATTERN}),?\ \d{{4}})\b)"""
    r"""
      | (?P<url>(?:https?://)?(?:[a-z][\w-]+\.)+[a-z]{2,}\b(?:/[\w./%~-]*)?)
      | (?P<path>~?(?:/[\w.-]+){2,})
      | (?P<handle>@\w+(?:[.-]\w+)*|[a-z]+(?:_[a-z]+){1,}\b(?<!_id))
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_TOKEN_PATTERN = re.compile(r"\+?[^\W_]+(?:(?:[-_./:]|,(?=\d{3}\b))[^\W_]+)*")
_OBFUSCATED_SYMBOL_PATTERN = re.compile(r" ?[\[({](at|dot)[\])}] ?", re.IGNORECASE)
_MIN_PHONE_DIGITS = 9


class Identifier(NamedTuple):
    text: str
    forms: frozenset[str]
    """Two identifiers are the same if they share a form."""
    is_distinctive: bool
    """False for a year, an age or a dose, which many unrelated statements share."""


def extract_identifiers(text: str) -> list[Identifier]:
    text = _OBFUSCATED_SYMBOL_PATTERN.sub(lambda match: "@" if match[1].lower() == "at" else ".", text)
    structured_identifiers = [
        Identifier(match[0], frozenset(_iter_canonical_forms(match.lastgroup, normalize_text(match[0]))), True)
        for match in _STRUCTURED_IDENTIFIER_PATTERN.finditer(text)
    ]
    return structured_identifiers + list(_iter_codes(_STRUCTURED_IDENTIFIER_PATTERN.sub(";", text)))


def extract_identifier_forms(text: str) -> set[str]:
    forms = {form for identifier in extract_identifiers(text) for form in identifier.forms}
    return forms | {
        word for word in re.findall(r"[\w.@-]*\w", normalize_text(text)) if word.isalpha()
    }  # A handle with no @


def compile_prefilter_pattern(identifier: Identifier) -> re.Pattern[str]:
    """Return a pattern that matches every normalized text that may contain `identifier`.

    It is much faster than `extract_identifier_forms`.
    """
    suffix_patterns = []
    for form in identifier.forms:
        year_match = re.search(r"\b\d{4}\b", form) if _STRUCTURED_IDENTIFIER_PATTERN.fullmatch(form) else None
        distinctive_part = form.partition("@")[0] if "@" in form[1:] else form
        suffix_patterns.append(
            year_match[0] if year_match else r"[\W_0]*".join(re.sub(r"[\W_0]", "", distinctive_part)[-5:])
        )
    return re.compile("|".join(suffix_patterns))


def _iter_canonical_forms(kind: str | None, text: str) -> Iterator[str]:
    if kind == "email":
        local_part, domain = text.replace('"', "").split("@")
        local_part = local_part.partition("+")[0]
        yield f"{local_part.replace('.', '') if domain == 'gmail.com' else local_part}@{domain}"
    elif kind == "ip":
        yield ".".join(str(int(part)) for part in text.split("."))
    elif kind == "date":
        yield text
        for dayfirst in {False, not text[:4].isdigit()}:
            with suppress(ValueError, OverflowError):
                yield parse(text, dayfirst=dayfirst).date().isoformat()
    else:
        yield re.sub(r"^(?:https?://)?(?:www\.)?@?", "", text).rstrip("/.")


def _iter_codes(text: str) -> Iterator[Identifier]:
    """Yield each sequence of tokens with digits, including short uppercase tokens: "KT19 ZXW", "(650) 555-0177"."""
    tokens = list(_TOKEN_PATTERN.finditer(text))

    def is_adjacent_to_previous(i: int) -> bool:
        return 0 < i < len(tokens) and text[tokens[i - 1].end() : tokens[i].start()] in (" ", " (", ") ", ")", " - ")

    def get_affix(i: int, boundary_index: int) -> str:
        """Return token `i` if it is short and adjacent. It may belong to the code ("abc 1234") or not ("PIN 1234")."""
        word = tokens[i][0].lower() if is_adjacent_to_previous(boundary_index) else ""
        return word if len(word) <= 4 and word not in STOP_WORDS else ""

    end = 0
    for start, token in enumerate(tokens):
        if start < end or not _has_digit(token[0]):
            continue
        end = start + 1
        while is_adjacent_to_previous(end) and (
            _has_digit(word := tokens[end][0]) or (word.isupper() and 1 < len(word) <= 4)
        ):
            end += 1
        raw_text = text[token.start() : tokens[end - 1].end()]
        normalized_text = re.sub(r"[\W_]", "", normalize_text(raw_text))
        forms = {
            re.sub(r"^([a-z]*)0+(?=.)", r"\1", prefix + normalized_text + suffix)
            for prefix in {"", get_affix(start - 1, start)}
            for suffix in {"", get_affix(end, end)}
        }
        if normalized_text.isdigit() and len(normalized_text) > _MIN_PHONE_DIGITS:
            forms |= _get_phone_forms(raw_text, normalized_text)
        if re.fullmatch(r"\d+\.\d\d?", raw_text):  # 1.5 is not 15
            forms = {raw_text}
        is_common = re.fullmatch(r"(?:19|20)\d\ds?|\d{1,2}|\d+(?:st|nd|rd|th|am|pm|mg|k)", normalized_text)
        yield Identifier(raw_text, frozenset(forms), len(normalized_text) > 2 and not is_common)


def _get_phone_forms(raw_text: str, digits: str) -> set[str]:
    """Return the national number for each possible country code length."""
    if raw_text.startswith(("+", "00")):
        international_number = digits.lstrip("0")
        national_numbers = {international_number[length:].lstrip("0") for length in (1, 2, 3)}
        return {form for form in national_numbers if len(form) >= _MIN_PHONE_DIGITS}
    return {digits[1:]} if re.match(r"1\W", raw_text) else set()


def _has_digit(token: str) -> bool:
    return any(character.isdigit() for character in token)
