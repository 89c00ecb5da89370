"""Parse query text into the features that ranking uses."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date

from edge_arm.nlu import rules
from edge_arm.scoring.gam_rag import Vector
from edge_arm.temporal.periods import Period, parse_period
from edge_arm.text.synonyms import get_attribute, get_attribute_terms
from edge_arm.text.tokens import extract_terms, is_first_person, normalize_for_matching, tokenize_words

MAX_QUERY_LENGTH = 2000
"""Maximum number of query characters that are used. The embedder has the same limit."""


@dataclass(frozen=True)
class Query:
    text: str
    vector: Vector
    terms: tuple[str, ...]
    """Topic terms: the query's terms without the speakers, the period and the framing terms."""
    related_terms: tuple[tuple[str, ...], ...]
    """For each term, the other terms of the same attribute."""
    speakers: frozenset[str]
    period: Period | None
    is_first_person: bool
    asks_for_time: bool
    targets_replies: bool

    @property
    def midpoint_day(self) -> int | None:
        return (self.period.first_day.toordinal() + self.period.last_day.toordinal()) // 2 if self.period else None


def parse_query(text: str, known_speakers: Iterable[str], today: date, embed: Callable[[str], Vector]) -> Query:
    text = text[:MAX_QUERY_LENGTH]
    query_words = {word.removesuffix("'s") for word in tokenize_words(text)}
    speakers = frozenset(name for name in known_speakers if query_words.intersection(tokenize_words(name)[:1]))
    period = parse_period(text, today)
    excluded_terms = {
        term for part in (*speakers, period.matched_text if period else "") for term in extract_terms(part)
    } | rules.QUESTION_FRAMING_TERMS
    topic_terms = tuple(term for term in dict.fromkeys(extract_terms(text)) if term not in excluded_terms)
    # Fall back to the framing terms if the query has no other feature: "Where did I go?"
    if not topic_terms and not period and not speakers:
        topic_terms = tuple(dict.fromkeys(extract_terms(text)))
    return Query(
        text=text,
        vector=embed(to_first_person(text, speakers) if topic_terms else text),
        terms=topic_terms,
        related_terms=tuple(tuple(get_attribute_terms(get_attribute(term)) - set(topic_terms)) for term in topic_terms),
        speakers=speakers,
        period=period,
        is_first_person=is_first_person(text),
        asks_for_time=bool(rules.TIME_QUESTION_PATTERN.match(normalize_for_matching(text))),
        targets_replies=bool(rules.REPLY_QUESTION_PATTERN.search(normalize_for_matching(text))),
    )


def to_first_person(text: str, speakers: Iterable[str]) -> str:
    """Replace the names of `speakers` in `text` with "I" or "my".

    Speakers refer to themselves in the first person, so a name would match only messages addressed to them.
    """
    for speaker in speakers:
        name_pattern = "|".join(map(re.escape, (speaker, speaker.split()[0])))
        text = re.sub(rf"(?i)\b(?:{name_pattern})\b(['’]s)?", lambda match: "my" if match[1] else "I", text)
    return text
