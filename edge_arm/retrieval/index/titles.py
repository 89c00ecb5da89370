"""Title links: a text that contains the title of a note links to that note."""

import re

from edge_arm.retrieval.index.postings import Postings
from edge_arm.storage.rows import MemoryRow
from edge_arm.text.tokens import extract_terms, tokenize_words

_MAX_TITLE_WORDS = 10
_MAX_TITLE_FREQUENCY = 12
_MAX_SCANNED_WORDS = 250
_HEADLINE_PATTERN = re.compile(r"#* *([^\n(]{2,90}?)(?: \([^\n)]{0,60}\))?(\n|: |(?<=\w\w)\. |\.?\Z)")
_PROSE_PATTERN = re.compile(r"[^(:.]*? [a-z]{4,}(?=[ ,]|\.?\Z)")
_TITLE_LINE_PATTERN = re.compile(r"#* *([^\n(]{2,90}?)(?: \([^\n)]{0,60}\))?(?<![.!?])(\n)")


def extract_title(row: MemoryRow) -> str:
    """Return the normalized title: a separate first line, a title-case prefix, or a passage's file name."""
    is_prose = "\n" not in row.text and _PROSE_PATTERN.match(row.text)  # Fast path: most texts are prose.
    match = None if is_prose else _TITLE_LINE_PATTERN.match(row.text) or _HEADLINE_PATTERN.match(row.text)
    title_words = match[1].split() if match else []
    if not match or not (match[2] == "\n" or all(not word.islower() or len(word) < 4 for word in title_words)):
        title_words = row.context_text.split() if row.kind == "passage" else []
    title = " ".join(_tokenize_title(" ".join(title_words))) if 0 < len(title_words) <= _MAX_TITLE_WORDS else ""
    return title if extract_terms(title) else ""


def get_title_keys(row: MemoryRow) -> list[str]:
    """Return the posting keys of `row`: its title, and the title's first word as a prefilter."""
    return [title, title.partition(" ")[0] + " "] if (title := extract_title(row)) else []


def find_mentioned_titles(text: str, titles: Postings, keywords: Postings) -> dict[int, float]:
    """Return a weight for each slot whose title occurs in `text`, preferring the longest match.

    The weight is 1 for a unique title, and lower for a title that several notes share.
    """
    tokens = _tokenize_title(text)[:_MAX_SCANNED_WORDS]
    weights: dict[int, float] = {}
    end = 0
    for start, first_word in enumerate(tokens):
        if start < end or not titles.count_occurrences(first_word + " "):
            continue
        for length in range(min(_MAX_TITLE_WORDS, len(tokens) - start), 0, -1):
            frequency = titles.count_occurrences(title := " ".join(tokens[start : start + length]))
            if frequency and (length > 1 or _is_distinctive(first_word, text, keywords)):
                end = start + length
                weights |= dict.fromkeys(
                    titles[title].tolist() if frequency <= _MAX_TITLE_FREQUENCY else (), frequency**-0.3
                )
                break
    return weights


def _is_distinctive(word: str, text: str, keywords: Postings) -> bool:
    """Return whether `word` is capitalized in `text` or rare in the index."""
    capitalized_words = _tokenize_title(" ".join(re.findall(r"\b[A-Z]\w*", text)))
    return word in capitalized_words or all(keywords.count_occurrences(term) < 8 for term in extract_terms(word))


def _tokenize_title(text: str) -> list[str]:
    return [word.removesuffix("'s") for word in tokenize_words(text)]
