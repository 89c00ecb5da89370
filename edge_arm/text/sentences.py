"""Split text into sentences, each a span of the original text."""

import re
from collections.abc import Iterable, Iterator

from edge_arm.text.tokens import build_word_set, extract_terms, is_first_person

Span = tuple[int, int]

MAX_SENTENCE_LENGTH = 600
ELLIPSIS_SEPARATOR = " … "

_BOUNDARY_PATTERN = re.compile(r"""(?<![.!?…])[.!?…]++["'”’)\]]*+(?=\s|$)|[。！？]+|\n""")
_ABBREVIATIONS = build_word_set(
    "mr mrs ms dr prof st mt vs e.g i.e approx apt sr jr fig al cf ca u.s u.k ph.d rev gen lt"
)
_AMBIGUOUS_ABBREVIATIONS = build_word_set(
    "no etc a.m p.m inc ltd co ave rd jan feb mar apr aug sep sept oct nov dec tel ext vol"
)
_SENTENCE_START_WORDS = build_word_set("I My We Our The It He She They")
_LIST_ITEM_PATTERN = re.compile(r"\s*(?:[-*•>#|]|\d{1,3}[.)])")

_QUOTE_PATTERN = re.compile(r"(?<!\w)[\"“][^\"“”]{1,600}[\"”]")


def find_sentence_spans(text: str) -> list[Span]:
    spans: list[Span] = []
    start = 0
    for match in _BOUNDARY_PATTERN.finditer(text):
        if _is_sentence_boundary(text, start, match):
            spans += _iter_trimmed_spans(text, start, match.end())
            start = match.end()
    return spans + list(_iter_trimmed_spans(text, start, len(text)))


def split_sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in find_sentence_spans(text)]


def select_relevant_sentences(text: str, query_terms: Iterable[str], available_length: int) -> str:
    """Return, on one line and in text order, the sentences with most `query_terms` that fit in `available_length`."""
    sentences = [" ".join(sentence.split()) for sentence in split_sentences(text)]
    query_term_set, selected_indices = set(query_terms), set[int]()
    for i in sorted(
        range(len(sentences)), key=lambda i: -len(query_term_set.intersection(extract_terms(sentences[i])))
    ):
        if not selected_indices or len(sentences[i]) <= available_length:
            selected_indices.add(i)
            available_length -= len(sentences[i])
    return "".join(
        (" " if i - 1 in selected_indices else ELLIPSIS_SEPARATOR) + sentences[i] for i in sorted(selected_indices)
    ).removeprefix(ELLIPSIS_SEPARATOR)


def find_first_person_quotes(text: str) -> list[Span]:
    """Return the spans of first-person quotations, whose speaker may not be the user."""
    return [match.span() for match in _QUOTE_PATTERN.finditer(text) if is_first_person(match[0])]


def _is_sentence_boundary(text: str, start: int, match: re.Match[str]) -> bool:
    next_text = text[match.end() : match.end() + 40].lstrip(" \t")
    # A newline ends a short line or a list item, but not a wrapped line of prose.
    if match[0] == "\n":
        line_length = match.start() - max(text.rfind("\n", start, match.start()), start)
        return not (line_length > 55 and next_text[:1].isalnum() and not _LIST_ITEM_PATTERN.match(next_text))
    if match[0] == "…" and text[match.start() - 1 : match.end() + 1] == ELLIPSIS_SEPARATOR:
        return False
    if match[0] != ".":
        return True
    preceding_words = text[max(start, match.start() - 12) : match.start()].split()
    word = preceding_words[-1].lstrip("(\"'") if preceding_words else ""
    if word.lower() in _ABBREVIATIONS or (len(preceding_words) == 1 and word.isdigit() and len(word) < 3):
        return False
    # An initial, unless a typical sentence-initial word follows.
    if len(word) == 1 and word.isupper():
        return next_text.partition(" ")[0].partition("'")[0] in _SENTENCE_START_WORDS
    return word.lower() not in _AMBIGUOUS_ABBREVIATIONS or next_text[:1].isupper()


def _iter_trimmed_spans(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield the span without surrounding whitespace, split into segments of at most `MAX_SENTENCE_LENGTH`."""
    while start < end:
        stop = end
        if end - start > MAX_SENTENCE_LENGTH:
            space_offset = text.rfind(" ", start + MAX_SENTENCE_LENGTH // 2, start + MAX_SENTENCE_LENGTH)
            stop = space_offset if space_offset > 0 else start + MAX_SENTENCE_LENGTH
        segment = text[start:stop]
        if stripped_segment := segment.strip():
            trimmed_start = start + len(segment) - len(segment.lstrip())
            yield trimmed_start, trimmed_start + len(stripped_segment)
        start = stop
