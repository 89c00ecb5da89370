"""Tokenize text into words, and stem words into the terms that keyword search matches."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain

import Stemmer
from anyascii import anyascii


def build_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def compile_word_pattern(phrases: str) -> re.Pattern[str]:
    """Compile `phrases`, regex alternatives on one or more lines, to match whole words in normalized text."""
    return re.compile(r"\b(?:" + "".join(line.strip() for line in phrases.splitlines()) + r")\b")


STOP_WORDS = build_word_set("""
    a about above after again all also am an and any are arent as at be because been before being both but by can cant
    could couldnt did didnt do does doesnt doing done dont during each else even ever few for from had has hasnt have
    havent having he her here hers herself hes him himself his how i id if ill im in into is isnt it its itself ive
    just let lets many me might mine more most much must my myself n no nor not of off on once only or other our ours
    out over own really s same shall she shes should so some such than that thats the their theirs them then there
    theres these they theyre this those through to too u under until up ur us very w was wasnt we were weve what whats
    when whens where wheres which while who whom whos whose why will with wont would you youd youll your youre yours
    youve
""")

_FIRST_PERSON_WORDS = build_word_set("i im ive id my mine we weve our ours us")

_IRREGULAR_FORMS = """
    ate:eat became:become began:begin bought:buy broke:break broken:break brought:bring built:build came:come
    caught:catch children:child chose:choose drank:drink drew:draw driven:drive drove:drive eaten:eat feet:foot
    fell:fall felt:feel flew:fly found:find gave:give given:give gone:go got:get gotten:get grew:grow heard:hear
    held:hold hid:hide hidden:hide kept:keep knew:know lent:lend lost:lose made:make met:meet paid:pay ran:run
    rode:ride said:say sang:sing saw:see seen:see sent:send sold:sell spent:spend spoke:speak swam:swim taken:take
    taught:teach teeth:tooth thought:think told:tell took:take went:go won:win wore:wear written:write wrote:write
    mom:mother mum:mother mam:mother mommy:mother mummy:mother dad:father daddy:father bro:brother sis:sister
    hubby:husband kid:child kids:child grandma:grandmother granny:grandmother gran:grandmother nan:grandmother
    grandpa:grandfather grandad:grandfather auntie:aunt aunty:aunt favourite:favorite fave:favorite fav:favorite
    colour:color neighbour:neighbor allergy:allergic allergies:allergic bday:birthday appt:appointment pw:password
    acct:account tues:tuesday weds:wednesday thurs:thursday fri:friday uni:university
"""
_BASE_FORMS = dict(pair.split(":") for pair in _IRREGULAR_FORMS.split())
# Possessives typed without an apostrophe, as in "mums birthday".
_BASE_FORMS |= {f"{word}s": base for word, base in _BASE_FORMS.items() if base.endswith(("ther", "aunt", "band"))}

# Scripts written without spaces, and Korean, whose particles join the word: Thai, kana, Han, Hangul.
UNSPACED_SCRIPT_RANGES = "\u0e01-\u0e5b\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TRANSLITERABLE_PATTERN = re.compile(f"[^\\x00-\\x7f{UNSPACED_SCRIPT_RANGES}]")
_NON_ASCII_PATTERN = r"[^\x00-\x7f]"
"""In normalized text this is equivalent to `UNSPACED_SCRIPT_RANGES`, and it compiles much faster."""
_WORD_PATTERN = re.compile(f"[a-z0-9]+(?:'[a-z]+)*|{_NON_ASCII_PATTERN}+")
_SIGNIFICANT_TOKEN_PATTERN = re.compile(
    rf"[-+]?\d+(?:[.,:/]\d+)*|(?:[a-z]|{_NON_ASCII_PATTERN})+(?:[+#]+|-(?!\w))?|[$%<>]"
)
_FILLER_PATTERN = re.compile(
    r"\b(?:the|still|really|actually|btw|fyi|by the way|as (?:i said|you know)|like i said)\b|^(?:so|oh|yes|and)\b"
    r"|^well(?=,| (?:i|im|ive|my|we|our|the|its?)\b)|(?<=\bim )an? |(?<=\bam )an? "
)
_SIGNATURE_TOKEN_PATTERN = re.compile(
    rf"\d+|(?<![a-z])(?!(?:still|actual|btw|fyi|way|say|know|like|well|yes)\b)[a-z]{{3,}}|{_NON_ASCII_PATTERN}"
)
_CONTRACTIONS = {"im": "i am", "ive": "i have", "hes": "he is", "shes": "she is", "weve": "we have", "dont": "do not"}
# With the cache disabled the stemmer retains no words, and each call holds the GIL throughout.
_STEMMER = Stemmer.Stemmer("english", 0)


def normalize_text(text: str) -> str:
    """Lowercase `text`, strip accents and transliterate alphabets to Latin: "Zoë" gives "zoe", "Буся" gives "busya"."""
    if text.isascii():
        return text.lower()
    return _TRANSLITERABLE_PATTERN.sub(
        lambda match: _normalize_character(match[0]), unicodedata.normalize("NFKC", text)
    ).lower()


def normalize_for_matching(text: str) -> str:
    """Normalize `text` and remove apostrophes, which users often omit. Phrase patterns expect this form."""
    return normalize_text(text).replace("'", "")


def is_first_person(text: str) -> bool:
    return not _FIRST_PERSON_WORDS.isdisjoint(tokenize_words(normalize_for_matching(text)))


def tokenize_words(text: str) -> list[str]:
    return _WORD_PATTERN.findall(normalize_text(text))


def extract_terms(text: str) -> list[str]:
    return list(chain.from_iterable(map(get_word_terms, tokenize_words(text)))) if text else []


def extract_content_words(text: str) -> list[str]:
    return [word.removesuffix("'s") for word in tokenize_words(text) if get_word_terms(word)]


@lru_cache(maxsize=10_000)
def get_word_terms(word: str) -> tuple[str, ...]:
    if not word[:1].isascii():
        return (*word, *(word[i : i + 2] for i in range(len(word) - 1)))
    word = word.removesuffix("'s").replace("'", "")
    return () if word in STOP_WORDS else (_STEMMER.stemWord(_BASE_FORMS.get(word, word)),)


def get_term_prefixes(term: str) -> list[str]:
    """Return prefixes such that every word that stems to `term` starts with one. Used to prefilter unindexed text."""
    irregular_forms = [word for word in _BASE_FORMS if get_word_terms(word) == (term,)]
    # Too short to truncate, so list the y and i variants: "cry" stems to "cri", "dying" to "die".
    if len(term) == 3:
        irregular_forms += {term[:2] + {"i": "y", "y": "ie"}.get(term[2], term[2]), term.replace("ie", "ying")} - {term}
    return [term[:-1] if len(term) > 3 and term[-1] in "ie" else term, *irregular_forms]


def canonicalize_text(text: str) -> str:
    """Return a form of `text` that ignores case, accents, punctuation and filler, but keeps symbols and decimals."""
    tokens = _SIGNIFICANT_TOKEN_PATTERN.findall(_FILLER_PATTERN.sub(" ", normalize_for_matching(text)))
    if not text.isascii():
        tokens += [character for character in text if unicodedata.category(character) in ("Sc", "Sm", "So")]
    return " ".join(_CONTRACTIONS.get(word, word) for word in tokens) or text


def compute_signature(text_terms: list[str]) -> str:
    """Return a cheap approximation of the canonical text, equal for nearly all texts with the same canonical text."""
    return " ".join(_SIGNATURE_TOKEN_PATTERN.findall(" ".join(text_terms)))


@lru_cache(maxsize=4096)
def _normalize_character(character: str) -> str:
    if character in "’ʼ‘":
        return "'"
    return anyascii(character).replace("'", "") if unicodedata.category(character)[0] in "LMNP" else " "
