"""Apply a value-only correction, such as "actually it's 4C", by replacing a value of the same type."""

import re
from collections.abc import Callable, Sequence

from rapidfuzz.distance import Indel

from edge_arm.text.calendar_names import MONTH_PATTERN, WEEKDAY_PATTERN
from edge_arm.text.sentences import ELLIPSIS_SEPARATOR, Span
from edge_arm.text.tokens import extract_terms

_VALUE_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\b{WEEKDAY_PATTERN}s?\b",
        rf"\b(?:\d\w* )?{MONTH_PATTERN}\b(?: \d\w*)?",
        r"\b\d\d?(?::\d\d(?: ?[ap]m)?|(?:\.\d\d)? ?[ap]m)\b",
        r"[$£€+]?\b[\w-]*\d[\w:.,-]*\b(?: \d{3,}\b)*",
        r"\b[^\W\d]+(?: (?-i:[A-Z])\w+)*\b",
    )
]
"""Patterns for a weekday, a date, a time, a number or code, and a word or name."""
_WORD_PATTERN = re.compile(r"\w+")
_MIN_SIMILARITY = 0.55
_MIN_SIMILARITY_MARGIN = 0.1
"""Minimum margin between the best and the second-best similarity to the new value."""

SimilarityFunction = Callable[[str, Sequence[str]], Sequence[float]]


def apply_correction(text: str, value: str, compute_similarities: SimilarityFunction) -> str | None:
    """Return `text` with the corrected value replaced by `value`, or None if there is no unambiguous match.

    `compute_similarities` returns the semantic similarity of a word to each candidate.
    """
    value = value.removeprefix("on ").removeprefix("at ").removeprefix("in ").removeprefix("the ")
    pattern = next((pattern for pattern in _VALUE_PATTERNS if pattern.fullmatch(value)), None)
    spans = (
        [match.span() for match in pattern.finditer(text) if extract_terms(match[0])]
        if pattern
        else _find_phrase_spans(text, value)
    )
    old_values = [text[start:end] for start, end in spans]
    if not spans or value in old_values:
        return None
    scores = [Indel.normalized_similarity(value.lower(), old_value.lower()) for old_value in old_values]
    if pattern is _VALUE_PATTERNS[-1]:
        scores = list(map(max, scores, compute_similarities(value, old_values), strict=False))
    best_score, second_score = [*sorted(scores, reverse=True), 0][:2]
    if (len(spans) > 1 or pattern in (_VALUE_PATTERNS[-1], None)) and (
        best_score < _MIN_SIMILARITY or best_score - second_score < _MIN_SIMILARITY_MARGIN
    ):
        return None
    old_value = old_values[scores.index(best_score)]
    # Keep the currency symbol if `value` omits it.
    currency_symbol = old_value[0] if old_value[0] in "$£€" and value[0].isdigit() else ""
    return _replace_span(text, spans[scores.index(best_score)], currency_symbol + value)


def _find_phrase_spans(text: str, value: str) -> list[Span]:
    """Return the spans of `text` with the same word count and last word as the multi-word `value`."""
    word_matches, value_words = list(_WORD_PATTERN.finditer(text)), _WORD_PATTERN.findall(value.lower())
    windows = zip(word_matches, word_matches[len(value_words) - 1 :], strict=False) if len(value_words) > 1 else ()
    return [
        (first_match.start(), last_match.end())
        for first_match, last_match in windows
        if last_match[0].lower() == value_words[-1]
    ]


def _replace_span(text: str, span: Span, value: str) -> str:
    return ELLIPSIS_SEPARATOR.join(filter(None, (text[: span[0]].strip(), value, text[span[1] :].strip(" .,"))))
