"""Validate each generated sentence against the user's statements and constraints before it is shown."""

import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

from edge_arm.nlu import rules
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.text.amounts import NUMBER_WORDS
from edge_arm.text.names import CALENDAR_WORDS, TITLE_WORDS
from edge_arm.text.synonyms import RELATIONSHIP_TERMS
from edge_arm.text.tokens import (
    STOP_WORDS,
    extract_content_words,
    extract_terms,
    is_first_person,
    normalize_for_matching,
    tokenize_words,
)

_DIGITS_BY_NUMBER_WORD = {word: str(number) for word, number in NUMBER_WORDS.items()}
_DIGITS_BY_NUMBER_WORD |= {"hundred": "100", "thousand": "1000", "million": "1000000"}
_TOKEN_PATTERN = re.compile(r"\w+(?:[.,:/-]\w*\d\w*|(?<=\d)[-/]\w+)*")
_NON_CLAIM_PATTERN = re.compile(r"\[[^\]]*\]|^\W*\d\d?[.)] ")
"""Matches a bracketed placeholder or a list item number."""
_CLAUSE_SEPARATOR_PATTERN = re.compile(r"[,;:] ")
_MIN_CLAIM_LOGIT, _MIN_VALUE_CLAIM_LOGIT, _MIN_VIOLATION_LOGIT = 1.0, -0.5, -1.0
"""Logit thresholds above which a sentence is rejected. A sentence with a number or name has a lower one."""
_WINDOW_WORD_COUNT = 30
_MIN_CONTRIBUTION_SHARE = 0.3


@dataclass
class GroundingChecker:
    cross_encoder: CrossEncoder
    request: str
    sources: Sequence[str]
    """All user statements that may be in the model's prompt."""
    constraints: Sequence[str] = ()
    is_draft: bool = False
    """True if the text is written as the user, so that every value in it is a claim about the user."""

    def find_unsupported_values(self, sentence: str, list_header: str = "") -> tuple[str, ...]:
        """Return the values or words that `sentence` claims about the user and no source supports.

        `list_header` is the line that introduces the list, if `sentence` is a list item.
        """
        sentence = _NON_CLAIM_PATTERN.sub("", sentence).strip()
        values = find_unsourced_values(sentence, self.sources, self.request)
        if self.is_draft and values:
            return values
        if not self.cross_encoder.is_ready():
            return values if is_first_person(sentence) or rules.addresses_user(sentence) else ()
        logit = max(self.cross_encoder.score_claim(text) for text in {sentence, f"{list_header} {sentence}".strip()})
        if values and logit > _MIN_VALUE_CLAIM_LOGIT:
            return values
        if logit <= (_MIN_VALUE_CLAIM_LOGIT if self.is_draft else _MIN_CLAIM_LOGIT):
            return ()
        # In "Since you are vegan, try a dal", only the first clause is a claim.
        first_clause, *remainder = _CLAUSE_SEPARATOR_PATTERN.split(sentence, maxsplit=1)
        remainder_is_advice = (
            remainder
            and len(tokenize_words(remainder[0])) > len(extract_terms(remainder[0]))
            and self.cross_encoder.score_claim(remainder[0]) < -2
        )
        return self._find_unsupported_words(
            first_clause if remainder_is_advice and self.cross_encoder.score_claim(first_clause) > 0 else sentence
        )

    def violates_constraint(self, sentence: str) -> bool:
        """Return whether `sentence` violates one of `constraints`.

        Windows and clauses are scored separately, because the cross-encoder takes a few dozen words per input and can
        miss one item in a long list.
        """
        if self.constraints and not self.cross_encoder.is_ready():
            return True
        tokens, clauses = sentence.split(), _CLAUSE_SEPARATOR_PATTERN.split(sentence)
        segments = [
            " ".join(tokens[start : start + _WINDOW_WORD_COUNT])
            for start in range(0, max(len(tokens) - 5, 1), _WINDOW_WORD_COUNT - 5)
        ]
        segments += clauses if len(clauses) > 2 else []
        return any(
            self.cross_encoder.score_violation(segment, constraint) > _MIN_VIOLATION_LOGIT
            for constraint in self.constraints
            for segment in segments
        )

    def _find_unsupported_words(self, claim: str) -> tuple[str, ...]:
        """Return the words of `claim` that the best-matching single source lacks.

        Sources are not combined, because two true statements could form a false one. Terms of `request` are ignored,
        but `request` is not a source: "could I be pregnant?" does not support "you are pregnant".
        """
        ignored_terms, claim_words = (
            {*extract_terms(self.request), *rules.CLAIM_FRAMING_TERMS},
            extract_content_words(claim),
        )
        checked_words = [word for word in claim_words if not ignored_terms.issuperset(extract_terms(word))]
        checked_words = checked_words or [
            word for word in claim_words if not rules.CLAIM_FRAMING_TERMS.issuperset(extract_terms(word))
        ]
        keys_per_source = [
            set(),
            *(_build_source_keys(source) for source in self.sources if _can_support_claim(source, claim)),
        ]
        return min(
            (
                tuple(word for word in checked_words if source_keys.isdisjoint(_build_token_keys(word)))
                for source_keys in keys_per_source
            ),
            key=len,
        )


def _can_support_claim(source: str, claim: str) -> bool:
    """Return whether `source` is eligible as evidence for `claim`.

    It is not if only one of the texts is negated, or if `source` starts with a relative that `claim` does not name.
    """
    is_negated = [
        not rules.NEGATIONS.isdisjoint(tokenize_words(normalize_for_matching(text))) for text in (source, claim)
    ]
    return is_negated[0] == is_negated[1] and RELATIONSHIP_TERMS.intersection(extract_terms(source)[:1]) <= set(
        extract_terms(claim)
    )


def find_unsourced_values(sentence: str, sources: Iterable[str], request: str) -> tuple[str, ...]:
    """Return the numbers, dates and names in `sentence` that no source contains, verbatim.

    Numbers in `request` do not count as sourced: "is my PIN 1234?" is not evidence.
    """
    source_keys = set[str]().union(*map(_build_source_keys, sources))
    source_keys |= {
        word.removesuffix("'s") for word in tokenize_words(request) if word.isascii() and not word[0].isdigit()
    }
    return tuple(
        dict.fromkeys(
            token for token in _iter_value_tokens(sentence) if source_keys.isdisjoint(_build_token_keys(token))
        )
    )


def uses_memory(reply_terms: Set[str], memory_text: str, question: str) -> bool:
    """Return whether `reply_terms` covers enough of the terms of `memory_text` that are not in `question`."""
    novel_terms = set(extract_terms(memory_text)) - set(extract_terms(question)) - rules.QUESTION_FRAMING_TERMS
    return len(novel_terms & reply_terms) >= _MIN_CONTRIBUTION_SHARE * len(novel_terms)


def _iter_value_tokens(sentence: str) -> Iterable[str]:
    for position, token in enumerate(_TOKEN_PATTERN.findall(sentence)):
        normalized_token = normalize_for_matching(token)
        is_number = any(map(str.isdigit, token)) or (
            normalized_token in _DIGITS_BY_NUMBER_WORD and normalized_token != "one"
        )
        is_date = normalized_token in CALENDAR_WORDS and token not in ("may", "march")
        is_name = position and token[0].isupper() and normalized_token not in STOP_WORDS | TITLE_WORDS
        if is_number or is_date or is_name:
            yield token


def _build_source_keys(source: str) -> set[str]:
    """Return the match keys of the tokens of `source`, including their numeric and alphabetic substrings."""
    keys = set[str]()
    for token in _TOKEN_PATTERN.findall(source):
        normalized_token = normalize_for_matching(token)
        keys |= _build_token_keys(token) | {
            part.lstrip("0") for part in re.findall(r"\d+(?:[.:]\d+)?|[a-z]+", normalized_token)
        }
        keys |= {name for name in CALENDAR_WORDS if len(normalized_token) >= 3 and name.startswith(normalized_token)}
    return keys


def _build_token_keys(token: str) -> set[str]:
    """Return the match keys of `token`. The tokens "7", "07", "7th" and "seven" share a key."""
    normalized_token = normalize_for_matching(token)
    canonical_token = re.sub(
        r"(?<=\d)(?:st|nd|rd|th)$|,(?=\d{3}\b)|[:.]00$",
        "",
        _DIGITS_BY_NUMBER_WORD.get(normalized_token, normalized_token),
    )
    return {
        canonical_token.lstrip("0") or "0",
        *(extract_terms(normalized_token) if normalized_token.isalpha() else ()),
    }
