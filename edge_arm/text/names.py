"""Extract names as sequences of capitalized words, and compare spellings of a name."""

import re

from anyascii import anyascii

from edge_arm.text.tokens import STOP_WORDS, build_word_set, normalize_for_matching, normalize_text

TITLE_WORDS = build_word_set("mr mrs ms miss dr prof professor sir")
CALENDAR_WORDS = build_word_set("""
    monday tuesday wednesday thursday friday saturday sunday mondays tuesdays wednesdays thursdays fridays saturdays
    sundays january february march april may june july august september october november december
""")

_UPPERCASE_LETTERS = "".join(c for c in map(chr, [*range(0x41, 0x530), *range(0x1E00, 0x1F00)]) if c.isupper())
_CAPITALIZED_WORD_PATTERN = rf"[{_UPPERCASE_LETTERS}]\w*(?:[-'’](?!s\b|m\b|ve\b|ll\b|d\b)\w+)*"
_NAME_PATTERN = re.compile(
    rf"(?<![\w@./-]){_CAPITALIZED_WORD_PATTERN}(?: (?:(?:of the|of|de|van|"
    rf"von|da|del|la|al|bin) )?{_CAPITALIZED_WORD_PATTERN})*"
)
_CASELESS_SCRIPT_PATTERN = re.compile("[\\u0590-\\u1cff\\u3040-\\ud7af][\\u0590-\\u1cff\\u3040-\\ud7af ]*")
_TOKEN_PATTERN = re.compile(r"[^\s,;:!?()\[\]\"“”/'’.]+(?:[.'’](?!s\b)\w+)*")
_DIGRAPH_PATTERN = re.compile("([aou])e")
_PHONETIC_TABLE = str.maketrans("cqgjzbdwf", "kkkkspt" + "vv", "aeiouyh")


def extract_names(text: str) -> list[str]:
    """Return the normalized names in `text`, in order.

    A capitalized first word is included, because only term frequency can distinguish "Dana" from "Bought".
    """
    normalized_names = []
    for raw_name in _NAME_PATTERN.findall(text):
        parts = normalize_for_matching(raw_name).split()
        while parts and (parts[0] in STOP_WORDS or parts[0] in TITLE_WORDS):
            del parts[0]
        while parts and parts[-1] in STOP_WORDS:
            del parts[-1]
        if parts and parts[0] not in CALENDAR_WORDS:
            normalized_names.append(" ".join(parts))
    return normalized_names


def extract_non_initial_names(text: str) -> set[str]:
    """Return the words of the names after the first word of `text`, where capitalization is unambiguous."""
    return {word for name in extract_names(text.partition(" ")[2]) for word in name.split()}


def extract_raw_names(text: str) -> list[str]:
    """Return the names without normalization. In Latin text, a sequence in a caseless script is also a name."""
    caseless_names = _CASELESS_SCRIPT_PATTERN.findall(text) if re.search("[A-Za-z]", text) else []
    return [*_NAME_PATTERN.findall(text), *(raw_name.strip() for raw_name in caseless_names)]


def is_latin(text: str) -> bool:
    return all(ord(character) < 0x250 or 0x1E00 <= ord(character) < 0x2100 for character in text)


def contains_name(text: str, name: str) -> bool:
    """Return whether `text` contains `name` in any case, word order, spelling or script. Similar names do not match."""
    if not is_latin(name) and _CASELESS_SCRIPT_PATTERN.fullmatch(name) and " " not in name and name in text:
        return True  # Caseless scripts may not delimit names with spaces.
    tokens = [token for token in _TOKEN_PATTERN.findall(text) if normalize_for_matching(token) not in TITLE_WORDS]
    parts = [part for part in _TOKEN_PATTERN.findall(name) if normalize_for_matching(part) not in TITLE_WORDS]
    # A lower-case word among capitalised ones is a common word: "a frank discussion".
    require_capital = len(parts) == 1 and text != text.lower()
    for start, first_token in enumerate(tokens):
        if require_capital and first_token.islower():
            continue
        for length in range(1, max(len(parts) + name.count("-") + name.count("_"), 3 * (not is_latin(name))) + 1):
            ngram = tokens[start : start + length]
            if _is_same_name(ngram, parts) or (length > 1 and _is_same_name(ngram[::-1], parts)):
                return True
    return False


def compute_phonetic_key(name: str) -> str:
    """Return a consonant key that is invariant under transliteration: "Mohammed" and "محمد" both give "mt"."""
    latin_text = (
        re.sub("[^a-z]", "", normalize_text(anyascii(name))).replace("x", "ks").replace("ph", "f").replace("kh", "h")
    )
    return re.sub(r"(.)\1+", r"\1", latin_text.translate(_PHONETIC_TABLE))


def _is_same_name(candidate_words: list[str], name_words: list[str]) -> bool:
    candidate_text, name_text = "".join(candidate_words), "".join(name_words)
    candidate_key, name_key = _to_ascii_alphanumeric(candidate_text), _to_ascii_alphanumeric(name_text)
    if candidate_key == name_key:
        return True
    if candidate_text.isascii() and name_text.isascii():
        return False
    if is_latin(candidate_text) == is_latin(name_text):  # "Jürgen" is also written "Juergen".
        return _DIGRAPH_PATTERN.sub(r"\1", candidate_key) == _DIGRAPH_PATTERN.sub(r"\1", name_key)
    non_latin_text, latin_words = (
        (name_text, candidate_words) if is_latin(candidate_text) else (candidate_text, name_words)
    )
    if re.search("[\u3400-\u9fff]", non_latin_text) or any(word.islower() for word in latin_words):
        return False  # Pinyin is regular, so an inexact match is a different name.
    # In scripts with vowels, the final vowel is significant: Petrov is not Petrova.
    endings_match = non_latin_text.lower() == non_latin_text.upper() or (candidate_key[-1:] in "aeiouy") == (
        name_key[-1:] in "aeiouy"
    )
    return (
        len(compute_phonetic_key(candidate_text)) > 2 - (len(candidate_key) > 3)
        and compute_phonetic_key(candidate_text) == compute_phonetic_key(name_text)
        and endings_match
    )


def _to_ascii_alphanumeric(name: str) -> str:
    return re.sub("[^a-z0-9]", "", anyascii(name).lower())
