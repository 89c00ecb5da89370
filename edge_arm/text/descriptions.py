"""Parse the description in a "forget ..." request into identifiers, names and exclusions."""

import re
from dataclasses import dataclass

from edge_arm.text.identifiers import Identifier, extract_identifiers
from edge_arm.text.names import CALENDAR_WORDS, TITLE_WORDS, extract_raw_names
from edge_arm.text.tokens import (
    compile_word_pattern,
    extract_content_words,
    extract_terms,
    get_word_terms,
    normalize_for_matching,
)

GENERIC_TERMS = frozenset(
    extract_terms("""
        user customer client patient employee subscriber member person guy record records account data info information
        details profile entry file stuff thing things fact memory note mention status preference current currently
        everything anything aka alias known said told say tell know remember forget delete erase related regarding
        ownership history day bit part
    """)
)
"""Generic terms that do not narrow the set of matching memories."""

_EXCLUSION_PATTERN = re.compile(r"(?:,? but not|, not|,? except(?: for)?|,? apart from|,? but keep) ", re.IGNORECASE)
_FORMER_VALUE_PATTERN = compile_word_pattern(
    "(?<!year )(?<!years )(?<!how )old|previous|former|earlier|outdated|used to"
)


@dataclass(frozen=True)
class Description:
    text: str
    identifiers: tuple[Identifier, ...]
    names: tuple[str, ...]
    """Names without normalization. The first may be an ordinary word capitalized at the start of the text."""
    is_possessive: bool
    refers_to_former: bool
    excluded_text: str | None

    @property
    def present_tense_text(self) -> str:
        """The text without modifiers such as "old", because an old address was stored as "my address"."""
        return " ".join(_FORMER_VALUE_PATTERN.sub(" ", self.text).split())

    def get_topic_words(self, excluded_names: list[str]) -> list[str]:
        """Return the content words other than generic terms and the names and identifiers in `excluded_names`."""
        text = self.text
        for name in excluded_names:
            text = re.sub(rf"(?:\b(?i:{'|'.join(TITLE_WORDS)})\.? )?{re.escape(name)}", " ", text)
        text = _FORMER_VALUE_PATTERN.sub(" ", normalize_for_matching(re.sub(r"['’]s\b", "", text)))
        return [
            word for word in dict.fromkeys(extract_content_words(text)) if get_word_terms(word)[0] not in GENERIC_TERMS
        ]


def parse_description(text: str) -> Description:
    text, *exclusions = _EXCLUSION_PATTERN.split(text.strip(), maxsplit=1)
    distinctive_identifiers = tuple(candidate for candidate in extract_identifiers(text) if candidate.is_distinctive)
    remainder = text
    for identifier in distinctive_identifiers:
        remainder = remainder.replace(identifier.text, ";")
    names = tuple(filter(None, map(_strip_generic_words, extract_raw_names(remainder))))
    name_patterns = [re.escape(name) for name in (*names, *(candidate.text for candidate in distinctive_identifiers))]
    is_possessive = bool(name_patterns and re.search(rf"(?:{'|'.join(name_patterns)})['’]s? ", text))
    return Description(
        text=text,
        identifiers=distinctive_identifiers,
        names=names,
        is_possessive=is_possessive,
        refers_to_former=bool(_FORMER_VALUE_PATTERN.search(normalize_for_matching(text))),
        excluded_text=exclusions[0] if exclusions else None,
    )


def _strip_generic_words(name: str) -> str:
    parts = name.split()

    def is_generic_word(word: str) -> bool:
        word_terms = extract_terms(word)
        is_acronym = word.isupper() and word.isascii() and len(word) < 5
        return (
            not word_terms
            or word_terms[0] in GENERIC_TERMS
            or normalize_for_matching(word) in TITLE_WORDS | CALENDAR_WORDS
            or is_acronym
        )

    while parts and is_generic_word(parts[0]):
        del parts[0]
    while parts and is_generic_word(parts[-1]):
        del parts[-1]
    return " ".join(parts)
